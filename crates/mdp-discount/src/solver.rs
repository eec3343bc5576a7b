//! The settings of a solver, and the way from a task to its answer.

use mdp_core::engine::{Bellman, parallel};
use mdp_core::{Policy, Result, Sense, Task, Tolerance, Watch};

use crate::certificate::Certified;
use crate::component::Goal;
use crate::targets::Targets;
use crate::total::{self, Endless};
use crate::{Evaluation, Solution, growth};

/// The optimal values of a task and a policy that attains them, with the default settings.
pub fn solve(task: &Task) -> Result<Solution> {
    Solver::new().solve(task)
}

/// A policy's values, with the default settings.
pub fn evaluate(task: &Task, policy: &Policy) -> Result<Evaluation> {
    Solver::new().evaluate(task, policy)
}

/// What a value means.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Objective {
    /// The sum of the discounted rewards.
    ///
    /// Where γ = 1 throughout a class of states that is never left, pairs with a mean reward of zero add nothing,
    /// and a non-zero long-run mean makes the value infinite. Otherwise the sum does not exist, nor where both
    /// infinities are reached; that is an error unless a better policy earns +∞ anyway.
    #[default]
    Total,
    /// The probability of reaching one of these states. γ must be 0 or 1, and terminating elsewhere misses them.
    Reach(Vec<usize>),
    /// The rewards until one of these states is entered. A policy that may miss them scores +∞.
    Until(Vec<usize>),
}

impl Objective {
    pub(crate) fn lower<'t>(&self, task: &'t Task) -> Result<Bellman<'t>> {
        match self {
            Self::Total => Ok(Bellman::of(task)),
            Self::Reach(targets) => Bellman::reaching(task, targets),
            Self::Until(targets) => Bellman::until(task, targets),
        }
    }
}

/// How values are searched for. Every method ends in the same certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Chosen from the model's structure and the convergence that is observed.
    #[default]
    Automatic,
    /// Plain value iteration, v ← T v. It is slow where γ is near 1.
    ValueIteration,
    /// Plain policy iteration, with each policy evaluated in full.
    PolicyIteration,
}

/// Evaluates policies and finds optimal ones.
///
/// ```
/// # use mdp_discount::{Dynamics, Objective, Solver, Task};
/// // A gambler with 1 of 4 coins bets one at a time, at fair odds.
/// let game = Dynamics::from_fn(5, 1, |s, _| if s % 4 == 0 { vec![] } else { vec![(s - 1, 0.5), (s + 1, 0.5)] })?;
/// let chance = Solver::new().objective(Objective::Reach(vec![4])).solve(&Task::new(&game).build()?)?;
/// assert!((chance.value(1) - 0.25).abs() <= chance.error_bound());
/// # Ok::<(), mdp_discount::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Solver<'a> {
    pub(crate) objective: Objective,
    pub(crate) sense: Sense,
    pub(crate) tolerance: Option<Tolerance>,
    pub(crate) method: Method,
    pub(crate) watch: Watch<'a>,
}

impl<'a> Solver<'a> {
    /// Maximises the sum of discounted rewards, to [`Tolerance::VALUES`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what a value means. With targets, the default tolerance is [`Tolerance::TARGETS`].
    pub fn objective(self, objective: Objective) -> Self {
        Self { objective, ..self }
    }

    /// Says whether to maximise or minimise.
    pub fn sense(self, sense: Sense) -> Self {
        Self { sense, ..self }
    }

    /// Sets the error to allow.
    pub fn tolerance(self, tolerance: Tolerance) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Picks a textbook method, for teaching or as a cross-check.
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Reports progress to a hook, which can cancel.
    pub fn watch(self, watch: Watch<'a>) -> Self {
        Self { watch, ..self }
    }

    /// The optimal values, and a deterministic policy that attains them.
    pub fn solve(&self, task: &Task) -> Result<Solution> {
        let lowered = if self.objective == Objective::Total {
            Bellman::for_control(task)
        } else {
            self.objective.lower(task)?
        };
        let bellman = lowered.oriented(self.sense);
        let (found, goal) = self.certify(task, &bellman, self.sense)?;
        let policy = Policy::from_positions(task.dynamics().actions(), found.positions(&bellman))?;
        Ok(Solution { evaluation: self.evaluation(task, found, self.sense, goal)?, policy })
    }

    /// A policy's values.
    pub fn evaluate(&self, task: &Task, policy: &Policy) -> Result<Evaluation> {
        policy.check_fits(task.dynamics())?;
        let (found, goal) =
            self.certify(task, &self.objective.lower(task)?.under(policy), Sense::Maximize)?;
        self.evaluation(task, found, Sense::Maximize, goal)
    }

    /// An answer, and the goal that it is to be held to.
    fn certify(&self, task: &Task, bellman: &Bellman, sense: Sense) -> Result<(Certified, Goal<'a>)> {
        let goal = self.goal_for_objective(task)?;
        let found = self.pursue(bellman, sense, goal)?;
        let may_cancel = || bellman.reward_signs().are_mixed() || !bellman.reward_errors().is_empty();
        // Rewards of both signs can cancel to nothing, and no rounding error is small beside that.
        if self.tolerance.is_none()
            && goal.tolerance == Tolerance::TARGETS
            && may_cancel()
            && found.excess(goal.tolerance, 0.0) > 1.0
        {
            let goal = Goal { tolerance: Tolerance::OfLargest(1e-11), ..goal };
            return Ok((self.pursue(bellman, sense, goal)?, goal));
        }
        Ok((found, goal))
    }

    fn pursue(&self, bellman: &Bellman, sense: Sense, goal: Goal) -> Result<Certified> {
        // The mean over a start distribution adds its own rounding, so a little of the tolerance is left over.
        let goal = Goal { tolerance: goal.tolerance.times(0.99), ..goal };
        parallel::inside(bellman.entry_count(), || match &self.objective {
            Objective::Total if bellman.amplifies() => growth::solve(bellman, goal),
            Objective::Total => total::solve(bellman, Endless::Earns, goal),
            Objective::Reach(targets) => Targets::new(bellman, targets).reach(sense, goal),
            Objective::Until(targets) => Targets::new(bellman, targets).until(sense, goal),
        })
    }

    pub(crate) fn evaluation(
        &self,
        task: &Task,
        found: Certified,
        oriented: Sense,
        goal: Goal,
    ) -> Result<Evaluation> {
        let values = found.into_values(oriented, goal.tolerance, goal.largest_reward)?;
        Ok(Evaluation { values, task: task.clone(), objective: self.objective.clone(), sense: self.sense })
    }

    pub(crate) fn goal(&self, task: &Task, default: Tolerance) -> Result<Goal<'a>> {
        Ok(Goal::new(
            self.tolerance.unwrap_or(default).checked()?,
            task.largest_reward(),
            self.method,
            self.watch,
        ))
    }

    fn goal_for_objective(&self, task: &Task) -> Result<Goal<'a>> {
        match self.objective {
            Objective::Total => self.goal(task, Tolerance::VALUES),
            Objective::Reach(_) => Ok(Goal { largest_reward: 1.0, ..self.goal(task, Tolerance::TARGETS)? }),
            Objective::Until(_) => self.goal(task, Tolerance::TARGETS),
        }
    }
}
