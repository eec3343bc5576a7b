//! Policy evaluation by sweeps, for chains that mix quickly.
//!
//! The slowest part of the error is nearly constant across states. Each sweep removes it at once, so what is left
//! shrinks at the rate of mixing and not of discounting. The correction is found in single precision, which halves
//! the memory traffic; the next backup measures what that missed.

use std::ops::Range;

use mdp_core::engine::{Sliced, sum};
use mdp_core::{Result, Watch};

use super::Correction;

/// Sweeps count as slow if this many do not halve the residual.
const PATIENCE: usize = 6;

/// Adds the correction to `values`, or leaves them and returns false if sweeps are slow.
pub(super) fn correct(wanted: &Correction, values: &mut [f64], watch: Watch) -> Result<bool> {
    let Correction { bellman, choice, steps, .. } = *wanted;
    let (states, scale) = (choice.len(), sum::largest(steps));
    let total_leak: f64 = sum::by(states, |state| bellman.leak(choice[state] as usize));
    if total_leak == 0.0 || wanted.units.is_some() {
        return Ok(false);
    }
    let work = (bellman.entry_count() as f64 * states as f64 / bellman.pair_count() as f64) as usize;
    let rows = Sliced::<f32>::of_rows(bellman.rows(), states, work, |state| choice[state] as usize);
    let b: Vec<f32> = steps.iter().map(|step| (step / scale) as f32).collect();
    let leak: Vec<f32> = choice
        .iter()
        .map(|&pair| (bellman.leak(pair as usize) * states as f64 / total_leak) as f32)
        .collect();

    // The correction is x + c with c = level · states / total_leak, and a sweep is x ← b + W x − level · leak.
    let mut level = sum::of(steps) / scale / states as f64;
    let mut x: Vec<f32> = b.iter().zip(&leak).map(|(b, leak)| b - level as f32 * leak).collect();
    let (mut next, mut history) = (vec![0.0_f32; states], Vec::new());
    loop {
        watch.tick("iterating")?;
        let finish = |range: Range<usize>, product: &mut [f32]| {
            update(product, &b[range.clone()], &leak[range.clone()], &x[range], level as f32)
        };
        let (drift, change) = rows.multiply(&x, &mut next, finish, |a, b| (a.0 + b.0, a.1.max(b.1)));
        std::mem::swap(&mut x, &mut next);
        let done = change <= wanted.reduction.max(2e-6);
        if done {
            break;
        }
        history.push(change);
        if history.len().checked_sub(PATIENCE + 1).is_some_and(|earlier| change > history[earlier] / 2.0)
            || !drift.is_finite()
        {
            if change > 1e-3 || !drift.is_finite() {
                return Ok(false);
            }
            break;
        }
        let mean = (drift / states as f64) as f32;
        level += f64::from(mean);
        x.iter_mut().zip(&leak).for_each(|(x, leak)| *x -= mean * leak);
    }
    let constant = level * states as f64 / total_leak;
    values.iter_mut().zip(&x).for_each(|(value, &x)| *value += scale * (f64::from(x) + constant));
    Ok(true)
}

/// Turns W x into the next x, and returns the sum and the largest magnitude of the changes.
#[inline(always)]
fn update(product: &mut [f32], b: &[f32], leak: &[f32], x: &[f32], level: f32) -> (f64, f64) {
    for ((product, b), leak) in product.iter_mut().zip(b).zip(leak) {
        *product += b - level * leak;
    }
    let (mut total, mut largest) = ([0.0_f32; 8], [0_u32; 8]);
    let mut see = |change: [f32; 8]| {
        total = std::array::from_fn(|lane| total[lane] + change[lane]);
        largest = std::array::from_fn(|lane| largest[lane].max(change[lane].abs().to_bits()));
    };
    let (new, old) = (product.as_chunks::<8>(), x.as_chunks::<8>());
    new.0.iter().zip(old.0).for_each(|(new, old)| see(std::array::from_fn(|lane| new[lane] - old[lane])));
    see(std::array::from_fn(|lane| new.1.get(lane).map_or(0.0, |new| new - old.1[lane])));
    (
        total.iter().map(|&part| f64::from(part)).sum(),
        f32::from_bits(largest.into_iter().fold(0, u32::max)).into(),
    )
}
