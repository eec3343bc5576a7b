//! An order of the states that values flow along, and backups that follow it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use mdp_core::engine::graph::Predecessors;
use mdp_core::engine::{Bellman, sum};

use super::{Aim, Unit};

/// A pair that leaks this much is a way out, and not just discounted.
const WAY_OUT: f64 = 0.05;

/// Orders the states as Dijkstra's algorithm would, best first, and returns the estimates that it ordered by.
///
/// A pair's estimate counts only the successors that are already placed, as if the others led back to its own state.
/// The order owes nothing to the numbering of the states, and keeps neighbours close in memory.
pub(super) fn by_estimated_value(bellman: &Bellman) -> (Vec<u32>, Vec<f64>) {
    let (states, predecessors) = (bellman.state_count(), Predecessors::of(bellman));
    let mut known: Vec<(f64, f64)> =
        bellman.map_pairs(|_, pair| (bellman.rewards()[pair], bellman.leak(pair)));
    let alone = |state: usize, least_leak: f64| {
        let leaking = bellman.pairs(state).filter(|&pair| bellman.leak(pair) >= least_leak);
        leaking.map(|pair| bellman.rewards()[pair] / bellman.leak(pair)).fold(f64::NEG_INFINITY, f64::max)
    };
    let mut estimates: Vec<f64> = (0..states).map(|state| alone(state, WAY_OUT)).collect();
    let mut seeds: Vec<(u32, u32)> = (0..states)
        .filter(|&s| estimates[s] > f64::NEG_INFINITY)
        .map(|s| (rank(estimates[s]), s as u32))
        .collect();
    seeds.sort_unstable();
    let mut seeds = seeds.into_iter().peekable();
    // Equal ranks leave in the order of arrival, which makes the search breadth-first where estimates say nothing.
    let (mut frontier, mut arrivals) = (BinaryHeap::<Reverse<u64>>::new(), Vec::<u32>::new());
    let (mut order, mut placed, mut last_resorts) = (Vec::with_capacity(states), vec![false; states], None);
    while order.len() < states {
        let next_rank = frontier.peek().map_or(u32::MAX, |entry| (entry.0 >> 32) as u32);
        let popped = seeds
            .next_if(|seed| seed.0 <= next_rank)
            .or_else(|| frontier.pop().map(|entry| (next_rank, arrivals[entry.0 as u32 as usize])));
        let (level, state) = popped.unwrap_or_else(|| {
            let remaining = last_resorts.get_or_insert_with(|| {
                (0..states)
                    .map(|s| Reverse((rank(alone(s, f64::MIN_POSITIVE)), s as u32)))
                    .collect::<BinaryHeap<_>>()
            });
            let Reverse((level, state)) = remaining.pop().expect("an unplaced state remains");
            if !placed[state as usize] {
                estimates[state as usize] = alone(state as usize, f64::MIN_POSITIVE);
            }
            (level, state)
        });
        if std::mem::replace(&mut placed[state as usize], true) {
            continue;
        }
        order.push(state);
        let value = Some(estimates[state as usize]).filter(|value| value.abs() < 1e250).unwrap_or(0.0);
        estimates[state as usize] = value;
        for (earlier, pair, weight) in
            predecessors.leading_to(state as usize).filter(|&(earlier, ..)| !placed[earlier])
        {
            let (weight, (total, mass)) = (f64::from(weight.max(f32::MIN_POSITIVE)), &mut known[pair]);
            (*total, *mass) = (*total + weight * value, *mass + weight);
            if *total / *mass > estimates[earlier] {
                estimates[earlier] = *total / *mass;
                frontier.push(Reverse(
                    u64::from(rank(estimates[earlier]).max(level)) << 32 | arrivals.len() as u32 as u64,
                ));
                arrivals.push(earlier as u32);
            }
        }
    }
    (order, estimates)
}

/// A key that ascends as the value descends.
fn rank(value: f64) -> u32 {
    let bits = (value as f32).to_bits();
    if bits >> 31 == 1 { bits } else { !bits & (u32::MAX >> 1) }
}

/// Backs up each state in place and in order, and again for as long as that converges quickly.
pub(super) fn gauss_seidel(bellman: &Bellman, values: &mut [f64], aim: Aim, most_passes: usize) {
    let (rows, rewards, mut last) = (bellman.rows(), bellman.rewards(), f64::INFINITY);
    for pass in 0..most_passes {
        let mut change = 0.0;
        for state in 0..values.len() {
            let mut best = f64::MIN;
            for pair in bellman.pairs(state) {
                best = sum::greater(rewards[pair] + rows.dot(pair, values), best);
            }
            let unit = match aim.unit {
                Unit::One => 1.0,
                Unit::Value => sum::greater(best.abs(), f64::MIN_POSITIVE),
                Unit::Given(units) => units[state],
            };
            change = sum::greater((best - std::mem::replace(&mut values[state], best)).abs() / unit, change);
        }
        if change <= aim.target(values) || (pass >= 2 && change > last / 3.0) {
            break;
        }
        last = change;
    }
}
