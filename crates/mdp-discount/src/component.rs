//! Search and certificate in turn, until one set of states is solved to the tolerance.

use mdp_core::engine::{Bellman, sum};
use mdp_core::{Error, Result, Tolerance, Watch};

use crate::Method;
use crate::certificate::{self, Certified, Residual};
use crate::search::{self, Aim, Search, Unit};

/// What is asked of a solver.
#[derive(Clone, Copy)]
pub(crate) struct Goal<'a> {
    pub(crate) tolerance: Tolerance,
    /// The largest |value| known so far.
    pub(crate) largest_value: f64,
    /// The largest |reward|. It counts towards what is accepted but not towards what is aimed for, so that one
    /// huge penalty does not cost the other values their digits.
    pub(crate) largest_reward: f64,
    /// The share of the tolerance by which an action may lose and still tie.
    pub(crate) widest_tie: f64,
    /// Whether plain sweeps are already known to be slow here.
    pub(crate) mixes_slowly: bool,
    /// Whether values flow along the numbering of the states, from lower to higher.
    pub(crate) in_order: bool,
    /// Whether every policy is known to end.
    pub(crate) always_ends: bool,
    pub(crate) method: Method,
    pub(crate) watch: Watch<'a>,
}

impl<'a> Goal<'a> {
    pub(crate) fn new(tolerance: Tolerance, largest_reward: f64, method: Method, watch: Watch<'a>) -> Self {
        Self {
            tolerance,
            largest_value: 0.0,
            largest_reward,
            widest_tie: 1e-3,
            mixes_slowly: false,
            in_order: false,
            always_ends: false,
            method,
            watch,
        }
    }

    fn accepts(&self, found: &Certified) -> bool {
        found.excess(self.tolerance, self.largest_value.max(self.largest_reward)) <= 1.0
    }

    /// Keeps the better of two answers.
    fn keep_better(&self, best: &mut Option<Certified>, new: Option<Certified>) {
        let excess = |found: &Certified| found.excess(self.tolerance, self.largest_value);
        if let Some(new) = new
            && best.as_ref().is_none_or(|best| excess(&new) <= excess(best).max(1.0))
        {
            *best = Some(new);
        }
    }
}

/// Solves a problem in which every pair leaks, unless it turns out to need a look at its structure.
pub(crate) fn solve_if_easy(bellman: &Bellman, goal: Goal) -> Result<Option<Certified>> {
    if matches!(goal.tolerance, Tolerance::OfEach(_)) {
        return Ok(None);
    }
    let attempt = iterate(bellman, &mut Search::impatient(goal), goal)?;
    Ok(attempt.best.filter(|found| goal.accepts(found)))
}

/// Solves a strongly connected problem that can end, and in which never ending earns −∞. The answer may still
/// miss the tolerance.
pub(crate) fn solve(bellman: &Bellman, goal: Goal) -> Result<Certified> {
    if let Some(zero) = Certified::unrewarded(bellman) {
        return Ok(zero);
    }
    if bellman.is_chain() && bellman.state_count() <= search::FEW_STATES && goal.method == Method::Automatic {
        let found = certificate::by_elimination(
            bellman,
            &(0..bellman.state_count() as u32).collect::<Vec<_>>(),
            goal.watch,
        )?;
        if let Some(found) = found.filter(|found| found.excess(goal.tolerance, goal.largest_value) <= 1e-3) {
            return Ok(found);
        }
    }
    let mut search = Search::with_fixed_weights(goal);
    let Attempt { mut best, last } = match iterate(bellman, &mut search, goal) {
        // Only elimination can tell a value that overflows from a search that went astray.
        Err(Error::Overflow) => Attempt { best: None, last: None },
        other => other?,
    };
    let done = |best: &Option<Certified>| best.as_ref().is_some_and(|found| goal.accepts(found));
    if goal.method != Method::ValueIteration {
        if let Some(last) = last.as_ref().filter(|_| !done(&best)) {
            let largest = sum::largest(last.values()).max(goal.largest_value);
            let allowed = last
                .values()
                .iter()
                .map(|&value| goal.tolerance.allowed(value, largest))
                .fold(f64::MAX, f64::min);
            let finer = Goal { tolerance: Tolerance::Absolute(allowed / 2.0), ..goal };
            let refined = certificate::refine(bellman, last.values(), |shaped| {
                match iterate(shaped, &mut search, finer) {
                    Err(Error::Overflow) => Ok(None),
                    other => Ok(other?.best),
                }
            })?;
            goal.keep_better(&mut best, refined);
        }
        // Elimination has a floor of its own, and is too dear to try below it.
        let size = last.as_ref().map_or(1.0, |last| sum::largest(last.values()));
        let floor = certificate::elimination_floor(bellman) * size;
        let hopeless = best.is_some()
            && floor > goal.tolerance.allowed(size, size.max(goal.largest_value).max(goal.largest_reward));
        let overflows = last.is_none() && sum::largest(bellman.rewards()) > 1e250;
        if !done(&best) && !hopeless && !overflows {
            let mut choice = last.as_ref().map_or_else(
                || crate::settled::first_pairs(bellman, |_| true),
                |last| last.choice().to_vec(),
            );
            search::make_end(bellman, &mut None, &mut choice);
            goal.keep_better(&mut best, certificate::by_elimination(bellman, &choice, goal.watch)?);
        }
    }
    let failure = |last: Residual| Error::NotCertified {
        bound: f64::INFINITY,
        tolerance: goal.tolerance.allowed(last.values()[0], sum::largest(last.values())),
    };
    best.ok_or_else(|| last.map_or(Error::Overflow, failure))
}

struct Attempt<'b> {
    best: Option<Certified>,
    last: Option<Residual<'b>>,
}

fn iterate<'b>(bellman: &'b Bellman, search: &mut Search, goal: Goal) -> Result<Attempt<'b>> {
    let least_leak = bellman.leak_range().0;
    let by_value = matches!(goal.tolerance, Tolerance::OfEach(_)) && !bellman.reward_signs().are_mixed();
    // The residual needed is the tolerance over the lifetime, which is guessed at where no leak bounds it.
    let per_step = if least_leak > 1e-6 && !by_value { least_leak } else { 1e-3 } * 0.9;
    let mut aim = match goal.tolerance.times(per_step) {
        Tolerance::OfEach(share) if by_value => Aim { absolute: share, of_largest: 0.0, unit: Unit::Value },
        Tolerance::OfEach(share) | Tolerance::OfLargest(share) => {
            Aim { absolute: share * goal.largest_value, of_largest: share, unit: Unit::One }
        }
        Tolerance::Absolute(error) => Aim { absolute: error, of_largest: 0.0, unit: Unit::One },
    };
    let (mut attempt, mut shape) = (Attempt { best: None, last: None }, None);
    for _ in 0..6 {
        let start = attempt.last.take().map(|last| last.into_parts().0);
        search.reporting = true;
        let Some(residual) = search.run(bellman, start, aim)? else { break };
        search.reporting = false;
        let found = certify(&residual, &mut shape, search, by_value, goal)?;
        let excess = found.as_ref().map_or(1e3, |found| found.excess(goal.tolerance, goal.largest_value));
        // An exact tie must go to the first action listed, so a gap within the error is worth a closer look.
        let doubt = found.as_ref().map_or(0.0, |found| {
            if by_value { found.excess(Tolerance::OfEach(1.0), 0.0) } else { found.error_bound() }
        });
        let unclear = (2.0 * doubt / residual.closest_rival()).min(1e6);
        let (stuck, proven) = (
            residual.proven() > aim.target(residual.values())
                || residual.observed() <= residual.proven() / 2.0,
            residual.proven(),
        );
        goal.keep_better(&mut attempt.best, found);
        attempt.last = Some(residual);
        if stuck || (excess <= 1.0 && unclear < 1.0) {
            break;
        }
        aim = Aim { absolute: proven / (4.0 * excess.max(unclear)), of_largest: 0.0, ..aim };
    }
    // The bounds so far say nothing of what is solved next.
    goal.watch.bound("iterating", f64::INFINITY)?;
    Ok(attempt)
}

/// Tries ever dearer candidates for the function u that bounds the error. `shape` remembers the last one.
fn certify(
    residual: &Residual,
    shape: &mut Option<Vec<f64>>,
    search: &mut Search,
    by_value: bool,
    goal: Goal,
) -> Result<Option<Certified>> {
    let bellman = residual.bellman();
    let mut best = residual.certify_by_leak();
    let suffices = |best: &Option<Certified>| {
        best.as_ref().is_some_and(|found| found.excess(goal.tolerance, goal.largest_value) <= 1.0)
    };
    if suffices(&best) {
        return Ok(best);
    }
    if let Some(found) = shape.as_ref().and_then(|shape| residual.certify_by(shape)) {
        goal.keep_better(&mut best, Some(found));
        if suffices(&best) {
            return Ok(best);
        }
    }
    let magnitudes = search::magnitudes(residual.values());
    if bellman.rewards().iter().all(|&reward| reward < 0.0) {
        // Where every step costs, the cost to go falls by at least that much.
        goal.keep_better(&mut best, residual.certify_by(&magnitudes));
        if suffices(&best) {
            return Ok(best);
        }
    }
    // The longest lifetime, where a pair that loses pays for what it loses.
    let unit = by_value.then_some(&magnitudes[..]);
    let reward = |state: usize, pair| {
        (unit.map_or(1.0, |unit| unit[state])
            + residual.demand(state, pair).min(0.0) / (2.0 * residual.proven()))
        .max(-1e100)
    };
    let lifetime = bellman.view().with_rewards(bellman.map_pairs(reward), Vec::new());
    let aim = Aim { absolute: 0.25, of_largest: 0.0, unit: unit.map_or(Unit::One, Unit::Given) };
    let start = shape.take().or_else(|| by_value.then(|| magnitudes.clone()));
    *shape = match search.run(&lifetime, start, aim) {
        Err(Error::Overflow) => None,
        other => other?.map(|found| found.into_parts().0),
    };
    goal.keep_better(&mut best, shape.as_ref().and_then(|shape| residual.certify_by(shape)));
    Ok(best)
}
