//! The state distribution, propagated forward.

use mdp_core::engine::{Bellman, sum};
use mdp_core::{Bounded, Distribution, Error, Policy, Result, Schedule, Task};

use crate::Horizon;

/// Where the process is at one stage.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Occupancy<'a> {
    /// t.
    pub stage: usize,
    /// d_t(s), which is not discounted.
    pub states: &'a [f64],
    /// d_t(s) weighted by the discounts met on the way.
    pub discounted: &'a [f64],
    /// The mass that has met γ = 0 and is in no state: 1 − Σ d_t.
    pub terminated: f64,
    /// π_t.
    pub policy: &'a Policy,
}

impl Horizon<'_> {
    /// Propagates `start` forward, shows `visit` each of d_0 … d_{H−1}, and returns J_H.
    pub fn rollout(
        &self,
        policy: impl Into<Schedule>,
        start: &Distribution,
        mut visit: impl FnMut(Occupancy),
    ) -> Result<Bounded> {
        let (schedule, tolerance) = (policy.into(), self.checked_tolerance()?);
        schedule.check_covers(self.steps)?;
        if self.targets.is_some() {
            return Err(Error::Malformed("a rollout follows rewards, and takes no targets"));
        }
        let last_values = self.last_values()?;
        Error::unless_length("the start distribution", start.probabilities().len(), last_values.len())?;
        let mut flow = Flow::new(start);
        let mut largest_reward = sum::largest(&last_values);
        let usual = Operators::new(self.task);
        let usual = usual.lowered();
        for run in self.runs(Some(&schedule)) {
            let (task, policy) = (self.task_of(&run)?, run.policy.expect("the schedule covers every stage"));
            let own = run.changed.then(|| Operators::new(&task));
            let own = own.as_ref().map(Operators::lowered);
            let (earning, surviving) = own.as_ref().unwrap_or(&usual);
            let (earning, surviving) =
                (earning.under(policy), surviving.as_ref().map(|bellman| bellman.under(policy)));
            let (earning_back, surviving_back) =
                (earning.rows().transposed(), surviving.as_ref().map(|b| b.rows().transposed()));
            if surviving.is_some() && flow.undiscounted.is_none() {
                flow.undiscounted = Some(flow.discounted.clone());
            }
            for stage in run.stages {
                self.watch.count("stages", stage, self.steps)?;
                let states = flow.undiscounted.as_ref().unwrap_or(&flow.discounted);
                visit(Occupancy {
                    stage,
                    states,
                    discounted: &flow.discounted,
                    terminated: flow.terminated.get(),
                    policy,
                });
                let leaking = surviving.as_ref().unwrap_or(&earning);
                flow.terminated.add(sum::by(states.len(), |state| states[state] * leaking.leak(state)));
                flow.earn(earning.rewards(), earning.reward_errors(), earning.slack());
                earning_back.multiply(&flow.discounted, &mut flow.spare);
                std::mem::swap(&mut flow.discounted, &mut flow.spare);
                flow.share += earning.slack() + earning_back.rounding();
                if let Some(undiscounted) = &mut flow.undiscounted {
                    surviving_back.as_ref().unwrap_or(&earning_back).multiply(undiscounted, &mut flow.spare);
                    std::mem::swap(undiscounted, &mut flow.spare);
                }
            }
            largest_reward = largest_reward.max(task.largest_reward());
        }
        flow.earn(&last_values, &[], 0.0);
        let (value, bound) = (flow.earned.get(), 1.01 * flow.error);
        if !(value.is_finite() && bound.is_finite()) {
            return Err(Error::Overflow);
        }
        let tolerance = tolerance.allowed(value, largest_reward.max(value.abs()).max(flow.size));
        if bound <= tolerance {
            Ok(Bounded { value, error_bound: bound })
        } else {
            Err(Error::NotCertified { bound, tolerance })
        }
    }

    /// All of d_0 … d_{H−1}.
    pub fn occupancies(&self, policy: impl Into<Schedule>, start: &Distribution) -> Result<Vec<Vec<f64>>> {
        Error::unless_within(
            "cells in the table of steps × states",
            self.steps.saturating_mul(start.probabilities().len().max(8)),
            crate::MAX_TABLE,
        )?;
        let mut all = Vec::new();
        self.rollout(policy, start, |occupancy| all.push(occupancy.states.to_vec()))?;
        Ok(all)
    }
}

/// A task, and the same with every positive γ raised to 1 if that differs.
struct Operators(Task, Option<Task>);

impl Operators {
    fn new(task: &Task) -> Self {
        Self(task.clone(), task.check_undiscounted().is_err().then(|| task.undiscounted()))
    }

    fn lowered(&self) -> (Bellman<'_>, Option<Bellman<'_>>) {
        (Bellman::of(&self.0), self.1.as_ref().map(Bellman::of))
    }
}

struct Flow {
    /// The occupancy, weighted by the discounts met on the way.
    discounted: Vec<f64>,
    /// The plain occupancy, once it differs.
    undiscounted: Option<Vec<f64>>,
    spare: Vec<f64>,
    /// The relative error of each entry of `discounted`. Nothing cancels, so it only adds up.
    share: f64,
    terminated: sum::Compensated,
    earned: sum::Compensated,
    /// The return if every reward were positive.
    size: f64,
    error: f64,
}

impl Flow {
    fn new(start: &Distribution) -> Self {
        let discounted = start.probabilities().to_vec();
        let (spare, share) = (discounted.clone(), sum::NEARLY_ONE + sum::error(usize::MAX));
        let (terminated, earned) = Default::default();
        Self { discounted, undiscounted: None, spare, share, terminated, earned, size: 0.0, error: 0.0 }
    }

    fn earn(&mut self, rewards: &[f64], reward_errors: &[f64], slack: f64) {
        let d = &self.discounted[..rewards.len()];
        let size = sum::by(d.len(), |state| d[state] * rewards[state].abs());
        self.earned.add(sum::by(d.len(), |state| d[state] * rewards[state]));
        self.size += size;
        self.error += (self.share + slack + 2.0 * sum::error(d.len())) * size;
        self.error += sum::by(reward_errors.len(), |state| d[state] * reward_errors[state]);
    }
}
