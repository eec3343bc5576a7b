//! Backward induction, with a running bound on the rounding error.
//!
//! If v is within e of the exact values at one stage, the computed T v is within ρe + δ at the stage before,
//! where ρ bounds the row sums and δ the rounding of one backup. The chosen actions' own values obey the same
//! recursion once δ includes the window within which actions tie.

use std::ops::Range;

use mdp_core::engine::{Backup, Bellman, Change, Signs, Window, parallel, sum};
use mdp_core::{ActionSets, Error, Policy, Result, Schedule, Tolerance, Values};

use crate::horizon::lower;
use crate::{Evaluation, Horizon, Keep};

pub(crate) struct Induction<'a> {
    horizon: &'a Horizon<'a>,
    planning: bool,
    keep: Keep,
    /// The values of the stage last computed, oriented for maximising.
    values: Vec<f64>,
    largest: f64,
    error: f64,
    worst_error: f64,
    /// A bound on each value's error as a share of itself, while that is wanted and nothing has cancelled.
    relative: Option<(f64, Signs)>,
    /// The values of the stage after `values`, and their error.
    previous: (Vec<f64>, f64),
    /// What is kept, from the last stage down.
    policies: Vec<Policy>,
    later_values: Vec<Vec<f64>>,
}

/// What the error analysis needs to know of an operator.
struct Rates {
    noise: f64,
    growth: f64,
    /// The row sum, if all rows have the same.
    common_sum: Option<f64>,
    largest_reward: f64,
    reward_error: f64,
}

impl Rates {
    fn of(bellman: &Bellman) -> Self {
        let (least, greatest) = bellman.leak_range();
        Self {
            noise: bellman.noise(),
            growth: bellman.growth(),
            common_sum: (least == greatest && !bellman.amplifies()).then_some(1.0 - least),
            largest_reward: sum::largest(bellman.rewards()),
            reward_error: sum::largest(bellman.reward_errors()),
        }
    }

    /// The rounding error of a best action's value. Rewards of actions that lose by far do not count.
    fn rounding(&self, old: f64, new: f64) -> f64 {
        self.noise * (self.largest_reward + self.growth * old).min(new + 2.0 * self.growth * old)
            + self.reward_error
    }
}

/// Values this large may overflow in the next backup.
const HUGE: f64 = f64::MAX / 4.0;

impl<'a> Induction<'a> {
    /// Evaluates `schedule`, or plans if there is none. Also returns the policies and later values that are kept.
    pub(crate) fn run(
        horizon: &'a Horizon,
        schedule: Option<&Schedule>,
        keep: Keep,
    ) -> Result<(Evaluation, Vec<Policy>, Vec<Vec<f64>>)> {
        let (tolerance, sense) = (horizon.checked_tolerance()?, horizon.sense);
        let values: Vec<f64> = horizon.last_values()?.into_iter().map(|value| sense.orient(value)).collect();
        let mut largest_reward = sum::largest(&values);
        let mut this = Self {
            horizon,
            planning: schedule.is_none(),
            keep,
            largest: largest_reward,
            error: 0.0,
            worst_error: 0.0,
            relative: matches!(tolerance, Tolerance::OfEach(_)).then(|| (0.0, Signs::of(&values))),
            previous: (Vec::new(), 0.0),
            values,
            policies: Vec::new(),
            later_values: Vec::new(),
        };
        let usual = match (schedule, horizon.targets) {
            (None, None) => Bellman::for_control(horizon.task),
            _ => lower(horizon.task, horizon.targets)?,
        };
        let usual = usual.oriented(sense);
        let mut first_task = horizon.task.clone();
        for run in horizon.runs(schedule).into_iter().rev() {
            let task = horizon.task_of(&run)?;
            let bellman =
                if run.changed { lower(&task, horizon.targets)?.oriented(sense) } else { usual.view() };
            let (passes, actions) = (run.stages.len(), task.dynamics().actions());
            parallel::inside(bellman.entry_count(), || {
                let backup = match run.policy {
                    Some(policy) => Backup::under(&bellman, policy, passes),
                    None => Backup::new(bellman.view(), passes),
                };
                this.back_through(run.stages.clone(), &backup, actions)
            })?;
            largest_reward =
                largest_reward.max(if horizon.targets.is_some() { 1.0 } else { task.largest_reward() });
            first_task = (*task).clone();
        }

        let errors = match this.relative {
            Some((share, _)) => this
                .values
                .iter()
                .map(|value| this.error.min(1.01 * share * value.abs() + Tolerance::FLOOR / 2.0))
                .collect(),
            None => vec![this.error],
        };
        let Self { mut values, previous: mut second, mut policies, mut later_values, worst_error, .. } = this;
        if sense != mdp_core::Sense::Maximize {
            let all = later_values.iter_mut().chain([&mut values, &mut second.0]);
            all.flatten().for_each(|value| *value = sense.orient(*value));
        }
        policies.reverse();
        later_values.reverse();
        let values = Values::within(tolerance, largest_reward, values, errors)?;
        let targets = horizon.targets.map(<[usize]>::to_vec);
        Ok((
            Evaluation { values, task: first_task, targets, sense, second, worst_error },
            policies,
            later_values,
        ))
    }

    fn back_through(&mut self, stages: Range<usize>, backup: &Backup, actions: &ActionSets) -> Result<()> {
        let rates = Rates::of(backup.bellman());
        self.relative =
            self.relative.map(|(share, signs)| (share, signs.or(backup.bellman().reward_signs())));
        self.relative = self.relative.filter(|(_, signs)| !signs.are_mixed() && rates.reward_error == 0.0);
        let (mut end, kept) = (stages.end, self.later_values.len());
        backup.to_own_order(&mut self.values);
        while end > stages.start {
            end -= 1;
            self.horizon.watch.count("stages", self.horizon.steps - end, self.horizon.steps)?;
            let (change, local_error) = self.step(end, backup, &rates, actions)?;
            // Stage 0 is always computed, since its action values need the stage after it.
            let skippable = stages.start.max(1).min(end)..end;
            if skippable.len() > 1 && self.skip(skippable.clone(), change, local_error, &rates)? {
                end = skippable.start;
            }
        }
        let all = self.later_values[kept..].iter_mut().chain([&mut self.values, &mut self.previous.0]);
        all.for_each(|values| backup.to_state_order(values));
        Ok(())
    }

    /// Computes one stage, and returns the change and the error that it added.
    fn step(
        &mut self,
        stage: usize,
        backup: &Backup,
        rates: &Rates,
        actions: &ActionSets,
    ) -> Result<(Change, f64)> {
        let (states, old) = (self.values.len(), self.largest);
        if rates.growth * old > HUGE {
            return Err(Error::Overflow);
        }
        let window = match self.relative {
            _ if backup.bellman().is_chain() => Window::default(),
            Some(_) => Window { absolute: 0.0, relative: rates.noise },
            None => Window { absolute: rates.noise * rates.growth * old / 2.0, relative: rates.noise / 2.0 },
        };
        let mut choices =
            (self.planning && (stage == 0 || self.keep != Keep::FirstStage)).then(|| vec![0; states]);
        let mut new = std::mem::take(&mut self.previous.0);
        if new.is_empty() {
            new = vec![0.0; states];
        }
        let change = backup.apply(&self.values, window, &mut new, choices.as_deref_mut());
        if !change.largest.is_finite() {
            return Err(Error::Overflow);
        }
        let mut later = std::mem::replace(&mut self.values, new);
        if self.keep == Keep::Everything && stage + 1 < self.horizon.steps {
            self.later_values.push(if stage == 0 { later.clone() } else { std::mem::take(&mut later) });
        }
        self.previous = (later, self.error);
        if let Some(choices) = choices {
            let unchanged = self
                .policies
                .last()
                .filter(|last| last.actions() == actions && last.positions() == Some(&choices));
            self.policies
                .push(unchanged.cloned().map_or_else(|| Policy::from_positions(actions, choices), Ok)?);
        }
        let local_error =
            rates.rounding(old, change.largest) + window.absolute + window.relative * change.largest;
        self.largest = change.largest;
        self.set_error(rates.growth * self.error + local_error);
        self.relative = self.relative.map(|(share, signs)| (share + rates.noise + window.relative, signs));
        Ok((change, local_error))
    }

    /// Jumps over `stages` if the last backup changed every value alike, to within rounding.
    ///
    /// Where all rows sum to ρ, T(v + b) = T v + ρb. So if T v = v + c, the next changes are ρc, ρ²c, …, and the
    /// best actions stay the same. With unequal rows this holds for c = 0.
    fn skip(
        &mut self,
        stages: Range<usize>,
        change: Change,
        local_error: f64,
        rates: &Rates,
    ) -> Result<bool> {
        let common_sum = rates.common_sum.filter(|_| self.relative.is_none());
        let common = common_sum.map_or(0.0, |_| change.least.midpoint(change.greatest));
        let spread = (change.greatest - common).max(common - change.least);
        if spread > if self.relative.is_some() { 0.0 } else { local_error / 8.0 } {
            return Ok(false);
        }
        let rate = common_sum.unwrap_or(0.0);
        let shift = |steps: usize| common * rate * geometric(rate, steps).0;
        let total_shift = shift(stages.len());
        let largest = self.largest + total_shift.abs();
        if !largest.is_finite() {
            return Err(Error::Overflow);
        }
        if self.planning && self.keep != Keep::FirstStage {
            self.policies
                .extend(std::iter::repeat_n(self.policies[self.policies.len() - 1].clone(), stages.len()));
        }
        if self.keep == Keep::Everything {
            let shifted = |steps| self.values.iter().map(|value| value + shift(steps)).collect();
            self.later_values.extend((0..stages.len()).map(shifted));
        }
        self.values.iter_mut().for_each(|value| *value += total_shift);
        // The last backup's own error is met again at every stage, on top of the spread, which is met twice: the
        // values were T v, not v + c. The row sum is inexact only where it is not 1.
        let drift = if rate == 1.0 { 0.0 } else { rates.noise * (total_shift.abs() + common.abs()) };
        let (sum, power) = geometric(rates.growth, stages.len());
        let each_stage =
            local_error + (1.0 + 2.0 * rates.growth) * spread + drift + 4.0 * sum::ROUNDING * common.abs();
        self.set_error(
            power * self.error
                + sum * each_stage
                + 64.0 * sum::ROUNDING * total_shift.abs()
                + sum::ROUNDING * largest,
        );
        self.largest = sum::largest(&self.values);
        self.relative =
            self.relative.map(|(share, signs)| (share + 2.0 * rates.noise * stages.len() as f64, signs));
        Ok(true)
    }

    fn set_error(&mut self, error: f64) {
        self.error = error;
        self.worst_error = self.worst_error.max(error);
    }
}

/// Σ_{k<steps} rateᵏ and rate^steps, by doubling.
fn geometric(rate: f64, steps: usize) -> (f64, f64) {
    (0..usize::BITS - steps.leading_zeros()).rev().fold((0.0, 1.0), |(sum, power), bit| {
        let (sum, power) = (sum * (1.0 + power), power * power);
        if steps >> bit & 1 == 1 { (sum + power, power * rate) } else { (sum, power) }
    })
}
