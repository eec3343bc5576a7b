//! A better policy from a log, judged only on episodes that did not choose it.

use mdp_core::engine::{Bellman, first_at_least, sum};
use mdp_core::{Distribution, Error, Policy, Result, Schedule, Watch};
use rayon::prelude::*;

use super::interval::mean_and_error;
use super::logged::{Fitted, Unseen};
use super::{Episodes, THIN};
use crate::{Horizon, MAX_TABLE};

/// How many times the episodes are split in two. Each half chooses a policy for the other to judge.
const SPLITS: u64 = 4;

/// How a plan is kept from trusting thin data.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Caution {
    /// A pair seen fewer times than this keeps the probability that it has in the log, and only the rest is moved to
    /// the best action (baseline bootstrapping; Laroche, Trichelair and Tachet des Combes, 2019).
    Bootstrap(f64),
    /// A pair seen n times loses this many standard deviations of the logged return, over √n, from its reward.
    Penalty(f64),
}

/// Finds a policy that is better than the behaviour in a log.
#[derive(Clone, Debug)]
#[must_use]
pub struct Improver<'a> {
    episodes: &'a Episodes,
    steps: usize,
    caution: Caution,
    start: Option<&'a Distribution>,
    seed: u64,
    watch: Watch<'a>,
}

/// A policy, and what can be believed of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Improvement {
    /// The policy, over the logged pairs. A state that the log never leaves has no action.
    pub policy: Schedule,
    /// Its return, as judged on episodes that did not choose it. Policies chosen from half of the log are judged, so
    /// this tends to be a little low.
    pub estimate: f64,
    /// A rough standard error of the estimate, from how far the two halves of each split disagree.
    pub standard_error: f64,
    /// What the model of the whole log predicts for it, which tends to be too high.
    pub in_sample: f64,
    /// The mean return of the logged episodes, or the behaviour's return in the log's model if they were cut off
    /// before the horizon or another start was given.
    pub logged_return: f64,
    /// Whether the held-out episodes showed a gain. If not, `policy` is the logged behaviour.
    pub improved: bool,
}

impl<'a> Improver<'a> {
    /// Plans `steps` steps from the episodes' first states, bootstrapping below [`THIN`].
    pub fn new(episodes: &'a Episodes, steps: usize) -> Self {
        Self {
            episodes,
            steps,
            caution: Caution::Bootstrap(THIN),
            start: None,
            seed: 0,
            watch: Watch::default(),
        }
    }

    /// Sets how thin data is treated.
    pub fn caution(self, caution: Caution) -> Self {
        Self { caution, ..self }
    }

    /// Judges from another start.
    pub fn start(self, start: &'a Distribution) -> Self {
        Self { start: Some(start), ..self }
    }

    /// Seeds the splitting of the episodes.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Reports progress to a hook, which can cancel.
    pub fn watch(self, watch: Watch<'a>) -> Self {
        Self { watch, ..self }
    }

    /// Chooses the policy and judges it.
    pub fn run(&self) -> Result<Improvement> {
        let (Caution::Bootstrap(value) | Caution::Penalty(value)) = self.caution;
        if !(0.0..=f64::MAX).contains(&value) {
            return Err(Error::Parameter {
                name: "the threshold or penalty",
                value,
                range: "finite and not negative",
            });
        } else if self.episodes.len() < 2 {
            return Err(Error::Malformed(
                "a policy is judged on episodes that did not choose it, so the log needs at least two",
            ));
        }
        let fit = |episodes: &Episodes| Fitted::new(&episodes.counts(), episodes.state_count());
        let whole = fit(self.episodes)?;
        Error::unless_within(
            "cells in the policy's table of steps × pairs",
            self.steps.saturating_mul(whole.counts.len().max(8)),
            MAX_TABLE / 4,
        )?;
        let start = self.start.map_or_else(|| self.episodes.start(), |start| Ok(start.clone()))?;
        let start = Distribution::new([start.probabilities(), &[0.0]].concat())?;
        let returns: Vec<f64> = self
            .episodes
            .iter()
            .map(|steps| steps.iter().take(self.steps).map(|step| step.reward).sum())
            .collect();
        let (mean_return, error) = mean_and_error(&returns);
        let spread = error * (returns.len() as f64).sqrt();

        let judge = |policy: &Schedule, judge: &Fitted| {
            let model = judge.over(whole.actions(), Unseen::LikeTheRest)?;
            let followed = policy.transferred_or(&whole.behavior()?.transferred(model.actions())?)?;
            Ok::<_, Error>(
                Horizon::new(&model.task, self.steps)
                    .watch(self.watch)
                    .evaluate(followed)?
                    .expected(&start)?
                    .value,
            )
        };
        let cross = |split: u64| {
            let [a, b] = self.episodes.halves(self.seed.wrapping_mul(SPLITS).wrapping_add(split));
            let (a, b) = (fit(&a)?, fit(&b)?);
            let one_way = |chooser: &Fitted, other| {
                Ok([
                    judge(&self.choose(chooser, 0.5, spread)?, other)?,
                    judge(&chooser.behavior()?.into(), other)?,
                ])
            };
            Ok([one_way(&a, &b)?, one_way(&b, &a)?])
        };
        let judged: Vec<[f64; 2]> =
            (0..SPLITS).into_par_iter().map(cross).collect::<Result<Vec<_>>>()?.concat();
        let [chosen, unchanged] =
            [0, 1].map(|which| judged.iter().map(|pair| pair[which]).sum::<f64>() / judged.len() as f64);

        let disagreement: f64 =
            judged.chunks(2).map(|halves| (halves[0][0] - halves[1][0]).powi(2) / 4.0).sum();

        let behavior: Schedule = whole.behavior()?.into();
        let observed = self.start.is_none() && !self.episodes.are_cut_off_before(self.steps);
        let logged_return = if observed { mean_return } else { judge(&behavior, &whole)? };
        let improved = chosen - unchanged.max(logged_return) > 1e-9 * chosen.abs();
        let policy = if improved { self.choose(&whole, 1.0, spread)? } else { behavior };
        let in_sample = judge(&policy, &whole)?;
        Ok(Improvement {
            policy: policy.transferred(&logged_actions(&whole)?)?,
            estimate: if improved { chosen } else { logged_return },
            standard_error: if improved { (disagreement / SPLITS as f64).sqrt() } else { error },
            in_sample,
            logged_return,
            improved,
        })
    }

    /// Backward induction with caution, in the model of a `part` of the log. The threshold shrinks with the part, so that
    /// its policy trusts about the same pairs as that of the whole.
    fn choose(&self, fitted: &Fitted, part: f64, spread: f64) -> Result<Schedule> {
        let (actions, behavior, bellman) =
            (fitted.actions(), fitted.behavior()?, Bellman::of(&fitted.learned.task));
        let (threshold, penalty) = match self.caution {
            Caution::Bootstrap(threshold) => (part * threshold, 0.0),
            Caution::Penalty(penalty) => (0.0, penalty * spread),
        };
        let (mut values, mut stages) = (vec![0.0; actions.state_count()], Vec::<Policy>::new());
        for _ in 0..self.steps {
            self.watch.tick("improving")?;
            let (mut q, mut shares, size) =
                (bellman.action_values(&values), vec![0.0; actions.pair_count()], sum::largest(&values));
            for state in (0..values.len()).filter(|&state| !actions.is_terminal(state)) {
                let (pairs, q) = (actions.pairs(state), &mut q[bellman.pairs(state)]);
                let (mut free, mut kept) = (0.0, 0.0);
                for (pair, q) in pairs.clone().zip(&mut *q) {
                    let (share, count) = (behavior.pair_probability(state, pair), fitted.counts[pair]);
                    if count < threshold {
                        (shares[pair], kept, *q) = (share, kept + share * *q, f64::MIN);
                    } else {
                        (free, *q) = (free + share, *q - penalty / count.max(1.0).sqrt());
                    }
                }
                let best = first_at_least(q, sum::greatest(q) - bellman.noise() * size);
                shares[pairs.start + best] += free;
                values[state] = kept + free * q[best];
            }
            let policy = Policy::from_probabilities(actions, shares)?;
            stages.push(stages.last().filter(|last| **last == policy).cloned().unwrap_or(policy));
        }
        stages.reverse();
        Ok(if stages.windows(2).all(|two| two[0].is_shared_with(&two[1])) {
            Schedule::Stationary(stages.swap_remove(0))
        } else {
            Schedule::Stages(stages)
        })
    }
}

/// The pairs that were seen, without the stand-ins of unexplored states.
fn logged_actions(fitted: &Fitted) -> Result<mdp_core::ActionSets> {
    let (mut first_pair, mut actions) = (vec![0], Vec::new());
    for state in 0..fitted.actions().state_count() {
        actions.extend(
            fitted
                .actions()
                .pairs(state)
                .filter(|&pair| fitted.counts[pair] > 0.0)
                .map(|pair| fitted.actions().action(pair) as u32),
        );
        first_pair.push(actions.len() as u32);
    }
    mdp_core::ActionSets::new(first_pair, actions)
}
