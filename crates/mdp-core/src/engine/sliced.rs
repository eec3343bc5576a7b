//! A layout for many passes over short rows: one vector lane per state.
//!
//! A *slice* is a run of [`LANES`] states, and its k-th *bundle* holds each state's k-th row. Where those rows
//! step by the same few distances, as on a grid, they are stored by diagonal, which needs no gathers, and equal
//! columns of weights are stored once.

use std::ops::Range;

use super::diagonals::Diagonals;
use super::kernel::{Bundles, LANES, Lanes};
use super::parallel::{self, Split};
use super::{Rows, Scalar, vectorized};

/// Some rows of each state, copied into slices.
#[derive(Debug)]
pub struct Sliced<T> {
    states: usize,
    blocks: Vec<Block<T>>,
}

/// The slices that one thread handles at a time.
#[derive(Debug)]
pub(super) struct Block<T> {
    pub(super) states: Range<usize>,
    /// Slice `i` has the bundles `first_bundle[i]..first_bundle[i + 1]`.
    pub(super) first_bundle: Vec<usize>,
    pub(super) bundles: Bundles<T>,
    /// What is added to each bundle's product.
    pub(super) offsets: Vec<Lanes<T>>,
}

impl<T: Scalar> Sliced<T> {
    /// Copies one row per state. `work` is about how many entries that makes.
    pub fn of_rows(rows: &Rows, states: usize, work: usize, row: impl Fn(usize) -> usize + Sync) -> Self {
        Self::new(rows, states, work, |state| row(state)..row(state) + 1, None)
    }

    /// Follows a change in the one row that each state has, from `old` to `new`.
    pub fn update(&mut self, rows: &Rows, old: &[u32], new: &[u32]) {
        let update = |_, blocks: &mut [Block<T>]| {
            for block in blocks {
                let (states, of) =
                    (block.states.clone(), |state: usize| new[state] as usize..new[state] as usize + 1);
                let patched = states.clone().filter(|&state| old[state] != new[state]).all(|state| {
                    let (slice, lane) = ((state - states.start) / LANES, state % LANES);
                    block.bundles.replace(slice, lane, rows.raw(new[state] as usize), rows.factor())
                });
                if !patched {
                    *block = Block::new(rows, states, &of, None, 0);
                }
            }
        };
        parallel::for_each(
            0..self.blocks.len(),
            |block| block * parallel::GRAIN,
            &mut self.blocks[..],
            update,
        );
    }

    /// Copies the rows `of(state)`, with an offset each. Missing rows get the offset −∞.
    pub(super) fn new(
        rows: &Rows,
        states: usize,
        work: usize,
        of: impl Fn(usize) -> Range<usize> + Sync,
        offset: Option<&[f64]>,
    ) -> Self {
        let per_slice = work.div_ceil(states.max(1)) * LANES;
        let blocks = parallel::pieces(
            0..states.div_ceil(LANES),
            // A slice is several times quicker to multiply than its rows, so it takes more to be worth a thread.
            |slice| slice * per_slice / 3,
            |slices| {
                let room = slices.len() * per_slice / LANES;
                Block::new(rows, slices.start * LANES..states.min(slices.end * LANES), &of, offset, room)
            },
        );
        Self { states, blocks }
    }

    /// Runs `leaf` on each block with its part of the per-state output.
    pub(super) fn for_blocks<O: Split, R: Send>(
        &self,
        output: O,
        leaf: impl Fn(&Block<T>, O) -> R + Sync,
        merge: impl Fn(R, R) -> R + Sync,
    ) -> R {
        struct ByBlock<'a, T, O>(&'a [Block<T>], O);
        impl<T: Sync, O: Split> Split for ByBlock<'_, T, O> {
            fn split(self, start: usize, middle: usize) -> (Self, Self) {
                let (low, high) = self.1.split(self.0[start].states.start, self.0[middle].states.start);
                (Self(self.0, low), Self(self.0, high))
            }
        }
        let leaf = |blocks: Range<usize>, output: ByBlock<T, O>| leaf(&self.blocks[blocks.start], output.1);
        parallel::reduce(
            0..self.blocks.len(),
            |block| block * parallel::GRAIN,
            ByBlock(&self.blocks, output),
            leaf,
            merge,
        )
    }

    /// Multiplies each state's one row by `v`, and lets `finish` work on each piece of the product while it is
    /// in the cache.
    pub fn multiply<R: Send>(
        &self,
        v: &[T],
        product: &mut [T],
        finish: impl Fn(Range<usize>, &mut [T]) -> R + Sync,
        merge: impl Fn(R, R) -> R + Sync,
    ) -> R {
        assert_eq!(product.len(), self.states);
        let leaf = |block: &Block<T>, product: &mut [T]| {
            vectorized(
                #[inline(always)]
                || {
                    let bundles = block.bundles.times(v);
                    fill(
                        product,
                        #[inline(always)]
                        |slice| bundles.of(slice),
                    );
                    finish(block.states.clone(), product)
                },
            )
        };
        self.for_blocks(product, leaf, merge)
    }
}

/// Fills each slice of `out`, of which the last may be short.
#[inline(always)]
pub(super) fn fill<T: Copy>(out: &mut [T], of_slice: impl Fn(usize) -> Lanes<T>) {
    let (whole, rest) = out.as_chunks_mut::<LANES>();
    for (slice, out) in whole.iter_mut().enumerate() {
        *out = of_slice(slice);
    }
    if !rest.is_empty() {
        store(rest, of_slice(whole.len()));
    }
}

/// Stores the lanes that there is room for.
#[inline(always)]
pub(super) fn store<T: Copy>(out: &mut [T], lanes: Lanes<T>) {
    match <&mut Lanes<T>>::try_from(&mut *out) {
        Ok(whole) => *whole = lanes,
        Err(_) => out.copy_from_slice(&{ lanes }[..out.len()]),
    }
}

impl<T: Scalar> Block<T> {
    fn new(
        rows: &Rows,
        states: Range<usize>,
        of: &impl Fn(usize) -> Range<usize>,
        offset: Option<&[f64]>,
        room: usize,
    ) -> Self {
        let (mut bundles, mut first_bundle, mut offsets) =
            (Bundles::new(rows.columns()), vec![0], Vec::new());
        let mut diagonals = Diagonals::default();
        for first in states.clone().step_by(LANES) {
            let owned: Lanes<Range<usize>> =
                std::array::from_fn(|lane| if first + lane < states.end { of(first + lane) } else { 0..0 });
            for later in (first + LANES..first + 2 * LANES).filter(|&state| state < states.end) {
                of(later).take(1).for_each(|row| rows.fetch(row));
            }
            let depth = owned.iter().map(Range::len).max().unwrap_or(0);
            for position in 0..depth {
                let row = |lane: usize| owned[lane].clone().nth(position);
                let entries =
                    std::array::from_fn(|lane| row(lane).map_or((&[][..], &[][..]), |row| rows.raw(row)));
                let width = entries.iter().map(|(next, _)| next.len()).max().unwrap_or(0);
                if diagonals.gather(first, 2 * width + 1, &entries, rows.columns()) {
                    diagonals.push_to(&mut bundles, rows.factor());
                } else {
                    bundles.push_scattered(width, &entries, rows.factor(), room);
                }
                bundles.end_bundle();
                if let Some(offset) = offset {
                    let of_lane = |lane| T::nearest(row(lane).map_or(f64::NEG_INFINITY, |row| offset[row]));
                    offsets.push(std::array::from_fn(of_lane));
                }
            }
            first_bundle.push(first_bundle[first_bundle.len() - 1] + depth);
        }
        Self { states, first_bundle, bundles, offsets }
    }
}
