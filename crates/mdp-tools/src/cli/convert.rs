//! `mdp convert`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use mdp_core::Distribution;

use super::args::ModelArgs;
use super::example::write_model;
use super::session::{Phase, Session};
use super::tasks::OneTask;
use crate::model::extended;
use crate::{Model, ModelFormat, Result};

#[derive(Debug, Args)]
pub(crate) struct Convert {
    /// Change the kind of discount, keeping every discounted or total value and every optimal policy
    #[arg(long, value_enum, value_name = "KIND")]
    to: Option<Kind>,
    /// Write another tool's layout, where the extension does not say which
    #[arg(long, value_enum, value_name = "TOOL")]
    format: Option<ModelFormat>,
    /// Replace each reward by its mean over the action's outcomes, which keeps every expected value
    #[arg(long)]
    mean_rewards: bool,
    /// Store this start: a state, a named set, `uniform`, or a table `state, probability`
    #[arg(long, value_name = "START", allow_negative_numbers = true)]
    start: Option<String>,
    /// The file to write: .csv, .tsv, .parquet, .xlsx, .npz, .json, .drn, .tra, .umb, or .dot for a drawing
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    task: OneTask,
    #[command(flatten)]
    model: ModelArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Kind {
    /// γ(s′), through one hypothetical state for each transition
    StateBased,
    /// One γ for all transitions, and an absorbing state for what is discounted beyond it
    Constant,
}

pub(super) fn run(session: &Session, args: &Convert) -> Result<()> {
    session.check_model_output(
        &args.output,
        [Some(&*args.model.model), args.task.tasks.as_deref(), args.start.as_deref().map(Path::new)],
    )?;
    let mut model = session.read_model(&args.model)?;
    model.start = session.read_start(&model, args.start.as_deref())?;
    let mut model = converted(session, args, model)?;
    if args.mean_rewards {
        model.average_rewards();
    }
    match args.to {
        Some(Kind::StateBased) => session.note("each step is now two, so double any --horizon"),
        Some(Kind::Constant)
            if model
                .dynamics
                .transitions()
                .any(|t| t.next + 1 == model.states.len() && t.state != t.next) =>
        {
            session.note("some transitions now lead to the last, absorbing state; returns are kept, but not the chances of reaching states");
        }
        _ => {}
    }
    let constant = model.columns.gamma.as_ref().filter(|_| matches!(args.to, Some(Kind::Constant)));
    write_model(session, &model, &args.output, args.format, constant.map(|gamma| gamma.values()[0]))
}

fn converted(session: &Session, args: &Convert, mut model: Model) -> Result<Model> {
    if args.to.is_none() && args.task.tasks.is_none() {
        model.task_of(0.0.into(), model.discount(args.model.gamma)?, &[])?;
        model.columns.gamma = args.model.gamma.map(Into::into).or(model.columns.gamma);
        if let Some(name) = &args.model.reward {
            model.columns.rewards = [(String::new(), model.reward(Some(name))?.clone())].into();
        }
        return Ok(model);
    }
    let (task, lambda) = args.task.build_with_lambda(session, &model, &args.model)?;
    session.enter(Phase::Compute);
    // A state with one action needs no name of its own for it, so the first is used again.
    let (task, states) = match args.to {
        None => (task, (*model.states).clone()),
        Some(Kind::Constant) => (mdp_discount::to_constant(&task, 0)?, with_state(&model)?),
        Some(Kind::StateBased) => {
            let converted = mdp_discount::to_state_based(&task, 0)?;
            let name = |&(state, action, next): &(usize, usize, usize)| {
                format!(
                    "{}>{}>{}",
                    model.states.get(state),
                    model.actions.get(action),
                    model.states.get(next)
                )
            };
            let states = extended(&model.states, converted.hypothetical.iter().map(name))?;
            (converted.task, states)
        }
    };
    let mut converted = Model::from_task(&model.name, &task, states, (*model.actions).clone())?;
    let added = vec![0.0; converted.states.len() - model.states.len()];
    converted.start =
        model.start.map(|start| Distribution::new([start.probabilities(), &added].concat())).transpose()?;
    (converted.ignored, converted.sets) = (model.ignored, model.sets);
    converted
        .columns
        .interest
        .take_if(|interest| interest[..model.states.len()].iter().all(|&interest| interest == 1.0));
    if args.to.is_none() {
        (converted.columns.lambda, converted.columns.count) = (lambda, model.columns.count);
    }
    Ok(converted)
}

/// The labels with one more for the absorbing state: the next number, if the states are numbered from 0.
fn with_state(model: &Model) -> Result<mdp_core::Labels> {
    let count = model.states.len();
    if *model.states == mdp_core::Labels::indices(count) {
        Ok(mdp_core::Labels::indices(count + 1))
    } else {
        extended(&model.states, ["(absorbed)".to_owned()])
    }
}
