//! Strongly connected components, solved one at a time after all that they lead to.

use mdp_core::Result;
use mdp_core::engine::graph::{Groups, NONE};
use mdp_core::engine::{Bellman, sum};

use crate::certificate::{Certified, Ledger};
use crate::component::{self, Goal};
use crate::reduction::{Loops, Place, Reduction};

/// Solves a problem in which every state can make sure of ending, and never ending earns −∞.
pub(crate) fn solve(bellman: &Bellman, components: &Groups, goal: Goal) -> Result<Certified> {
    let found = pass(bellman, components, goal)?;
    // Ties that were granted along a long path can add up to more than the tolerance.
    let excess = found.excess(goal.tolerance, goal.largest_reward);
    if excess <= 1.0 || components.len() == 1 {
        return Ok(found);
    }
    let again = pass(bellman, components, Goal { widest_tie: 0.0, ..goal })?;
    Ok(if again.excess(goal.tolerance, goal.largest_reward) < excess { again } else { found })
}

fn pass(bellman: &Bellman, components: &Groups, goal: Goal) -> Result<Certified> {
    let cyclic_states: usize = components.iter().map(<[u32]>::len).filter(|&size| size > 1).sum();
    let depth = depth(bellman, components);
    let (mut ledger, mut place) = (Ledger::new(bellman), Vec::new());
    let mut largest_value = 0.0_f64;
    for (index, members) in components.iter().enumerate() {
        if let &[state] = members {
            if index % (1 << 16) == 0 {
                goal.watch.count("components", index, components.len())?;
            }
            let widest_tie =
                |value: f64| goal.widest_tie * goal.tolerance.allowed(value, largest_value.max(value.abs()));
            ledger.enter_single(state as usize, widest_tie)?;
            largest_value = largest_value.max(ledger.values()[state as usize].abs());
            continue;
        }
        place.resize(bellman.state_count(), NONE);
        members.iter().enumerate().for_each(|(inner, &state)| place[state as usize] = inner as u32);
        let locate = |state: usize| {
            if place[state] == NONE {
                Place::Outside(ledger.values()[state])
            } else {
                Place::Inside(place[state])
            }
        };
        let part = Reduction::of_states(bellman, members, Loops::DivideOut, locate, |_| true);
        members.iter().for_each(|&state| place[state as usize] = NONE);
        // Along any path, each of these two kinds of share adds up to at most 1.
        let share = (members.len() as f64 / cyclic_states as f64).max(1.0 / depth as f64)
            / if depth > 1 { 2.2 } else { 1.1 };
        let mixes_slowly = goal.mixes_slowly && 2 * members.len() > bellman.state_count();
        let found = component::solve(
            &part.bellman,
            Goal { tolerance: goal.tolerance.times(share), largest_value, mixes_slowly, ..goal },
        )?;
        largest_value = largest_value.max(sum::largest(found.values()));
        ledger.enter(members, &part.origin, &found);
    }
    Ok(ledger.finish())
}

/// The most components of several states that one path passes through.
fn depth(bellman: &Bellman, components: &Groups) -> u32 {
    if components.iter().filter(|members| members.len() > 1).nth(1).is_none() {
        return 1;
    }
    let mut depths = vec![0; bellman.state_count()];
    for members in components.iter() {
        let onward = members
            .iter()
            .flat_map(|&state| bellman.pairs(state as usize))
            .flat_map(|pair| bellman.successors(pair));
        let depth = onward.map(|(next, _)| depths[next]).max().unwrap_or(0) + u32::from(members.len() > 1);
        members.iter().for_each(|&state| depths[state as usize] = depth);
    }
    depths.into_iter().max().unwrap_or(1)
}
