//! Bounds that do not grow with the lifetime, for components that take astronomically long to leave.
//!
//! By the matrix forest theorem, a policy's value is a ratio of two polynomials in the weights, leaks and rewards
//! with positive coefficients, each of degree 1 in every row. So changing one row's numbers by a share ε moves a
//! value by at most 2ε of what it would be with |r| for r. That covers the errors in the operator, and every step
//! of an elimination that never subtracts.

use mdp_core::engine::{Bellman, sum};
use mdp_core::{Result, Watch};
use num_rational::BigRational;
use num_traits::{ToPrimitive, Zero};

use super::Certified;
use crate::elimination::{Factors, Number, Ordering};

/// The share of a value that the errors in the operator itself leave uncertain.
pub(crate) fn elimination_floor(bellman: &Bellman) -> f64 {
    2.0 * bellman.state_count() as f64 * bellman.slack()
}

/// Solves a chain in doubles, and a problem with choices by policy iteration in exact fractions, starting from
/// the policy `start`, which must end. Gives nothing where that would take too long.
pub(crate) fn by_elimination(bellman: &Bellman, start: &[u32], watch: Watch) -> Result<Option<Certified>> {
    let given = elimination_floor(bellman);
    let size = |pair: usize| bellman.rewards()[pair].abs() + bellman.reward_error(pair) / given;
    let cancels = bellman.reward_signs().are_mixed() || !bellman.reward_errors().is_empty();
    let sizes = cancels
        .then(|| bellman.view().with_rewards((0..bellman.pair_count()).map(size).collect(), Vec::new()));
    let solve = |problem: &Bellman| -> Result<Option<Eliminated>> {
        let in_doubles = if problem.is_chain() { in_doubles(problem, start, watch)? } else { None };
        in_doubles.map_or_else(|| in_fractions(problem, start, watch), |found| Ok(Some(found)))
    };
    let Some(Eliminated { values, ties, rounding }) = solve(bellman)? else { return Ok(None) };
    let magnitudes = match sizes {
        None => Some(values.clone()),
        Some(sizes) => solve(&sizes)?.map(|found| found.values),
    };
    let share = given + rounding;
    Ok(magnitudes
        .filter(|all| share < 1e-3 && sum::largest(all).is_finite() && sum::largest(&values).is_finite())
        .map(|all| Certified {
            values,
            errors: all.iter().map(|size| 1.01 * share * size.abs() + f64::MIN_POSITIVE).collect(),
            ties,
        }))
}

struct Eliminated {
    values: Vec<f64>,
    ties: Vec<bool>,
    /// What the arithmetic adds to the relative error.
    rounding: f64,
}

fn in_doubles(chain: &Bellman, choice: &[u32], watch: Watch) -> Result<Option<Eliminated>> {
    let Some(order) = Ordering::of(chain, choice) else { return Ok(None) };
    let Some(factors) = Factors::in_doubles(chain, choice, order, watch)? else {
        return Ok(None);
    };
    let (values, underflowed) = factors.solve(|state| chain.rewards()[state]);
    let rounding = 2.0 * factors.roundings() as f64 * sum::ROUNDING;
    Ok((!underflowed).then(|| Eliminated { values, ties: vec![true; choice.len()], rounding }))
}

fn in_fractions(bellman: &Bellman, start: &[u32], watch: Watch) -> Result<Option<Eliminated>> {
    if !sum::largest(bellman.rewards()).is_finite() {
        return Ok(None);
    }
    let (mut choice, mut budget) = (start.to_vec(), Ordering::BUDGET);
    loop {
        let Some(order) = Ordering::of(bellman, &choice) else { return Ok(None) };
        let Some(factors) = Factors::<BigRational>::new(bellman, &choice, order, &mut budget, watch)? else {
            return Ok(None);
        };
        let (v, _) = factors.solve(|state| BigRational::exactly(bellman.rewards()[choice[state] as usize]));
        let (mut ties, mut improved) = (vec![false; bellman.pair_count()], false);
        for (state, choice) in choice.iter_mut().enumerate() {
            watch.tick("eliminating")?;
            let (taken, mut best) = (*choice as usize, BigRational::zero());
            ties[taken] = true;
            for pair in bellman.pairs(state).filter(|&pair| pair != taken) {
                let mut gain = BigRational::exactly(bellman.rewards()[pair])
                    - BigRational::exactly(bellman.leak(pair)) * &v[state];
                for (next, weight) in bellman.successors(pair) {
                    budget -= 3.0 * v[next].cost();
                    if budget < 0.0 {
                        return Ok(None);
                    }
                    gain += BigRational::exactly(weight) * (&v[next] - &v[state]);
                }
                ties[pair] = gain.is_zero();
                if gain > best {
                    (best, *choice, improved) = (gain, pair as u32, true);
                }
            }
        }
        if !improved {
            let values = v.iter().map(|value| value.to_f64().unwrap_or(f64::NAN)).collect();
            return Ok(Some(Eliminated { values, ties, rounding: f64::EPSILON }));
        }
    }
}
