//! Models made from tasks, and from other models.

use mdp_core::{DraftWriter, Label, Labels, Signal, Task, Transition};

use super::Model;
use crate::Result;

/// Some labels followed by others. A new label that is taken already gets primes until it is not.
pub(crate) fn extended(labels: &Labels, more: impl IntoIterator<Item = String>) -> Result<Labels> {
    let mut all: indexmap::IndexSet<String> = labels.iter().map(|label| label.to_string()).collect();
    for mut label in more {
        while all.contains(&label) {
            label.push('\'');
        }
        all.insert(label);
    }
    Ok(Labels::new(all)?)
}

/// The labels of either list, those of the first in their places.
pub(crate) fn union(first: &Labels, second: &Labels) -> Result<Labels> {
    let new: Vec<String> =
        second.iter().filter(|&label| first.find(label).is_none()).map(|label| label.to_string()).collect();
    if new.is_empty() { Ok(first.clone()) } else { extended(first, new) }
}

/// The number that a signal has on all of some transitions, if it has just one.
pub(crate) fn common_value(
    signal: &Signal,
    transitions: impl IntoIterator<Item = Transition>,
) -> Option<f64> {
    let mut numbers = transitions.into_iter().map(|t| signal.at(t));
    numbers.next().filter(|&first| numbers.all(|other| other == first))
}

impl Model {
    /// The model that has a task's rewards and discounts as its columns.
    pub fn from_task(name: impl Into<String>, task: &Task, states: Labels, actions: Labels) -> Result<Self> {
        let mut model = Self::new(name, task.dynamics().clone(), states, actions)?;
        model.columns.rewards.insert(String::new(), task.reward().clone());
        model.columns.gamma = Some(task.discount().signal().clone());
        let interest: Vec<f64> = (0..model.states.len()).map(|state| task.interest(state)).collect();
        model.columns.interest = interest.iter().any(|&interest| interest != 1.0).then_some(interest);
        model.above_one = task.largest_gamma() > 1.0;
        Ok(model)
    }

    /// Replaces each reward by its mean over the pair's outcomes, which changes no expected value.
    pub fn average_rewards(&mut self) {
        let dynamics = &self.dynamics;
        for reward in self.columns.rewards.values_mut() {
            let mean = |(state, pair)| {
                let outcomes = dynamics.transitions_of(state, pair);
                common_value(reward, outcomes.clone())
                    .unwrap_or_else(|| outcomes.map(|t| t.probability * reward.at(t)).sum())
            };
            let pairs = (0..dynamics.state_count())
                .flat_map(|state| dynamics.actions().pairs(state).map(move |pair| (state, pair)));
            *reward = Signal::per_pair(pairs.map(mean).collect());
        }
    }

    /// A task over this model, renumbered by other labels that include all of this model's. A state that this
    /// model lacks is terminal.
    pub fn relabel(&self, task: &Task, states: &Labels, actions: &Labels) -> Result<Task> {
        if *states == *self.states && *actions == *self.actions {
            return Ok(task.clone());
        }
        let renumber = |from: &Labels, to: &Labels| {
            let find = |label: Label| {
                to.find(label)
                    .ok_or(mdp_core::Error::Malformed("a label of the model is missing from the new list"))
            };
            from.iter().map(find).collect::<Result<Vec<usize>, _>>()
        };
        let (new_state, new_action, dynamics) =
            (renumber(&self.states, states)?, renumber(&self.actions, actions)?, task.dynamics());
        let (mut writer, mut signals) = (DraftWriter::default(), Vec::new());
        for old in states.iter().map(|label| self.states.find(label)) {
            for (state, pair) in old
                .into_iter()
                .flat_map(|state| dynamics.actions().pairs(state).map(move |pair| (state, pair)))
            {
                let mut row: Vec<Transition> = dynamics.transitions_of(state, pair).collect();
                row.sort_by_key(|t| new_state[t.next]);
                writer.pair(
                    new_action[dynamics.actions().action(pair)],
                    row.iter().map(|t| (new_state[t.next], t.probability)),
                )?;
                signals.extend(row.iter().map(|&t| (task.reward().at(t), task.gamma(t))));
            }
            writer.end_state();
        }
        let (reward, gamma) = signals.into_iter().unzip();
        Ok(Task::new(&writer.finish()?.build()?)
            .with_reward(Signal::per_outcome(reward))
            .with_discount(self.discount_of(Signal::per_outcome(gamma)))
            .build()?)
    }

    /// A model with these actions and no other meaning, for reading and writing policies. Each action of a state
    /// differs from the others, so that every choice matters.
    pub(crate) fn of_actions(
        name: &str,
        states: Labels,
        actions: Labels,
        mut pairs: Vec<(usize, usize)>,
    ) -> Result<(Self, Task)> {
        pairs.sort_by_key(|&(state, _)| state);
        let (mut writer, mut pairs, mut known) =
            (DraftWriter::default(), pairs.into_iter().peekable(), vec![usize::MAX; actions.len()]);
        for state in 0..states.len() {
            while let Some((_, action)) = pairs.next_if(|pair| pair.0 == state) {
                if std::mem::replace(&mut known[action], state) != state {
                    writer.pair(action, [(state, 1.0)])?;
                }
            }
            writer.end_state();
        }
        let task = Task::new(&writer.finish()?.build()?).reward(|t| t.action as f64).build()?;
        Ok((Self::new(name, task.dynamics().clone(), states, actions)?, task))
    }
}
