//! A state at which to cut an irreducible chain into cycles. It must be visited often, or a cycle takes too long.

use mdp_core::engine::Bellman;
use mdp_core::{Result, Watch};

use crate::elimination::{Factors, Ordering};

/// Where the most mass gathers in a few steps, and whether the mass has come to rest. If not, that state may be one
/// that is hardly ever returned to.
pub(crate) fn guess(chain: &Bellman) -> (usize, bool) {
    let (states, back) = (chain.state_count(), chain.rows().transposed());
    let (mut mass, mut moved) = (vec![1.0; states], vec![0.0; states]);
    for _ in 0..states.min(100) {
        back.multiply(&mass, &mut moved);
        mass.iter_mut().zip(&moved).for_each(|(mass, moved)| *mass = mass.midpoint(*moved));
    }
    (heaviest(&mass), mass.iter().zip(&moved).all(|(mass, moved)| (mass - moved).abs() <= 1e-6))
}

/// A guess that has come to rest, or else the state most visited in 10¹⁵ steps, if elimination soon finds it.
pub(crate) fn find(chain: &Bellman, watch: Watch) -> Result<usize> {
    let (guess, at_rest) = guess(chain);
    if at_rest {
        return Ok(guess);
    }
    let (mortal, all) =
        (chain.view().scaled(1.0 - 1e-15), (0..chain.state_count() as u32).collect::<Vec<_>>());
    let Some(order) = Ordering::of(&mortal, &all).filter(|order| order.is_affordable(chain)) else {
        return Ok(guess);
    };
    let factors = Factors::in_doubles(&mortal, &all, order, watch)?;
    Ok(factors.map_or(guess, |factors| heaviest(&factors.solve_transposed(&vec![1.0; all.len()]))))
}

fn heaviest(mass: &[f64]) -> usize {
    (0..mass.len()).rev().max_by(|&a, &b| mass[a].total_cmp(&mass[b])).unwrap_or(0)
}
