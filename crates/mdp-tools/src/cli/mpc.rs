//! `mdp mpc`.

use std::path::{Path, PathBuf};

use clap::Args;
use mdp_core::{Policy, Schedule, Sense};
use mdp_horizon::{Horizon, Keep};

use super::args::{ModelArgs, steps};
use super::compare::Matched;
use super::json::{Json, Object};
use super::session::{Phase, Session};
use super::summary::{self, counted};
use crate::error::shown;
use crate::{Model, Result, Timeline};

#[derive(Debug, Args)]
pub(crate) struct Mpc {
    /// Plan K steps ahead at each step, even past the horizon
    #[arg(long, value_name = "K", value_parser = steps, allow_negative_numbers = true)]
    lookahead: usize,
    /// Act for H steps
    #[arg(long, value_name = "H", value_parser = steps, allow_negative_numbers = true)]
    horizon: usize,
    /// A state, a named set, `uniform`, or a table `state, probability` [default: the model's own]
    #[arg(long, value_name = "START", allow_negative_numbers = true)]
    start: Option<String>,
    /// Act in this model, while planning in the other
    #[arg(long, value_name = "MODEL")]
    true_model: Option<PathBuf>,
    /// Treat rewards as costs
    #[arg(long)]
    minimize: bool,
    /// Write the controller's policy to a .csv, .tsv, .parquet or .xlsx file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
}

pub(super) fn run(session: &Session, args: &Mpc) -> Result<()> {
    session.check_output(
        args.output.as_deref(),
        [Some(&*args.model.model), args.true_model.as_deref(), args.start.as_deref().map(Path::new)],
    )?;
    let planned = session.read_model(&args.model)?;
    let real = args
        .true_model
        .as_ref()
        .map(|path| Model::read(path, &session.read_options(&args.model)))
        .transpose()?;
    let real = real.as_ref().unwrap_or(&planned);
    args.model.reward.as_deref().map_or(Ok(()), |name| real.reward(Some(name)).map(drop))?;
    let matched = Matched::new(real, &planned)?;
    let (catalog, start) = (&matched.catalog, matched.start(session, real, args.start.as_deref())?);
    let make = |model: &Model| matched.task(model, &args.model);
    let (planning, acting) = (
        Timeline::new(&planned, args.horizon + args.lookahead - 1, None, make)?,
        Timeline::new(real, args.horizon, Some(&start), make)?,
    );

    session.enter(Phase::Compute);
    let sense = if args.minimize { Sense::Minimize } else { Sense::Maximize };
    let closed_loop = || {
        let schedule = controller(&planning, &acting, args, |horizon| {
            horizon.sense(sense).watch(session.watch()).plan_keeping(Keep::FirstStage)
        })?;
        Ok((
            acting.horizon(args.horizon).watch(session.watch()).evaluate(&schedule)?.expected(&start)?,
            schedule,
        ))
    };
    let (expected, schedule) = closed_loop().map_err(|error| catalog.explain(error))?;

    session.enter(Phase::Write);
    args.output.as_ref().map_or(Ok(()), |path| catalog.write_policy(&schedule, path))?;
    let action = |state: usize| Some(catalog.actions.get(schedule.stage(0)?.action(state)?));
    let object = || {
        Object::new()
            .with("return", expected.value)
            .with("error_bound", expected.error_bound)
            .maybe("policy", args.output.is_none().then(|| Json::by_label(&catalog.states, action)))
    };
    let text = || {
        let table = summary::table(&["state", "action"], real.states.len(), |state| {
            vec![shown(catalog.states.get(state)), action(state).map_or_else(String::new, shown)]
        });
        format!(
            "Looking {} ahead, the controller's expected return in {}: {}\n\n{table}",
            counted(args.lookahead, "step"),
            counted(args.horizon, "step"),
            summary::bounded(expected)
        )
    };
    session.print(&planned.ignored, object, text)
}

/// The first action of the plan from each stage, as it is followed in the true model.
fn controller(
    planning: &Timeline,
    acting: &Timeline,
    args: &Mpc,
    plan: impl Fn(Horizon) -> mdp_core::Result<mdp_horizon::Plan>,
) -> mdp_core::Result<Schedule> {
    let from = |stage: usize| {
        let ahead = planning.changed().iter().filter_map(|changed| changed.checked_sub(stage));
        let task_at = |later: usize| planning.at(stage + later).map(std::borrow::Cow::into_owned);
        let plan = plan(Horizon::new(planning.usual(), args.lookahead).changing(ahead, &task_at))?;
        plan.policy(0)
            .expect("a plan keeps its first stage")
            .transferred(acting.at(stage)?.dynamics().actions())
    };
    let Some(last) = planning.changed().last().max(acting.changed().last()) else {
        return from(0).map(Schedule::Stationary);
    };
    mdp_core::Error::unless_within(
        "stages of a policy that changes with t",
        args.horizon,
        crate::policy::MAX_STAGES,
    )?;
    let mut policies: Vec<Policy> = (0..args.horizon.min(last + 2)).map(from).collect::<Result<_, _>>()?;
    policies.resize(args.horizon, policies[policies.len() - 1].clone());
    Ok(Schedule::Stages(policies))
}
