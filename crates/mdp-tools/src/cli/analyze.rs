//! `mdp analyze`.

use std::path::{Path, PathBuf};

use clap::Args;
use mdp_core::Task;
use mdp_discount::{Prediction, Weights};

use super::analysis::Findings;
use super::json::Object;
use super::prediction::{PredictionArgs, Setting, Subject};
use super::session::{Phase, Session};
use super::tasks::{Policies, discounted_task};
use crate::error::shown;
use crate::write::{Arrays, Format, Sheet, TableFile};
use crate::{Defaults, Error, Model, Result, TaskFile};

#[derive(Debug, Args)]
pub(crate) struct Analyze {
    /// Analyse each task of this TOML file
    #[arg(long, value_name = "FILE", conflicts_with = "export")]
    tasks: Option<PathBuf>,
    /// Also give s_D and the fixed point under your own weights, from a table `state, weight`
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Also give the target's discounted occupancy from here; from one state, that is its row of the successor
    /// representation
    #[arg(long, value_name = "START", allow_negative_numbers = true)]
    occupancy_from: Option<String>,
    /// Write P_π, P_π,γ, P^λ and r^λ in full to this .npz file, for at most 5000 states
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// Write the weights of each state to a .csv, .tsv, .parquet, .xlsx or .npz file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    pub(super) report: super::args::ReportArgs,
    #[command(flatten)]
    prediction: PredictionArgs,
}

pub(super) fn run(session: &Session, args: &Analyze) -> Result<()> {
    let inputs =
        || args.prediction.inputs().into_iter().chain([args.tasks.as_deref(), args.weights.as_deref()]);
    session.check_output(args.output.as_deref(), inputs())?;
    session.check_output(args.export.as_deref(), inputs().chain([args.output.as_deref()]))?;
    let setting = args.prediction.read(session)?;
    let model = &setting.model;
    let weights = args
        .weights
        .as_ref()
        .map(|path| Ok::<_, Error>(Weights::new(model.read_weights(path, session.encoding)?)?))
        .transpose()?;
    let from =
        args.occupancy_from.as_deref().map(|from| model.read_start(from, session.encoding)).transpose()?;
    let file = args.tasks.as_ref().map(|path| TaskFile::read(path, model, session.encoding)).transpose()?;
    let policies = file
        .as_ref()
        .map(|file| Policies::read(session, model, file, args.prediction.policy.as_deref()))
        .transpose()?;
    let names = file.as_ref().map(TaskFile::names);
    let mut output = args.output.as_deref().map(|path| WeightFile::create(path, model, names)).transpose()?;

    let (mut all, mut exported) = (Vec::new(), None);
    for index in 0..names.map_or(1, <[String]>::len) {
        let about = |error: Error| if let Some(file) = &file { file.about(index, error) } else { error };
        let subject = match file.as_ref().zip(policies.as_ref()) {
            Some((file, policies)) => {
                let defaults = Defaults {
                    interest: setting.interest.as_deref(),
                    reward_optional: setting.features.is_none(),
                    ..args.prediction.model.defaults()
                };
                setting
                    .subject(
                        discounted_task(file, index, model, defaults)?,
                        policies.of(index),
                        file.lambda(index, &setting.lambda),
                    )
                    .map_err(about)?
            }
            None => setting.own_subject(session, &args.prediction)?,
        };
        session.enter(Phase::Compute);
        let prediction = setting.prediction(session, &subject);
        exported =
            args.export.as_ref().map(|path| export(path, &setting, &subject, &prediction)).transpose()?;
        let findings = Findings::of(&prediction, setting.features(), weights.clone(), from.as_ref())
            .map_err(|error| about(model.explain(error)))?;
        output.as_mut().map_or(Ok(()), |output| {
            session.during(Phase::Write, || output.push(index, &findings.columns()))
        })?;
        if index < 4 {
            let suffix = names.map_or_else(String::new, |names| format!(", for {}", shown(&names[index])));
            session
                .draw(|page| super::pictures::weights(page, model, &suffix, &findings.analysis, &prediction));
        }
        all.push(findings);
    }
    session.enter(Phase::Write);
    output.map_or(Ok(()), WeightFile::finish)?;
    exported.map_or(Ok(()), Arrays::finish)?;

    let per_state = args.output.is_none();
    let object = || match names {
        Some(names) => Object::new().with(
            "tasks",
            names
                .iter()
                .zip(&all)
                .map(|(name, findings)| (name, findings.json(&setting, per_state)))
                .collect::<Object>(),
        ),
        None => all[0].json(&setting, per_state),
    };
    let titled = |(index, findings): (usize, &Findings)| {
        names.map_or_else(String::new, |names| format!("Task {}\n", shown(&names[index])))
            + &findings.summary(&setting)
    };
    session
        .print(&model.ignored, object, || all.iter().enumerate().map(titled).collect::<Vec<_>>().join("\n"))
}

/// The dense matrices, in a file that is not yet in place.
fn export(path: &Path, setting: &Setting, subject: &Subject, prediction: &Prediction) -> Result<Arrays> {
    if Format::of(path)? != Format::Npz {
        return Err(Error::in_file(path, "--export writes arrays; name a .npz file"));
    }
    let (model, states) = (&setting.model, setting.model.states.len());
    let formed = prediction
        .with_operator(|operator| Ok((operator.dense()?, operator.rewards()?, operator.discounted_matrix())));
    let (lambda, rewards, discounted) = formed.map_err(|error| model.explain(error))?;
    let (mut arrays, plain) = (
        Arrays::create(path)?,
        mdp_discount::discounted_matrix(&Task::new(&model.dynamics).build()?, &subject.policy)?,
    );
    lambda.iter().try_for_each(|row| arrays.extend("P_lambda", &[states, states], row))?;
    for (name, matrix) in [("P_pi", plain), ("P_gamma", discounted)] {
        matrix
            .outer_iterator()
            .try_for_each(|row| arrays.extend(name, &[states, states], &row.to_dense().to_vec()))?;
    }
    arrays.vector("r_lambda", &rewards)?;
    arrays.labels("state", &model.states)?;
    Ok(arrays)
}

/// Columns of one number per state, written task by task.
struct WeightFile<'a> {
    model: &'a Model,
    tasks: Option<&'a [String]>,
    arrays: Option<Arrays>,
    table: Option<TableFile>,
}

impl<'a> WeightFile<'a> {
    fn create(path: &Path, model: &'a Model, tasks: Option<&'a [String]>) -> Result<Self> {
        let (arrays, table) = crate::write::create(path)?;
        Ok(Self { model, tasks, arrays, table })
    }

    fn push(&mut self, index: usize, columns: &[(&str, &[f64])]) -> Result<()> {
        let states = self.model.states.len();
        if let Some(arrays) = &mut self.arrays {
            let shape: Vec<usize> = self.tasks.map(<[String]>::len).into_iter().chain([states]).collect();
            return columns.iter().try_for_each(|(name, values)| arrays.extend(name, &shape, values));
        }
        let sheet = self
            .tasks
            .into_iter()
            .fold(Sheet::new(states), |sheet, tasks| sheet.text("task", move |_| &tasks[index]));
        let sheet =
            columns.iter().fold(sheet.labels("state", &self.model.states, Some), |sheet, &(name, values)| {
                sheet.numbers(name, move |state| values[state])
            });
        self.table.as_mut().map_or(Ok(()), |table| table.push(&sheet))
    }

    fn finish(self) -> Result<()> {
        self.arrays.map_or(Ok(()), |arrays| arrays.finish_with_labels(&self.model.states, self.tasks))?;
        self.table.map_or(Ok(()), TableFile::finish)
    }
}
