//! Maximal end components: the largest sets of states in which some policy can stay for ever and visit all.

use super::components::Search;
use super::{Groups, Predecessors};
use crate::engine::Bellman;

/// The maximal end components under some set of pairs.
#[derive(Debug)]
pub struct EndComponents {
    /// The states of each, in ascending order.
    pub groups: Groups,
    /// For each pair, whether it belongs to one.
    pub inside: Vec<bool>,
}

/// Finds the maximal end components among the allowed pairs. A pair that leaks is never in one.
///
/// Each round splits a candidate into strongly connected parts and drops the pairs that cross between them.
pub fn end_components(bellman: &Bellman, allowed: impl Fn(usize, usize) -> bool + Sync) -> EndComponents {
    let states = bellman.state_count();
    let inside = bellman.map_pairs(|state, pair| bellman.leak(pair) == 0.0 && allowed(state, pair));
    if !inside.contains(&true) {
        return EndComponents { groups: Groups::default(), inside };
    }
    let mut pruning = Pruning::new(bellman, inside);
    let (mut search, mut part_of) = (Search::new(states), vec![0; states]);
    let (mut groups, mut candidates) = (Groups::default(), vec![(0..states as u32).collect::<Vec<_>>()]);
    while let Some(candidate) = candidates.pop() {
        let parts = search.run(bellman, candidate.iter().copied(), Some(&pruning.alive));
        for (part, members) in parts.iter().enumerate() {
            members.iter().for_each(|&state| part_of[state as usize] = part as u32);
        }
        // Latest first, so that a part's incoming pairs are gone before anything spreads along them.
        for (part, members) in parts.iter().enumerate().rev() {
            let mut whole = true;
            for &state in members {
                for pair in bellman.pairs(state as usize) {
                    if pruning.alive[pair]
                        && bellman.successors(pair).any(|(next, _)| part_of[next] != part as u32)
                    {
                        pruning.drop_pair(state as usize, pair);
                        whole = false;
                    }
                }
            }
            if !whole && members.len() > 1 {
                pruning.spread();
                candidates.push(members.to_vec());
            } else if bellman.pairs(members[0] as usize).any(|pair| pruning.alive[pair]) {
                let mut ascending = members.to_vec();
                ascending.sort_unstable();
                groups.push(&ascending);
            }
            pruning.stuck.clear();
        }
    }
    EndComponents { groups, inside: pruning.alive }
}

/// Drops pairs, and with them every pair that leads to a state which can no longer move on. This settles a long
/// chain in one round, where splitting alone would take a round per state.
struct Pruning<'a> {
    bellman: &'a Bellman<'a>,
    /// Built only when something has to spread.
    predecessors: Option<Predecessors>,
    alive: Vec<bool>,
    /// For each state, how many of its living pairs lead to another state.
    moving: Vec<u32>,
    stuck: Vec<usize>,
}

fn moves(bellman: &Bellman, state: usize, pair: usize) -> bool {
    bellman.successors(pair).any(|(next, _)| next != state)
}

impl<'a> Pruning<'a> {
    fn new(bellman: &'a Bellman<'a>, alive: Vec<bool>) -> Self {
        let count = |state| {
            bellman.pairs(state).filter(|&pair| alive[pair] && moves(bellman, state, pair)).count() as u32
        };
        let moving = (0..bellman.state_count()).map(count).collect();
        Self { bellman, predecessors: None, alive, moving, stuck: Vec::new() }
    }

    fn drop_pair(&mut self, state: usize, pair: usize) {
        self.alive[pair] = false;
        self.moving[state] -= 1;
        if self.moving[state] == 0 {
            self.stuck.push(state);
        }
    }

    fn spread(&mut self) {
        if self.stuck.is_empty() {
            return;
        }
        let predecessors = self.predecessors.take().unwrap_or_else(|| Predecessors::of(self.bellman));
        while let Some(stuck) = self.stuck.pop() {
            for (state, pair, _) in predecessors.leading_to(stuck) {
                if self.alive[pair] {
                    self.drop_pair(state, pair);
                }
            }
        }
        self.predecessors = Some(predecessors);
    }
}
