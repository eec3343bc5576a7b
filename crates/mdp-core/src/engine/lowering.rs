//! From a task to its Bellman operator.

use std::borrow::Cow;

use super::kernel::AHEAD;
use super::parallel::{self, Ragged};
use super::{Bellman, Rows, prefetch, sum, vectorized};
use crate::signal::Along;
use crate::{Dynamics, Error, Policy, Result, Signal, Task};

impl<'a> Bellman<'a> {
    /// The operator of a task. A constant γ and a reward per pair are borrowed, not copied.
    pub fn of(task: &'a Task) -> Self {
        let dynamics = task.dynamics();
        let (rows, leak) = match task.discount().signal() {
            &Signal::Constant(gamma) if !dynamics.has_terminal_states() => {
                (Rows::of_matrix(dynamics, gamma), vec![1.0 - gamma])
            }
            _ => discounted(task, &[]),
        };
        Self::assemble(task, rows, leak, mean_rewards(task))
    }

    /// [`of`](Self::of) for optimising, which stores equal rows once where many are. No policy can be applied to it.
    pub fn for_control(task: &'a Task) -> Self {
        match super::repeats::shared(task) {
            Some((rows, leak)) => Self::assemble(task, rows, leak, mean_rewards(task)),
            None => Self::of(task),
        }
    }

    /// The probabilities of all of each state's outcomes, as one row per state.
    pub fn of_outcomes(dynamics: &'a Dynamics) -> Rows<'a> {
        let outcomes = dynamics.outcomes();
        let rows = if outcomes.rescaled {
            Rows::of_outcomes(dynamics, dynamics.transitions().map(|t| t.probability).collect::<Vec<_>>())
        } else {
            Rows::of_outcomes(dynamics, outcomes.probability)
        };
        rows.regrouped(
            dynamics.actions().first_pair().iter().map(|&pair| outcomes.first[pair as usize]).collect(),
        )
    }

    /// r_π, the largest error that cancellation may have left in it, and its slack, without any weights being made.
    pub fn policy_rewards(task: &Task, policy: &Policy) -> (Vec<f64>, f64, f64) {
        let (rewards, errors) = mean_rewards(task);
        let slack = slack(task) + policy.slack() + 3.0 * sum::ROUNDING;
        let mut worst = 0.0_f64;
        let mean = |state| {
            let (mut total, mut error) = (sum::Compensated::default(), 0.0);
            for (pair, share) in policy.choices(state) {
                total.add(share * rewards[pair]);
                error += share * (slack * rewards[pair].abs() + errors.get(pair).unwrap_or(&0.0));
            }
            worst = worst.max(1.01 * error);
            total.get()
        };
        let means = (0..task.dynamics().state_count()).map(mean).collect();
        (means, worst, slack)
    }

    /// The operator whose values are the chances of reaching `targets`.
    pub fn reaching(task: &'a Task, targets: &[usize]) -> Result<Self> {
        Self::stopping(task, targets, (vec![0.0; task.dynamics().pair_count()].into(), Vec::new()), 1.0)
    }

    /// The operator that earns the task's rewards until `targets`. A leak at any other state misses them.
    pub fn until(task: &'a Task, targets: &[usize]) -> Result<Self> {
        Self::stopping(task, targets, mean_rewards(task), 0.0)
    }

    fn stopping(
        task: &'a Task,
        targets: &[usize],
        rewards: (Cow<'a, [f64]>, Vec<f64>),
        prize: f64,
    ) -> Result<Self> {
        task.check_undiscounted()?;
        let mut is_target = vec![false; task.dynamics().state_count()];
        for &state in targets {
            Error::unless_state(state, is_target.len())?;
            is_target[state] = true;
        }
        let dynamics = task.dynamics();
        let (rows, leak) =
            if *task.discount().signal() == Signal::Constant(1.0) && !dynamics.has_terminal_states() {
                let (mut rows, mut leak) = (Rows::of_matrix(dynamics, 1.0), vec![0.0; dynamics.pair_count()]);
                for pairs in targets.iter().map(|&state| dynamics.actions().pairs(state)) {
                    rows.clear(pairs.clone());
                    leak[pairs].fill(1.0);
                }
                (rows, leak)
            } else {
                discounted(task, &is_target)
            };
        let mut this = Self::assemble(task, rows, leak, rewards);
        for &state in targets {
            let pairs = this.pairs(state);
            this.reward.to_mut()[pairs.clone()].fill(prize);
            if let Some(errors) = this.reward_error.to_mut().get_mut(pairs) {
                errors.fill(0.0);
            }
        }
        Ok(this)
    }

    fn assemble(
        task: &'a Task,
        rows: Rows<'a>,
        leak: Vec<f64>,
        (reward, reward_error): (Cow<'a, [f64]>, Vec<f64>),
    ) -> Self {
        let (dynamics, actions) = (task.dynamics(), task.dynamics().actions());
        let first_pair = actions.first_pair().into();
        let this = Self {
            first_pair,
            rows,
            reward,
            reward_error: reward_error.into(),
            leak: leak.into(),
            slack: slack(task),
            amplifies: task.largest_gamma() > 1.0,
        };
        if !dynamics.has_terminal_states() {
            return this;
        }
        let mut first_pair = vec![0];
        first_pair.extend((0..actions.state_count()).map(|state| actions.pairs(state).len().max(1) as u32));
        parallel::accumulate(&mut first_pair);
        let padded = |values: &[f64], at_terminal: f64| -> Cow<[f64]> {
            let of = |state| {
                if actions.is_terminal(state) {
                    std::slice::from_ref(&at_terminal)
                } else {
                    &values[actions.pairs(state)]
                }
            };
            (0..actions.state_count()).flat_map(of).copied().collect()
        };
        let starts = (0..actions.state_count()).flat_map(|state| {
            let pairs = actions.pairs(state);
            pairs.start..pairs.end.max(pairs.start + 1)
        });
        let first = starts.chain([actions.pair_count()]).map(|pair| this.rows.entries_before(pair)).collect();
        Self {
            first_pair: first_pair.into(),
            reward: padded(&this.reward, 0.0),
            reward_error: if this.reward_error.is_empty() {
                Cow::default()
            } else {
                padded(&this.reward_error, 0.0)
            },
            leak: padded(&this.leak, 1.0),
            rows: this.rows.regrouped(first),
            slack: this.slack,
            amplifies: this.amplifies,
        }
    }
}

fn slack(task: &Task) -> f64 {
    task.dynamics().slack() + sum::error(task.dynamics().longest_row()) + 2.0 * sum::ROUNDING
}

/// The weights and leaks. A transition into a target is never cut off, and nothing leaves a target.
fn discounted<'a>(task: &'a Task, is_target: &[bool]) -> (Rows<'a>, Vec<f64>) {
    let (dynamics, discount) = (task.dynamics(), task.discount().signal());
    let (actions, outcomes) = (dynamics.actions(), dynamics.outcomes());
    let (mut weight, mut leak) = (vec![0.0; dynamics.outcome_count()], vec![1.0; dynamics.pair_count()]);
    let pairs_before = |state: usize| actions.first_pair()[state] as usize;
    let outcomes_before = |state: usize| outcomes.first[pairs_before(state)];
    let target = |state: usize| is_target.get(state) == Some(&true);
    let has_exceptions = dynamics.has_terminal_states() || !is_target.is_empty();
    let output = (Ragged::new(&mut weight, &outcomes_before), Ragged::new(&mut leak, &pairs_before));
    parallel::for_each(
        0..dynamics.state_count(),
        outcomes_before,
        output,
        |states, (mut weights, mut leaks)| {
            let mut gathered = Vec::new();
            vectorized(
                #[inline(always)]
                || {
                    for state in states.filter(|&state| !target(state)) {
                        for (pair, leak) in actions.pairs(state).zip(leaks.row(state)) {
                            let range = outcomes.of(pair);
                            let gamma = match discount.along(state, pair, range.clone()) {
                                Along::Listed(gamma) if !has_exceptions => gamma,
                                given => {
                                    gathered.clear();
                                    gathered.extend(outcomes.next[range.clone()].iter().enumerate().map(
                                        |(i, &next)| match next as usize {
                                            next if has_exceptions && target(next) => 1.0,
                                            next if has_exceptions && actions.is_terminal(next) => 0.0,
                                            _ => given.get(i, next),
                                        },
                                    ));
                                    &gathered
                                }
                            };
                            *leak = weigh(
                                &outcomes.probability[range.clone()],
                                outcomes.mass(pair),
                                gamma,
                                weights.at(range),
                            );
                        }
                    }
                },
            );
        },
    );
    (Rows::of_outcomes(dynamics, weight), leak)
}

/// Fills in Pr · γ for one pair, and returns its leak.
#[inline(always)]
pub(super) fn weigh(probability: &[f64], mass: f64, gamma: &[f64], weight: &mut [f64]) -> f64 {
    let (gamma, weight) = (&gamma[..probability.len()], &mut weight[..probability.len()]);
    prefetch(probability, AHEAD);
    prefetch(gamma, AHEAD);
    let leak = sum::by(probability.len(), |i| {
        weight[i] = probability[i] * gamma[i];
        probability[i] * (1.0 - gamma[i])
    });
    if mass == 1.0 {
        return leak;
    }
    weight.iter_mut().for_each(|weight| *weight /= mass);
    leak / mass
}

/// Each pair's mean reward, and the error that cancellation may have left in it.
fn mean_rewards(task: &Task) -> (Cow<'_, [f64]>, Vec<f64>) {
    if let Signal::PerPair(reward) = task.reward() {
        return (reward.as_slice().into(), Vec::new());
    }
    let (dynamics, slack) = (task.dynamics(), slack(task));
    let (actions, outcomes) = (dynamics.actions(), dynamics.outcomes());
    let mean = |state: usize, pair: usize| {
        let range = outcomes.of(pair);
        let reward = task.reward().along(state, pair, range.clone());
        if let Along::Same(reward) = reward {
            return (reward, 0.0);
        }
        let (next, probability) = (&outcomes.next[range.clone()], &outcomes.probability[range]);
        let term = |i: usize| (probability[i], reward.get(i, next[i]));
        let total = sum::by(next.len(), |i| term(i).0 * term(i).1);
        let size = sum::by(next.len(), |i| term(i).0 * term(i).1.abs());
        if size != total.abs()
            && total.abs() <= slack * size
            && sum::is_exactly_zero((0..next.len()).map(term))
        {
            return (0.0, 0.0);
        }
        let mass = outcomes.mass(pair);
        (total / mass, slack * (size - total.abs()) / mass)
    };
    let (mut reward, mut error) = (vec![0.0; dynamics.pair_count()], vec![0.0; dynamics.pair_count()]);
    let pairs_before = |state: usize| actions.first_pair()[state] as usize;
    let output = (Ragged::new(&mut reward, &pairs_before), Ragged::new(&mut error, &pairs_before));
    let work = |state| outcomes.first[pairs_before(state)];
    parallel::for_each(0..dynamics.state_count(), work, output, |states, (mut rewards, mut errors)| {
        for state in states {
            for ((pair, reward), error) in actions.pairs(state).zip(rewards.row(state)).zip(errors.row(state))
            {
                (*reward, *error) = mean(state, pair);
            }
        }
    });
    (reward.into(), if sum::largest(&error) == 0.0 { Vec::new() } else { error })
}
