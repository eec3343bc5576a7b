//! `mdp compare`.

use std::path::{Path, PathBuf};

use clap::Args;
use mdp_core::{Distribution, Task};
use mdp_horizon::{Comparison, Horizon, PairGap};

use super::args::{ModelArgs, steps};
use super::json::{Json, Object};
use super::learn::ColumnArgs;
use super::session::{Phase, Session};
use super::summary::{aligned, certified, counted, rough};
use super::thin::percent;
use crate::error::shown;
use crate::model::union;
use crate::write::{Sheet, TableFile};
use crate::{CountedLog, Error, Model, PolicySource, Result, Timeline};

/// The most pairs that the JSON lists, and the summary.
const LISTED: (usize, usize) = (100, 10);

#[derive(Debug, Args)]
#[command(mut_arg("model", |model| model.index(1).value_name("TRUE").help("The true model")))]
pub(crate) struct Compare {
    #[command(flatten)]
    model: ModelArgs,
    /// The learned model, whose states and actions are matched by label
    #[arg(index = 2)]
    learned: PathBuf,
    /// Count H steps
    #[arg(long, value_name = "H", value_parser = steps, allow_negative_numbers = true)]
    horizon: usize,
    /// A state, a named set, `uniform`, or a table `state, probability` [default: the true model's own]
    #[arg(long, value_name = "START", allow_negative_numbers = true)]
    start: Option<String>,
    /// `uniform`, or a table [default: the policy that is optimal in the learned model]
    #[arg(long, value_name = "POLICY")]
    policy: Option<PathBuf>,
    /// The log that the model was learned from, to see whether the policy leaves it (repeatable)
    #[arg(long, value_name = "LOG")]
    log: Vec<PathBuf>,
    /// Write each pair's part in the gap to a .csv, .tsv, .parquet or .xlsx file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    pub(super) report: super::args::ReportArgs,
    #[command(flatten)]
    columns: ColumnArgs,
}

/// Two models over one list of labels, those of the true one first.
pub(super) struct Matched {
    /// The labels, and the actions that either model has in each state.
    pub(super) catalog: Model,
    choices: Task,
}

impl Matched {
    pub(super) fn new(real: &Model, other: &Model) -> Result<Self> {
        if other.states.iter().all(|label| real.states.find(label).is_none()) {
            return Err(Error::input(format!(
                "{} and {} have no state in common; they are matched by label",
                real.name, other.name
            )));
        }
        let (states, actions) = (union(&real.states, &other.states)?, union(&real.actions, &other.actions)?);
        let pairs_of = |model: &Model| {
            let sets = model.dynamics.actions();
            let pairs = (0..sets.state_count())
                .flat_map(|state| sets.pairs(state).map(move |pair| (state, sets.action(pair))));
            pairs
                .filter_map(|(state, action)| {
                    states.find(model.states.get(state)).zip(actions.find(model.actions.get(action)))
                })
                .collect::<Vec<_>>()
        };
        let pairs = [pairs_of(real), pairs_of(other)].concat();
        let (catalog, choices) =
            Model::of_actions(&format!("{} or {}", real.name, other.name), states, actions, pairs)?;
        Ok(Self { catalog, choices })
    }

    /// A model's task, in the common indices.
    pub(super) fn task(&self, model: &Model, args: &ModelArgs) -> Result<Task> {
        // A learned model has one reward, whichever the true model calls it.
        let reward = args
            .reward
            .as_deref()
            .filter(|&name| model.columns.rewards.len() > 1 || model.reward(Some(name)).is_ok());
        model.relabel(&model.task(reward, args.gamma)?, &self.catalog.states, &self.catalog.actions)
    }

    /// The start, as the true model reads it.
    pub(super) fn start(&self, session: &Session, real: &Model, start: Option<&str>) -> Result<Distribution> {
        let start = session
            .read_start(real, start)?
            .ok_or_else(|| Error::input("--start is needed: a state, \"uniform\" or a table"))?;
        let mut probabilities = start.probabilities().to_vec();
        probabilities.resize(self.catalog.states.len(), 0.0);
        Ok(Distribution::new(probabilities)?)
    }
}

pub(super) fn run(session: &Session, args: &Compare) -> Result<()> {
    let inputs = [
        Some(&*args.model.model),
        Some(&args.learned),
        args.policy.as_deref(),
        args.start.as_deref().map(Path::new),
    ];
    session.check_output(
        args.output.as_deref(),
        inputs.into_iter().chain(args.log.iter().map(|path| Some(&**path))),
    )?;
    let (real, learned) =
        (session.read_model(&args.model)?, Model::read(&args.learned, &session.read_options(&args.model))?);
    args.model.reward.as_deref().map_or(Ok(()), |name| real.reward(Some(name)).map(drop))?;
    let matched = Matched::new(&real, &learned)?;
    let (catalog, start) = (&matched.catalog, matched.start(session, &real, args.start.as_deref())?);
    let (true_task, learned_task) = (matched.task(&real, &args.model)?, matched.task(&learned, &args.model)?);
    let read_policy = |path: &PathBuf| {
        let indifferent: Vec<usize> = (0..catalog.states.len())
            .filter(|&state| !crate::policy::choice_matters(&true_task, state))
            .collect();
        let choices = if path == Path::new("uniform") { &true_task } else { &matched.choices };
        PolicySource::read(catalog, Some(path), session.encoding)?.schedule(
            catalog,
            &Timeline::constant(choices),
            &indifferent,
            args.horizon,
        )
    };
    let policy = args.policy.as_ref().map(read_policy).transpose()?;
    let log = (!args.log.is_empty())
        .then(|| CountedLog::read(&args.log, &args.columns.options(session)))
        .transpose()?;

    session.enter(Phase::Compute);
    let found = Horizon::new(&true_task, args.horizon)
        .watch(session.watch())
        .compare(&learned_task, policy.as_ref(), &start)
        .map_err(|error| catalog.explain(error))?;
    let unsupported = log.map(|log| {
        let (actions, mut absent) =
            (learned_task.dynamics().actions(), vec![true; learned_task.dynamics().pair_count()]);
        let seen = log.pairs().filter_map(|(state, action)| {
            actions.find(catalog.states.find(state)?, catalog.actions.find(action)?)
        });
        seen.for_each(|pair| absent[pair] = false);
        Horizon::new(&learned_task, args.horizon).watch(session.watch()).chance_of_taking(
            &found.policy,
            &start,
            |pair| absent[pair],
        )
    });
    let unsupported = unsupported.transpose()?;

    session.enter(Phase::Write);
    if let Some(path) = &args.output {
        let pairs = &found.gap_by_pair;
        let sheet = Sheet::new(pairs.len())
            .labels("state", &catalog.states, |row| Some(pairs[row].state))
            .labels("action", &catalog.actions, |row| pairs[row].action);
        TableFile::write(
            path,
            &FIELDS
                .iter()
                .fold(sheet, |sheet, &(name, field)| sheet.numbers(name, move |row| field(&pairs[row]))),
        )?;
    }
    session.draw(|page| {
        super::pictures::comparison(
            page.about(&format!("{} against {}", learned.name, real.name)),
            catalog,
            &found,
        )
    });
    let ignored = [&real.ignored[..], &learned.ignored].concat();
    session.print(
        &ignored,
        || json(&found, catalog, unsupported),
        || summary(&found, catalog, unsupported, args.horizon),
    )
}

type Field = (&'static str, fn(&PairGap) -> f64);

const FIELDS: [Field; 4] = [
    ("gap", |pair| pair.gap),
    ("visits", |pair| pair.visits),
    ("reward_error", |pair| pair.reward_error),
    ("total_variation", |pair| pair.total_variation),
];

fn is_vacuous(found: &Comparison, bound: f64) -> bool {
    bound > 0.0 && bound >= found.return_span
}

fn json<'a>(found: &Comparison, catalog: &'a Model, unsupported: Option<f64>) -> Object<'a> {
    let describe = |pair: &PairGap| {
        let object = Object::new()
            .with("state", catalog.states.get(pair.state))
            .with("action", pair.action.map(|action| catalog.actions.get(action)));
        FIELDS.iter().fold(object, |object, (name, field)| object.with(name, field(pair)))
    };
    let returns = [
        ("return_true", found.return_true),
        ("return_learned", found.return_learned),
        ("return_optimal", found.return_optimal),
    ];
    returns
        .iter()
        .map(|(name, found)| (name, found.value))
        .collect::<Object>()
        .with("error_bound", returns.iter().map(|(_, found)| found.error_bound).fold(0.0, f64::max))
        .with("epsilon_reward", found.epsilon_reward)
        .with("epsilon_transition", found.epsilon_transition)
        .with("simulation_bound", found.simulation_bound)
        .with("vacuous", is_vacuous(found, found.simulation_bound))
        .with("weighted_bound", found.weighted_bound)
        .maybe("unsupported_mass", unsupported)
        .maybe("exploited", unsupported.map(|mass| mass > 0.0 && found.is_overrated_and_suboptimal()))
        .with("gap_by_stage", Json::list(found.gap_by_stage.iter().copied()))
        .with("gap_by_pair", Json::list(found.gap_by_pair.iter().take(LISTED.0).map(describe)))
}

fn summary(found: &Comparison, catalog: &Model, unsupported: Option<f64>, steps: usize) -> String {
    let [real, learned, best] = [found.return_true, found.return_learned, found.return_optimal]
        .map(|found| certified(found.value, found.error_bound.max(4e-7 * found.value.abs())));
    let mut text = format!(
        "The policy truly earns {real} in {}, where the learned model predicts {learned}. The best possible is {best}.\n",
        counted(steps, "step")
    );
    if let Some(mass) = unsupported {
        let verdict = if mass > 0.0 && found.is_overrated_and_suboptimal() {
            ": it exploits the model where there is no data"
        } else {
            ""
        };
        text += &format!("Its chance of taking a pair that the log lacks is {}{verdict}.\n", percent(mass));
    }
    let bound = |bound: f64| {
        if is_vacuous(found, bound) {
            format!(
                "{}, which is vacuous: no two policies' expected returns differ by more than {}",
                rough(bound),
                rough(found.return_span)
            )
        } else {
            rough(bound)
        }
    };
    text += &format!(
        "\nWith ε_r = {} and ε_p = {}, the simulation bound is {}.\n",
        rough(found.epsilon_reward),
        rough(found.epsilon_transition),
        bound(found.simulation_bound)
    );
    text += &format!(
        "Weighted by occupancy it is {}.\n\nThe rows of the model that cost the most:\n",
        bound(found.weighted_bound)
    );
    let row = |pair: &PairGap| {
        let labels = [
            shown(catalog.states.get(pair.state)),
            pair.action.map_or_else(|| "(other actions)".into(), |action| shown(catalog.actions.get(action))),
        ];
        labels
            .into_iter()
            .chain(FIELDS.iter().map(|(_, field)| certified(field(pair), 1e-10 + 1e-4 * field(pair).abs())))
            .collect()
    };
    text + &aligned(
        &["state", "action", "true − learned", "visits", "reward error", "total variation"],
        found.gap_by_pair.iter().take(LISTED.1).map(row),
    )
}
