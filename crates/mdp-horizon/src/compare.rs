//! What a policy is promised by a learned model, against what it earns in the true one.

use mdp_core::engine::{Bellman, sum};
use mdp_core::{Bounded, Distribution, Error, Result, Schedule, Sense, Task};

use crate::induction::Induction;
use crate::{Horizon, Keep, MAX_TABLE};

/// One pair's part in the gap between the two returns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PairGap {
    /// The state.
    pub state: usize,
    /// The action, or nothing for the part that comes from the models offering different actions there.
    pub action: Option<usize>,
    /// Its part of the true return less the learned one.
    pub gap: f64,
    /// How many times the learned model expects it to be taken.
    pub visits: f64,
    /// The error of its mean reward.
    pub reward_error: f64,
    /// The total variation between its outcomes (s′, γ) in the two models.
    pub total_variation: f64,
}

/// A policy in two models.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// What it earns in the true model.
    pub return_true: Bounded,
    /// What the learned model says that it earns.
    pub return_learned: Bounded,
    /// The best return in the true model.
    pub return_optimal: Bounded,
    /// ε_r, the largest error of a mean reward among the pairs that the policy reaches in either model.
    pub epsilon_reward: f64,
    /// ε_p, the largest total variation among them. A pair that one model lacks has 1.
    pub epsilon_transition: f64,
    /// H ε_r + H (H − 1) / 2 · ε_p · ρ, where ρ is the range of the true mean rewards and 0.
    pub simulation_bound: f64,
    /// The same bound with each pair's own errors, weighted by its occupancy in the learned model.
    pub weighted_bound: f64,
    /// The distance from the worst return of any policy in either model to the best. A larger bound says nothing.
    pub return_span: f64,
    /// The true return less the learned one, split exactly by stage.
    pub gap_by_stage: Vec<f64>,
    /// The same, split by pair, the largest in magnitude first.
    pub gap_by_pair: Vec<PairGap>,
    /// The policy as it is followed in the learned model.
    pub policy: Schedule,
}

impl Comparison {
    /// Whether the learned model overrates the policy, and the policy is truly not the best.
    pub fn is_overrated_and_suboptimal(&self) -> bool {
        let above = |other: Bounded| {
            other.value - self.return_true.value > other.error_bound + self.return_true.error_bound
        };
        above(self.return_learned) && above(self.return_optimal)
    }
}

/// The outcomes (s′, γ) of a pair, in order, with all those of γ = 0 as one.
fn outcomes(task: &Task, state: usize, pair: usize, sign: f64) -> impl Iterator<Item = ((usize, u64), f64)> {
    task.dynamics().transitions_of(state, pair).map(move |t| {
        (if task.gamma(t) == 0.0 { (0, 0) } else { (t.next, task.gamma(t).to_bits()) }, sign * t.probability)
    })
}

/// Both models, with each pair's mean reward.
struct Models<'a> {
    tasks: [&'a Task; 2],
    operators: [Bellman<'a>; 2],
}

const TRUE: usize = 0;
const LEARNED: usize = 1;

impl Models<'_> {
    /// The pair in a model, and its row in that model's operator.
    fn find(&self, model: usize, state: usize, action: usize) -> Option<(usize, usize)> {
        let actions = self.tasks[model].dynamics().actions();
        actions
            .find(state, action)
            .map(|pair| (pair, self.operators[model].pairs_before(state) + pair - actions.pairs(state).start))
    }

    /// A pair's reward error and total variation.
    fn errors(&self, state: usize, action: usize) -> (f64, f64) {
        let found = [TRUE, LEARNED].map(|model| self.find(model, state, action));
        let reward = |model: usize| found[model].map_or(0.0, |(_, row)| self.operators[model].rewards()[row]);
        let variation = found[TRUE].zip(found[LEARNED]).map_or(1.0, |((real, _), (learned, _))| {
            let mut both: Vec<_> = outcomes(self.tasks[TRUE], state, real, 1.0)
                .chain(outcomes(self.tasks[LEARNED], state, learned, -1.0))
                .collect();
            both.sort_by_key(|outcome| outcome.0);
            both.chunk_by(|a, b| a.0 == b.0)
                .map(|same| same.iter().map(|outcome| outcome.1).sum::<f64>().abs())
                .sum::<f64>()
                / 2.0
        });
        ((reward(TRUE) - reward(LEARNED)).abs(), variation.min(1.0))
    }

    fn action_value(&self, model: usize, row: usize, v: &[f64]) -> f64 {
        self.operators[model].rewards()[row] + self.operators[model].rows().dot(row, v)
    }
}

impl Horizon<'_> {
    /// Compares a policy in this model, taken as true, and in a learned one with the same indices for states and
    /// actions. Without a policy it takes the learned model's best. Where the policy has no action that a model
    /// knows, it takes that model's first.
    pub fn compare(
        &self,
        learned: &Task,
        policy: Option<&Schedule>,
        start: &Distribution,
    ) -> Result<Comparison> {
        let (states, steps) = (self.task.dynamics().state_count(), self.steps);
        self.check_plain()?;
        Error::unless_length("the learned model's list of states", learned.dynamics().state_count(), states)?;
        Error::unless_within(
            "cells in the table of steps × states",
            steps.saturating_mul(states.max(8)),
            MAX_TABLE / 2,
        )?;
        Error::unless_fraction(
            "a discount in a comparison",
            self.task.largest_gamma().max(learned.largest_gamma()),
        )?;
        let horizons = [self.clone(), self.over(learned)];
        let policy = policy
            .cloned()
            .map_or_else(|| horizons[LEARNED].plan().map(|plan| plan.schedule().clone()), Ok)?;
        let policies = [
            policy.transferred(self.task.dynamics().actions())?,
            policy.transferred(learned.dynamics().actions())?,
        ];
        policies[TRUE].check_covers(steps)?;
        let (evaluation, _, later) = Induction::run(self, Some(&policies[TRUE]), Keep::Everything)?;
        let zeros = vec![0.0; states];
        let values_at = |stage: usize| {
            stage.checked_sub(1).map_or(evaluation.values(), |stage| later.get(stage).unwrap_or(&zeros))
        };

        let models =
            Models { tasks: [self.task, learned], operators: [Bellman::of(self.task), Bellman::of(learned)] };
        let (low, high) = sum::range(models.operators[TRUE].rewards());
        let reward_range = high.max(0.0) - low.min(0.0);
        let mut gaps =
            indexmap::IndexMap::<(usize, Option<usize>), PairGap, foldhash::fast::RandomState>::default();
        let blank = |state, action: Option<usize>| {
            let (reward_error, total_variation) =
                action.map_or((0.0, 0.0), |action| models.errors(state, action));
            PairGap { state, action, gap: 0.0, visits: 0.0, reward_error, total_variation }
        };
        let (mut gap_by_stage, mut weighted_bound) = (vec![0.0; steps], 0.0);
        let return_learned = horizons[LEARNED].rollout(&policies[LEARNED], start, |d| {
            let (now, next, remaining) =
                (values_at(d.stage), values_at(d.stage + 1), (steps - d.stage - 1) as f64);
            for state in (0..states).filter(|&state| d.states[state] > 0.0) {
                let mut unexplained = now[state];
                for (pair, share) in d.policy.choices(state) {
                    let (action, weight) = (d.policy.actions().action(pair), d.discounted[state] * share);
                    let entry =
                        gaps.entry((state, Some(action))).or_insert_with(|| blank(state, Some(action)));
                    let value_in = |model| {
                        models
                            .find(model, state, action)
                            .map(|(_, row)| models.action_value(model, row, next))
                    };
                    let real = value_in(TRUE).unwrap_or_else(|| {
                        models.action_value(TRUE, models.operators[TRUE].pairs_before(state), next)
                    });
                    let gap = weight * (real - value_in(LEARNED).unwrap_or(0.0));
                    (entry.gap, entry.visits, unexplained) =
                        (entry.gap + gap, entry.visits + d.states[state] * share, unexplained - share * real);
                    gap_by_stage[d.stage] += gap;
                    weighted_bound += (weight
                        * (entry.reward_error + remaining * reward_range * entry.total_variation))
                        .max(gap.abs());
                }
                if unexplained.abs() > 4.0 * evaluation.worst_error {
                    let gap = d.discounted[state] * unexplained;
                    gaps.entry((state, None)).or_insert_with(|| blank(state, None)).gap += gap;
                    (gap_by_stage[d.stage], weighted_bound) =
                        (gap_by_stage[d.stage] + gap, weighted_bound + gap.abs());
                }
            }
        })?;
        self.rollout(&policies[TRUE], start, |d| {
            for (state, (pair, _)) in (0..states)
                .filter(|&state| d.states[state] > 0.0)
                .flat_map(|state| d.policy.choices(state).map(move |choice| (state, choice)))
            {
                let action = Some(d.policy.actions().action(pair));
                gaps.entry((state, action)).or_insert_with(|| blank(state, action));
            }
        })?;

        let extreme = |model: usize, sense| {
            horizons[model].clone().sense(sense).plan_keeping(Keep::FirstStage)?.expected(start)
        };
        let return_optimal = extreme(TRUE, Sense::Maximize)?;
        let worst = extreme(TRUE, Sense::Minimize)?.value.min(extreme(LEARNED, Sense::Minimize)?.value);
        let mut gap_by_pair: Vec<PairGap> = gaps.into_values().collect();
        gap_by_pair.sort_by(|a, b| b.gap.abs().total_cmp(&a.gap.abs()));
        let largest = |error: fn(&PairGap) -> f64| gap_by_pair.iter().map(error).fold(0.0, f64::max);
        let (epsilon_reward, epsilon_transition, steps) =
            (largest(|pair| pair.reward_error), largest(|pair| pair.total_variation), steps as f64);
        let [_, policy] = policies;
        Ok(Comparison {
            return_true: evaluation.expected(start)?,
            return_learned,
            return_optimal,
            epsilon_reward,
            epsilon_transition,
            simulation_bound: steps * epsilon_reward
                + steps * (steps - 1.0) / 2.0 * epsilon_transition * reward_range,
            weighted_bound,
            return_span: return_optimal.value.max(extreme(LEARNED, Sense::Maximize)?.value) - worst,
            gap_by_stage,
            gap_by_pair,
            policy,
        })
    }

    /// The chance that a policy takes a marked pair before the horizon. Discounts other than 0 play no part.
    pub fn chance_of_taking(
        &self,
        policy: impl Into<Schedule>,
        start: &Distribution,
        marked: impl Fn(usize) -> bool,
    ) -> Result<f64> {
        self.check_plain()?;
        Ok(self
            .over(&self.task.undiscounted().taking(marked)?)
            .evaluate(policy)?
            .expected(start)?
            .value
            .min(1.0))
    }
}
