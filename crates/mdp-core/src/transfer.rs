//! Following a policy in a model other than its own.

use crate::{ActionSets, Policy, Result, Schedule};

impl Policy {
    /// The policy over other action sets that use the same indices. Whatever it has no known action for goes to a
    /// state's first action there.
    pub fn transferred(&self, actions: &ActionSets) -> Result<Self> {
        self.transferred_or(&Self::from_positions(actions, vec![0; actions.state_count()])?)
    }

    /// The policy over the action sets of `fallback`, which decides whatever it has no known action for.
    pub fn transferred_or(&self, fallback: &Self) -> Result<Self> {
        let actions = fallback.actions();
        if self.actions() == actions {
            return Ok(self.clone());
        }
        let mut probabilities = vec![0.0; actions.pair_count()];
        for state in 0..actions.state_count() {
            let known = state < self.actions().state_count() && !self.actions().is_terminal(state);
            let mut unknown = f64::from(!known);
            for (pair, share) in known.then(|| self.choices(state)).into_iter().flatten() {
                *actions
                    .find(state, self.actions().action(pair))
                    .map_or(&mut unknown, |pair| &mut probabilities[pair]) += share;
            }
            fallback.choices(state).for_each(|(pair, share)| probabilities[pair] += unknown * share);
        }
        let certain = |state| {
            if actions.is_terminal(state) {
                Some(0)
            } else {
                probabilities[actions.pairs(state)].iter().position(|&p| p == 1.0)
            }
        };
        let positions = (0..actions.state_count())
            .map(|state| certain(state).map(|position| position as u32))
            .collect::<Option<Vec<u32>>>();
        match positions.filter(|_| probabilities.iter().all(|&p| p == 0.0 || p == 1.0)) {
            Some(positions) => Self::from_positions(actions, positions),
            None => Self::from_probabilities(actions, probabilities),
        }
    }
}

impl Schedule {
    /// Each stage's [`Policy::transferred`].
    pub fn transferred(&self, actions: &ActionSets) -> Result<Self> {
        self.map(|policy| policy.transferred(actions))
    }

    /// Each stage's [`Policy::transferred_or`].
    pub fn transferred_or(&self, fallback: &Policy) -> Result<Self> {
        self.map(|policy| policy.transferred_or(fallback))
    }

    fn map(&self, change: impl Fn(&Policy) -> Result<Policy>) -> Result<Self> {
        let policies = match self {
            Self::Stationary(policy) => return change(policy).map(Self::Stationary),
            Self::Stages(policies) => policies,
        };
        let mut changed = Vec::with_capacity(policies.len());
        for same in policies.chunk_by(Policy::is_shared_with) {
            changed.extend(std::iter::repeat_n(change(&same[0])?, same.len()));
        }
        Ok(Self::Stages(changed))
    }
}
