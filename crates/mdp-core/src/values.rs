//! Values with a guarantee.

use crate::engine::sum;
use crate::{Distribution, Error, Result, Tolerance};

/// A number, and a bound on its distance from the exact one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounded {
    /// The number.
    pub value: f64,
    /// The bound, rounding included.
    pub error_bound: f64,
}

/// One value per state, each within a proven distance of the exact one.
///
/// *Exact* means: for the doubles that were given, with each pair's probabilities divided by their exact sum.
/// Infinite values are exact.
#[derive(Clone, Debug, PartialEq)]
pub struct Values {
    values: Vec<f64>,
    /// One per state, or one for all.
    errors: Vec<f64>,
    error_bound: f64,
}

impl Values {
    /// Accepts values whose proven errors, one per state or one for all, are within the tolerance.
    #[doc(hidden)]
    pub fn within(
        tolerance: Tolerance,
        largest_reward: f64,
        values: Vec<f64>,
        errors: Vec<f64>,
    ) -> Result<Self> {
        assert!(errors.len() == 1 || errors.len() == values.len());
        let this = Self { error_bound: sum::largest(&errors), values, errors };
        let largest = sum::largest_finite(&this.values).max(largest_reward);
        for (state, &value) in this.values.iter().enumerate() {
            let (bound, tolerance) = (this.error(state), tolerance.allowed(value, largest));
            if value.is_nan() || bound.is_nan() || bound > tolerance {
                return Err(Error::NotCertified {
                    bound: if bound.is_nan() { f64::INFINITY } else { bound },
                    tolerance,
                });
            }
        }
        Ok(this)
    }

    /// The value of a state.
    pub fn value(&self, state: usize) -> f64 {
        self.values[state]
    }

    /// The value of each state.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The value of each state.
    pub fn into_values(self) -> Vec<f64> {
        self.values
    }

    /// No value is further than this from the exact one, rounding included.
    pub fn error_bound(&self) -> f64 {
        self.error_bound
    }

    /// The bound for one state, which can be far below [`error_bound`](Self::error_bound).
    #[inline]
    pub fn error(&self, state: usize) -> f64 {
        self.errors[state.min(self.errors.len() - 1)]
    }

    /// The mean value over a start distribution. It does not exist if both infinities have weight.
    pub fn expected(&self, start: &Distribution) -> Result<Bounded> {
        let (value, rounding) = start.mean(&self.values)?;
        if value.is_nan() {
            let state =
                start.support().map(|(state, _)| state).find(|&state| self.values[state].is_infinite());
            return Err(Error::BothInfinities { state: state.unwrap_or(0) });
        }
        let inherited = start.support().map(|(state, p)| p * self.error(state)).sum::<f64>() * (1.0 + 1e-6);
        let error_bound = if value.is_finite() { inherited.min(self.error_bound) + rounding } else { 0.0 };
        Ok(Bounded { value, error_bound })
    }
}
