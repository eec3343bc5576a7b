//! Threads that never change a result.
//!
//! A range is halved until each piece is small. The halves depend on the work alone, and their results are
//! merged in order, so any number of threads computes the same bits. Small work never leaves the calling thread.

use std::ops::{AddAssign, Range};

/// The most work, in matrix entries, that is not worth sharing.
pub const GRAIN: usize = 1 << 15;

/// Output that can be divided as the range is.
pub trait Split: Send + Sized {
    /// Divides output that begins at index `start` into the parts before and from index `middle`.
    fn split(self, start: usize, middle: usize) -> (Self, Self);
}

impl Split for () {
    fn split(self, _: usize, _: usize) -> (Self, Self) {
        ((), ())
    }
}

impl<T: Send> Split for &mut [T] {
    fn split(self, start: usize, middle: usize) -> (Self, Self) {
        self.split_at_mut(middle - start)
    }
}

impl<S: Split> Split for Option<S> {
    fn split(self, start: usize, middle: usize) -> (Self, Self) {
        self.map(|output| output.split(start, middle)).unzip()
    }
}

impl<A: Split, B: Split> Split for (A, B) {
    fn split(self, start: usize, middle: usize) -> (Self, Self) {
        let (a, b) = (self.0.split(start, middle), self.1.split(start, middle));
        ((a.0, b.0), (a.1, b.1))
    }
}

/// Output in which index `i` owns the items `offset(i)..offset(i + 1)`.
pub struct Ragged<'a, T, F> {
    items: &'a mut [T],
    first: usize,
    offset: &'a F,
}

impl<'a, T, F: Fn(usize) -> usize> Ragged<'a, T, F> {
    /// Wraps all the items.
    pub fn new(items: &'a mut [T], offset: &'a F) -> Self {
        Self { items, first: 0, offset }
    }

    /// The items of one index.
    #[inline(always)]
    pub fn row(&mut self, index: usize) -> &mut [T] {
        self.at((self.offset)(index)..(self.offset)(index + 1))
    }

    /// Some items, by their place in the whole.
    #[inline(always)]
    pub fn at(&mut self, items: Range<usize>) -> &mut [T] {
        &mut self.items[items.start - self.first..items.end - self.first]
    }

    /// The items of this piece.
    #[inline(always)]
    pub fn into_items(self) -> &'a mut [T] {
        self.items
    }
}

impl<T: Send, F: Fn(usize) -> usize + Sync> Split for Ragged<'_, T, F> {
    fn split(self, _: usize, middle: usize) -> (Self, Self) {
        let Self { items, first, offset } = self;
        let (low, high) = items.split_at_mut(offset(middle) - first);
        (Self { items: low, first, offset }, Self { items: high, first: offset(middle), offset })
    }
}

/// Runs `leaf` on pieces of `range`, each with its part of `output`, and merges the results in order.
/// `work_before(i)` is the work of all indices below `i`, beyond one unit each.
pub fn reduce<O: Split, R: Send>(
    range: Range<usize>,
    work_before: impl Fn(usize) -> usize + Sync,
    output: O,
    leaf: impl Fn(Range<usize>, O) -> R + Sync,
    merge: impl Fn(R, R) -> R + Sync,
) -> R {
    fn halve<O: Split, R: Send>(
        range: Range<usize>,
        work_before: &(dyn Fn(usize) -> usize + Sync),
        output: O,
        leaf: &(dyn Fn(Range<usize>, O) -> R + Sync),
        merge: &(dyn Fn(R, R) -> R + Sync),
    ) -> R {
        let Range { start, end } = range;
        if end - start < 2 || work_before(end) - work_before(start) + (end - start) <= GRAIN {
            return leaf(range, output);
        }
        let middle = start.midpoint(end);
        let (low, high) = output.split(start, middle);
        let (low, high) = rayon::join(
            || halve(start..middle, work_before, low, leaf, merge),
            || halve(middle..end, work_before, high, leaf, merge),
        );
        merge(low, high)
    }
    halve(range, &work_before, output, &leaf, &merge)
}

/// [`reduce`] without a result.
pub fn for_each<O: Split>(
    range: Range<usize>,
    work_before: impl Fn(usize) -> usize + Sync,
    output: O,
    leaf: impl Fn(Range<usize>, O) + Sync,
) {
    reduce(range, work_before, output, leaf, |(), ()| ());
}

/// The result of each piece, in order.
pub fn pieces<R: Send>(
    range: Range<usize>,
    work_before: impl Fn(usize) -> usize + Sync,
    leaf: impl Fn(Range<usize>) -> R + Sync,
) -> Vec<R> {
    reduce(range, work_before, (), |piece, ()| vec![leaf(piece)], chained)
}

/// One list after the other.
pub fn chained<R>(mut low: Vec<R>, high: Vec<R>) -> Vec<R> {
    low.extend(high);
    low
}

/// Turns counts into offsets: each item becomes the sum of itself and those before it.
pub fn accumulate<T: AddAssign + Copy>(counts: &mut [T]) {
    for i in 1..counts.len() {
        let before = counts[i - 1];
        counts[i] += before;
    }
}

/// Runs both, side by side if `work` is worth sharing.
pub fn join<A: Send, B: Send>(
    work: usize,
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    if work > GRAIN { rayon::join(a, b) } else { (a(), b()) }
}

/// Runs `job` on a thread of the pool if `work` is worth sharing, since sharing costs far less from there.
pub fn inside<R: Send>(work: usize, job: impl FnOnce() -> R + Send) -> R {
    if work > GRAIN { rayon::scope(|_| job()) } else { job() }
}
