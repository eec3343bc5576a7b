//! Solving a batch by sweeps in single precision, corrected and certified in double.

use mdp_core::engine::{WIDTH, Wide, parallel, vectorized};
use mdp_core::{Result, Tolerance, Watch};

use super::batch::{Batch, at};
use crate::certificate::{Certified, Lifetimes, WideResidual};

/// A batch gives up on a task that would take more sweeps than this, where solving it alone is quicker.
const MOST_SWEEPS: f32 = 2500.0;
/// The least change that single precision can be trusted to show, as a share of the values.
const FLOOR: f32 = 2e-7;

type Lanes<T> = [T; WIDTH];

/// Each member's values, where they could be certified to the tolerance.
pub(super) fn solve(batch: &Batch, tolerance: Tolerance, watch: Watch) -> Result<Vec<Option<Certified>>> {
    let (states, mut sweeper) = (batch.rows.count(), Sweeper::new(batch, watch));
    let mut active: Lanes<bool> = std::array::from_fn(|lane| lane < batch.members.len());
    let mut lifetimes = Lifetimes::by_discount(batch);
    if (0..WIDTH).any(|lane| active[lane] && lifetimes.get(lane) > 1e5) {
        let (mut u, unbounded) = (
            vec![Wide::default(); states],
            std::array::from_fn(|lane| active[lane] && lifetimes.get(lane) > 1e5),
        );
        sweeper.correct(&mut u, &vec![Wide([1.0; WIDTH]); states], [0.1; WIDTH], unbounded)?;
        lifetimes = lifetimes.or(Lifetimes::by(batch, &u));
        active = std::array::from_fn(|lane| active[lane] && lifetimes.get(lane) < 1e6);
    }
    let mut y = vec![Wide::default(); states];
    let offset = |state| {
        Wide::from_fn(|lane| {
            at(&batch.a, state).0[lane] + at(&batch.g, state).0[lane] * at(&batch.b, state).0[lane]
        })
    };
    let (mut residual, mut largest): (Vec<Wide<f64>>, _) = ((0..states).map(offset).collect(), [0.0; WIDTH]);
    let mut found: Vec<Option<Certified>> = (0..WIDTH).map(|_| None).collect();
    for _ in 0..4 {
        if !active.contains(&true) {
            break;
        }
        let aim =
            std::array::from_fn(|lane| tolerance.allowed(0.0, largest[lane]) / lifetimes.get(lane) / 2.0);
        active = sweeper.correct(&mut y, &residual, aim, active)?;
        let measured = WideResidual::of(batch, &y);
        largest = std::array::from_fn(|lane| measured.largest(lane));
        let done = |lane: usize| measured.bound(lane, &lifetimes) <= tolerance.allowed(0.0, largest[lane]);
        for (slot, certified) in
            found.iter_mut().zip(measured.certify(&lifetimes, |lane| active[lane] && done(lane)))
        {
            *slot = slot.take().or(certified);
        }
        active = std::array::from_fn(|lane| active[lane] && !done(lane));
        residual = measured.into_residual();
    }
    Ok(found)
}

struct Sweeper<'a> {
    batch: &'a Batch<'a>,
    g: Vec<Wide<f32>>,
    table: Vec<Wide<f32>>,
    /// Whether sweeps in place have taken over, because the chain mixes slowly.
    in_place: bool,
    watch: Watch<'a>,
}

/// What a sweep did in each lane.
#[derive(Clone, Copy, Default)]
struct Swept {
    total_change: Wide<f32>,
    largest_change: Wide<f32>,
    largest: Wide<f32>,
}

impl Swept {
    #[inline(always)]
    fn and(self, other: Self) -> Self {
        let greater = |a: Wide<f32>, b: Wide<f32>| {
            Wide::from_fn(|lane| if a.0[lane] > b.0[lane] { a.0[lane] } else { b.0[lane] })
        };
        Self {
            total_change: Wide::from_fn(|lane| self.total_change.0[lane] + other.total_change.0[lane]),
            largest_change: greater(self.largest_change, other.largest_change),
            largest: greater(self.largest, other.largest),
        }
    }
}

impl<'a> Sweeper<'a> {
    fn new(batch: &'a Batch, watch: Watch<'a>) -> Self {
        let narrow = |list: &[Wide<f64>]| list.iter().map(|entry| Wide(entry.0.map(|x| x as f32))).collect();
        Self { batch, g: narrow(&batch.g), table: narrow(&batch.table), in_place: false, watch }
    }

    /// d + g ∘ W x at one state, and what that changes.
    #[inline(always)]
    fn update(&self, state: usize, d: &[Wide<f32>], x: &[Wide<f32>]) -> (Wide<f32>, Swept) {
        let (product, g) =
            (self.batch.rows.wide_dot(state, self.batch.factors(&self.table), x), at(&self.g, state));
        let new = Wide::from_fn(|lane| d[state].0[lane] + g.0[lane] * product.0[lane]);
        let change = Wide::from_fn(|lane| new.0[lane] - x[state].0[lane]);
        // A value that is only its offset is exact, so its size says nothing of the precision that is left.
        let computed = Wide::from_fn(|lane| (new.0[lane] * g.0[lane]).abs());
        (
            new,
            Swept {
                total_change: change,
                largest_change: Wide::from_fn(|lane| change.0[lane].abs()),
                largest: computed,
            },
        )
    }

    fn sweep(&self, d: &[Wide<f32>], x: &[Wide<f32>], next: &mut [Wide<f32>]) -> Swept {
        let leaf = |states: std::ops::Range<usize>, next: &mut [Wide<f32>]| {
            vectorized(
                #[inline(always)]
                || {
                    let mut all = Swept::default();
                    for (state, next) in states.zip(next) {
                        let (new, swept) = self.update(state, d, x);
                        (*next, all) = (new, all.and(swept));
                    }
                    all
                },
            )
        };
        parallel::reduce(
            0..x.len(),
            |state| 2 * self.batch.rows.entries_before(state),
            next,
            leaf,
            Swept::and,
        )
    }

    /// Sweeps forward and back in place, and measures the way back.
    fn sweep_in_place(&self, d: &[Wide<f32>], x: &mut [Wide<f32>]) -> Swept {
        vectorized(
            #[inline(always)]
            || {
                for state in 0..x.len() {
                    x[state] = self.update(state, d, x).0;
                }
                let mut all = Swept::default();
                for state in (0..x.len()).rev() {
                    let (new, swept) = self.update(state, d, x);
                    (x[state], all) = (new, all.and(swept));
                }
                all
            },
        )
    }

    /// For each lane, the multiple of g to add per unit of total change: the sum of all the changes still to come,
    /// if the chain has mixed and only the discount shrinks them.
    fn extrapolation(&self, states: usize) -> Lanes<f32> {
        let total = |list: &[Wide<f32>], lane: usize| {
            list.iter().map(|entry| f64::from(entry.0[lane])).sum::<f64>() * (states / list.len()) as f64
        };
        let mut image = self.g.clone();
        if !self.batch.class.is_empty() {
            image = vec![Wide::default(); states];
            self.sweep(&image.clone(), &vec![self.g[0]; states], &mut image);
        }
        std::array::from_fn(|lane| {
            let rate = total(&image, lane) / states as f64;
            Some((rate / (1.0 - rate) / total(&self.g, lane)) as f32)
                .filter(|factor| factor.is_finite() && *factor > 0.0)
                .unwrap_or(0.0)
        })
    }

    /// Adds to `y` the solution of x = d + M x, to a residual of about `aim`. Returns the lanes that converged.
    fn correct(
        &mut self,
        y: &mut [Wide<f64>],
        d: &[Wide<f64>],
        aim: Lanes<f64>,
        mut active: Lanes<bool>,
    ) -> Result<Lanes<bool>> {
        let scale = d.iter().fold([f64::MIN_POSITIVE; WIDTH], |scale, d| {
            std::array::from_fn(|lane| scale[lane].max(d.0[lane].abs()))
        });
        let shrink: Lanes<f64> =
            std::array::from_fn(|lane| if active[lane] { 1.0 / scale[lane] } else { 0.0 });
        let d: Vec<Wide<f32>> =
            d.iter().map(|d| Wide::from_fn(|lane| (d.0[lane] * shrink[lane]) as f32)).collect();
        let (mut x, mut next, mut history) = (d.clone(), Vec::new(), Vec::<Wide<f32>>::new());
        let extrapolation = if self.in_place { [0.0; WIDTH] } else { self.extrapolation(x.len()) };
        loop {
            self.watch.tick("sweeping")?;
            let swept = if self.in_place {
                self.sweep_in_place(&d, &mut x)
            } else {
                next.resize(x.len(), Wide::default());
                let swept = self.sweep(&d, &x, &mut next);
                std::mem::swap(&mut x, &mut next);
                swept
            };
            let goal = |lane: usize| ((aim[lane] / scale[lane]) as f32).max(FLOOR * swept.largest.0[lane]);
            let open: Vec<usize> = (0..WIDTH)
                .filter(|&lane| active[lane] && swept.largest_change.0[lane] > goal(lane))
                .collect();
            if open.is_empty() {
                break;
            }
            history.push(swept.largest_change);
            let rate = |lane: usize, span: usize| {
                (swept.largest_change.0[lane] / history[history.len() - 1 - span].0[lane])
                    .powf(1.0 / span as f32)
            };
            if self.in_place && history.len().is_multiple_of(32) {
                for &lane in &open {
                    let remaining = (goal(lane) / swept.largest_change.0[lane]).ln() / rate(lane, 16).ln();
                    active[lane] = (0.0..=MOST_SWEEPS / 2.0 - history.len() as f32).contains(&remaining)
                        || swept.largest_change.0[lane] < 30.0 * goal(lane) && history.len() < 2000;
                }
            } else if !self.in_place && history.len() > 4 && open.iter().any(|&lane| rate(lane, 3) > 0.75) {
                if open.iter().all(|&lane| swept.largest_change.0[lane] < 1e-4) {
                    break;
                }
                // A lane that the extrapolation has led astray starts again.
                let astray: Lanes<bool> =
                    std::array::from_fn(|lane| swept.largest_change.0[lane] > history[0].0[lane]);
                x.iter_mut().zip(&d).for_each(|(x, d)| {
                    *x = Wide::from_fn(|lane| if astray[lane] { d.0[lane] } else { x.0[lane] })
                });
                (self.in_place, history) = (true, Vec::new());
            } else if !self.in_place {
                let shift: Lanes<f32> =
                    std::array::from_fn(|lane| extrapolation[lane] * swept.total_change.0[lane]);
                x.iter_mut().enumerate().for_each(|(state, x)| {
                    *x = Wide::from_fn(|lane| x.0[lane] + shift[lane] * at(&self.g, state).0[lane])
                });
            }
        }
        y.iter_mut()
            .zip(&x)
            .for_each(|(y, x)| *y = Wide::from_fn(|lane| y.0[lane] + scale[lane] * f64::from(x.0[lane])));
        Ok(active)
    }
}
