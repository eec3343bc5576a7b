//! What a log of transitions adds up to.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use crate::engine::{prefetch, sum};
use crate::{Error, Estimator, Fault, Learned, MAX_INDEX, Result};

/// One logged transition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Experience {
    /// s.
    pub state: u32,
    /// a.
    pub action: u32,
    /// s′.
    pub next: u32,
    /// The reward, which must be finite.
    pub reward: f64,
    /// Whether the process ended. A recording that was merely cut off did not.
    pub terminated: bool,
}

/// How often each transition was seen, with its mean reward.
///
/// Memory follows the distinct transitions and not the rows, and counts made apart can be merged.
///
/// ```
/// # use mdp_core::{Counts, Estimator, Experience};
/// let mut counts = Counts::new();
/// counts.add(Experience { state: 0, action: 0, next: 0, reward: 1.0, terminated: false }, 3.0)?;
/// counts.add(Experience { state: 0, action: 0, next: 0, reward: 5.0, terminated: true }, 1.0)?;
/// let learned = counts.estimate(1, &Estimator::new(1))?;
/// assert_eq!(learned.task.dynamics().outcomes().probability, [0.75, 0.25]);
/// # Ok::<(), mdp_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Counts {
    /// An open hash table, where a count of 0 marks a free slot. It is our own so that cells can be fetched early.
    cells: Vec<Cell>,
    used: usize,
    hasher: foldhash::fast::RandomState,
    reward_range: (f64, f64),
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
struct Cell {
    key: Key,
    /// How many cells came before it, plus [`VARIED`] once two rewards have differed.
    rank: u32,
    count: f64,
    /// The one reward so far, which thus stays exact, or the sum of those that varied.
    reward: f64,
}

const VARIED: u32 = 1 << 31;

/// The state, the action, and the next state with a last bit for terminating.
type Key = [u32; 3];

fn key(seen: &Experience) -> Key {
    [seen.state, seen.action, seen.next << 1 | u32::from(seen.terminated)]
}

#[derive(Serialize, Deserialize)]
struct Stored {
    transitions: Vec<(Experience, f64)>,
    reward_range: (f64, f64),
}

impl From<Counts> for Stored {
    fn from(counts: Counts) -> Self {
        Self { transitions: counts.transitions(), reward_range: counts.reward_range }
    }
}

impl TryFrom<Stored> for Counts {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self> {
        let mut counts = Self::new();
        counts.add_all(&stored.transitions)?;
        if !(stored.reward_range.0.is_finite() && stored.reward_range.1.is_finite()) {
            return Err(Error::Malformed("the range of the rewards must be finite"));
        }
        counts.widen(stored.reward_range);
        Ok(counts)
    }
}

impl Counts {
    /// No transitions yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Counts a transition `weight` times. The weight may be any finite number from 0 up.
    pub fn add(&mut self, seen: Experience, weight: f64) -> Result<()> {
        self.add_all(&[(seen, weight)])
    }

    /// Counts many transitions, which is several times quicker than one by one.
    pub fn add_all(&mut self, all: &[(Experience, f64)]) -> Result<()> {
        for run in all.chunks(32) {
            if 10 * (self.used + run.len()) > 7 * self.cells.len() {
                self.grow()?;
            }
            let mut slots = [0; 32];
            for (slot, (seen, _)) in slots.iter_mut().zip(run) {
                *slot = self.slot(key(seen));
                prefetch(&self.cells, *slot);
                prefetch(&self.cells, *slot + 2);
            }
            for (&(seen, weight), &slot) in run.iter().zip(&slots) {
                let last = seen.state.max(seen.next) as usize;
                if !(seen.reward.is_finite() && (0.0..=f64::MAX).contains(&weight) && last < MAX_INDEX) {
                    Error::unless_within("states", last + 1, MAX_INDEX)?;
                    let fault = if seen.reward.is_finite() {
                        Fault::Interest(weight)
                    } else {
                        Fault::Reward(seen.reward)
                    };
                    return Err(fault.at_pair(seen.state as usize, seen.action as usize));
                } else if weight > 0.0 {
                    let slot = self.find(key(&seen), slot);
                    let cell = &mut self.cells[slot];
                    if cell.count == 0.0 {
                        (cell.key, cell.rank, cell.reward) = (key(&seen), self.used as u32, seen.reward);
                        self.used += 1;
                    }
                    let (was_varied, is_same) = (cell.rank >= VARIED, seen.reward == cell.reward);
                    let total = select_unpredictable(was_varied, 1.0, cell.count) * cell.reward
                        + weight * seen.reward;
                    cell.reward = select_unpredictable(is_same & !was_varied, seen.reward, total);
                    (cell.count, cell.rank) =
                        (cell.count + weight, cell.rank | (u32::from(!is_same) * VARIED));
                    self.widen((seen.reward, seen.reward));
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn slot(&self, [state, action, arrival]: Key) -> usize {
        self.hasher.hash_one((state, action, arrival)) as usize & (self.cells.len() - 1)
    }

    /// The slot that has a key, or else the first free one, from `slot` on.
    #[inline(always)]
    fn find(&self, key: Key, mut slot: usize) -> usize {
        while (self.cells[slot].key != key) & (self.cells[slot].count != 0.0) {
            slot = (slot + 1) & (self.cells.len() - 1);
        }
        slot
    }

    fn grow(&mut self) -> Result<()> {
        Error::unless_within("distinct transitions", self.used, MAX_INDEX)?;
        let larger = vec![Cell::default(); (2 * self.cells.len()).max(64)];
        for cell in std::mem::replace(&mut self.cells, larger).into_iter().filter(|cell| cell.count != 0.0) {
            let slot = self.find(cell.key, self.slot(cell.key));
            self.cells[slot] = cell;
        }
        Ok(())
    }

    #[inline(always)]
    fn widen(&mut self, (low, high): (f64, f64)) {
        self.reward_range = (sum::lesser(low, self.reward_range.0), sum::greater(high, self.reward_range.1));
    }

    /// Adds other counts to these.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.widen(other.reward_range);
        self.add_all(&other.transitions())
    }

    /// Each distinct transition with its mean reward and its count, in order of first appearance.
    pub fn transitions(&self) -> Vec<(Experience, f64)> {
        let mut all = vec![(Experience::default(), 0.0); self.used];
        for &Cell { key: [state, action, arrival], rank, count, reward } in
            self.cells.iter().filter(|cell| cell.count != 0.0)
        {
            let reward = if rank >= VARIED { reward / count } else { reward };
            all[(rank % VARIED) as usize] = (
                Experience { state, action, next: arrival >> 1, reward, terminated: arrival & 1 == 1 },
                count,
            );
        }
        all
    }

    /// The lowest and the highest of the logged rewards and 0.
    pub fn reward_range(&self) -> (f64, f64) {
        self.reward_range
    }

    /// The model of these counts over `states` states.
    pub fn estimate(&self, states: usize, estimator: &Estimator) -> Result<Learned> {
        estimator.estimate(states, self.transitions(), self.reward_range().0)
    }
}
