//! Proofs of error bounds. A solver proposes values; only this module can turn them into a [`Certified`].
//!
//! Everything here is about maximising, in a problem where a policy that fails to end earns −∞ or is not allowed.
//! `docs/guarantees.md` has the arguments.

mod gain;
mod ledger;
mod residual;
mod shaping;
mod stiff;
mod wide;

pub(crate) use gain::GainBounds;
pub(crate) use ledger::Ledger;
use mdp_core::engine::{Bellman, sum};
use mdp_core::{Result, Sense, Tolerance, Values};
pub(crate) use residual::{Residual, contracts};
pub(crate) use shaping::refine;
pub(crate) use stiff::{by_elimination, elimination_floor};
pub(crate) use wide::{Lifetimes, WideResidual};

/// Covers the rounding in the arithmetic on a bound itself.
const SAFETY: f64 = 1.0 + 1e-9;

/// Values, each within its error of both the optimal value and the value of any policy that takes only tied pairs.
#[derive(Debug)]
pub(crate) struct Certified {
    values: Vec<f64>,
    /// One per state, or one for all.
    errors: Vec<f64>,
    /// One per pair, of which each state has at least one; empty where a policy was only evaluated.
    ties: Vec<bool>,
}

impl Certified {
    /// The zero values of a problem without rewards, in which every policy ends.
    pub(crate) fn unrewarded(bellman: &Bellman) -> Option<Self> {
        let none = (0..bellman.pair_count()).all(|pair| bellman.earns_nothing(pair));
        none.then(|| Self {
            values: vec![0.0; bellman.state_count()],
            errors: vec![0.0],
            ties: vec![true; bellman.pair_count()],
        })
    }

    pub(crate) fn values(&self) -> &[f64] {
        &self.values
    }

    #[inline]
    pub(crate) fn error(&self, state: usize) -> f64 {
        self.errors[state.min(self.errors.len() - 1)]
    }

    pub(crate) fn error_bound(&self) -> f64 {
        sum::largest(&self.errors)
    }

    pub(crate) fn ties(&self) -> &[bool] {
        &self.ties
    }

    /// The worst ratio of an error to what the tolerance allows, where `largest` is the scale besides these values.
    pub(crate) fn excess(&self, tolerance: Tolerance, largest: f64) -> f64 {
        match tolerance {
            Tolerance::OfEach(_) => {
                let mut worst = 0.0;
                for (state, &value) in self.values.iter().enumerate() {
                    let (error, allowed) = (self.error(state), tolerance.allowed(value, 0.0));
                    if error > worst * allowed {
                        worst = error / allowed;
                    }
                }
                worst
            }
            _ => self.error_bound() / tolerance.allowed(0.0, largest.max(sum::largest_finite(&self.values))),
        }
    }

    /// The same answer for a larger problem, of which the graph has shown this one to be a part. `source` gives a
    /// state's counterpart here, or else its exact value.
    pub(crate) fn lifted(
        part: Option<&Self>,
        states: usize,
        source: impl Fn(usize) -> Result<usize, f64>,
        ties: Vec<bool>,
    ) -> Self {
        let of = |state| match (source(state), part) {
            (Ok(inner), Some(part)) => (part.values[inner], part.error(inner)),
            (exact, _) => (exact.expect_err("without a part, every value is exact"), 0.0),
        };
        let (values, errors) = (0..states).map(of).unzip();
        Self { values, errors, ties }
    }

    /// The position of each state's first tied pair.
    pub(crate) fn positions(&self, bellman: &Bellman) -> Vec<u32> {
        let first = |state| {
            self.ties[bellman.pairs(state)]
                .iter()
                .position(|&tied| tied)
                .expect("every state has a tied pair")
        };
        (0..bellman.state_count()).map(|state| first(state) as u32).collect()
    }

    /// The public form, if the errors are within the tolerance.
    pub(crate) fn into_values(
        mut self,
        sense: Sense,
        tolerance: Tolerance,
        largest_reward: f64,
    ) -> Result<Values> {
        self.values.iter_mut().for_each(|value| *value = sense.orient(*value) + 0.0);
        Values::within(tolerance, largest_reward, self.values, self.errors)
    }
}
