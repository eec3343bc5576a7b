//! `mdp td`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use mdp_discount::{Algorithm, Learner};

use super::json::{Json, Object};
use super::prediction::PredictionArgs;
use super::session::{Phase, Session};
use super::summary::{aligned, certified, counted};
use crate::report::{Chart, Mark};
use crate::write::{Sheet, TableFile};
use crate::{Error, Result};

#[derive(Debug, Args)]
pub(crate) struct Td {
    /// The learners to run on the same stream of experience [default: all]
    #[arg(long, value_enum, value_delimiter = ',', value_name = "NAMES")]
    learners: Vec<Name>,
    /// The number of steps to sample
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1..=100_000_000_000))]
    steps: u64,
    /// The step size α of the learners that have one
    #[arg(long, value_name = "ALPHA", default_value_t = 0.001)]
    step_size: f64,
    /// The value that every weight starts from
    #[arg(long, value_name = "W", default_value_t = 0.0, allow_negative_numbers = true)]
    initial_weight: f64,
    /// The number of points on each learning curve
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    points: u32,
    /// The seed of the stream
    #[arg(long, value_name = "K", default_value_t = 0)]
    seed: u64,
    /// Write the learning curves to a .csv, .tsv, .parquet or .xlsx file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    pub(super) report: super::args::ReportArgs,
    #[command(flatten)]
    prediction: PredictionArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Name {
    Td,
    TrueOnlineTd,
    EmphaticTd,
    Lstd,
    EmphaticLstd,
}

impl Name {
    fn algorithm(self) -> Algorithm {
        [
            Algorithm::Td,
            Algorithm::TrueOnlineTd,
            Algorithm::EmphaticTd,
            Algorithm::Lstd,
            Algorithm::EmphaticLstd,
        ][self as usize]
    }

    fn text(self) -> String {
        self.to_possible_value().map_or_else(String::new, |value| value.get_name().into())
    }
}

pub(super) fn run(session: &Session, args: &Td) -> Result<()> {
    session.check_output(args.output.as_deref(), args.prediction.inputs())?;
    let setting = args.prediction.read(session)?;
    let (model, subject) = (&setting.model, setting.own_subject(session, &args.prediction)?);
    let tabular =
        || mdp_discount::Features::from_sparse(mdp_core::sprs::CsMat::eye(model.states.len()).view());
    let features = setting
        .features()
        .cloned()
        .map_or_else(tabular, Ok)
        .map_err(|error| Error::input(format!("{error}; without --features, each state is one")))?;
    model.reward(args.prediction.model.reward.as_deref())?;
    let chosen: Vec<Name> = Name::value_variants()
        .iter()
        .copied()
        .filter(|name| args.learners.is_empty() || args.learners.contains(name))
        .collect();
    let learner = |name: &Name| {
        Learner::new(name.algorithm(), vec![args.initial_weight; features.count()], args.step_size)
    };
    let mut learners = chosen.iter().map(learner).collect::<Result<Vec<_>, _>>()?;

    session.enter(Phase::Compute);
    let prediction = setting.prediction(session, &subject);
    let curve = prediction
        .learn(&features, &mut learners, args.steps as usize, args.points as usize, args.seed)
        .map_err(|error| model.explain(error))?;
    let analysis = prediction.analyze(Some(&features)).map_err(|error| model.explain(error))?;
    let fixed_weights = |name: Name| {
        if name.algorithm().is_emphatic() { &analysis.emphasis } else { &analysis.stationary }
            .fixed_point
            .as_ref()?
            .weights
            .clone()
    };
    // A learner that starts at its fixed point and takes no step shows that point's error on the same scale.
    let mut resting: Vec<Learner> = chosen
        .iter()
        .filter_map(|&name| Learner::new(Algorithm::Td, fixed_weights(name)?, 1.0).ok())
        .collect();
    let mut resting = prediction.learn(&features, &mut resting, 0, 1, 0)?.swap_remove(0).errors.into_iter();
    let fixed_errors: Vec<Option<f64>> =
        chosen.iter().map(|&name| fixed_weights(name).and_then(|_| resting.next())).collect();

    session.enter(Phase::Write);
    let (names, curve) = (chosen.iter().map(|name| name.text()).collect::<Vec<_>>(), &curve);
    if let Some(path) = &args.output {
        let sheet = Sheet::new(curve.len()).integers("step", |row| Some(curve[row].step));
        TableFile::write(
            path,
            &names
                .iter()
                .enumerate()
                .fold(sheet, |sheet, (index, name)| sheet.numbers(name, move |row| curve[row].errors[index])),
        )?;
    }
    session.draw(|page| {
        let errors = |index: usize| curve.iter().map(move |point| (point.step as f64, point.errors[index]));
        let chart = Chart::new("step", "error ‖Xw − v‖", Mark::Line).logarithmic(false, true);
        let chart =
            names.iter().enumerate().fold(chart, |chart, (index, name)| chart.series(name, errors(index)));
        page.about(&model.name).chart("Learning curves", chart);
    });
    let (last, printed) = (&curve[curve.len() - 1], args.output.is_none());
    let describe = |index: usize| {
        let object = Object::new()
            .with("error", last.errors[index])
            .with("weights", Json::list(learners[index].weights()));
        let object = object
            .with("fixed_point_error", fixed_errors[index])
            .with("fixed_point", fixed_weights(chosen[index]).map(Json::list));
        (
            &names[index],
            object.maybe("curve", printed.then(|| Json::list(curve.iter().map(|point| point.errors[index])))),
        )
    };
    let object = || {
        Object::new()
            .maybe("steps", printed.then(|| Json::list(curve.iter().map(|point| point.step))))
            .with("learners", (0..names.len()).map(describe).collect::<Object>())
    };
    let shown = |error: f64| certified(error, 1e-9 + 1e-4 * error);
    let row = |index: usize| {
        let errors = [0, curve.len() / 10, curve.len() / 2, curve.len() - 1]
            .map(|point| shown(curve[point].errors[index]));
        [&[names[index].clone()][..], &errors, &[fixed_errors[index].map_or_else(|| "none".into(), shown)]]
            .concat()
    };
    let text = || {
        let table = aligned(
            &["learner", "at first", "after a tenth", "after half", "at the end", "at its fixed point"],
            (0..names.len()).map(row),
        );
        format!(
            "The error ‖Xw − v‖ under the stationary weighting, over {}\n\n{table}",
            counted(args.steps as usize, "step")
        )
    };
    session.print(&model.ignored, object, text)
}
