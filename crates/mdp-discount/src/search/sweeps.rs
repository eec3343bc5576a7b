//! Policy evaluation by sweeps, for chains that mix quickly.
//!
//! The slowest part of the error is nearly constant across states. Each sweep removes it at once, so what is left
//! shrinks at the rate of mixing and not of discounting. The correction is found in single precision, which halves
//! the memory traffic; the next backup measures what that missed.

use std::ops::Range;

use mdp_core::engine::{Sliced, lanes, sum};
use mdp_core::{Result, Watch};

use super::Correction;

/// Sweeps count as slow if this many do not halve the residual.
const PATIENCE: usize = 6;

/// The rows of the policy that was last evaluated, and that policy.
pub(super) type Copied = Option<(Sliced<f32>, Vec<u32>)>;

/// Adds the correction to `values`, or leaves them and returns false if sweeps are slow.
pub(super) fn correct(
    wanted: &Correction,
    copied: &mut Copied,
    values: &mut [f64],
    watch: Watch,
) -> Result<bool> {
    let Correction { bellman, choice, steps, .. } = *wanted;
    let states = choice.len();
    let leak: Vec<f64> = choice.iter().map(|&pair| bellman.leak(pair as usize)).collect();
    let Some(mode) = SlowMode::new(&leak).filter(|_| wanted.units.is_none()) else { return Ok(false) };
    let work = (bellman.entry_count() as f64 * states as f64 / bellman.pair_count() as f64) as usize;
    let (rows, last) = copied.get_or_insert_with(|| {
        (Sliced::of_rows(bellman.rows(), states, work, |state| choice[state] as usize), choice.to_vec())
    });
    if last != choice {
        rows.update(bellman.rows(), last, choice);
        last.copy_from_slice(choice);
    }
    mode.correct(rows, steps, wanted.reduction, |_| 1.0, values, watch)
}

/// What a matrix M leaks along a direction m that is about its slowest mode.
pub(crate) struct SlowMode {
    /// m − M m, scaled to a mean of 1, and the mean that it had.
    leak: Vec<f32>,
    mean_leak: f64,
}

impl SlowMode {
    pub(crate) fn new(leak: &[f64]) -> Option<Self> {
        let mean_leak = sum::of(leak) / leak.len() as f64;
        let scale = 1.0 / mean_leak;
        (mean_leak > 1e-300)
            .then(|| Self { leak: leak.iter().map(|leak| (leak * scale) as f32).collect(), mean_leak })
    }

    /// Adds the solution of e = steps + M e to `values`, to within `reduction` of the steps, unless sweeps are slow.
    pub(crate) fn correct(
        &self,
        rows: &Sliced<f32>,
        steps: &[f64],
        reduction: f64,
        direction: impl Fn(usize) -> f64,
        values: &mut [f64],
        watch: Watch,
    ) -> Result<bool> {
        let (states, scale, leak) = (steps.len(), sum::largest(steps).max(1e-300), &self.leak);
        let shrink = 1.0 / scale;
        let b: Vec<f32> = steps.iter().map(|step| (step * shrink) as f32).collect();
        // The correction is x + m · level / mean_leak, and a sweep is x ← b + M x − level · leak.
        let mut level = sum::of(steps) / scale / states as f64;
        let mut x: Vec<f32> = b.iter().zip(leak).map(|(b, leak)| b - level as f32 * leak).collect();
        let (mut next, mut history) = (vec![0.0_f32; states], Vec::new());
        loop {
            watch.tick("iterating")?;
            let finish = |range: Range<usize>, product: &mut [f32]| {
                update(product, &b[range.clone()], &leak[range.clone()], &x[range], level as f32)
            };
            let (drift, change) = rows.multiply(&x, &mut next, finish, |a, b| (a.0 + b.0, a.1.max(b.1)));
            std::mem::swap(&mut x, &mut next);
            if change <= reduction.max(1e-6) {
                break;
            }
            history.push(change);
            let is_slow = history
                .len()
                .checked_sub(PATIENCE + 1)
                .is_some_and(|earlier| change > history[earlier] / 2.0);
            if !drift.is_finite() || (is_slow && change > 1e-3) {
                return Ok(false);
            } else if is_slow {
                break;
            }
            let mean = (drift / states as f64) as f32;
            level += f64::from(mean);
            x.iter_mut().zip(leak).for_each(|(x, leak)| *x -= mean * leak);
        }
        let multiple = level / self.mean_leak;
        for (state, (value, &x)) in values.iter_mut().zip(&x).enumerate() {
            *value += scale * (f64::from(x) + multiple * direction(state));
        }
        Ok(true)
    }
}

/// Turns W x into the next x, and returns the sum and the largest magnitude of the changes.
#[inline(always)]
fn update(product: &mut [f32], b: &[f32], leak: &[f32], x: &[f32], level: f32) -> (f64, f64) {
    for ((product, b), leak) in product.iter_mut().zip(b).zip(leak) {
        *product += b - level * leak;
    }
    let (mut total, mut largest) = ([0.0_f32; 8], [0_u32; 8]);
    let mut see = |change: [f32; 8]| {
        total = lanes(|lane| total[lane] + change[lane]);
        largest = lanes(|lane| largest[lane].max(change[lane].abs().to_bits()));
    };
    let (new, old) = (product.as_chunks::<8>(), x.as_chunks::<8>());
    for i in 0..new.0.len() {
        see(lanes(|lane| new.0[i][lane] - old.0[i][lane]));
    }
    see(lanes(|lane| new.1.get(lane).map_or(0.0, |new| new - old.1[lane])));
    (
        total.iter().map(|&part| f64::from(part)).sum(),
        f32::from_bits(largest.into_iter().fold(0, u32::max)).into(),
    )
}
