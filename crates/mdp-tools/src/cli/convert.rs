//! `mdp convert`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::args::ModelArgs;
use super::example::write_model;
use super::json::Object;
use super::session::{Phase, Session};
use super::tasks::OneTask;
use crate::model::extended;
use crate::{Model, Result};

#[derive(Debug, Args)]
pub(crate) struct Convert {
    /// Change the kind of discount, keeping every value and optimal policy
    #[arg(long, value_enum, value_name = "KIND")]
    to: Option<Kind>,
    /// The .csv, .tsv, .parquet or .npz file to write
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
    session.check_output(Some(&args.output), [Some(&*args.model.model), args.task.tasks.as_deref()])?;
    let model = session.read_model(&args.model)?;
    if args.to.is_none()
        && args.task.tasks.is_none()
        && args.model.gamma.is_none()
        && args.model.reward.is_none()
    {
        model.task_of(0.0.into(), model.discount(None)?, &[])?;
        return write_model(session, &model, &args.output, Object::new());
    }
    let task = args.task.build(session, &model, &args.model)?;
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
    converted.ignored = model.ignored;
    let constant = matches!(args.to, Some(Kind::Constant)).then(|| task.largest_gamma());
    write_model(session, &converted, &args.output, Object::new().maybe("gamma", constant))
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
