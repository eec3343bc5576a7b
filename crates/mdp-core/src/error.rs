//! What can be wrong with a model, and why a computation can end without an answer.

use std::fmt;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A state, or one of its actions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The state's index.
    pub state: usize,
    /// The action's index, if the fault belongs to one action.
    pub action: Option<usize>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "state {}", self.state)?;
        self.action.map_or(Ok(()), |action| write!(f, ", action {action}"))
    }
}

/// What is wrong at one [`Place`].
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// A probability is negative or not finite.
    #[error("probability {0} is negative or not finite")]
    Probability(f64),
    /// Probabilities have this sum.
    #[error("probabilities sum to {0}, not 1")]
    Mass(f64),
    /// A successor is beyond the last state.
    #[error("next state {0} is not a state of the model")]
    NextState(usize),
    /// A state is entered or skipped, but nothing leaves it.
    #[error("no outcomes are listed; add some, or declare the state terminal")]
    DeadEnd,
    /// A state lists one action twice.
    #[error("the action is listed twice")]
    RepeatedAction,
    /// A policy names an action that the state lacks.
    #[error("the state has no such action")]
    UnknownAction,
    /// A reward is NaN or infinite.
    #[error("reward {0} is not a finite number")]
    Reward(f64),
    /// A final value is NaN or infinite.
    #[error("value {0} is not a finite number")]
    Value(f64),
    /// A discount is outside its range.
    #[error("discount {0} is outside [0, 1]")]
    Discount(f64),
    /// An objective that counts every step alike met a discount.
    #[error("discount {0} is neither 0 nor 1, and this objective takes no discount")]
    Discounted(f64),
    /// A task's discount is not a base discount times 1 − β(s′).
    #[error(
        "discount {0} is not the base discount times a factor in [0, 1] that depends only on the next state, as an option's must be"
    )]
    NotAnOption(f64),
    /// An option may go on for ever without a discount.
    #[error("the option may never stop, and nothing discounts it")]
    NeverStops,
    /// The target policy takes an action that the behaviour never does.
    #[error(
        "the target policy takes this action and the behaviour never does, so no sample can show its value"
    )]
    Uncovered,
    /// A logged action has no probability under the behaviour policy.
    #[error("the log has this action, but the behaviour policy never takes it")]
    NotTheBehavior,
    /// An interest or another weight is negative or not finite.
    #[error("weight {0} is negative or not finite")]
    Interest(f64),
}

impl Fault {
    /// This fault, at a state.
    pub fn at_state(self, state: usize) -> Error {
        Error::At { place: Place { state, action: None }, fault: self }
    }

    /// This fault, at a state-action pair.
    pub fn at_pair(self, state: usize, action: usize) -> Error {
        Error::At { place: Place { state, action: Some(action) }, fault: self }
    }
}

/// An invalid input, or a computation that gave no answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A fault at one state or pair.
    #[error("{place}: {fault}")]
    At {
        /// Where it is.
        place: Place,
        /// What it is.
        fault: Fault,
    },
    /// A model has no states.
    #[error("the model has no states")]
    NoStates,
    /// A state index is beyond the last state.
    #[error("there is no state {state} among the model's {states} states")]
    UnknownState {
        /// The index given.
        state: usize,
        /// The number of states.
        states: usize,
    },
    /// An array has the wrong length.
    #[error("{what} has {found} entries where {expected} are needed")]
    Length {
        /// The array.
        what: &'static str,
        /// The length needed.
        expected: usize,
        /// The length given.
        found: usize,
    },
    /// A size is past a limit.
    #[error("{count} {what} is more than the limit of {limit}")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// How many there are.
        count: usize,
        /// How many there may be.
        limit: usize,
    },
    /// The system refused the memory for something.
    #[error("{what} needs {} MB, which is more memory than is available", bytes >> 20)]
    OutOfMemory {
        /// What it was for.
        what: &'static str,
        /// How much it needs.
        bytes: usize,
    },
    /// A parameter is outside its range.
    #[error("{name} is {value}, but must be {range}")]
    Parameter {
        /// The parameter.
        name: &'static str,
        /// Its value.
        value: f64,
        /// The values that it may take.
        range: &'static str,
    },
    /// Arrays do not describe what they should.
    #[error("{0}")]
    Malformed(&'static str),
    /// A distribution over states has this sum.
    #[error("the probabilities of the states sum to {0}, not 1")]
    Mass(f64),
    /// Two labels are the same.
    #[error("the label {0:?} is used twice")]
    RepeatedLabel(String),
    /// A policy was made for other action sets.
    #[error("the policy was made for a model with other states or actions")]
    ForeignPolicy,
    /// A value is too large for a double.
    #[error("the values overflow double precision; scale the rewards down")]
    Overflow,
    /// The best bound that could be proved is above the tolerance.
    #[error("the error could be bounded only by {bound:.1e}, above the tolerance of {tolerance:.1e}")]
    NotCertified {
        /// The best bound proved, which may be infinite.
        bound: f64,
        /// The bound asked for.
        tolerance: f64,
    },
    /// An iterative estimate did not reach its accuracy.
    #[error("the computation of {what} did not converge")]
    NotConverged {
        /// What was being estimated.
        what: &'static str,
    },
    /// Rewards that go on for ever at γ = 1 have a long-run mean of zero, or of a sign that rounding hides.
    #[error(
        "state {state}: the total reward does not exist, since rewards there can go on for ever with a long-run mean of zero"
    )]
    NoSum {
        /// A state where that can happen.
        state: usize,
    },
    /// Both +∞ and −∞ are reached with positive probability.
    #[error("state {state}: the total reward does not exist, since both inf and -inf can be reached")]
    BothInfinities {
        /// A state whose value depends on it, or a start state with an infinite value.
        state: usize,
    },
    /// A loop can be repeated at a profit any number of times before arriving, so no policy is best.
    #[error("state {state}: no policy is best, since a profitable loop can be repeated before arriving")]
    Unbounded {
        /// A state that can reach the loop.
        state: usize,
    },
    /// The discounted matrix has a spectral radius of 1 or more under some policy, or too near 1 to tell.
    #[error("the discounted matrix has a spectral radius {}, and values need one below 1", radius(*.at_least, *.at_most))]
    SpectralRadius {
        /// A lower bound on the radius.
        at_least: f64,
        /// An upper bound on the radius.
        at_most: f64,
    },
    /// The behaviour has no single invariant distribution.
    #[error(
        "state {first} and state {second} are in different closed classes, so the long run depends on the start"
    )]
    SeveralClosedClasses {
        /// A state of one class.
        first: usize,
        /// A state of another.
        second: usize,
    },
    /// The discounted matrix has a spectral radius of 1 where it matters.
    #[error(
        "state {state}: no discount below 1 is ever met from here, so the spectral radius is 1 and the weights are infinite"
    )]
    NeverDiscounted {
        /// A state of a closed class in which every γ is 1.
        state: usize,
    },
    /// A positive weight is too small for a double, and the answer depends on its ratio to others.
    #[error(
        "state {state}: its weight is positive but below 1e-280, too small to compute a contraction factor with"
    )]
    WeightUnderflows {
        /// The state.
        state: usize,
    },
    /// The [`Watch`](crate::Watch) asked to stop.
    #[error("cancelled")]
    Cancelled,
}

fn radius(at_least: f64, at_most: f64) -> String {
    let (low, high) = (format!("{at_least:.6}"), format!("{at_most:.6}"));
    if at_most - at_least < 1e-6 { format!("of {high}") } else { format!("between {low} and {high}") }
}

impl Error {
    /// The state or pair that the message begins with, as `place: reason`.
    pub fn place(&self) -> Option<Place> {
        match *self {
            Self::At { place, .. } => Some(place),
            Self::NoSum { state }
            | Self::BothInfinities { state }
            | Self::Unbounded { state }
            | Self::NeverDiscounted { state }
            | Self::WeightUnderflows { state } => Some(Place { state, action: None }),
            _ => None,
        }
    }

    /// Whether the input was valid, but the answer does not exist or could not be certified.
    pub fn is_unanswerable(&self) -> bool {
        matches!(
            self,
            Self::Overflow
                | Self::NotCertified { .. }
                | Self::NotConverged { .. }
                | Self::NoSum { .. }
                | Self::BothInfinities { .. }
                | Self::Unbounded { .. }
                | Self::SpectralRadius { .. }
                | Self::SeveralClosedClasses { .. }
                | Self::NeverDiscounted { .. }
                | Self::WeightUnderflows { .. }
                | Self::Cancelled
        )
    }

    /// Checks an array's length.
    #[doc(hidden)]
    pub fn unless_length(what: &'static str, found: usize, expected: usize) -> Result<()> {
        if found == expected { Ok(()) } else { Err(Self::Length { what, expected, found }) }
    }

    /// Checks a count against its limit.
    #[doc(hidden)]
    pub fn unless_within(what: &'static str, count: usize, limit: usize) -> Result<()> {
        if count <= limit { Ok(()) } else { Err(Self::TooLarge { what, count, limit }) }
    }

    /// Checks a state index.
    #[doc(hidden)]
    pub fn unless_state(state: usize, states: usize) -> Result<()> {
        if state < states { Ok(()) } else { Err(Self::UnknownState { state, states }) }
    }

    /// Checks that a parameter lies in `[0, 1]`.
    #[doc(hidden)]
    pub fn unless_fraction(name: &'static str, value: f64) -> Result<()> {
        if (0.0..=1.0).contains(&value) {
            Ok(())
        } else {
            Err(Self::Parameter { name, value, range: "in [0, 1]" })
        }
    }
}
