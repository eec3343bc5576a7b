//! `mdp epsilon`.

use std::path::PathBuf;

use clap::Args;
use mdp_core::{Distribution, Sense};
use mdp_discount::{EPSILON_RESOLUTION, EpsilonRange, Solver};

use super::args::ModelArgs;
use super::json::{Json, Object};
use super::session::{Phase, Session};
use super::summary::{self, certified, counted, rough};
use super::tasks::OneTask;
use crate::Result;
use crate::report::{Chart, Mark};
use crate::write::{Sheet, TableFile};

#[derive(Debug, Args)]
pub(crate) struct Epsilon {
    /// The largest ε to consider, at most 0.99
    #[arg(long, value_name = "EPSILON", default_value_t = 0.5)]
    up_to: f64,
    /// Treat rewards as costs
    #[arg(long)]
    minimize: bool,
    /// Measure what is given up from a state, a named set, `uniform`, or a table [default: the model's, or uniform]
    #[arg(long, value_name = "START", allow_negative_numbers = true)]
    start: Option<String>,
    /// Write each range's policy to a .csv, .tsv, .parquet or .xlsx file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    pub(super) report: super::args::ReportArgs,
    #[command(flatten)]
    task: OneTask,
    #[command(flatten)]
    model: ModelArgs,
}

/// What a range's policy loses under hard termination, and how it differs from the one before.
struct Cost {
    given_up: f64,
    most_given_up: f64,
    error_bound: f64,
    changes: usize,
}

pub(super) fn run(session: &Session, args: &Epsilon) -> Result<()> {
    session.check_output(
        args.output.as_deref(),
        [Some(&*args.model.model), args.task.tasks.as_deref(), args.start.as_ref().map(AsRef::as_ref)],
    )?;
    let model = session.read_model(&args.model)?;
    let (task, states) = (args.task.build(session, &model, &args.model)?, model.states.len());
    let start = session
        .read_start(&model, args.start.as_deref())?
        .map_or_else(|| Distribution::uniform(states), Ok)?;
    let mut output = args.output.as_deref().map(TableFile::create).transpose()?;

    session.enter(Phase::Compute);
    let sense = if args.minimize { Sense::Minimize } else { Sense::Maximize };
    let ranges = Solver::new()
        .sense(sense)
        .watch(session.watch())
        .epsilon_ranges(&task, args.up_to)
        .map_err(|error| model.explain(error))?;
    let cost = |index: usize| {
        let (best, own, before) =
            (&ranges[0].hard_values, &ranges[index].hard_values, &ranges[index.saturating_sub(1)].policy);
        let loss = |state: usize| sense.orient(best.value(state) - own.value(state)).max(0.0);
        Cost {
            given_up: start.support().map(|(state, share)| share * loss(state)).sum(),
            most_given_up: (0..states).map(loss).fold(0.0, f64::max),
            error_bound: best.error_bound() + own.error_bound(),
            changes: (0..states)
                .filter(|&state| before.action(state) != ranges[index].policy.action(state))
                .count(),
        }
    };
    let costs: Vec<Cost> = (0..ranges.len()).map(cost).collect();

    session.enter(Phase::Write);
    for range in &ranges {
        let sheet =
            Sheet::new(states).numbers("epsilon_from", |_| range.from).numbers("epsilon_to", |_| range.to);
        let sheet = sheet
            .labels("state", &model.states, Some)
            .labels("action", &model.actions, |state| range.policy.action(state));
        output.as_mut().map_or(Ok(()), |file| file.push(&sheet))?;
    }
    output.map_or(Ok(()), TableFile::finish)?;
    session.draw(|page| {
        let steps = |height: fn(&Cost) -> f64| {
            ranges
                .iter()
                .zip(&costs)
                .flat_map(move |(range, cost)| [range.from, range.to].map(|end| (end, height(cost))))
        };
        let chart = Chart::new("ε", "return given up", Mark::Line)
            .series("from the start", steps(|cost| cost.given_up));
        page.about(&model.name).chart(
            "What each range's policy gives up under hard termination",
            chart.series("at worst", steps(|cost| cost.most_given_up)),
        );
        let changes = ranges
            .iter()
            .zip(&costs)
            .map(|(range, cost)| (range.from, cost.changes as f64))
            .chain([(args.up_to, 0.0)]);
        page.chart(
            "Where the optimal policy changes",
            Chart::new("ε", "states that change action", Mark::Stems).series("", changes),
        );
    });
    let describe = |(range, cost): (&'_ EpsilonRange, &Cost)| {
        let (policy, actions) = (range.policy.clone(), &model.actions);
        let policy = args.output.is_none().then(|| {
            Json::by_label(&model.states, move |state| policy.action(state).map(|action| actions.get(action)))
        });
        let object = Object::new()
            .with("from", range.from)
            .with("to", range.to)
            .with("given_up", cost.given_up)
            .with("most_given_up", cost.most_given_up);
        object
            .with("changed_states", cost.changes)
            .with("bias", range.bias)
            .with("bias_bound", range.bias_bound)
            .maybe("policy", policy)
    };
    let row = |index: usize| {
        let (range, cost) = (&ranges[index], &costs[index]);
        let ends = [range.from, range.to].map(|end| certified(end, 4.0 * EPSILON_RESOLUTION));
        let losses = [cost.given_up, cost.most_given_up]
            .map(|loss| certified(loss, cost.error_bound.max(1e-5 * loss)));
        [&ends[..], &[cost.changes.to_string()], &losses, &[rough(range.bias), rough(range.bias_bound)]]
            .concat()
    };
    let text = || {
        let free = ranges
            .iter()
            .zip(&costs)
            .take_while(|(_, cost)| cost.most_given_up <= cost.error_bound)
            .last()
            .map_or(0.0, |(range, _)| range.to);
        format!(
            "Up to ε = {}, the optimal policy gives up nothing under hard termination. There {} {} up to {}.\n\n{}\nBias: the most that the policy's values at the range's end differ from its values at ε = 0.\n",
            certified(free, 4.0 * EPSILON_RESOLUTION),
            if ranges.len() == 1 { "is" } else { "are" },
            counted(ranges.len(), "range"),
            args.up_to,
            summary::table(
                &[
                    "from ε",
                    "to ε",
                    "states changed",
                    "given up from the start",
                    "at worst",
                    "bias",
                    "ε·max|v|"
                ],
                ranges.len(),
                row
            )
        )
    };
    session.print(
        &model.ignored,
        || Object::new().with("ranges", Json::list(ranges.iter().zip(&costs).map(describe))),
        text,
    )
}
