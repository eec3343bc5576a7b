//! Policy evaluation by BiCGSTAB, for chains that mix slowly.
//!
//! It works on (I − L)⁻¹ A (I − U)⁻¹, with the [`Triangles`] of A. Eisenstat's trick then gets the product with A for
//! free from the two triangular solves. Once it has taken as long as elimination would, it hands over to that.

use std::ops::Range;

use mdp_core::engine::parallel::{self, Split};
use mdp_core::engine::{lanes, sum, vectorized};
use mdp_core::{Result, Watch};

use super::Correction;
use super::triangles::{COMPENSATION, Triangles};
use crate::elimination::Ordering;

#[derive(Default)]
pub(crate) struct Workspace {
    triangles: Triangles,
    vectors: [Vec<f64>; 8],
    /// How often the iteration has failed. After once, compensation is dropped, without which the factorisation is
    /// always stable. After more, it gets longer to make progress.
    failures: u32,
    /// How many rounds an elimination costs, once that has been worth finding out.
    rounds_to_eliminate: Option<usize>,
}

/// An iteration that has run this long, or failed, can afford to ask what elimination would cost. If that is less, it
/// is not tried again.
const MANY_ROUNDS: usize = 200;

impl Workspace {
    /// For an operator whose rows may sum to more than 1, where compensation would be unstable.
    pub(crate) fn uncompensated() -> Self {
        Self { failures: 1, ..Self::default() }
    }

    /// Adds the best correction found to `values`.
    pub(crate) fn correct(&mut self, wanted: &Correction, values: &mut [f64], watch: Watch) -> Result<()> {
        if self.rounds_to_eliminate.is_some_and(|rounds| rounds <= MANY_ROUNDS) {
            return self.eliminate(wanted, values, watch);
        }
        self.triangles.factor(wanted, if self.failures > 0 { 0.0 } else { COMPENSATION });
        let (triangles, states) = (&self.triangles, values.len());
        self.vectors.iter_mut().for_each(|vector| vector.resize(states, 0.0));
        let unit = |state: usize| wanted.units.map_or(1.0, |unit| unit[state]);
        let r = &mut self.vectors[0];
        update(states, &mut r[..], |range, r| {
            range
                .zip(r)
                .for_each(|(state, r)| *r = wanted.steps[state] / (unit(state) * triangles.pivot(state)));
            []
        });
        triangles.solve_lower(r);
        let scale = sum::largest(r);
        if !scale.is_normal() {
            return Ok(());
        }
        let patience = 100 << self.failures.saturating_sub(1).min(3);
        let reduction = wanted.reduction.max(1e-13);
        let may_go_on = |round, reached: f64| {
            watch.tick("iterating")?;
            Ok(round < MANY_ROUNDS
                // At this rate it ends soon enough.
                || reached.ln() / (round as f64) < reduction.ln() / (4 * MANY_ROUNDS) as f64
                || round < *self.rounds_to_eliminate.get_or_insert_with(|| rounds_to_eliminate(wanted)))
        };
        let Some(reached) = bicgstab(triangles, &mut self.vectors, scale, reduction, patience, may_go_on)?
        else {
            return self.eliminate(wanted, values, watch);
        };
        if reached > wanted.reduction.max(1e-2) {
            let rounds = *self.rounds_to_eliminate.get_or_insert_with(|| rounds_to_eliminate(wanted));
            self.failures += 1;
            if self.failures == 1 || rounds <= MANY_ROUNDS {
                return self.correct(wanted, values, watch);
            }
        }
        let best = &mut self.vectors[6];
        triangles.solve_upper(best);
        if (scale * sum::largest(best)).is_finite() {
            (0..states).for_each(|state| values[state] += best[state] * scale * unit(state));
        }
        Ok(())
    }

    fn eliminate(&mut self, wanted: &Correction, values: &mut [f64], watch: Watch) -> Result<()> {
        let exact = super::eliminate(wanted.bellman, wanted.choice, |state| wanted.steps[state], watch)?;
        let Some(exact) = exact.filter(|exact| sum::largest(exact).is_finite()) else {
            self.rounds_to_eliminate = Some(usize::MAX);
            return self.correct(wanted, values, watch);
        };
        values.iter_mut().zip(exact).for_each(|(value, correction)| *value += correction);
        Ok(())
    }
}

fn rounds_to_eliminate(&Correction { bellman, choice, .. }: &Correction) -> usize {
    let round: usize = choice.iter().map(|&pair| 2 + bellman.rows().raw(pair as usize).0.len()).sum();
    Ordering::of(bellman, choice).map_or(usize::MAX, |order| order.work() / round)
}

/// Works on pieces of some vectors, on all threads, and adds up what the pieces return.
#[inline(always)]
fn update<O: Split, const N: usize>(
    states: usize,
    output: O,
    piece: impl Fn(Range<usize>, O) -> [f64; N] + Sync,
) -> [f64; N] {
    let leaf = |range, output| {
        vectorized(
            #[inline(always)]
            || piece(range, output),
        )
    };
    parallel::reduce(0..states, |state| 4 * state, output, leaf, |a, b| lanes(|i| a[i] + b[i]))
}

#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a, b, mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    for (a, b) in a.0.iter().zip(b.0) {
        sums = lanes(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sum::in_order(sums).iter().sum::<f64>() + a.1.iter().zip(b.1).map(|(a, b)| a * b).sum::<f64>()
}

/// Writes the operator times `x` to `out`, and returns its dot products with `other` and itself. `upper` must hold a
/// copy of `x`.
fn apply(triangles: &Triangles, x: &[f64], upper: &mut [f64], out: &mut [f64], other: &[f64]) -> [f64; 2] {
    triangles.solve_upper(upper);
    update(
        x.len(),
        &mut *out,
        #[inline(always)]
        |range, out| {
            let (x, upper, diagonal) = (&x[range.clone()], &upper[range.clone()], &triangles.diagonal[range]);
            for (((out, x), upper), diagonal) in out.iter_mut().zip(x).zip(upper).zip(diagonal) {
                *out = x + diagonal * upper;
            }
            []
        },
    );
    triangles.solve_lower(out);
    update(
        x.len(),
        out,
        #[inline(always)]
        |range, out| {
            for (out, upper) in out.iter_mut().zip(&upper[range.clone()]) {
                *out += upper;
            }
            [dot(out, &other[range]), dot(out, out)]
        },
    )
}

/// Solves for the first vector divided by `scale`, and leaves the iterate of least residual in the seventh.
/// Returns that residual as a share of the first, unless it is stopped.
fn bicgstab(
    triangles: &Triangles,
    [r, shadow, p, v, t, x, best, upper]: &mut [Vec<f64>; 8],
    scale: f64,
    reduction: f64,
    patience: usize,
    mut may_go_on: impl FnMut(usize, f64) -> Result<bool>,
) -> Result<Option<f64>> {
    let states = r.len();
    let [initial] = update(
        states,
        (&mut r[..], (&mut x[..], &mut best[..])),
        #[inline(always)]
        |_, (r, (x, best))| {
            for r in &mut *r {
                *r /= scale;
            }
            x.fill(0.0);
            // With nothing better, the preconditioner's own answer is still a step forward.
            best.copy_from_slice(r);
            [dot(r, r)]
        },
    );
    let (mut least, mut since_least, mut norm, mut rho) = (initial, 0, initial, 0.0);
    // The iterate goes to `t`, and `x` takes its place, so that keeping the best needs no copy.
    let mut x_is_best = false;
    for round in 0.. {
        if !may_go_on(round, (least / initial).sqrt())? {
            return Ok(None);
        }
        if rho == 0.0 {
            update(states, (&mut shadow[..], (&mut p[..], &mut upper[..])), |range, (shadow, (p, upper))| {
                [shadow, p, upper].into_iter().for_each(|copy| copy.copy_from_slice(&r[range.clone()]));
                []
            });
            rho = norm;
        }
        let alpha = rho / apply(triangles, p, upper, v, shadow)[0];
        update(
            states,
            (&mut r[..], &mut upper[..]),
            #[inline(always)]
            |range, (r, upper)| {
                for ((r, upper), v) in r.iter_mut().zip(upper).zip(&v[range]) {
                    *r -= alpha * v;
                    *upper = *r;
                }
                []
            },
        );
        let [along, square] = apply(triangles, r, upper, t, r);
        let omega = Some(along / square).filter(|omega| omega.is_finite()).unwrap_or(0.0);
        let next_rho;
        [norm, next_rho] = update(
            states,
            (&mut t[..], &mut r[..]),
            #[inline(always)]
            |range, (t, r)| {
                for (((t, r), x), p) in
                    t.iter_mut().zip(&mut *r).zip(&x[range.clone()]).zip(&p[range.clone()])
                {
                    (*t, *r) = (x + alpha * p + omega * *r, *r - omega * *t);
                }
                [dot(r, r), dot(r, &shadow[range])]
            },
        );
        if x_is_best {
            std::mem::swap(x, best);
        }
        std::mem::swap(x, t);
        x_is_best = norm < least;
        (least, since_least) = if x_is_best { (norm, 0) } else { (least, since_least + 1) };
        if !norm.is_finite()
            || least <= reduction * reduction * initial
            || since_least > patience + round / 2
            || round > 5000
        {
            break;
        }
        let beta = next_rho / rho * alpha / omega;
        // Near a breakdown, start again from where the iteration stands.
        rho = if beta.is_finite() && next_rho.abs() > 1e-14 * norm { next_rho } else { 0.0 };
        update(
            states,
            (&mut p[..], &mut upper[..]),
            #[inline(always)]
            |range, (p, upper)| {
                for (((p, upper), r), v) in p.iter_mut().zip(upper).zip(&r[range.clone()]).zip(&v[range]) {
                    *p = r + beta * (*p - omega * v);
                    *upper = *p;
                }
                []
            },
        );
    }
    if x_is_best {
        std::mem::swap(x, best);
    }
    Ok(Some((least / initial).sqrt()))
}
