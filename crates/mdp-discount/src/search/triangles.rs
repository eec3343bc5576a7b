//! An incomplete factorisation that changes only the diagonal, with triangular solves that two threads share.
//!
//! It is *twisted*: the states are eliminated from both ends of their numbering towards a middle, which is just wide
//! enough that no transition joins the ends. Where the numbering has no locality, the middle takes in the upper end.

use std::ops::Range;

use mdp_core::engine::parallel;

use super::Correction;

/// The share of the dropped fill that goes back onto the diagonal. Near 1 it keeps the row sums, which is what
/// makes diffusion converge; at 1 a pivot could vanish.
pub(super) const COMPENSATION: f64 = 0.85;

/// The work of solving for one state, in the units of [`parallel::GRAIN`].
const STATE_WORK: usize = 8;

/// One weight of a triangle. Triangles are flat lists, so that solving has no loop per row to mispredict.
#[derive(Clone, Copy)]
struct Entry {
    row: u32,
    column: u32,
    weight: f64,
}

/// The rows of one end, numbered from its first state, or of the middle, numbered as in the whole.
#[derive(Default)]
struct Part {
    lower: Vec<Entry>,
    upper: Vec<Entry>,
    /// An end's weights on the middle, whose states they number from its first.
    inward: Vec<Entry>,
}

/// What the factorisation finds for one state.
#[derive(Clone, Copy, Default)]
struct Pivot {
    pivot: f64,
    /// The share of a weight on this state that adds to a later pivot.
    kept: f64,
}

/// A = I − W scaled by the pivots, and its triangles L and U.
#[derive(Default)]
pub(super) struct Triangles {
    middle: Range<usize>,
    ends: [Part; 2],
    between: Part,
    pivots: Vec<Pivot>,
    /// A's diagonal, less 2.
    pub(super) diagonal: Vec<f64>,
}

impl Part {
    /// Eliminates `rows` in the order given. The slices hold the states from `first` on.
    #[inline(always)]
    fn factor(
        &mut self,
        (wanted, compensation, middle): (&Correction, f64, &Range<usize>),
        rows: impl Iterator<Item = usize>,
        is_earlier: impl Fn(usize, usize) -> bool,
        (first, pivots, diagonal): (usize, &mut [Pivot], &mut [f64]),
    ) {
        let Self { lower, upper, inward } = self;
        [&mut *lower, upper, inward].into_iter().for_each(Vec::clear);
        for row in rows {
            let (pair, starts) = (wanted.choice[row] as usize, [lower.len(), upper.len(), inward.len()]);
            let (leak, mut back, mut absorbed, mut onward) = (wanted.bellman.leak(pair), 0.0, 0.0, 0.0);
            for (column, weight) in wanted.bellman.successors(pair).filter(|&(column, _)| column != row) {
                let scaled = wanted.units.map_or(weight, |unit| weight * (unit[column] / unit[row]));
                let entry =
                    |column| Entry { row: (row - first) as u32, column: column as u32, weight: scaled };
                let own = column.wrapping_sub(first);
                if own >= pivots.len() {
                    onward += weight;
                    inward.push(entry(column - middle.start));
                } else if is_earlier(column, row) {
                    (back, absorbed) = (back + weight, absorbed + weight * pivots[own].kept);
                    lower.push(entry(own));
                } else {
                    onward += weight;
                    upper.push(entry(own));
                }
            }
            let pivot = (leak + onward + absorbed)
                .max((1.0 - COMPENSATION) * (leak + back + onward))
                .max(f64::MIN_POSITIVE);
            let inverse = 1.0 / pivot;
            for (entries, start) in [&mut *lower, upper, inward].into_iter().zip(starts) {
                entries[start..].iter_mut().for_each(|entry| entry.weight *= inverse);
            }
            pivots[row - first] = Pivot { pivot, kept: 1.0 - compensation * onward * inverse };
            diagonal[row - first] = (leak + back + onward) * inverse - 2.0;
        }
    }

    fn solve_lower(&self, x: &mut [f64]) {
        self.lower.iter().for_each(|entry| x[entry.row as usize] += entry.weight * x[entry.column as usize]);
    }

    fn solve_upper(&self, x: &mut [f64], middle: &[f64]) {
        for entry in &self.inward {
            x[entry.row as usize] += entry.weight * middle[entry.column as usize];
        }
        for entry in self.upper.iter().rev() {
            x[entry.row as usize] += entry.weight * x[entry.column as usize];
        }
    }
}

impl Triangles {
    pub(super) fn factor(&mut self, wanted: &Correction, compensation: f64) {
        let states = wanted.choice.len();
        self.middle = middle(wanted);
        self.pivots.resize(states, Pivot::default());
        self.diagonal.resize(states, 0.0);
        let work = self.work();
        let Self { middle, ends: [low, high], between, pivots, diagonal } = self;
        let common = (wanted, compensation, &*middle);
        let ([low_pivots, _, high_pivots], [low_diagonal, _, high_diagonal]) =
            (thirds(pivots, middle), thirds(diagonal, middle));
        parallel::join(
            work,
            || low.factor(common, 0..middle.start, |column, row| column < row, (0, low_pivots, low_diagonal)),
            || {
                let rows = (middle.end..states).rev();
                high.factor(
                    common,
                    rows,
                    |column, row| column > row,
                    (middle.end, high_pivots, high_diagonal),
                );
            },
        );
        let is_earlier = |column, row| column < row || column >= middle.end;
        between.factor(common, middle.clone(), is_earlier, (0, pivots, diagonal));
    }

    /// The work that a second thread could take over.
    fn work(&self) -> usize {
        2 * STATE_WORK * (self.pivots.len() - self.middle.end)
    }

    pub(super) fn pivot(&self, state: usize) -> f64 {
        self.pivots[state].pivot
    }

    /// x ← (I − L)⁻¹ x
    pub(super) fn solve_lower(&self, x: &mut [f64]) {
        let [low, _, high] = thirds(x, &self.middle);
        parallel::join(self.work(), || self.ends[0].solve_lower(low), || self.ends[1].solve_lower(high));
        self.between.solve_lower(x);
    }

    /// x ← (I − U)⁻¹ x
    pub(super) fn solve_upper(&self, x: &mut [f64]) {
        self.between.solve_upper(x, &[]);
        let [low, middle, high] = thirds(x, &self.middle);
        parallel::join(
            self.work(),
            || self.ends[0].solve_upper(low, middle),
            || self.ends[1].solve_upper(high, middle),
        );
    }
}

fn thirds<'a, T>(all: &'a mut [T], middle: &Range<usize>) -> [&'a mut [T]; 3] {
    let (rest, high) = all.split_at_mut(middle.end);
    let (low, middle) = rest.split_at_mut(middle.start);
    [low, middle, high]
}

/// The states from halfway up to the last that has a transition to or from the lower half.
fn middle(wanted: &Correction) -> Range<usize> {
    let states = wanted.choice.len();
    if STATE_WORK * (states / 2) <= parallel::GRAIN {
        return 0..states;
    }
    let half = states / 2;
    let reach = |rows: Range<usize>, ()| {
        let mut reach = half;
        for row in rows {
            for &column in wanted.bellman.rows().raw(wanted.choice[row] as usize).0 {
                if (row < half) != ((column as usize) < half) {
                    reach = reach.max(row.max(column as usize) + 1);
                }
            }
        }
        reach
    };
    half..parallel::reduce(0..states, |row| STATE_WORK * row, (), reach, usize::max)
}
