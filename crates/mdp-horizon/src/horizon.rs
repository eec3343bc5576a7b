//! A finite-horizon problem.

use std::borrow::Cow;
use std::ops::Range;

use mdp_core::engine::Bellman;
use mdp_core::{Error, Fault, Policy, Result, Schedule, Sense, Task, Tolerance, Watch};

use crate::induction::Induction;
use crate::{Evaluation, Keep, Plan};

/// The longest horizon.
pub const MAX_STEPS: usize = 1_000_000_000;

/// The most cells, steps × states, of a table that is kept for every stage.
pub const MAX_TABLE: usize = 1_500_000_000;

/// A task over the steps t = 0 … H−1.
#[derive(Clone)]
#[must_use]
pub struct Horizon<'a> {
    pub(crate) task: &'a Task,
    pub(crate) steps: usize,
    /// The stages that have a task of their own, in order.
    changed: Vec<usize>,
    task_at: Option<&'a (dyn Fn(usize) -> Result<Task> + Sync)>,
    final_values: Option<&'a [f64]>,
    pub(crate) targets: Option<&'a [usize]>,
    pub(crate) sense: Sense,
    tolerance: Option<Tolerance>,
    pub(crate) watch: Watch<'a>,
}

/// Consecutive stages with one task and one policy.
pub(crate) struct Run<'a> {
    pub(crate) stages: Range<usize>,
    /// Whether the task is the stage's own.
    pub(crate) changed: bool,
    pub(crate) policy: Option<&'a Policy>,
}

impl<'a> Horizon<'a> {
    /// The same task at each of `steps` stages.
    pub fn new(task: &'a Task, steps: usize) -> Self {
        let (changed, task_at, final_values, targets, sense, tolerance, watch) = Default::default();
        Self { task, steps, changed, task_at, final_values, targets, sense, tolerance, watch }
    }

    /// Gives the listed stages their own dynamics and rewards, over the same states. `task_at` is called when a
    /// stage's turn comes, so only one such task is in memory at a time.
    pub fn changing(
        self,
        stages: impl IntoIterator<Item = usize>,
        task_at: &'a (dyn Fn(usize) -> Result<Task> + Sync),
    ) -> Self {
        let mut changed: Vec<usize> = stages.into_iter().filter(|&stage| stage < self.steps).collect();
        changed.sort_unstable();
        changed.dedup();
        Self { changed, task_at: Some(task_at), ..self }
    }

    /// Adds the value of the state at time H. A terminal state's stays 0.
    pub fn final_values(self, values: &'a [f64]) -> Self {
        Self { final_values: Some(values), ..self }
    }

    /// Asks for the probability of reaching a target within H steps, in place of the rewards.
    pub fn reach(self, targets: &'a [usize]) -> Self {
        Self { targets: Some(targets), ..self }
    }

    /// Says whether plans maximise, which is the default, or minimise.
    pub fn sense(self, sense: Sense) -> Self {
        Self { sense, ..self }
    }

    /// Replaces the default of [`Tolerance::VALUES`], or [`Tolerance::TARGETS`] for [`reach`](Self::reach).
    pub fn tolerance(self, tolerance: Tolerance) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Reports progress to a hook, which can cancel.
    pub fn watch(self, watch: Watch<'a>) -> Self {
        Self { watch, ..self }
    }

    /// A policy's values at t = 0, by a backward pass that holds a few vectors at a time.
    pub fn evaluate(&self, policy: impl Into<Schedule>) -> Result<Evaluation> {
        let schedule = policy.into();
        schedule.check_covers(self.steps)?;
        Ok(Induction::run(self, Some(&schedule), Keep::FirstStage)?.0)
    }

    /// The optimal values and a policy for every stage, by backward induction.
    pub fn plan(&self) -> Result<Plan> {
        self.plan_keeping(Keep::Policies)
    }

    /// [`plan`](Self::plan), keeping more or less of each stage.
    pub fn plan_keeping(&self, keep: Keep) -> Result<Plan> {
        if keep != Keep::FirstStage {
            let cells = self.steps.saturating_mul(self.task.dynamics().state_count().max(8));
            Error::unless_within("cells in the plan's table of steps × states", cells, MAX_TABLE)?;
            // Asking for the address space costs nothing, and finds out at once if the system would refuse it later.
            let bytes = cells.saturating_mul(if keep == Keep::Everything { 12 } else { 4 });
            if bytes > 1 << 28
                && std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_err()
            {
                return Err(Error::OutOfMemory { what: "the plan's table of steps × states", bytes });
            }
        }
        let (first, policies, later_values) = Induction::run(self, None, keep)?;
        Ok(Plan { first, schedule: Schedule::Stages(policies), later_values })
    }

    /// The same steps and settings over another task.
    pub(crate) fn over<'t>(&self, task: &'t Task) -> Horizon<'t>
    where
        'a: 't,
    {
        Horizon {
            sense: self.sense,
            tolerance: self.tolerance,
            watch: self.watch,
            ..Horizon::new(task, self.steps)
        }
    }

    /// Refuses the settings that [`over`](Self::over) leaves out.
    pub(crate) fn check_plain(&self) -> Result<()> {
        if self.changed.is_empty() && self.final_values.is_none() && self.targets.is_none() {
            return Ok(());
        }
        Err(Error::Malformed("this takes one model for all stages, with no final values or targets"))
    }

    pub(crate) fn checked_tolerance(&self) -> Result<Tolerance> {
        if self.steps == 0 {
            return Err(Error::Parameter { name: "the horizon", value: 0.0, range: "at least 1" });
        }
        Error::unless_within("steps", self.steps, MAX_STEPS)?;
        self.tolerance
            .unwrap_or(if self.targets.is_some() { Tolerance::TARGETS } else { Tolerance::VALUES })
            .checked()
    }

    /// The values at time H.
    pub(crate) fn last_values(&self) -> Result<Vec<f64>> {
        let states = self.task.dynamics().state_count();
        let mut values = vec![0.0; states];
        match (self.targets, self.final_values) {
            (Some(_), Some(_)) => {
                return Err(Error::Malformed("a probability of reaching takes no final values"));
            }
            (Some(targets), None) => {
                for &state in targets {
                    Error::unless_state(state, states)?;
                    values[state] = 1.0;
                }
            }
            (None, Some(given)) => {
                Error::unless_length("the final values", given.len(), states)?;
                if let Some(state) = given.iter().position(|value| !value.is_finite()) {
                    return Err(Fault::Value(given[state]).at_state(state));
                }
                values.copy_from_slice(given);
                self.task.dynamics().actions().terminal_states().for_each(|state| values[state] = 0.0);
            }
            (None, None) => {}
        }
        Ok(values)
    }

    /// The stages in order, in runs.
    pub(crate) fn runs<'s>(&self, schedule: Option<&'s Schedule>) -> Vec<Run<'s>> {
        let mut cuts: Vec<usize> =
            self.changed.iter().flat_map(|&stage| [stage, stage + 1]).chain([0, self.steps]).collect();
        if let Some(Schedule::Stages(policies)) = schedule {
            cuts.extend(
                (1..self.steps).filter(|&stage| !policies[stage].is_shared_with(&policies[stage - 1])),
            );
        }
        cuts.sort_unstable();
        cuts.dedup();
        let run = |ends: &[usize]| Run {
            stages: ends[0]..ends[1],
            changed: self.changed.binary_search(&ends[0]).is_ok(),
            policy: schedule.and_then(|schedule| schedule.stage(ends[0])),
        };
        cuts.windows(2).map(run).collect()
    }

    /// The task of a run, checked against its policy.
    pub(crate) fn task_of(&self, run: &Run) -> Result<Cow<'a, Task>> {
        let task = match self.task_at {
            Some(task_at) if run.changed => Cow::Owned(task_at(run.stages.start)?),
            _ => Cow::Borrowed(self.task),
        };
        Error::unless_length(
            "a stage's list of states",
            task.dynamics().state_count(),
            self.task.dynamics().state_count(),
        )?;
        run.policy.map_or(Ok(()), |policy| policy.check_fits(task.dynamics()))?;
        Ok(task)
    }
}

/// The operator of a task, or of reaching its targets.
pub(crate) fn lower<'t>(task: &'t Task, targets: Option<&[usize]>) -> Result<Bellman<'t>> {
    targets.map_or_else(|| Ok(Bellman::of(task)), |targets| Bellman::reaching(task, targets))
}
