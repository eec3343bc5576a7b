//! s_D = ‖D^½ P^λ D^−½‖₂, the factor by which the λ-operator contracts in a weighted norm.
//!
//! Its square is the largest eigenvalue of a symmetric, non-negative matrix. From any positive vector, the Rayleigh
//! quotient is below that and the largest ratio above it. Power iteration closes the gap where the chain mixes
//! quickly, and Lanczos iteration takes over where it does not.

use mdp_core::engine::sum;
use mdp_core::{Error, Result};

use super::linear::{Accuracy, Units};
use super::{LambdaOperator, Weights, reachable};

/// The accuracy of s_D, as a share of the greater of itself and 1.
const ACCURACY: f64 = 5e-7;
const MAX_LANCZOS_STEPS: usize = 5000;

/// The contraction factor under one weighting.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Contraction {
    /// s_D over the states of positive weight. It is infinite if P^λ leads from one of them to a state of weight 0.
    pub factor: f64,
    /// The iteration's estimate of the factor's error.
    pub accuracy: f64,
    /// √(ρ · max_j (dᵀP^λ)_j / d_j), with ρ the largest row sum of P^λ. The factor is never above it.
    pub upper_bound: f64,
}

impl Contraction {
    pub(super) fn exactly(factor: f64) -> Self {
        Self { factor, accuracy: 0.0, upper_bound: factor }
    }

    /// 1 / (1 − s_D), which bounds a fixed point's error against the best that the features allow, if s_D < 1.
    pub fn error_factor(&self) -> Option<f64> {
        (self.factor + self.accuracy < 1.0 - 1e-9).then(|| 1.0 / (1.0 - self.factor))
    }
}

/// x ↦ Bᵀ B x for B = D^½ P^λ D^−½, with the guesses that carry over between products.
struct Gram<'o, 'a> {
    operator: &'o mut LambdaOperator<'a>,
    /// √d, and the same with no zeros and its reciprocal, as units for the two solves.
    root: Vec<f64>,
    units: [Vec<f64>; 2],
    guesses: [Vec<f64>; 2],
}

impl Gram<'_, '_> {
    fn multiply(&mut self, x: &[f64], share: f64) -> Result<Vec<f64>> {
        let Self { operator, root, units, guesses: [forward, backward] } = self;
        let unweighted = |x: &[f64]| {
            x.iter()
                .zip(&*root)
                .map(|(x, &root)| if root > 0.0 { x / root } else { 0.0 })
                .collect::<Vec<f64>>()
        };
        operator.forward(&unweighted(x), forward, Accuracy { share, units: Units::Given(&units[1]) })?;
        let weighted: Vec<f64> = forward.iter().zip(&*root).map(|(y, root)| y * root * root).collect();
        Ok(unweighted(&operator.backward(
            &weighted,
            backward,
            Accuracy { share, units: Units::Given(&units[0]) },
        )?))
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum::by(a.len(), |i| a[i] * b[i])
}

fn normalize(x: &mut [f64]) -> f64 {
    let norm = dot(x, x).sqrt();
    x.iter_mut().for_each(|x| *x /= norm);
    norm
}

impl LambdaOperator<'_> {
    /// s_D for D = diag(weights). Failing to converge is an error.
    pub fn contraction(&mut self, weights: &Weights) -> Result<Contraction> {
        Error::unless_length("the weights", weights.values.len(), self.state_count())?;
        let (d, positive, states) = (&weights.values, &weights.positive, 0..self.state_count());
        self.discounted_reach(positive.clone())?;
        let traced = reachable(&self.chains.traced, positive.clone());
        let landings = || {
            states
                .clone()
                .filter(|&state| traced[state])
                .flat_map(|state| self.chains.bootstrapped.successors(state))
        };
        if landings().next().is_none() {
            return Ok(Contraction::exactly(0.0));
        } else if positive.contains(&false) && landings().any(|(next, _)| !positive[next]) {
            return Ok(Contraction::exactly(f64::INFINITY));
        }
        let largest = sum::largest(d);
        if let Some(state) =
            states.clone().find(|&state| positive[state] && d[state] < 1e-280 * largest.max(1.0))
        {
            return Err(Error::WeightUnderflows { state });
        }
        let root: Vec<f64> = d.iter().map(|d| (d / largest).sqrt()).collect();
        let least = root.iter().copied().filter(|&root| root > 0.0).fold(1.0, f64::min);
        let floored: Vec<f64> = root.iter().map(|root| root.max(least)).collect();
        let units = [floored.iter().map(|root| root * root).collect(), vec![1.0; root.len()]];

        // The bound takes one product each way, to an accuracy that holds state by state.
        let (mut row_sums, mut inner) = (Vec::new(), Vec::new());
        let loose = |units| Accuracy { share: 1e-9, units };
        self.forward(&vec![1.0; d.len()], &mut row_sums, loose(Units::One))?;
        let row_sum =
            states.clone().filter(|&state| positive[state]).map(|state| row_sums[state]).fold(0.0, f64::max);
        let squares: Vec<f64> = root.iter().map(|root| root * root).collect();
        let inflow = self.backward(&squares, &mut inner, loose(Units::Given(&units[0])))?;
        let upper = row_sum
            * states
                .filter(|&state| positive[state])
                .map(|state| inflow[state] / squares[state])
                .fold(0.0, f64::max);

        inner.iter_mut().for_each(|inner| *inner *= row_sum);
        let units = [floored.clone(), floored.iter().map(|root| 1.0 / root).collect()];
        let (square, error) =
            largest_eigenvalue(&mut Gram { operator: self, root, units, guesses: [row_sums, inner] }, upper)?;
        let factor = square.min(upper).sqrt();
        Ok(Contraction {
            factor,
            accuracy: (square + error).sqrt() - square.sqrt(),
            upper_bound: upper.sqrt(),
        })
    }
}

/// The largest eigenvalue, and an estimate of its error.
fn largest_eigenvalue(gram: &mut Gram, mut upper: f64) -> Result<(f64, f64)> {
    const SOLVES: f64 = 1e-10;
    let enough = |square: f64, error: f64| error <= ACCURACY * square.sqrt() * square.sqrt().max(1.0);
    let (mut x, mut width) = (gram.root.clone(), f64::INFINITY);
    loop {
        let image = gram.multiply(&x, 10.0 * SOLVES)?;
        let square = dot(&x, &image) / dot(&x, &x);
        let ratios =
            x.iter().zip(&image).zip(&gram.root).filter(|(_, root)| **root > 0.0).map(|((x, y), _)| {
                if *x > 0.0 {
                    y / x
                } else if *y > 0.0 {
                    f64::INFINITY
                } else {
                    0.0
                }
            });
        upper = upper.min(ratios.fold(0.0, f64::max));
        if !square.is_normal() {
            return Err(Error::Overflow);
        } else if enough(square, upper - square) {
            return Ok((square, (upper - square).max(0.0) + 1000.0 * SOLVES * square));
        }
        x = image.iter().map(|y| y.max(0.0) / square).collect();
        if upper - square > std::mem::replace(&mut width, upper - square) / 3.0 {
            break;
        }
    }

    // An even share of every state keeps an eigenvector that lives on light states from being missed.
    normalize(&mut x);
    let even = (x.len() as f64).sqrt().recip();
    x.iter_mut().zip(&gram.root).filter(|(_, root)| **root > 0.0).for_each(|(x, _)| *x += even);
    normalize(&mut x);
    let (mut previous, mut tridiagonal, mut estimates) =
        (vec![0.0; x.len()], Vec::<(f64, f64)>::new(), Vec::new());
    let mut coupling = 0.0;
    for step in 0..MAX_LANCZOS_STEPS {
        gram.guesses.iter_mut().for_each(Vec::clear);
        let mut next = gram.multiply(&x, SOLVES)?;
        let diagonal = dot(&x, &next);
        next.iter_mut()
            .zip(&x)
            .zip(&previous)
            .for_each(|((next, x), previous)| *next -= diagonal * x + coupling * previous);
        tridiagonal.push((diagonal, coupling));
        coupling = normalize(&mut next);
        let (square, last) = top_of_tridiagonal(&tridiagonal, 2.0 * upper);
        estimates.push(square);
        // Where eigenvalues crowd together the residual falls slowly, and the estimates say more by settling.
        let settling = if step >= 60 { square - estimates[step / 2] } else { f64::INFINITY };
        let error = (coupling * last).min(settling).min(upper - square).max(0.0) + 100.0 * SOLVES * square;
        if enough(square, error) {
            return Ok((square, error));
        }
        previous = std::mem::replace(&mut x, next);
    }
    Err(Error::NotConverged { what: "the contraction factor" })
}

/// The largest eigenvalue of a tridiagonal matrix, given as each diagonal entry and its coupling to the one before,
/// and the last entry of its unit eigenvector. It must be below `above`.
fn top_of_tridiagonal(matrix: &[(f64, f64)], mut above: f64) -> (f64, f64) {
    // The pivots of σ − T are all positive exactly when σ is above every eigenvalue.
    let pivots = |shift: f64| {
        matrix.iter().scan(f64::INFINITY, move |pivot, (diagonal, coupling)| {
            *pivot = shift - diagonal - coupling * (coupling / *pivot);
            Some(*pivot)
        })
    };
    let mut below = matrix[0].0.max(f64::MIN_POSITIVE) * (1.0 - 1e-15);
    while above - below > 1e-15 * above {
        let middle = if above > 4.0 * below { below.sqrt() * above.sqrt() } else { below.midpoint(above) };
        *if pivots(middle).all(|pivot| pivot > 0.0) { &mut above } else { &mut below } = middle;
    }
    // Each entry of the eigenvector is the one after it times coupling / pivot.
    let squared_norm = pivots(above)
        .zip(&matrix[1..])
        .fold(1.0, |norm, (pivot, (_, coupling))| 1.0 + norm * (coupling / pivot).powi(2));
    (above, squared_norm.sqrt().recip())
}
