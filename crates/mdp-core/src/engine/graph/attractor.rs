//! Which states can reach a goal, and by which pairs.

use std::collections::VecDeque;

use super::Predecessors;
use super::ends::moves;
use crate::engine::Bellman;

fn marked(set: &[bool]) -> Vec<usize> {
    (0..set.len()).filter(|&state| set[state]).collect()
}

/// Grows `set` to the states that reach it with positive probability through allowed pairs.
pub fn can_reach(
    predecessors: &Predecessors,
    mut set: Vec<bool>,
    allowed: impl Fn(usize) -> bool,
) -> Vec<bool> {
    let mut pending = marked(&set);
    while let Some(reached) = pending.pop() {
        for (state, pair, _) in predecessors.leading_to(reached) {
            if !set[state] && allowed(pair) {
                set[state] = true;
                pending.push(state);
            }
        }
    }
    set
}

/// The states from which every policy takes a marked pair with positive probability. On return, `marks` also
/// has every pair that leads to another such state.
pub fn cannot_avoid(bellman: &Bellman, predecessors: &Predecessors, marks: &mut [bool]) -> Vec<bool> {
    spread_marks(bellman, predecessors, marks, |_| false)
}

/// Whether a few passes over all the states, best listed with successors first, show that none can avoid the marked
/// pairs. It needs no reversed graph, but may fail to see what [`cannot_avoid`] would.
pub fn plainly_cannot_avoid(bellman: &Bellman, states: Vec<u32>, marked: impl Fn(usize) -> bool) -> bool {
    spreads_quickly(states, bellman.state_count(), |state, forced| {
        bellman
            .pairs(state)
            .all(|pair| marked(pair) || bellman.successors(pair).any(|(next, _)| forced[next]))
    })
}

/// The most work that a shortcut may cost, in passes over all the states.
pub(super) const MOST_PASSES: usize = 6;

/// Whether all the `open` states soon join a set, which each does once it `joins` given the set so far.
pub(super) fn spreads_quickly(
    mut open: Vec<u32>,
    states: usize,
    joins: impl Fn(usize, &[bool]) -> bool,
) -> bool {
    let (mut set, mut budget) = (vec![false; states], MOST_PASSES * open.len());
    while let before @ 1.. = open.len() {
        open.retain(|&state| {
            set[state as usize] = joins(state as usize, &set);
            !set[state as usize]
        });
        if open.len() == before || open.len() > budget {
            return false;
        }
        budget -= open.len();
    }
    true
}

fn spread_marks(
    bellman: &Bellman,
    predecessors: &Predecessors,
    marks: &mut [bool],
    exempt: impl Fn(usize) -> bool,
) -> Vec<bool> {
    let unmarked =
        |state| bellman.pairs(state).filter(|&pair| !marks[pair]).count() as u32 + u32::from(exempt(state));
    let mut free: Vec<u32> = (0..bellman.state_count()).map(unmarked).collect();
    let mut forced: Vec<bool> = free.iter().map(|&count| count == 0).collect();
    let mut pending = marked(&forced);
    while let Some(reached) = pending.pop() {
        for (state, pair, _) in predecessors.leading_to(reached) {
            if !std::mem::replace(&mut marks[pair], true) {
                free[state] -= 1;
                if free[state] == 0 {
                    forced[state] = true;
                    pending.push(state);
                }
            }
        }
    }
    forced
}

/// The states from which some policy is sure to end by a *finishing* pair, and the pairs that keep that possible.
///
/// A finishing pair counts as progress, but its successors too must be among the states found. Only allowed
/// pairs are used. States marked in `goal` have already arrived.
pub fn surely_reach(
    bellman: &Bellman,
    predecessors: &Predecessors,
    goal: &[bool],
    allowed: impl Fn(usize, usize) -> bool + Sync,
    finishing: impl Fn(usize, usize) -> bool + Sync,
) -> (Vec<bool>, Vec<bool>) {
    // A pure self-loop never helps, and leaving it out lets losses spread along a chain in one round.
    let useless =
        |state, pair| !allowed(state, pair) || !(finishing(state, pair) || moves(bellman, state, pair));
    let mut lost_pairs = bellman.map_pairs(useless);
    let mut winning = vec![true; bellman.state_count()];
    loop {
        let finishes = |state: usize| {
            goal[state] || bellman.pairs(state).any(|pair| !lost_pairs[pair] && finishing(state, pair))
        };
        let reaching =
            can_reach(predecessors, (0..winning.len()).map(finishes).collect(), |pair| !lost_pairs[pair]);
        if reaching == winning {
            let stays = |state: usize, pair: usize| {
                winning[state] && (!lost_pairs[pair] || allowed(state, pair) && !moves(bellman, state, pair))
            };
            let usable = bellman.map_pairs(stays);
            return (winning, usable);
        }
        for state in (0..winning.len()).filter(|&state| !reaching[state]) {
            lost_pairs[bellman.pairs(state)].fill(true);
        }
        let lost = spread_marks(bellman, predecessors, &mut lost_pairs, |state| goal[state]);
        winning = lost.iter().map(|lost| !lost).collect();
    }
}

/// Changes as few choices as it can so that every state that can reach a `settled` one through allowed pairs
/// does so with positive probability. A `finishing` pair is as good as a step to a settled state.
///
/// `choice` holds each state's pair. A state whose choice already works keeps it.
pub fn steer(
    bellman: &Bellman,
    predecessors: &Predecessors,
    choice: &mut [u32],
    mut settled: Vec<bool>,
    allowed: impl Fn(usize) -> bool,
    finishing: impl Fn(usize) -> bool,
) {
    let mut offers = VecDeque::new();
    for state in 0..choice.len() {
        if !settled[state] && allowed(choice[state] as usize) && finishing(choice[state] as usize) {
            settled[state] = true;
        } else if !settled[state] {
            offers.extend(
                bellman.pairs(state).find(|&pair| allowed(pair) && finishing(pair)).map(|pair| (state, pair)),
            );
        }
    }
    let mut pending = marked(&settled);
    loop {
        while let Some(reached) = pending.pop() {
            for (state, pair, _) in predecessors.leading_to(reached) {
                if settled[state] || !allowed(pair) {
                    continue;
                }
                if choice[state] as usize == pair {
                    settled[state] = true;
                    pending.push(state);
                } else {
                    offers.push_back((state, pair));
                }
            }
        }
        let Some((state, offered)) = offers.pop_front() else { return };
        if !settled[state] {
            let works = |&pair: &usize| {
                allowed(pair) && (finishing(pair) || bellman.successors(pair).any(|(next, _)| settled[next]))
            };
            choice[state] = bellman.pairs(state).find(works).unwrap_or(offered) as u32;
            settled[state] = true;
            pending.push(state);
        }
    }
}
