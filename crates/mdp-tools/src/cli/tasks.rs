//! The tasks that a command works on: those of a task file, or else the one that the model and options make.

use std::path::{Path, PathBuf};

use clap::Args;
use mdp_core::{Signal, Task};

use super::args::ModelArgs;
use super::session::Session;
use crate::{Defaults, Error, Model, PolicySource, Result, TaskFile};

/// One task, from the model or from a task file.
#[derive(Debug, Args)]
pub(crate) struct OneTask {
    /// Take the task from this TOML file
    #[arg(long, value_name = "FILE")]
    pub(crate) tasks: Option<PathBuf>,
    /// The task's name, if the file has several
    #[arg(long, value_name = "NAME", requires = "tasks")]
    task: Option<String>,
}

impl OneTask {
    /// The task, which must have a discount.
    pub(super) fn build(&self, session: &Session, model: &Model, args: &ModelArgs) -> Result<Task> {
        Ok(self.build_with_lambda(session, model, args)?.0)
    }

    /// The task, and its trace parameter if it has one.
    pub(super) fn build_with_lambda(
        &self,
        session: &Session,
        model: &Model,
        args: &ModelArgs,
    ) -> Result<(Task, Option<Signal>)> {
        let Some(path) = &self.tasks else {
            check_discount(model, args.gamma)?;
            return Ok((model.task(args.reward.as_deref(), args.gamma)?, model.columns.lambda.clone()));
        };
        let file = TaskFile::read(path, model, session.encoding)?;
        let index = file.find(self.task.as_deref())?;
        let lambda = file.lambda(index, model.columns.lambda.as_ref().unwrap_or(&0.0.into()));
        Ok((
            discounted_task(&file, index, model, args.defaults())?,
            Some(lambda).filter(|lambda| *lambda != 0.0.into()),
        ))
    }
}

impl ModelArgs {
    pub(super) fn defaults(&self) -> Defaults<'_> {
        Defaults { reward: self.reward.as_deref(), gamma: self.gamma, ..Defaults::default() }
    }
}

pub(super) fn check_discount(model: &Model, gamma: Option<f64>) -> Result<()> {
    match (gamma, &model.columns.gamma) {
        (None, None) => Err(Error::input(format!(
            "{} has no gamma column, so a discount is needed; pass --gamma G, which may be 1",
            model.name
        ))),
        _ => Ok(()),
    }
}

/// A task of a file, which must have a discount from somewhere.
pub(super) fn discounted_task(
    file: &TaskFile,
    index: usize,
    model: &Model,
    defaults: Defaults,
) -> Result<Task> {
    if !file.sets_gamma(index) {
        check_discount(model, defaults.gamma).map_err(|error| file.about(index, error))?;
    }
    file.task(index, defaults)
}

/// The policy of each task of a file. A table that several tasks name is read once.
pub(super) struct Policies<'a> {
    file: &'a TaskFile<'a>,
    fallback: Option<&'a Path>,
    sources: foldhash::HashMap<Option<&'a Path>, PolicySource>,
}

impl<'a> Policies<'a> {
    pub(super) fn read(
        session: &Session,
        model: &Model,
        file: &'a TaskFile,
        fallback: Option<&'a Path>,
    ) -> Result<Self> {
        let mut sources = foldhash::HashMap::default();
        for index in 0..file.names().len() {
            if let std::collections::hash_map::Entry::Vacant(entry) =
                sources.entry(file.policy(index).or(fallback))
            {
                let source = PolicySource::read(model, *entry.key(), session.encoding)
                    .map_err(|error| file.about(index, error))?;
                entry.insert(source);
            }
        }
        Ok(Self { file, fallback, sources })
    }

    pub(super) fn of(&self, index: usize) -> &PolicySource {
        &self.sources[&self.file.policy(index).or(self.fallback)]
    }
}
