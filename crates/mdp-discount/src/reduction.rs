//! Smaller operators cut out of a larger one: a part of its states, another order, or states merged.

use mdp_core::engine::graph::NONE;
use mdp_core::engine::sum::{self, Compensated};
use mdp_core::engine::{Bellman, Writer, prefetch};

/// An operator, and for each of its pairs the pair that it came from, or [`NONE`].
pub(crate) struct Reduction {
    pub(crate) bellman: Bellman<'static>,
    pub(crate) origin: Vec<u32>,
}

/// What becomes of the weight that returns to its own state.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Loops {
    Keep,
    /// Each pair is repeated until it leaves, which changes no total reward. One that never leaves is dropped.
    DivideOut,
}

/// Where an old state went.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Inside(u32),
    /// It is gone, and this is its value.
    Outside(f64),
}

/// Copies the pairs of one operator into a new one.
pub(crate) struct Copier<'a, P> {
    parent: &'a Bellman<'a>,
    place: &'a P,
    loops: Loops,
    slack: f64,
    writer: &'a mut Writer,
    state: usize,
}

impl<P: Fn(usize) -> Place> Copier<'_, P> {
    /// Gives the new state a copy of `pair`.
    #[inline(always)]
    pub(crate) fn copy(&mut self, pair: usize) {
        let parent = self.parent;
        let [mut reward, mut leak] = [Compensated::default(); 2];
        let (mut gains, mut losses, mut looped) = (0.0, 0.0, false);
        let mut earn = |term: f64| {
            reward.add(term);
            (gains, losses) = (gains + sum::greater(term, 0.0), losses - sum::lesser(term, 0.0));
        };
        earn(parent.rewards()[pair]);
        leak.add(parent.leak(pair));
        for (next, weight) in parent.successors(pair) {
            match (self.place)(next) {
                Place::Inside(next) if self.loops == Loops::DivideOut && next as usize == self.state => {
                    looped = true
                }
                Place::Inside(next) => self.writer.entry(next as usize, weight),
                Place::Outside(value) => {
                    earn(weight * value);
                    leak.add(weight);
                }
            }
        }
        let (mut reward, mut leak) = (reward.get(), leak.get());
        let mut error = parent.reward_error(pair) + 2.02 * self.slack * sum::lesser(gains, losses);
        if looped {
            let weights = self.writer.weights();
            let outflow = leak + sum::of(weights);
            if outflow == 0.0 {
                return self.writer.drop_pair();
            }
            weights.iter_mut().for_each(|weight| *weight /= outflow);
            (reward, error, leak) = (reward / outflow, error / outflow * 1.01, leak / outflow);
        }
        self.writer.end_pair(reward.max(f64::MIN), error, leak, pair as u32);
    }

    /// Gives the new state a pair that earns `reward` and ends.
    pub(crate) fn stop(&mut self, reward: f64) {
        self.writer.end_pair(reward, 0.0, 1.0, NONE);
    }

    /// Gives the new state a pair that loses for ever.
    pub(crate) fn trap(&mut self) {
        self.writer.entry(self.state, 1.0);
        self.writer.end_pair(-1.0, 0.0, 0.0, NONE);
    }
}

impl Reduction {
    /// Builds `states` new states, whose pairs `fill` supplies. `size` is about how many pairs and weights they have.
    pub(crate) fn new<P: Fn(usize) -> Place + Sync>(
        parent: &Bellman,
        states: usize,
        size: (usize, usize),
        loops: Loops,
        place: P,
        fill: impl Fn(usize, &mut Copier<P>) + Sync,
    ) -> Self {
        let copied = parent.slack() + 5.0 * sum::ROUNDING;
        let slack = if loops == Loops::Keep {
            copied
        } else {
            2.0 * copied + sum::error(parent.rows().longest()) + sum::ROUNDING
        };
        let (bellman, origin) = Bellman::write(states, size, slack, |range, writer| {
            let mut copier = Copier { parent, place: &place, loops, slack, writer, state: 0 };
            for state in range {
                copier.state = state;
                fill(state, &mut copier);
                copier.writer.end_state();
            }
        });
        Self { bellman, origin }
    }

    /// The same copy with the rewards of another parent, where no loop was divided out and no state left out.
    pub(crate) fn with_rewards_of(self, parent: &Bellman) -> Self {
        let picked =
            |all: &[f64]| self.origin.iter().filter_map(|&pair| all.get(pair as usize).copied()).collect();
        let bellman = self.bellman.with_rewards(picked(parent.rewards()), picked(parent.reward_errors()));
        Self { bellman, origin: self.origin }
    }

    /// The listed states in the order listed, with the pairs that `keep` accepts.
    pub(crate) fn of_states(
        parent: &Bellman,
        members: &[u32],
        loops: Loops,
        place: impl Fn(usize) -> Place + Sync,
        keep: impl Fn(usize) -> bool + Sync,
    ) -> Self {
        let (stride, mut size) = (members.len().div_ceil(1024).max(1), (0, 0));
        for own in members.iter().step_by(stride).map(|&state| parent.pairs(state as usize)) {
            size = (size.0 + stride * own.len(), size.1 + stride * parent.rows().entries(own));
        }
        Self::new(parent, members.len(), size, loops, place, |state, copier| {
            // The members may be in any order, which the processor cannot foresee.
            if let Some(&later) = members.get(state + 8) {
                parent.pairs(later as usize).take(4).for_each(|pair| parent.rows().fetch(pair));
                prefetch(parent.rewards(), parent.pairs_before(later as usize));
            }
            parent
                .pairs(members[state] as usize)
                .filter(|&pair| keep(pair))
                .for_each(|pair| copier.copy(pair));
        })
    }
}

/// Each state's place in a list, or [`NONE`].
pub(crate) fn places(states: usize, members: &[u32]) -> Vec<u32> {
    let mut places = vec![NONE; states];
    members.iter().enumerate().for_each(|(place, &state)| places[state as usize] = place as u32);
    places
}
