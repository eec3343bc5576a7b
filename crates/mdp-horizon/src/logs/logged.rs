//! The model of a log, with a stand-in for every pair that a policy may take and the log lacks.

use mdp_core::engine::Bellman;
use mdp_core::{
    ActionSets, Counts, Discount, DraftWriter, Estimator, Learned, Policy, Result, Schedule, Signal, Task,
};

/// The action of a state in which none is known.
pub(super) const NO_ACTION: usize = mdp_core::MAX_INDEX - 1;

/// What stands in for a pair that the log lacks.
#[derive(Clone, Copy)]
pub(super) enum Unseen {
    /// It and every later step earn this.
    Earns(f64),
    /// It does what the state's logged actions do on average, or where there are none, earns the lowest reward.
    LikeTheRest,
}

/// The log's model over some action sets, with one more state for having left the data.
pub(super) struct Logged {
    pub(super) task: Task,
    /// How often each pair was seen.
    pub(super) counts: Vec<f64>,
}

/// A log's maximum-likelihood model.
pub(super) struct Fitted {
    pub(super) learned: Learned,
    /// How often each of its pairs was seen.
    pub(super) counts: Vec<f64>,
    pub(super) reward_range: (f64, f64),
}

impl Fitted {
    pub(super) fn new(counts: &Counts, states: usize) -> Result<Self> {
        let learned = counts.estimate(states, &Estimator::new(NO_ACTION))?;
        Ok(Self {
            counts: learned.counts.pair_sums(learned.task.dynamics()),
            learned,
            reward_range: counts.reward_range(),
        })
    }

    pub(super) fn actions(&self) -> &ActionSets {
        self.learned.task.dynamics().actions()
    }

    /// The share of each pair in its state's logged steps.
    pub(super) fn behavior(&self) -> Result<Policy> {
        let share = |state| {
            let own = &self.counts[self.actions().pairs(state)];
            let total: f64 = own.iter().sum();
            own.iter().map(move |count| if total > 0.0 { count / total } else { 1.0 })
        };
        Policy::from_probabilities(
            self.actions(),
            (0..self.actions().state_count()).flat_map(share).collect(),
        )
    }

    /// The model with the pairs of `actions`. A state without any gets one that the log lacks.
    pub(super) fn over(&self, actions: &ActionSets, unseen: Unseen) -> Result<Logged> {
        let (task, off) = (&self.learned.task, actions.state_count());
        let (mut writer, mut signals, mut counts) = (DraftWriter::default(), Vec::new(), Vec::new());
        for state in 0..=off {
            let (own, logged) =
                if state < off { (actions.pairs(state), self.actions().pairs(state)) } else { (0..0, 0..0) };
            let total: f64 = self.counts[logged.clone()].iter().sum();
            for action in
                own.clone().map(|pair| actions.action(pair)).chain(own.is_empty().then_some(NO_ACTION))
            {
                let found = (total > 0.0).then(|| self.actions().find(state, action)).flatten();
                let (pairs, seen) = match (found, unseen) {
                    (Some(pair), _) => (pair..pair + 1, self.counts[pair]),
                    (None, Unseen::LikeTheRest) if total > 0.0 => (logged.clone(), total),
                    _ => (0..0, 0.0),
                };
                let outcomes = pairs.flat_map(|pair| task.dynamics().transitions_of(state, pair));
                let mut row: Vec<_> = outcomes
                    .map(|t| {
                        (
                            t.next,
                            self.learned.counts.at(t) / seen,
                            task.reward().at(t),
                            task.discount().signal().at(t),
                        )
                    })
                    .collect();
                if row.is_empty() {
                    row.push((
                        off,
                        1.0,
                        if let Unseen::Earns(reward) = unseen { reward } else { self.reward_range.0 },
                        1.0,
                    ));
                }
                row.sort_by_key(|outcome| outcome.0);
                writer.pair(action, row.iter().map(|outcome| (outcome.0, outcome.1)))?;
                signals.extend(row.iter().map(|outcome| (outcome.2, outcome.3)));
                counts.push(found.map_or(0.0, |pair| self.counts[pair]));
            }
            writer.end_state();
        }
        let (reward, gamma) = signals.into_iter().unzip();
        let task = Task::new(&writer.finish()?.build()?)
            .with_reward(Signal::per_outcome(reward))
            .with_discount(Discount::new(Signal::per_outcome(gamma)));
        Ok(Logged { task: task.build()?, counts })
    }
}

impl Logged {
    pub(super) fn actions(&self) -> &ActionSets {
        self.task.dynamics().actions()
    }

    /// The values of a schedule over these action sets at each of the stages 0 … `steps`.
    pub(super) fn values(&self, schedule: &Schedule, steps: usize) -> Result<Vec<Vec<f64>>> {
        let (bellman, states) = (Bellman::of(&self.task), self.actions().state_count());
        mdp_core::Error::unless_within(
            "cells in the table of steps × states",
            steps.saturating_mul(states.max(8)),
            crate::MAX_TABLE / 4,
        )?;
        let mut stages = vec![vec![0.0; states]];
        for policy in (0..steps).rev().filter_map(|stage| schedule.stage(stage)) {
            let q = bellman.action_values(&stages[stages.len() - 1]);
            stages.push(
                (0..states)
                    .map(|state| policy.choices(state).map(|(pair, share)| share * q[pair]).sum())
                    .collect(),
            );
        }
        stages.reverse();
        Ok(stages)
    }
}
