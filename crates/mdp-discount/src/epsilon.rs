//! Choosing the ε of soft termination.
//!
//! With ε in place of each γ = 0, a policy's values are a power series in ε, whose k-th coefficient around ε₀ is at
//! most ‖v‖ / (1 − ε₀)ᵏ. So is each action's advantage. A policy stays optimal until one of those series turns
//! positive, which bounding the polynomials over intervals finds without stepping over a short range.

use mdp_core::engine::{Bellman, sum};
use mdp_core::{Discount, Error, Policy, Result, Sense, Task, Tolerance, Values};

use crate::Solver;
use crate::component::Goal;
use crate::total::{self, Endless};

/// How closely the ends of a range are located.
pub const EPSILON_RESOLUTION: f64 = 1e-6;
/// An action counts as better once it gains this share of the largest value.
const GAIN: f64 = 1e-8;
const TERMS: usize = 14;
/// The share of the radius of convergence that one series is used for, which leaves its tail below [`GAIN`] / 10.
const REACH: f64 = 0.2;
const MAX_RANGES: usize = 2000;

/// A range of ε over which one policy is optimal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EpsilonRange {
    /// Where it begins.
    pub from: f64,
    /// Where it ends.
    pub to: f64,
    /// A policy that no action improves on, anywhere in the range, by more than 1e-8 of the largest value.
    pub policy: Policy,
    /// The policy's values under hard termination. What it gives up is their distance from the first range's.
    pub hard_values: Values,
    /// The most that the policy's values at `to` differ from its `hard_values`.
    pub bias: f64,
    /// ε · max |v_ε| at `to`, which bounds the bias.
    pub bias_bound: f64,
}

struct Family<'a> {
    hard: &'a Task,
    /// The probabilities of the transitions that end an episode.
    endings: Bellman<'a>,
    solver: Solver<'a>,
}

impl Solver<'_> {
    /// Divides `[0, up_to]` into the ranges of ε that share an optimal policy, where ε replaces every γ = 0 of the
    /// task. The values must be finite.
    pub fn epsilon_ranges(&self, hard: &Task, up_to: f64) -> Result<Vec<EpsilonRange>> {
        if !(0.0..=0.99).contains(&up_to) {
            return Err(Error::Parameter { name: "the largest ε", value: up_to, range: "in [0, 0.99]" });
        }
        let marks = hard
            .edit()
            .with_discount(Discount::new(hard.discount().signal().map(|gamma| f64::from(gamma == 0.0))))
            .build()?;
        let solver = Solver {
            sense: self.sense,
            watch: self.watch,
            ..Solver::new().tolerance(Tolerance::OfLargest(GAIN / 100.0))
        };
        let family = Family { hard, endings: Bellman::of(&marks), solver };
        if (0..family.endings.pair_count()).all(|pair| family.endings.successors(pair).next().is_none()) {
            return Err(Error::Malformed(
                "no transition with γ = 0 leads to a state with actions, so ε would change nothing",
            ));
        }
        let mut ranges: Vec<(f64, f64, Policy)> = Vec::new();
        while ranges.last().is_none_or(|last| last.1 < up_to) {
            Error::unless_within("ranges of ε", ranges.len() + 1, MAX_RANGES)?;
            let mut from = ranges.last().map_or(0.0, |last| last.1);
            self.watch.count("ranges", (1e6 * from / up_to) as usize, 1_000_000)?;
            let inside = if ranges.is_empty() { 0.0 } else { up_to.min(from + EPSILON_RESOLUTION) };
            let policy = family.solver.solve(&family.at(inside)?)?.policy().clone();
            let to = family.optimal_until(&policy, inside, up_to)?;
            // Ties that ε breaks only slowly would otherwise cut one policy's range into slivers.
            while let Some(last) = ranges.last()
                && family.optimal_until(&policy, last.0, last.1)? >= last.1
            {
                from = last.0;
                ranges.pop();
            }
            ranges.push((from, to, policy));
        }
        ranges.into_iter().map(|(from, to, policy)| family.describe(from, to, policy)).collect()
    }
}

impl Family<'_> {
    fn at(&self, epsilon: f64) -> Result<Task> {
        self.hard
            .edit()
            .with_discount(Discount::new(
                self.hard.discount().signal().map(|gamma| if gamma == 0.0 { epsilon } else { gamma }),
            ))
            .build()
    }

    fn describe(&self, from: f64, to: f64, policy: Policy) -> Result<EpsilonRange> {
        let (hard_values, soft) = (
            self.solver.evaluate(self.hard, &policy)?.into_values(),
            self.solver.evaluate(&self.at(to)?, &policy)?,
        );
        let bias = hard_values
            .values()
            .iter()
            .zip(soft.values())
            .map(|(hard, soft)| (hard - soft).abs())
            .fold(0.0, f64::max);
        Ok(EpsilonRange { from, to, policy, hard_values, bias, bias_bound: to * sum::largest(soft.values()) })
    }

    /// The first ε from `from` at which some action is better than the policy's, or else `limit`.
    fn optimal_until(&self, policy: &Policy, mut from: f64, limit: f64) -> Result<f64> {
        loop {
            let (advantages, threshold) = self.advantages(policy, from)?;
            let span = (REACH * (1.0 - from)).min(limit - from);
            let first = advantages
                .iter()
                .fold(span, |first, series| first_above(series, threshold, 0.0, first).unwrap_or(first));
            if first < span || span == limit - from {
                return Ok(if first < span { from + first } else { limit });
            }
            from += span;
        }
    }

    /// Each pair's advantage as a series in ε − `epsilon`, and the advantage that counts as a gain.
    fn advantages(&self, policy: &Policy, epsilon: f64) -> Result<(Vec<[f64; TERMS]>, f64)> {
        let task = self.at(epsilon)?;
        let bellman = Bellman::of(&task).oriented(self.solver.sense);
        let (chain, positions) =
            (bellman.under(policy), policy.positions().expect("an optimal policy is deterministic"));
        let (mut series, mut rewards, mut threshold) =
            (vec![[0.0; TERMS]; bellman.pair_count()], bellman.rewards().to_vec(), 0.0);
        for term in 0..TERMS {
            let own = positions
                .iter()
                .enumerate()
                .map(|(state, &position)| rewards[bellman.pairs_before(state) + position as usize]);
            let goal = Goal::new(
                Tolerance::OfLargest(GAIN / 100.0),
                sum::largest(&rewards),
                self.solver.method,
                self.solver.watch,
            );
            let found =
                total::solve(&chain.view().with_rewards(own.collect(), Vec::new()), Endless::Earns, goal)?;
            let found = found.into_values(Sense::Maximize, goal.tolerance, goal.largest_reward)?;
            if let Some(state) = found.values().iter().position(|value| value.is_infinite()) {
                return Err(
                    mdp_core::Fault::Value(self.solver.sense.orient(found.value(state))).at_state(state)
                );
            }
            let coefficient = found.values();
            if term == 0 {
                threshold = (GAIN * sum::largest(coefficient)).max(8.0 * found.error_bound());
            }
            let advantage = bellman.map_pairs(|state, pair| {
                rewards[pair] + bellman.rows().dot(pair, coefficient) - coefficient[state]
            });
            series.iter_mut().zip(advantage).for_each(|(series, advantage)| series[term] = advantage);
            self.endings.rows().multiply(coefficient, &mut rewards);
        }
        Ok((series, threshold))
    }
}

/// The first point of `[low, high]` where a polynomial may be above `threshold`.
fn first_above(series: &[f64; TERMS], threshold: f64, low: f64, high: f64) -> Option<f64> {
    // Positive terms are greatest at the high end, and negative ones at the low end.
    let part = |at: f64, clip: fn(f64, f64) -> f64| {
        series.iter().rfold(0.0, |sum, &coefficient| sum * at + clip(coefficient, 0.0))
    };
    if part(high, f64::max) + part(low, f64::min) <= threshold {
        None
    } else if high - low <= EPSILON_RESOLUTION / 8.0 {
        (part(high, f64::max) + part(high, f64::min) > threshold).then_some(low)
    } else {
        first_above(series, threshold, low, low.midpoint(high))
            .or_else(|| first_above(series, threshold, low.midpoint(high), high))
    }
}
