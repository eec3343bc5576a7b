//! What every reader produces, and the checks that all formats share.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use mdp_core::{ActionSets, Distribution, Draft, Fault, Label, Labels, Signal};
use rayon::prelude::*;

use super::{Columns, Model, ReadOptions, dead_end, describe, named_states};
use crate::error::{Faults, lookalikes};
use crate::{Error, Result};

/// A model as it was read. NaN stands in for a cell whose fault has been noted already.
pub(crate) struct Unchecked {
    pub(super) name: String,
    pub(super) draft: Draft,
    pub(super) states: Arc<Labels>,
    pub(super) actions: Arc<Labels>,
    pub(super) columns: Columns,
    pub(super) sets: IndexMap<String, Vec<usize>>,
    pub(super) start: Option<Distribution>,
    pub(super) ignored: Vec<String>,
    /// States without rows that the file itself declares terminal.
    pub(super) terminal: Vec<usize>,
    /// The file and line of an outcome.
    pub(super) place: Arc<dyn Fn(usize) -> String + Send + Sync>,
    pub(super) faults: Faults,
    /// Each outcome's stage, if the rows change by stage.
    pub(super) stages: Option<Vec<u32>>,
}

impl From<Model> for Unchecked {
    fn from(model: Model) -> Self {
        let (outcomes, actions) = (model.dynamics.outcomes(), model.dynamics.actions().clone());
        let terminal = actions.terminal_states().collect();
        let draft = Draft {
            actions,
            first_outcome: outcomes.first.into(),
            next: outcomes.next.into(),
            probability: outcomes.probability.into(),
        };
        let Model { name, states, actions, columns, sets, start, .. } = model;
        Self { columns, sets, start, terminal, ..Self::new(name, draft, states, actions) }
    }
}

pub(super) fn gamma_fault(gamma: f64, above_one: bool) -> Option<String> {
    match gamma {
        0.0..=1.0 => None,
        1.0..=f64::MAX if above_one => None,
        1.0..=f64::MAX => {
            Some(format!("gamma is {gamma}, above 1; if that is meant, pass --allow-gamma-above-one"))
        }
        _ => Some(format!("gamma is {gamma}, but must be in [0, 1]")),
    }
}

impl Unchecked {
    pub(super) fn new(
        name: String,
        draft: Draft,
        states: impl Into<Arc<Labels>>,
        actions: impl Into<Arc<Labels>>,
    ) -> Self {
        let (columns, sets, start, ignored, terminal, faults) = Default::default();
        let file = name.clone();
        Self {
            name,
            draft,
            states: states.into(),
            actions: actions.into(),
            columns,
            sets,
            start,
            ignored,
            terminal,
            place: Arc::new(move |_| file.clone()),
            faults,
            stages: None,
        }
    }

    /// A model checker's model: states are numbers, actions are positions, and the set `init` is the start. `lines` has
    /// each pair's first outcome and line, if the file has lines.
    pub(super) fn numbered(
        path: &Path,
        draft: Draft,
        mut columns: Columns,
        sets: IndexMap<String, Vec<usize>>,
        lines: Vec<(usize, usize)>,
    ) -> Self {
        let (name, states) = (path.display().to_string(), draft.actions.state_count());
        let actions = (0..states).map(|state| draft.actions.pairs(state).len()).max().unwrap_or(0);
        let start = sets.get("init").and_then(|initial| Distribution::over(states, initial).ok());
        if let Some(index) = columns.rewards.get_index_of("reward") {
            _ = columns.rewards.replace_index(index, String::new());
        }
        let this = Self::new(name.clone(), draft, Labels::indices(states), Labels::indices(actions));
        let place = move |outcome| match lines.partition_point(|pair| pair.0 <= outcome).checked_sub(1) {
            Some(pair) => format!("{name}, line {}", lines[pair].1),
            None => name.clone(),
        };
        Self { columns, sets, start, place: Arc::new(place), ..this }
    }

    pub(super) fn check(mut self, options: &ReadOptions) -> Result<Model> {
        if options.ignore_gamma_column && self.columns.gamma.take().is_some() {
            self.ignored.push("gamma".into());
        }
        self.columns.terminated.take_if(|terminated| terminated.values().iter().all(|&ends| ends == 0.0));
        let mut declared = vec![options.terminal_dead_ends; self.states.len()];
        self.terminal.iter().for_each(|&state| declared[state] = true);
        if !options.terminal.is_empty() {
            let mut ends = vec![false; self.states.len()];
            for name in &options.terminal {
                let named = named_states(&self.name, &self.states, &self.sets, name)
                    .map_err(|error| error.about("--terminal"))?;
                named.into_iter().for_each(|state| (ends[state], declared[state]) = (true, true));
            }
            self = self.retain(|state, _, _| !ends[state])?;
        }
        self.check_columns(options);
        let dead_ends = self.dead_ends(&declared);
        if !self.faults.is_empty() || self.draft.faults().map_or(true, |mut faults| faults.next().is_some()) {
            self.list_pair_faults(options)?;
            // Which dead ends matter depends on the task, so they wait for it unless the file is refused anyway.
            for (state, place, _) in dead_ends.iter().filter(|(.., continues)| *continues) {
                self.faults.add(|| dead_end(place, &self.states, *state));
            }
            for remark in lookalikes(&self.states, &self.actions).iter().take(if self.faults.is_empty() {
                0
            } else {
                2
            }) {
                self.faults.add(|| format!("{}: {remark}", self.name));
            }
            self.faults.check()?;
        }
        let Self { name, draft, states, actions, columns, sets, start, ignored, .. } = self;
        let dynamics = if options.normalize { draft.build_normalized() } else { draft.build() }?;
        let (above_one, dead_ends) = (
            options.allow_gamma_above_one,
            dead_ends.into_iter().map(|(state, place, _)| (state, place)).collect(),
        );
        Ok(Model {
            name,
            dynamics,
            states,
            actions,
            columns,
            sets,
            start,
            ignored,
            above_one,
            dead_ends,
            staging: None,
        })
    }

    /// The place of an outcome, with its state and action.
    fn locate(&self, pair: usize, outcome: usize) -> String {
        let (state, action) = (self.draft.actions.state(pair), self.draft.actions.action(pair));
        format!(
            "{}: {}",
            (self.place)(outcome),
            describe(self.states.get(state), Some(self.actions.get(action)))
        )
    }

    fn check_columns(&mut self, options: &ReadOptions) {
        let mut faults = std::mem::take(&mut self.faults);
        let noted = !faults.is_empty();
        let mut check = |signal: &Signal,
                         range: std::ops::RangeInclusive<f64>,
                         fault: &dyn Fn(f64) -> String| {
            let values = signal.values();
            if values
                .par_chunks(1 << 16)
                .all(|part| part.iter().fold(true, |all, value| all & range.contains(value)))
            {
                return;
            }
            for (index, &value) in values
                .iter()
                .enumerate()
                .filter(|&(_, value)| !(range.contains(value) || (noted && value.is_nan())))
            {
                faults.add(|| match signal {
                    Signal::PerOutcome(_) => format!(
                        "{}: {}",
                        self.locate(
                            self.draft.first_outcome.partition_point(|&first| first <= index) - 1,
                            index
                        ),
                        fault(value)
                    ),
                    Signal::PerPair(_) => {
                        format!("{}: {}", self.locate(index, self.draft.first_outcome[index]), fault(value))
                    }
                    _ => format!("{}: {}", self.name, fault(value)),
                });
            }
        };
        let (columns, above_one) = (&self.columns, options.allow_gamma_above_one);
        for reward in columns.rewards.values() {
            check(reward, f64::MIN..=f64::MAX, &|value| Fault::Reward(value).to_string());
        }
        if let Some(gamma) = &columns.gamma {
            check(gamma, 0.0..=if above_one { f64::MAX } else { 1.0 }, &|value| {
                gamma_fault(value, above_one).unwrap_or_default()
            });
        }
        if let Some(lambda) = &columns.lambda {
            check(lambda, 0.0..=1.0, &|value| format!("lambda is {value}, but must be in [0, 1]"));
        }
        if let Some(count) = &columns.count {
            check(count, 0.0..=f64::MAX, &|value| format!("count is {value}, but cannot be negative"));
        }
        self.faults = faults;
    }

    fn list_pair_faults(&mut self, options: &ReadOptions) -> Result<()> {
        let mut faults = std::mem::take(&mut self.faults);
        let noted = !faults.is_empty();
        for (pair, fault) in self.draft.faults().map_err(|error| Error::from(error).about(&self.name))? {
            let outcomes = self.draft.outcomes(pair);
            let (outcome, advice) = match fault {
                Fault::Probability(found) if noted && found.is_nan() => continue,
                Fault::Probability(found) => {
                    (outcomes.clone().find(|&o| self.draft.probability[o].to_bits() == found.to_bits()), "")
                }
                Fault::Mass(mass) if mass.is_normal() && options.normalize => continue,
                Fault::Mass(mass) if mass.is_normal() => {
                    (None, "; correct them, or pass --normalize to rescale them")
                }
                _ => (None, ""),
            };
            faults
                .add(|| format!("{}: {fault}{advice}", self.locate(pair, outcome.unwrap_or(outcomes.start))));
        }
        self.faults = faults;
        Ok(())
    }

    /// The undeclared states without rows that are entered: each with where, and whether the file's own discount
    /// continues into it.
    fn dead_ends(&self, declared: &[bool]) -> Vec<(usize, String, bool)> {
        let mut entries: IndexMap<usize, Option<(usize, bool)>, foldhash::fast::RandomState> = self
            .draft
            .actions
            .terminal_states()
            .filter(|&state| !declared[state])
            .map(|state| (state, None))
            .collect();
        let of_outcome = |signal: &Option<Signal>, outcome: usize| match signal {
            Some(Signal::PerOutcome(values)) => Some(values[outcome]),
            _ => None,
        };
        for (outcome, &next) in
            self.draft.next.iter().enumerate().take(if entries.is_empty() { 0 } else { usize::MAX })
        {
            if (next as usize) < declared.len()
                && self.draft.actions.is_terminal(next as usize)
                && let Some(entry) = entries.get_mut(&(next as usize))
            {
                let ends = of_outcome(&self.columns.terminated, outcome) == Some(1.0)
                    || of_outcome(&self.columns.gamma, outcome) == Some(0.0);
                if entry.is_none_or(|(_, continues)| !continues && !ends) {
                    *entry = Some((outcome, !ends));
                }
            }
        }
        // A faulty cell leaves an empty label, which is no dead end of its own.
        let named = entries.into_iter().filter(|(state, _)| self.states.get(*state) != Label::Text(""));
        named
            .filter_map(|(state, entry)| {
                entry.map(|(outcome, continues)| (state, (self.place)(outcome), continues))
            })
            .collect()
    }

    /// The same model with only the outcomes that `keep` accepts, given their state, pair and index.
    pub(super) fn retain(&self, keep: impl Fn(usize, usize, usize) -> bool) -> Result<Self> {
        let (draft, mut first_pair, mut first_outcome) = (&self.draft, vec![0], vec![0]);
        let (mut pairs, mut outcomes) = (Vec::new(), Vec::new());
        for state in 0..self.states.len() {
            for pair in draft.actions.pairs(state) {
                outcomes.extend(draft.outcomes(pair).filter(|&outcome| keep(state, pair, outcome)));
                if first_outcome.last() != Some(&outcomes.len()) {
                    first_outcome.push(outcomes.len());
                    pairs.push(pair);
                }
            }
            first_pair.push(pairs.len() as u32);
        }
        let actions = ActionSets::new(
            first_pair,
            pairs.iter().map(|&pair| draft.actions.action(pair) as u32).collect(),
        )?;
        let mut columns = self.columns.clone();
        for signal in columns.signals() {
            match signal {
                Signal::PerPair(values) => *signal = Signal::per_pair(picked(values, &pairs)),
                Signal::PerOutcome(values) => *signal = Signal::per_outcome(picked(values, &outcomes)),
                _ => {}
            }
        }
        let draft = Draft {
            actions,
            first_outcome,
            next: picked(&draft.next, &outcomes),
            probability: picked(&draft.probability, &outcomes),
        };
        let place = self.place.clone();
        Ok(Self {
            columns,
            sets: self.sets.clone(),
            start: self.start.clone(),
            ignored: self.ignored.clone(),
            terminal: self.terminal.clone(),
            place: Arc::new(move |outcome| place(outcomes[outcome])),
            faults: self.faults.clone(),
            ..Self::new(self.name.clone(), draft, self.states.clone(), self.actions.clone())
        })
    }
}

pub(super) fn picked<T: Copy>(values: &[T], indices: &[usize]) -> Vec<T> {
    indices.iter().map(|&index| values[index]).collect()
}
