//! Sampled learners, to hold against the exact fixed points.
//!
//! Each takes γ and λ with every step, and so needs no special case for episodes. The trace is
//! e_t = ρ_t (γ_t λ_t e_{t−1} + M_t x_t), where γ_t and λ_t belong to the transition *into* the state at t. M_t is 1,
//! or for the emphatic learners i_t + ρ_{t−1} γ_t (1 − λ_t) F_{t−1}, with F_t = i_t + ρ_{t−1} γ_t F_{t−1}.

use mdp_core::{Error, Result};
use sprs::CsVecView;

use super::dense::{self, Matrix};

/// A way to learn linear values from samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// TD(λ), with importance sampling per decision.
    Td,
    /// True online TD(λ), in the off-policy form of van Hasselt, Mahmood and Sutton (2014).
    TrueOnlineTd,
    /// Emphatic TD(λ) (Sutton, Mahmood and White, 2016).
    EmphaticTd,
    /// Least-squares TD(λ), which has no step size.
    Lstd,
    /// Emphatic least-squares TD(λ).
    EmphaticLstd,
}

impl Algorithm {
    /// Whether it converges to the fixed point under the emphasis, and not under the stationary weighting.
    pub fn is_emphatic(self) -> bool {
        matches!(self, Self::EmphaticTd | Self::EmphaticLstd)
    }
}

/// One transition, as a learner sees it.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    /// x(s).
    pub features: CsVecView<'a, f64>,
    /// x(s′).
    pub next_features: CsVecView<'a, f64>,
    /// r(s, a, s′).
    pub reward: f64,
    /// γ(s, a, s′).
    pub gamma: f64,
    /// λ(s, a, s′).
    pub lambda: f64,
    /// ρ = π(a | s) / μ(a | s).
    pub ratio: f64,
    /// i(s).
    pub interest: f64,
}

/// A learner in the middle of a stream of steps.
#[derive(Clone, Debug)]
pub struct Learner {
    algorithm: Algorithm,
    step_size: f64,
    weights: Vec<f64>,
    trace: Vec<f64>,
    /// γ and λ of the last step, and its ρ · F.
    last: (f64, f64, f64),
    /// What the weights before the last update made of the state that it led to.
    old_value: Option<f64>,
    /// A, b, and the features' squared sizes, for the least-squares learners.
    sums: Option<(Matrix, Vec<f64>, Vec<f64>)>,
}

fn dot(x: CsVecView<f64>, weights: &[f64]) -> f64 {
    x.iter().map(|(feature, x)| x * weights[feature]).sum()
}

impl Learner {
    /// Starts from some weights.
    pub fn new(algorithm: Algorithm, weights: Vec<f64>, step_size: f64) -> Result<Self> {
        if !(step_size > 0.0 && step_size.is_finite()) {
            return Err(Error::Parameter {
                name: "the step size",
                value: step_size,
                range: "positive and finite",
            });
        }
        let count = weights.len();
        Error::unless_within("features", count, super::MAX_FEATURES)?;
        let sums = matches!(algorithm, Algorithm::Lstd | Algorithm::EmphaticLstd)
            .then(|| (Matrix::zeros(count, count), vec![0.0; count], vec![0.0; count]));
        Ok(Self {
            algorithm,
            step_size,
            weights,
            trace: vec![0.0; count],
            last: (0.0, 0.0, 0.0),
            old_value: None,
            sums,
        })
    }

    /// The algorithm that it runs.
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    pub(super) fn feature_count(&self) -> usize {
        self.weights.len()
    }

    /// Learns from the next step.
    ///
    /// # Panics
    /// If the step has more features than there are weights.
    pub fn update(
        &mut self,
        Step { features: x, next_features, reward, gamma, lambda, ratio, interest }: Step,
    ) {
        let ((last_gamma, last_lambda, carried), alpha) = (self.last, self.step_size);
        let decay = ratio * last_gamma * last_lambda;
        self.last = (gamma, lambda, ratio * (interest + last_gamma * carried));
        let gain = match self.algorithm {
            Algorithm::Td | Algorithm::Lstd => 1.0,
            Algorithm::TrueOnlineTd => 1.0 - alpha * decay * dot(x, &self.trace),
            Algorithm::EmphaticTd | Algorithm::EmphaticLstd => {
                interest + last_gamma * (1.0 - last_lambda) * carried
            }
        };
        self.trace.iter_mut().for_each(|trace| *trace *= decay);
        x.iter().for_each(|(feature, x)| self.trace[feature] += ratio * gain * x);

        if let Some((a, b, sizes)) = &mut self.sums {
            for (feature, x) in x
                .iter()
                .map(|(feature, &x)| (feature, x))
                .chain(next_features.iter().map(|(feature, x)| (feature, -gamma * x)))
            {
                a.column_mut(feature).iter_mut().zip(&self.trace).for_each(|(a, trace)| *a += trace * x);
            }
            b.iter_mut().zip(&self.trace).for_each(|(b, trace)| *b += trace * reward);
            x.iter().for_each(|(feature, x)| sizes[feature] += x * x);
            return;
        }
        let (value, next_value) = (dot(x, &self.weights), dot(next_features, &self.weights));
        let moved = self
            .old_value
            .replace(next_value)
            .filter(|_| self.algorithm == Algorithm::TrueOnlineTd && decay > 0.0)
            .map_or(0.0, |old| value - old);
        let error = reward + gamma * next_value - value;
        self.weights
            .iter_mut()
            .zip(&self.trace)
            .for_each(|(weight, trace)| *weight += alpha * (error + moved) * trace);
        x.iter().for_each(|(feature, x)| self.weights[feature] -= alpha * ratio * moved * x);
    }

    /// The weights so far. A least-squares learner solves for them now, and keeps its first ones while it cannot.
    pub fn weights(&self) -> Vec<f64> {
        let solved = self
            .sums
            .as_ref()
            .and_then(|(a, b, sizes)| dense::solve(a, b, sizes).ok())
            .filter(|solved| solved.consistent)
            .map(|solved| solved.solution);
        solved.unwrap_or_else(|| self.weights.clone())
    }
}
