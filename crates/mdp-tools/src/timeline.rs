//! A model's task at each stage of a horizon.

use std::borrow::Cow;

use mdp_core::{Distribution, Task};
use mdp_horizon::Horizon;

use crate::error::quoted;
use crate::{Error, Model, Result};

/// One task for every stage, of which only those in use are in memory.
pub struct Timeline<'a> {
    usual: Task,
    changed: Vec<usize>,
    task_at: Box<dyn Fn(usize) -> mdp_core::Result<Task> + Sync + 'a>,
}

impl<'a> Timeline<'a> {
    /// The same task at every stage.
    pub fn constant(task: &Task) -> Self {
        let same = task.clone();
        Self { usual: task.clone(), changed: Vec::new(), task_at: Box::new(move |_| Ok(same.clone())) }
    }

    /// The task that `make` builds from the model of each stage below `steps`.
    ///
    /// A state with no rows at some stage may not be entered at that stage, nor be in `start`.
    pub fn new(
        model: &'a Model,
        steps: usize,
        start: Option<&Distribution>,
        make: impl Fn(&Model) -> Result<Task> + Sync + 'a,
    ) -> Result<Self> {
        let usual = make(&model.at_stage(None)?)?;
        let changed: Vec<usize> =
            model.changed_stages().iter().copied().filter(|&stage| stage < steps).collect();
        changed.iter().try_for_each(|&stage| make(&model.at_stage(Some(stage))?).map(drop))?;
        let task_at = Box::new(move |stage| {
            Ok(model
                .at_stage(Some(stage))
                .and_then(|model| make(&model))
                .expect("every stage has been built once"))
        });
        if model.may_strand() {
            check_arrivals(model, steps, start)?;
        }
        Ok(Self { usual, changed, task_at })
    }

    /// The task of the stages that have none of their own.
    pub fn usual(&self) -> &Task {
        &self.usual
    }

    /// The stages that have a task of their own, in order.
    pub fn changed(&self) -> &[usize] {
        &self.changed
    }

    /// The task of a stage.
    pub fn at(&self, stage: usize) -> mdp_core::Result<Cow<'_, Task>> {
        if self.changed.binary_search(&stage).is_ok() {
            (self.task_at)(stage).map(Cow::Owned)
        } else {
            Ok(Cow::Borrowed(&self.usual))
        }
    }

    /// The problem of the first `steps` stages.
    pub fn horizon(&self, steps: usize) -> Horizon<'_> {
        Horizon::new(&self.usual, steps).changing(self.changed.iter().copied(), &*self.task_at)
    }
}

fn check_arrivals(model: &Model, steps: usize, start: Option<&Distribution>) -> Result<()> {
    let mut stages: Vec<usize> = model
        .changed_stages()
        .iter()
        .flat_map(|&stage| stage..stage + 3)
        .chain([0, 1])
        .filter(|&stage| stage < steps)
        .collect();
    stages.sort_unstable();
    stages.dedup();
    for stage in stages {
        let (now, before) = (
            model.at_stage(Some(stage))?,
            stage.checked_sub(1).map(|before| model.at_stage(Some(before))).transpose()?,
        );
        let stranded = |&state: &usize| model.is_idle(now.dynamics.actions(), state);
        let found = match &before {
            Some(before) => {
                let gamma = before.discount(None)?;
                before
                    .dynamics
                    .transitions()
                    .filter(|&t| t.probability * gamma.signal().at(t) > 0.0)
                    .map(|t| t.next)
                    .find(stranded)
            }
            None => start.and_then(|start| start.support().map(|(state, _)| state).find(stranded)),
        };
        if let Some(state) = found {
            let (name, state) = (&model.name, quoted(model.states.get(state)));
            return Err(Error::input(format!(
                "{name}: state {state} can be entered at t = {stage} but has no rows then; add some, shorten --horizon, or pass --terminal-dead-ends"
            )));
        }
    }
    Ok(())
}
