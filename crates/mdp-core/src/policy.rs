//! How actions are chosen.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::distribution::{mass, rescale};
use crate::{ActionSets, Dynamics, Error, Fault, MASS_TOLERANCE, Result};

/// A stationary policy π(a | s), deterministic or stochastic. Clones share their memory.
///
/// It fits any dynamics with the same [`ActionSets`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Policy {
    actions: ActionSets,
    rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    Uniform,
    /// A position among each state's actions; 0 at a terminal state.
    Positions(Arc<Vec<u32>>),
    /// One per pair.
    Probabilities(Arc<Vec<f64>>),
}

#[derive(Deserialize)]
struct Unchecked {
    actions: ActionSets,
    rule: Rule,
}

impl TryFrom<Unchecked> for Policy {
    type Error = Error;

    fn try_from(Unchecked { actions, rule }: Unchecked) -> Result<Self> {
        match rule {
            Rule::Uniform => Ok(Self { actions, rule }),
            Rule::Positions(positions) => Self::from_positions(&actions, Arc::unwrap_or_clone(positions)),
            Rule::Probabilities(probabilities) => {
                Self::from_probabilities(&actions, Arc::unwrap_or_clone(probabilities))
            }
        }
    }
}

impl Policy {
    /// Each of a state's actions alike.
    pub fn uniform(dynamics: &Dynamics) -> Self {
        Self { actions: dynamics.actions().clone(), rule: Rule::Uniform }
    }

    /// The action that a closure gives for each state that is not terminal.
    pub fn deterministic(dynamics: &Dynamics, mut action: impl FnMut(usize) -> usize) -> Result<Self> {
        let actions = dynamics.actions();
        let position = |state| {
            if actions.is_terminal(state) {
                return Ok(0);
            }
            let action = action(state);
            let pair = actions.find(state, action).ok_or(Fault::UnknownAction.at_pair(state, action))?;
            Ok((pair - actions.pairs(state).start) as u32)
        };
        Self::from_positions(actions, (0..actions.state_count()).map(position).collect::<Result<_>>()?)
    }

    /// The probability that a closure gives for each available state and action.
    pub fn stochastic(dynamics: &Dynamics, mut probability: impl FnMut(usize, usize) -> f64) -> Result<Self> {
        let actions = dynamics.actions();
        let pairs = (0..actions.state_count())
            .flat_map(|s| actions.pairs(s).map(move |pair| (s, actions.action(pair))));
        Self::from_probabilities(actions, pairs.map(|(state, action)| probability(state, action)).collect())
    }

    /// From each state's chosen position among its actions, 0 at a terminal state.
    pub fn from_positions(actions: &ActionSets, positions: Vec<u32>) -> Result<Self> {
        Error::unless_length("the policy", positions.len(), actions.state_count())?;
        let beyond = |(ends, &position): (&[u32], &u32)| position >= (ends[1] - ends[0]).max(1);
        match actions.first_pair().windows(2).zip(&positions).position(beyond) {
            Some(state) => Err(Fault::UnknownAction.at_state(state)),
            None => Ok(Self { actions: actions.clone(), rule: Rule::Positions(Arc::new(positions)) }),
        }
    }

    /// From one probability per pair. Each state's must sum to within [`MASS_TOLERANCE`] of 1.
    pub fn from_probabilities(actions: &ActionSets, mut probabilities: Vec<f64>) -> Result<Self> {
        Error::unless_length("the policy", probabilities.len(), actions.pair_count())?;
        for state in (0..actions.state_count()).filter(|&state| !actions.is_terminal(state)) {
            let pairs = actions.pairs(state);
            let row = &mut probabilities[pairs.clone()];
            let mass = mass(row, MASS_TOLERANCE).map_err(|(position, fault)| match fault {
                Fault::Mass(_) => fault.at_state(state),
                _ => fault.at_pair(state, actions.action(pairs.start + position)),
            })?;
            rescale(row, mass);
        }
        Ok(Self { actions: actions.clone(), rule: Rule::Probabilities(Arc::new(probabilities)) })
    }

    /// The action sets that the policy was made for.
    pub fn actions(&self) -> &ActionSets {
        &self.actions
    }

    /// The action that is taken for certain in a state, if there is one.
    pub fn action(&self, state: usize) -> Option<usize> {
        let mut choices = self.choices(state);
        let (pair, _) = choices.next()?;
        choices.next().is_none().then(|| self.actions.action(pair))
    }

    /// π(a | s), which is 0 for an action that the state lacks.
    pub fn probability(&self, state: usize, action: usize) -> f64 {
        self.actions.find(state, action).map_or(0.0, |pair| self.pair_probability(state, pair))
    }

    /// The probability of one of a state's pairs.
    #[inline]
    pub fn pair_probability(&self, state: usize, pair: usize) -> f64 {
        let pairs = self.actions.pairs(state);
        match &self.rule {
            Rule::Uniform => 1.0 / pairs.len() as f64,
            Rule::Positions(positions) => f64::from(pair == pairs.start + positions[state] as usize),
            Rule::Probabilities(probabilities) => probabilities[pair],
        }
    }

    /// The pairs that a state may take, each with its positive probability.
    #[inline]
    pub fn choices(&self, state: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let mut pairs = self.actions.pairs(state);
        if let Rule::Positions(positions) = &self.rule {
            pairs.start += positions[state] as usize;
            pairs.end = pairs.end.min(pairs.start + 1);
        }
        pairs.map(move |pair| (pair, self.pair_probability(state, pair))).filter(|&(_, p)| p > 0.0)
    }

    /// Each state's chosen position among its actions, if the policy was built as a deterministic one.
    pub fn positions(&self) -> Option<&[u32]> {
        if let Rule::Positions(positions) = &self.rule { Some(positions) } else { None }
    }

    /// Checks that the policy was made for these dynamics' action sets.
    pub fn check_fits(&self, dynamics: &Dynamics) -> Result<()> {
        if self.actions == *dynamics.actions() { Ok(()) } else { Err(Error::ForeignPolicy) }
    }

    /// Whether two policies are known to be the same, without comparing their numbers.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        match (&self.rule, &other.rule) {
            (Rule::Uniform, Rule::Uniform) => self.actions == other.actions,
            (Rule::Positions(a), Rule::Positions(b)) => Arc::ptr_eq(a, b),
            (Rule::Probabilities(a), Rule::Probabilities(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    /// The relative error of a stored probability against the given one divided by its state's exact sum.
    pub(crate) fn slack(&self) -> f64 {
        use crate::engine::sum;
        match self.rule {
            Rule::Uniform => sum::ROUNDING,
            Rule::Positions(_) => 0.0,
            Rule::Probabilities(_) => sum::NEARLY_ONE + sum::error(usize::MAX),
        }
    }
}

/// A Markov policy that may change with time: π_0, π_1, …
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// The same policy at every stage.
    Stationary(Policy),
    /// One policy per stage, from stage 0.
    Stages(Vec<Policy>),
}

impl Schedule {
    /// The policy of a stage, if the schedule runs that long.
    pub fn stage(&self, stage: usize) -> Option<&Policy> {
        match self {
            Self::Stationary(policy) => Some(policy),
            Self::Stages(policies) => policies.get(stage),
        }
    }

    /// Checks that there is a policy for each of `steps` stages. Each is checked against the model where it is used.
    pub fn check_covers(&self, steps: usize) -> Result<()> {
        match self {
            Self::Stages(policies) if policies.len() < steps => {
                Error::unless_length("the schedule of policies", policies.len(), steps)
            }
            _ => Ok(()),
        }
    }
}

impl From<Policy> for Schedule {
    fn from(policy: Policy) -> Self {
        Self::Stationary(policy)
    }
}

impl From<&Policy> for Schedule {
    fn from(policy: &Policy) -> Self {
        Self::Stationary(policy.clone())
    }
}

impl From<&Schedule> for Schedule {
    fn from(schedule: &Schedule) -> Self {
        schedule.clone()
    }
}
