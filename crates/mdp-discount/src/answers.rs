//! What the solvers return.

use std::ops::Deref;

use mdp_core::{ActionValues, Policy, Result, Sense, Task, Values};

use crate::Objective;

/// A policy's values. It dereferences to [`Values`].
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub(crate) values: Values,
    pub(crate) task: Task,
    pub(crate) objective: Objective,
    pub(crate) sense: Sense,
}

impl Evaluation {
    /// The value of taking each action once and following the policy after it.
    pub fn action_values(&self) -> Result<ActionValues> {
        let mut bellman = self.objective.lower(&self.task)?;
        if let Objective::Until(targets) = &self.objective {
            let mut rewards = bellman.map_pairs(|_, pair| {
                if bellman.leak(pair) > 0.0 { f64::INFINITY } else { bellman.rewards()[pair] }
            });
            targets.iter().for_each(|&state| rewards[bellman.pairs(state)].fill(0.0));
            let errors = bellman.reward_errors().to_vec();
            bellman = bellman.with_rewards(rewards, errors);
        }
        Ok(ActionValues::new(self.task.dynamics().actions(), &bellman, self.sense, self.values(), |state| {
            self.error(state)
        }))
    }

    /// The values alone, which no longer keep the task in memory.
    pub fn into_values(self) -> Values {
        self.values
    }
}

impl Deref for Evaluation {
    type Target = Values;

    fn deref(&self) -> &Values {
        &self.values
    }
}

/// The optimal values, and a policy that attains them. It dereferences to [`Evaluation`].
///
/// The error bound holds against both the exact optimum and the exact value of the policy, which also attains
/// every infinite value. The first listed action wins a tie, unless the policy would then miss the values.
#[derive(Clone, Debug)]
pub struct Solution {
    pub(crate) evaluation: Evaluation,
    pub(crate) policy: Policy,
}

impl Solution {
    /// The policy, which is deterministic.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The action of a state, unless it is terminal.
    pub fn action(&self, state: usize) -> Option<usize> {
        self.policy.action(state)
    }
}

impl Deref for Solution {
    type Target = Evaluation;

    fn deref(&self) -> &Evaluation {
        &self.evaluation
    }
}
