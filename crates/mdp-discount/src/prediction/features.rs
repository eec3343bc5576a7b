//! Linear function approximation: the exact fixed points of TD(λ) under a weighting.

use mdp_core::engine::sum;
use mdp_core::{Error, Fault, Result};
use sprs::{CsMat, CsMatView, CsVecView};

use super::dense::{self, Matrix};
use super::linear::{Accuracy, Side};
use super::{Contraction, LambdaOperator, Weights};

/// The most features, since the algebra among them is dense.
pub const MAX_FEATURES: usize = 2000;

/// X, with one row per state and one column per feature. Zeros cost nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Features(CsMat<f64>);

impl Features {
    /// From a closure that gives each state's value of each feature.
    pub fn from_fn(
        states: usize,
        features: usize,
        mut value: impl FnMut(usize, usize) -> f64,
    ) -> Result<Self> {
        Error::unless_within("features", features, MAX_FEATURES)?;
        let (mut first, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for state in 0..states {
            for (feature, value) in (0..features)
                .map(|feature| (feature, value(state, feature)))
                .filter(|&(_, value)| value != 0.0)
            {
                columns.push(feature);
                values.push(value);
            }
            first.push(values.len());
        }
        Self::from_sparse(CsMat::new((states, features), first, columns, values).view())
    }

    /// From a sparse states × features matrix.
    pub fn from_sparse(matrix: CsMatView<f64>) -> Result<Self> {
        Error::unless_within("features", matrix.cols(), MAX_FEATURES)?;
        match matrix.iter().find(|(value, _)| !value.is_finite()) {
            Some((&value, (state, _))) => Err(Fault::Value(value).at_state(state)),
            None if matrix.cols() == 0 => Err(Error::Malformed("there must be at least one feature")),
            None => Ok(Self(matrix.to_csr())),
        }
    }

    /// The number of features.
    pub fn count(&self) -> usize {
        self.0.cols()
    }

    /// The number of states.
    pub fn state_count(&self) -> usize {
        self.0.rows()
    }

    /// One state's features.
    ///
    /// # Panics
    /// If there is no such state.
    pub fn of(&self, state: usize) -> CsVecView<'_, f64> {
        self.0.outer_view(state).expect("the state has features")
    }

    /// X w.
    pub fn values(&self, weights: &[f64]) -> Vec<f64> {
        self.0.outer_iterator().map(|row| row.iter().map(|(feature, x)| x * weights[feature]).sum()).collect()
    }

    /// Xᵀ D y.
    fn project(&self, d: &[f64], y: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.count()];
        for ((row, d), y) in self.0.outer_iterator().zip(d).zip(y).filter(|((_, d), _)| **d > 0.0) {
            row.iter().for_each(|(feature, x)| sums[feature] += x * d * y);
        }
        sums
    }

    /// Xᵀ D X, and its diagonal.
    pub(super) fn gram(&self, d: &[f64]) -> (Matrix, Vec<f64>) {
        let mut gram = Matrix::zeros(self.count(), self.count());
        for (row, d) in self.0.outer_iterator().zip(d).filter(|(_, d)| **d > 0.0) {
            row.iter().for_each(|(i, x)| row.iter().for_each(|(j, y)| gram[(j, i)] += d * x * y));
        }
        let diagonal = gram.diagonal().iter().copied().collect();
        (gram, diagonal)
    }
}

/// ‖a − b‖_D.
pub(super) fn distance(d: &[f64], a: &[f64], b: &[f64]) -> f64 {
    sum::by(d.len(), |state| if d[state] > 0.0 { d[state] * (a[state] - b[state]).powi(2) } else { 0.0 })
        .sqrt()
}

/// Where TD(λ) comes to rest under a weighting D: A w = b, with A = XᵀD(I − P^λ)X and b = XᵀD r^λ.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FixedPoint {
    /// The solution of least norm, unless there is none.
    pub weights: Option<Vec<f64>>,
    /// ‖X w − v‖_D.
    pub error: Option<f64>,
    /// ‖Π v − v‖_D, the least error that any weights have.
    pub least_error: f64,
    /// `least_error` / (1 − s_D), which `error` cannot exceed, if s_D < 1.
    pub bound: Option<f64>,
    /// The rank of the features over the states of positive weight.
    pub rank: usize,
    /// Whether all of A's eigenvalues have a positive real part. Dependent features give it a zero one.
    pub stable: bool,
    /// The least real part among A's other eigenvalues. If it is negative, the expected update diverges.
    pub least_real_part: f64,
}

impl LambdaOperator<'_> {
    /// The policy's values, at the states that `weights` lead to.
    pub(super) fn values(&mut self, weights: &Weights) -> Result<Vec<f64>> {
        self.discounted_reach(weights.positive.clone())?;
        let mut values = Vec::new();
        self.discounted
            .solve(Side::Values, self.chains.discounted.rewards(), &mut values, Accuracy::FULL)
            .map(|()| values)
    }

    /// The fixed point under the stationary weighting, which is TD(λ)'s, or under the emphasis, which is emphatic
    /// TD(λ)'s. It takes one solve per feature. `contraction` must be that of the same weights.
    pub fn fixed_point(
        &mut self,
        features: &Features,
        weights: &Weights,
        contraction: &Contraction,
    ) -> Result<FixedPoint> {
        let (d, count) = (&weights.values, features.count());
        Error::unless_length("the features' list of states", features.state_count(), self.state_count())?;
        Error::unless_length("the weights", d.len(), self.state_count())?;
        let (values, mut rewards, mut a) = (self.values(weights)?, Vec::new(), Matrix::zeros(count, count));
        self.traced.solve(Side::Values, self.chains.discounted.rewards(), &mut rewards, Accuracy::FULL)?;
        for (feature, sparse) in features.0.to_csc().outer_iterator().enumerate() {
            self.watch.count("features", feature, count)?;
            let (mut column, mut image) = (vec![0.0; d.len()], Vec::new());
            sparse.iter().for_each(|(state, &x)| column[state] = x);
            self.forward(&column, &mut image, Accuracy::FULL)?;
            column.iter_mut().zip(image).for_each(|(x, image)| *x -= image);
            a.column_mut(feature).copy_from_slice(&features.project(d, &column));
        }
        let (gram, sizes) = features.gram(d);
        let (fixed, best) = (
            dense::solve(&a, &features.project(d, &rewards), &sizes)?,
            dense::solve(&gram, &features.project(d, &values), &sizes)?,
        );
        let error_of = |solution: &Vec<f64>| distance(d, &features.values(solution), &values);
        let (least_error, weights) = (error_of(&best.solution), fixed.consistent.then_some(fixed.solution));
        let least_real_part = dense::least_real_part(&a, fixed.null_space.len())?;
        Ok(FixedPoint {
            error: weights.as_ref().map(error_of),
            weights,
            least_error,
            bound: contraction.error_factor().map(|factor| factor * least_error),
            rank: count - best.null_space.len(),
            stable: fixed.null_space.is_empty() && (dense::is_positive_definite(&a) || least_real_part > 0.0),
            least_real_part,
        })
    }
}
