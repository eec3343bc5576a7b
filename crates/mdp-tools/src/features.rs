//! Features and interest from tables.

use std::path::Path;

use encoding_rs::Encoding;
use mdp_core::sprs::TriMat;
use mdp_discount::Features;

use crate::table::fields::STATE;
use crate::table::{Extra, Field, Kind, Schema, Table};
use crate::{Error, Model, Result};

impl Model {
    /// A table `state, interest` that lists every state.
    pub fn read_interest(&self, path: &Path, encoding: Option<&'static Encoding>) -> Result<Vec<f64>> {
        self.read_numbers(path, Field::new("interest", Kind::Number, &["i"]), None, 0.0, encoding)
    }

    /// A table `state, weight` that lists every state.
    pub fn read_weights(&self, path: &Path, encoding: Option<&'static Encoding>) -> Result<Vec<f64>> {
        self.read_numbers(
            path,
            Field::new("weight", Kind::Number, &["weights", "d", "probability"]),
            None,
            0.0,
            encoding,
        )
    }

    /// Features and their names: from a table with `state` and one column per feature, which lists every state, or
    /// from a sparse table `state, feature, value`, in which what is left out is 0.
    pub fn read_features(
        &self,
        path: &Path,
        encoding: Option<&'static Encoding>,
    ) -> Result<(Features, Vec<String>)> {
        let sparse = [STATE, Field::new("feature", Kind::Label, &[]), Field::new("value", Kind::Number, &[])];
        let sparse = Schema { fields: &sparse, ..Schema::default() };
        let (features, names) = if Table::fits(path, &sparse, encoding) {
            let mut table = Table::read(path, &sparse, encoding)?;
            let (states, mut codes, values) = (
                self.states_of(&mut table),
                table.labels("feature").unwrap_or_default(),
                table.numbers("value").unwrap_or_default(),
            );
            let (names, mut seen) =
                (table.dictionary.number(&mut [&mut codes]), foldhash::HashSet::default());
            let mut triplets = TriMat::new((self.states.len(), names.len()));
            for (row, state) in states.into_iter().enumerate().filter_map(|(row, state)| Some((row, state?)))
            {
                triplets.add_triplet(state, codes[row] as usize, values[row]);
                if !seen.insert((state, codes[row])) {
                    table.fault(row, |_| "this state and feature are listed twice".into());
                }
            }
            table.faults.check()?;
            (
                Features::from_sparse(triplets.to_csr().view()),
                names.iter().map(|name| name.to_string()).collect(),
            )
        } else {
            let mut table = Table::read(
                path,
                &Schema { fields: &[STATE], extra: Extra::All, ..Schema::default() },
                encoding,
            )?;
            let (rows, names) = (self.row_of_each_state(&mut table), table.header.extras());
            table.faults.check()?;
            let rows = rows
                .into_iter()
                .enumerate()
                .map(|(state, row)| row.ok_or_else(|| self.unlisted(path, state)))
                .collect::<Result<Vec<usize>>>()?;
            let columns: Vec<Vec<f64>> = names.iter().filter_map(|name| table.numbers(name)).collect();
            (
                Features::from_fn(rows.len(), columns.len(), |state, feature| columns[feature][rows[state]]),
                names,
            )
        };
        Ok((features.map_err(|error| Error::in_file(path, error))?, names))
    }
}
