//! Logs of transitions: counted into a model, or gathered into episodes.

mod episodes;
mod scan;

use std::path::PathBuf;

use encoding_rs::Encoding;
pub use episodes::Log;
use mdp_core::{Counts, Estimator, Experience, Labels, Support};
use rayon::prelude::*;

use self::scan::Scanned;
use crate::error::listed;
use crate::model::extended;
use crate::{Error, Model, Result};

/// The one action of an unexplored state.
const RESTING_ACTION: &str = "(unexplored)";

/// What a state that the log enters but never leaves is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeadEnds {
    /// Unexplored if the log says where episodes terminate, and otherwise an error.
    #[default]
    AsLogged,
    /// The end of an episode.
    Terminal,
    /// A state where the process went on unrecorded.
    Unexplored,
}

/// How a log is read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LogOptions {
    /// Pairs of a field, such as `state`, and the column that holds it.
    pub columns: Vec<(String, String)>,
    /// What a state that is never left is.
    pub dead_ends: DeadEnds,
    /// The encoding of a text file without a byte order mark, if it is not UTF-8.
    pub encoding: Option<&'static Encoding>,
}

/// A log's distinct transitions, with their labels.
#[derive(Debug)]
pub struct CountedLog {
    seen: Vec<(Experience, f64)>,
    lowest_reward: f64,
    states: Labels,
    actions: Labels,
    scanned: Scanned,
    dead_ends: DeadEnds,
}

/// A model learned from a log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LearnedModel {
    /// The model, with its `count` column.
    pub model: Model,
    /// The number of transitions logged.
    pub transitions: f64,
    /// The states that have no known action.
    pub unexplored: Vec<usize>,
}

impl CountedLog {
    /// Counts the transitions in some files or folders, in memory that does not grow with the number of rows.
    pub fn read(paths: &[PathBuf], options: &LogOptions) -> Result<Self> {
        let (mut counts, mut waiting) = (Counts::new(), Vec::new());
        let scanned = scan::scan(paths, options, false, |row| {
            waiting.push((row.step, row.weight));
            if waiting.len() == 1024 {
                counts.add_all(&waiting).map_err(|error| error.to_string())?;
                waiting.clear();
            }
            Ok(())
        })?;
        counts.add_all(&waiting)?;
        let mut seen = counts.transitions();
        let (states, actions) = number(&scanned, &mut seen, |(step, _)| step)?;
        seen.par_sort_unstable_by_key(|(step, _)| {
            [step.state, step.action, step.next, step.terminated.into()]
                .iter()
                .fold(0, |key, &part| key << 32 | u128::from(part))
        });
        Ok(Self {
            seen,
            lowest_reward: counts.reward_range().0,
            states,
            actions,
            scanned,
            dead_ends: options.dead_ends,
        })
    }

    /// The labels of each pair that was seen.
    pub fn pairs(&self) -> impl Iterator<Item = (mdp_core::Label<'_>, mdp_core::Label<'_>)> {
        let pairs = self.seen.chunk_by(|a, b| (a.0.state, a.0.action) == (b.0.state, b.0.action));
        pairs.map(|same| {
            (self.states.get(same[0].0.state as usize), self.actions.get(same[0].0.action as usize))
        })
    }

    /// The model: see [`Estimator`] for the meaning of the arguments.
    pub fn learn(self, min_count: f64, smoothing: f64, support: Support) -> Result<LearnedModel> {
        let Self { seen, lowest_reward, states, mut actions, scanned, dead_ends } = self;
        let (mut estimator, transitions) =
            (Estimator::new(actions.len()), seen.iter().map(|(_, count)| count).sum());
        (estimator.min_count, estimator.smoothing, estimator.support) = (min_count, smoothing, support);
        estimator.terminal_dead_ends = dead_ends == DeadEnds::Terminal;
        let learned = estimator
            .estimate(states.len(), seen, lowest_reward)
            .map_err(|error| Error::from(error).about(&scanned.name))?;
        check_dead_ends(&scanned, dead_ends, &states, &learned.dead_ends)?;
        if !learned.unexplored.is_empty() {
            actions = extended(&actions, [RESTING_ACTION.to_owned()])?;
        }
        let mut model = Model::new(scanned.name, learned.task.dynamics().clone(), states, actions)?;
        model
            .columns
            .rewards
            .extend(scanned.has_rewards.then(|| (String::new(), learned.task.reward().clone())));
        model.columns.terminated = Some(learned.task.discount().signal().map(|gamma| 1.0 - gamma));
        (model.columns.count, model.ignored) = (Some(learned.counts), scanned.ignored);
        Ok(LearnedModel { model, transitions, unexplored: learned.unexplored })
    }
}

/// Numbers the states and actions of some steps, and replaces their codes by those indices.
fn number<T>(
    scanned: &Scanned,
    items: &mut [T],
    step: fn(&mut T) -> &mut Experience,
) -> Result<(Labels, Labels)> {
    if items.is_empty() {
        return Err(Error::input(format!("{}: the log has no transitions", scanned.name)));
    }
    let (mut state, mut action, mut next): (Vec<u32>, Vec<u32>, Vec<u32>) =
        items.iter_mut().map(step).map(|step| (step.state, step.action, step.next)).collect();
    let labels = (
        scanned.dictionary.number(&mut [&mut state, &mut next]),
        scanned.dictionary.number(&mut [&mut action]),
    );
    for (index, step) in items.iter_mut().map(step).enumerate() {
        (step.state, step.action, step.next) = (state[index], action[index], next[index]);
    }
    Ok(labels)
}

fn check_dead_ends(scanned: &Scanned, choice: DeadEnds, states: &Labels, dead_ends: &[usize]) -> Result<()> {
    if dead_ends.is_empty() || scanned.has_terminations || choice != DeadEnds::AsLogged {
        return Ok(());
    }
    Err(Error::input(format!(
        "{}: the log enters {} but never leaves, and has no terminated column to say why; pass --terminal-dead-ends if episodes end there, or --unexplored-dead-ends if only the recording did",
        scanned.name,
        listed(dead_ends.iter().map(|&state| states.get(state)))
    )))
}
