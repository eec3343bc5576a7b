//! The results of `eval` or `solve` for each state, written task by task.

use std::path::Path;

use mdp_core::{ActionSets, Policy};

use super::answer::States;
use crate::write::{Arrays, Format, Sheet, TableFile};
use crate::{Model, Result};

pub(super) struct AnswerFile<'a> {
    model: &'a Model,
    /// The names of the tasks, if there is a task file.
    tasks: Option<&'a [String]>,
    written: usize,
    file: File,
}

enum File {
    Table(TableFile),
    Arrays(Box<Arrays>),
}

/// The values and the policy of each stage to write.
fn stages(states: &States) -> Vec<(&[f64], Option<&Policy>)> {
    match &states.plan {
        Some(plan) => (0..).map_while(|stage| Some((plan.values_at(stage)?, plan.policy(stage)))).collect(),
        None => vec![(states.values.values(), states.policy.as_ref())],
    }
}

impl<'a> AnswerFile<'a> {
    pub(super) fn create(path: &Path, model: &'a Model, tasks: Option<&'a [String]>) -> Result<Self> {
        let file = if Format::of(path)? == Format::Npz {
            File::Arrays(Box::new(Arrays::create(path)?))
        } else {
            File::Table(TableFile::create(path)?)
        };
        Ok(Self { model, tasks, written: 0, file })
    }

    pub(super) fn push(&mut self, states: &States) -> Result<()> {
        self.written += 1;
        match &mut self.file {
            File::Table(file) => {
                push_rows(file, self.model, self.tasks.map(|tasks| tasks[self.written - 1].as_str()), states)
            }
            File::Arrays(arrays) => push_arrays(arrays, self.tasks.map(<[String]>::len), states),
        }
    }

    pub(super) fn finish(self) -> Result<()> {
        match self.file {
            File::Table(file) => file.finish(),
            File::Arrays(arrays) => arrays.finish_with_labels(&self.model.states, self.tasks),
        }
    }
}

fn push_arrays(arrays: &mut Arrays, tasks: Option<usize>, states: &States) -> Result<()> {
    let (stages, count) = (stages(states), states.values.values().len());
    let shape = |stages: Option<usize>, last: usize| {
        tasks.into_iter().chain(stages).chain([last]).collect::<Vec<_>>()
    };
    let by_stage = shape(states.plan.as_ref().map(|_| stages.len()), count);
    for (values, policy) in stages {
        arrays.extend("value", &by_stage, values)?;
        if let Some((actions, positions)) =
            policy.and_then(|policy| Some((policy.actions(), policy.positions()?)))
        {
            let position = |(state, &position): (usize, &u32)| {
                if actions.is_terminal(state) { -1 } else { position as i32 }
            };
            arrays.extend(
                "action",
                &by_stage,
                &positions.iter().enumerate().map(position).collect::<Vec<i32>>(),
            )?;
        }
    }
    if let Some(bias) = &states.bias {
        arrays.extend("bias", &shape(None, count), bias.values())?;
    }
    if let Some(q) = &states.action_values {
        arrays.extend("q_value", &shape(None, q.values().len()), q.values())?;
        arrays.extend(
            "optimal",
            &shape(None, q.values().len()),
            &q.is_best().iter().map(|&best| u8::from(best)).collect::<Vec<_>>(),
        )?;
    }
    Ok(())
}

/// One row per state and stage. With action values, stage 0 has a row per action, and a `probability` that keeps
/// the table a policy.
fn push_rows(file: &mut TableFile, model: &Model, task: Option<&str>, states: &States) -> Result<()> {
    let (stages, q, count) = (stages(states), states.action_values.as_ref(), model.states.len());
    let pairs = q.map_or_else(Vec::new, |q| pair_rows(q.actions()));
    let first_rows = if q.is_some() { pairs.len() } else { count };
    // The stage, the state, and the pair if the row is about one.
    let locate = |row: usize| match row.checked_sub(first_rows) {
        Some(later) => (1 + later / count, later % count, None),
        None => pairs.get(row).map_or((0, row, None), |&(state, pair)| (0, state, pair)),
    };
    let action = |row: usize| match (locate(row), q) {
        ((_, _, Some(pair)), Some(q)) => Some(q.actions().action(pair)),
        ((stage, state, _), _) => stages[stage].1?.action(state),
    };
    let mut sheet = Sheet::new(first_rows + (stages.len() - 1) * count);
    if let Some(task) = task {
        sheet = sheet.text("task", move |_| task);
    }
    if states.plan.is_some() {
        sheet = sheet.integers("t", |row| Some(locate(row).0));
    }
    sheet = sheet.labels("state", &model.states, |row| Some(locate(row).1));
    if states.policy.is_some() || q.is_some() {
        sheet = sheet.labels("action", &model.actions, action);
    }
    sheet = sheet.numbers("value", |row| stages[locate(row).0].0[locate(row).1]);
    if let Some(bias) = &states.bias {
        sheet = sheet.numbers("bias", |row| bias.value(locate(row).1));
    }
    if let Some(q) = q {
        if let Some(policy) = &states.policy {
            sheet = sheet.numbers("probability", |row| {
                locate(row).2.map_or(1.0, |pair| policy.pair_probability(locate(row).1, pair))
            });
        }
        sheet = sheet.numbers("q_value", |row| locate(row).2.map_or(f64::NAN, |pair| q.values()[pair]));
        sheet = sheet.flags("optimal", |row| locate(row).2.is_none_or(|pair| q.is_best()[pair]));
    }
    file.push(&sheet)
}

fn pair_rows(actions: &ActionSets) -> Vec<(usize, Option<usize>)> {
    let of_state = |state| {
        actions
            .pairs(state)
            .map(Some)
            .chain(actions.is_terminal(state).then_some(None))
            .map(move |pair| (state, pair))
    };
    (0..actions.state_count()).flat_map(of_state).collect()
}
