//! Finding the diagonals that the rows of a bundle lie on.

use super::Scalar;
use super::kernel::{Bundles, LANES, Lanes};

/// The most diagonals that a bundle is stored by.
pub(super) const MOST_DIAGONALS: usize = 16;

const SLOTS: usize = 64;

/// Sorts a bundle's entries onto diagonals, each in the slot that its distance from the main one hashes to.
pub(super) struct Diagonals {
    multiplier: u32,
    /// One bit for each slot in use.
    used: u64,
    /// The state that lane 0 of each diagonal reads.
    starts: [u32; SLOTS],
    weights: [Lanes<f64>; SLOTS],
    /// Recent patterns, by their hash.
    recent: [u32; 1024],
    /// Bundles to pass over, and how many after the next failure. A model without diagonals soon stops paying for the
    /// search.
    rest: u32,
    failures: u32,
}

impl Default for Diagonals {
    fn default() -> Self {
        let (starts, weights, recent) = ([0; SLOTS], [[0.0; LANES]; SLOTS], [0; 1024]);
        Self { multiplier: 0x9E37_79B9, used: 0, starts, weights, recent, rest: 0, failures: 0 }
    }
}

impl Diagonals {
    /// Whether the rows of the states from `first` on lie on at most `most` diagonals.
    #[inline(always)]
    pub(super) fn gather(
        &mut self,
        first: usize,
        most: usize,
        rows: &Lanes<(&[u32], &[f64])>,
        columns: usize,
    ) -> bool {
        if self.rest > 0 {
            self.rest -= 1;
            return false;
        }
        let most = most.min(MOST_DIAGONALS) as u32;
        for _ in 0..6 {
            let clashed = self.sort(first, rows);
            if self.used.count_ones() > most {
                break;
            } else if clashed {
                self.multiplier = self.multiplier.wrapping_mul(0x2C92_77B5).wrapping_add(0xAC56_4B06);
            } else if slots(self.used).all(|slot| self.starts[slot] as usize + LANES <= columns) {
                self.failures /= 2;
                return true;
            } else {
                return false;
            }
        }
        (self.rest, self.failures) = (self.failures / 4, self.failures + 1);
        false
    }

    /// Adds each weight to its slot, and says whether two diagonals met in one.
    #[inline(always)]
    fn sort(&mut self, first: usize, rows: &Lanes<(&[u32], &[f64])>) -> bool {
        slots(self.used).for_each(|slot| self.weights[slot] = [0.0; LANES]);
        let (mut used, mut clashed) = (0_u64, false);
        for (lane, (next, weight)) in rows.iter().enumerate() {
            for (&next, weight) in next.iter().zip(*weight) {
                let start = next.wrapping_sub(lane as u32);
                let slot = (start.wrapping_sub(first as u32).wrapping_mul(self.multiplier) >> 26) as usize;
                clashed |= (used >> slot & 1 == 1) & (self.starts[slot] != start);
                (used, self.starts[slot]) = (used | 1 << slot, start);
                self.weights[slot][lane] += weight;
            }
        }
        self.used = used;
        clashed
    }

    #[inline(always)]
    pub(super) fn push_to<T: Scalar>(&mut self, bundles: &mut Bundles<T>, factor: f64) {
        for slot in slots(self.used) {
            let weights = self.weights[slot].map(|weight| T::nearest(weight * factor));
            let mixed = weights.iter().fold(0_u64, |hash, weight| hash.rotate_left(7) ^ weight.bits());
            let known = &mut self.recent[(mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 54) as usize];
            if bundles.patterns().get(*known as usize) != Some(&weights) {
                *known = bundles.push_pattern(weights) as u32;
            }
            bundles.push_diagonal(self.starts[slot] as usize, *known as usize);
        }
    }
}

/// The places of the bits that are set.
#[inline(always)]
fn slots(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let slot = bits.trailing_zeros() as usize;
        bits &= bits.wrapping_sub(1);
        (slot < SLOTS).then_some(slot)
    })
}
