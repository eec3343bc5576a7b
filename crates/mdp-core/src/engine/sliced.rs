//! A layout for many passes over short rows: one vector lane per state.
//!
//! A *slice* is a run of [`LANES`] states, and its k-th *bundle* holds each state's k-th row. Where those rows
//! step by the same few distances, as on a grid, they are stored by diagonal, which needs no gathers, and equal
//! columns of weights are stored once.

use std::ops::Range;

use super::kernel::{Bundles, LANES, Lanes};
use super::parallel::{self, Split};
use super::{Rows, Scalar, vectorized};

/// The most diagonals that a bundle is stored by.
const MOST_DIAGONALS: usize = 16;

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
                    for (slice, out) in product.chunks_mut(LANES).enumerate() {
                        store(out, block.bundles.multiply(slice, v));
                    }
                    finish(block.states.clone(), product)
                },
            )
        };
        self.for_blocks(product, leaf, merge)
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
                if diagonals.gather(width, &entries, rows.columns()) {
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

/// Sorts a bundle's entries onto diagonals.
struct Diagonals {
    count: usize,
    /// The state that lane 0 of each diagonal reads.
    starts: [usize; MOST_DIAGONALS],
    weights: [Lanes<f64>; MOST_DIAGONALS],
    /// Recent patterns, by their hash.
    recent: [u32; 1024],
    /// Failures less successes. A model without diagonals soon stops paying for the search.
    misses: i32,
}

impl Default for Diagonals {
    fn default() -> Self {
        Self {
            count: 0,
            starts: Default::default(),
            weights: Default::default(),
            recent: [0; 1024],
            misses: 0,
        }
    }
}

impl Diagonals {
    /// Whether the rows lie on few enough diagonals.
    #[inline(always)]
    fn gather(&mut self, width: usize, rows: &Lanes<(&[u32], &[f64])>, columns: usize) -> bool {
        if self.misses > 8 || width > MOST_DIAGONALS {
            return false;
        }
        self.count = 0;
        self.misses += 1;
        for (lane, (next, weight)) in rows.iter().enumerate() {
            for (guess, (&next, weight)) in next.iter().zip(*weight).enumerate() {
                let start = (next as usize).wrapping_sub(lane);
                let starts = &self.starts[..self.count];
                let known = if starts.get(guess) == Some(&start) {
                    Some(guess)
                } else {
                    starts.iter().position(|&s| s == start)
                };
                let diagonal = known.unwrap_or(self.count);
                if known.is_none() {
                    if diagonal == MOST_DIAGONALS.min(2 * width + 1)
                        || start > columns
                        || start + LANES > columns
                    {
                        return false;
                    }
                    (self.starts[diagonal], self.weights[diagonal]) = (start, [0.0; LANES]);
                    self.count += 1;
                }
                self.weights[diagonal][lane] += weight;
            }
        }
        self.misses -= 2;
        true
    }

    #[inline(always)]
    fn push_to<T: Scalar>(&mut self, bundles: &mut Bundles<T>, factor: f64) {
        for (&start, weights) in self.starts[..self.count].iter().zip(&self.weights) {
            let weights = weights.map(|weight| T::nearest(weight * factor));
            let mixed = weights.iter().fold(0_u64, |hash, weight| hash.rotate_left(7) ^ weight.bits());
            let slot = &mut self.recent[(mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 54) as usize];
            if bundles.patterns().get(*slot as usize) != Some(&weights) {
                *slot = bundles.push_pattern(weights) as u32;
            }
            bundles.push_diagonal(start, *slot as usize);
        }
    }
}
