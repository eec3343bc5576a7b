//! Models whose rows change by stage.

use std::sync::Arc;

use super::unchecked::Unchecked;
use super::{Model, ReadOptions};
use crate::table::BLANK;
use crate::{Error, Result};

/// The action of a state at a stage where it has no rows. It earns nothing and terminates.
pub(crate) const IDLE_ACTION: &str = "(none)";

/// The mark of the rows that give [`IDLE_ACTION`].
pub(super) const IDLE: u32 = BLANK - 1;

/// All the rows of such a model.
pub(crate) struct Staging {
    rows: Unchecked,
    /// Each outcome's stage.
    marks: Vec<u32>,
    /// The stages that some row is marked with, in order.
    stages: Vec<usize>,
    options: ReadOptions,
}

impl std::fmt::Debug for Staging {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Staging").field("stages", &self.stages).finish_non_exhaustive()
    }
}

impl Staging {
    /// Checks every stage, and returns the model of the unmarked rows.
    pub(super) fn check(rows: Unchecked, marks: Vec<u32>, options: &ReadOptions) -> Result<Model> {
        let mut stages: Vec<usize> =
            marks.iter().filter(|&&mark| mark < IDLE).map(|&mark| mark as usize).collect();
        stages.sort_unstable();
        stages.dedup();
        let staging = Self { rows, marks, stages, options: options.clone() };
        let usual = staging.at(BLANK)?;
        for &stage in &staging.stages {
            staging.at(stage as u32).map_err(|error| error.about(format_args!("at t = {stage}")))?;
        }
        Ok(Model { staging: Some(Arc::new(staging)), ..usual })
    }

    /// At a stage, a pair's rows marked with it replace its unmarked rows.
    fn at(&self, stage: u32) -> Result<Model> {
        let (draft, marks) = (&self.rows.draft, &self.marks);
        let has = |pair: usize, mark: u32| marks[draft.outcomes(pair)].contains(&mark);
        let wanted: Vec<u32> = (0..draft.actions.pair_count())
            .map(|pair| if has(pair, stage) { stage } else { BLANK })
            .collect();
        let idle = |state: usize| !draft.actions.pairs(state).any(|pair| has(pair, wanted[pair]));
        self.rows
            .retain(|state, pair, outcome| {
                marks[outcome] == wanted[pair] || (marks[outcome] == IDLE && idle(state))
            })?
            .check(&self.options)
    }
}

impl Model {
    /// The stages that have rows of their own, in order.
    pub fn changed_stages(&self) -> &[usize] {
        self.staging.as_ref().map_or(&[], |staging| &staging.stages)
    }

    /// The model at one stage, or at any stage without rows of its own.
    pub fn at_stage(&self, stage: Option<usize>) -> Result<Self> {
        match (&self.staging, stage) {
            (Some(staging), Some(stage)) if staging.stages.binary_search(&stage).is_ok() => {
                staging.at(stage as u32)
            }
            _ => Ok(Self { staging: None, ..self.clone() }),
        }
    }

    /// Refuses a model that changes by stage, for a `purpose` that cannot follow that.
    pub(crate) fn check_stationary(&self, purpose: &str) -> Result<()> {
        match self.staging {
            Some(_) => Err(Error::input(format!(
                "{} has a t column, which {purpose} cannot use; it is for eval, solve, rollout and mpc with --horizon",
                self.name
            ))),
            None => Ok(()),
        }
    }

    /// Whether a state has no rows at the stage that `actions` belong to.
    pub(crate) fn is_idle(&self, actions: &mdp_core::ActionSets, state: usize) -> bool {
        self.staging.is_some()
            && actions
                .pairs(state)
                .next()
                .is_some_and(|pair| self.actions.find(IDLE_ACTION) == Some(actions.action(pair)))
    }

    /// Whether some state lacks rows at some stage, without having been declared terminal there.
    pub(crate) fn may_strand(&self) -> bool {
        self.staging.as_ref().is_some_and(|staging| !staging.options.terminal_dead_ends)
            && self.actions.find(IDLE_ACTION).is_some()
    }
}
