//! Reward, discount and interest, laid over shared dynamics.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Discount, Dynamics, Error, Fault, Result, Signal, Transition};

/// What is wanted of some [`Dynamics`]: a reward r(s, a, s′), a discount γ(s, a, s′) and an interest i(s).
///
/// Any number of tasks share one copy of the dynamics, and clones share their memory.
///
/// ```
/// # use mdp_core::{Dynamics, Task};
/// let chain = Dynamics::from_fn(3, 1, |s, _| [((s + 1) % 3, 1.0)])?;
/// let continuing = Task::new(&chain).with_reward(-1.0).with_discount(0.9).build()?;
/// let episodic = continuing.edit().discount(|t| if t.next == 0 { 0.0 } else { 1.0 }).build()?;
/// assert!(episodic.dynamics().is_shared_with(continuing.dynamics()));
/// # Ok::<(), mdp_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "TaskBuilder", into = "TaskBuilder")]
pub struct Task {
    parts: TaskBuilder,
    largest_reward: f64,
    largest_gamma: f64,
}

/// A [`Task`] that has not been checked yet. It starts with reward 0, no discount and interest 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct TaskBuilder {
    dynamics: Dynamics,
    reward: Signal,
    discount: Discount,
    interest: Option<Arc<Vec<f64>>>,
}

impl TaskBuilder {
    /// Sets each transition's reward, any finite number.
    pub fn reward(self, reward: impl FnMut(Transition) -> f64) -> Self {
        let signal = Signal::from_fn(&self.dynamics, reward);
        self.with_reward(signal)
    }

    /// Sets the reward to a constant or a ready [`Signal`].
    pub fn with_reward(self, reward: impl Into<Signal>) -> Self {
        Self { reward: reward.into(), ..self }
    }

    /// Sets each transition's discount, in `[0, 1]`.
    pub fn discount(self, gamma: impl FnMut(Transition) -> f64) -> Self {
        let signal = Signal::from_fn(&self.dynamics, gamma);
        self.with_discount(Discount::new(signal))
    }

    /// Sets the discount to a constant or a ready [`Discount`].
    pub fn with_discount(self, discount: impl Into<Discount>) -> Self {
        Self { discount: discount.into(), ..self }
    }

    /// Sets how much each state matters, any finite number from 0 up.
    pub fn interest(self, interest: impl FnMut(usize) -> f64) -> Self {
        Self { interest: Some(Arc::new((0..self.dynamics.state_count()).map(interest).collect())), ..self }
    }

    /// Checks every number.
    pub fn build(self) -> Result<Task> {
        let largest_reward =
            self.reward.check("the reward", &self.dynamics, f64::is_finite, Fault::Reward)?;
        let largest_gamma = self.discount.check(&self.dynamics)?;
        if let Some(interest) = &self.interest {
            let valid = |interest| (0.0..=f64::MAX).contains(&interest);
            Signal::PerState(interest.clone()).check(
                "the interest",
                &self.dynamics,
                valid,
                Fault::Interest,
            )?;
        }
        Ok(Task { parts: self, largest_reward, largest_gamma })
    }
}

impl Task {
    /// Starts a task over some dynamics.
    #[expect(clippy::new_ret_no_self, reason = "a task exists only once it has been checked")]
    pub fn new(dynamics: &Dynamics) -> TaskBuilder {
        TaskBuilder { dynamics: dynamics.clone(), reward: 0.0.into(), discount: 1.0.into(), interest: None }
    }

    /// Starts a variant of this task.
    pub fn edit(&self) -> TaskBuilder {
        self.parts.clone()
    }

    /// The dynamics beneath.
    #[inline]
    pub fn dynamics(&self) -> &Dynamics {
        &self.parts.dynamics
    }

    /// r(s, a, s′).
    #[inline]
    pub fn reward(&self) -> &Signal {
        &self.parts.reward
    }

    /// The discount as it was given. [`gamma`](Self::gamma) also accounts for terminal states.
    #[inline]
    pub fn discount(&self) -> &Discount {
        &self.parts.discount
    }

    /// γ(s, a, s′), which is 0 on entering a terminal state.
    #[inline]
    pub fn gamma(&self, transition: Transition) -> f64 {
        if self.dynamics().actions().is_terminal(transition.next) {
            0.0
        } else {
            self.discount().signal().at(transition)
        }
    }

    /// i(s).
    pub fn interest(&self, state: usize) -> f64 {
        self.parts.interest.as_ref().map_or(1.0, |interest| interest[state])
    }

    /// The largest |r(s, a, s′)|.
    pub fn largest_reward(&self) -> f64 {
        self.largest_reward
    }

    /// The largest γ(s, a, s′) given.
    pub fn largest_gamma(&self) -> f64 {
        self.largest_gamma
    }

    /// The task whose value is the chance of ever taking a marked pair, where each γ is a chance of going on.
    pub fn taking(&self, marked: impl Fn(usize) -> bool) -> Result<Task> {
        Task::new(self.dynamics())
            .reward(|t| f64::from(marked(t.pair)))
            .discount(|t| if marked(t.pair) { 0.0 } else { self.gamma(t).min(1.0) })
            .build()
    }

    /// The same task with every positive γ raised to 1.
    pub fn undiscounted(&self) -> Task {
        let surviving = Discount::new(self.discount().signal().map(|gamma| f64::from(gamma > 0.0)));
        self.edit().with_discount(surviving).build().expect("0 and 1 are discounts")
    }

    /// Checks that every γ is 0 or 1, for objectives that count all steps alike.
    pub fn check_undiscounted(&self) -> Result<()> {
        let plain = |gamma| gamma == 0.0 || gamma == 1.0;
        self.discount().signal().check("the discount", self.dynamics(), plain, Fault::Discounted).map(drop)
    }
}

impl TryFrom<TaskBuilder> for Task {
    type Error = Error;

    fn try_from(builder: TaskBuilder) -> Result<Self> {
        builder.build()
    }
}

impl From<Task> for TaskBuilder {
    fn from(task: Task) -> Self {
        task.parts
    }
}
