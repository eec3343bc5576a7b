//! The assumptions of White (2017), each with a witness where it fails.

use mdp_core::Result;
use mdp_core::engine::{Bellman, sum};

use super::operator::endless;
use super::{Features, Prediction, dense};

/// What is known against each assumption. `None` means that it holds.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Violations {
    /// Against a unique invariant distribution: states of two different closed classes of the behaviour.
    pub closed_classes: Option<(usize, usize)>,
    /// Against every closed class meeting a γ below 1: a state of one that does not, under the target policy.
    pub undiscounted: Option<usize>,
    /// Against the behaviour covering the target: a state and an action that only the target takes.
    pub uncovered: Option<(usize, usize)>,
    /// Against the interest seeing every function of the features: weights whose function vanishes on all states of
    /// positive interest, and a state where it does not.
    pub unseen_function: Option<(Vec<f64>, usize)>,
}

impl Prediction<'_> {
    /// Checks the assumptions under which emphatic TD(λ) converges. The last needs the features.
    pub fn violations(&self, features: Option<&Features>) -> Result<Violations> {
        self.check()?;
        let (walking, behavior, actions) =
            (self.walking()?, self.behavior.unwrap_or(self.policy), self.policy.actions());
        let classes = self.walk(&walking, &Bellman::of(&walking))?.classes;
        let uncovered = |state| {
            self.policy
                .choices(state)
                .find(|&(pair, _)| behavior.pair_probability(state, pair) == 0.0)
                .map(|(pair, _)| (state, actions.action(pair)))
        };
        Ok(Violations {
            closed_classes: classes.get(1).map(|second| (classes[0][0] as usize, second[0] as usize)),
            undiscounted: endless(&Bellman::of(self.task).under(self.policy))
                .iter()
                .position(|&endless| endless),
            uncovered: self.behavior.and_then(|_| (0..actions.state_count()).find_map(uncovered)),
            unseen_function: features.map(|features| self.unseen_function(features)).transpose()?.flatten(),
        })
    }

    fn unseen_function(&self, features: &Features) -> Result<Option<(Vec<f64>, usize)>> {
        let states = self.task.dynamics().state_count();
        mdp_core::Error::unless_length("the features' list of states", features.state_count(), states)?;
        let seen: Vec<f64> = (0..states).map(|state| f64::from(self.task.interest(state) > 0.0)).collect();
        if !seen.contains(&0.0) {
            return Ok(None);
        }
        let (gram, sizes) = features.gram(&seen);
        let witness = |weights: Vec<f64>| {
            let (values, largest) = (features.values(&weights), sum::largest(&weights));
            let size = |state: usize| features.of(state).iter().map(|(_, x)| x.abs()).sum::<f64>() * largest;
            let state =
                (0..states).find(|&state| seen[state] == 0.0 && values[state].abs() > 1e-7 * size(state))?;
            Some((weights.iter().map(|weight| weight / values[state]).collect(), state))
        };
        Ok(dense::solve(&gram, &vec![0.0; sizes.len()], &sizes)?.null_space.into_iter().find_map(witness))
    }
}
