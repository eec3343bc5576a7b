//! The long-run reward per step, for periodic and multichain models too.
//!
//! Each maximal end component has one best gain. What remains is a total-reward problem: where to settle, with
//! that gain as the prize. Terminating earns 0 from then on.

use std::ops::Deref;

use mdp_core::engine::graph;
use mdp_core::engine::{Bellman, sum};
use mdp_core::{Error, Policy, Result, Sense, Task, Tolerance, Values};

use crate::anchor;
use crate::component::Goal;
use crate::gain::Cutter;
use crate::quotient::Quotient;
use crate::reduction::{Loops, Place, Reduction};
use crate::total::{self, Endless};
use crate::{Solver, topological};

/// The gain of each state, and a policy that attains it. It dereferences to the gains' [`Values`].
#[derive(Clone, Debug)]
pub struct Average {
    gain: Values,
    policy: Policy,
    task: Task,
}

impl Average {
    /// The policy: the one that was evaluated, or an optimal one.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }
}

impl Deref for Average {
    type Target = Values;

    fn deref(&self) -> &Values {
        &self.gain
    }
}

impl Solver<'_> {
    /// The best long-run reward per step from each state. The task's γ must be 0 or 1 everywhere.
    pub fn solve_average(&self, task: &Task) -> Result<Average> {
        task.check_undiscounted()?;
        let (bellman, goal) = (Bellman::of(task).oriented(self.sense), self.goal(task, Tolerance::VALUES)?);
        let gains = Gains::of(&bellman, goal)?;
        let positions = gains
            .choice
            .iter()
            .enumerate()
            .map(|(state, pair)| pair - bellman.pairs_before(state) as u32)
            .collect();
        let policy = Policy::from_positions(task.dynamics().actions(), positions)?;
        Ok(Average { gain: gains.into_values(self.sense, goal)?, policy, task: task.clone() })
    }

    /// A policy's long-run reward per step from each state.
    pub fn evaluate_average(&self, task: &Task, policy: &Policy) -> Result<Average> {
        task.check_undiscounted()?;
        policy.check_fits(task.dynamics())?;
        let goal = self.goal(task, Tolerance::VALUES)?;
        let gain = Gains::of(&Bellman::of(task).under(policy), goal)?.into_values(Sense::Maximize, goal)?;
        Ok(Average { gain, policy: policy.clone(), task: task.clone() })
    }

    /// The bias of an answer's policy: the total by which its rewards exceed its gain, h = r − g + P h, with a
    /// long-run mean of zero. Its error bound is its own, and within 1e-6 of the largest bias or reward.
    pub fn bias(&self, average: &Average) -> Result<Values> {
        let (task, bellman) = (&average.task, Bellman::of(&average.task));
        let chain = bellman.under(&average.policy);
        let goal = Goal::new(Tolerance::OfLargest(1e-9), task.largest_reward(), self.method, self.watch);
        // The error of the gain is earned at every step until an anchor, which can take very many.
        let gain_within = |share| {
            let goal = Goal { tolerance: Tolerance::OfLargest(share), ..goal };
            Gains::of(&chain, goal).map(|gains| (gains.values, gains.errors))
        };
        let (gain, errors) = if average.error_bound() <= 1e-12 * task.largest_reward() {
            (average.values().to_vec(), vec![average.error_bound(); chain.state_count()])
        } else {
            gain_within(1e-9)?
        };
        match bias(&chain, (gain, errors), goal) {
            Err(Error::NotCertified { .. }) => bias(&chain, gain_within(1e-14)?, goal),
            found => found,
        }
    }
}

fn bias(chain: &Bellman, (gains, gain_errors): (Vec<f64>, Vec<f64>), goal: Goal) -> Result<Values> {
    let states: Vec<u32> = (0..chain.state_count() as u32).collect();
    let ends = graph::end_components(chain, |_, _| true);
    let (mut cutter, mut is_anchor) = (Cutter::new(chain, &ends), vec![false; states.len()]);
    for members in ends.groups.iter() {
        is_anchor[members[anchor::find(&cutter.cut(members).bellman, goal.watch)?] as usize] = true;
    }
    let excess = |state: usize| {
        let (reward, gain) = (chain.rewards()[state], gains[state]);
        (reward - gain, chain.reward_error(state) + chain.slack() * reward.abs() + gain_errors[state])
    };
    let (rewards, errors) = (0..states.len()).map(excess).unzip();
    let centred = chain.view().with_rewards(rewards, errors);
    let cut = |state: usize| if is_anchor[state] { Place::Outside(0.0) } else { Place::Inside(state as u32) };
    let until_anchor = Reduction::of_states(&centred, &states, Loops::Keep, cut, |_| true).bellman;
    let relative = topological::solve(&until_anchor, goal)?;

    let largest = sum::largest(relative.values()).max(goal.largest_reward);
    let offsets = Gains::of(
        &chain.view().with_rewards(relative.values().to_vec(), Vec::new()),
        Goal { tolerance: Tolerance::OfLargest(1e-7), largest_reward: largest, ..goal },
    )?;
    let values =
        relative.values().iter().zip(&offsets.values).map(|(value, offset)| value - offset).collect();
    let error = 2.0 * relative.error_bound() + sum::largest(&offsets.errors) + 2.0 * f64::EPSILON * largest;
    Values::within(Tolerance::OfLargest(1e-6), goal.largest_reward, values, vec![error])
}

struct Gains {
    values: Vec<f64>,
    errors: Vec<f64>,
    choice: Vec<u32>,
}

impl Gains {
    fn of(bellman: &Bellman, goal: Goal) -> Result<Self> {
        let ends = graph::end_components(bellman, |_, _| true);
        let mut cutter = Cutter::new(bellman, &ends);
        // Aiming well inside the tolerance keeps exact ties between components from being decided by the error.
        let within = |share: f64| {
            move |low: f64, high: f64| {
                high - low <= share * goal.tolerance.allowed(low, low.abs().max(high.abs()))
            }
        };
        let gains = ends
            .groups
            .iter()
            .map(|members| cutter.gain(members, within(1e-3), within(0.25), goal))
            .collect::<Result<Vec<_>>>()?;
        let doubt = gains
            .iter()
            .map(|gain| (gain.high - gain.low) / 2.0 + f64::EPSILON * gain.high.abs().max(gain.low.abs()))
            .fold(0.0, f64::max);
        if !doubt.is_finite() {
            return Err(Error::Overflow);
        }
        let unrewarded = bellman.view().with_rewards(vec![0.0; bellman.pair_count()], Vec::new());
        let quotient =
            Quotient::new(&unrewarded, &ends, |group| Some(gains[group].low.midpoint(gains[group].high)));
        let outer = Goal { tolerance: goal.tolerance.times(0.5), ..goal };
        let (found, stays) = quotient.solve(|merged| total::solve(merged, Endless::Earns, outer))?;
        let mut choice: Vec<u32> = found
            .positions(bellman)
            .iter()
            .enumerate()
            .map(|(state, position)| position + bellman.pairs_before(state) as u32)
            .collect();
        for ((members, gain), _) in ends.groups.iter().zip(&gains).zip(stays).filter(|(_, stays)| *stays) {
            for (&state, &pair) in members.iter().zip(&gain.choice) {
                // A way out that ties with staying is as good, and was listed first.
                if ends.inside[choice[state as usize] as usize] || pair < choice[state as usize] {
                    choice[state as usize] = pair;
                }
            }
        }
        Ok(Self {
            values: found.values().to_vec(),
            errors: (0..choice.len()).map(|state| found.error(state) + doubt).collect(),
            choice,
        })
    }

    fn into_values(self, sense: Sense, goal: Goal) -> Result<Values> {
        let values = self.values.iter().map(|&gain| sense.orient(gain) + 0.0).collect();
        Values::within(goal.tolerance, goal.largest_reward, values, self.errors)
    }
}
