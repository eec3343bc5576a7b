//! Finding values with a small residual. Nothing here is trusted: a fault can cost time, but not correctness.
//!
//! The search is inexact policy iteration. It starts with the cheapest way to evaluate a policy, and moves to the
//! next when it sees that one converge slowly.

mod doubling;
pub(crate) mod krylov;
mod order;
mod progress;
mod runs;
pub(crate) mod sweeps;
mod triangles;

use std::borrow::Cow;

use mdp_core::engine::graph::{self, Predecessors};
use mdp_core::engine::{Bellman, sum};
use mdp_core::{Result, Tolerance, Watch};

use self::progress::Progress;
use crate::Method;
use crate::certificate::Residual;
use crate::component::Goal;
use crate::elimination::{Factors, Ordering};
use crate::reduction::{Loops, Place, Reduction, places};

/// The residual to reach.
#[derive(Clone, Copy)]
pub(crate) struct Aim<'a> {
    pub(crate) absolute: f64,
    /// A share of the largest |value|, if that allows more.
    pub(crate) of_largest: f64,
    pub(crate) unit: Unit<'a>,
}

/// What each state's residual is measured in.
#[derive(Clone, Copy)]
pub(crate) enum Unit<'a> {
    One,
    /// Its own value.
    Value,
    Given(&'a [f64]),
}

impl<'a> Aim<'a> {
    pub(crate) fn target(&self, values: &[f64]) -> f64 {
        if self.of_largest == 0.0 {
            self.absolute
        } else {
            self.absolute.max(self.of_largest * sum::largest(values))
        }
    }

    fn units(&self, values: &[f64]) -> Option<Cow<'a, [f64]>> {
        match self.unit {
            Unit::One => None,
            Unit::Value => Some(magnitudes(values).into()),
            Unit::Given(units) => Some(units.into()),
        }
    }

    fn measure<'b>(&self, bellman: &'b Bellman, values: Vec<f64>) -> Result<Residual<'b>> {
        let (units, target) = (self.units(&values), self.target(&values));
        Residual::of(bellman, values, units.as_deref(), target / 4.0)
    }
}

/// |v|, kept clear of underflow.
pub(crate) fn magnitudes(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| value.abs().max(Tolerance::FLOOR / 1e6)).collect()
}

/// How a policy is evaluated.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Evaluation {
    /// By one backup, which makes the search value iteration.
    Backup,
    Sweeps,
    Krylov,
    Elimination,
}

/// A search, which remembers what it has learned about one pattern of transitions.
pub(crate) struct Search<'a> {
    evaluation: Option<Evaluation>,
    /// The states in an order that values flow along, once that has proved necessary.
    order: Option<Vec<u32>>,
    /// Whether the states' own numbering is such an order.
    in_order: bool,
    /// Whether only the rewards change from run to run, and the operator in order that can then be kept.
    fixed_weights: bool,
    ordered: Option<Reduction>,
    workspace: krylov::Workspace,
    /// Whether to give up instead of looking for such an order.
    impatient: bool,
    /// Whether elimination has been found to take too long.
    too_dense: bool,
    mixes_slowly: bool,
    always_ends: bool,
    /// Whether the values sought are the answer, so that their bound is worth reporting.
    pub(crate) reporting: bool,
    method: Method,
    watch: Watch<'a>,
}

enum Ending<'b> {
    Finished(Residual<'b>),
    NeedsOrder,
}

/// Up to this many states, elimination is quicker than any iteration.
pub(crate) const FEW_STATES: usize = 40;

impl<'a> Search<'a> {
    pub(crate) fn new(goal: Goal<'a>) -> Self {
        let Goal { method, watch, mixes_slowly, in_order, always_ends, .. } = goal;
        Self {
            evaluation: None,
            order: None,
            reporting: false,
            always_ends,
            in_order,
            fixed_weights: false,
            ordered: None,
            workspace: krylov::Workspace::default(),
            impatient: false,
            too_dense: false,
            mixes_slowly,
            method,
            watch,
        }
    }

    pub(crate) fn with_fixed_weights(goal: Goal<'a>) -> Self {
        Self { fixed_weights: true, ..Self::new(goal) }
    }

    pub(crate) fn impatient(goal: Goal<'a>) -> Self {
        Self { impatient: true, ..Self::new(goal) }
    }

    /// Improves `start` until the aim is met or progress ends. Only an impatient search gives nothing.
    pub(crate) fn run<'b>(
        &mut self,
        bellman: &'b Bellman,
        start: Option<Vec<f64>>,
        aim: Aim,
    ) -> Result<Option<Residual<'b>>> {
        let states = bellman.state_count();
        let evaluation = *self.evaluation.get_or_insert(match self.method {
            Method::ValueIteration => Evaluation::Backup,
            Method::Automatic if (12..=FEW_STATES).contains(&states) && self.impatient => Evaluation::Sweeps,
            _ if states <= FEW_STATES => Evaluation::Elimination,
            Method::PolicyIteration => Evaluation::Krylov,
            Method::Automatic if self.in_order => Evaluation::Krylov,
            Method::Automatic => Evaluation::Sweeps,
        });
        let skip_sweeps =
            evaluation == Evaluation::Sweeps && (self.mixes_slowly || matches!(aim.unit, Unit::Value));
        let mut start = start;
        if self.order.is_none() {
            if !skip_sweeps
                && let Ending::Finished(found) =
                    self.improve(bellman, start.clone().unwrap_or_else(|| vec![0.0; states]), aim)?
            {
                return Ok(Some(found));
            }
            if self.impatient {
                return Ok(None);
            }
            let (order, estimates) = order::by_estimated_value(bellman);
            (self.order, self.evaluation) = (Some(order), Some(Evaluation::Krylov));
            start = start.or(Some(estimates));
        }
        let order = self.order.clone().unwrap_or_default();
        let place = places(states, &order);
        let permuted =
            |values: &[f64], by: &[u32]| by.iter().map(|&state| values[state as usize]).collect::<Vec<f64>>();
        let loops = if self.fixed_weights { Loops::Keep } else { Loops::DivideOut };
        let ordered = match self.ordered.take() {
            Some(kept) => kept.with_rewards_of(bellman),
            None => {
                Reduction::of_states(bellman, &order, loops, |state| Place::Inside(place[state]), |_| true)
            }
        };
        let units = if let Unit::Given(units) = aim.unit { Some(permuted(units, &order)) } else { None };
        let inner_aim = Aim { unit: units.as_deref().map_or(aim.unit, Unit::Given), ..aim };
        let start = start.map_or_else(|| vec![0.0; states], |start| permuted(&start, &order));
        let Ending::Finished(found) = self.improve(&ordered.bellman, start, inner_aim)? else {
            return Ok(None);
        };
        let values = permuted(found.values(), &place);
        self.ordered = self.fixed_weights.then_some(ordered);
        aim.measure(bellman, values).map(Some)
    }

    fn improve<'b>(&mut self, bellman: &'b Bellman, mut values: Vec<f64>, aim: Aim) -> Result<Ending<'b>> {
        let (may_be_endless, mut predecessors) =
            (!self.always_ends && !bellman.is_chain() && bellman.leak_range().0 == 0.0, None);
        // Values that are measured against themselves all have the rewards' sign, which an inexact step may overshoot.
        let sign =
            matches!(aim.unit, Unit::Value).then(|| if bellman.reward_signs().negative { -1.0 } else { 1.0 });
        let deterministic = bellman.rows().longest() <= 1;
        let (mut progress, mut last_choice, mut copied) = (Progress::default(), Vec::new(), None);
        let mut was_eliminated = false;
        let ordered = self.order.is_some() || (self.in_order && bellman.state_count() > FEW_STATES);
        loop {
            self.watch.tick("iterating")?;
            if ordered && (self.in_order || !bellman.is_chain()) && progress.unsettled() {
                order::gauss_seidel(
                    bellman,
                    &mut values,
                    aim,
                    if self.in_order && progress.rounds == 0 { 3 } else { 1 },
                );
            }
            let residual = aim.measure(bellman, values)?;
            let (target, observed) = (aim.target(residual.values()), residual.observed());
            // A bound on the noise of the largest value would swamp the states with tiny units, and these values are only
            // a candidate for the certificate to check.
            let noise = if let Unit::Given(_) = aim.unit { 1e-12 } else { residual.proven() - observed };
            if let Some(bound) = residual.bound_by_leak().filter(|_| self.reporting) {
                self.watch.bound("iterating", bound)?;
            }
            let changed = residual.choice().iter().zip(&last_choice).filter(|(new, old)| new != old).count();
            let changed = if last_choice.is_empty() && !bellman.is_chain() {
                1.0
            } else {
                changed as f64 / bellman.state_count() as f64
            };
            let evaluation = self.evaluation.unwrap_or(Evaluation::Backup);
            // Few states are solved as far as doubles allow, as they would be by elimination.
            let is_small = evaluation == Evaluation::Sweeps && bellman.state_count() <= FEW_STATES;
            let target = if is_small { target.min(2.0 * noise) } else { target };
            progress.record(observed, if observed > 1e3 * noise { changed } else { 0.0 });
            if observed + noise <= target || observed <= noise / 8.0 {
                return Ok(Ending::Finished(residual));
            }
            // Eliminating the same policy again would give the same values.
            if was_eliminated && changed == 0.0 {
                return Ok(Ending::Finished(residual));
            }
            let stalled = match evaluation {
                Evaluation::Backup => progress.rounds * (bellman.entry_count() + 100) > 20_000_000_000,
                _ => progress.idle >= 3 || progress.rounds > 1000 + bellman.state_count(),
            };
            let unordered =
                !ordered && self.method == Method::Automatic && bellman.state_count() > FEW_STATES;
            if stalled && observed <= 32.0 * noise {
                return Ok(Ending::Finished(residual));
            } else if unordered
                && (stalled || progress.rounds > 30 || (deterministic && progress.is_creeping()))
            {
                return Ok(Ending::NeedsOrder);
            } else if stalled
                && evaluation != Evaluation::Elimination
                && evaluation != Evaluation::Backup
                && !self.too_dense
            {
                (self.evaluation, progress) = (Some(Evaluation::Elimination), Progress::default());
            } else if stalled {
                return Ok(Ending::Finished(residual));
            }

            let mut units = aim.units(residual.values());
            let (mut steps, mut choice);
            (values, steps, choice) = residual.into_parts();
            last_choice.clone_from(&choice);
            if may_be_endless && matches!(evaluation, Evaluation::Krylov | Evaluation::Elimination) {
                for state in make_end(bellman, &mut predecessors, &mut choice) {
                    steps[state] = bellman.action_value(choice[state] as usize, |next| (values[next], 0.0)).0
                        - values[state];
                }
            }
            let needed = (target - noise).max(noise / 4.0) / 3.0 / observed;
            let mut reduction = match self.method {
                // An exact evaluation takes only a few more steps there, and lets no tie flicker.
                _ if self.in_order => noise / 16.0 / observed,
                Method::PolicyIteration => needed.min(0.3),
                _ => progress.forcing(changed).max(needed).min(0.3),
            };
            // Values are no measure of their own errors until they are roughly right.
            if sign.is_some() && observed > 0.5 && sum::largest(&steps) > 1e-6 * sum::largest(&values) {
                (units, reduction) = (None, reduction.min(1e-3));
            }
            let policy =
                Correction { bellman, choice: &choice, steps: &steps, units: units.as_deref(), reduction };
            was_eliminated = false;
            match self.evaluation.unwrap_or(evaluation) {
                Evaluation::Backup => values.iter_mut().zip(&steps).for_each(|(value, step)| *value += step),
                Evaluation::Sweeps if deterministic && doubling::correct(&policy, &mut values) => {}
                Evaluation::Sweeps if sweeps::correct(&policy, &mut copied, &mut values, self.watch)? => {}
                Evaluation::Sweeps if bellman.state_count() <= FEW_STATES => {
                    self.evaluation = Some(Evaluation::Elimination)
                }
                // With many actions, finding an order costs far more than evaluating without one.
                Evaluation::Sweeps if bellman.pair_count() < 16 * bellman.state_count() => {
                    return Ok(Ending::NeedsOrder);
                }
                Evaluation::Sweeps | Evaluation::Krylov => {
                    self.evaluation = Some(Evaluation::Krylov);
                    if !(ordered && runs::correct(&policy, &mut self.workspace, &mut values, self.watch)?) {
                        self.workspace.correct(&policy, &mut values, self.watch)?;
                    }
                }
                Evaluation::Elimination => match eliminate(
                    bellman,
                    &choice,
                    |state| bellman.rewards()[choice[state] as usize],
                    self.watch,
                )? {
                    Some(exact) => (values, was_eliminated) = (exact, true),
                    None => (self.evaluation, self.too_dense) = (Some(Evaluation::Krylov), true),
                },
            }
            if let Some(sign) = sign {
                values.iter_mut().for_each(|value| *value = sign * sum::greater(sign * *value, 0.0));
            }
        }
    }
}

/// The correction e = steps + W e under a policy, wanted to within `reduction` of the steps.
pub(crate) struct Correction<'a> {
    pub(crate) bellman: &'a Bellman<'a>,
    pub(crate) choice: &'a [u32],
    pub(crate) steps: &'a [f64],
    pub(crate) units: Option<&'a [f64]>,
    pub(crate) reduction: f64,
}

/// Solves x = b + W x under a policy, unless that takes too long.
fn eliminate(
    bellman: &Bellman,
    choice: &[u32],
    b: impl Fn(usize) -> f64,
    watch: Watch,
) -> Result<Option<Vec<f64>>> {
    let Some(order) = Ordering::of(bellman, choice) else { return Ok(None) };
    let factors = Factors::in_doubles(bellman, choice, order, watch)?;
    Ok(factors.map(|factors| factors.solve(b).0))
}

/// Changes a policy where it would never end, and returns the states changed.
pub(crate) fn make_end(
    bellman: &Bellman,
    predecessors: &mut Option<Predecessors>,
    choice: &mut [u32],
) -> Vec<usize> {
    let mut ends = vec![false; choice.len()];
    let mut open: Vec<usize> = (0..choice.len()).collect();
    // In a good order a few passes settle nearly every policy, without the reversed graph.
    for _ in 0..4 {
        open.retain(|&state| {
            let pair = choice[state] as usize;
            ends[state] = bellman.leak(pair) > 0.0 || bellman.successors(pair).any(|(next, _)| ends[next]);
            !ends[state]
        });
    }
    if !open.is_empty() {
        let before = choice.to_vec();
        let predecessors = predecessors.get_or_insert_with(|| Predecessors::of(bellman));
        graph::steer(bellman, predecessors, choice, ends, |_| true, |pair| bellman.leak(pair) > 0.0);
        open.retain(|&state| choice[state] != before[state]);
    }
    open
}
