//! Total reward where a policy may never end.
//!
//! End components without rewards are merged, each with the choice of resting there. In every end component that
//! is left, the best long-run mean is positive, negative, or too near zero for the sum to exist. That settles the
//! infinite values, and leaves a problem in which never ending earns −∞.

use mdp_core::engine::Bellman;
use mdp_core::engine::graph::{self, Predecessors};
use mdp_core::{Error, Result, Tolerance};

use crate::certificate::Certified;
use crate::component::{self, Goal};
use crate::gain;
use crate::quotient::Quotient;
use crate::settled::{Settled, first_pair, first_pairs};
use crate::topological::Parts;

/// What never ending is worth.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Endless {
    /// The rewards on the way.
    Earns,
    /// −∞, whatever the rewards.
    Loses,
}

/// The greatest total reward of each state.
pub(crate) fn solve(bellman: &Bellman, endless: Endless, goal: Goal) -> Result<Certified> {
    if bellman.leak_range().0 > 0.0 {
        if let Some(found) = component::solve_if_easy(bellman, goal)? {
            return Ok(found);
        }
        return solve_without_rests(bellman, endless, Goal { mixes_slowly: true, ..goal });
    }
    if goal.always_ends {
        return solve_without_rests(bellman, endless, goal);
    }
    let rests = graph::end_components(bellman, |_, pair| bellman.earns_nothing(pair));
    if rests.groups.is_empty() {
        return solve_without_rests(bellman, endless, goal);
    }
    let quotient = Quotient::new(bellman, &rests, |_| (endless == Endless::Earns).then_some(0.0));
    Ok(quotient.solve(|merged| solve_without_rests(merged, endless, goal))?.0)
}

/// [`solve`] for a strongly connected problem that can end, with a shortcut for one that has no loop to look into.
pub(crate) fn solve_connected(bellman: &Bellman, endless: Endless, goal: Goal) -> Result<Certified> {
    let (gains, states) = (bellman.reward_signs().positive, (0..bellman.state_count() as u32).collect());
    let marked = |pair| if gains { bellman.leak(pair) > 0.0 } else { !bellman.earns_nothing(pair) };
    if graph::plainly_cannot_avoid(bellman, states, marked) {
        component::solve(bellman, Goal { always_ends: goal.always_ends || gains, ..goal })
    } else {
        solve(bellman, endless, goal)
    }
}

fn solve_without_rests(bellman: &Bellman, endless: Endless, goal: Goal) -> Result<Certified> {
    let (signs, states) = (bellman.reward_signs(), bellman.state_count());
    let loops = if signs.positive { Profits::find(bellman, goal)? } else { None };
    let mut settled = Settled::new(bellman);
    let components = settled.components(None);
    // A zero cost must be found exactly if it is to be right to a share of itself.
    let seek_zeros =
        matches!(goal.tolerance, Tolerance::OfEach(_)) && !signs.positive && components.len() < states;
    // Without a closed class, every state can make sure of ending.
    if loops.is_none() && !seek_zeros && components.closed(bellman).next().is_none() {
        return Parts { settled: &settled, usable: None, components }.solve(component::solve, goal);
    }

    let predecessors = Predecessors::of(bellman);
    let profitable = loops.as_ref().map_or_else(|| vec![false; states], |loops| loops.profitable.clone());
    let (safe, usable) =
        graph::surely_reach(bellman, &predecessors, &profitable, |_| true, |pair| bellman.leak(pair) > 0.0);
    if let Some(Profits { profitable, balanced, mut choice }) = loops {
        if let (Endless::Loses, Some(state)) = (endless, profitable.iter().position(|&found| found)) {
            return Err(Error::Unbounded { state });
        }
        let infinite = graph::can_reach(&predecessors, profitable.clone(), |pair| usable[pair]);
        if let Some(state) = (0..states).find(|&state| balanced[state] && !infinite[state]) {
            return Err(Error::NoSum { state });
        }
        let exposed = graph::can_reach(&predecessors, infinite.clone(), |_| true);
        if let Some(state) = (0..states).find(|&state| exposed[state] && !infinite[state]) {
            return Err(Error::BothInfinities { state });
        }
        for state in (0..states).filter(|&state| !profitable[state]) {
            choice[state] = first_pair(bellman, state, |pair| usable[pair]) as u32;
        }
        graph::steer(bellman, &predecessors, &mut choice, profitable, |pair| usable[pair], |_| false);
        settled.settle(f64::INFINITY, |state| infinite[state], |state| choice[state] as usize);
    }
    settled.settle(f64::NEG_INFINITY, |state| !safe[state], |state| bellman.pairs_before(state));
    if seek_zeros {
        let mut costly = bellman.map_pairs(|_, pair| !bellman.earns_nothing(pair));
        let paying = graph::cannot_avoid(bellman, &predecessors, &mut costly);
        settled.settle(0.0, |state| !paying[state], |state| first_pair(bellman, state, |pair| !costly[pair]));
    }
    let parts = if settled.is_empty() {
        Parts { settled: &settled, usable: None, components }
    } else {
        Parts::new(&settled, Some(&usable))
    };
    parts.solve(component::solve, goal)
}

/// The states in which staying for ever need not lose.
struct Profits {
    /// States that `choice` keeps among themselves with a positive long-run mean.
    profitable: Vec<bool>,
    /// States of the end components whose best long-run mean cannot be told from zero.
    balanced: Vec<bool>,
    choice: Vec<u32>,
}

impl Profits {
    /// Every end component must have a pair with a reward.
    fn find(bellman: &Bellman, goal: Goal) -> Result<Option<Self>> {
        let ends = graph::end_components(bellman, |_, _| true);
        let may_gain =
            |pair: usize| ends.inside[pair] && bellman.rewards()[pair] + bellman.reward_error(pair) > 0.0;
        if !(0..bellman.pair_count()).any(may_gain) {
            return Ok(None);
        }
        let never_loses =
            |pair: usize| bellman.earns_nothing(pair) || bellman.rewards()[pair] > bellman.reward_error(pair);
        let plain = graph::end_components(bellman, |_, pair| ends.inside[pair] && never_loses(pair));
        let mut profitable: Vec<bool> =
            plain.groups.index(bellman.state_count()).iter().map(|&group| group != graph::NONE).collect();
        let (mut balanced, mut choice) =
            (vec![false; profitable.len()], first_pairs(bellman, |pair| plain.inside[pair]));
        let mut cutter = gain::Cutter::new(bellman, &ends);
        for members in ends.groups.iter() {
            let states = members.iter().map(|&state| state as usize);
            if states.clone().any(|state| profitable[state])
                || !states.clone().flat_map(|state| bellman.pairs(state)).any(may_gain)
            {
                continue;
            }
            let has_sign = |low, high| low > 0.0 || high < 0.0;
            let gain = cutter.gain(members, has_sign, has_sign, goal)?;
            for (state, pair) in states.zip(gain.choice) {
                (profitable[state], balanced[state]) = (gain.low > 0.0, gain.low <= 0.0 && gain.high >= 0.0);
                choice[state] = pair;
            }
        }
        Ok(Some(Self { profitable, balanced, choice }))
    }
}
