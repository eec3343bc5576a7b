//! From the residual of one backup to an error bound.
//!
//! Let ρ(s, a) = r + W v − v(s). Suppose that u > 0 has u(s) − W u ≥ ρ(s, a) for every pair, and
//! u(s) − W u > |ρ(s, a)| for the tied ones. Then v + u is above the value of every policy that ends; and every
//! policy of tied pairs ends, with a value above v − u. No contraction constant is needed.

use std::ops::Range;

use mdp_core::engine::parallel::{self, Ragged};
use mdp_core::engine::{Bellman, Signs, first_at_least, sum};
use mdp_core::{Error, Result};

use super::{Certified, SAFETY};

/// Pairs tie if they are within this many roundings of the best.
pub(super) const TIE_ROUNDINGS: f64 = 16.0;

/// One backup of some values.
pub(crate) struct Residual<'b> {
    bellman: &'b Bellman<'b>,
    values: Vec<f64>,
    /// ρ at each state's chosen pair.
    steps: Vec<f64>,
    /// Each state's first tied pair.
    choice: Vec<u32>,
    ties: Vec<bool>,
    noise: Noise,
    weighted: bool,
    summary: Summary,
}

#[derive(Clone, Copy)]
struct Summary {
    observed: f64,
    proven: f64,
    closest_rival: f64,
    finite: bool,
}

impl Summary {
    const EMPTY: Self = Self { observed: 0.0, proven: 0.0, closest_rival: f64::INFINITY, finite: true };

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self {
            observed: sum::greater(other.observed, self.observed),
            proven: sum::greater(other.proven, self.proven),
            closest_rival: sum::lesser(other.closest_rival, self.closest_rival),
            finite: self.finite & other.finite,
        }
    }
}

/// The rounding error of a computed action value q is at most `share` · |q| + `absolute`.
#[derive(Clone, Copy)]
struct Noise {
    share: f64,
    absolute: f64,
}

impl Noise {
    fn of(bellman: &Bellman, values: &[f64], weighted: bool) -> Result<Self> {
        let growth = if bellman.amplifies() { bellman.growth() } else { 1.0 };
        let (share, reach) = (bellman.noise(), growth * sum::largest(values));
        if reach.is_nan() || reach > f64::MAX / 4.0 {
            return Err(Error::Overflow);
        }
        // Without cancellation |r| + W|v| is |q| itself. With it, |r| ≤ |q| + W|v|.
        let signs = Signs::of(values);
        // With many actions it is cheaper to assume the worst than to look at every reward.
        let assumed = !weighted && bellman.pair_count() > 32 * values.len().max(1000);
        let cancels = reach > 0.0
            && (assumed || signs.are_mixed() || signs.or(Signs::of(bellman.rewards())).are_mixed());
        Ok(Self { share, absolute: if cancels { 2.0 * share * reach } else { 0.0 } + f64::MIN_POSITIVE })
    }

    #[inline(always)]
    fn at(self, q: f64) -> f64 {
        self.share * q.abs() + self.absolute
    }
}

impl<'b> Residual<'b> {
    /// Backs up `values`. Residuals are measured in each state's `unit`, and no tie is wider than `widest_tie` of it.
    pub(crate) fn of(
        bellman: &'b Bellman,
        values: Vec<f64>,
        unit: Option<&[f64]>,
        widest_tie: f64,
    ) -> Result<Self> {
        let noise = Noise::of(bellman, &values, unit.is_some())?;
        let (mut steps, mut choice, mut ties) =
            (vec![0.0; values.len()], vec![0; values.len()], vec![false; bellman.pair_count()]);
        let pairs_before = |state| bellman.pairs_before(state);
        let reward_errors = bellman.reward_errors();
        let summary = bellman.sweep(
            &values,
            ((&mut steps[..], &mut choice[..]), Ragged::new(&mut ties, &pairs_before)),
            #[inline(always)]
            |states: Range<usize>, mut all_q: &[f64], ((steps, choice), mut ties)| {
                let mut summary = Summary::EMPTY;
                for (i, state) in states.enumerate() {
                    let (pairs, value, q);
                    (pairs, value) = (bellman.pairs(state), values[state]);
                    (q, all_q) = all_q.split_at(pairs.len());
                    let (best, unit) = (sum::greatest(q), unit.map_or(1.0, |unit| unit[state]));
                    let cut = best - sum::lesser(TIE_ROUNDINGS * noise.at(best), widest_tie * unit);
                    let first = first_at_least(q, cut);
                    let (lowest, rival) = mark_ties(q, cut, first, ties.at(pairs.clone()));
                    (steps[i], choice[i]) = (q[first] - value, (pairs.start + first) as u32);
                    let observed = sum::greater(best - value, value - sum::lesser(lowest, best));
                    let doubt = reward_errors.get(pairs).map_or(0.0, sum::largest);
                    let (proven, scale) =
                        (observed + noise.at(best.abs() + (best - cut)) + doubt, 1.0 / unit);
                    summary = summary.and(Summary {
                        observed: observed * scale,
                        proven: proven * scale,
                        closest_rival: (best - rival) * scale,
                        finite: proven.is_finite(),
                    });
                }
                summary
            },
            Summary::and,
        );
        if !summary.finite {
            return Err(Error::Overflow);
        }
        Ok(Self { bellman, values, steps, choice, ties, noise, weighted: unit.is_some(), summary })
    }

    pub(crate) fn bellman(&self) -> &'b Bellman<'b> {
        self.bellman
    }

    pub(crate) fn values(&self) -> &[f64] {
        &self.values
    }

    /// The values, ρ at each chosen pair, and the chosen pairs.
    pub(crate) fn into_parts(self) -> (Vec<f64>, Vec<f64>, Vec<u32>) {
        (self.values, self.steps, self.choice)
    }

    pub(crate) fn choice(&self) -> &[u32] {
        &self.choice
    }

    /// The largest residual as computed.
    pub(crate) fn observed(&self) -> f64 {
        self.summary.observed
    }

    /// A bound on the exact ρ of every pair, and on −ρ of every tied one.
    pub(crate) fn proven(&self) -> f64 {
        self.summary.proven * SAFETY
    }

    /// The least by which a pair loses to one listed after it. A larger error could be hiding an exact tie.
    pub(crate) fn closest_rival(&self) -> f64 {
        self.summary.closest_rival
    }

    /// What u(s) − W u must reach at a pair, for u to bound the error.
    #[inline]
    pub(crate) fn demand(&self, state: usize, pair: usize) -> f64 {
        let q = (self.bellman.rewards()[pair] + self.bellman.rows().dot(pair, &self.values)).max(f64::MIN);
        let (rho, doubt) = (q - self.values[state], self.noise.at(q) + self.bellman.reward_error(pair));
        (if self.ties[pair] { rho.abs() } else { rho })
            + doubt
            + 4.0 * sum::ROUNDING * rho.abs().min(f64::MAX)
    }

    /// The bound that a constant u proves, where every pair leaks.
    pub(crate) fn bound_by_leak(&self) -> Option<f64> {
        let least = self.bellman.leak_range().0;
        (least > 0.0 && !self.weighted && !self.bellman.amplifies()).then(|| self.proven() / least * SAFETY)
    }

    pub(crate) fn certify_by_leak(&self) -> Option<Certified> {
        Some(Certified {
            errors: vec![self.bound_by_leak()?],
            values: self.values.clone(),
            ties: self.ties.clone(),
        })
    }

    /// Finds the least multiple of `shape` that serves as u, if any does.
    pub(crate) fn certify_by(&self, shape: &[f64]) -> Option<Certified> {
        let bellman = self.bellman;
        if !is_positive(shape) {
            return None;
        }
        let multiples = |states: Range<usize>, ()| {
            let (mut least, mut most) = (0.0_f64, f64::INFINITY);
            for state in states {
                for pair in bellman.pairs(state) {
                    let (demand, fall) = (self.demand(state, pair), fall(bellman, shape, state, pair));
                    if fall > 0.0 && !demand.is_nan() {
                        least = least.max(demand / fall);
                    } else if demand < 0.0 {
                        most = most.min(demand / fall.min(-f64::MIN_POSITIVE));
                    } else {
                        return None;
                    }
                }
            }
            Some((least, most))
        };
        let both = |a: Option<(f64, f64)>, b: Option<(f64, f64)>| Some((a?.0.max(b?.0), a?.1.min(b?.1)));
        let (least, most) =
            parallel::reduce(0..shape.len(), |state| bellman.work_before(state), (), multiples, both)?;
        let multiple = least * SAFETY;
        let errors = shape.iter().map(|u| multiple * u).collect();
        (multiple * SAFETY <= most && multiple.is_finite()).then(|| Certified {
            values: self.values.clone(),
            errors,
            ties: self.ties.clone(),
        })
    }
}

/// Marks the values that reach `cut`. Returns the lowest of them, and the greatest value before the first.
#[inline(always)]
fn mark_ties(q: &[f64], cut: f64, first: usize, ties: &mut [bool]) -> (f64, f64) {
    let count: usize = q
        .iter()
        .zip(ties)
        .map(|(&q, tied)| {
            usize::from(*{
                *tied = q >= cut;
                tied
            })
        })
        .sum();
    let lowest = if count == 1 {
        q[first]
    } else {
        q.iter().filter(|&&q| q >= cut).fold(f64::INFINITY, |low, &q| low.min(q))
    };
    let rival = if q.len() >= 16 {
        sum::greatest(&q[..first])
    } else {
        let before = |(i, &q): (usize, &f64)| {
            f64::from_bits(std::hint::select_unpredictable(i < first, q.to_bits(), f64::MIN.to_bits()))
        };
        q.iter().enumerate().map(before).fold(f64::MIN, |high, q| sum::greater(q, high))
    };
    (lowest, rival)
}

fn is_positive(shape: &[f64]) -> bool {
    shape.iter().all(|u| (1e-300..=1e300).contains(u))
}

/// A lower bound on u(s) − W u.
#[inline]
fn fall(bellman: &Bellman, u: &[f64], state: usize, pair: usize) -> f64 {
    u[state] * (1.0 - 4.0 * sum::ROUNDING)
        - bellman.rows().dot(pair, u) * (1.0 + bellman.noise() + 4.0 * sum::ROUNDING)
}

/// Whether W u < u at every pair, which proves a spectral radius below 1 under every policy.
pub(crate) fn contracts(bellman: &Bellman, u: &[f64]) -> bool {
    is_positive(u) && !bellman.map_pairs(|state, pair| fall(bellman, u, state, pair) > 0.0).contains(&false)
}
