//! The weight that a transition gives to the future.

use serde::{Deserialize, Serialize};

use crate::{Dynamics, Error, Fault, Result, Signal, Transition};

/// γ(s, a, s′). Constant discounts, episodes, options and durations are all constructors of this one type.
///
/// Its range is checked when a [`Task`](crate::Task) lays it over dynamics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Discount {
    gamma: Signal,
    above_one: bool,
}

impl From<f64> for Discount {
    fn from(gamma: f64) -> Self {
        Self::constant(gamma)
    }
}

impl Discount {
    /// Any discount in `[0, 1]`.
    pub fn new(gamma: Signal) -> Self {
        Self { gamma, above_one: false }
    }

    /// Finite, non-negative factors that may exceed 1, as pricing kernels and growth do. Without a horizon the
    /// discounted matrix must then have a spectral radius below 1.
    pub fn allowing_above_one(factor: Signal) -> Self {
        Self { gamma: factor, above_one: true }
    }

    /// The same γ everywhere, at no cost in memory.
    pub fn constant(gamma: f64) -> Self {
        Self::new(Signal::Constant(gamma))
    }

    /// γ(s′): one discount per state entered.
    pub fn state_based(gamma: Vec<f64>) -> Self {
        Self::new(Signal::per_next_state(gamma))
    }

    /// 0 on the transitions that end an episode, and `gamma` on the rest.
    pub fn hard_termination(dynamics: &Dynamics, gamma: f64, ends: impl FnMut(Transition) -> bool) -> Self {
        Self::soft_termination(dynamics, gamma, 0.0, ends)
    }

    /// A small `epsilon` on the transitions that end an episode, so that the next episode still counts a little,
    /// and `gamma` on the rest.
    pub fn soft_termination(
        dynamics: &Dynamics,
        gamma: f64,
        epsilon: f64,
        mut ends: impl FnMut(Transition) -> bool,
    ) -> Self {
        Self::new(Signal::from_fn(dynamics, |t| if ends(t) { epsilon } else { gamma }))
    }

    /// A random discount Pr(γ | s, a, s′), from each transition's `(γ, probability)` pairs. Values depend on it
    /// only through its mean, which is what is kept.
    pub fn random<D: IntoIterator<Item = (f64, f64)>>(
        dynamics: &Dynamics,
        mut distribution: impl FnMut(Transition) -> D,
    ) -> Result<Self> {
        let mut first_error = None;
        let mean = Signal::from_fn(dynamics, |t| {
            let (gamma, probability): (Vec<f64>, Vec<f64>) = distribution(t).into_iter().unzip();
            let mass = match gamma.iter().find(|gamma| !(0.0..=1.0).contains(*gamma)) {
                Some(&gamma) => Err(Fault::Discount(gamma)),
                None => {
                    crate::distribution::mass(&probability, crate::MASS_TOLERANCE).map_err(|(_, fault)| fault)
                }
            };
            let mass = mass.map_err(|fault| _ = first_error.get_or_insert(fault.at_pair(t.state, t.action)));
            mass.map_or(0.0, |mass| crate::engine::sum::by(gamma.len(), |i| gamma[i] * probability[i]) / mass)
        });
        first_error.map_or(Ok(Self::new(mean)), Err)
    }

    /// γ^duration, for actions that take different times.
    pub fn by_duration(
        dynamics: &Dynamics,
        gamma: f64,
        mut duration: impl FnMut(Transition) -> f64,
    ) -> Result<Self> {
        Error::unless_fraction("the discount per unit of time", gamma)?;
        let duration = Signal::from_fn(dynamics, &mut duration);
        match duration.values().iter().find(|time| !(0.0..=f64::MAX).contains(*time)) {
            Some(&value) => {
                Err(Error::Parameter { name: "a duration", value, range: "finite and not negative" })
            }
            None => Ok(Self::new(duration.map(|time| gamma.powf(time)))),
        }
    }

    /// The numbers.
    pub fn signal(&self) -> &Signal {
        &self.gamma
    }

    /// The largest factor, if all are in range.
    pub(crate) fn check(&self, dynamics: &Dynamics) -> Result<f64> {
        let range = 0.0..=if self.above_one { f64::MAX } else { 1.0 };
        self.gamma.check("the discount", dynamics, |gamma| range.contains(&gamma), Fault::Discount)
    }
}
