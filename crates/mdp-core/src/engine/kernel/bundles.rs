//! Rows side by side, one in each vector lane.

use super::{AHEAD, Scalar, lanes, prefetch};

/// The number of rows that a [`Bundles`] product handles at once.
pub(in crate::engine) const LANES: usize = 8;

/// One number for each of [`LANES`] rows.
pub(in crate::engine) type Lanes<T> = [T; LANES];

/// Bundles of [`LANES`] rows, each stored as columns that hold one entry of every row.
#[derive(Debug)]
pub(in crate::engine) struct Bundles<T> {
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
    pub(in crate::engine) fn new(columns: usize) -> Self {
        let (diagonals, patterns, scattered) = Default::default();
        Self { columns, ends: vec![BundleEnd::default()], diagonals, patterns, scattered }
    }

    pub(in crate::engine) fn patterns(&self) -> &[Lanes<T>] {
        &self.patterns
    }

    pub(in crate::engine) fn push_pattern(&mut self, weights: Lanes<T>) -> usize {
        self.patterns.push(weights);
        self.patterns.len() - 1
    }

    #[inline(always)]
    pub(in crate::engine) fn push_diagonal(&mut self, first_state: usize, pattern: usize) {
        assert!(
            first_state <= self.columns
                && LANES <= self.columns - first_state
                && pattern < self.patterns.len()
        );
        self.diagonals.push((first_state as u32, pattern as u32));
    }

    /// Adds `width` columns that hold `rows`, padded with zeros.
    #[inline(always)]
    pub(in crate::engine) fn push_scattered(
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

    /// Puts another row into one lane of a bundle, if the bundle is scattered and wide enough.
    pub(in crate::engine) fn replace(
        &mut self,
        bundle: usize,
        lane: usize,
        (next, weight): (&[u32], &[f64]),
        factor: f64,
    ) -> bool {
        let (start, end) = (self.ends[bundle], self.ends[bundle + 1]);
        let columns = &mut self.scattered[start.scattered..end.scattered];
        if start.diagonals != end.diagonals || columns.len() < next.len() {
            return false;
        }
        for (entry, column) in columns.iter_mut().enumerate() {
            let next = next.get(entry).copied().unwrap_or(0);
            assert!((next as usize) < self.columns);
            (column.0[lane], column.1[lane]) = (next, T::nearest(weight.get(entry).unwrap_or(&0.0) * factor));
        }
        true
    }

    #[inline(always)]
    pub(in crate::engine) fn end_bundle(&mut self) {
        self.ends.push(BundleEnd { diagonals: self.diagonals.len(), scattered: self.scattered.len() });
    }

    /// The bundles, ready to be multiplied by `v`.
    #[inline(always)]
    pub(in crate::engine) fn times<'a>(&'a self, v: &'a [T]) -> Product<'a, T> {
        assert_eq!(v.len(), self.columns);
        let Self { ends, diagonals, patterns, scattered, .. } = self;
        Product { ends, diagonals, patterns, scattered, v }
    }
}

/// Some [`Bundles`] and a vector of their length, as plain slices that can stay in registers.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Product<'a, T> {
    ends: &'a [BundleEnd],
    diagonals: &'a [(u32, u32)],
    patterns: &'a [Lanes<T>],
    scattered: &'a [(Lanes<u32>, Lanes<T>)],
    v: &'a [T],
}

impl<T: Scalar> Product<'_, T> {
    /// The rows of a bundle times the vector.
    #[inline(always)]
    pub(in crate::engine) fn of(self, bundle: usize) -> Lanes<T> {
        let (end, start, v) = (self.ends[bundle + 1], self.ends[bundle], self.v);
        // SAFETY: each end was the length of these lists at the time, and they only grow.
        let (diagonals, scattered) = unsafe {
            (
                self.diagonals.get_unchecked(start.diagonals..end.diagonals),
                self.scattered.get_unchecked(start.scattered..end.scattered),
            )
        };
        let mut sums = [T::default(); LANES];
        for &(first_state, pattern) in diagonals {
            // SAFETY: `push_diagonal` checked both, and `patterns` only grows.
            let (weights, values) = unsafe {
                (
                    self.patterns.get_unchecked(pattern as usize),
                    &*v.as_ptr().add(first_state as usize).cast::<Lanes<T>>(),
                )
            };
            sums = lanes(|lane| sums[lane] + weights[lane] * values[lane]);
        }
        for (i, (next, weights)) in scattered.iter().enumerate() {
            prefetch(scattered, i + AHEAD / LANES);
            if size_of::<T>() > 4 {
                // Such a column is longer than a cache line.
                prefetch(weights, 3 * AHEAD / 2 + LANES / 2);
            }
            // SAFETY: `push_scattered` and `replace` checked every index before it became visible.
            let values: Lanes<T> = lanes(|lane| unsafe { *v.get_unchecked(next[lane] as usize) });
            sums = lanes(|lane| sums[lane] + weights[lane] * values[lane]);
        }
        sums
    }
}
