//! Factors above 1.
//!
//! If some u > 0 has W u < u at every pair, then measuring each state's value in units of u makes an ordinary
//! discounted problem. Such a u exists exactly when the spectral radius is below 1 under every policy.

use mdp_core::engine::graph::{self, NONE};
use mdp_core::engine::{Backup, Bellman, Window, sum};
use mdp_core::{Error, Result};

use crate::certificate::{self, Certified, Residual};
use crate::component::Goal;
use crate::reduction::{Loops, Place, Reduction};
use crate::search::{Aim, Search, Unit};

/// The most weights that the power iteration reads for one component.
const BUDGET: usize = 20_000_000_000;

pub(crate) fn solve(bellman: &Bellman, goal: Goal) -> Result<Certified> {
    let u = lifetime_bound(bellman, goal)?;
    let size = (bellman.pair_count(), bellman.entry_count());
    let (scaled, _) = Bellman::write(u.len(), size, bellman.slack(), |states, writer| {
        for state in states {
            for pair in bellman.pairs(state) {
                bellman
                    .successors(pair)
                    .for_each(|(next, weight)| writer.entry(next, weight * u[next] / u[state]));
                let leak = (1.0 - sum::of(writer.weights())).max(f64::EPSILON);
                writer.end_pair(bellman.rewards()[pair] / u[state], 0.0, leak, 0);
            }
            writer.end_state();
        }
    });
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
        let (low, high, x) = leading_eigenvector(&part, goal)?;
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

/// Bounds on the largest spectral radius of any policy in a strongly connected operator, and a vector x with
/// W x ≤ high · x. The least and greatest of (W x)(s) / x(s) enclose the radius (Collatz and Wielandt).
fn leading_eigenvector(part: &Bellman, goal: Goal) -> Result<(f64, f64, Vec<f64>)> {
    let backup =
        Backup::new(part.view().with_rewards(vec![0.0; part.pair_count()], Vec::new()), part.state_count());
    let (mut x, mut image) = (vec![1.0; part.state_count()], vec![0.0; part.state_count()]);
    let mut budget = BUDGET / (part.entry_count() + 1000);
    loop {
        goal.watch.tick("finding the spectral radius")?;
        let largest = backup.apply(&x, Window::default(), &mut image, None).largest;
        let (low, high) = x
            .iter()
            .zip(&image)
            .map(|(x, y)| y / x)
            .fold((f64::MAX, 0.0_f64), |(low, high), ratio| (low.min(ratio), high.max(ratio)));
        let precise = high - low <= if low >= 1.0 { 1e-7 * high } else { 4.0 * part.noise() };
        budget = if low >= 1.0 { budget.min(10_000) } else { budget }.saturating_sub(1);
        if precise || 1.0 - high > (high - low) || budget == 0 || !largest.is_normal() {
            return Ok((low, high, x));
        }
        // Keeping half of the old vector damps the oscillation of a periodic chain.
        x.iter_mut().zip(&image).for_each(|(x, y)| *x = x.midpoint(y / largest).max(1e-150));
    }
}
