//! Residuals to full accuracy, and the refinement that they allow.
//!
//! Since Σ W + leak = 1, the residual is r + Σ W (v(s′) − v(s)) − leak · v(s). Its rounding error then follows the
//! differences between values and not their size. With the residuals as rewards, every policy that ends earns
//! its old value less v, so solving that problem corrects v.

use mdp_core::Result;
use mdp_core::engine::{Bellman, sum};

use super::{Certified, SAFETY};

/// r + W v − v(s), and the part of its error that is not a share of itself.
#[inline(always)]
pub(super) fn advantage(bellman: &Bellman, v: &[f64], state: usize, pair: usize) -> (f64, f64) {
    let (reward, leaked) = (bellman.rewards()[pair], bellman.leak(pair) * v[state]);
    let (mut total, mut size) = (sum::Compensated::default(), reward.abs() + leaked.abs());
    total.add(reward - leaked);
    for (next, weight) in bellman.successors(pair) {
        let term = weight * (v[next] - v[state]);
        total.add(term);
        size += term.abs();
    }
    let total = total.get().max(f64::MIN);
    // The operator's slack covers the share `slack` of the total.
    let error =
        (bellman.slack() + 6.0 * sum::ROUNDING) * size.min(f64::MAX) * SAFETY - bellman.slack() * total.abs();
    (total, error.max(0.0) + bellman.reward_error(pair))
}

/// The operator whose rewards are the residuals of `v`.
pub(super) fn shaped<'a>(bellman: Bellman<'a>, v: &[f64]) -> Bellman<'a> {
    let (rewards, errors) =
        bellman.map_pairs(|state, pair| advantage(&bellman, v, state, pair)).into_iter().unzip();
    bellman.with_rewards(rewards, errors)
}

/// Corrects `v` by what `solve` certifies for its residuals.
pub(crate) fn refine(
    bellman: &Bellman,
    v: &[f64],
    solve: impl FnOnce(&Bellman) -> Result<Option<Certified>>,
) -> Result<Option<Certified>> {
    Ok(solve(&shaped(bellman.view(), v))?.map(|correction| {
        let values: Vec<f64> = v.iter().zip(&correction.values).map(|(value, step)| value + step).collect();
        let error =
            |(state, value): (usize, &f64)| (correction.error(state) + sum::ROUNDING * value.abs()) * SAFETY;
        Certified { errors: values.iter().enumerate().map(error).collect(), values, ties: correction.ties }
    }))
}
