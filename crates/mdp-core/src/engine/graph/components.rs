//! Strongly connected components, by Pearce's form of Tarjan's algorithm, in linear time.

use super::NONE;
use crate::engine::Bellman;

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
    pub fn push(&mut self, members: &[u32]) {
        self.members.extend_from_slice(members);
        self.first.push(self.members.len() as u32);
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
    Search::new(bellman.state_count()).run(bellman, 0..bellman.state_count() as u32, None)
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
    pair: u32,
    /// The next entry of `pair` to look at.
    entry: u32,
}

impl Search {
    pub(super) fn new(states: usize) -> Self {
        Self { low: vec![0; states] }
    }

    /// The components of `states` under the allowed pairs, which must not lead to any other state.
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
                    open.push(state);
                    path.push(Frame {
                        state,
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
                    let last = if allowed.is_some() { pair + 1 } else { end };
                    if allowed.is_none_or(|allowed| allowed[pair]) && rows.factor() != 0.0 {
                        let (next, weight) = rows.raw(pair..last);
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
                    if lowest == frame.visit {
                        let start = open.iter().rposition(|&member| member == frame.state).unwrap_or(0);
                        open[start..].iter().for_each(|&member| low[member as usize] = NONE);
                        open[start..].sort_unstable();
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
