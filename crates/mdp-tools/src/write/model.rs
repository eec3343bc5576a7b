//! Writing a model so that it reads back the same.

use std::path::Path;

use mdp_core::{Labels, Signal, Transition};

use super::{Arrays, Format, Sheet, TableFile};
use crate::{Model, Result};

impl Model {
    /// Writes the model as a table, or as `.npz` arrays. A transition into a terminal state is marked `terminated`.
    pub fn write(&self, path: &Path) -> Result<()> {
        self.check_stationary("a conversion")?;
        if Format::of(path)? == Format::Npz {
            return self.write_arrays(path);
        }
        let mut file = TableFile::create(path)?;
        self.write_rows(&mut file)?;
        file.finish()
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

    fn write_arrays(&self, path: &Path) -> Result<()> {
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
        for (name, labels) in [("state_labels", &self.states), ("action_labels", &self.actions)] {
            if **labels != Labels::indices(labels.len()) {
                arrays.texts(name, labels.iter().map(|label| label.to_string()))?;
            }
        }
        arrays.finish()
    }
}
