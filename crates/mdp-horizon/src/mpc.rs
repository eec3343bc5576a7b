//! Model-predictive control: plan a few steps ahead, take the first, and plan again.

use indexmap::IndexSet;
use mdp_core::engine::{first_at_least, sum};
use mdp_core::{Error, Result, Sense, Task};

/// A controller that looks a fixed number of steps ahead.
///
/// It holds no model, so each decision may use a new one. A decision touches only the states that can be reached
/// in that many steps, however large the model is.
///
/// ```
/// # use mdp_horizon::{Controller, Task};
/// let task = Task::from_outcomes([(0, 0, 0, 1.0, 1.0, 1.0), (0, 1, 1, 1.0, 0.0, 1.0), (1, 0, 1, 1.0, 1.75, 1.0)])?;
/// assert_eq!(Controller::new(2).decide(&task, 0)?.map(|decision| decision.action), Some(0));
/// assert_eq!(Controller::new(3).decide(&task, 0)?.map(|decision| decision.action), Some(1));
/// # Ok::<(), mdp_horizon::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Controller {
    lookahead: usize,
    sense: Sense,
}

/// What a [`Controller`] chose.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// The first action of the best plan. Of actions that rounding cannot tell apart, it is the first listed.
    pub action: usize,
    /// What the model says that plan earns.
    pub value: f64,
    /// How many states were looked at.
    pub states_touched: usize,
}

impl Controller {
    /// Maximises the return of the next `lookahead` steps.
    pub fn new(lookahead: usize) -> Self {
        Self { lookahead, sense: Sense::Maximize }
    }

    /// Says whether to maximise or minimise.
    #[must_use]
    pub fn sense(self, sense: Sense) -> Self {
        Self { sense, ..self }
    }

    /// The action to take in `state`, unless it is terminal.
    pub fn decide(&self, task: &Task, state: usize) -> Result<Option<Decision>> {
        let (dynamics, actions) = (task.dynamics(), task.dynamics().actions());
        Error::unless_state(state, dynamics.state_count())?;
        if !(1..=crate::MAX_STEPS).contains(&self.lookahead) {
            return Err(Error::Parameter {
                name: "the lookahead",
                value: self.lookahead as f64,
                range: "from 1 to 1e9",
            });
        }
        // States in order of distance; `within[k]` of them are at most k steps away.
        let (mut near, mut within) =
            (IndexSet::<usize, foldhash::fast::RandomState>::from_iter([state]), vec![1]);
        let mut expanded = 0;
        while within.len() < self.lookahead && expanded < near.len() {
            for place in std::mem::replace(&mut expanded, near.len())..expanded {
                let from = near[place];
                let onward = actions.pairs(from).flat_map(|pair| dynamics.transitions_of(from, pair));
                near.extend(onward.filter(|&t| t.probability * task.gamma(t) > 0.0).map(|t| t.next));
            }
            within.push(near.len());
        }
        let (mut values, mut q) = (Vec::new(), Vec::new());
        for depth in (0..self.lookahead).rev() {
            let later = |next: usize| {
                near.get_index_of(&next).and_then(|place| values.get(place)).copied().unwrap_or(0.0)
            };
            let best = |&from: &usize| {
                let value = |pair| {
                    dynamics
                        .transitions_of(from, pair)
                        .map(|t| {
                            t.probability
                                * (self.sense.orient(task.reward().at(t)) + task.gamma(t) * later(t.next))
                        })
                        .sum::<f64>()
                };
                q.clear();
                q.extend(actions.pairs(from).map(value));
                if q.is_empty() { 0.0 } else { sum::greatest(&q) }
            };
            let earlier: Vec<f64> = near.iter().take(within[depth.min(within.len() - 1)]).map(best).collect();
            if !sum::largest(&earlier).is_finite() {
                return Err(Error::Overflow);
            } else if depth == 0 && !q.is_empty() {
                let position = first_at_least(
                    &q,
                    earlier[0] - 16.0 * f64::EPSILON * (earlier[0].abs() + sum::largest(&values)),
                );
                let action = actions.action(actions.pairs(state).start + position);
                return Ok(Some(Decision {
                    action,
                    value: self.sense.orient(earlier[0]),
                    states_touched: near.len(),
                }));
            }
            values = earlier;
        }
        Ok(None)
    }
}
