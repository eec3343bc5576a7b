//! What every solver is told: the direction, the accuracy, and whom to report to.

use std::fmt;
use std::ops::ControlFlow;

use crate::{Error, Result};

/// Whether rewards are gains or costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sense {
    /// Rewards are gains.
    #[default]
    Maximize,
    /// Rewards are costs.
    Minimize,
}

impl Sense {
    /// Turns a value into a gain, or back again, without making a negative zero.
    #[inline]
    pub fn orient(self, value: f64) -> f64 {
        match self {
            Self::Maximize => value,
            Self::Minimize => 0.0 - value,
        }
    }
}

/// How far a value may be from the exact one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    /// By at most this much.
    Absolute(f64),
    /// By at most this share of the largest finite |value| or |reward|.
    OfLargest(f64),
    /// By at most this share of itself, or by 1e-280 where that is more.
    OfEach(f64),
}

impl Tolerance {
    /// The default for rewards: 1e-8 of the largest.
    pub const VALUES: Self = Self::OfLargest(1e-8);
    /// The default for reaching a target, where tiny numbers matter: 1e-6 of each.
    pub const TARGETS: Self = Self::OfEach(1e-6);
    /// Doubles lose their relative accuracy near zero, so no bound is asked to be below this.
    pub const FLOOR: f64 = 1e-280;

    /// Checks that the number is positive and finite.
    pub fn checked(self) -> Result<Self> {
        let (Self::Absolute(value) | Self::OfLargest(value) | Self::OfEach(value)) = self;
        if value > 0.0 && value.is_finite() {
            Ok(self)
        } else {
            Err(Error::Parameter { name: "the tolerance", value, range: "positive and finite" })
        }
    }

    /// The error allowed in `value`, given the largest finite |value| or |reward|.
    #[inline]
    pub fn allowed(self, value: f64, largest: f64) -> f64 {
        match self {
            Self::Absolute(error) => error,
            Self::OfLargest(share) => (share * largest).max(Self::FLOOR),
            Self::OfEach(share) => (share * value.abs()).max(Self::FLOOR),
        }
    }

    /// This tolerance times a factor.
    pub fn times(self, factor: f64) -> Self {
        match self {
            Self::Absolute(error) => Self::Absolute(error * factor),
            Self::OfLargest(share) => Self::OfLargest(share * factor),
            Self::OfEach(share) => Self::OfEach(share * factor),
        }
    }
}

/// How far long work has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done, such as `"planning"`.
    pub activity: &'static str,
    /// The share that is done, where it is known.
    pub fraction: Option<f64>,
    /// The best bound on the error of the states being solved. It is infinite again once other states follow.
    pub error_bound: Option<f64>,
}

/// A hook that hears of progress and can cancel the work, which then ends with [`Error::Cancelled`].
#[derive(Clone, Copy, Default)]
pub struct Watch<'a>(Option<&'a (dyn Fn(Progress) -> ControlFlow<()> + Sync)>);

impl<'a> Watch<'a> {
    /// Calls `hook` about once per pass over the model, from any thread.
    pub fn new(hook: &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync)) -> Self {
        Self(Some(hook))
    }

    /// Reports work of known length.
    pub fn count(self, activity: &'static str, done: usize, total: usize) -> Result<()> {
        self.report(Progress {
            activity,
            fraction: Some(done as f64 / total.max(1) as f64),
            error_bound: None,
        })
    }

    /// Reports work of unknown length.
    pub fn tick(self, activity: &'static str) -> Result<()> {
        self.report(Progress { activity, fraction: None, error_bound: None })
    }

    /// Reports a bound that has been proved for the states being solved.
    pub fn bound(self, activity: &'static str, error_bound: f64) -> Result<()> {
        self.report(Progress { activity, fraction: None, error_bound: Some(error_bound) })
    }

    fn report(self, progress: Progress) -> Result<()> {
        if self.0.is_some_and(|hook| hook(progress).is_break()) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

impl fmt::Debug for Watch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.0.is_some()).finish()
    }
}
