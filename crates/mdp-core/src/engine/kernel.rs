//! Sparse products, and the only `unsafe` code in the workspace.
//!
//! Reads from a vector skip their bounds check. That is sound because the two types here check every index
//! when they are built, keep their arrays private, and check the vector's length before each product.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ops::{Add, Mul, Range};

use super::sum::ROUNDING;
use crate::Dynamics;

/// Runs `work` with the widest vector instructions that this processor has. Mark the closure
/// `#[inline(always)]`. Nothing is fused or reordered, so every processor computes the same bits.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// A precision that products can run in.
pub trait Scalar: Copy + Default + PartialEq + Send + Sync + Add<Output = Self> + Mul<Output = Self> {
    /// The nearest value.
    fn nearest(value: f64) -> Self;
    /// The bit pattern.
    fn bits(self) -> u64;
}

impl Scalar for f64 {
    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits()
    }
}

impl Scalar for f32 {
    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits().into()
    }
}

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
        Self { columns, first: first.into(), next: next.into(), weight: weight.into(), factor: 1.0, longest }
    }

    /// The merged transition matrix times `factor`, borrowed.
    pub(super) fn of_matrix(dynamics: &'a Dynamics, factor: f64) -> Self {
        let merged = dynamics.merged();
        Self { factor, ..Self::borrowing(dynamics, merged, merged.probability.into()) }
    }

    /// New weights on the pattern of the outcomes.
    pub(super) fn of_outcomes(dynamics: &'a Dynamics, weight: impl Into<Cow<'a, [f64]>>) -> Self {
        Self::borrowing(dynamics, dynamics.outcomes(), weight.into())
    }

    fn borrowing(dynamics: &'a Dynamics, pattern: crate::Outcomes<'a>, weight: Cow<'a, [f64]>) -> Self {
        assert_eq!(weight.len(), pattern.next.len());
        let (columns, longest) = (dynamics.state_count(), dynamics.longest_row());
        Self { columns, first: pattern.first.into(), next: pattern.next.into(), weight, factor: 1.0, longest }
    }

    /// The same entries divided into other rows.
    pub(super) fn regrouped(self, first: Vec<usize>) -> Self {
        let longest = first.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        Self { first: first.into(), longest, ..self }
    }

    /// The same pattern with other weights.
    pub fn reweighted(&self, weight: Vec<f64>) -> Rows<'_> {
        assert_eq!(weight.len(), self.next.len());
        Rows { weight: weight.into(), factor: 1.0, ..self.view() }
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
            ..*self
        }
    }

    /// A copy that borrows nothing.
    pub fn into_owned(self) -> Rows<'static> {
        let Self { columns, first, next, weight, factor, longest } = self;
        let (first, next, weight) =
            (first.into_owned().into(), next.into_owned().into(), weight.into_owned().into());
        Rows { columns, first, next, weight, factor, longest }
    }

    /// The transpose.
    pub fn transposed(&self) -> Rows<'static> {
        // Counts sit two places up, so that filling moves each offset down into its own place.
        let mut first = vec![0; self.columns + 2];
        self.next.iter().for_each(|&next| first[next as usize + 2] += 1);
        super::parallel::accumulate(&mut first);
        let (mut from, mut weights) = (vec![0; self.next.len()], vec![0.0; self.next.len()]);
        for row in 0..self.count() {
            let (next, weight) = self.raw(row..row + 1);
            for (&next, &weight) in next.iter().zip(weight) {
                let place = &mut first[next as usize + 1];
                (from[*place], weights[*place]) = (row as u32, weight);
                *place += 1;
            }
        }
        first.pop();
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

    /// The columns of some consecutive rows, and their weights before the common factor.
    #[inline(always)]
    pub fn raw(&self, rows: Range<usize>) -> (&[u32], &[f64]) {
        let entries = self.first[rows.start]..self.first[rows.end];
        (&self.next[entries.clone()], &self.weight[entries])
    }

    /// The columns and weights of a row's non-zero entries.
    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone + use<'_> {
        let ((next, weight), factor) = (self.raw(row..row + 1), self.factor);
        next.iter()
            .zip(weight)
            .map(move |(&next, weight)| (next as usize, weight * factor))
            .filter(|entry| entry.1 != 0.0)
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
        let (next, weight) = self.raw(row..row + 1);
        // SAFETY: every column is below `self.columns`.
        self.factor * unsafe { dot(next, weight, v) }
    }

    /// Writes the rows times `v`, on all threads.
    pub fn multiply(&self, v: &[f64], product: &mut [f64]) {
        assert_eq!(product.len(), self.count());
        super::parallel::for_each(
            0..self.count(),
            |row| self.first[row],
            product,
            |rows, product| {
                vectorized(
                    #[inline(always)]
                    || self.multiply_add(rows, v, std::iter::repeat(0.0), product),
                );
            },
        );
    }

    /// `out[i] = offset[i] +` row `rows.start + i` times `v`.
    #[inline(always)]
    pub fn multiply_add(
        &self,
        rows: Range<usize>,
        v: &[f64],
        offset: impl Iterator<Item = f64>,
        out: &mut [f64],
    ) {
        assert_eq!(v.len(), self.columns);
        let (next, weight, factor) = (&*self.next, &self.weight[..self.next.len()], self.factor);
        for ((ends, out), offset) in self.first[rows.start..=rows.end].windows(2).zip(out).zip(offset) {
            // SAFETY: every column is below `self.columns`.
            *out = offset + factor * unsafe { dot(&next[ends[0]..ends[1]], &weight[ends[0]..ends[1]], v) };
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
    let ((next_fours, next_rest), (weight_fours, weight_rest)) =
        (next.as_chunks::<4>(), weight.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (next, weight) in next_fours.iter().zip(weight_fours) {
        sums = std::array::from_fn(|lane| sums[lane] + weight[lane] * value(next[lane]));
    }
    let rest = next_rest.iter().zip(weight_rest).fold(0.0, |sum, (&next, weight)| sum + weight * value(next));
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

/// The number of rows that a [`Bundles`] product handles at once.
pub(super) const LANES: usize = 8;

/// One number for each of [`LANES`] rows.
pub(super) type Lanes<T> = [T; LANES];

/// Bundles of [`LANES`] rows, each stored as columns that hold one entry of every row.
#[derive(Debug)]
pub(super) struct Bundles<T> {
    columns: usize,
    ends: Vec<BundleEnd>,
    /// Columns that read consecutive states: the first state, and a place in `patterns`.
    diagonals: Vec<(u32, u32)>,
    patterns: Vec<Lanes<T>>,
    /// Columns that read any states.
    scattered: Vec<(Lanes<u32>, Lanes<T>)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct BundleEnd {
    diagonals: usize,
    scattered: usize,
}

impl<T: Scalar> Bundles<T> {
    pub(super) fn new(columns: usize) -> Self {
        let (diagonals, patterns, scattered) = Default::default();
        Self { columns, ends: vec![BundleEnd::default()], diagonals, patterns, scattered }
    }

    pub(super) fn patterns(&self) -> &[Lanes<T>] {
        &self.patterns
    }

    pub(super) fn push_pattern(&mut self, weights: Lanes<T>) -> usize {
        self.patterns.push(weights);
        self.patterns.len() - 1
    }

    #[inline(always)]
    pub(super) fn push_diagonal(&mut self, first_state: usize, pattern: usize) {
        assert!(
            first_state <= self.columns
                && LANES <= self.columns - first_state
                && pattern < self.patterns.len()
        );
        self.diagonals.push((first_state as u32, pattern as u32));
    }

    /// Adds `width` columns that hold `rows`, padded with zeros.
    #[inline(always)]
    pub(super) fn push_scattered(
        &mut self,
        width: usize,
        rows: &Lanes<(&[u32], &[f64])>,
        factor: f64,
        room: usize,
    ) {
        let start = self.scattered.len();
        if start == 0 {
            self.scattered.reserve(room);
        }
        self.scattered.resize(start + width, Default::default());
        let mut last = 0;
        for (lane, (next, weight)) in rows.iter().enumerate() {
            for ((column, &next), weight) in self.scattered[start..].iter_mut().zip(*next).zip(*weight) {
                (column.0[lane], column.1[lane]) = (next, T::nearest(weight * factor));
                last = last.max(next);
            }
        }
        assert!((last as usize) < self.columns);
    }

    #[inline(always)]
    pub(super) fn end_bundle(&mut self) {
        self.ends.push(BundleEnd { diagonals: self.diagonals.len(), scattered: self.scattered.len() });
    }

    /// The rows of a bundle times `v`.
    #[inline(always)]
    pub(super) fn multiply(&self, bundle: usize, v: &[T]) -> Lanes<T> {
        assert_eq!(v.len(), self.columns);
        let (start, end) = (self.ends[bundle], self.ends[bundle + 1]);
        let mut sums = [T::default(); LANES];
        for &(first_state, pattern) in &self.diagonals[start.diagonals..end.diagonals] {
            // SAFETY: `push_diagonal` checked both, and `patterns` only grows.
            let (weights, values) = unsafe {
                (
                    self.patterns.get_unchecked(pattern as usize),
                    &*v.as_ptr().add(first_state as usize).cast::<Lanes<T>>(),
                )
            };
            sums = std::array::from_fn(|lane| sums[lane] + weights[lane] * values[lane]);
        }
        for (next, weights) in &self.scattered[start.scattered..end.scattered] {
            // SAFETY: `push_scattered` checked every index before `end_bundle` made the column visible.
            let values: Lanes<T> =
                std::array::from_fn(|lane| unsafe { *v.get_unchecked(next[lane] as usize) });
            sums = std::array::from_fn(|lane| sums[lane] + weights[lane] * values[lane]);
        }
        sums
    }
}
