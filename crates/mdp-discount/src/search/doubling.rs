//! Policy evaluation by doubling, where every pair has at most one successor.
//!
//! Two jumps of k steps make one of 2k, so a dozen passes cover thousands of steps.

use mdp_core::engine::{parallel, sum};

use super::Correction;

/// What is earned on the way, the weight that is left at its end, and the state there.
type Jump = (f64, f32, u32);

/// Adds the correction to `values`, or leaves them and returns false if the policy hardly leaks.
pub(super) fn correct(wanted: &Correction, values: &mut [f64]) -> bool {
    let step = |(&pair, &step): (&u32, &f64)| {
        let (next, weight) = wanted.bellman.successors(pair as usize).next().unwrap_or((0, 0.0));
        (step, weight as f32, next as u32)
    };
    let mut jumps: Vec<Jump> = wanted.choice.iter().zip(wanted.steps).map(step).collect();
    let mut longer = jumps.clone();
    for _ in 0..20 {
        let double = |states: std::ops::Range<usize>, longer: &mut [Jump]| {
            let mut heaviest = 0.0;
            for (longer, &(earned, weight, middle)) in longer.iter_mut().zip(&jumps[states]) {
                let onward = jumps[middle as usize];
                let left = weight * onward.1;
                *longer =
                    (earned + f64::from(weight) * onward.0, if left < 1e-18 { 0.0 } else { left }, onward.2);
                heaviest = sum::greater(left.into(), heaviest);
            }
            heaviest
        };
        let heaviest = parallel::reduce(0..jumps.len(), |state| 2 * state, &mut longer[..], double, f64::max);
        std::mem::swap(&mut jumps, &mut longer);
        if heaviest <= wanted.reduction.max(1e-7) {
            values.iter_mut().zip(jumps).for_each(|(value, jump)| *value += jump.0);
            return true;
        }
    }
    false
}
