//! The λ-operator, applied without being formed.

use mdp_core::engine::{Bellman, Rows, graph};
use mdp_core::{Error, Result, Watch};
use sprs::CsMat;

use super::linear::{Accuracy, Linear, Side, Units};
use super::{Weights, reachable};
use crate::matrix::to_sprs;
use crate::reduction::{Loops, Place, Reduction};

/// The most states for which P^λ is formed.
pub const MAX_DENSE_STATES: usize = 5000;

/// A policy's three chains, and the transposes that they can share.
pub(super) struct Chains<'a> {
    /// P_γ, with the rewards r_π.
    pub(super) discounted: Bellman<'a>,
    /// P_γλ.
    pub(super) traced: Bellman<'a>,
    /// P_γ − P_γλ, summed without subtracting.
    pub(super) bootstrapped: Bellman<'a>,
    pub(super) transposed: [Rows<'a>; 3],
}

/// T v = r^λ + P^λ v, with P^λ = (I − P_γλ)⁻¹ (P_γ − P_γλ) and r^λ = (I − P_γλ)⁻¹ r_π.
///
/// P^λ is dense, so each product is a sparse solve, to a residual of 1e-13 of the largest entry. The methods take
/// `&mut self` because the solver keeps what it learns of the chain.
pub struct LambdaOperator<'a> {
    pub(super) chains: &'a Chains<'a>,
    pub(super) discounted: Linear<'a>,
    pub(super) traced: Linear<'a>,
    /// States of the closed classes in which γ = 1 throughout, and of those in which γλ is.
    undiscounted: Vec<bool>,
    untraced: Option<usize>,
    pub(super) watch: Watch<'a>,
}

/// The states of the closed classes that never leak.
pub(super) fn endless(chain: &Bellman) -> Vec<bool> {
    let mut marks = vec![false; chain.state_count()];
    if chain.leak_range().0 == 0.0 {
        graph::closed_classes(chain).iter().flatten().for_each(|&state| marks[state as usize] = true);
    }
    marks
}

impl<'a> LambdaOperator<'a> {
    pub(super) fn new(chains: &'a Chains<'a>, watch: Watch<'a>) -> Self {
        // Classes that never leak are cut off, so that the rest can be solved; nothing that reaches them is answered.
        let solver = |chain: &'a Bellman, transposed: &'a Rows, endless: &[bool]| {
            if !endless.contains(&true) {
                return Linear::new(chain.view(), Some(transposed.view()), watch);
            }
            let all: Vec<u32> = (0..endless.len() as u32).collect();
            let cut =
                |state: usize| if endless[state] { Place::Outside(0.0) } else { Place::Inside(state as u32) };
            Linear::new(Reduction::of_states(chain, &all, Loops::Keep, cut, |_| true).bellman, None, watch)
        };
        let (undiscounted, untraced) = (endless(&chains.discounted), endless(&chains.traced));
        let (discounted, traced) = (
            solver(&chains.discounted, &chains.transposed[0], &undiscounted),
            solver(&chains.traced, &chains.transposed[1], &untraced),
        );
        Self {
            chains,
            discounted,
            traced,
            undiscounted,
            untraced: untraced.iter().position(|&endless| endless),
            watch,
        }
    }

    /// The number of states.
    pub fn state_count(&self) -> usize {
        self.undiscounted.len()
    }

    fn check(&self, vector: &[f64]) -> Result<()> {
        Error::unless_length("the vector", vector.len(), self.state_count())?;
        if let Some(state) = vector.iter().position(|value| !value.is_finite()) {
            return Err(mdp_core::Fault::Value(vector[state]).at_state(state));
        }
        self.untraced.map_or(Ok(()), |state| Err(Error::NeverDiscounted { state }))
    }

    /// The states that `from` leads to, none of which may be in a class that is never discounted.
    pub(super) fn discounted_reach(&self, from: Vec<bool>) -> Result<Vec<bool>> {
        let reached = reachable(&self.chains.discounted, from);
        (0..reached.len())
            .find(|&state| reached[state] && self.undiscounted[state])
            .map_or(Ok(reached), |state| Err(Error::NeverDiscounted { state }))
    }

    /// P^λ v into `out`, which may hold a guess.
    pub(super) fn forward(&mut self, v: &[f64], out: &mut Vec<f64>, accuracy: Accuracy) -> Result<()> {
        let mut once = vec![0.0; v.len()];
        self.chains.bootstrapped.rows().multiply(v, &mut once);
        self.traced.solve(Side::Values, &once, out, accuracy)
    }

    /// (P^λ)ᵀ w. `inner` may hold a guess at (I − P_γλ)⁻ᵀ w.
    pub(super) fn backward(
        &mut self,
        w: &[f64],
        inner: &mut Vec<f64>,
        accuracy: Accuracy,
    ) -> Result<Vec<f64>> {
        self.traced.solve(Side::Weights, w, inner, accuracy)?;
        let mut out = vec![0.0; w.len()];
        self.chains.transposed[2].multiply(inner, &mut out);
        Ok(out)
    }

    /// P^λ v.
    pub fn multiply(&mut self, v: &[f64]) -> Result<Vec<f64>> {
        self.check(v)?;
        let mut product = Vec::new();
        self.forward(v, &mut product, Accuracy::FULL).map(|()| product)
    }

    /// (P^λ)ᵀ w.
    pub fn multiply_transposed(&mut self, w: &[f64]) -> Result<Vec<f64>> {
        self.check(w)?;
        self.backward(w, &mut Vec::new(), Accuracy::FULL)
    }

    /// r^λ.
    pub fn rewards(&mut self) -> Result<Vec<f64>> {
        self.apply(&vec![0.0; self.state_count()])
    }

    /// T v.
    pub fn apply(&mut self, v: &[f64]) -> Result<Vec<f64>> {
        self.check(v)?;
        let (mut once, mut applied) = (vec![0.0; v.len()], Vec::new());
        self.chains.bootstrapped.rows().multiply(v, &mut once);
        once.iter_mut().zip(self.chains.discounted.rewards()).for_each(|(once, reward)| *once += reward);
        self.traced.solve(Side::Values, &once, &mut applied, Accuracy::FULL).map(|()| applied)
    }

    /// P_π,γ.
    pub fn discounted_matrix(&self) -> CsMat<f64> {
        to_sprs(&self.chains.discounted)
    }

    /// P^λ in full, row by row, for at most [`MAX_DENSE_STATES`] states.
    pub fn dense(&mut self) -> Result<Vec<Vec<f64>>> {
        let states = self.state_count();
        Error::unless_within("states in a dense matrix", states, MAX_DENSE_STATES)?;
        (0..states)
            .map(|row| {
                self.multiply_transposed(
                    &(0..states).map(|state| f64::from(state == row)).collect::<Vec<_>>(),
                )
            })
            .collect()
    }

    /// The discounted visits to each state from some non-negative weights: wᵀ(I − P_γ)⁻¹.
    ///
    /// From a start distribution this is the discounted occupancy, and from one state a row of the successor
    /// representation.
    pub fn visits(&mut self, weights: &[f64]) -> Result<Weights> {
        Error::unless_length("the weights", weights.len(), self.state_count())?;
        self.visits_of(weights, Weights::new(weights.to_vec())?.positive)
    }

    fn visits_of(&mut self, weights: &[f64], positive: Vec<bool>) -> Result<Weights> {
        let (positive, mut visits) = (self.discounted_reach(positive)?, Vec::new());
        self.discounted.solve(
            Side::Weights,
            weights,
            &mut visits,
            Accuracy { share: 1e-13, units: Units::Own(&positive) },
        )?;
        let error = self.discounted.weights_error(weights, &visits)?;
        Weights::checked(visits, positive, error)
    }

    /// The follow-on weights f = (d ∘ i)ᵀ(I − P_γ)⁻¹, and the emphasis m with mᵀ(I − P^λ) = (d ∘ i)ᵀ.
    pub fn emphasis(
        &mut self,
        stationary: &Weights,
        interest: impl Fn(usize) -> f64,
    ) -> Result<(Weights, Weights)> {
        Error::unless_length("the weights", stationary.values.len(), self.state_count())?;
        let interest = Weights::new((0..self.state_count()).map(interest).collect())?;
        let entering: Vec<f64> = stationary.values.iter().zip(&interest.values).map(|(d, i)| d * i).collect();
        let mut positive: Vec<bool> =
            stationary.positive.iter().zip(&interest.positive).map(|(d, i)| d & i).collect();
        let mut follow_on = self.visits_of(&entering, positive.clone())?;
        follow_on.error += stationary.error;
        self.discounted.shrink();
        // m = d ∘ i + (P_γ − P_γλ)ᵀ f, in which nothing cancels.
        let mut emphasis = vec![0.0; entering.len()];
        self.chains.transposed[2].multiply(&follow_on.values, &mut emphasis);
        emphasis.iter_mut().zip(entering).for_each(|(emphasis, entering)| *emphasis += entering);
        for state in (0..positive.len()).filter(|&state| follow_on.positive[state]) {
            self.chains.bootstrapped.successors(state).for_each(|(next, _)| positive[next] = true);
        }
        let emphasis = Weights::checked(emphasis, positive, follow_on.error)?;
        Ok((follow_on, emphasis))
    }
}
