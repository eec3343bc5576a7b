//! `mdp audit`.

use std::path::{Path, PathBuf};

use clap::Args;
use mdp_core::Place;
use mdp_horizon::{AuditReport, Estimate, NoImportance, THIN};

use super::args::steps;
use super::json::{Json, Object};
use super::learn::LogArgs;
use super::session::{Phase, Session};
use super::summary::{aligned, counted, estimated};
use super::thin::percent;
use crate::{Error, Log, Model, Result};

#[derive(Debug, Args)]
pub(crate) struct Audit {
    /// The policy to judge, which must not have been chosen on this log: `uniform`, or a table
    #[arg(long, value_name = "POLICY")]
    policy: PathBuf,
    /// The policy that chose the logged actions, for importance sampling
    #[arg(long, alias = "behaviour", value_name = "POLICY")]
    behavior: Option<PathBuf>,
    /// Count H steps
    #[arg(long, value_name = "H", value_parser = steps, allow_negative_numbers = true)]
    horizon: usize,
    /// A state, `uniform`, or a table `state, probability` [default: the episodes' first states]
    #[arg(long, value_name = "START", allow_negative_numbers = true)]
    start: Option<String>,
    /// Call a pair thin if it was seen fewer than N times
    #[arg(long, value_name = "N", default_value_t = THIN)]
    thin: f64,
    #[command(flatten)]
    log: LogArgs,
}

pub(super) fn run(session: &Session, args: &Audit) -> Result<()> {
    let (options, paths) = (
        args.log.options(session),
        [Some(&*args.policy), args.behavior.as_deref()].into_iter().flatten().collect::<Vec<&Path>>(),
    );
    let log = Log::read(&args.log.logs, &options, &paths)?;
    let (policy, behavior) = (
        log.policy(&args.policy, args.horizon, &options)?,
        args.behavior.as_ref().map(|path| log.policy(path, args.horizon, &options)).transpose()?,
    );
    let (catalog, start) = (&log.catalog, session.read_start(&log.catalog, args.start.as_deref())?);
    let mut audit =
        mdp_horizon::Audit::new(&log.episodes, args.horizon).thin(args.thin).watch(session.watch());
    if let Some(behavior) = &behavior {
        audit = audit.behavior(behavior);
    }
    if let Some(start) = &start {
        audit = audit.start(start);
    }
    match &log.grouped {
        Some(_) if start.is_none() => {
            return Err(Error::input(format!(
                "{} has been grouped, so its episodes' first states are lost; pass --start",
                catalog.name
            )));
        }
        Some(counts) => audit = audit.counts(counts),
        None => {}
    }
    session.note_lookalikes(&log.catalog);
    session.enter(Phase::Compute);
    let report = audit.run(policy).map_err(|error| catalog.explain(error))?;
    session.print(
        &catalog.ignored,
        || json(&report, catalog, log.episodes.len()),
        || summary(&report, catalog, args),
    )
}

fn estimates(report: &AuditReport) -> [(&'static str, Option<Estimate>); 5] {
    let weighted = report.importance.as_ref().ok();
    [
        ("model", report.model),
        ("importance", weighted.map(|found| found.importance)),
        ("per_decision", weighted.map(|found| found.per_decision)),
        ("weighted_per_decision", weighted.map(|found| found.weighted_per_decision)),
        ("doubly_robust", weighted.map(|found| found.doubly_robust)),
    ]
}

fn obstacle(report: &AuditReport, catalog: &Model) -> Option<String> {
    Some(match *report.importance.as_ref().err()? {
        NoImportance::NoBehavior => "they need the behaviour policy; pass --behavior".into(),
        NoImportance::CutOff => "an episode was cut off before the horizon, so its return is unknown".into(),
        NoImportance::Uncovered { state, action } => {
            format!("the behaviour never takes {}", catalog.describe(Place { state, action: Some(action) }))
        }
        NoImportance::UnseenStart { state } => {
            format!("no episode begins in {}", catalog.describe(Place { state, action: None }))
        }
        _ => "the log has been grouped, and has no episodes".into(),
    })
}

fn json<'a>(report: &AuditReport, catalog: &Model, episodes: usize) -> Object<'a> {
    let describe = |estimate: Estimate| {
        let object = Object::new()
            .with("value", estimate.value)
            .with("interval", estimate.interval.ok().map(|(low, high)| Json::list([low, high])));
        object.maybe("no_interval", estimate.interval.err().map(|why| why.to_string()))
    };
    let weighted = report.importance.as_ref().ok();
    Object::new()
        .with("episodes", episodes)
        .with("unsupported_mass", report.unsupported_mass)
        .with("thin_mass", report.thin_mass)
        .with("return_range", Json::list([report.return_range.0, report.return_range.1]))
        .with(
            "estimates",
            estimates(report)
                .into_iter()
                .map(|(name, estimate)| (name, estimate.map(describe)))
                .collect::<Object>(),
        )
        .with("effective_sample_size", weighted.map(|found| found.effective_sample_size))
        .with("mean_weight", weighted.map(|found| found.mean_weight))
        .maybe("no_importance", obstacle(report, catalog))
}

fn summary(report: &AuditReport, catalog: &Model, args: &Audit) -> String {
    let (found, steps) = (estimates(report), counted(args.horizon, "step"));
    let interval = |(low, high): (f64, f64)| format!("{} to {}", estimated(low), estimated(high));
    let supported = [4, 0, 3].into_iter().find_map(|index| {
        found[index].1.and_then(|estimate| Some((found[index].0, estimate.value, estimate.interval.ok()?)))
    });
    let mut text = match supported {
        Some((name, value, ends)) => format!(
            "The policy earns about {} in {steps} (95% interval {}; {} estimate).\n",
            estimated(value),
            interval(ends),
            name.replace('_', " ")
        ),
        None => format!("This log cannot say what the policy earns in {steps} with any stated confidence.\n"),
    };
    let (unsupported, thin) = (percent(report.unsupported_mass), percent(report.thin_mass));
    text += &format!(
        "Its chance of taking a pair that the log lacks is {unsupported}, or has fewer than {} times {thin}.\n",
        args.thin
    );
    if report.model.is_none() {
        text += &format!(
            "In the log's model it earns {}, depending on what the missing pairs do.\n",
            interval(report.return_range)
        );
    }
    let row = |(name, estimate): (&str, Option<Estimate>)| {
        estimate.map(|estimate| {
            vec![
                name.replace('_', " "),
                estimated(estimate.value),
                estimate.interval.map_or_else(|why| format!("none: {why}"), interval),
            ]
        })
    };
    if found.iter().any(|(_, estimate)| estimate.is_some()) {
        text += &format!(
            "\n{}",
            aligned(&["estimate", "value", "95% interval"], found.into_iter().filter_map(row))
        );
    }
    text + &match &report.importance {
        Ok(found) => format!(
            "\nThe effective sample size is {:.1}, and the mean weight {:.3}.\n",
            found.effective_sample_size, found.mean_weight
        ),
        Err(_) => format!(
            "\nThere are no importance-sampling estimates: {}.\n",
            obstacle(report, catalog).unwrap_or_default()
        ),
    }
}
