//! Error bounds for a batch of predictions, one in each lane.
//!
//! With M y = g ∘ W y, a residual d = a + g ∘ b + M y − y leaves y within ‖d‖ times the lifetime ‖(I − M)⁻¹ 1‖ of
//! exact, and v = b + W y no further. Any u > 0 with u − M u ≥ c bounds the lifetime by max u / c.

use mdp_core::engine::{WIDTH, Wide, lanes, parallel, sum, vectorized};

use super::{Certified, SAFETY};
use crate::horde::{Batch, at};

/// One backup of y in every lane.
pub(crate) struct WideResidual {
    values: Vec<Wide<f64>>,
    residual: Vec<Wide<f64>>,
    /// The largest |v|, the rounding error of v, and a bound on the exact ‖d‖.
    lanes: [(f64, f64, f64); WIDTH],
}

/// A proven bound on each lane's lifetime.
#[derive(Clone, Copy)]
pub(crate) struct Lifetimes([f64; WIDTH]);

type Largest<const N: usize> = [Wide<f64>; N];

/// Runs `each` on every state's product W y, and returns the largest of each thing that it measures, or NaN.
fn pass<const N: usize>(
    batch: &Batch,
    y: &[Wide<f64>],
    out: &mut [Wide<f64>],
    each: impl Fn(usize, &mut Wide<f64>) -> Largest<N> + Sync,
) -> Largest<N> {
    let both = |a: Largest<N>, b: Largest<N>| {
        lanes(|i| {
            Wide::from_fn(|lane| {
                f64::from_bits(a[i].0[lane].abs().to_bits().max(b[i].0[lane].abs().to_bits()))
            })
        })
    };
    let leaf = |states: std::ops::Range<usize>, out: &mut [Wide<f64>]| {
        vectorized(
            #[inline(always)]
            || {
                let mut largest = [Wide::default(); N];
                for (state, out) in states.zip(out) {
                    *out = batch.rows.wide_dot(state, batch.factors(&batch.table), y);
                    largest = both(largest, each(state, out));
                }
                largest
            },
        )
    };
    parallel::reduce(0..y.len(), |state| 4 * batch.rows.entries_before(state), out, leaf, both)
}

fn noise(batch: &Batch) -> f64 {
    (batch.slack + batch.rows.wide_rounding() + 4.0 * sum::ROUNDING) * 1.01
}

impl Lifetimes {
    /// The bounds from the largest discounts alone.
    pub(crate) fn by_discount(batch: &Batch) -> Self {
        let largest =
            |list: &[Wide<f64>], lane: usize| list.iter().map(|entry| entry.0[lane]).fold(0.0, f64::max);
        if batch.class.is_empty() {
            return Self(std::array::from_fn(|lane| SAFETY / (1.0 - largest(&batch.g, lane))));
        }
        Self::by(batch, &vec![Wide([1.0; WIDTH]); batch.rows.count()])
    }

    /// The bounds that `u` proves.
    pub(crate) fn by(batch: &Batch, u: &[Wide<f64>]) -> Self {
        let share = 1.0 + noise(batch);
        let [slowness, size] = pass(batch, u, &mut vec![Wide::default(); u.len()], |state, product| {
            let fall = |lane: usize| {
                if u[state].0[lane] > 0.0 {
                    u[state].0[lane] - share * at(&batch.g, state).0[lane] * product.0[lane]
                } else {
                    0.0
                }
            };
            [Wide::from_fn(|lane| 1.0 / fall(lane).max(0.0)), u[state]]
        });
        Self(std::array::from_fn(|lane| (size.0[lane] * slowness.0[lane] * SAFETY).min(f64::INFINITY)))
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self(std::array::from_fn(|lane| self.0[lane].min(other.0[lane])))
    }

    pub(crate) fn get(&self, lane: usize) -> f64 {
        self.0[lane]
    }
}

impl WideResidual {
    pub(crate) fn of(batch: &Batch, y: &[Wide<f64>]) -> Self {
        let mut values = vec![Wide::default(); y.len()];
        let residual_at = |state: usize, v: &Wide<f64>| {
            Wide::from_fn(|lane| {
                at(&batch.a, state).0[lane] + at(&batch.g, state).0[lane] * v.0[lane] - y[state].0[lane]
            })
        };
        let [largest, residual, inputs] = pass(batch, y, &mut values, |state, v| {
            *v = Wide::from_fn(|lane| at(&batch.b, state).0[lane] + v.0[lane]);
            [*v, residual_at(state, v), y[state]]
        });
        let lanes = std::array::from_fn(|lane| {
            // |b| is at most |v| + ‖y‖, and the arithmetic of the residual itself is on numbers no larger.
            let rounding = noise(batch) * (largest.0[lane] + 2.0 * inputs.0[lane])
                + batch.members.get(lane).map_or(0.0, |member| member.reward_error);
            (largest.0[lane], rounding, (residual.0[lane] + rounding) * SAFETY)
        });
        Self {
            residual: values.iter().enumerate().map(|(state, v)| residual_at(state, v)).collect(),
            values,
            lanes,
        }
    }

    pub(crate) fn into_residual(self) -> Vec<Wide<f64>> {
        self.residual
    }

    pub(crate) fn largest(&self, lane: usize) -> f64 {
        self.lanes[lane].0
    }

    pub(crate) fn bound(&self, lane: usize, lifetimes: &Lifetimes) -> f64 {
        let (_, rounding, residual) = self.lanes[lane];
        (residual * lifetimes.0[lane] + rounding) * SAFETY
    }

    /// The values of the lanes that are wanted.
    pub(crate) fn certify(
        &self,
        lifetimes: &Lifetimes,
        wanted: impl Fn(usize) -> bool,
    ) -> Vec<Option<Certified>> {
        let mut lanes: Vec<Option<Vec<f64>>> =
            (0..WIDTH).map(|lane| wanted(lane).then(|| Vec::with_capacity(self.values.len()))).collect();
        for block in self.values.chunks(128) {
            for (lane, values) in lanes.iter_mut().enumerate() {
                values.iter_mut().for_each(|values| values.extend(block.iter().map(|v| v.0[lane])));
            }
        }
        let certified = |(lane, values): (usize, Option<Vec<f64>>)| {
            Some(Certified { values: values?, errors: vec![self.bound(lane, lifetimes)], ties: Vec::new() })
        };
        lanes.into_iter().enumerate().map(certified).collect()
    }
}
