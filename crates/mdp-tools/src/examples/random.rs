//! Random models, the same for a seed on every machine and in every release.

use mdp_core::{Dynamics, Labels, Signal};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::check_size;
use crate::{Model, Result};

pub(super) fn model(states: usize, actions: usize, outcomes: usize, seed: u64) -> Result<Model> {
    check_size(&[states, actions, outcomes])?;
    let mut generator = Pcg64::seed_from_u64(seed);
    let mut uniform = || ((generator.next_u64() >> 11) + 1) as f64 / (1_u64 << 53) as f64;
    let dynamics = Dynamics::from_fn(states, actions, |_, _| {
        let mut row: Vec<(usize, f64)> =
            (0..outcomes).map(|_| ((uniform() * states as f64) as usize % states, uniform())).collect();
        row.sort_by_key(|&(next, _)| next);
        row.dedup_by_key(|&mut (next, _)| next);
        let total: f64 = row.iter().map(|&(_, weight)| weight).sum();
        row.into_iter().map(move |(next, weight)| (next, weight / total))
    })?;
    let reward = Signal::per_pair((0..states * actions).map(|_| uniform()).collect());
    super::model(dynamics, Labels::indices(states), Labels::indices(actions), reward)
}
