//! What a log of transitions adds up to, and the model that it suggests.

use serde::{Deserialize, Serialize};

use crate::{Discount, DraftWriter, Dynamics, Error, Fault, MAX_INDEX, Result, Signal, Task};

/// The most outcomes that smoothing may add.
const MAX_SMOOTHED: usize = 200_000_000;

/// One logged transition.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
    cells: foldhash::HashMap<(u64, u32), Cell>,
    reward_range: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug)]
struct Cell {
    count: f64,
    /// The first reward, and the sum of the others' excess over it, so that a constant reward stays exact.
    first_reward: f64,
    excess: f64,
    /// How many cells came before it.
    rank: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    transitions: Vec<(Experience, f64)>,
    reward_range: Option<(f64, f64)>,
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
        stored.transitions.into_iter().try_for_each(|(seen, count)| counts.add(seen, count))?;
        counts.widen(stored.reward_range.filter(|(low, high)| low.is_finite() && high.is_finite()));
        Ok(counts)
    }
}

impl Counts {
    /// No transitions yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Counts a transition `weight` times. The weight may be any finite number from 0 up.
    #[inline]
    pub fn add(&mut self, seen: Experience, weight: f64) -> Result<()> {
        let Experience { state, action, next, reward, terminated } = seen;
        if !reward.is_finite() || !(0.0..=f64::MAX).contains(&weight) {
            return Err(if reward.is_finite() { Fault::Interest(weight) } else { Fault::Reward(reward) }
                .at_pair(state as usize, action as usize));
        }
        Error::unless_within("states", state.max(next) as usize + 1, MAX_INDEX)?;
        if weight > 0.0 {
            let (key, rank) = (
                (u64::from(state) << 32 | u64::from(action), next << 1 | u32::from(terminated)),
                self.cells.len() as u32,
            );
            let cell =
                self.cells.entry(key).or_insert(Cell { count: 0.0, first_reward: reward, excess: 0.0, rank });
            (cell.count, cell.excess) =
                (cell.count + weight, cell.excess + weight * (reward - cell.first_reward));
            self.widen(Some((reward, reward)));
        }
        Ok(())
    }

    #[inline]
    fn widen(&mut self, range: Option<(f64, f64)>) {
        self.reward_range =
            self.reward_range.into_iter().chain(range).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }

    /// Adds other counts to these.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.widen(other.reward_range);
        other.transitions().into_iter().try_for_each(|(seen, count)| self.add(seen, count))
    }

    /// Each distinct transition with its mean reward and its count, in order of first appearance.
    pub fn transitions(&self) -> Vec<(Experience, f64)> {
        let mut all = vec![
            (Experience { state: 0, action: 0, next: 0, reward: 0.0, terminated: false }, 0.0);
            self.cells.len()
        ];
        for (&(pair, arrival), cell) in &self.cells {
            let reward = cell.first_reward + cell.excess / cell.count;
            all[cell.rank as usize] = (
                Experience {
                    state: (pair >> 32) as u32,
                    action: pair as u32,
                    next: arrival >> 1,
                    reward,
                    terminated: arrival & 1 == 1,
                },
                cell.count,
            );
        }
        all
    }

    /// The lowest and the highest of the logged rewards and 0.
    pub fn reward_range(&self) -> (f64, f64) {
        self.reward_range.map_or((0.0, 0.0), |(low, high)| (low.min(0.0), high.max(0.0)))
    }

    /// The model of these counts over `states` states.
    pub fn estimate(&self, states: usize, estimator: &Estimator) -> Result<Learned> {
        estimator.estimate(states, self.transitions(), self.reward_range().0)
    }
}

/// Which outcomes a Dirichlet prior gives weight to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Support {
    /// Every next state of the log, each as it was entered there: terminating, not terminating or both.
    #[default]
    Everywhere,
    /// Those that followed the same state, under any action.
    SameState,
}

/// How counts become a model. By default it is the model of maximum likelihood.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Estimator {
    /// A pair seen fewer times than this is not an action of the model.
    pub min_count: f64,
    /// The count that a Dirichlet prior adds to each outcome in its support. It earns its pair's mean reward.
    pub smoothing: f64,
    /// Where the prior has weight.
    pub support: Support,
    /// Whether a state that the log never leaves is terminal, and not unexplored.
    pub terminal_dead_ends: bool,
    /// The action of an unexplored state.
    pub resting_action: usize,
}

/// A model learned from [`Counts`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Learned {
    /// The mean rewards, with γ = 0 where an outcome terminated and 1 elsewhere.
    pub task: Task,
    /// How often each outcome was seen.
    pub counts: Signal,
    /// The states where the process went on but no action is known. Each has one action, which stays there and earns
    /// the lowest of the logged rewards and 0, so that no plan is drawn to what it has not seen.
    pub unexplored: Vec<usize>,
    /// Those of them that the log never leaves at all.
    pub dead_ends: Vec<usize>,
}

impl Estimator {
    /// Maximum likelihood, with `resting_action` as the action of an unexplored state.
    pub fn new(resting_action: usize) -> Self {
        Self {
            min_count: 0.0,
            smoothing: 0.0,
            support: Support::default(),
            terminal_dead_ends: false,
            resting_action,
        }
    }

    /// The model of distinct transitions with their counts, as [`Counts::transitions`] gives them. `lowest_reward` is
    /// what an unexplored state earns.
    pub fn estimate(
        &self,
        states: usize,
        seen: Vec<(Experience, f64)>,
        lowest_reward: f64,
    ) -> Result<Learned> {
        for (name, value) in [("the least count", self.min_count), ("the smoothing", self.smoothing)] {
            if !(0.0..=f64::MAX).contains(&value) {
                return Err(Error::Parameter { name, value, range: "finite and not negative" });
            }
        }
        let column =
            |field: fn(&Experience) -> u32| seen.iter().map(|(seen, _)| field(seen)).collect::<Vec<u32>>();
        let (grouped, order) = crate::Draft::from_columns(
            states,
            &column(|seen| seen.state),
            &column(|seen| seen.action),
            column(|seen| seen.next),
            vec![0.0; seen.len()],
        )?;
        let (seen, actions) = (order.apply(seen), &grouped.actions);
        seen.iter().try_for_each(|(seen, _)| Error::unless_state(seen.next as usize, states))?;
        let ends = |seen: &Experience| {
            seen.terminated || (self.terminal_dead_ends && actions.is_terminal(seen.next as usize))
        };
        let mut continues = vec![false; states];
        seen.iter()
            .filter(|(seen, _)| !ends(seen))
            .for_each(|(seen, _)| continues[seen.next as usize] = true);
        let arrivals = |seen: &[(Experience, f64)]| {
            let mut arrivals: Vec<(u32, bool)> = seen
                .iter()
                .take(if self.smoothing > 0.0 { usize::MAX } else { 0 })
                .map(|(seen, _)| (seen.next, ends(seen)))
                .collect();
            arrivals.sort_unstable();
            arrivals.dedup();
            arrivals
        };
        let mut prior = if self.support == Support::Everywhere { arrivals(&seen) } else { Vec::new() };
        Error::unless_within(
            "outcomes with smoothing",
            prior.len().saturating_mul(actions.pair_count()),
            MAX_SMOOTHED,
        )?;

        let (mut writer, mut unexplored, mut row) = (DraftWriter::default(), Vec::new(), Vec::new());
        let (mut reward, mut gamma, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        for state in 0..states {
            let (pairs, written) = (actions.pairs(state), counts.len());
            if self.support == Support::SameState {
                prior = arrivals(&seen[grouped.first_outcome[pairs.start]..grouped.first_outcome[pairs.end]]);
            }
            for pair in pairs.clone() {
                let own = &seen[grouped.outcomes(pair)];
                let total: f64 = own.iter().map(|(_, count)| count).sum();
                if total < self.min_count {
                    continue;
                }
                row.clear();
                row.extend(own.iter().map(|(seen, count)| ((seen.next, ends(seen)), *count, seen.reward)));
                let mean = if prior.is_empty() {
                    0.0
                } else {
                    own.iter().map(|(seen, count)| seen.reward * (count / total)).sum()
                };
                row.extend(prior.iter().map(|&arrival| (arrival, 0.0, mean)));
                row.sort_by_key(|outcome| outcome.0);
                row.dedup_by(|later, earlier| later.0 == earlier.0 && later.1 == 0.0);
                let total = total + self.smoothing * row.len() as f64;
                writer.pair(
                    actions.action(pair),
                    row.iter()
                        .map(|&((next, _), count, _)| (next as usize, (count + self.smoothing) / total)),
                )?;
                for &((_, ends), count, earned) in &row {
                    reward.push(earned);
                    gamma.push(f64::from(!ends));
                    counts.push(count);
                }
            }
            if counts.len() == written && (continues[state] || !pairs.is_empty()) {
                writer.pair(self.resting_action, [(state, 1.0)])?;
                [(&mut reward, lowest_reward), (&mut gamma, 1.0), (&mut counts, 0.0)]
                    .into_iter()
                    .for_each(|(column, value)| column.push(value));
                unexplored.push(state);
            }
            writer.end_state();
        }
        let dynamics: Dynamics = writer.finish()?.build()?;
        let task = Task::new(&dynamics)
            .with_reward(Signal::per_outcome(reward))
            .with_discount(Discount::new(Signal::per_outcome(gamma)))
            .build()?;
        let dead_ends = unexplored.iter().copied().filter(|&state| actions.is_terminal(state)).collect();
        Ok(Learned { task, counts: Signal::per_outcome(counts), unexplored, dead_ends })
    }
}
