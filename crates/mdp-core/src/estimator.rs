//! The model that counts suggest.

use crate::{Discount, DraftWriter, Dynamics, Error, Experience, Result, Signal, Task};

/// The most outcomes that smoothing may add.
const MAX_SMOOTHED: usize = 200_000_000;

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

/// A model learned from [`Counts`](crate::Counts).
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

    /// The model of distinct transitions with their counts, as [`Counts::transitions`](crate::Counts::transitions) gives them. `lowest_reward` is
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
        for (state, continues) in continues.into_iter().enumerate() {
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
            if counts.len() == written && (continues || !pairs.is_empty()) {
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
