//! A model as the tools see it that number their states and actions and take one discount, and their tables.

use std::io::Write;
use std::path::Path;

use mdp_core::{Label, Place, Signal, Transition};

use super::{Destination, Sheet, TableFile};
use crate::error::listed;
use crate::model::common_value;
use crate::{Error, Model, Result};

/// The action of a terminal state, which stays there and earns nothing.
const RESTING: &str = "(end)";

/// A state's action, by its position, with each next state once.
pub(super) struct Choice {
    pub(super) state: usize,
    pub(super) position: usize,
    /// The pair, unless the state is terminal.
    pub(super) pair: Option<usize>,
    pub(super) branches: Vec<Branch>,
}

pub(super) struct Branch {
    pub(super) next: usize,
    pub(super) probability: f64,
    /// The first of the outcomes that were merged into it.
    first: Option<Transition>,
}

impl Branch {
    pub(super) fn value(&self, signal: &Signal) -> f64 {
        self.first.map_or(0.0, |first| signal.at(first))
    }
}

impl Model {
    /// The outcomes of a pair that can happen, by next state.
    fn possible(&self, state: usize, pair: usize) -> Vec<Transition> {
        let mut outcomes: Vec<Transition> =
            self.dynamics.transitions_of(state, pair).filter(|t| t.probability > 0.0).collect();
        outcomes.sort_by_key(|t| t.next);
        outcomes
    }

    /// Each state's actions in order. A terminal state has one that stays there.
    pub(super) fn choices(&self) -> impl Iterator<Item = Choice> {
        (0..self.states.len()).flat_map(move |state| {
            let pairs = self.dynamics.actions().pairs(state);
            (0..pairs.len().max(1)).map(move |position| {
                let pair = pairs.clone().nth(position);
                let merged = |same: &[Transition]| Branch {
                    next: same[0].next,
                    probability: same.iter().map(|t| t.probability).sum(),
                    first: Some(same[0]),
                };
                let branches = match pair {
                    Some(pair) => {
                        self.possible(state, pair).chunk_by(|a, b| a.next == b.next).map(merged).collect()
                    }
                    None => vec![Branch { next: state, probability: 1.0, first: None }],
                };
                Choice { state, position, pair, branches }
            })
        })
    }

    /// The first pair on which a signal varies: among all its outcomes, or else among those with one next state.
    pub(super) fn varying(&self, signal: &Signal, by_next_state: bool) -> Option<String> {
        let actions = self.dynamics.actions();
        let mut pairs =
            (0..actions.state_count()).flat_map(|state| actions.pairs(state).map(move |pair| (state, pair)));
        let varies = |&(state, pair): &(usize, usize)| {
            self.possible(state, pair)
                .chunk_by(|a, b| !by_next_state || a.next == b.next)
                .any(|same| common_value(signal, same.iter().copied()).is_none())
        };
        pairs
            .find(varies)
            .map(|(state, pair)| self.describe(Place { state, action: Some(actions.action(pair)) }))
    }

    /// Refuses rewards that vary more finely than a format can say.
    pub(super) fn check_rewards(&self, format: &str, by_next_state: bool) -> Result<()> {
        let unit = if by_next_state { "next state" } else { "action" };
        self.columns.rewards.values().find_map(|reward| self.varying(reward, by_next_state)).map_or(Ok(()), |place| {
            Err(Error::input(format!(
                "{format} has one reward for each {unit}, and {place} has several; pass --mean-rewards to write their mean, which keeps every expected value"
            )))
        })
    }

    /// The one reward of a format that needs exactly one.
    pub(super) fn only_reward(&self, format: &str) -> Result<&Signal> {
        if self.columns.rewards.len() > 1 {
            let names = listed(self.columns.rewards.keys().map(|name| reward_name(name)));
            return Err(Error::input(format!(
                "{format} holds one reward, and the model has {names}; pick one with --reward"
            )));
        }
        self.reward(None)
    }
}

/// What a reward is called in a format that needs a name.
pub(super) fn reward_name(name: &str) -> &str {
    if name.is_empty() { "reward" } else { name }
}

pub(super) struct Numbered<'a> {
    pub(super) model: &'a Model,
    pub(super) format: &'static str,
    pub(super) path: &'a Path,
    /// The discount, if the model has one.
    pub(super) gamma: Option<f64>,
}

impl<'a> Numbered<'a> {
    pub(super) fn new(model: &'a Model, format: &'static str, path: &'a Path) -> Result<Self> {
        let discount = model.discount(None)?;
        let mut going_on = model
            .dynamics
            .transitions()
            .filter(|t| t.probability > 0.0 && !model.dynamics.actions().is_terminal(t.next))
            .peekable();
        let gamma =
            if going_on.peek().is_some() { common_value(discount.signal(), going_on) } else { Some(1.0) };
        if gamma.is_none_or(|gamma| gamma == 0.0 && model.columns.terminated.is_some()) {
            return Err(Error::input(format!(
                "{format} has no discounts or terminations on single transitions, and the model has; pass --to constant, which moves them into an absorbing state"
            )));
        }
        Ok(Self { model, format, path, gamma: gamma.filter(|_| model.columns.gamma.is_some()) })
    }

    /// Some files, followed by the table of labels if the numbers alone would lose any.
    pub(super) fn with_labels(&self, mut files: Vec<Destination>) -> Result<Vec<Destination>> {
        let (model, actions) = (self.model, self.model.dynamics.actions());
        let rows: Vec<(usize, usize)> = (0..model.states.len())
            .flat_map(|state| (0..actions.pairs(state).len().max(1)).map(move |position| (state, position)))
            .collect();
        let action = |(state, position): (usize, usize)| {
            actions.pairs(state).nth(position).map(|pair| model.actions.get(actions.action(pair)))
        };
        let is_plain = |&(state, position): &(usize, usize)| {
            model.states.get(state) == Label::Integer(state as i64)
                && action((state, position)).is_none_or(|action| action == Label::Integer(position as i64))
        };
        if !rows.iter().all(is_plain) {
            let sheet = Sheet::new(rows.len())
                .integers("state_number", |row| Some(rows[row].0))
                .integers("action_number", |row| Some(rows[row].1))
                .labels("state", &model.states, |row| Some(rows[row].0))
                .with(
                    "action",
                    super::Cells::Labels(
                        Box::new(|row| action(rows[row]).or(Some(Label::Text(RESTING)))),
                        false,
                    ),
                );
            let mut file = TableFile::create(&self.beside("", "labels.csv"))?;
            file.push(&sheet)?;
            files.push(file.close()?);
        }
        Ok(files)
    }

    pub(super) fn beside(&self, number: &str, extension: &str) -> std::path::PathBuf {
        crate::model::prism::beside(self.path, number, extension)
    }

    /// A file with a header, and whatever `row` writes for each choice.
    pub(super) fn by_choice(
        &self,
        path: &Path,
        header: &str,
        mut row: impl FnMut(&mut dyn Write, Choice) -> std::io::Result<()>,
    ) -> Result<Destination> {
        Destination::written(path, |out| {
            writeln!(out, "{header}")?;
            self.model.choices().try_for_each(|choice| row(out, choice))
        })
    }

    pub(super) fn mdpsolver(&self) -> Result<Vec<Destination>> {
        let reward = self.model.only_reward(self.format)?;
        self.model.check_rewards(self.format, false)?;
        let transitions = self.by_choice(
            self.path,
            "state,action,next_state,probability",
            |out, Choice { state, position, branches, .. }| {
                branches.iter().try_for_each(|branch| {
                    writeln!(out, "{state},{position},{},{:?}", branch.next, branch.probability)
                })
            },
        )?;
        let rewards =
            self.by_choice(&self.beside("", "rewards.csv"), "state,action,reward", |out, choice| {
                writeln!(out, "{},{},{:?}", choice.state, choice.position, choice.branches[0].value(reward))
            })?;
        self.with_labels(vec![transitions, rewards])
    }

    pub(super) fn craam(&self) -> Result<Vec<Destination>> {
        let reward = self.model.only_reward(self.format)?;
        self.model.check_rewards(self.format, true)?;
        let table = self.by_choice(
            self.path,
            "idstatefrom,idaction,idstateto,probability,reward",
            |out, Choice { state, position, branches, .. }| {
                branches.iter().try_for_each(|branch| {
                    writeln!(
                        out,
                        "{state},{position},{},{:?},{:?}",
                        branch.next,
                        branch.probability,
                        branch.value(reward)
                    )
                })
            },
        )?;
        self.with_labels(vec![table])
    }
}
