//! Distributions over states.

use serde::{Deserialize, Serialize};

use crate::engine::sum;
use crate::{Error, Fault, Result};

/// Probabilities whose sum is this close to 1 are divided by it. Any others are refused.
pub const MASS_TOLERANCE: f64 = 1e-5;

/// The sum of some probabilities, or a fault and the position of the probability that caused it.
#[inline]
pub(crate) fn mass(probabilities: &[f64], tolerance: f64) -> Result<f64, (usize, Fault)> {
    let (mass, is_valid) = (sum::of(probabilities), |p: &f64| (0.0..=f64::MAX).contains(p));
    let has_sign = probabilities.iter().fold(0, |bits, p| bits | p.to_bits()) >> 63 == 1;
    if (has_sign || !mass.is_finite())
        && let Some(at) = probabilities.iter().position(|p| !is_valid(p))
    {
        return Err((at, Fault::Probability(probabilities[at])));
    }
    // The margin lets in a sum such as 0.99999, which as a double lies just outside.
    if mass.is_normal() && (mass - 1.0).abs() - 1e-14 <= tolerance {
        Ok(mass)
    } else {
        Err((0, Fault::Mass(mass)))
    }
}

/// Divides by `mass`, unless only rounding separates it from 1, so that stored numbers read back unchanged.
pub(crate) fn rescale(probabilities: &mut [f64], mass: f64) {
    if (mass - 1.0).abs() > sum::NEARLY_ONE {
        probabilities.iter_mut().for_each(|p| *p /= mass);
    }
}

/// A probability for every state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<f64>")]
pub struct Distribution(Vec<f64>);

impl Distribution {
    /// Takes one probability per state. They must sum to within [`MASS_TOLERANCE`] of 1.
    pub fn new(mut probabilities: Vec<f64>) -> Result<Self> {
        let mass = mass(&probabilities, MASS_TOLERANCE).map_err(|(state, fault)| match fault {
            Fault::Mass(mass) => Error::Mass(mass),
            fault => fault.at_state(state),
        })?;
        rescale(&mut probabilities, mass);
        Ok(Self(probabilities))
    }

    /// Every state alike.
    pub fn uniform(states: usize) -> Result<Self> {
        Self::new(vec![1.0 / states as f64; states])
    }

    /// One state for certain.
    pub fn point(states: usize, state: usize) -> Result<Self> {
        Self::over(states, &[state])
    }

    /// The listed states alike.
    pub fn over(states: usize, support: &[usize]) -> Result<Self> {
        let mut probabilities = vec![0.0; states];
        for &state in support {
            Error::unless_state(state, states)?;
            probabilities[state] += 1.0;
        }
        probabilities.iter_mut().for_each(|count| *count /= support.len().max(1) as f64);
        Self::new(probabilities)
    }

    /// The probability of each state.
    pub fn probabilities(&self) -> &[f64] {
        &self.0
    }

    /// The states of positive probability, each with its probability.
    pub fn support(&self) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.0.iter().copied().enumerate().filter(|&(_, p)| p > 0.0)
    }

    /// The mean of one value per state, and a bound on its rounding error. Zero probability times infinity is
    /// 0, and the mean is NaN if both infinities have weight.
    pub(crate) fn mean(&self, values: &[f64]) -> Result<(f64, f64)> {
        Error::unless_length("the start distribution", self.0.len(), values.len())?;
        let terms: Vec<f64> = self.support().map(|(state, p)| p * values[state]).collect();
        if let ([term], Some((_, 1.0))) = (&terms[..], self.support().next()) {
            return Ok((*term, 0.0));
        }
        let size = sum::by(terms.len(), |i| terms[i].abs());
        Ok(if size.is_finite() {
            (sum::of(&terms), (sum::NEARLY_ONE + 3.0 * sum::error(terms.len())) * size)
        } else {
            (terms.iter().sum(), 0.0)
        })
    }
}

impl TryFrom<Vec<f64>> for Distribution {
    type Error = Error;

    fn try_from(probabilities: Vec<f64>) -> Result<Self> {
        Self::new(probabilities)
    }
}
