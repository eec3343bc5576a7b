//! The value of every action.

use crate::engine::Bellman;
use crate::{ActionSets, Sense};

/// q(s, a) = r(s, a) + Σ Pr(s, a, s′) γ(s, a, s′) v(s′) for every available pair.
///
/// It is NaN for an action that reaches both infinities.
#[derive(Clone, Debug)]
pub struct ActionValues {
    actions: ActionSets,
    values: Vec<f64>,
    best: Vec<bool>,
    error_bound: f64,
}

impl ActionValues {
    /// One backup of `v`, whose entries are within `error` of exact. `bellman` must come from a task over `actions`.
    #[doc(hidden)]
    #[doc(hidden)]
    pub fn new(
        actions: &ActionSets,
        bellman: &Bellman,
        sense: Sense,
        v: &[f64],
        error: impl Fn(usize) -> f64,
    ) -> Self {
        let mut this =
            Self { actions: actions.clone(), values: Vec::new(), best: Vec::new(), error_bound: 0.0 };
        let mut intervals = Vec::new();
        for state in 0..actions.state_count() {
            intervals.clear();
            for pair in bellman.pairs(state).take(actions.pairs(state).len()) {
                let (q, error) = bellman.action_value(pair, |next| (v[next], error(next)));
                this.values.push(q);
                this.error_bound = this.error_bound.max(error);
                intervals.push((sense.orient(q), error));
            }
            let attained = intervals.iter().map(|(q, error)| q - error).fold(f64::NEG_INFINITY, f64::max);
            this.best.extend(intervals.iter().map(|(q, error)| q + error >= attained));
        }
        this
    }

    /// q(s, a), if the state has that action.
    pub fn get(&self, state: usize, action: usize) -> Option<f64> {
        self.actions.find(state, action).map(|pair| self.values[pair])
    }

    /// A state's actions, each with its value.
    pub fn of(&self, state: usize) -> impl Iterator<Item = (usize, f64)> {
        self.actions.pairs(state).map(|pair| (self.actions.action(pair), self.values[pair]))
    }

    /// The actions of a state that the error bounds cannot separate from the best. Every exactly best action is
    /// among them. Where γ = 1, always taking such an action can loop for ever, so follow the returned policy.
    pub fn best_actions(&self, state: usize) -> impl Iterator<Item = usize> {
        self.actions.pairs(state).filter(|&pair| self.best[pair]).map(|pair| self.actions.action(pair))
    }

    /// The pairs that the values belong to.
    pub fn actions(&self) -> &ActionSets {
        &self.actions
    }

    /// One value per pair.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// For each pair, whether it is among its state's [`best_actions`](Self::best_actions).
    pub fn is_best(&self) -> &[bool] {
        &self.best
    }

    /// No finite action value is further than this from the exact one.
    pub fn error_bound(&self) -> f64 {
        self.error_bound
    }
}
