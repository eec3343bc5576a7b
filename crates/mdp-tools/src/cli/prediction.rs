//! What `mdp analyze` and `mdp td` share.

use std::path::{Path, PathBuf};

use clap::Args;
use mdp_core::{Distribution, Policy, Signal, Task};
use mdp_discount::{Features, Prediction};

use super::args::ModelArgs;
use super::session::Session;
use super::tasks::check_discount;
use crate::{Error, Model, PolicySource, Result};

#[derive(Debug, Args)]
pub(crate) struct PredictionArgs {
    /// The target policy π: `uniform`, or a table `state, action[, probability]`
    #[arg(long, value_name = "POLICY")]
    pub(super) policy: Option<PathBuf>,
    /// The behaviour policy μ, which chooses the actions [default: the target]
    #[arg(long, alias = "behaviour", value_name = "POLICY")]
    behavior: Option<PathBuf>,
    /// The trace parameter, unless the model has a lambda column [default: 0]
    #[arg(long, value_name = "L", allow_negative_numbers = true)]
    lambda: Option<f64>,
    /// A table `state, interest` [default: 1 everywhere]
    #[arg(long, value_name = "FILE")]
    interest: Option<PathBuf>,
    /// A table with `state` and one column per feature, or a sparse one `state, feature, value`
    #[arg(long, value_name = "FILE")]
    features: Option<PathBuf>,
    /// Start here, and again after each terminated transition: a state, a named set, `uniform`, or a table
    #[arg(long, value_name = "START", allow_negative_numbers = true)]
    start: Option<String>,
    #[command(flatten)]
    pub(super) model: ModelArgs,
}

/// The inputs that all of a model's predictions share.
pub(super) struct Setting {
    pub(super) model: Model,
    pub(super) features: Option<(Features, Vec<String>)>,
    pub(super) interest: Option<Vec<f64>>,
    pub(super) lambda: Signal,
    pub(super) start: Option<Distribution>,
    behavior: Option<PolicySource>,
}

/// One prediction's own inputs.
pub(super) struct Subject {
    pub(super) task: Task,
    pub(super) policy: Policy,
    behavior: Option<Policy>,
    lambda: Signal,
}

impl PredictionArgs {
    pub(super) fn inputs(&self) -> [Option<&Path>; 6] {
        [
            Some(&self.model.model),
            self.policy.as_deref(),
            self.behavior.as_deref(),
            self.interest.as_deref(),
            self.features.as_deref(),
            self.start.as_deref().map(Path::new),
        ]
    }

    pub(super) fn read(&self, session: &Session) -> Result<Setting> {
        let (model, encoding) = (session.read_model(&self.model)?, session.encoding);
        let lambda = match (self.lambda, &model.columns.lambda) {
            (Some(_), Some(_)) => {
                return Err(Error::input(format!(
                    "{} has a lambda column and --lambda was given too; drop one",
                    model.name
                )));
            }
            (None, Some(column)) => column.clone(),
            (lambda, None) => lambda.unwrap_or(0.0).into(),
        };
        Ok(Setting {
            features: self.features.as_ref().map(|path| model.read_features(path, encoding)).transpose()?,
            interest: self.interest.as_ref().map(|path| model.read_interest(path, encoding)).transpose()?,
            behavior: self
                .behavior
                .as_deref()
                .map(|path| PolicySource::read(&model, Some(path), encoding))
                .transpose()?,
            start: session.read_start(&model, self.start.as_deref())?,
            lambda,
            model,
        })
    }
}

impl Setting {
    pub(super) fn features(&self) -> Option<&Features> {
        self.features.as_ref().map(|(features, _)| features)
    }

    /// The prediction that the model and the options make. It needs rewards only if there are features.
    pub(super) fn own_subject(&self, session: &Session, args: &PredictionArgs) -> Result<Subject> {
        let (model, named) = (&self.model, args.model.reward.as_deref());
        check_discount(model, args.model.gamma)?;
        let reward = model.reward(named).cloned().or_else(|error| {
            if self.features.is_none() && named.is_none() { Ok(0.0.into()) } else { Err(error) }
        })?;
        let mut task = model.task_of(reward, model.discount(args.model.gamma)?, &[])?;
        if let Some(interest) = &self.interest {
            task = task.edit().interest(|state| interest[state]).build()?;
        }
        self.subject(
            task,
            &PolicySource::read(model, args.policy.as_deref(), session.encoding)?,
            self.lambda.clone(),
        )
    }

    pub(super) fn subject(&self, task: Task, policy: &PolicySource, lambda: Signal) -> Result<Subject> {
        let behavior =
            self.behavior.as_ref().map(|behavior| behavior.policy(&self.model, &task, &[])).transpose()?;
        Ok(Subject { policy: policy.policy(&self.model, &task, &[])?, behavior, task, lambda })
    }

    pub(super) fn prediction<'a>(&self, session: &'a Session, subject: &'a Subject) -> Prediction<'a> {
        let mut prediction = Prediction::new(&subject.task, &subject.policy)
            .lambda(subject.lambda.clone())
            .watch(session.watch());
        if let Some(behavior) = &subject.behavior {
            prediction = prediction.behavior(behavior);
        }
        if let Some(start) = &self.start {
            prediction = prediction
                .restarts(start.clone(), self.model.columns.terminated.clone().unwrap_or(0.0.into()));
        }
        prediction
    }
}
