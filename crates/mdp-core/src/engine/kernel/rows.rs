//! Compressed sparse rows.

use std::borrow::Cow;
use std::ops::Range;

use super::{AHEAD, lanes, prefetch, vectorized};
use crate::Dynamics;
use crate::engine::parallel;
use crate::engine::sum::ROUNDING;

/// A row this long or shorter is summed in one run; a longer one in halves, to bound its rounding error.
const LONGEST_RUN: usize = 256;

/// Compressed sparse rows times a common factor. A row may repeat a column, and a weight may be 0.
#[derive(Clone, Debug)]
pub struct Rows<'a> {
    columns: usize,
    first: Cow<'a, [usize]>,
    next: Cow<'a, [u32]>,
    weight: Cow<'a, [f64]>,
    factor: f64,
    longest: usize,
    repeats: Option<Repeats<'a>>,
}

/// Where the rows are, if those that are equal have been stored once.
#[derive(Clone, Debug)]
struct Repeats<'a> {
    /// The stored row that each row is.
    stored: Cow<'a, [u32]>,
    /// The offsets of the stored rows.
    first: Cow<'a, [usize]>,
}

impl<'a> Rows<'a> {
    /// Takes arrays with `first.len() - 1` rows.
    ///
    /// # Panics
    /// If they are inconsistent.
    pub fn new(columns: usize, first: Vec<usize>, next: Vec<u32>, weight: Vec<f64>) -> Self {
        assert!(next.is_empty() || (next.iter().fold(0, |a, &b| b.max(a)) as usize) < columns);
        assert!(first.is_sorted() && first.last() == Some(&next.len()) && next.len() == weight.len());
        let longest = first.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        let (first, next, weight) = (first.into(), next.into(), weight.into());
        Self { columns, first, next, weight, factor: 1.0, longest, repeats: None }
    }

    /// The rows of some dynamics' outcomes, of which row `i` is row `stored[i]` of `distinct`.
    pub(in crate::engine) fn repeating(dynamics: &'a Dynamics, distinct: Rows<'a>, stored: Vec<u32>) -> Self {
        let repeats = Some(Repeats { stored: stored.into(), first: distinct.first });
        Self { first: dynamics.outcomes().first.into(), repeats, ..distinct }
    }

    /// The merged transition matrix times `factor`, borrowed.
    pub(in crate::engine) fn of_matrix(dynamics: &'a Dynamics, factor: f64) -> Self {
        let merged = dynamics.merged();
        Self { factor, ..Self::borrowing(dynamics, merged, merged.probability.into()) }
    }

    /// New weights on the pattern of the outcomes.
    pub(in crate::engine) fn of_outcomes(dynamics: &'a Dynamics, weight: impl Into<Cow<'a, [f64]>>) -> Self {
        Self::borrowing(dynamics, dynamics.outcomes(), weight.into())
    }

    fn borrowing(dynamics: &'a Dynamics, pattern: crate::Outcomes<'a>, weight: Cow<'a, [f64]>) -> Self {
        assert_eq!(weight.len(), pattern.next.len());
        let (columns, longest) = (dynamics.state_count(), dynamics.longest_row());
        let (first, next) = (pattern.first.into(), pattern.next.into());
        Self { columns, first, next, weight, factor: 1.0, longest, repeats: None }
    }

    /// The same entries divided into other rows.
    pub(in crate::engine) fn regrouped(self, first: Vec<usize>) -> Self {
        assert!(self.repeats.is_none());
        let longest = first.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        Self { first: first.into(), longest, ..self }
    }

    /// The same pattern with other weights.
    pub fn reweighted(&self, weight: Vec<f64>) -> Rows<'_> {
        assert!(weight.len() == self.next.len() && self.repeats.is_none());
        Rows { weight: weight.into(), factor: 1.0, ..self.view() }
    }

    /// The same rows with each column moved to its `place`.
    pub(in crate::engine) fn renumbered(&self, place: &[u32]) -> Rows<'_> {
        assert!(place.iter().all(|&place| (place as usize) < self.columns));
        Rows { next: self.next.iter().map(|&next| place[next as usize]).collect(), ..self.view() }
    }

    /// Sets the weights of some rows to 0.
    pub(in crate::engine) fn clear(&mut self, rows: Range<usize>) {
        assert!(self.repeats.is_none());
        self.weight.to_mut()[self.first[rows.start]..self.first[rows.end]].fill(0.0);
    }

    /// The same rows times a factor.
    pub fn times(self, factor: f64) -> Self {
        Self { factor: self.factor * factor, ..self }
    }

    /// A borrowed copy.
    pub fn view(&self) -> Rows<'_> {
        Rows {
            first: (&*self.first).into(),
            next: (&*self.next).into(),
            weight: (&*self.weight).into(),
            repeats: self.repeats.as_ref().map(|Repeats { stored, first }| Repeats {
                stored: (&**stored).into(),
                first: (&**first).into(),
            }),
            ..*self
        }
    }

    /// A copy that borrows nothing.
    pub fn into_owned(self) -> Rows<'static> {
        let Self { columns, first, next, weight, factor, longest, repeats } = self;
        let repeats = repeats.map(|Repeats { stored, first }| Repeats {
            stored: stored.into_owned().into(),
            first: first.into_owned().into(),
        });
        let (first, next, weight) =
            (first.into_owned().into(), next.into_owned().into(), weight.into_owned().into());
        Rows { columns, first, next, weight, factor, longest, repeats }
    }

    /// The transpose.
    pub fn transposed(&self) -> Rows<'static> {
        assert!(self.repeats.is_none());
        let mut first = vec![0; self.columns + 1];
        self.next.iter().for_each(|&next| first[next as usize + 1] += 1);
        parallel::accumulate(&mut first);
        let (mut from, mut weights) = (vec![0; self.next.len()], vec![0.0; self.next.len()]);
        // Each half of the columns takes a pass over all the rows, but it is the scattered writes that cost.
        let fill = |columns: Range<usize>, from: &mut [u32], weights: &mut [f64]| {
            let mut free: Vec<usize> =
                first[columns.clone()].iter().map(|place| place - first[columns.start]).collect();
            let mut own = [(0, 0, 0.0); 256];
            let (mut count, mut flush) = (0, |own: &[(usize, u32, f64)]| {
                for &(column, row, weight) in own {
                    (from[free[column]], weights[free[column]]) = (row, weight);
                    free[column] += 1;
                }
            });
            for row in 0..self.count() {
                let (next, weight) = self.raw(row);
                for (&next, &weight) in next.iter().zip(weight) {
                    own[count] = ((next as usize).wrapping_sub(columns.start), row as u32, weight);
                    count += usize::from(own[count].0 < columns.len());
                    if count == own.len() {
                        flush(&own[..std::mem::take(&mut count)]);
                    }
                }
            }
            flush(&own[..count]);
        };
        let middle = self.columns / 2;
        let (rows, values) = (from.split_at_mut(first[middle]), weights.split_at_mut(first[middle]));
        parallel::join(
            self.next.len(),
            || fill(0..middle, rows.0, values.0),
            || fill(middle..self.columns, rows.1, values.1),
        );
        Rows::new(self.count(), first, from, weights).times(self.factor)
    }

    /// The number of rows.
    #[inline]
    pub fn count(&self) -> usize {
        self.first.len() - 1
    }

    /// The number of columns.
    #[inline]
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The number of entries in the rows before `row`.
    #[inline(always)]
    pub fn entries_before(&self, row: usize) -> usize {
        self.first[row]
    }

    /// The length of the longest row.
    pub fn longest(&self) -> usize {
        self.longest
    }

    /// The common factor.
    #[inline(always)]
    pub fn factor(&self) -> f64 {
        self.factor
    }

    /// The number of entries in some rows.
    #[inline(always)]
    pub fn entries(&self, rows: Range<usize>) -> usize {
        self.first[rows.end] - self.first[rows.start]
    }

    /// The place of a row among those that are stored.
    #[inline(always)]
    pub(in crate::engine) fn stored(&self, row: usize) -> usize {
        self.repeats.as_ref().map_or(row, |repeats| repeats.stored[row] as usize)
    }

    /// The distinct rows and which of them each row is, if equal rows are stored once.
    pub(in crate::engine) fn distinct(&self) -> Option<(Rows<'_>, &[u32])> {
        let Repeats { stored, first } = self.repeats.as_ref()?;
        Some((Rows { first: (&**first).into(), repeats: None, ..self.view() }, stored))
    }

    /// The columns of a row, and their weights before the common factor.
    #[inline(always)]
    pub fn raw(&self, row: usize) -> (&[u32], &[f64]) {
        let entries = match &self.repeats {
            None => self.first[row]..self.first[row + 1],
            Some(Repeats { stored, first }) => first[stored[row] as usize]..first[stored[row] as usize + 1],
        };
        (&self.next[entries.clone()], &self.weight[entries])
    }

    /// Starts to fetch a row that will be read soon.
    #[inline(always)]
    pub fn fetch(&self, row: usize) {
        let (next, weight) = self.raw(row);
        for entry in (0..next.len().min(64) + 7).step_by(8) {
            prefetch(next, entry.min(next.len()));
            prefetch(weight, entry.min(next.len()));
        }
    }

    /// The column of an entry, or 0 past the last.
    #[inline(always)]
    pub(in crate::engine) fn column(&self, entry: usize) -> usize {
        self.next.get(entry).map_or(0, |&next| next as usize)
    }

    /// [`raw`](Self::raw) for some rows end to end, if that is how they are stored.
    #[inline(always)]
    pub(in crate::engine) fn end_to_end(&self, rows: Range<usize>) -> Option<(&[u32], &[f64])> {
        let entries = self.first[rows.start]..self.first[rows.end];
        self.repeats.is_none().then(|| (&self.next[entries.clone()], &self.weight[entries]))
    }

    /// The columns and weights of a row's non-zero entries.
    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone + use<'_> {
        let (next, weight) = self.raw(row);
        Entries { next, weight: &weight[..next.len()], factor: self.factor, at: 0 }
    }

    /// A bound on the rounding error of one row's product plus a reward, as a share of the sum of magnitudes.
    pub fn rounding(&self) -> f64 {
        let halvings = self.longest.div_ceil(LONGEST_RUN).next_power_of_two().ilog2() as usize;
        (self.longest.min(LONGEST_RUN / 4 + 5) + halvings + 3) as f64 * ROUNDING
    }

    /// One row times `v`.
    #[inline(always)]
    pub fn dot(&self, row: usize, v: &[f64]) -> f64 {
        assert_eq!(v.len(), self.columns);
        let (next, weight) = self.raw(row);
        // SAFETY: every column is below `self.columns`.
        self.factor * unsafe { dot(next, weight, v) }
    }

    /// Writes the rows times `v`, on all threads.
    pub fn multiply(&self, v: &[f64], product: &mut [f64]) {
        assert_eq!(product.len(), self.count());
        parallel::for_each(
            0..self.count(),
            |row| self.first[row],
            product,
            |rows, product| {
                vectorized(
                    #[inline(always)]
                    || self.multiply_add(rows, v, &[], product),
                );
            },
        );
    }

    /// `out[i] = offset[i] +` row `rows.start + i` times `v`, where there are offsets.
    #[inline(always)]
    pub fn multiply_add(&self, rows: Range<usize>, v: &[f64], offset: &[f64], out: &mut [f64]) {
        assert_eq!(v.len(), self.columns);
        for (i, out) in out[..rows.len()].iter_mut().enumerate() {
            let (next, weight) = self.raw(rows.start + i);
            // SAFETY: every column is below `self.columns`.
            *out = offset.get(i).unwrap_or(&0.0) + self.factor * unsafe { dot(next, weight, v) };
        }
    }
}

/// A row's non-zero entries. It is spelt out because a chain of adapters is often left as calls, one per entry.
#[derive(Clone)]
struct Entries<'a> {
    next: &'a [u32],
    weight: &'a [f64],
    factor: f64,
    at: usize,
}

impl Iterator for Entries<'_> {
    type Item = (usize, f64);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let entry = (*self.next.get(self.at)? as usize, self.weight.get(self.at)? * self.factor);
            self.at += 1;
            if entry.1 != 0.0 {
                return Some(entry);
            }
        }
    }
}

/// Σ weight · v\[next\]
///
/// # Safety
/// Every index in `next` is within `v`.
#[inline(always)]
unsafe fn dot(next: &[u32], weight: &[f64], v: &[f64]) -> f64 {
    // SAFETY: the caller's promise covers both calls.
    unsafe { if next.len() <= LONGEST_RUN { dot_run(next, weight, v) } else { dot_halves(next, weight, v) } }
}

/// # Safety
/// As for [`dot`].
#[inline(always)]
unsafe fn dot_run(next: &[u32], weight: &[f64], v: &[f64]) -> f64 {
    // SAFETY: the caller's promise.
    let value = |index: u32| unsafe { *v.get_unchecked(index as usize) };
    let weight = &weight[..next.len()];
    let (next_fours, weight_fours) = (next.as_chunks::<4>().0, weight.as_chunks::<4>().0);
    let (mut sums, mut rest) = ([0.0; 4], 0.0);
    prefetch(next, AHEAD);
    prefetch(weight, AHEAD);
    for i in 0..next_fours.len() {
        prefetch(next, 4 * i + 4 + AHEAD);
        prefetch(weight, 4 * i + 4 + AHEAD);
        sums = lanes(|lane| sums[lane] + weight_fours[i][lane] * value(next_fours[i][lane]));
    }
    // Spelt out, since a loop of unknown length would be given a vector prologue that costs more than these three.
    let first = 4 * next_fours.len();
    for i in first..first + 3 {
        if i >= next.len() {
            break;
        }
        rest += weight[i] * value(next[i]);
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest
}

/// # Safety
/// As for [`dot`].
#[inline(never)]
unsafe fn dot_halves(next: &[u32], weight: &[f64], v: &[f64]) -> f64 {
    let middle = next.len() / 2;
    // SAFETY: the caller's promise covers both halves.
    vectorized(
        #[inline(always)]
        || unsafe { dot(&next[..middle], &weight[..middle], v) + dot(&next[middle..], &weight[middle..], v) },
    )
}
