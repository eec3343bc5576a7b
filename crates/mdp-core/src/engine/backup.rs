//! Repeated backups of one operator.

use std::ops::Range;

use super::diagonals::{Diagonals, MOST_DIAGONALS};
use super::kernel::{LANES, Lanes};
use super::sliced::{Block, fill, store};
use super::{Bellman, Sliced, lanes, locality, sum, vectorized};
use crate::Policy;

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

impl Change {
    #[inline(always)]
    fn between(old: &[f64], new: &[f64]) -> Self {
        let (old, new) = (old.as_chunks::<LANES>(), new.as_chunks::<LANES>());
        let (mut least, mut greatest, mut largest) =
            ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES], [0.0; LANES]);
        for (old, new) in old.0.iter().zip(new.0) {
            least = lanes(|lane| sum::lesser(new[lane] - old[lane], least[lane]));
            greatest = lanes(|lane| sum::greater(new[lane] - old[lane], greatest[lane]));
            largest = lanes(|lane| sum::greater(new[lane].abs(), largest[lane]));
        }
        let [least, greatest, largest] = sum::in_order([least, greatest, largest]);
        let whole = Self {
            least: sum::range(&least).0,
            greatest: sum::greatest(&greatest),
            largest: sum::greatest(&largest),
        };
        let one =
            |(old, new): (&f64, &f64)| Self { least: new - old, greatest: new - old, largest: new.abs() };
        old.1.iter().zip(new.1).map(one).fold(whole, Self::and)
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
    /// The state at each place of the vectors, if that is not their own order.
    order: Option<Vec<u32>>,
}

/// Fewer backups than this do not repay a new layout.
const PASSES_TO_SLICE: usize = 8;
const PASSES_TO_REORDER: usize = 40;

impl<'a> Backup<'a> {
    /// Prepares for about `passes` backups.
    pub fn new(bellman: Bellman<'a>, passes: usize) -> Self {
        if passes >= PASSES_TO_SLICE && slicing_pays(&bellman) {
            return Self::sliced(bellman);
        }
        Self { bellman, sliced: None, order: None }
    }

    fn sliced(bellman: Bellman<'a>) -> Self {
        let (states, work) = (bellman.state_count(), bellman.entry_count());
        let sliced =
            Sliced::new(bellman.rows(), states, work, |state| bellman.pairs(state), Some(bellman.rewards()));
        Self { bellman, sliced: Some(sliced), order: None }
    }

    /// Prepares for about `passes` backups under a policy. The vectors must be put [in order](Self::to_own_order).
    pub fn under(bellman: &'a Bellman, policy: &Policy, passes: usize) -> Self {
        let mixes = !bellman.is_chain() && policy.positions().is_none();
        if passes >= PASSES_TO_SLICE && mixes && states_lie_on_diagonals(bellman) {
            // Sorting onto diagonals merges the pairs' rows as it goes.
            return Self::sliced(bellman.concatenated(policy));
        }
        let chain = bellman.under(policy);
        let order =
            (passes >= PASSES_TO_REORDER && slicing_pays(&chain)).then(|| locality::order(chain.rows()));
        let Some((order, place)) = order.flatten() else { return Self::new(chain, passes) };
        let (rows, of) = (chain.rows().renumbered(&place), |place: usize| chain.pairs(order[place] as usize));
        let sliced = Sliced::new(&rows, order.len(), chain.entry_count(), of, Some(chain.rewards()));
        Self { bellman: chain, sliced: Some(sliced), order: Some(order) }
    }

    /// Puts one value per state into the order that [`apply`](Self::apply) works in.
    pub fn to_own_order(&self, values: &mut Vec<f64>) {
        if let Some(order) = &self.order {
            *values = order.iter().map(|&state| values[state as usize]).collect();
        }
    }

    /// Undoes [`to_own_order`](Self::to_own_order).
    pub fn to_state_order(&self, values: &mut Vec<f64>) {
        if let Some(order) = &self.order {
            let placed = std::mem::replace(values, vec![0.0; order.len()]);
            order.iter().zip(placed).for_each(|(&state, value)| values[state as usize] = value);
        }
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
    let bundles = block.bundles.times(v);
    if block.offsets.len() == values.len().div_ceil(LANES) && choices.is_none() {
        let rewards = &block.offsets[..];
        return fill(
            values,
            #[inline(always)]
            |slice| {
                let product = bundles.of(slice);
                lanes(|lane| rewards[slice][lane] + product[lane])
            },
        );
    }
    let mut q = [[0.0; LANES]; MOST_SLICED_PAIRS];
    for (slice, (ends, values)) in block.first_bundle.windows(2).zip(values.chunks_mut(LANES)).enumerate() {
        let q = &mut q[..ends[1] - ends[0]];
        let mut best = [f64::NEG_INFINITY; LANES];
        for ((bundle, reward), q) in (ends[0]..).zip(&block.offsets[ends[0]..ends[1]]).zip(&mut *q) {
            let product = bundles.of(bundle);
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
    for first in some_slices(states) {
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

/// Whether nearly every slice has all the rows of its states on few diagonals.
fn states_lie_on_diagonals(bellman: &Bellman) -> bool {
    let (states, rows, mut diagonals) = (bellman.state_count(), bellman.rows(), Diagonals::default());
    if states < 64 * LANES || (0..states).any(|state| rows.entries(bellman.pairs(state)) > 4 * MOST_DIAGONALS)
    {
        return false;
    }
    let fails = |&first: &usize| {
        let entries =
            std::array::from_fn(|lane| rows.end_to_end(bellman.pairs(first + lane)).unwrap_or_default());
        let width = entries.iter().map(|(next, _)| next.len()).max().unwrap_or(0);
        !diagonals.gather(first, 2 * width + 1, &entries, states)
    };
    some_slices(states).filter(fails).nth(some_slices(states).len() / 16).is_none()
}

/// The first states of up to 256 whole slices, spread evenly.
fn some_slices(states: usize) -> impl ExactSizeIterator<Item = usize> {
    (0..states - LANES + 1).step_by(LANES * (states / 2048 + 1))
}
