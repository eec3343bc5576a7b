//! The ground truth of off-policy and emphatic temporal-difference learning (White, 2017).

mod assumptions;
mod contraction;
mod curves;
mod dense;
mod features;
mod learners;
mod linear;
mod operator;
mod stationary;

pub use assumptions::Violations;
pub use contraction::Contraction;
pub use curves::Checkpoint;
pub use features::{Features, FixedPoint, MAX_FEATURES};
pub use learners::{Algorithm, Learner, Step};
use mdp_core::engine::{Bellman, parallel};
use mdp_core::{
    Bounded, Discount, Distribution, Error, Fault, Policy, Result, Signal, Task, Tolerance, Watch,
};
pub use operator::{LambdaOperator, MAX_DENSE_STATES};

use self::operator::Chains;
use crate::component::Goal;
use crate::radius;

/// A non-negative weight for each state.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    values: Vec<f64>,
    /// Whether each exact weight is positive, as the graph decides.
    positive: Vec<bool>,
    error: f64,
}

impl Weights {
    /// The largest [`accuracy`](Self::accuracy) that is not an error.
    const TOLERANCE: f64 = 1e-5;

    /// Weights of the caller's own.
    pub fn new(values: Vec<f64>) -> Result<Self> {
        match values.iter().position(|value| !(0.0..=f64::MAX).contains(value)) {
            Some(state) => Err(Fault::Interest(values[state]).at_state(state)),
            None => {
                Ok(Self { positive: values.iter().map(|&value| value > 0.0).collect(), values, error: 0.0 })
            }
        }
    }

    fn checked(values: Vec<f64>, positive: Vec<bool>, error: f64) -> Result<Self> {
        if error <= Self::TOLERANCE {
            Ok(Self { values, positive, error })
        } else {
            Err(Error::NotConverged { what: "the weights of the states" })
        }
    }

    /// The weight of each state.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// An estimate of the sum of the weights' errors, as a share of their sum.
    pub fn accuracy(&self) -> f64 {
        self.error
    }
}

/// The task of predicting a target policy's values from the experience of a behaviour policy.
///
/// ```
/// # use mdp_discount::{Dynamics, Policy, Prediction, Task};
/// let ring = Dynamics::from_fn(4, 2, |s, a| [((s + 1 + a) % 4, 1.0)])?;
/// let task = Task::new(&ring).with_discount(0.9).build()?;
/// let (target, behavior) = (Policy::deterministic(&ring, |_| 0)?, Policy::uniform(&ring));
///
/// let analysis = Prediction::new(&task, &target).behavior(&behavior).lambda(0.5).analyze(None)?;
/// assert!((analysis.emphasis.contraction.factor - 0.9 * 0.5 / (1.0 - 0.9 * 0.5)).abs() < 1e-6);
/// # Ok::<(), mdp_discount::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Prediction<'a> {
    task: &'a Task,
    policy: &'a Policy,
    behavior: Option<&'a Policy>,
    lambda: Signal,
    restart: Option<(Distribution, Signal)>,
    watch: Watch<'a>,
}

/// What holds under one weighting of the states.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Weighting {
    /// The weights.
    pub weights: Weights,
    /// s_D.
    pub contraction: Contraction,
    /// The fixed point, if there are features.
    pub fixed_point: Option<FixedPoint>,
}

/// Everything about a [`Prediction`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Analysis {
    /// Under d, the behaviour's stationary distribution, as TD(λ) weights the states.
    pub stationary: Weighting,
    /// Under m, the emphasis, as emphatic TD(λ) weights them.
    pub emphasis: Weighting,
    /// f, with fᵀ(I − P_γ) = (d ∘ i)ᵀ.
    pub follow_on: Weights,
    /// The spectral radius of P_γ.
    pub spectral_radius: Bounded,
}

impl<'a> Prediction<'a> {
    /// On-policy, with λ = 0 and the task's interest.
    pub fn new(task: &'a Task, policy: &'a Policy) -> Self {
        Self { task, policy, behavior: None, lambda: 0.0.into(), restart: None, watch: Watch::default() }
    }

    /// Sets the policy μ that chooses the actions.
    pub fn behavior(self, behavior: &'a Policy) -> Self {
        Self { behavior: Some(behavior), ..self }
    }

    /// Sets λ, a constant or a [`Signal`] λ(s, a, s′).
    pub fn lambda(self, lambda: impl Into<Signal>) -> Self {
        Self { lambda: lambda.into(), ..self }
    }

    /// Starts the behaviour from `start`, and again after each transition where `ends` is not 0 or that enters a
    /// terminal state.
    pub fn restarts(self, start: Distribution, ends: impl Into<Signal>) -> Self {
        Self { restart: Some((start, ends.into())), ..self }
    }

    /// Reports progress to a hook, which can cancel.
    pub fn watch(self, watch: Watch<'a>) -> Self {
        Self { watch, ..self }
    }

    fn check(&self) -> Result<()> {
        let dynamics = self.task.dynamics();
        [self.policy].into_iter().chain(self.behavior).try_for_each(|policy| policy.check_fits(dynamics))?;
        self.lambda.check_length("lambda", dynamics)?;
        self.lambda.values().iter().try_for_each(|&lambda| Error::unless_fraction("lambda", lambda))?;
        Error::unless_fraction("a discount in a prediction", self.task.largest_gamma())?;
        self.restart.as_ref().map_or(Ok(()), |(start, _)| {
            Error::unless_length(
                "the start distribution",
                start.probabilities().len(),
                dynamics.state_count(),
            )
        })
    }

    /// Lends the λ-operator to `work`.
    pub fn with_operator<R>(&self, work: impl FnOnce(&mut LambdaOperator) -> Result<R>) -> Result<R> {
        self.check()?;
        let whole = Bellman::of(self.task);
        let discounted = whole.under(self.policy);
        let back = discounted.rows().transposed();
        let chains = if let Signal::Constant(lambda) = self.lambda {
            let (traced, bootstrapped) =
                (discounted.view().scaled(lambda), discounted.view().scaled(1.0 - lambda));
            Chains {
                discounted: discounted.view(),
                traced,
                bootstrapped,
                transposed: [1.0, lambda, 1.0 - lambda].map(|factor| back.view().times(factor)),
            }
        } else {
            let part = |share: fn(f64) -> f64| -> Result<Bellman<'static>> {
                let gamma =
                    Signal::from_fn(self.task.dynamics(), |t| self.task.gamma(t) * share(self.lambda.at(t)));
                Ok(Bellman::of(&self.task.edit().with_discount(Discount::new(gamma)).build()?)
                    .under(self.policy)
                    .into_owned())
            };
            let (traced, bootstrapped) = (part(|lambda| lambda)?, part(|lambda| 1.0 - lambda)?);
            let transposed = [back.view(), traced.rows().transposed(), bootstrapped.rows().transposed()];
            Chains { discounted: discounted.view(), traced, bootstrapped, transposed }
        };
        work(&mut LambdaOperator::new(&chains, self.watch))
    }

    /// The weights, the spectral radius, both contraction factors and, with features, both fixed points.
    pub fn analyze(&self, features: Option<&Features>) -> Result<Analysis> {
        let stationary = self.stationary()?;
        self.with_operator(|operator| {
            operator.discounted_reach(stationary.positive.clone())?;
            let (goal, chain) = (
                Goal::new(Tolerance::VALUES, 0.0, crate::Method::Automatic, self.watch),
                &operator.chains.discounted,
            );
            let (weights, spectral_radius) = parallel::join(
                chain.entry_count(),
                || operator.emphasis(&stationary, |state| self.task.interest(state)),
                || radius::of_chain(chain, 1e-8, goal),
            );
            let ((follow_on, emphasis), spectral_radius) = (weights?, spectral_radius?);
            let constant_interest = (0..operator.state_count())
                .all(|state| self.task.interest(state) == self.task.interest(0))
                && self.task.interest(0) > 0.0;
            let stationary = operator.weighting_with(stationary, self.on_policy_factor(), features)?;
            let emphasis = operator.weighting_with(
                emphasis,
                self.on_policy_factor().filter(|_| constant_interest),
                features,
            )?;
            Ok(Analysis { stationary, emphasis, follow_on, spectral_radius })
        })
    }

    /// γ(1 − λ) / (1 − γλ), where d is invariant under the target and both parameters are constant.
    fn on_policy_factor(&self) -> Option<Contraction> {
        let restarts =
            self.restart.as_ref().is_some_and(|(_, ends)| ends.values().iter().any(|&ends| ends != 0.0));
        match (self.task.discount().signal(), &self.lambda) {
            _ if restarts
                || self.task.dynamics().has_terminal_states()
                || self.behavior.is_some_and(|behavior| behavior != self.policy) =>
            {
                None
            }
            (Signal::Constant(gamma), Signal::Constant(lambda)) => {
                Some(Contraction::exactly(gamma * (1.0 - lambda) / ((1.0 - gamma) + gamma * (1.0 - lambda))))
            }
            _ => None,
        }
    }
}

impl LambdaOperator<'_> {
    /// The contraction factor and, with features, the fixed point under any weights.
    pub fn weighting(&mut self, weights: Weights, features: Option<&Features>) -> Result<Weighting> {
        self.weighting_with(weights, None, features)
    }

    fn weighting_with(
        &mut self,
        weights: Weights,
        known: Option<Contraction>,
        features: Option<&Features>,
    ) -> Result<Weighting> {
        let contraction = known.map_or_else(|| self.contraction(&weights), Ok)?;
        let fixed_point =
            features.map(|features| self.fixed_point(features, &weights, &contraction)).transpose()?;
        Ok(Weighting { weights, contraction, fixed_point })
    }
}

/// Grows `set` to all the states of a chain that it leads to.
fn reachable(chain: &Bellman, mut set: Vec<bool>) -> Vec<bool> {
    let mut pending: Vec<usize> = (0..set.len()).filter(|&state| set[state]).collect();
    let mut missing = set.len() - pending.len();
    while missing > 0
        && let Some(state) = pending.pop()
    {
        for (next, _) in chain.successors(state) {
            if !std::mem::replace(&mut set[next], true) {
                missing -= 1;
                pending.push(next);
            }
        }
    }
    set
}
