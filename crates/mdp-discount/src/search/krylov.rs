//! Policy evaluation by BiCGSTAB, for chains that mix slowly.
//!
//! The preconditioner is an incomplete factorisation that changes only the diagonal. Eisenstat's trick then gets
//! the product with the matrix for free from the two triangular solves.

use mdp_core::engine::{lanes, sum, vectorized};
use mdp_core::{Result, Watch};

use super::Correction;

/// The share of the dropped fill that goes back onto the diagonal. Near 1 it keeps the row sums, which is what
/// makes diffusion converge; at 1 a pivot could vanish.
const COMPENSATION: f64 = 0.85;

/// One weight of a triangle. Triangles are flat lists, so that solving has no loop per row to mispredict.
#[derive(Clone, Copy)]
struct Entry {
    row: u32,
    column: u32,
    weight: f64,
}

/// With A = I − W scaled by the pivots D, and its triangles L and U: the operator (I − L)⁻¹ A (I − U)⁻¹.
#[derive(Default)]
struct Preconditioned {
    lower: Vec<Entry>,
    upper: Vec<Entry>,
    /// A's diagonal, less 2.
    diagonal: Vec<f64>,
    pivots: Vec<f64>,
    scratch: Vec<f64>,
}

impl Preconditioned {
    fn factor(&mut self, wanted: &Correction, compensation: f64) {
        let Self { lower, upper, diagonal, pivots, scratch: kept } = self;
        lower.clear();
        upper.clear();
        [&mut *diagonal, pivots, kept].into_iter().for_each(Vec::clear);
        for (row, &pair) in wanted.choice.iter().enumerate() {
            let (lower_start, upper_start, leak) =
                (lower.len(), upper.len(), wanted.bellman.leak(pair as usize));
            let (mut back, mut absorbed, mut onward) = (0.0, 0.0, 0.0);
            for (column, weight) in wanted.bellman.successors(pair as usize) {
                let entry = Entry { row: row as u32, column: column as u32, weight };
                if column < row {
                    (back, absorbed) = (back + weight, absorbed + weight * kept[column]);
                    lower.push(entry);
                } else if column > row {
                    onward += weight;
                    upper.push(entry);
                }
            }
            let pivot = (leak + onward + absorbed)
                .max((1.0 - COMPENSATION) * (leak + back + onward))
                .max(f64::MIN_POSITIVE);
            for entry in lower[lower_start..].iter_mut().chain(&mut upper[upper_start..]) {
                entry.weight *=
                    wanted.units.map_or(1.0, |unit| unit[entry.column as usize] / unit[row]) / pivot;
            }
            kept.push(1.0 - compensation * onward / pivot);
            diagonal.push((leak + back + onward) / pivot - 2.0);
            pivots.push(pivot);
        }
    }

    fn solve_lower(entries: &[Entry], x: &mut [f64]) {
        entries.iter().for_each(|entry| x[entry.row as usize] += entry.weight * x[entry.column as usize]);
    }

    fn solve_upper(entries: &[Entry], x: &mut [f64]) {
        entries
            .iter()
            .rev()
            .for_each(|entry| x[entry.row as usize] += entry.weight * x[entry.column as usize]);
    }

    #[inline(always)]
    fn apply(&mut self, x: &[f64], out: &mut [f64]) {
        let t = &mut self.scratch;
        t.copy_from_slice(x);
        Self::solve_upper(&self.upper, t);
        out.iter_mut()
            .zip(x)
            .zip(t.iter().zip(&self.diagonal))
            .for_each(|((out, x), (t, k))| *out = x + k * t);
        Self::solve_lower(&self.lower, out);
        out.iter_mut().zip(&*t).for_each(|(out, t)| *out += t);
    }
}

#[derive(Default)]
pub(crate) struct Workspace {
    operator: Preconditioned,
    vectors: [Vec<f64>; 7],
    /// Whether compensation has proved unstable here. Without it the factorisation is always stable.
    plain: bool,
}

impl Workspace {
    /// Adds the best correction found to `values`.
    pub(crate) fn correct(&mut self, wanted: &Correction, values: &mut [f64], watch: Watch) -> Result<()> {
        self.operator.factor(wanted, if self.plain { 0.0 } else { COMPENSATION });
        let (operator, states) = (&mut self.operator, values.len());
        for vector in &mut self.vectors {
            vector.clear();
            vector.resize(states, 0.0);
        }
        let unit = |state: usize| wanted.units.map_or(1.0, |unit| unit[state]);
        let r = &mut self.vectors[0];
        (0..states).for_each(|state| r[state] = wanted.steps[state] / unit(state) / operator.pivots[state]);
        Preconditioned::solve_lower(&operator.lower, r);
        let scale = sum::largest(r);
        if !scale.is_normal() {
            return Ok(());
        }
        r.iter_mut().for_each(|r| *r /= scale);
        let vectors = &mut self.vectors;
        let reached = vectorized(
            #[inline(always)]
            || bicgstab(operator, vectors, wanted.reduction.max(1e-13), watch),
        )?;
        if reached > wanted.reduction.max(1e-2) && !std::mem::replace(&mut self.plain, true) {
            return self.correct(wanted, values, watch);
        }
        let best = &mut self.vectors[6];
        Preconditioned::solve_upper(&operator.upper, best);
        if (scale * sum::largest(best)).is_finite() {
            (0..states).for_each(|state| values[state] += best[state] * scale * unit(state));
        }
        Ok(())
    }
}

#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a, b, mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    for (a, b) in a.0.iter().zip(b.0) {
        sums = lanes(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + a.1.iter().zip(b.1).map(|(a, b)| a * b).sum::<f64>()
}

/// Solves for the right-hand side in the first vector, and leaves the iterate of least residual in the last.
/// Returns that residual as a share of the first.
#[inline(always)]
fn bicgstab(
    operator: &mut Preconditioned,
    [r, shadow, p, v, t, x, best]: &mut [Vec<f64>; 7],
    reduction: f64,
    watch: Watch,
) -> Result<f64> {
    let initial = dot(r, r);
    let (mut least, mut since_least) = (initial, 0);
    // With nothing better, the preconditioner's own answer is still a step forward.
    best.copy_from_slice(r);
    let mut rho = 0.0;
    for round in 0.. {
        watch.tick("iterating")?;
        if rho == 0.0 {
            shadow.copy_from_slice(r);
            p.copy_from_slice(r);
            rho = dot(r, r);
        }
        operator.apply(p, v);
        let alpha = rho / dot(shadow, v);
        r.iter_mut().zip(&*v).for_each(|(r, v)| *r -= alpha * v);
        operator.apply(r, t);
        let omega = Some(dot(t, r) / dot(t, t)).filter(|omega| omega.is_finite()).unwrap_or(0.0);
        for (((x, r), p), t) in x.iter_mut().zip(&mut *r).zip(&*p).zip(&*t) {
            *x += alpha * p + omega * *r;
            *r -= omega * t;
        }
        let (norm, next_rho) = (dot(r, r), dot(shadow, r));
        since_least += 1;
        if norm < least {
            (least, since_least) = (norm, 0);
            best.copy_from_slice(x);
        }
        if !norm.is_finite()
            || least <= reduction * reduction * initial
            || since_least > 100 + round / 2
            || round > 5000
        {
            break;
        }
        let beta = next_rho / rho * alpha / omega;
        // Near a breakdown, start again from where the iteration stands.
        rho = if beta.is_finite() && next_rho.abs() > 1e-14 * norm { next_rho } else { 0.0 };
        p.iter_mut().zip(&*r).zip(&*v).for_each(|((p, r), v)| *p = r + beta * (*p - omega * v));
    }
    Ok((least / initial).sqrt())
}
