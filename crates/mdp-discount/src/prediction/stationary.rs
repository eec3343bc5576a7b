//! The long-run share of time in each state.

use mdp_core::engine::graph::{self, NONE};
use mdp_core::engine::{Bellman, sum};
use mdp_core::{Discount, Error, Result, Task, Transition, Watch};
use rand::{RngExt, SeedableRng};

use super::linear::{Accuracy, FEW_STATES, Linear, Side, Units};
use super::{Prediction, Weights, reachable};
use crate::anchor;
use crate::reduction::{Loops, Place, Reduction, places};

/// The chain that the behaviour follows. With restarts it has a last, extra state that leads to the start.
pub(super) struct Walk<'a> {
    chain: Bellman<'a>,
    states: usize,
    /// The closed classes that can be reached.
    pub(super) classes: Vec<Vec<u32>>,
}

impl Prediction<'_> {
    /// The task whose γ is 0 where the behaviour starts afresh, and 1 elsewhere.
    pub(super) fn walking(&self) -> Result<Task> {
        let going_on =
            self.restart.as_ref().map_or(1.0.into(), |(_, ends)| ends.map(|ends| f64::from(ends == 0.0)));
        Task::new(self.task.dynamics()).with_discount(Discount::new(going_on)).build()
    }

    pub(super) fn walk<'w>(&self, walking: &Task, moves: &'w Bellman) -> Result<Walk<'w>> {
        let (dynamics, behavior) = (walking.dynamics(), self.behavior.unwrap_or(self.policy));
        let (states, start) = (dynamics.state_count(), self.restart.as_ref().map(|(start, _)| start));
        let chain = if start.is_none() && !dynamics.has_terminal_states() {
            moves.under(behavior)
        } else {
            let size = (states + 1, moves.entry_count());
            let (chain, _) = Bellman::write(
                states + usize::from(start.is_some()),
                size,
                moves.slack() + 64.0 * sum::ROUNDING,
                |range, writer| {
                    for state in range {
                        match start {
                            Some(start) if state == states => {
                                start.support().for_each(|(next, p)| writer.entry(next, p))
                            }
                            _ if dynamics.actions().is_terminal(state) => {
                                writer.entry(if start.is_some() { states } else { state }, 1.0)
                            }
                            _ => behavior.choices(state).for_each(|(pair, share)| {
                                let lands = |t: Transition| {
                                    if start.is_some() && walking.gamma(t) == 0.0 { states } else { t.next }
                                };
                                dynamics
                                    .transitions_of(state, pair)
                                    .for_each(|t| writer.entry(lands(t), share * t.probability));
                            }),
                        }
                        writer.end_pair(0.0, 0.0, 0.0, 0);
                        writer.end_state();
                    }
                },
            );
            chain
        };
        let mut classes = graph::closed_classes(&chain);
        if start.is_some() {
            let reached = reachable(&chain, (0..=states).map(|state| state == states).collect());
            classes.retain(|class| reached[class[0] as usize]);
        }
        Ok(Walk { chain, states, classes })
    }

    /// d, the long-run share of time in each state under the behaviour.
    ///
    /// Without [`restarts`](Self::restarts) it is the one invariant distribution, and several closed classes are an
    /// error. It is right for periodic and nearly decomposable chains too.
    pub fn stationary(&self) -> Result<Weights> {
        self.check()?;
        let walking = self.walking()?;
        let moves = Bellman::of(&walking);
        let Walk { chain, states, classes } = self.walk(&walking, &moves)?;
        if let ([first, second, ..], None) = (&classes[..], &self.restart) {
            return Err(Error::SeveralClosedClasses { first: first[0] as usize, second: second[0] as usize });
        }
        let (shares, mut error) =
            if classes.len() == 1 { (vec![1.0], 0.0) } else { absorption(&chain, &classes, self.watch)? };
        let (mut values, mut positive, mut place) = (
            vec![0.0; chain.state_count()],
            vec![false; chain.state_count()],
            vec![NONE; chain.state_count()],
        );
        for (class, share) in classes.iter().zip(shares) {
            class.iter().enumerate().for_each(|(inner, &state)| place[state as usize] = inner as u32);
            let whole = class.len() == chain.state_count();
            let part = if whole {
                chain.view()
            } else {
                Reduction::of_states(
                    &chain,
                    class,
                    Loops::Keep,
                    |state| Place::Inside(place[state]),
                    |_| true,
                )
                .bellman
            };
            let (weights, own_error) = invariant(&part, self.watch)?;
            // A restart takes no time, so the extra state's share is left out.
            let real = class.iter().take_while(|&&state| (state as usize) < states).count();
            let total = sum::of(&weights[..real]);
            error += 2.0 * share * own_error * sum::of(&weights) / total;
            class.iter().zip(&weights).for_each(|(&state, weight)| {
                (values[state as usize], positive[state as usize]) = (share * (weight / total), true)
            });
        }
        values.truncate(states);
        positive.truncate(states);
        Weights::checked(values, positive, error)
    }
}

/// The probability of ending in each closed class, from the chain's last state.
fn absorption(chain: &Bellman, classes: &[Vec<u32>], watch: Watch) -> Result<(Vec<f64>, f64)> {
    let mut class_of = vec![NONE; chain.state_count()];
    classes.iter().enumerate().for_each(|(class, members)| {
        members.iter().for_each(|&state| class_of[state as usize] = class as u32)
    });
    let reached = reachable(chain, (1..=class_of.len()).map(|count| count == class_of.len()).collect());
    let transient: Vec<u32> = (0..class_of.len() as u32)
        .filter(|&state| reached[state as usize] && class_of[state as usize] == NONE)
        .collect();
    let place = places(class_of.len(), &transient);
    let locate =
        |state: usize| if place[state] == NONE { Place::Outside(0.0) } else { Place::Inside(place[state]) };
    let mut linear = Linear::new(
        Reduction::of_states(chain, &transient, Loops::Keep, locate, |_| true).bellman,
        None,
        watch,
    );
    let (entering, mut visits): (Vec<f64>, _) =
        ((1..=transient.len()).map(|count| f64::from(count == transient.len())).collect(), Vec::new());
    linear.solve(
        Side::Weights,
        &entering,
        &mut visits,
        Accuracy { share: 1e-13, units: Units::Own(&vec![true; transient.len()]) },
    )?;
    let mut shares = vec![0.0; classes.len()];
    for (&state, visits) in transient.iter().zip(&visits) {
        chain
            .successors(state as usize)
            .filter(|&(next, _)| class_of[next] != NONE)
            .for_each(|(next, p)| shares[class_of[next] as usize] += visits * p);
    }
    let total = sum::of(&shares);
    Ok((shares.iter().map(|share| share / total).collect(), 2.0 * linear.weights_error(&entering, &visits)?))
}

/// Invariant weights of an irreducible chain, and their total error as a share of their sum.
fn invariant(chain: &Bellman, watch: Watch) -> Result<(Vec<f64>, f64)> {
    let states = chain.state_count();
    if states > FEW_STATES
        && let Some(found) = by_powers(chain, watch)?
    {
        return Ok(found);
    }
    match visits_per_cycle(chain, anchor::guess(chain).0, watch) {
        Err(Error::Overflow) => visits_per_cycle(chain, anchor::find(chain, watch)?, watch),
        found => found,
    }
}

/// The visits to each state between two visits to `anchor`, and their error.
fn visits_per_cycle(chain: &Bellman, anchor: usize, watch: Watch) -> Result<(Vec<f64>, f64)> {
    let states = chain.state_count();
    let all: Vec<u32> = (0..states as u32).collect();
    let cut = |state| if state == anchor { Place::Outside(0.0) } else { Place::Inside(state as u32) };
    let mut linear =
        Linear::new(Reduction::of_states(chain, &all, Loops::Keep, cut, |_| true).bellman, None, watch);
    linear.give_up_sweeps()?;
    let (entering, positive): (Vec<f64>, _) =
        ((0..states).map(|state| f64::from(state == anchor)).collect(), vec![true; states]);
    loop {
        let mut visits = Vec::new();
        linear.solve(
            Side::Weights,
            &entering,
            &mut visits,
            Accuracy { share: 1e-14, units: Units::Own(&positive) },
        )?;
        let error = linear.weights_error(&entering, &visits)?;
        if error <= Weights::TOLERANCE / 4.0 || !linear.factor()? {
            return Ok((visits, error));
        }
    }
}

/// Power iteration, if the chain mixes quickly.
///
/// A nearly decomposable chain looks converged long before it is. So the chain must first be seen to flatten a
/// random function, which a slow mode would keep uneven; that also measures the rate behind the error estimate.
fn by_powers(chain: &Bellman, watch: Watch) -> Result<Option<(Vec<f64>, f64)>> {
    let (states, mut random) = (chain.state_count(), rand_pcg::Pcg64::seed_from_u64(0));
    let (mut x, mut next): (Vec<f64>, _) =
        ((0..states).map(|_| random.random()).collect(), vec![0.0; states]);
    let mut spreads = vec![1.0];
    while spreads[spreads.len() - 1] > 1e-5 / (states as f64).sqrt() {
        watch.tick("finding the stationary distribution")?;
        chain.rows().multiply(&x, &mut next);
        std::mem::swap(&mut x, &mut next);
        let (low, high) = sum::range(&x);
        spreads.push(high - low);
        if spreads.len().checked_sub(41).is_some_and(|earlier| high - low > spreads[earlier] / 2.0) {
            return Ok(None);
        }
    }
    let (back, halving) = (chain.rows().transposed(), spreads.len() as f64);
    x.fill(1.0);
    for _ in 0..200 + 10 * spreads.len() {
        watch.tick("finding the stationary distribution")?;
        back.multiply(&x, &mut next);
        std::mem::swap(&mut x, &mut next);
        let change = x
            .iter()
            .zip(&next)
            .fold(0.0, |change, (new, old)| sum::greater((new - old).abs() / new.max(1e-290), change));
        if change <= 1e-11 {
            return Ok(Some((x, halving * (change + chain.slack() + back.rounding()))));
        }
    }
    Ok(None)
}
