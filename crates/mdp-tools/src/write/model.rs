//! Writing a model so that it reads back the same.

use std::path::{Path, PathBuf};

use mdp_core::{Labels, Signal, Transition};

use super::numbered::Numbered;
use super::{Arrays, Destination, Format, Sheet, TableFile, dense, dot};
use crate::model::Stored;
use crate::{Error, Model, Result, source};

/// A layout that a file's extension does not settle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum ModelFormat {
    /// Dense arrays P and R in a .npz file, with the action first
    Pymdptoolbox,
    /// Dense arrays Q and R in a .npz file, with the state first
    Quantecon,
    /// A .csv file of transitions, and NAME.rewards.csv
    Mdpsolver,
    /// A .csv file with the columns idstatefrom, idaction, idstateto, probability and reward
    Craam,
}

/// What [`Model::write`] did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Written {
    /// The file that was named, and those beside it that belong with it.
    pub files: Vec<PathBuf>,
    /// The discount to give the other tool, if the format leaves that to it.
    pub gamma: Option<f64>,
    /// What the model has beyond its transitions and rewards, and the format has no place for.
    pub left_out: Vec<&'static str>,
}

impl Model {
    /// Writes the model in the format of the path's extension, or refuses with the reason if that cannot hold it.
    ///
    /// In a table or sparse arrays, a transition into a terminal state is marked `terminated`.
    pub fn write(&self, path: &Path, format: Option<ModelFormat>) -> Result<Written> {
        self.check_stationary("a conversion")?;
        let (extension, mut gamma) = (source::extension(path), None);
        let mut numbered = |name| Numbered::new(self, name, path).inspect(|numbered| gamma = numbered.gamma);
        const SETS: [&str; 2] = ["named sets", "start"];
        const COLUMNS: [&str; 2] = ["lambda", "count"];
        let (files, kept): (Vec<Destination>, &[&str]) = match (format, extension.as_str()) {
            (Some(format @ (ModelFormat::Pymdptoolbox | ModelFormat::Quantecon)), "npz") => {
                (vec![dense::write(self, path, format)?], &[])
            }
            (Some(ModelFormat::Mdpsolver), "csv") => (numbered("MDPSolver's format")?.mdpsolver()?, &[]),
            (Some(ModelFormat::Craam), "csv") => (numbered("CRAAM's format")?.craam()?, &[]),
            (Some(ModelFormat::Mdpsolver | ModelFormat::Craam), _) => {
                return Err(Error::in_file(path, "this format needs a .csv file"));
            }
            (Some(_), _) => return Err(Error::in_file(path, "this format needs a .npz file")),
            (None, "drn") => (numbered("DRN")?.drn()?, &SETS),
            (None, "tra") => (numbered("PRISM's format")?.prism()?, &SETS),
            (None, "umb") => (numbered("UMB")?.umb()?, &SETS),
            (None, "dot") => (vec![dot::write(self, path)?], &["start"]),
            (None, "json") => {
                let write = |out: &mut dyn std::io::Write| Ok(serde_json::to_writer(out, &Stored::of(self))?);
                (
                    vec![Destination::written(path, write)?],
                    &["named sets", "start", "lambda", "count", "interest"],
                )
            }
            (None, _) if Self::check_extension(path).and(Format::of(path))? == Format::Npz => {
                (vec![self.write_arrays(path)?], &COLUMNS)
            }
            (None, _) => {
                let mut file = TableFile::create(path)?;
                self.write_rows(&mut file)?;
                (vec![file.close()?], &COLUMNS)
            }
        };
        let columns = &self.columns;
        let has = [
            ("named sets", !self.sets.is_empty()),
            ("start", self.start.is_some()),
            ("lambda", columns.lambda.is_some()),
            ("count", columns.count.is_some()),
            ("interest", columns.interest.is_some()),
        ];
        let left_out = has
            .into_iter()
            .filter(|(name, has)| *has && !kept.contains(name))
            .map(|(name, _)| name)
            .collect();
        let written =
            Written { files: files.iter().map(|file| file.path().into()).collect(), gamma, left_out };
        // Nothing is replaced until every file is complete.
        files.into_iter().try_for_each(Destination::place).map(|()| written)
    }

    /// Checks that a path names a format that a model can be written in.
    pub(crate) fn check_extension(path: &Path) -> Result<()> {
        if ["drn", "tra", "umb", "dot", "json"].contains(&source::extension(path).as_str())
            || Format::of(path).is_ok()
        {
            return Ok(());
        }
        Err(Error::in_file(
            path,
            "a model is written as .csv, .tsv, .parquet, .xlsx, .npz, .json, .drn, .tra, .umb or .dot",
        ))
    }

    /// The columns of numbers, by the names that they are read under.
    fn named_signals(&self) -> impl Iterator<Item = (String, &Signal)> {
        let columns = &self.columns;
        let rewards = columns.rewards.iter().map(|(name, signal)| {
            (if name.is_empty() { "reward".into() } else { format!("reward_{name}") }, signal)
        });
        let others = [("gamma", &columns.gamma), ("lambda", &columns.lambda), ("count", &columns.count)];
        rewards
            .chain(others.into_iter().filter_map(|(name, signal)| Some((name.to_owned(), signal.as_ref()?))))
    }

    fn has_endings(&self) -> bool {
        self.columns.terminated.is_some() || self.dynamics.has_terminal_states()
    }

    fn write_rows(&self, file: &mut TableFile) -> Result<()> {
        let (mut states, mut rows) = ((0..self.states.len()).peekable(), Vec::<Transition>::new());
        while states.peek().is_some() {
            rows.clear();
            while let Some(state) = states.next_if(|_| rows.len() < 500_000) {
                self.dynamics
                    .actions()
                    .pairs(state)
                    .for_each(|pair| rows.extend(self.dynamics.transitions_of(state, pair)));
            }
            let rows = &rows;
            let mut sheet = Sheet::new(rows.len())
                .labels("state", &self.states, |row| Some(rows[row].state))
                .labels("action", &self.actions, |row| Some(rows[row].action))
                .labels("next_state", &self.states, |row| Some(rows[row].next))
                .numbers("probability", |row| rows[row].probability);
            for (name, signal) in self.named_signals() {
                sheet = sheet.numbers(&name, move |row| signal.at(rows[row]));
            }
            if self.has_endings() {
                sheet = sheet.flags("terminated", |row| self.ends(rows[row]));
            }
            file.push(&sheet)?;
        }
        Ok(())
    }

    fn write_arrays(&self, path: &Path) -> Result<Destination> {
        let (mut arrays, actions, outcomes) =
            (Arrays::create(path)?, self.dynamics.actions(), self.dynamics.outcomes());
        let per_outcome =
            |value: &dyn Fn(Transition) -> f64| self.dynamics.transitions().map(value).collect::<Vec<f64>>();
        let pairs = || {
            (0..actions.state_count()).flat_map(|state| actions.pairs(state).map(move |pair| (state, pair)))
        };
        arrays.vector("data", &per_outcome(&|t| t.probability))?;
        arrays.vector("indices", bytemuck::cast_slice::<u32, i32>(outcomes.next))?;
        arrays.vector("indptr", &outcomes.first.iter().map(|&first| first as i64).collect::<Vec<_>>())?;
        arrays.vector("state", &pairs().map(|(state, _)| state as i32).collect::<Vec<_>>())?;
        arrays.vector("action", &pairs().map(|(_, pair)| actions.action(pair) as u32).collect::<Vec<_>>())?;
        for (name, signal) in self.named_signals() {
            match signal {
                Signal::Constant(_) | Signal::PerState(_) | Signal::PerPair(_)
                    if name.starts_with("reward") =>
                {
                    let of_pair = |(state, pair)| {
                        self.dynamics.transitions_of(state, pair).next().map_or(0.0, |t| signal.at(t))
                    };
                    arrays.vector(&name, &pairs().map(of_pair).collect::<Vec<_>>())?;
                }
                _ => arrays.vector(&name, &per_outcome(&|t| signal.at(t)))?,
            }
        }
        if self.has_endings() {
            arrays.vector(
                "terminated",
                &self.dynamics.transitions().map(|t| u8::from(self.ends(t))).collect::<Vec<_>>(),
            )?;
        }
        self.close_with_labels(arrays)
    }

    pub(super) fn close_with_labels(&self, mut arrays: Arrays) -> Result<Destination> {
        for (name, labels) in [("state_labels", &self.states), ("action_labels", &self.actions)] {
            if **labels != Labels::indices(labels.len()) {
                arrays.texts(name, labels.iter().map(|label| label.to_string()))?;
            }
        }
        arrays.close()
    }
}
