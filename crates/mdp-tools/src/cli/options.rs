//! `mdp options`.

use std::path::PathBuf;

use clap::Args;
use mdp_core::engine::sum;
use mdp_discount::{MarkovOption, OptionModel, OptionOutcome, Primitives, Solver};

use super::answer::{Answer, States};
use super::args::ModelArgs;
use super::json::Object;
use super::session::{Phase, Session};
use super::summary::{self, certified};
use super::tasks::check_discount;
use crate::error::shown;
use crate::model::extended;
use crate::{Error, Model, PolicySource, Result, TaskFile};

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// The options, as tasks: γ is the model's times 1 − β(s′), interest is positive where the option may start, and
    /// the policy is the task's own or else its optimal one
    #[arg(long, value_name = "FILE")]
    tasks: PathBuf,
    /// Keep the primitive actions only where no option can start
    #[arg(long)]
    options_only: bool,
    /// Also give the plan's mean value from a state, a named set, `uniform`, or a table
    #[arg(long, value_name = "START", allow_negative_numbers = true)]
    start: Option<String>,
    /// Write the semi-Markov model, with each option as an action, to a .csv, .tsv, .parquet, .xlsx or .npz file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
}

pub(super) fn run(session: &Session, args: &Options) -> Result<()> {
    let model = session.read_model(&args.model)?;
    let file = TaskFile::read(&args.tasks, &model, session.encoding)?;
    let inputs = [&*args.model.model, &args.tasks]
        .into_iter()
        .chain(args.start.as_ref().map(AsRef::as_ref))
        .chain(file.inputs());
    session.check_output(args.output.as_deref(), inputs.map(Some))?;
    check_discount(&model, args.model.gamma)?;
    let (base, start) = (
        model.task(args.model.reward.as_deref(), args.model.gamma)?,
        session.read_start(&model, args.start.as_deref())?,
    );
    if let Some(name) = file.names().iter().find(|name| model.actions.find(name.as_str()).is_some()) {
        return Err(Error::in_file(
            &args.tasks,
            format_args!("the option {} has the name of an action; rename it", crate::error::quoted(name)),
        ));
    }

    session.enter(Phase::Compute);
    let solver = Solver::new().watch(session.watch());
    let model_of = |index: usize| {
        let task = file.task(index, args.model.defaults())?;
        let option = match file.policy(index) {
            Some(path) => MarkovOption::from_task(
                &base,
                &task,
                PolicySource::read(&model, Some(path), session.encoding)?.policy(&model, &task, &[])?,
            ),
            None => solver.subgoal_option(&base, &task),
        };
        option
            .and_then(|option| solver.option_model(&base, &option))
            .map_err(|error| file.about(index, model.explain(error)))
    };
    let options: Vec<OptionModel> = (0..file.names().len()).map(model_of).collect::<Result<_>>()?;
    let actions = extended(&model.actions, file.names().iter().cloned())?;
    let primitives = if args.options_only { Primitives::WhereNoOption } else { Primitives::Everywhere };
    let named = Model::new(&model.name, model.dynamics.clone(), (*model.states).clone(), actions.clone())?;
    let task = mdp_discount::with_options(&base, &options, model.actions.len(), primitives)
        .map_err(|error| named.explain(error))?;
    let semi_markov = Model::from_task(&model.name, &task, (*model.states).clone(), actions)?;
    let best = solver.solve(&task).map_err(|error| named.explain(error))?;
    let states = States { policy: Some(best.policy().clone()), ..States::new((**best).clone()) };
    let mut plan = Answer::new("Highest expected return with the options".into(), states, start.as_ref())
        .map_err(|error| named.explain(error))?;

    session.enter(Phase::Write);
    args.output.as_ref().map_or(Ok(()), |path| semi_markov.write(path, None).map(drop))?;
    let per_state = args.output.is_none();
    plan.states.take_if(|_| session.json && !per_state);
    let object = || {
        plan.json(&semi_markov).with(
            "options",
            file.names()
                .iter()
                .zip(&options)
                .map(|(name, option)| (name, describe(&model, option, per_state)))
                .collect::<Object>(),
        )
    };
    let row = |index: usize| {
        let OptionModel { outcomes, error_bound, .. } = &options[index];
        let span = |field: fn(&OptionOutcome) -> f64| {
            let (low, high) = sum::range(&outcomes.iter().map(field).collect::<Vec<_>>());
            format!(
                "{} to {}",
                certified(low, error_bound.max(1e-5 * low.abs())),
                certified(high, error_bound.max(1e-5 * high.abs()))
            )
        };
        vec![
            shown(&file.names()[index]),
            outcomes.len().to_string(),
            span(|outcome| outcome.duration),
            span(|outcome| outcome.reward),
        ]
    };
    session.print(&model.ignored, object, || {
        format!(
            "{}\n{}",
            plan.summary(&semi_markov),
            summary::table(&["option", "starts in", "expected duration", "reward"], options.len(), row)
        )
    })
}

fn describe<'a>(model: &'a Model, option: &OptionModel, per_state: bool) -> Object<'a> {
    let by_state = |field: &dyn Fn(&OptionOutcome) -> super::json::Json<'a>| {
        per_state.then(|| {
            option
                .outcomes
                .iter()
                .map(|outcome| (model.states.get(outcome.state), field(outcome)))
                .collect::<Object>()
        })
    };
    Object::new()
        .with("error_bound", option.error_bound)
        .maybe("reward", by_state(&|outcome| outcome.reward.into()))
        .maybe("duration", by_state(&|outcome| outcome.duration.into()))
        .maybe(
            "transition",
            by_state(&|outcome| {
                outcome
                    .next
                    .iter()
                    .map(|&(next, weight)| (model.states.get(next), weight))
                    .collect::<Object>()
                    .into()
            }),
        )
}
