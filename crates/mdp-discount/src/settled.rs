//! States whose exact values the graph has settled, and the problem that remains.

use mdp_core::engine::Bellman;
use mdp_core::engine::graph::{self, Groups, NONE};
use mdp_core::{Error, Result};

use crate::certificate::{Certified, Ledger};
use crate::reduction::{Loops, Place, Reduction, places};

pub(crate) struct Settled<'b> {
    pub(crate) bellman: &'b Bellman<'b>,
    /// NaN where the value is still open.
    values: Vec<f64>,
    ties: Vec<bool>,
}

impl<'b> Settled<'b> {
    pub(crate) fn new(bellman: &'b Bellman) -> Self {
        Self {
            bellman,
            values: vec![f64::NAN; bellman.state_count()],
            ties: vec![false; bellman.pair_count()],
        }
    }

    /// Settles the open states that `which` accepts, each attaining `value` by the pair that `choice` gives.
    pub(crate) fn settle(
        &mut self,
        value: f64,
        which: impl Fn(usize) -> bool,
        choice: impl Fn(usize) -> usize,
    ) {
        for state in 0..self.values.len() {
            if self.values[state].is_nan() && which(state) {
                (self.values[state], self.ties[choice(state)]) = (value, true);
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.values.iter().all(|value| value.is_nan())
    }

    /// The components of the open states.
    pub(crate) fn components(&self, usable: Option<&[bool]>) -> Groups {
        graph::components_among(self.bellman, |state| self.values[state].is_nan(), usable)
    }

    /// A ledger that has the settled states entered.
    pub(crate) fn ledger(&self) -> Ledger<'b> {
        Ledger::new(self.bellman, &self.values, self.ties.clone())
    }

    /// Solves the open states as a problem of their own, with the pairs that `keep` accepts. Those must lead to no
    /// infinite value.
    pub(crate) fn solve_apart(
        self,
        keep: impl Fn(usize) -> bool + Sync,
        solve: impl FnOnce(&Bellman) -> Result<Certified>,
    ) -> Result<Certified> {
        let Self { bellman, values, mut ties } = self;
        let open: Vec<u32> =
            (0..values.len() as u32).filter(|&state| values[state as usize].is_nan()).collect();
        if open.len() == values.len() && (0..bellman.pair_count()).all(&keep) {
            return solve(bellman);
        }
        let place = places(values.len(), &open);
        let source =
            |state: usize| if place[state] == NONE { Err(values[state]) } else { Ok(place[state] as usize) };
        if open.is_empty() {
            return Ok(Certified::lifted(None, values.len(), source, ties));
        }
        let locate = |state| source(state).map_or_else(Place::Outside, |inner| Place::Inside(inner as u32));
        let rest = Reduction::of_states(bellman, &open, Loops::Keep, locate, keep);
        let part = solve(&rest.bellman).map_err(|error| renumbered(error, |state| open[state] as usize))?;
        rest.origin.iter().zip(part.ties()).for_each(|(&pair, &tied)| ties[pair as usize] = tied);
        Ok(Certified::lifted(Some(&part), values.len(), source, ties))
    }
}

/// An error about a part of a problem, in the states of the whole.
pub(crate) fn renumbered(error: Error, outer: impl Fn(usize) -> usize) -> Error {
    match error {
        Error::NoSum { state } => Error::NoSum { state: outer(state) },
        Error::BothInfinities { state } => Error::BothInfinities { state: outer(state) },
        Error::Unbounded { state } => Error::Unbounded { state: outer(state) },
        other => other,
    }
}

/// A state's first pair that passes a test, or else its first pair.
pub(crate) fn first_pair(bellman: &Bellman, state: usize, test: impl Fn(usize) -> bool) -> usize {
    bellman.pairs(state).find(|&pair| test(pair)).unwrap_or(bellman.pairs_before(state))
}

/// [`first_pair`] for every state.
pub(crate) fn first_pairs(bellman: &Bellman, test: impl Fn(usize) -> bool) -> Vec<u32> {
    (0..bellman.state_count()).map(|state| first_pair(bellman, state, &test) as u32).collect()
}
