//! One sparse matrix times many vectors, which are interleaved so that each entry reads one cache line.

use super::{Rows, Scalar};

/// The number of vectors that share a pass.
pub const WIDTH: usize = 16;

/// One number for each of [`WIDTH`] vectors.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Wide<T>(pub [T; WIDTH]);

impl<T> Wide<T> {
    /// From a function of the lane.
    #[inline(always)]
    pub fn from_fn(lane: impl FnMut(usize) -> T) -> Self {
        Self(std::array::from_fn(lane))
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
        let ((next, weight), mut sums) = (self.raw(row..row + 1), Wide::<T>::default());
        let entries =
            next.iter().zip(weight).map(|(&next, &weight)| (&x[next as usize].0, T::nearest(weight)));
        match factors {
            None => {
                entries.for_each(|(x, weight)| sums = Wide::from_fn(|lane| sums.0[lane] + weight * x[lane]))
            }
            Some(EntryFactors { class, table }) => {
                for ((x, weight), &class) in entries.zip(&class[self.entries_before(row)..]) {
                    let factor = &table[class as usize].0;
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
