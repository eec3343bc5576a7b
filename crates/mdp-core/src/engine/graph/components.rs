//! Strongly connected components, by Pearce's form of Tarjan's algorithm, in linear time.

use super::NONE;
use super::attractor::{MOST_PASSES, spreads_quickly};
use crate::engine::{Bellman, parallel};

/// Disjoint lists of states.
#[derive(Clone, Debug)]
pub struct Groups {
    first: Vec<u32>,
    members: Vec<u32>,
}

impl Default for Groups {
    fn default() -> Self {
        Self { first: vec![0], members: Vec::new() }
    }
}

impl Groups {
    /// Adds a group.
    #[inline]
    pub fn push(&mut self, members: &[u32]) {
        match members {
            &[only] => self.members.push(only),
            _ => self.members.extend_from_slice(members),
        }
        self.first.push(self.members.len() as u32);
    }

    /// The members of all groups, end to end.
    pub fn members(&self) -> &[u32] {
        &self.members
    }

    /// The number of groups.
    pub fn len(&self) -> usize {
        self.first.len() - 1
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The members of a group.
    #[inline]
    pub fn get(&self, group: usize) -> &[u32] {
        &self.members[self.first[group] as usize..self.first[group + 1] as usize]
    }

    /// The groups in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u32]> + ExactSizeIterator + Clone {
        (0..self.len()).map(|group| self.get(group))
    }

    /// The group of each of `states` states, or [`NONE`].
    pub fn index(&self, states: usize) -> Vec<u32> {
        let mut index = vec![NONE; states];
        for (group, members) in self.iter().enumerate() {
            members.iter().for_each(|&state| index[state as usize] = group as u32);
        }
        index
    }
}

/// The strongly connected components, each in ascending order and after all those that it can reach.
pub fn components(bellman: &Bellman) -> Groups {
    let mut groups = components_among(bellman, |_| true, None);
    for ends in groups.first.windows(2) {
        groups.members[ends[0] as usize..ends[1] as usize].sort_unstable();
    }
    groups
}

/// The components of some states under the allowed pairs, each after all those that it can reach. Within one, a
/// state comes after its successors, except along the edges that close a cycle.
pub fn components_among(
    bellman: &Bellman,
    among: impl Fn(usize) -> bool,
    allowed: Option<&[bool]>,
) -> Groups {
    let all = 0..bellman.state_count() as u32;
    if allowed.is_none() && all.clone().all(|state| among(state as usize)) && is_plainly_connected(bellman) {
        return Groups { first: vec![0, all.end], members: all.collect() };
    }
    Search::new(all.len()).run(bellman, all.filter(|&state| among(state as usize)), allowed)
}

/// Whether a few passes show that every state reaches the first, and is reached from it. In a large, well-mixed graph
/// that is many times quicker than a depth-first search, which waits for memory at every step.
fn is_plainly_connected(bellman: &Bellman) -> bool {
    let states = bellman.state_count();
    if states < 1000 || bellman.entry_count() < 12 * states {
        return false;
    }
    let onward = |state: usize| bellman.pairs(state).flat_map(|pair| bellman.successors(pair));
    let reaches_first = || {
        spreads_quickly((0..states as u32).collect(), states, |state, known| {
            state == 0 || onward(state).any(|(next, _)| known[next])
        })
    };
    let is_reached = || {
        let (mut reached, mut expanded, mut count) = (vec![false; states], vec![false; states], 1);
        reached[0] = true;
        for state in (0..MOST_PASSES).flat_map(|_| 0..states) {
            if reached[state] && !std::mem::replace(&mut expanded[state], true) {
                onward(state)
                    .for_each(|(next, _)| count += usize::from(!std::mem::replace(&mut reached[next], true)));
                if count == states {
                    return true;
                }
            }
        }
        false
    };
    parallel::join(bellman.entry_count(), reaches_first, is_reached) == (true, true)
}

impl Groups {
    /// The components that no pair leaks from or leads out of.
    pub fn closed<'g>(&'g self, bellman: &'g Bellman) -> impl Iterator<Item = &'g [u32]> {
        let component = self.index(bellman.state_count());
        self.iter().filter(move |members| {
            members.iter().all(|&state| {
                let stays = |(next, _): (usize, f64)| component[next] == component[state as usize];
                bellman.pairs(state as usize).all(|pair| {
                    bellman.leak(pair) == 0.0 && (self.len() == 1 || bellman.successors(pair).all(stays))
                })
            })
        })
    }
}

/// The strongly connected components that nothing leaves, in order of their first state.
pub fn closed_classes(bellman: &Bellman) -> Vec<Vec<u32>> {
    let mut classes: Vec<Vec<u32>> = components(bellman).closed(bellman).map(<[u32]>::to_vec).collect();
    classes.sort_unstable();
    classes
}

/// A depth-first search whose memory can be used again.
pub(super) struct Search {
    /// 0 before a state's visit, then the earliest visit that it is known to reach, and [`NONE`] once it is placed.
    low: Vec<u32>,
}

struct Frame {
    state: u32,
    visit: u32,
    /// How many finished states were waiting for their component when this one was entered.
    waiting: u32,
    pair: u32,
    /// The next entry of `pair` to look at.
    entry: u32,
}

impl Search {
    pub(super) fn new(states: usize) -> Self {
        Self { low: vec![NONE; states] }
    }

    /// The components of `states` under the allowed pairs.
    pub(super) fn run(
        &mut self,
        bellman: &Bellman,
        states: impl Iterator<Item = u32> + Clone,
        allowed: Option<&[bool]>,
    ) -> Groups {
        let (low, rows) = (&mut self.low, bellman.rows());
        states.clone().for_each(|state| low[state as usize] = 0);
        let (mut groups, mut path, mut open) = (Groups::default(), Vec::<Frame>::new(), Vec::<u32>::new());
        let mut visits = 0;
        for root in states {
            let mut entering = (low[root as usize] == 0).then_some(root);
            loop {
                if let Some(state) = entering.take() {
                    visits += 1;
                    low[state as usize] = visits;
                    path.push(Frame {
                        state,
                        waiting: open.len() as u32,
                        visit: visits,
                        pair: bellman.pairs_before(state as usize) as u32,
                        entry: 0,
                    });
                }
                let Some(frame) = path.last_mut() else { break };
                let state = frame.state as usize;
                let (end, mut lowest) = (bellman.pairs_before(state + 1), low[state]);
                'scan: while (frame.pair as usize) < end {
                    let pair = frame.pair as usize;
                    // Without a filter, all of a state's rows are scanned as one.
                    let whole = rows.end_to_end(pair..end).filter(|_| allowed.is_none());
                    let last = if whole.is_some() { end } else { pair + 1 };
                    if allowed.is_none_or(|allowed| allowed[pair]) && rows.factor() != 0.0 {
                        let (next, weight) = whole.unwrap_or_else(|| rows.raw(pair));
                        for entry in frame.entry as usize..next.len() {
                            let found = if weight[entry] != 0.0 { low[next[entry] as usize] } else { NONE };
                            if found == 0 {
                                (frame.entry, entering) = (entry as u32, Some(next[entry]));
                                break 'scan;
                            }
                            lowest = lowest.min(found);
                        }
                    }
                    (frame.pair, frame.entry) = (last as u32, 0);
                }
                low[state] = lowest;
                if entering.is_none() {
                    open.push(frame.state);
                    if lowest == frame.visit {
                        let start = frame.waiting as usize;
                        open[start..].iter().for_each(|&member| low[member as usize] = NONE);
                        groups.push(&open[start..]);
                        open.truncate(start);
                    }
                    path.pop();
                }
            }
        }
        groups
    }
}
