//! Changing a policy so that it arrives.

use std::collections::VecDeque;

use super::Predecessors;
use super::attractor::marked;
use crate::engine::Bellman;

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
    let (mut pending, arrived, mut changed) = (marked(&settled), settled.clone(), Vec::new());
    loop {
        while let Some(reached) = pending.pop() {
            for (state, pair, _) in predecessors.leading_to(reached as usize) {
                if settled[state] || !allowed(pair) {
                    continue;
                }
                if choice[state] as usize == pair {
                    settled[state] = true;
                    pending.push(state as u32);
                } else {
                    offers.push_back((state, pair));
                }
            }
        }
        let Some((state, offered)) = offers.pop_front() else {
            return restore(bellman, choice, &changed, &arrived, allowed, finishing);
        };
        if !settled[state] {
            let works = |&pair: &usize| {
                allowed(pair) && (finishing(pair) || bellman.successors(pair).any(|(next, _)| settled[next]))
            };
            choice[state] = bellman.pairs(state).find(works).unwrap_or(offered) as u32;
            changed.push(state);
            settled[state] = true;
            pending.push(state as u32);
        }
    }
}

/// Gives each changed state an earlier pair, where the changes made after its own have made that work too. Each try is
/// a search, so in a large model only the first few thousand are made.
fn restore(
    bellman: &Bellman,
    choice: &mut [u32],
    changed: &[usize],
    arrived: &[bool],
    allowed: impl Fn(usize) -> bool,
    finishing: impl Fn(usize) -> bool,
) {
    let (mut budget, mut seen, mut pending) =
        (20_000, vec![0; if changed.len() > 1 { choice.len() } else { 0 }], Vec::new());
    let mut restored = changed.len() > 1;
    while std::mem::take(&mut restored) {
        for &state in changed {
            for earlier in (bellman.pairs_before(state)..choice[state] as usize).filter(|&pair| allowed(pair))
            {
                // What is left of the budget differs from try to try, and so marks the states that this one has seen.
                let (mark, mut works) = (budget, false);
                seen[state] = mark;
                pending.clear();
                pending.push(earlier);
                while let Some(pair) = pending.pop().filter(|_| !works) {
                    works = finishing(pair) && allowed(pair);
                    for (next, _) in bellman.successors(pair) {
                        works |= arrived[next];
                        if std::mem::replace(&mut seen[next], mark) != mark && allowed(choice[next] as usize)
                        {
                            pending.push(choice[next] as usize);
                        }
                    }
                    budget -= 1 + bellman.rows().entries(pair..pair + 1) as i64;
                    if budget <= 0 {
                        return;
                    }
                }
                if works {
                    (choice[state], restored) = (earlier as u32, true);
                    break;
                }
            }
        }
    }
}
