//! `mdp improve`.

use std::path::PathBuf;

use clap::Args;
use mdp_horizon::{Caution, Improver, THIN};

use super::args::steps;
use super::json::Object;
use super::learn::LogArgs;
use super::session::{Phase, Session};
use super::summary::{certified, counted, estimated};
use crate::{Error, Log, Result};

#[derive(Debug, Args)]
pub(crate) struct Improve {
    /// Plan H steps
    #[arg(long, value_name = "H", value_parser = steps, allow_negative_numbers = true)]
    horizon: usize,
    /// The .csv, .tsv, .parquet or .xlsx file to write the policy to
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Keep to the logged behaviour on each pair that was seen fewer than N times
    #[arg(long, value_name = "N", default_value_t = THIN)]
    thin: f64,
    /// Instead, charge a pair seen n times C standard deviations of the logged return, over √n
    #[arg(long, value_name = "C", conflicts_with = "thin")]
    penalty: Option<f64>,
    /// Judge from a state, `uniform`, or a table `state, probability` [default: the episodes' first states]
    #[arg(long, value_name = "START", allow_negative_numbers = true)]
    start: Option<String>,
    /// The seed for splitting the episodes
    #[arg(long, value_name = "K", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    log: LogArgs,
}

pub(super) fn run(session: &Session, args: &Improve) -> Result<()> {
    crate::write::Format::of(&args.output)?;
    args.log.check_output(session, &args.output, args.start.as_deref())?;
    let log = Log::read(&args.log.logs, &args.log.options(session), &[])?;
    let (catalog, start) = (&log.catalog, session.read_start(&log.catalog, args.start.as_deref())?);
    session.note_lookalikes(catalog);
    if log.grouped.is_some() {
        return Err(Error::input(format!(
            "{} has been grouped, and a policy is judged on whole episodes; give the log as it was recorded",
            catalog.name
        )));
    }
    session.enter(Phase::Compute);
    let caution = args.penalty.map_or(Caution::Bootstrap(args.thin), Caution::Penalty);
    let improver =
        Improver::new(&log.episodes, args.horizon).caution(caution).seed(args.seed).watch(session.watch());
    let found = start.iter().fold(improver, Improver::start).run().map_err(|error| catalog.explain(error))?;
    session.during(Phase::Write, || catalog.write_policy(&found.policy, &args.output))?;

    let object = || {
        let object = Object::new()
            .with("estimate", found.estimate)
            .with("standard_error", found.standard_error)
            .with("logged_return", found.logged_return)
            .with("improved", found.improved);
        object.with("in_sample", found.in_sample).with("episodes", log.episodes.len())
    };
    let (steps, logged, output) =
        (counted(args.horizon, "step"), estimated(found.logged_return), args.output.display());
    let text = || match found.improved {
        true => format!(
            "The new policy earns about {} in {steps}, give or take {}, against {logged} for the logged behaviour.\nThat is judged on episodes that did not choose it; on those that did, it would seem to earn {}.\nWrote it to {output}\n",
            estimated(found.estimate),
            certified(found.standard_error, 0.04 * found.standard_error),
            estimated(found.in_sample)
        ),
        false => format!(
            "No policy was better than the logged behaviour, which earns {logged} in {steps}, on episodes that did not choose it.\nWrote the logged behaviour to {output}\n"
        ),
    };
    session.print(&catalog.ignored, object, text)
}
