//! What backward induction returns.

use std::ops::Deref;

use mdp_core::{ActionValues, Policy, Result, Schedule, Sense, Task, Values};

use crate::horizon::lower;

/// How much of each stage a [`Plan`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// The values and policy at t = 0, in the memory of a few vectors.
    FirstStage,
    /// Also the policy of every later stage.
    Policies,
    /// Also the policy and values of every later stage.
    Everything,
}

/// The values at t = 0. It dereferences to [`Values`].
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub(crate) values: Values,
    pub(crate) task: Task,
    pub(crate) targets: Option<Vec<usize>>,
    pub(crate) sense: Sense,
    /// The values at t = 1, and their error bound.
    pub(crate) second: (Vec<f64>, f64),
    /// The largest error bound of any stage.
    pub(crate) worst_error: f64,
}

impl Evaluation {
    /// The value of each action at t = 0, when the policy is followed from t = 1.
    pub fn action_values(&self) -> Result<ActionValues> {
        let bellman = lower(&self.task, self.targets.as_deref())?;
        Ok(ActionValues::new(self.task.dynamics().actions(), &bellman, self.sense, &self.second.0, |_| {
            self.second.1
        }))
    }
}

impl Deref for Evaluation {
    type Target = Values;

    fn deref(&self) -> &Values {
        &self.values
    }
}

/// The optimal values, and policies that attain them. It dereferences to the [`Evaluation`] at t = 0.
///
/// The error bound holds against both the exact optimum and the exact value of these policies. Of actions that
/// rounding cannot tell apart, the first listed is chosen.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) first: Evaluation,
    pub(crate) schedule: Schedule,
    pub(crate) later_values: Vec<Vec<f64>>,
}

impl Plan {
    /// The policies that were kept, from stage 0.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// The policy of a stage, if it was kept.
    pub fn policy(&self, stage: usize) -> Option<&Policy> {
        self.schedule.stage(stage)
    }

    /// The action at a stage, if the stage was kept and the state is not terminal.
    pub fn action(&self, stage: usize, state: usize) -> Option<usize> {
        self.policy(stage)?.action(state)
    }

    /// The values at a stage, if they were kept.
    pub fn values_at(&self, stage: usize) -> Option<&[f64]> {
        stage
            .checked_sub(1)
            .map_or(Some(self.values()), |later| self.later_values.get(later).map(Vec::as_slice))
    }

    /// A bound on the error of the values of every stage.
    pub fn error_bound_of_all_stages(&self) -> f64 {
        self.first.worst_error
    }
}

impl Deref for Plan {
    type Target = Evaluation;

    fn deref(&self) -> &Evaluation {
        &self.first
    }
}
