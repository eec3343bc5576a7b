//! One sparse matrix times many vectors, which are interleaved so that each entry reads one cache line.

use super::kernel::AHEAD;
use super::{Rows, Scalar, lanes, prefetch};

/// The number of vectors that share a pass.
pub const WIDTH: usize = 16;

/// One number for each of [`WIDTH`] vectors.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Wide<T>(pub [T; WIDTH]);

impl<T: Copy + Default> Wide<T> {
    /// From a function of the lane.
    #[inline(always)]
    pub fn from_fn(lane: impl FnMut(usize) -> T) -> Self {
        Self(lanes(lane))
    }
}

/// A factor for each entry and lane. Entries with the same factors share a class.
#[derive(Clone, Copy, Debug)]
pub struct EntryFactors<'a, T> {
    /// The class of each entry.
    pub class: &'a [u32],
    /// The factors of each class.
    pub table: &'a [Wide<T>],
}

impl Rows<'_> {
    /// One row times each of the vectors. Its rounding error is at most [`wide_rounding`](Self::wide_rounding).
    #[inline(always)]
    pub fn wide_dot<T: Scalar>(
        &self,
        row: usize,
        factors: Option<EntryFactors<T>>,
        x: &[Wide<T>],
    ) -> Wide<T> {
        let ((next, weight), mut sums) = (self.raw(row), Wide::<T>::default());
        // The vectors rarely fit the nearer caches, so those of the entries to come are fetched early.
        let ahead = self.entries_before(row) + AHEAD / 8;
        let fetch = |entry: usize| {
            let line = x.get(self.column(ahead + entry)).map_or(&[][..], |x| &x.0);
            prefetch(line, 0);
            if size_of::<T>() > 4 {
                prefetch(line, WIDTH / 2);
            }
            prefetch(weight, entry + AHEAD);
        };
        prefetch(next, AHEAD);
        match factors {
            None => {
                for entry in 0..next.len() {
                    let (x, weight) = (&x[next[entry] as usize].0, T::nearest(weight[entry]));
                    fetch(entry);
                    sums = Wide::from_fn(|lane| sums.0[lane] + weight * x[lane]);
                }
            }
            Some(EntryFactors { class, table }) => {
                let class = &class[self.entries_before(row)..][..next.len()];
                for entry in 0..next.len() {
                    let (x, weight) = (&x[next[entry] as usize].0, T::nearest(weight[entry]));
                    fetch(entry);
                    let factor = &table[class[entry] as usize].0;
                    sums = Wide::from_fn(|lane| sums.0[lane] + weight * factor[lane] * x[lane]);
                }
            }
        }
        Wide::from_fn(|lane| sums.0[lane] * T::nearest(self.factor()))
    }

    /// A bound on the error of a wide product in doubles, as a share of the sum of magnitudes.
    pub fn wide_rounding(&self) -> f64 {
        (self.longest() + 4) as f64 * super::sum::ROUNDING
    }
}
