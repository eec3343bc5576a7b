//! A model as a file gives it: dynamics, names, and the makings of its tasks.

mod arrays;
mod dense;
mod derived;
mod drn;
mod gym;
mod json;
mod numbering;
pub(crate) mod prism;
mod reward_file;
mod rows;
mod stages;
mod umb;
mod unchecked;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use mdp_core::{Discount, Distribution, Dynamics, Label, Labels, Place, Signal, Task, Transition};

pub(crate) use self::dense::MAX_DENSE_CELLS;
pub(crate) use self::derived::{common_value, extended, union};
pub(crate) use self::json::Stored;
use self::stages::Staging;
use crate::error::{Faults, explain, listed, quoted, suggestion};
use crate::table::composed;
use crate::{Error, Result, source};

/// The most reward structures in a model checker's file.
const MAX_REWARDS: usize = 100;

/// How a model file is read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// States, or names of sets of states, to make terminal.
    pub terminal: Vec<String>,
    /// Whether every state without rows is terminal.
    pub terminal_dead_ends: bool,
    /// Whether to rescale probabilities that are far from summing to 1.
    pub normalize: bool,
    /// Whether to leave out the file's own discounts.
    pub ignore_gamma_column: bool,
    /// Whether a discount may exceed 1.
    pub allow_gamma_above_one: bool,
    /// A table `state, action, reward` to take the rewards from, as MDPSolver keeps them.
    pub reward_file: Option<PathBuf>,
    /// The table of labels that was written beside a format that only has numbers.
    pub labels: Option<PathBuf>,
    /// The encoding of a text file without a byte order mark, if it is not UTF-8.
    pub encoding: Option<&'static Encoding>,
}

/// What a file says besides where actions lead.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Columns {
    /// The rewards by name. The plain `reward` column has the empty name.
    pub rewards: IndexMap<String, Signal>,
    /// The file's own discount.
    pub gamma: Option<Signal>,
    /// 1 where an outcome ends the episode, and 0 elsewhere.
    pub terminated: Option<Signal>,
    /// The interest of each state.
    pub interest: Option<Vec<f64>>,
    /// The trace parameter λ.
    pub lambda: Option<Signal>,
    /// How often each outcome was seen, in a model learned from a log.
    pub count: Option<Signal>,
}

impl Columns {
    pub(crate) fn signals(&mut self) -> impl Iterator<Item = &mut Signal> {
        self.rewards.values_mut().chain(
            [&mut self.gamma, &mut self.terminated, &mut self.lambda, &mut self.count].into_iter().flatten(),
        )
    }

    /// Whether an outcome ends the episode.
    #[inline]
    pub fn terminates(&self, transition: Transition) -> bool {
        self.terminated.as_ref().is_some_and(|terminated| terminated.at(transition) != 0.0)
    }
}

/// Dynamics with their labels and columns.
///
/// ```
/// let model = mdp_tools::Model::read("example:gridworld", &Default::default())?;
/// let best = mdp_discount::solve(&model.task(None, Some(0.99))?)?;
/// assert!(best.value(model.state("0:0")?) < 0.0);
/// # Ok::<(), mdp_tools::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Model {
    /// The file or example that it came from.
    pub name: String,
    /// Where actions lead.
    pub dynamics: Dynamics,
    /// The names of the states.
    pub states: Arc<Labels>,
    /// The names of the actions.
    pub actions: Arc<Labels>,
    /// Rewards, discounts and the like.
    pub columns: Columns,
    /// Named sets of states.
    pub sets: IndexMap<String, Vec<usize>>,
    /// The start distribution, if the file has one.
    pub start: Option<Distribution>,
    /// Columns or arrays that were not read.
    pub ignored: Vec<String>,
    pub(crate) above_one: bool,
    /// States without rows that nothing declared terminal, each with where it is first entered.
    pub(crate) dead_ends: Vec<(usize, String)>,
    /// All the rows, if they change by stage. The other fields are then those of the unmarked rows.
    pub(crate) staging: Option<Arc<Staging>>,
}

impl Model {
    /// Reads a file by its extension, or builds `example:NAME`. Text with any other extension is read as a table.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let path = path.as_ref();
        let mut unchecked = match (
            path.to_str().and_then(|name| name.strip_prefix("example:")),
            source::extension(path).as_str(),
        ) {
            (Some(example), _) => crate::examples::build(example)?.into(),
            (_, "npz") => arrays::read(path)?,
            (_, "json") => json::read(path, options)?,
            (_, "tra") => prism::read(path, options)?,
            (_, "umb") => umb::read(path)?,
            (_, "drn") => drn::read(path, options)?,
            _ => rows::read(path, options)?,
        };
        if let Some(rewards) = &options.reward_file {
            reward_file::read(&mut unchecked, rewards, options)?;
        }
        if let Some(labels) = &options.labels {
            numbering::read(&mut unchecked, labels, options)?;
        }
        match unchecked.stages.take() {
            Some(marks) => Staging::check(unchecked, marks, options),
            None => unchecked.check(options),
        }
    }

    /// A model with no columns yet.
    pub fn new(name: impl Into<String>, dynamics: Dynamics, states: Labels, actions: Labels) -> Result<Self> {
        mdp_core::Error::unless_length("the list of state labels", states.len(), dynamics.state_count())?;
        let largest =
            (0..dynamics.pair_count()).map(|pair| dynamics.actions().action(pair) + 1).max().unwrap_or(0);
        mdp_core::Error::unless_within("actions", largest, actions.len())?;
        let (columns, sets, start, ignored, dead_ends) = Default::default();
        Ok(Self {
            name: name.into(),
            dynamics,
            states: states.into(),
            actions: actions.into(),
            columns,
            sets,
            start,
            ignored,
            above_one: false,
            dead_ends,
            staging: None,
        })
    }

    /// The index of a state.
    pub fn state(&self, label: &str) -> Result<usize> {
        self.states
            .find(&*composed(label))
            .ok_or_else(|| Error::input(unknown_state(&self.name, &self.states, &self.sets, label)))
    }

    /// The states that a name stands for: one state, or a named set.
    pub fn states_named(&self, name: &str) -> Result<Vec<usize>> {
        named_states(&self.name, &self.states, &self.sets, name)
    }

    /// The reward of a name, or else the plain or the only one.
    pub fn reward(&self, name: Option<&str>) -> Result<&Signal> {
        let rewards = &self.columns.rewards;
        let found = match name {
            Some(name) => rewards
                .get(name)
                .or_else(|| rewards.get(name.strip_prefix("reward")?.trim_start_matches('_'))),
            None => rewards.get("").or_else(|| rewards.values().next().filter(|_| rewards.len() == 1)),
        };
        let names = || listed(rewards.keys().map(|name| if name.is_empty() { "reward" } else { name }));
        found.ok_or_else(|| {
            Error::input(match name {
                _ if rewards.is_empty() => format!(
                    "{} has no reward column, and this needs rewards; add one, or pass --reward-file{}",
                    self.name,
                    if self.ignored.is_empty() {
                        String::new()
                    } else {
                        format!("; the columns not read are {}", listed(&self.ignored))
                    }
                ),
                Some(name) => format!(
                    "{} has no reward named {}{}; it has {}",
                    self.name,
                    quoted(name),
                    suggestion(name, rewards.keys()),
                    names()
                ),
                None => format!("{} has the rewards {}; pick one with --reward", self.name, names()),
            })
        })
    }

    /// The model's discounts or else `gamma`, or else 1; and 0 wherever an outcome terminates.
    pub fn discount(&self, gamma: Option<f64>) -> Result<Discount> {
        let base = match (gamma, &self.columns.gamma) {
            (Some(_), Some(_)) => {
                return Err(Error::input(format!(
                    "{} has a gamma column and --gamma was given too; drop --gamma, or add --ignore-gamma-column",
                    self.name
                )));
            }
            (None, Some(column)) => column.clone(),
            (gamma, None) => Signal::Constant(self.checked_gamma(gamma.unwrap_or(1.0))?),
        };
        Ok(self.discount_of(self.cut_off(base)))
    }

    pub(crate) fn checked_gamma(&self, gamma: f64) -> Result<f64> {
        match unchecked::gamma_fault(gamma, self.above_one) {
            Some(fault) => Err(Error::input(fault)),
            None => Ok(gamma),
        }
    }

    /// A discount with 0 wherever an outcome terminates.
    pub(crate) fn cut_off(&self, gamma: Signal) -> Signal {
        match (&self.columns.terminated, &gamma) {
            (None, _) => gamma,
            (Some(terminated), &Signal::Constant(gamma)) => {
                terminated.map(|ends| if ends == 0.0 { gamma } else { 0.0 })
            }
            (Some(_), _) => {
                Signal::from_fn(
                    &self.dynamics,
                    |t| if self.columns.terminates(t) { 0.0 } else { gamma.at(t) },
                )
            }
        }
    }

    pub(crate) fn discount_of(&self, gamma: Signal) -> Discount {
        if self.above_one { Discount::allowing_above_one(gamma) } else { Discount::new(gamma) }
    }

    /// The task with a [`reward`](Self::reward) and a [`discount`](Self::discount) of this model.
    pub fn task(&self, reward: Option<&str>, gamma: Option<f64>) -> Result<Task> {
        self.task_of(self.reward(reward)?.clone(), self.discount(gamma)?, &[])
    }

    /// Any task over this model. It may enter a state without rows only with γ = 0, or as one of its `targets`.
    pub fn task_of(&self, reward: Signal, discount: Discount, targets: &[usize]) -> Result<Task> {
        self.check_stationary("this command")?;
        let mut task = Task::new(&self.dynamics).with_reward(reward).with_discount(discount);
        if let Some(interest) = &self.columns.interest {
            task = task.interest(|state| interest.get(state).copied().unwrap_or(f64::NAN));
        }
        let task = task.build().map_err(|error| self.explain(error))?;
        if !self.dead_ends.is_empty() {
            let mut entered = vec![false; self.states.len()];
            self.dynamics
                .transitions()
                .filter(|&t| t.probability > 0.0 && task.discount().signal().at(t) > 0.0)
                .for_each(|t| entered[t.next] = true);
            targets.iter().for_each(|&state| entered[state] = false);
            let mut faults = Faults::default();
            for (state, place) in self.dead_ends.iter().filter(|(state, _)| entered[*state]) {
                faults.add(|| dead_end(place, &self.states, *state));
            }
            faults.check()?;
        }
        Ok(task)
    }

    /// Whether an outcome terminates or enters a terminal state.
    pub(crate) fn ends(&self, transition: Transition) -> bool {
        self.columns.terminates(transition) || self.dynamics.actions().is_terminal(transition.next)
    }

    /// A library error, with labels in place of indices.
    pub fn explain(&self, error: mdp_core::Error) -> Error {
        let message = match error {
            mdp_core::Error::SeveralClosedClasses { first, second } => {
                let [first, second] = [first, second].map(|state| quoted(self.states.get(state)));
                format!(
                    "state {first} and state {second} are in different closed classes, so the long run depends on the start"
                )
            }
            _ => error.to_string(),
        };
        let labelled = error
            .place()
            .zip(message.split_once(": "))
            .map(|(place, (_, reason))| format!("{}: {reason}", self.describe(place)));
        explain(&error, labelled.unwrap_or(message))
    }

    pub(crate) fn describe(&self, place: Place) -> String {
        describe(self.states.get(place.state), place.action.map(|action| self.actions.get(action)))
    }
}

fn describe(state: Label, action: Option<Label>) -> String {
    format!(
        "state {}{}",
        quoted(state),
        action.map_or_else(String::new, |action| format!(", action {}", quoted(action)))
    )
}

fn dead_end(place: &str, states: &Labels, state: usize) -> String {
    let label = states.get(state).to_string();
    let (name, slip) = (quoted(&label), suggestion(&label, states.iter()));
    format!(
        "{place}: state {name} is entered but has no rows{slip}; if it ends the process, pass --terminal {name} or --terminal-dead-ends"
    )
}

fn unknown_state(model: &str, states: &Labels, sets: &IndexMap<String, Vec<usize>>, name: &str) -> String {
    let slip = suggestion(name, sets.keys().map(|name| Label::Text(name)).chain(states.iter()));
    let known = if sets.is_empty() {
        String::new()
    } else {
        format!("; its sets of states are {}", listed(sets.keys()))
    };
    format!("{model} has no state {}{slip}{known}", quoted(name))
}

fn named_states(
    model: &str,
    states: &Labels,
    sets: &IndexMap<String, Vec<usize>>,
    name: &str,
) -> Result<Vec<usize>> {
    let found = states.find(&*composed(name)).map(|state| vec![state]).or_else(|| sets.get(name).cloned());
    found.ok_or_else(|| Error::input(unknown_state(model, states, sets, name)))
}
