//! A model from a table with one row per outcome.

use std::path::Path;
use std::sync::Arc;

use mdp_core::{Draft, Labels, Signal};

use super::stages::{IDLE, IDLE_ACTION};
use super::unchecked::Unchecked;
use super::{Columns, ReadOptions};
use crate::table::fields::*;
use crate::table::{BLANK, Dictionary, Extra, Field, Kind, Schema, Table};
use crate::{Error, Result};

const FIELDS: &[Field] = &[
    STATE,
    ACTION.optional(),
    NEXT_STATE,
    PROBABILITY,
    REWARD,
    Field::new("gamma", Kind::Number, &["discount", "discountfactor", "γ"]).optional(),
    TERMINATED,
    Field::new("lambda", Kind::Number, &["λ", "trace"]).optional(),
    STAGE,
    COUNT,
];

/// Outcomes in any order, with their labels as codes and every column per row.
#[derive(Default)]
pub(super) struct Rows {
    pub(super) dictionary: Dictionary,
    pub(super) state: Vec<u32>,
    pub(super) action: Vec<u32>,
    pub(super) next: Vec<u32>,
    pub(super) probability: Vec<f64>,
    pub(super) columns: Columns,
    pub(super) stages: Option<Vec<u32>>,
}

impl Rows {
    /// Gives each state whose rows all have a stage one more, for the stages at which it has none.
    fn add_idle_rows(&mut self) {
        let Some(stages) = &mut self.stages else { return };
        let mut covered: foldhash::HashSet<u32> = self
            .state
            .iter()
            .zip(&*stages)
            .filter(|&(_, &stage)| stage == BLANK)
            .map(|(&state, _)| state)
            .collect();
        let idle: Vec<u32> = self.state.iter().copied().filter(|&state| covered.insert(state)).collect();
        if idle.is_empty() {
            return;
        }
        let (given, total) = (self.state.len(), self.state.len() + idle.len());
        self.state.extend(&idle);
        self.next.extend(&idle);
        self.action.resize(total, self.dictionary.code_of_text(IDLE_ACTION).expect("it is a valid label"));
        self.probability.resize(total, 1.0);
        stages.resize(total, IDLE);
        let padded =
            |signal: Option<&Signal>, value: f64| {
                Signal::per_outcome(
                    (0..total)
                        .map(|row| {
                            if row < given {
                                signal.map_or(0.0, |signal| signal.values()[row])
                            } else {
                                value
                            }
                        })
                        .collect(),
                )
            };
        let terminated = padded(self.columns.terminated.take().as_ref(), 1.0);
        self.columns.signals().for_each(|signal| *signal = padded(Some(signal), 0.0));
        self.columns.terminated = Some(terminated);
    }

    /// Numbers the labels and groups the rows. `place` gives the file and line of a row.
    pub(super) fn group(
        self,
        path: &Path,
        place: impl Fn(usize) -> String + Send + Sync + 'static,
    ) -> Result<Unchecked> {
        let Self { dictionary, mut state, mut action, mut next, probability, mut columns, stages } = self;
        let (states, actions): (Labels, Labels) = rayon::join(
            || dictionary.number(&mut [&mut state, &mut next]),
            || dictionary.number(&mut [&mut action]),
        );
        let (draft, order) = Draft::from_columns(states.len(), &state, &action, next, probability)
            .map_err(|error| Error::in_file(path, error))?;
        for signal in columns.signals() {
            if let Signal::PerOutcome(values) = signal {
                *values = Arc::new(order.apply(std::mem::take(Arc::make_mut(values))));
            }
        }
        let stages = stages.map(|stages| order.apply(stages));
        let place = Arc::new(move |outcome| place(order.row(outcome)));
        Ok(Unchecked {
            columns,
            place,
            stages,
            ..Unchecked::new(path.display().to_string(), draft, states, actions)
        })
    }
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Unchecked> {
    let fields: Vec<Field> = FIELDS
        .iter()
        .filter(|field| !(options.ignore_gamma_column && field.name == "gamma"))
        .copied()
        .collect();
    let by_position = if options.reward_file.is_some() {
        &["state", "action", "next_state", "probability"][..]
    } else {
        &[]
    };
    let mut table = Table::read(
        path,
        &Schema { fields: &fields, extra: Extra::Rewards, by_position, ..Schema::default() },
        options.encoding,
    )?;
    if table.rows == 0 {
        table.faults.check()?;
    }
    let mut columns = Columns::default();
    for name in ["reward".to_owned()].into_iter().chain(table.header.extras()) {
        if let Some(reward) = table.numbers(&name) {
            columns
                .rewards
                .insert(name.strip_prefix("reward_").unwrap_or_default().into(), Signal::per_outcome(reward));
        }
    }
    [columns.gamma, columns.lambda, columns.count] =
        ["gamma", "lambda", "count"].map(|name| table.numbers(name).map(Signal::per_outcome));
    columns.terminated = table
        .flags("terminated")
        .map(|flags| Signal::per_outcome(flags.into_iter().map(f64::from).collect()));
    let mut rows = Rows {
        stages: table
            .whole_numbers("t", mdp_horizon::MAX_STEPS as u32)
            .filter(|stages| stages.iter().any(|&stage| stage != BLANK)),
        state: table.labels("state").unwrap_or_default(),
        action: table.labels("action").unwrap_or_else(|| vec![0; table.rows]),
        next: table.labels("next_state").unwrap_or_default(),
        probability: table.numbers("probability").unwrap_or_default(),
        dictionary: table.dictionary,
        columns,
    };
    rows.add_idle_rows();
    let (lines, last) = (table.lines, table.rows - 1);
    Ok(Unchecked {
        ignored: table.header.ignored,
        faults: table.faults,
        ..rows.group(path, move |row| lines.place(row.min(last)))?
    })
}
