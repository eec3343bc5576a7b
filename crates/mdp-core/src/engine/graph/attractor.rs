//! Which states can reach a goal.

use super::Predecessors;
use crate::engine::Bellman;

pub(super) fn marked(set: &[bool]) -> Vec<u32> {
    let (mut members, mut count) = (vec![0; set.iter().filter(|&&marked| marked).count() + 1], 0);
    for (state, &marked) in set.iter().enumerate() {
        members[count] = state as u32;
        count += usize::from(marked);
    }
    members.truncate(count);
    members
}

/// Grows `set` to the states that reach it with positive probability through allowed pairs.
pub fn can_reach(
    predecessors: &Predecessors,
    mut set: Vec<bool>,
    allowed: impl Fn(usize) -> bool,
) -> Vec<bool> {
    let mut pending = marked(&set);
    while let Some(reached) = pending.pop() {
        for (state, pair, _) in predecessors.leading_to(reached as usize) {
            if !set[state] && allowed(pair) {
                set[state] = true;
                pending.push(state as u32);
            }
        }
    }
    set
}

/// The states from which every policy takes a marked pair with positive probability. On return, `marks` also
/// has every pair that leads to another such state.
pub fn cannot_avoid(bellman: &Bellman, predecessors: &Predecessors, marks: &mut [bool]) -> Vec<bool> {
    let mut free = unmarked_counts(bellman, marks);
    let mut forced: Vec<bool> = free.iter().map(|&count| count == 0).collect();
    spread_marks(predecessors, marks, &mut free, marked(&forced), |state| forced[state] = true);
    forced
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

fn unmarked_counts(bellman: &Bellman, marks: &[bool]) -> Vec<u32> {
    let (mut before, mut count) = (Vec::with_capacity(marks.len() + 1), 0);
    before.push(0);
    before.extend(marks.iter().map(|&marked| {
        count += u32::from(!marked);
        count
    }));
    (0..bellman.state_count())
        .map(|state| before[bellman.pairs_before(state + 1)] - before[bellman.pairs_before(state)])
        .collect()
}

/// Marks the pairs that lead to the `pending` states, and goes on from each state that is left with no `free` pair.
fn spread_marks(
    predecessors: &Predecessors,
    marks: &mut [bool],
    free: &mut [u32],
    mut pending: Vec<u32>,
    mut forced: impl FnMut(usize),
) {
    while let Some(reached) = pending.pop() {
        for (state, pair, _) in predecessors.leading_to(reached as usize) {
            if !std::mem::replace(&mut marks[pair], true) {
                free[state] -= 1;
                if free[state] == 0 {
                    forced(state);
                    pending.push(state as u32);
                }
            }
        }
    }
}

/// The states from which some policy is sure to end by a *finishing* pair, and the pairs that keep that possible.
///
/// A finishing pair counts as progress, but its successors too must be among the states found. Only allowed
/// pairs are used. States marked in `goal` have already arrived.
pub fn surely_reach(
    bellman: &Bellman,
    predecessors: &Predecessors,
    goal: &[bool],
    allowed: impl Fn(usize) -> bool,
    finishing: impl Fn(usize) -> bool,
) -> (Vec<bool>, Vec<bool>) {
    // A pure self-loop never helps, and leaving it out lets losses spread along a chain in one round.
    let is_idle = |pair: usize| !predecessors.moves(pair) && !finishing(pair);
    let mut lost_pairs: Vec<bool> =
        (0..bellman.pair_count()).map(|pair| !allowed(pair) | is_idle(pair)).collect();
    let finishers: Vec<usize> = (0..bellman.pair_count()).filter(|&pair| finishing(pair)).collect();
    let (mut winning, mut free) = (vec![true; goal.len()], Vec::new());
    loop {
        let mut finishes = goal.to_vec();
        finishers
            .iter()
            .filter(|&&pair| !lost_pairs[pair])
            .for_each(|&pair| finishes[predecessors.owner(pair)] = true);
        let reaching = can_reach(predecessors, finishes, |pair| !lost_pairs[pair]);
        let cut_off = marked(
            &winning.iter().zip(reaching).map(|(&winning, reaching)| winning & !reaching).collect::<Vec<_>>(),
        );
        if cut_off.is_empty() {
            let is_usable = |(pair, &lost): (usize, &bool)| {
                !lost || is_idle(pair) && allowed(pair) && winning[predecessors.owner(pair)]
            };
            let usable = lost_pairs.iter().enumerate().map(is_usable).collect();
            return (winning, usable);
        } else if free.is_empty() {
            free = unmarked_counts(bellman, &lost_pairs);
            free.iter_mut().zip(goal).for_each(|(free, &arrived)| *free += u32::from(arrived));
        }
        for &state in &cut_off {
            winning[state as usize] = false;
            bellman.pairs(state as usize).for_each(|pair| lost_pairs[pair] = true);
        }
        spread_marks(predecessors, &mut lost_pairs, &mut free, cut_off, |state| winning[state] = false);
    }
}
