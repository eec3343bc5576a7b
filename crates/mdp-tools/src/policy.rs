//! Policies from tables.

use std::path::Path;

use encoding_rs::Encoding;
use mdp_core::{Policy, Schedule, Task};

use crate::error::{listed, quoted, suggestion};
use crate::table::fields::{ACTION, PROBABILITY, STAGE, STATE};
use crate::table::{BLANK, Lines, Schema, Table};
use crate::{Error, Model, Result, Timeline};

/// The most stages of a policy that is not stationary.
pub(crate) const MAX_STAGES: usize = 10_000_000;

/// A policy as it was named on the command line, matched to a model's labels but not yet to a task.
#[derive(Clone, Debug)]
pub struct PolicySource(Source);

#[derive(Clone, Debug)]
enum Source {
    /// None was given, which will do where no choice matters.
    Absent,
    Uniform,
    Table {
        name: String,
        lines: Lines,
        entries: Vec<Entry>,
    },
}

/// One row. Entries are sorted by stage, then state; those for all stages have the stage [`BLANK`].
#[derive(Clone, Copy, Debug)]
struct Entry {
    stage: u32,
    state: u32,
    action: u32,
    probability: f64,
    row: usize,
}

impl PolicySource {
    /// Reads `uniform` or a table `state, action[, probability][, t]`.
    pub fn read(model: &Model, policy: Option<&Path>, encoding: Option<&'static Encoding>) -> Result<Self> {
        let path = match policy {
            None => return Ok(Self(Source::Absent)),
            Some(path) if path == Path::new("uniform") => return Ok(Self(Source::Uniform)),
            Some(path) => path,
        };
        let fields = [STATE, ACTION.or_blank(), PROBABILITY.optional().or_blank(), STAGE];
        let mut table = Table::read(path, &Schema { fields: &fields, ..Schema::default() }, encoding)?;
        let (states, actions) = (model.states_of(&mut table), table.labels("action").unwrap_or_default());
        let (probabilities, stages) =
            (table.numbers("probability"), table.whole_numbers("t", mdp_horizon::MAX_STEPS as u32));
        let mut entries = Vec::with_capacity(states.len());
        for (row, (state, code)) in states.into_iter().zip(actions).enumerate() {
            let probability = probabilities.as_ref().map_or(1.0, |probabilities| probabilities[row]);
            let Some(state) = state.filter(|_| code != BLANK && probability != 0.0) else { continue };
            match model.actions.find(table.dictionary.label(code)) {
                _ if probability.is_nan() && !table.faults.is_empty() => {}
                _ if probability.is_nan() => table.fault(row, |_| "the probability is empty".into()),
                _ if probability < 0.0 => {
                    table.fault(row, |_| format!("probability {probability} is negative"))
                }
                Some(action) => entries.push(Entry {
                    stage: stages.as_ref().map_or(BLANK, |stages| stages[row]),
                    state: state as u32,
                    action: action as u32,
                    probability,
                    row,
                }),
                None if model.dynamics.actions().is_terminal(state) => {}
                None => table.fault(row, |dictionary| {
                    no_such_action(
                        model,
                        model.dynamics.actions(),
                        state,
                        &dictionary.label(code).to_string(),
                    )
                }),
            }
        }
        table.faults.check()?;
        entries.sort_by_key(|entry| (entry.stage, entry.state));
        Ok(Self(Source::Table { name: path.display().to_string(), lines: table.lines, entries }))
    }

    /// The stationary policy for a task. It may leave out states where the choice makes no difference, and `targets`.
    pub fn policy(&self, model: &Model, task: &Task, targets: &[usize]) -> Result<Policy> {
        if let Source::Table { lines, entries, .. } = &self.0
            && let Some(staged) = entries.first().filter(|entry| entry.stage != BLANK)
        {
            return Err(Error::input(format!(
                "{}: the policy changes with t, which needs --horizon",
                lines.place(staged.row)
            )));
        }
        self.at_stage(BLANK, model, task, targets)
    }

    /// The policies of `steps` stages.
    pub fn schedule(
        &self,
        model: &Model,
        timeline: &Timeline,
        targets: &[usize],
        steps: usize,
    ) -> Result<Schedule> {
        let entries = if let Source::Table { entries, .. } = &self.0 { &entries[..] } else { &[] };
        if entries.first().is_none_or(|entry| entry.stage == BLANK) && timeline.changed().is_empty() {
            return self.at_stage(BLANK, model, timeline.usual(), targets).map(Schedule::Stationary);
        }
        mdp_core::Error::unless_within("stages of a policy that changes with t", steps, MAX_STAGES)?;
        let mut usual = None;
        let at = |stage: usize| {
            let build = || self.at_stage(stage as u32, model, &*timeline.at(stage)?, targets);
            match (
                of_stage(entries, stage as u32).is_empty()
                    && timeline.changed().binary_search(&stage).is_err(),
                &usual,
            ) {
                (true, Some(usual)) => Ok(Policy::clone(usual)),
                (true, None) => Ok(usual.insert(build()?).clone()),
                (false, _) => build(),
            }
        };
        (0..steps).map(at).collect::<Result<_>>().map(Schedule::Stages)
    }

    /// A state's rows for a stage replace its rows for all stages.
    fn at_stage(&self, stage: u32, model: &Model, task: &Task, targets: &[usize]) -> Result<Policy> {
        let (name, lines, entries) = match &self.0 {
            Source::Uniform => return Ok(Policy::uniform(task.dynamics())),
            Source::Absent => (None, &Lines::default(), &[][..]),
            Source::Table { name, lines, entries } => (Some(name), lines, &entries[..]),
        };
        let actions = task.dynamics().actions();
        let mut rows: Vec<&[Entry]> = vec![&[]; actions.state_count()];
        for own in [BLANK, stage]
            .into_iter()
            .flat_map(|stage| of_stage(entries, stage).chunk_by(|a, b| a.state == b.state))
        {
            rows[own[0].state as usize] = own;
        }
        let mut is_target = vec![false; rows.len()];
        targets.iter().for_each(|&state| is_target[state] = true);
        let mut probabilities = vec![0.0; actions.pair_count()];
        let mut positions = Some(vec![0; rows.len()]);
        for (state, own) in rows.iter().enumerate().filter(|&(state, _)| !actions.is_terminal(state)) {
            let first = actions.pairs(state).start;
            if own.is_empty() && !is_target[state] && choice_matters(task, state) {
                let (state, when) = (
                    quoted(model.states.get(state)),
                    if stage == BLANK { String::new() } else { format!(" at t = {stage}") },
                );
                return Err(Error::input(match name {
                    Some(name) => format!(
                        "{name}: there is no action for state {state}{when}, where the choice matters"
                    ),
                    None => format!(
                        "a policy is needed, since state {state} has a choice of actions; pass --policy FILE or --policy uniform"
                    ),
                }));
            }
            probabilities[first] = f64::from(own.is_empty());
            for entry in *own {
                let action = entry.action as usize;
                let unknown = || {
                    Error::input(format!(
                        "{}: {}",
                        lines.place(entry.row),
                        no_such_action(model, actions, state, &model.actions.get(action).to_string())
                    ))
                };
                let idle = model.is_idle(actions, state).then_some(first);
                let pair = actions.find(state, action).or(idle).ok_or_else(unknown)?;
                probabilities[pair] += entry.probability;
                positions = positions.filter(|_| own.len() == 1 && entry.probability == 1.0);
                positions.iter_mut().for_each(|positions| positions[state] = (pair - first) as u32);
            }
        }
        let policy = positions.map_or_else(
            || Policy::from_probabilities(actions, probabilities),
            |positions| Policy::from_positions(actions, positions),
        );
        policy.map_err(|error| match error.place().and_then(|place| rows[place.state].first()) {
            Some(entry) => model.explain(error).about(lines.place(entry.row)),
            None => model.explain(error),
        })
    }
}

fn of_stage(entries: &[Entry], stage: u32) -> &[Entry] {
    &entries[entries.partition_point(|entry| entry.stage < stage)
        ..entries.partition_point(|entry| entry.stage <= stage)]
}

fn no_such_action(model: &Model, sets: &mdp_core::ActionSets, state: usize, action: &str) -> String {
    let own = || sets.pairs(state).map(|pair| model.actions.get(sets.action(pair)));
    format!(
        "state {} has no action {}{}; its actions are {}",
        quoted(model.states.get(state)),
        quoted(action),
        suggestion(action, own()),
        listed(own())
    )
}

/// Whether a state's actions differ in any outcome.
pub(crate) fn choice_matters(task: &Task, state: usize) -> bool {
    let outcomes = |pair| {
        task.dynamics()
            .transitions_of(state, pair)
            .map(|t| (t.next, t.probability, task.reward().at(t), task.gamma(t)))
    };
    let pairs = task.dynamics().actions().pairs(state);
    pairs.clone().skip(1).any(|pair| !outcomes(pair).eq(outcomes(pairs.start)))
}
