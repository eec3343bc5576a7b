//! Factors above 1.
//!
//! If some u > 0 has W u < u at every pair, then measuring each state's value in units of u makes an ordinary
//! discounted problem. Such a u exists exactly when the spectral radius is below 1 under every policy.

use mdp_core::engine::graph::{self, NONE};
use mdp_core::engine::{Backup, Bellman, Window, sum};
use mdp_core::{Error, Result};

use crate::certificate::{self, Certified, Residual};
use crate::component::Goal;
use crate::radius;
use crate::reduction::{Loops, Place, Reduction};
use crate::search::{Aim, Search, Unit};

pub(crate) fn solve(bellman: &Bellman, goal: Goal) -> Result<Certified> {
    let u = lifetime_bound(bellman, goal)?;
    let scaled = radius::in_units(bellman, &u, 1.0, |state, pair| bellman.rewards()[pair] / u[state]);
    // A value's error is its unit times the scaled one, so there is no telling how far to go short of all the way.
    let aim = Aim { absolute: 0.0, of_largest: 8.0 * scaled.noise(), unit: Unit::One };
    let found = Search::new(goal).run(&scaled, None, aim)?;
    let values: Vec<f64> =
        found.iter().flat_map(Residual::values).zip(&u).map(|(value, unit)| value * unit).collect();
    let tolerance = goal.tolerance.allowed(0.0, sum::largest(&values).max(goal.largest_reward));
    let residual = Residual::of(bellman, values, None, tolerance / sum::largest(&u) / 4.0)?;
    residual.certify_by(&u).ok_or(Error::NotCertified { bound: f64::INFINITY, tolerance })
}

/// A u with about 1 + W u ≤ u at every pair, built from each component's leading eigenvector.
fn lifetime_bound(bellman: &Bellman, goal: Goal) -> Result<Vec<f64>> {
    let (mut u, mut place) = (vec![0.0; bellman.state_count()], vec![NONE; bellman.state_count()]);
    let ones = bellman.view().with_rewards(vec![1.0; bellman.pair_count()], Vec::new());
    let mut radius = (0.0_f64, 0.0_f64);
    for members in graph::components(bellman).iter() {
        members.iter().enumerate().for_each(|(inner, &state)| place[state as usize] = inner as u32);
        let locate = |state: usize| {
            if place[state] == NONE { Place::Outside(u[state]) } else { Place::Inside(place[state]) }
        };
        let part = Reduction::of_states(&ones, members, Loops::Keep, locate, |_| true).bellman;
        members.iter().for_each(|&state| place[state as usize] = NONE);
        let decided =
            |low: f64, high: f64| 1.0 - high > high - low || (low >= 1.0 && high - low <= 1e-7 * high);
        let radius::Leading { low, high, vector: x } = radius::leading(&part, decided, goal)?;
        radius = (radius.0.max(low), radius.1.max(high));
        if high < 1.0 {
            let inflow = |state: usize| sum::greatest(&part.rewards()[part.pairs(state)]) / x[state];
            let scale = (0..x.len()).map(inflow).fold(0.0, f64::max) / (1.0 - high);
            let (backup, mut own) = (Backup::new(part, 1), x.iter().map(|x| x * scale).collect::<Vec<f64>>());
            // Backups bring a bound that is too generous down towards the true lifetime.
            let mut next = x;
            for _ in 0..own.len().min(20) {
                backup.apply(&own, Window::default(), &mut next, None);
                std::mem::swap(&mut own, &mut next);
            }
            members.iter().zip(own).for_each(|(&state, own)| u[state as usize] = own);
        }
    }
    if radius.1 < 1.0 && certificate::contracts(bellman, &u) {
        Ok(u)
    } else if radius.1 < 1.0 - 1e-9 {
        Err(if sum::largest(&u) < 1e300 {
            Error::NotCertified {
                bound: f64::INFINITY,
                tolerance: goal.tolerance.allowed(0.0, goal.largest_reward),
            }
        } else {
            Error::Overflow
        })
    } else {
        Err(Error::SpectralRadius { at_least: radius.0, at_most: radius.1 })
    }
}
