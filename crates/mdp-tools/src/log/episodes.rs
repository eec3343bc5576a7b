//! A log as episodes, with the policies that are to be held against it.

use std::path::{Path, PathBuf};

use mdp_core::{Counts, Experience, Schedule, Task};
use mdp_horizon::Episodes;

use super::scan::{self, Row};
use super::{DeadEnds, LogOptions, check_dead_ends, number};
use crate::model::union;
use crate::table::fields::{ACTION, STATE};
use crate::table::{BLANK, Schema, Table};
use crate::{Error, Model, PolicySource, Result, Timeline};

/// A whole log in memory.
#[derive(Debug)]
pub struct Log {
    /// The episodes; none if the log has been grouped.
    pub episodes: Episodes,
    /// The counts, if the log has been grouped: if any row has a `count` other than 1.
    pub grouped: Option<Counts>,
    /// The labels and the known actions of each state. Its dynamics mean nothing.
    pub catalog: Model,
    choices: Task,
}

impl Log {
    /// Reads a log that has rewards. The states and actions that `policies` name are known too.
    ///
    /// Without an `episode` column, an episode ends where a row is flagged or the next does not follow from it.
    pub fn read(paths: &[PathBuf], options: &LogOptions, policies: &[&Path]) -> Result<Self> {
        let (mut rows, mut gatherer) = (Vec::new(), Gatherer::default());
        let scanned = scan::scan(paths, options, true, |row| {
            gatherer.episode_of(row).map(|episode| rows.push((episode, row.step, row.weight)))
        })?;
        if !scanned.has_rewards {
            return Err(Error::input(format!(
                "{}: there is no reward column; name it with --column reward=NAME",
                scanned.name
            )));
        }
        rows.retain(|row| row.2 > 0.0);
        let (mut states, mut actions) = number(&scanned, &mut rows, |row| &mut row.1)?;
        let mut pairs: Vec<(usize, usize)> =
            rows.iter().map(|(_, step, _)| (step.state as usize, step.action as usize)).collect();
        pairs.sort_unstable();
        pairs.dedup();

        let (mut left, mut dead_ends) = (vec![false; states.len()], Vec::new());
        pairs.iter().for_each(|&(state, _)| left[state] = true);
        for (_, step, _) in
            rows.iter_mut().filter(|(_, step, _)| !step.terminated && !left[step.next as usize])
        {
            step.terminated = options.dead_ends == DeadEnds::Terminal;
            dead_ends.push(step.next as usize);
        }
        dead_ends.sort_unstable();
        dead_ends.dedup();
        check_dead_ends(&scanned, options.dead_ends, &states, &dead_ends)?;

        for path in policies.iter().filter(|path| **path != Path::new("uniform")) {
            let mut table = Table::read(
                path,
                &Schema { fields: &[STATE, ACTION.or_blank()], ..Schema::default() },
                options.encoding,
            )?;
            table.faults.check()?;
            let (mut state, action) =
                (table.labels("state").unwrap_or_default(), table.labels("action").unwrap_or_default());
            let mut named: Vec<u32> = action.iter().copied().filter(|&code| code != BLANK).collect();
            let (own_states, own_actions) =
                (table.dictionary.number(&mut [&mut state]), table.dictionary.number(&mut [&mut named]));
            (states, actions) = (union(&states, &own_states)?, union(&actions, &own_actions)?);
            let find = |(&state, &action): (&u32, &u32)| {
                states.find(own_states.get(state as usize)).zip(actions.find(table.dictionary.label(action)))
            };
            pairs.extend(state.iter().zip(&action).filter_map(find));
        }

        let (mut episodes, mut grouped) =
            (Episodes::new(states.len()), rows.iter().any(|row| row.2 != 1.0).then(Counts::new));
        if let Some(counts) = &mut grouped {
            rows.iter().try_for_each(|&(_, step, weight)| counts.add(step, weight))?;
        } else {
            rows.sort_by_key(|row| row.0);
            rows.chunk_by(|a, b| a.0 == b.0).try_for_each(|rows| {
                episodes.push(&rows.iter().map(|row| row.1).collect::<Vec<Experience>>())
            })?;
        }
        let (mut catalog, choices) = Model::of_actions(&scanned.name, states, actions, pairs)?;
        catalog.ignored = scanned.ignored;
        Ok(Self { episodes, grouped, catalog, choices })
    }

    /// One of the policies that the log was read with. `uniform` is over each state's known actions.
    pub fn policy(&self, path: &Path, steps: usize, options: &LogOptions) -> Result<Schedule> {
        PolicySource::read(&self.catalog, Some(path), options.encoding)?.schedule(
            &self.catalog,
            &Timeline::constant(&self.choices),
            &[],
            steps,
        )
    }
}

/// Numbers the episodes as their rows come.
#[derive(Default)]
struct Gatherer {
    count: usize,
    /// For each episode that is under way: its number, its file and where it stands.
    open: foldhash::HashMap<Option<u32>, (usize, usize, u32)>,
}

impl Gatherer {
    fn episode_of(&mut self, row: Row) -> Result<usize, String> {
        let number = match self.open.remove(&row.episode) {
            Some((number, _, state)) if state == row.step.state => number,
            Some((_, file, _)) if row.episode.is_some() && file == row.file => {
                return Err("the state is not the next state of its episode's last row; sort each episode's rows by time".into());
            }
            _ => {
                self.count += 1;
                self.count
            }
        };
        if !row.step.terminated && !row.truncated {
            self.open.insert(row.episode, (number, row.file, row.step.next));
        }
        Ok(number)
    }
}
