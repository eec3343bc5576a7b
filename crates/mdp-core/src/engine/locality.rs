//! An order of the states in which neighbours are close, for models whose own numbering scatters them.

use super::Rows;
use super::graph::NONE;

/// A vector with fewer states than this stays in a core's cache in any order.
const CACHED_STATES: usize = 30_000;

/// The states of a chain in breadth-first order and each state's place in it, unless their own order is as good.
pub(super) fn order(rows: &Rows) -> Option<(Vec<u32>, Vec<u32>)> {
    let states = rows.count();
    let near = states / 16;
    let is_far = |&state: &usize| rows.raw(state).0.iter().any(|&next| state.abs_diff(next as usize) > near);
    if states < CACHED_STATES || (0..states).step_by(states / 64).filter(is_far).count() < 32 {
        return None;
    }
    let longest = rows.longest();
    let (mut order, mut place) = (vec![0; states + longest], vec![NONE; states]);
    let (mut done, mut found) = (0, 0);
    for root in 0..states {
        if place[root] != NONE {
            continue;
        }
        (order[found], place[root]) = (root as u32, found as u32);
        found += 1;
        while done < found {
            if done + 8 < found {
                rows.fetch(order[done + 8] as usize);
            }
            for &next in rows.raw(order[done] as usize).0 {
                let known = place[next as usize];
                (order[found], place[next as usize]) = (next, known.min(found as u32));
                found += usize::from(known == NONE);
            }
            done += 1;
            // A front this wide means that the model has no geometry to find.
            if found - done > near {
                return None;
            }
        }
    }
    order.truncate(states);
    Some((order, place))
}
