//! The spectral radius of a non-negative operator.
//!
//! For any x > 0, the least and greatest of (W x)(s) / x(s) enclose it (Collatz and Wielandt). Power iteration
//! narrows that interval where the chain mixes quickly, and shifted inverse iteration (Noda, 1971) where it does not.

use mdp_core::engine::graph::{self, NONE};
use mdp_core::engine::{Backup, Bellman, Window, sum};
use mdp_core::{Bounded, Error, Result};

use crate::component::Goal;
use crate::reduction::{Loops, Place, Reduction};
use crate::search::{Aim, Search, Unit};

/// Bounds on a radius, and a vector x with W x ≤ `high` · x.
pub(crate) struct Leading {
    pub(crate) low: f64,
    pub(crate) high: f64,
    pub(crate) vector: Vec<f64>,
}

/// Encloses the largest radius of any policy in a strongly connected operator, until that is `enough` or stalls.
pub(crate) fn leading(part: &Bellman, enough: impl Fn(f64, f64) -> bool, goal: Goal) -> Result<Leading> {
    let backup = Backup::new(part.view().with_rewards(vec![0.0; part.pair_count()], Vec::new()), 1);
    let (mut x, mut image) = (vec![1.0; part.state_count()], vec![0.0; part.state_count()]);
    let (mut widths, mut inverse_steps, mut search, mut low) = (Vec::new(), 0, Search::new(goal), 0.0_f64);
    loop {
        goal.watch.tick("finding the spectral radius")?;
        let largest = backup.apply(&x, Window::default(), &mut image, None).largest;
        let (least, high) =
            x.iter().zip(&image).map(|(x, y)| y / x).fold((f64::MAX, 0.0_f64), |(low, high), ratio| {
                (sum::lesser(ratio, low), sum::greater(ratio, high))
            });
        low = low.max(least);
        widths.push(high - low);
        if enough(low, high)
            || high - low <= 4.0 * part.noise() * high
            || inverse_steps == 60
            || !largest.is_normal()
        {
            return Ok(Leading {
                low: low * (1.0 - part.noise()),
                high: high * (1.0 + part.noise()),
                vector: x,
            });
        }
        if inverse_steps == 0
            && widths.len().checked_sub(5).is_none_or(|earlier| high - low < widths[earlier] / 2.0)
        {
            x.iter_mut().zip(&image).for_each(|(x, y)| *x = (y / largest).max(1e-250));
            continue;
        }
        inverse_steps += 1;
        let scaled = in_units(part, &x, high + 1e-3 * (high - low), |_, _| 1.0);
        let Some(lifetimes) =
            search.run(&scaled, None, Aim { absolute: 1e-3, of_largest: 0.0, unit: Unit::One })?
        else {
            continue;
        };
        x.iter_mut().zip(lifetimes.values()).for_each(|(x, lifetime)| *x *= lifetime.max(1.0));
        let largest = sum::largest(&x);
        x.iter_mut().for_each(|x| *x = (*x / largest).max(1e-250));
    }
}

/// The operator W / `divisor` with each state's value measured in its `unit`, whose rows must then sum below 1.
pub(crate) fn in_units(
    bellman: &Bellman,
    unit: &[f64],
    divisor: f64,
    reward: impl Fn(usize, usize) -> f64 + Sync,
) -> Bellman<'static> {
    let size = (bellman.pair_count(), bellman.entry_count());
    let (scaled, _) = Bellman::write(unit.len(), size, bellman.slack(), |states, writer| {
        for state in states {
            for pair in bellman.pairs(state) {
                bellman.successors(pair).for_each(|(next, weight)| {
                    writer.entry(next, weight * (unit[next] / unit[state]) / divisor)
                });
                let leak = (1.0 - sum::of(writer.weights())).max(f64::EPSILON);
                writer.end_pair(reward(state, pair), 0.0, leak, 0);
            }
            writer.end_state();
        }
    });
    scaled
}

/// The spectral radius of a chain, to within `accuracy`.
pub(crate) fn of_chain(chain: &Bellman, accuracy: f64, goal: Goal) -> Result<Bounded> {
    let (mut low, mut high, mut place) = (0.0_f64, 0.0_f64, vec![NONE; chain.state_count()]);
    let components = graph::components(chain);
    for members in components.iter() {
        let found = if let &[state] = members {
            let own: f64 = chain
                .successors(state as usize)
                .filter(|&(next, _)| next == state as usize)
                .map(|(_, weight)| weight)
                .sum();
            (own * (1.0 - chain.noise()), own * (1.0 + chain.noise()))
        } else {
            members.iter().enumerate().for_each(|(inner, &state)| place[state as usize] = inner as u32);
            let locate = |state: usize| {
                if place[state] == NONE { Place::Outside(0.0) } else { Place::Inside(place[state]) }
            };
            let part = if components.len() == 1 {
                chain.view()
            } else {
                Reduction::of_states(chain, members, Loops::Keep, locate, |_| true).bellman
            };
            members.iter().for_each(|&state| place[state as usize] = NONE);
            let found = leading(&part, |own_low, own_high| own_high - own_low.max(low) <= accuracy, goal)?;
            (found.low, found.high)
        };
        (low, high) = (low.max(found.0), high.max(found.1));
    }
    let error_bound = (high - low) / 2.0 + f64::EPSILON * high;
    if error_bound <= accuracy {
        Ok(Bounded { value: low.midpoint(high), error_bound })
    } else {
        Err(Error::NotConverged { what: "the spectral radius" })
    }
}
