//! `mdp rollout`.

use std::path::Path;

use mdp_core::Tolerance;
use mdp_horizon::Occupancy;

use super::args::Rollout;
use super::json::{Json, Object};
use super::pictures;
use super::risk::Risk;
use super::sample::{self, Sampling};
use super::session::{Phase, Session};
use super::summary::{self, MOST_ROWS, counted, rough};
use crate::error::shown;
use crate::write::{Arrays, Sheet, TableFile};
use crate::{Error, Model, PolicySource, Result, Timeline};

/// The most entries of occupancy that are held for printing as JSON.
const MAX_PRINTED: usize = 100_000_000;

pub(super) fn run(session: &Session, args: &Rollout) -> Result<()> {
    let inputs = [
        Some(&*args.model.model),
        args.policy.as_deref(),
        args.start.as_deref().map(Path::new),
        args.final_value.as_deref(),
    ];
    session.check_output(args.output.as_deref(), inputs)?;
    let model = session.read_model(&args.model)?;
    let start = session.read_start(&model, args.start.as_deref())?;
    let start =
        start.ok_or_else(|| Error::input("a rollout needs --start: a state, \"uniform\" or a table"))?;
    let timeline = Timeline::new(&model, args.horizon, Some(&start), |model| {
        model.task(args.model.reward.as_deref(), args.model.gamma)
    })?;
    let schedule = PolicySource::read(&model, args.policy.as_deref(), session.encoding)?.schedule(
        &model,
        &timeline,
        &[],
        args.horizon,
    )?;
    args.sample.map_or(Ok(()), |_| {
        mdp_core::Error::unless_within("steps in a sampled episode", args.horizon, sample::MAX_STEPS)
    })?;
    let final_values =
        args.final_value.as_ref().map(|path| model.read_values(path, session.encoding)).transpose()?;
    let printed = session.json && args.output.is_none();
    if session.json
        && args.horizon.saturating_mul(if printed { model.states.len().max(4) } else { 4 }) > MAX_PRINTED
    {
        return Err(Error::input(format!(
            "the JSON would hold more than {MAX_PRINTED} numbers; write the occupancy to a file with -o, or use a shorter horizon"
        )));
    }

    session.enter(Phase::Compute);
    let mut horizon = timeline.horizon(args.horizon).watch(session.watch());
    if let Some(values) = &final_values {
        horizon = horizon.final_values(values);
    }
    if let Some(error) = args.tolerance {
        horizon = horizon.tolerance(Tolerance::Absolute(error));
    }
    let mut file = args
        .output
        .as_deref()
        .filter(|_| args.sample.is_none())
        .map(|path| OccupancyFile::create(path, &model, args.horizon))
        .transpose()?;
    let (mut stages, mut terminated, mut rows, mut written) = (Vec::new(), Vec::new(), Vec::new(), Ok(()));
    let mut visits = vec![0.0; if session.has_report() { model.states.len() } else { 0 }];
    let visit = |occupancy: Occupancy| {
        visits.iter_mut().zip(occupancy.states).for_each(|(visits, share)| *visits += share);
        stages.extend(printed.then(|| occupancy.states.to_vec()));
        terminated.extend(session.json.then_some(occupancy.terminated));
        rows.extend((occupancy.stage < MOST_ROWS).then(|| summary_row(&model, occupancy)));
        if let (Some(file), Ok(())) = (&mut file, &written) {
            written = session.during(Phase::Write, || file.push(occupancy));
        }
    };
    let expected = horizon.rollout(&schedule, &start, visit).map_err(|error| model.explain(error))?;
    let risk = || {
        Ok(Risk {
            variance: horizon.variance(&schedule, &start)?,
            distribution: horizon.distribution(&schedule, &start, args.resolution)?,
            levels: &args.levels,
        })
    };
    let risk = args.risk.then(risk).transpose().map_err(|error| model.explain(error))?;
    session
        .draw(|page| pictures::occupancy(page, &model, (&horizon, args.horizon), &schedule, &start, &visits))
        .transpose()?;
    risk.iter().for_each(|risk| _ = session.draw(|page| pictures::returns(page, &risk.distribution)));
    let sample = |(episodes, path)| {
        Sampling { horizon: &horizon, schedule: &schedule, start: &start, episodes, seed: args.seed }
            .write(session, &model, path)
    };
    let sampled = args.sample.zip(args.output.as_deref()).map(sample).transpose()?;
    session.enter(Phase::Write);
    written?;
    file.map_or(Ok(()), OccupancyFile::finish)?;

    let object = || {
        let stage = |d| positive_entries(&model, d);
        let object = Object::new().with("return", expected.value).with("error_bound", expected.error_bound);
        let object = risk.iter().fold(object, |object, risk| risk.add_to(object));
        let object = object.maybe(
            "sample",
            sampled.map(|(steps, mean)| {
                Object::new()
                    .with("episodes", args.sample.map(|count| count as usize))
                    .with("steps", steps)
                    .with("mean_return", mean)
            }),
        );
        object
            .with("terminated", Json::list(terminated))
            .maybe("occupancy", printed.then(|| Json::list(stages.iter().map(Vec::as_slice).map(stage))))
    };
    let text = || {
        let details = match (&risk, sampled) {
            (Some(risk), _) => risk.summary(),
            (_, Some((steps, mean))) => format!(
                "Sampled {} with a mean undiscounted return of {}.\n",
                counted(steps, "step"),
                summary::estimated(mean)
            ),
            _ => format!(
                "\n{}",
                summary::table(&["t", "terminated", "likeliest states"], args.horizon, |stage| rows[stage]
                    .clone())
            ),
        };
        format!(
            "The policy's expected return in {}: {}\n{details}",
            counted(args.horizon, "step"),
            summary::bounded(expected)
        )
    };
    session.print(&model.ignored, object, text)
}

fn positive_entries<'a>(model: &'a Model, d: &'a [f64]) -> Json<'a> {
    Json::by_label(&model.states, |state| (d[state] > 0.0).then_some(d[state]))
}

fn summary_row(model: &Model, Occupancy { stage, states, terminated, .. }: Occupancy) -> Vec<String> {
    let mut likeliest: Vec<usize> = Vec::new();
    for state in (0..states.len()).filter(|&state| states[state] > 0.0) {
        likeliest.insert(likeliest.partition_point(|&other| states[other] >= states[state]), state);
        likeliest.truncate(3);
    }
    let entries: Vec<String> = likeliest
        .iter()
        .map(|&state| format!("{} ({})", shown(model.states.get(state)), rough(states[state])))
        .collect();
    vec![stage.to_string(), rough(terminated), entries.join(", ")]
}

/// d_t(s) · π_t(a | s), written stage by stage.
struct OccupancyFile<'a> {
    model: &'a Model,
    steps: usize,
    arrays: Option<Arrays>,
    table: Option<TableFile>,
    /// The stage, state, action and occupancy of the rows not yet written.
    rows: Vec<(usize, usize, Option<usize>, f64)>,
}

impl<'a> OccupancyFile<'a> {
    fn create(path: &Path, model: &'a Model, steps: usize) -> Result<Self> {
        let (arrays, table) = crate::write::create(path)?;
        Ok(Self { model, steps, arrays, table, rows: Vec::new() })
    }

    fn push(&mut self, Occupancy { stage, states, policy, .. }: Occupancy) -> Result<()> {
        let actions = policy.actions();
        if let Some(arrays) = &mut self.arrays {
            let most = (0..states.len()).map(|state| actions.pairs(state).len()).max().unwrap_or(0);
            let widest = if self.model.changed_stages().is_empty() { most } else { self.model.actions.len() };
            let mut by_action = vec![0.0; widest];
            for (state, &mass) in states.iter().enumerate() {
                by_action.fill(0.0);
                policy
                    .choices(state)
                    .for_each(|(pair, share)| by_action[pair - actions.pairs(state).start] = mass * share);
                arrays.extend("occupancy", &[self.steps, states.len(), widest], &by_action)?;
            }
            return Ok(());
        }
        for (state, &mass) in states.iter().enumerate().filter(|&(_, &mass)| mass > 0.0) {
            self.rows.extend(
                policy
                    .choices(state)
                    .map(|(pair, share)| (stage, state, Some(actions.action(pair)), mass * share)),
            );
            self.rows.extend(actions.is_terminal(state).then_some((stage, state, None, mass)));
        }
        if self.rows.len() >= 1 << 18 { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        let sheet = Sheet::new(rows.len())
            .integers("t", |row| Some(rows[row].0))
            .labels("state", &self.model.states, |row| Some(rows[row].1))
            .labels("action", &self.model.actions, |row| rows[row].2)
            .numbers("occupancy", |row| rows[row].3);
        self.table.as_mut().map_or(Ok(()), |table| table.push(&sheet))
    }

    fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.arrays.map_or(Ok(()), |arrays| arrays.finish_with_labels(&self.model.states, None))?;
        self.table.map_or(Ok(()), TableFile::finish)
    }
}
