//! A number on every transition, stored as compactly as it varies.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::{parallel, vectorized};
use crate::{Dynamics, Error, Fault, Result, Transition};

/// A number for every transition: a reward, a discount or a trace parameter. Clones share their memory.
///
/// A signal is checked when a [`Task`](crate::Task) lays it over dynamics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Signal {
    /// The same everywhere.
    Constant(f64),
    /// One per state that is left.
    PerState(Arc<Vec<f64>>),
    /// One per state that is entered.
    PerNextState(Arc<Vec<f64>>),
    /// One per state-action pair.
    PerPair(Arc<Vec<f64>>),
    /// One per outcome.
    PerOutcome(Arc<Vec<f64>>),
}

/// A signal along the outcomes of one pair.
#[derive(Clone, Copy)]
pub(crate) enum Along<'a> {
    Same(f64),
    Listed(&'a [f64]),
    ByNextState(&'a [f64]),
}

impl Along<'_> {
    #[inline(always)]
    pub(crate) fn get(self, position: usize, next: u32) -> f64 {
        match self {
            Self::Same(value) => value,
            Self::Listed(values) => values[position],
            Self::ByNextState(values) => values[next as usize],
        }
    }
}

impl From<f64> for Signal {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}

impl Signal {
    /// One number per state that is left.
    pub fn per_state(values: Vec<f64>) -> Self {
        Self::PerState(Arc::new(values))
    }

    /// One number per state that is entered.
    pub fn per_next_state(values: Vec<f64>) -> Self {
        Self::PerNextState(Arc::new(values))
    }

    /// One number per state-action pair.
    pub fn per_pair(values: Vec<f64>) -> Self {
        Self::PerPair(Arc::new(values))
    }

    /// One number per outcome, in the order of [`Dynamics::transitions`].
    pub fn per_outcome(values: Vec<f64>) -> Self {
        Self::PerOutcome(Arc::new(values))
    }

    /// Calls a closure once on every transition. Memory is spent per outcome only if some pair needs it.
    pub fn from_fn(dynamics: &Dynamics, mut value: impl FnMut(Transition) -> f64) -> Self {
        let first = dynamics.outcomes().first;
        let mut per_pair: Vec<f64> = Vec::with_capacity(dynamics.pair_count());
        let mut transitions = dynamics.transitions();
        for transition in transitions.by_ref() {
            let found = value(transition);
            if per_pair.len() == transition.pair {
                per_pair.push(found);
            } else if found != per_pair[transition.pair] {
                let mut values = Vec::with_capacity(dynamics.outcome_count());
                for (pair, &same) in per_pair.iter().enumerate() {
                    values.resize(first[pair + 1].min(transition.outcome), same);
                }
                values.push(found);
                values.extend(transitions.map(value));
                return Self::per_outcome(values);
            }
        }
        match per_pair.first() {
            Some(&first) if per_pair.iter().all(|&other| other == first) => Self::Constant(first),
            _ => Self::per_pair(per_pair),
        }
    }

    /// The number on a transition.
    ///
    /// # Panics
    /// If the signal was made for smaller dynamics.
    #[inline]
    pub fn at(&self, transition: Transition) -> f64 {
        match self {
            Self::Constant(value) => *value,
            Self::PerState(values) => values[transition.state],
            Self::PerNextState(values) => values[transition.next],
            Self::PerPair(values) => values[transition.pair],
            Self::PerOutcome(values) => values[transition.outcome],
        }
    }

    /// Applies a function to every number.
    pub fn map(&self, f: impl Fn(f64) -> f64) -> Self {
        let mapped = self.values().iter().map(|&value| f(value)).collect();
        match self {
            Self::Constant(value) => Self::Constant(f(*value)),
            Self::PerState(_) => Self::per_state(mapped),
            Self::PerNextState(_) => Self::per_next_state(mapped),
            Self::PerPair(_) => Self::per_pair(mapped),
            Self::PerOutcome(_) => Self::per_outcome(mapped),
        }
    }

    /// The sum over each pair's outcomes, which for counts is how often the pair was seen.
    pub fn pair_sums(&self, dynamics: &Dynamics) -> Vec<f64> {
        let mut sums = vec![0.0; dynamics.pair_count()];
        dynamics.transitions().for_each(|t| sums[t.pair] += self.at(t));
        sums
    }

    /// The numbers that are stored.
    pub fn values(&self) -> &[f64] {
        match self {
            Self::Constant(value) => std::slice::from_ref(value),
            Self::PerState(values)
            | Self::PerNextState(values)
            | Self::PerPair(values)
            | Self::PerOutcome(values) => values,
        }
    }

    #[inline(always)]
    pub(crate) fn along(&self, state: usize, pair: usize, outcomes: Range<usize>) -> Along<'_> {
        match self {
            Self::Constant(value) => Along::Same(*value),
            Self::PerState(values) => Along::Same(values[state]),
            Self::PerNextState(values) => Along::ByNextState(values),
            Self::PerPair(values) => Along::Same(values[pair]),
            Self::PerOutcome(values) => Along::Listed(&values[outcomes]),
        }
    }

    /// Checks that the signal has the length that `dynamics` needs.
    pub fn check_length(&self, what: &'static str, dynamics: &Dynamics) -> Result<()> {
        let expected = match self {
            Self::Constant(_) => 1,
            Self::PerState(_) | Self::PerNextState(_) => dynamics.state_count(),
            Self::PerPair(_) => dynamics.pair_count(),
            Self::PerOutcome(_) => dynamics.outcome_count(),
        };
        Error::unless_length(what, self.values().len(), expected)
    }

    /// Checks the length and every number, and returns the largest magnitude.
    pub(crate) fn check(
        &self,
        what: &'static str,
        dynamics: &Dynamics,
        valid: impl Fn(f64) -> bool + Sync,
        fault: fn(f64) -> Fault,
    ) -> Result<f64> {
        self.check_length(what, dynamics)?;
        let values = self.values();
        let scan = |range: Range<usize>, ()| {
            let values = &values[range];
            vectorized(
                #[inline(always)]
                || {
                    let (mut faults, mut largest) = (0_u64, 0_i64);
                    for &x in values {
                        (faults, largest) =
                            (faults + u64::from(!valid(x)), largest.max(x.abs().to_bits() as i64));
                    }
                    (faults == 0, f64::from_bits(largest as u64))
                },
            )
        };
        let (all_valid, largest) =
            parallel::reduce(0..values.len(), |_| 0, (), scan, |a, b| (a.0 & b.0, a.1.max(b.1)));
        let Some(at) = (!all_valid).then(|| values.iter().position(|&x| !valid(x))).flatten() else {
            return Ok(largest);
        };
        let pair = match self {
            Self::Constant(_) | Self::PerState(_) | Self::PerNextState(_) => {
                return Err(fault(values[at]).at_state(at));
            }
            Self::PerPair(_) => at,
            Self::PerOutcome(_) => dynamics.outcomes().first.partition_point(|&first| first <= at) - 1,
        };
        Err(fault(values[at]).at_pair(dynamics.actions().state(pair), dynamics.actions().action(pair)))
    }
}
