//! The edges, reversed.

use crate::engine::{Bellman, parallel};

/// For each state, the pairs of other states that lead to it.
#[derive(Debug)]
pub struct Predecessors {
    first: Vec<usize>,
    /// Each pair, with the weight that it gives to the state.
    edges: Vec<(u32, f32)>,
    owner: Vec<u32>,
    moves: Vec<bool>,
}

impl Predecessors {
    /// Reverses an operator's edges, leaving out self-loops.
    pub fn of(bellman: &Bellman) -> Self {
        let states = bellman.state_count();
        let (mut owner, mut moves) = (vec![0; bellman.pair_count()], vec![false; bellman.pair_count()]);
        // Counts sit two places up, so that filling moves each offset down into its own place.
        let mut first = vec![0; states + 2];
        for state in 0..states {
            for pair in bellman.pairs(state) {
                owner[pair] = state as u32;
                for (next, _) in bellman.successors(pair) {
                    first[next + 2] += usize::from(next != state);
                    moves[pair] |= next != state;
                }
            }
        }
        parallel::accumulate(&mut first);
        let mut edges = vec![(0, 0.0); first[states + 1]];
        for (pair, &state) in owner.iter().enumerate() {
            for (next, weight) in bellman.successors(pair) {
                if next != state as usize {
                    edges[first[next + 1]] = (pair as u32, weight as f32);
                    first[next + 1] += 1;
                }
            }
        }
        Self { first, edges, owner, moves }
    }

    /// Whether a pair leads to another state.
    #[inline(always)]
    pub(super) fn moves(&self, pair: usize) -> bool {
        self.moves[pair]
    }

    /// The state, pair and rounded weight of each edge into `state`.
    #[inline(always)]
    pub fn leading_to(&self, state: usize) -> impl Iterator<Item = (usize, usize, f32)> + use<'_> {
        let edges = &self.edges[self.first[state]..self.first[state + 1]];
        edges.iter().map(|&(pair, weight)| (self.owner(pair as usize), pair as usize, weight))
    }

    /// The state of a pair.
    #[inline(always)]
    pub fn owner(&self, pair: usize) -> usize {
        self.owner[pair] as usize
    }
}
