//! Repeated backups of one operator.

use std::ops::Range;

use super::kernel::{LANES, Lanes};
use super::sliced::{Block, store};
use super::{Bellman, Sliced, lanes, sum, vectorized};

/// How far below the best a value may be and still tie with it, since rounding cannot tell them apart.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    /// A distance.
    pub absolute: f64,
    /// A share of the best value's magnitude.
    pub relative: f64,
}

impl Window {
    /// The least value that ties with `best`.
    #[inline(always)]
    pub fn below(self, best: f64) -> f64 {
        best - (self.absolute + self.relative * best.abs())
    }
}

/// What a backup did to the values.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// The least of new − old.
    pub least: f64,
    /// The greatest of new − old.
    pub greatest: f64,
    /// The largest new magnitude.
    pub largest: f64,
}

/// A [`Change`] in each lane.
struct Changes([Lanes<f64>; 3]);

impl Changes {
    const NONE: Self = Self([[f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES], [0.0; LANES]]);

    /// Takes in a full set of lanes, or the few that are left over.
    #[inline(always)]
    fn see(&mut self, old: &[f64], new: &[f64]) {
        let whole = |part: &[f64]| {
            Lanes::try_from(part).unwrap_or_else(|_| lanes(|lane| part[lane.min(part.len() - 1)]))
        };
        let ((old, new), [least, greatest, largest]) = ((whole(old), whole(new)), self.0);
        self.0 = [
            lanes(|lane| sum::lesser(new[lane] - old[lane], least[lane])),
            lanes(|lane| sum::greater(new[lane] - old[lane], greatest[lane])),
            lanes(|lane| sum::greater(new[lane].abs(), largest[lane])),
        ];
    }
}

impl Change {
    #[inline(always)]
    fn between(old: &[f64], new: &[f64]) -> Self {
        let (mut changes, (old, new)) = (Changes::NONE, (old.as_chunks::<LANES>(), new.as_chunks::<LANES>()));
        for i in 0..new.0.len() {
            changes.see(&old.0[i], &new.0[i]);
        }
        if !new.1.is_empty() {
            changes.see(old.1, new.1);
        }
        let [least, greatest, largest] = &changes.0;
        Self {
            least: sum::range(least).0,
            greatest: sum::greatest(greatest),
            largest: sum::greatest(largest),
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
            largest: self.largest.max(other.largest),
        }
    }
}

/// v ↦ T v, in the layout that suits the operator and the number of passes.
#[derive(Debug)]
pub struct Backup<'a> {
    bellman: Bellman<'a>,
    sliced: Option<Sliced<f64>>,
}

impl<'a> Backup<'a> {
    /// Prepares for about `passes` backups.
    pub fn new(bellman: Bellman<'a>, passes: usize) -> Self {
        let sliced = (passes >= 8 && slicing_pays(&bellman)).then(|| {
            let (states, work) = (bellman.state_count(), bellman.entry_count());
            Sliced::new(bellman.rows(), states, work, |state| bellman.pairs(state), Some(bellman.rewards()))
        });
        Self { bellman, sliced }
    }

    /// The operator.
    pub fn bellman(&self) -> &Bellman<'a> {
        &self.bellman
    }

    /// Writes T v to `values`, and to `choices` the position of each state's first pair that ties with the best.
    /// No r + W v may overflow.
    pub fn apply(
        &self,
        v: &[f64],
        window: Window,
        values: &mut [f64],
        choices: Option<&mut [u32]>,
    ) -> Change {
        let bellman = &self.bellman;
        if let Some(sliced) = &self.sliced {
            let leaf = |block: &Block<f64>, (values, choices): (&mut [f64], Option<&mut [u32]>)| {
                vectorized(
                    #[inline(always)]
                    || {
                        best_of_slices(block, v, window, values, choices);
                        Change::between(&v[block.states.clone()], values)
                    },
                )
            };
            return sliced.for_blocks((values, choices), leaf, Change::and);
        }
        bellman.sweep(
            v,
            (values, choices),
            #[inline(always)]
            |states: Range<usize>, mut q: &[f64], (values, mut choices): (&mut [f64], Option<&mut [u32]>)| {
                for (i, state) in states.clone().enumerate() {
                    let own;
                    (own, q) = q.split_at(bellman.pairs(state).len());
                    values[i] = sum::greatest(own);
                    if let Some(choices) = &mut choices {
                        choices[i] = first_at_least(own, window.below(values[i])) as u32;
                    }
                }
                Change::between(&v[states], values)
            },
            Change::and,
        )
    }
}

/// The position of the first value that is at least `cut`, or 0.
#[inline(always)]
pub fn first_at_least(values: &[f64], cut: f64) -> usize {
    if values.len() >= 16 {
        let (runs, mut skipped) = (values.as_chunks::<8>().0, 0);
        while skipped < 8 * runs.len() && lanes::<_, 8>(|lane| runs[skipped / 8][lane] >= cut) == [false; 8] {
            skipped += 8;
        }
        return values[skipped..].iter().position(|&value| value >= cut).map_or(0, |at| skipped + at);
    }
    values
        .iter()
        .enumerate()
        .rfold(0, |first, (i, &value)| std::hint::select_unpredictable(value >= cut, i, first))
}

#[inline(always)]
fn best_of_slices(
    block: &Block<f64>,
    v: &[f64],
    window: Window,
    values: &mut [f64],
    mut choices: Option<&mut [u32]>,
) {
    if block.offsets.len() == values.len().div_ceil(LANES) && choices.is_none() {
        for (slice, values) in values.chunks_mut(LANES).enumerate() {
            let (reward, product) = (&block.offsets[slice], block.bundles.multiply(slice, v));
            store(values, lanes(|lane| reward[lane] + product[lane]));
        }
        return;
    }
    let mut q = [[0.0; LANES]; MOST_SLICED_PAIRS];
    for (slice, (ends, values)) in block.first_bundle.windows(2).zip(values.chunks_mut(LANES)).enumerate() {
        let q = &mut q[..ends[1] - ends[0]];
        let mut best = [f64::NEG_INFINITY; LANES];
        for ((bundle, reward), q) in (ends[0]..).zip(&block.offsets[ends[0]..ends[1]]).zip(&mut *q) {
            let product = block.bundles.multiply(bundle, v);
            *q = lanes(|lane| reward[lane] + product[lane]);
            best = lanes(|lane| sum::greater(q[lane], best[lane]));
        }
        store(values, best);
        if let Some(choices) = &mut choices {
            let cut: Lanes<f64> = lanes(|lane| window.below(best[lane]));
            // Counts the pairs before the first tie, without a branch.
            let (mut searching, mut before) = ([1_u64; LANES], [0_u64; LANES]);
            for q in &*q {
                searching = lanes(|lane| searching[lane] & u64::from(q[lane] < cut[lane]));
                before = lanes(|lane| before[lane] + searching[lane]);
            }
            store(&mut choices[slice * LANES..][..values.len()], lanes(|lane| before[lane] as u32));
        }
    }
}

const MOST_SLICED_PAIRS: usize = 64;

/// Slices suit short rows, if neighbouring states are alike enough that little of a slice is padding.
fn slicing_pays(bellman: &Bellman) -> bool {
    let (states, rows) = (bellman.state_count(), bellman.rows());
    if rows.distinct().is_some()
        || rows.longest() > 64
        || bellman.entry_count() > 12 * bellman.pair_count()
        || states < LANES
    {
        return false;
    }
    let (mut padded, mut used) = (0, 0);
    for first in (0..states - LANES + 1).step_by(LANES * (states / 2048 + 1)) {
        let slice = first..first + LANES;
        let depth = slice.clone().map(|state| bellman.pairs(state).len()).max().unwrap_or(0);
        let width = (bellman.pairs_before(first)..bellman.pairs_before(slice.end))
            .map(|pair| rows.raw(pair).0.len())
            .max();
        padded += LANES * depth * (width.unwrap_or(0) + 1);
        used += bellman.work_before(slice.end) - bellman.work_before(first);
    }
    padded <= 3 * used && (0..states).all(|state| bellman.pairs(state).len() <= MOST_SLICED_PAIRS)
}
