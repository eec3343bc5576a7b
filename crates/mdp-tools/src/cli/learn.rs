//! `mdp learn`, and the options for reading a log.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use mdp_core::Support;
use mdp_horizon::THIN;

use super::json::{Json, Object};
use super::session::{Phase, Session};
use super::summary::counted;
use super::thin::percent;
use crate::error::listed;
use crate::{CountedLog, DeadEnds, LearnedModel, LogOptions, Result};

#[derive(Debug, Args)]
pub(crate) struct LogArgs {
    /// Tables `state, action, next_state[, reward][, terminated][, truncated][, episode][, count]`, or folders of them
    #[arg(required = true, value_name = "LOG")]
    pub(super) logs: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) columns: ColumnArgs,
    /// A state that the log never leaves ends an episode
    #[arg(long, conflicts_with = "unexplored_dead_ends", help_heading = "Log")]
    terminal_dead_ends: bool,
    /// A state that the log never leaves only ended the recording
    #[arg(long, help_heading = "Log")]
    unexplored_dead_ends: bool,
}

#[derive(Debug, Args)]
pub(crate) struct ColumnArgs {
    /// Take a field from a column of another name, as in episode=patient_id (repeatable)
    #[arg(long, value_name = "FIELD=NAME", value_parser = renaming, help_heading = "Log")]
    column: Vec<(String, String)>,
}

fn renaming(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(field, name)| (field.trim().into(), name.into()))
        .ok_or_else(|| "write it as FIELD=NAME, such as state=observation".into())
}

impl ColumnArgs {
    pub(super) fn options(&self, session: &Session) -> LogOptions {
        LogOptions { columns: self.column.clone(), dead_ends: DeadEnds::AsLogged, encoding: session.encoding }
    }
}

impl LogArgs {
    pub(super) fn options(&self, session: &Session) -> LogOptions {
        let dead_ends = match (self.terminal_dead_ends, self.unexplored_dead_ends) {
            (true, _) => DeadEnds::Terminal,
            (_, true) => DeadEnds::Unexplored,
            _ => DeadEnds::AsLogged,
        };
        LogOptions { dead_ends, ..self.columns.options(session) }
    }

    pub(super) fn check_output(&self, session: &Session, output: &Path, start: Option<&str>) -> Result<()> {
        session.check_model_output(
            output,
            self.logs.iter().map(|path| Some(&**path)).chain([start.map(Path::new)]),
        )
    }
}

#[derive(Debug, Args)]
pub(crate) struct Learn {
    /// The .csv, .tsv, .parquet, .xlsx or .npz file to write the model to
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    pub(super) report: super::args::ReportArgs,
    /// Leave out each pair that was seen fewer than N times
    #[arg(long, value_name = "N", default_value_t = 0.0)]
    min_count: f64,
    /// Add this count to every outcome in the prior's support (Dirichlet smoothing)
    #[arg(long, value_name = "ALPHA", default_value_t = 0.0)]
    smoothing: f64,
    /// The prior's support
    #[arg(long, value_enum, value_name = "WHERE", default_value = "all", requires = "smoothing")]
    smooth_over: Over,
    #[command(flatten)]
    log: LogArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Over {
    /// Every next state in the log
    All,
    /// The next states that followed the same state, under any action
    State,
}

pub(super) fn run(session: &Session, args: &Learn) -> Result<()> {
    args.log.check_output(session, &args.output, None)?;
    let log = CountedLog::read(&args.log.logs, &args.log.options(session))?;
    session.enter(Phase::Compute);
    let support = if let Over::All = args.smooth_over { Support::Everywhere } else { Support::SameState };
    let LearnedModel { model, transitions, unexplored } =
        log.learn(args.min_count, args.smoothing, support)?;
    session.note_lookalikes(&model);
    session.during(Phase::Write, || model.write(&args.output, None))?;
    let (states, pairs) = (model.states.len(), model.dynamics.pair_count() - unexplored.len());
    let seen =
        || model.columns.count.as_ref().map_or_else(Vec::new, |count| count.pair_sums(&model.dynamics));
    session.draw(|page| super::pictures::thinness(page, &model, &seen()));
    let object = || {
        let transitions = if transitions.fract() == 0.0 && transitions < 9e15 {
            Json::Count(transitions as u64)
        } else {
            Json::Number(transitions)
        };
        Object::new()
            .with("transitions", transitions)
            .with("states", states)
            .with("pairs", pairs)
            .with("unexplored", unexplored.len())
    };
    let text = || {
        let thin = seen().iter().filter(|&&count| count > 0.0 && count < THIN).count();
        let mut text = format!(
            "Learned {} and {} from {transitions} transitions, and wrote {}\n",
            counted(states, "state"),
            counted(pairs, "pair"),
            args.output.display()
        );
        text += &format!(
            "Thin pairs, seen fewer than {THIN} times: {thin} ({})\n",
            percent(thin as f64 / pairs.max(1) as f64)
        );
        if !unexplored.is_empty() {
            let names = listed(unexplored.iter().map(|&state| model.states.get(state)));
            text += &format!(
                "Unexplored states, which stay put at the lowest reward: {} ({names})\n",
                unexplored.len()
            );
        }
        text
    };
    session.print(&model.ignored, object, text)
}
