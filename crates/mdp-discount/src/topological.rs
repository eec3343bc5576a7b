//! Strongly connected components, solved one at a time after all that they lead to.

use mdp_core::Result;
use mdp_core::engine::graph::{Groups, NONE};
use mdp_core::engine::{Bellman, sum};

use crate::Method;
use crate::certificate::Certified;
use crate::component::{self, Goal};
use crate::reduction::{Loops, Place, Reduction};
use crate::search::FEW_STATES;
use crate::settled::{Settled, renumbered};

/// Solves a problem in which every state can make sure of ending, and never ending earns −∞.
pub(crate) fn solve(bellman: &Bellman, goal: Goal) -> Result<Certified> {
    Parts::new(&Settled::new(bellman), None).solve(component::solve, goal)
}

/// The states that the graph has left open, in components.
pub(crate) struct Parts<'p> {
    pub(crate) settled: &'p Settled<'p>,
    /// The pairs to use, which must lead to no infinite value.
    pub(crate) usable: Option<&'p [bool]>,
    pub(crate) components: Groups,
}

impl<'p> Parts<'p> {
    pub(crate) fn new(settled: &'p Settled, usable: Option<&'p [bool]>) -> Self {
        Self { settled, usable, components: settled.components(usable) }
    }

    /// `solve_part` gets each component of several states. A pair that only returns to its own state is never taken.
    pub(crate) fn solve(
        &self,
        solve_part: impl Fn(&Bellman, Goal) -> Result<Certified>,
        goal: Goal,
    ) -> Result<Certified> {
        let found = self.pass(&solve_part, goal)?;
        // Ties that were granted along a long path can add up to more than the tolerance.
        let excess = found.excess(goal.tolerance, goal.largest_reward);
        if excess <= 1.0 || self.components.len() == 1 || self.settled.bellman.is_chain() {
            return Ok(found);
        }
        let again = self.pass(&solve_part, Goal { widest_tie: 0.0, ..goal })?;
        Ok(if again.excess(goal.tolerance, goal.largest_reward) < excess { again } else { found })
    }

    fn pass(
        &self,
        solve_part: impl Fn(&Bellman, Goal) -> Result<Certified>,
        goal: Goal,
    ) -> Result<Certified> {
        let (bellman, components) = (self.settled.bellman, &self.components);
        let usable = |pair: usize| self.usable.is_none_or(|usable| usable[pair]);
        let (cycles, cyclic_states) = components
            .iter()
            .filter(|members| members.len() > 1)
            .fold((0, 0), |(cycles, states), members| (cycles + 1, states + members.len()));
        // The depth takes a pass to find, and matters only where an even share of the tolerance would be hard to meet.
        let is_tight = cycles > 1 && goal.tolerance.allowed(1.0, 1.0) < 1e-10 * cycles as f64;
        let depth = if is_tight { self.depth() } else { cycles };
        let (mut ledger, mut place) = (self.settled.ledger(), Vec::new());
        let mut largest_value = goal.largest_value;
        for (index, members) in components.iter().enumerate() {
            if let &[state] = members {
                if index % (1 << 16) == 0 {
                    goal.watch.count("components", index, components.len())?;
                }
                let widest_tie = |value: f64| {
                    goal.widest_tie * goal.tolerance.allowed(value, largest_value.max(value.abs()))
                };
                ledger.enter_single(state as usize, usable, widest_tie)?;
                largest_value = sum::greater(ledger.values()[state as usize].abs(), largest_value);
                continue;
            }
            place.resize(bellman.state_count(), NONE);
            let mut members = members.to_vec();
            members.iter().enumerate().for_each(|(inner, &state)| place[state as usize] = inner as u32);
            let in_order = goal.method == Method::Automatic
                && (members.len() <= FEW_STATES || is_nearly_acyclic(bellman, &members, &place));
            if !in_order {
                members.sort_unstable();
                members.iter().enumerate().for_each(|(inner, &state)| place[state as usize] = inner as u32);
            }
            let locate = |state: usize| {
                if place[state] == NONE {
                    Place::Outside(ledger.values()[state])
                } else {
                    Place::Inside(place[state])
                }
            };
            let part = Reduction::of_states(bellman, &members, Loops::DivideOut, locate, usable);
            members.iter().for_each(|&state| place[state as usize] = NONE);
            // Along any path, each of these two kinds of share adds up to at most 1.
            let share = (members.len() as f64 / cyclic_states as f64).max(1.0 / depth as f64)
                / if depth > 1 { 2.2 } else { 1.1 };
            let mixes_slowly = goal.mixes_slowly && 2 * members.len() > bellman.state_count();
            let goal = Goal {
                tolerance: goal.tolerance.times(share),
                largest_value,
                mixes_slowly,
                in_order,
                ..goal
            };
            let found = solve_part(&part.bellman, goal)
                .map_err(|error| renumbered(error, |state| members[state] as usize))?;
            largest_value = largest_value.max(sum::largest(found.values()));
            ledger.enter(&members, &part, &found);
        }
        Ok(ledger.finish())
    }

    /// The most components of several states that one path passes through.
    fn depth(&self) -> u32 {
        let bellman = self.settled.bellman;
        let mut depths = vec![0; bellman.state_count()];
        for members in self.components.iter() {
            let onward = members
                .iter()
                .flat_map(|&state| bellman.pairs(state as usize))
                .flat_map(|pair| bellman.successors(pair));
            let depth =
                onward.map(|(next, _)| depths[next]).max().unwrap_or(0) + u32::from(members.len() > 1);
            members.iter().for_each(|&state| depths[state as usize] = depth);
        }
        depths.into_iter().max().unwrap_or(1)
    }
}

/// Whether few of a sample of edges lead to a later member, as in a protocol that runs forward and sometimes retries.
fn is_nearly_acyclic(bellman: &Bellman, members: &[u32], place: &[u32]) -> bool {
    let (mut forward, mut back) = (0, 0);
    for &state in members.iter().step_by(members.len().div_ceil(64)) {
        let onward =
            bellman.pairs(state as usize).take(16).flat_map(|pair| bellman.successors(pair).take(16));
        for place_of_next in onward.map(|(next, _)| place[next]).filter(|&place| place != NONE) {
            forward += usize::from(place_of_next < place[state as usize]);
            back += usize::from(place_of_next > place[state as usize]);
        }
    }
    4 * back <= forward
}
