//! Tables that give a number for each state: start distributions, final values and the like.

use std::path::Path;

use encoding_rs::Encoding;
use mdp_core::Distribution;

use crate::error::{quoted, suggestion};
use crate::table::fields::{PROBABILITY, STATE};
use crate::table::{Field, Kind, Schema, Table};
use crate::{Error, Model, Result};

impl Model {
    /// A start distribution: a state, a named set of states, `uniform`, or a table `state, probability`.
    pub fn read_start(&self, start: &str, encoding: Option<&'static Encoding>) -> Result<Distribution> {
        let (states, path) = (self.states.len(), Path::new(start));
        match self.states_named(start) {
            Ok(named) => Ok(Distribution::over(states, &named)?),
            Err(_) if start == "uniform" => Ok(Distribution::uniform(states)?),
            Err(_) if path.exists() || start == "-" => {
                let probabilities = self.read_numbers(path, PROBABILITY, Some(0.0), 0.0, encoding)?;
                Distribution::new(probabilities).map_err(|error| self.explain(error).about(path.display()))
            }
            Err(unknown) => Err(Error::input(format!(
                "{unknown}, and there is no such file; the start is a state, \"uniform\" or a table"
            ))),
        }
    }

    /// A table `state, value`. A state that is left out has the value 0.
    pub fn read_values(&self, path: &Path, encoding: Option<&'static Encoding>) -> Result<Vec<f64>> {
        self.read_numbers(
            path,
            Field::new("value", Kind::Number, &["v", "values", "finalvalue", "terminalvalue"]),
            Some(0.0),
            f64::MIN,
            encoding,
        )
    }

    /// One number from `least` up for each state. Without a `default`, every state must be listed.
    pub(crate) fn read_numbers(
        &self,
        path: &Path,
        field: Field,
        default: Option<f64>,
        least: f64,
        encoding: Option<&'static Encoding>,
    ) -> Result<Vec<f64>> {
        let mut table =
            Table::read(path, &Schema { fields: &[STATE, field], ..Schema::default() }, encoding)?;
        let (rows, numbers) =
            (self.row_of_each_state(&mut table), table.numbers(field.name).unwrap_or_default());
        for (row, number) in numbers.iter().enumerate().filter(|&(_, &number)| number < least) {
            table.fault(row, |_| format!("{} is {number}, but cannot be below {least}", field.name));
        }
        table.faults.check()?;
        let number = |(state, row): (usize, Option<usize>)| {
            row.map(|row| numbers[row]).or(default).ok_or_else(|| self.unlisted(path, state))
        };
        rows.into_iter().enumerate().map(number).collect()
    }

    pub(crate) fn unlisted(&self, path: &Path, state: usize) -> Error {
        Error::in_file(
            path,
            format_args!("state {} has no row, and every state needs one", quoted(self.states.get(state))),
        )
    }

    /// Each state's row in a table that may list it once.
    pub(crate) fn row_of_each_state(&self, table: &mut Table) -> Vec<Option<usize>> {
        let mut rows = vec![None; self.states.len()];
        for (row, state) in self.states_of(table).into_iter().enumerate() {
            if let Some(state) = state
                && rows[state].replace(row).is_some()
            {
                table.fault(row, |_| format!("state {} is listed twice", quoted(self.states.get(state))));
            }
        }
        rows
    }

    /// The state of each row, with a fault noted where the model has no such state.
    pub(crate) fn states_of(&self, table: &mut Table) -> Vec<Option<usize>> {
        let codes = table.labels("state").unwrap_or_default();
        let state = |(row, code): (usize, u32)| {
            let found = self.states.find(table.dictionary.label(code));
            if found.is_none() && code != crate::table::BLANK {
                table.fault(row, |dictionary| {
                    let label = dictionary.label(code).to_string();
                    format!(
                        "{} has no state {}{}",
                        self.name,
                        quoted(&label),
                        suggestion(&label, self.states.iter())
                    )
                });
            }
            found
        };
        codes.into_iter().enumerate().map(state).collect()
    }
}
