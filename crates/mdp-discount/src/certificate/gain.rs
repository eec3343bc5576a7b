//! Bounds on the best reward per step, in a set of states that is never left.
//!
//! Adding W h − h(s) to the rewards changes no policy's long-run mean. So for any h, no policy's mean is above the
//! largest such reward, and the greedy policy's is not below the least of its own.

use mdp_core::engine::{Bellman, sum};

use super::shaping::shaped;

#[derive(Clone)]
pub(crate) struct GainBounds<'a> {
    shaped: Bellman<'a>,
    low: f64,
    high: f64,
    /// For each state, the first pair whose reward is at least `low`.
    choice: Vec<u32>,
}

impl<'a> GainBounds<'a> {
    /// The bounds for h = 0. No pair may leak.
    pub(crate) fn new(shaped: Bellman<'a>) -> Self {
        let doubt = |pair: usize| {
            2.0 * shaped.slack() * shaped.rewards()[pair].abs() + 1.01 * shaped.reward_error(pair)
        };
        let at_least = |pair: usize| shaped.rewards()[pair] - doubt(pair);
        let high = (0..shaped.pair_count())
            .map(|pair| shaped.rewards()[pair] + doubt(pair))
            .fold(f64::MIN, f64::max);
        let best = |state| shaped.pairs(state).map(at_least).fold(f64::NEG_INFINITY, f64::max);
        let low = (0..shaped.state_count()).map(best).fold(f64::MAX, f64::min);
        // The first listed pair that the bounds cannot fault, at the price of twice the distance between them.
        let tied = low - (high - low);
        let first = |state| {
            shaped.pairs(state).find(|&pair| at_least(pair) >= tied).unwrap_or(shaped.pairs_before(state))
        };
        let choice: Vec<u32> = (0..shaped.state_count()).map(|state| first(state) as u32).collect();
        let low = choice.iter().map(|&pair| at_least(pair as usize)).fold(low, f64::min);
        Self { shaped, low, high, choice }
    }

    /// The bounds once `h` is added to the function so far, unless that overflows.
    pub(crate) fn shifted(&self, h: &[f64]) -> Option<Self> {
        let shaped = shaped(self.shaped.clone(), h);
        shaped
            .rewards()
            .iter()
            .chain(shaped.reward_errors())
            .all(|x| x.is_finite())
            .then(|| Self::new(shaped))
    }

    /// Whether rounding accounts for nearly all of the distance between the bounds, so that no h can narrow it.
    pub(crate) fn are_at_their_floor(&self) -> bool {
        let best = |state| sum::greatest(&self.shaped.rewards()[self.shaped.pairs(state)]);
        let (least, greatest) = sum::range(&(0..self.shaped.state_count()).map(best).collect::<Vec<_>>());
        greatest - least <= (self.high - self.low) / 100.0
    }

    pub(crate) fn shaped(&self) -> &Bellman<'a> {
        &self.shaped
    }

    /// What [`choice`](Self::choice) earns at least, from every state.
    pub(crate) fn low(&self) -> f64 {
        self.low
    }

    /// What no policy exceeds.
    pub(crate) fn high(&self) -> f64 {
        self.high
    }

    pub(crate) fn choice(&self) -> &[u32] {
        &self.choice
    }
}
