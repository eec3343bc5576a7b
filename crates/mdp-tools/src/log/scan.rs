//! The rows of a log, from any number of files, in order and in constant memory.

use std::path::{Path, PathBuf};

use mdp_core::Experience;

use super::LogOptions;
use crate::error::{listed, quoted, suggestion};
use crate::table::fields::{ACTION, COUNT, NEXT_STATE, REWARD, STATE, TERMINATED};
use crate::table::{Dictionary, Field, Kind, Schema, Table, parts};
use crate::{Error, Result};

const FIELDS: [Field; 8] = [
    STATE,
    ACTION.optional(),
    NEXT_STATE.optional(),
    REWARD,
    TERMINATED,
    Field::new("truncated", Kind::Flag, &["truncation", "truncations", "timeout", "timeouts"])
        .optional()
        .or_blank(),
    COUNT,
    Field::new("episode", Kind::Label, &["episodeid", "episodeindex", "ep", "trajectory", "trajectoryid"])
        .optional(),
];

/// Where a terminated episode goes, in a log that has no next states.
const END: &str = "(end)";

/// One row, with its labels as codes.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) step: Experience,
    pub(super) weight: f64,
    pub(super) truncated: bool,
    /// The index of the file, and the episode's code if there is an episode column.
    pub(super) file: usize,
    pub(super) episode: Option<u32>,
}

/// What is known once the log has been read.
#[derive(Debug, Default)]
pub(super) struct Scanned {
    pub(super) name: String,
    pub(super) dictionary: Dictionary,
    pub(super) has_rewards: bool,
    pub(super) has_terminations: bool,
    pub(super) ignored: Vec<String>,
}

/// Shows `each` every transition. It may refuse one, and the message then gets the file and line.
pub(super) fn scan(
    paths: &[PathBuf],
    options: &LogOptions,
    with_episodes: bool,
    mut each: impl FnMut(Row) -> Result<(), String> + Send,
) -> Result<Scanned> {
    let names = || FIELDS.iter().map(|field| field.name);
    if let Some((field, _)) = options.columns.iter().find(|(field, _)| !names().any(|name| name == field)) {
        return Err(Error::input(format!(
            "--column: a log has no field {}{}; it has {}",
            quoted(field),
            suggestion(field, names()),
            listed(names())
        )));
    }
    let mut scanned = Scanned {
        name: paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", "),
        ..Scanned::default()
    };
    let (mut first_columns, mut linker) = (None, Linker::default());
    let whole = Schema { fields: &FIELDS, renamed: &options.columns, ..Schema::default() };
    let files = paths.iter().map(|path| parts(path, &whole)).collect::<Result<Vec<_>>>()?.concat();
    for (file, path) in files.iter().enumerate() {
        // Episodes' names would take memory by the row, so they are read only where they are needed.
        let has_next = [STATE, NEXT_STATE];
        let skip_episodes = !with_episodes
            && path != Path::new("-")
            && Table::fits(
                path,
                &Schema { fields: &has_next, renamed: &options.columns, ..Schema::default() },
                options.encoding,
            );
        let schema = Schema {
            fields: &FIELDS[..FIELDS.len() - usize::from(skip_episodes)],
            renamed: &options.columns,
            ..Schema::default()
        };
        let mut table = Table::stream(
            path,
            &schema,
            options.encoding,
            std::mem::take(&mut scanned.dictionary),
            |table| linker.consume(table, file, &mut each),
        )?;
        table.faults.check()?;
        let columns =
            ["action", "next_state", "reward", "terminated"].map(|name| (name, table.header.has(name)));
        if let Some(((name, _), _)) =
            first_columns.get_or_insert(columns).iter().zip(columns).find(|(first, own)| first.1 != own.1)
        {
            return Err(Error::in_file(
                path,
                format_args!("some of the log's files have a {name} column and others do not"),
            ));
        }
        (scanned.has_rewards, scanned.has_terminations) =
            (table.header.has("reward"), table.header.has("terminated"));
        scanned.ignored =
            table.header.ignored.into_iter().filter(|name| !name.eq_ignore_ascii_case("episode")).collect();
        scanned.dictionary = table.dictionary;
    }
    Ok(scanned)
}

/// Turns columns into rows, and finds each next state in the following row of its episode where the log has none.
#[derive(Default)]
struct Linker {
    waiting: foldhash::HashMap<Option<u32>, Row>,
}

impl Linker {
    fn consume(
        &mut self,
        table: &mut Table,
        file: usize,
        each: &mut impl FnMut(Row) -> Result<(), String>,
    ) -> Result<()> {
        let [state, action, next, episode] =
            ["state", "action", "next_state", "episode"].map(|name| table.labels(name));
        let ([reward, count], [terminated, truncated]) = (
            ["reward", "count"].map(|name| table.numbers(name)),
            ["terminated", "truncated"].map(|name| table.flags(name)),
        );
        if next.is_none()
            && (count.is_some() || (episode.is_none() && terminated.is_none() && truncated.is_none()))
        {
            let needs = "without one, next states come from consecutive rows, which needs an episode, terminated or truncated column and no count";
            return Err(Error::input(format!(
                "{}: there is no next_state column among those read, and {} were not; {needs}; to name a column, pass --column FIELD=NAME",
                table.lines.file().display(),
                listed(&table.header.ignored)
            )));
        }
        let end = if next.is_none() { table.dictionary.code_of_text(END).map_err(Error::input)? } else { 0 };
        fn cell<T: Copy>(column: &Option<Vec<T>>, row: usize) -> Option<T> {
            column.as_ref().map(|column| column[row])
        }
        for (index, &state) in
            state.iter().flatten().enumerate().take(if table.faults.is_empty() { usize::MAX } else { 0 })
        {
            let (action, reward, terminated) = (
                cell(&action, index).unwrap_or(0),
                cell(&reward, index).unwrap_or(0.0),
                cell(&terminated, index) == Some(true),
            );
            let step =
                Experience { state, action, next: cell(&next, index).unwrap_or(end), reward, terminated };
            let row = Row {
                step,
                weight: cell(&count, index).unwrap_or(1.0),
                truncated: cell(&truncated, index) == Some(true),
                file,
                episode: cell(&episode, index),
            };
            let taken = match next {
                _ if row.weight < 0.0 => Err(format!("count is {}, but cannot be negative", row.weight)),
                Some(_) => each(row),
                None => self.link(row, each),
            };
            if let Err(fault) = taken {
                table.fault(index, |_| fault);
            }
        }
        table.clear();
        Ok(())
    }

    /// A last row that did not terminate has no known next state, and serves only as the one before it's.
    fn link(&mut self, row: Row, each: &mut impl FnMut(Row) -> Result<(), String>) -> Result<(), String> {
        if let Some(before) = self.waiting.remove(&row.episode).filter(|before| before.file == row.file) {
            each(Row {
                step: Experience { next: row.step.state, ..before.step },
                truncated: row.truncated && !row.step.terminated,
                ..before
            })?;
        }
        if row.step.terminated {
            each(row)?;
        } else if !row.truncated {
            self.waiting.insert(row.episode, row);
        }
        Ok(())
    }
}
