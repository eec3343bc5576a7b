//! Turning uniform random numbers from `[0, 1)` into states, actions and outcomes.

use crate::{Distribution, Dynamics, Policy, Transition};

/// The item whose share of the unit interval holds `uniform`. Rounding may leave a sliver, which goes to the last.
#[inline]
fn draw<T>(items: impl Iterator<Item = (T, f64)>, mut uniform: f64) -> Option<T> {
    let mut drawn = None;
    for (item, probability) in items.filter(|(_, probability)| *probability > 0.0) {
        (drawn, uniform) = (Some(item), uniform - probability);
        if uniform < 0.0 {
            break;
        }
    }
    drawn
}

impl Policy {
    /// The pair that a uniform number picks in a state, unless the state is terminal.
    #[inline]
    pub fn draw(&self, state: usize, uniform: f64) -> Option<usize> {
        draw(self.choices(state), uniform)
    }
}

impl Dynamics {
    /// The outcome of one of a state's pairs that a uniform number picks.
    #[inline]
    pub fn draw(&self, state: usize, pair: usize, uniform: f64) -> Transition {
        draw(self.transitions_of(state, pair).map(|t| (t, t.probability)), uniform)
            .expect("a pair has an outcome")
    }
}

/// A [`Distribution`] that is ready for many draws.
#[derive(Clone, Debug)]
pub struct Sampler(Vec<(usize, f64)>);

impl Distribution {
    /// Prepares for drawing in logarithmic time.
    pub fn sampler(&self) -> Sampler {
        let cumulative = self.support().scan(0.0, |total, (state, probability)| {
            *total += probability;
            Some((state, *total))
        });
        Sampler(cumulative.collect())
    }
}

impl Sampler {
    /// The state that a uniform number picks.
    pub fn draw(&self, uniform: f64) -> usize {
        self.0[self.0.partition_point(|&(_, total)| total <= uniform).min(self.0.len() - 1)].0
    }
}
