//! A policy's return, estimated from a log.

use mdp_core::engine::Bellman;
use mdp_core::{Counts, Distribution, Error, Result, Schedule, Watch};

use super::importance::{self, ImportanceEstimates, NoImportance};
use super::logged::{Fitted, Logged, Unseen};
use super::{Episodes, Estimate, NoInterval, THIN};
use crate::Horizon;

/// The most thin mass that the model's estimate gets an interval with.
const MOST_THIN: f64 = 0.02;

/// Estimates what a policy earns in H steps, from a log alone.
///
/// The policies may be over any action sets that share the log's indices. The intervals hold for a policy that was
/// not chosen by looking at this log; [`Improver`](crate::Improver) judges one that is.
#[derive(Clone, Debug)]
#[must_use]
pub struct Audit<'a> {
    pub(super) episodes: &'a Episodes,
    pub(super) steps: usize,
    counts: Option<&'a Counts>,
    behavior: Option<&'a Schedule>,
    pub(super) start: Option<&'a Distribution>,
    thin: f64,
    pub(super) watch: Watch<'a>,
}

/// What a log says of a policy.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AuditReport {
    /// The chance of taking a pair that the log lacks.
    pub unsupported_mass: f64,
    /// The chance of taking a pair that the log lacks or has too rarely.
    pub thin_mass: f64,
    /// The lowest and highest return in the log's model, when every step from the first unsupported pair on earns
    /// the lowest or the highest of the logged rewards and 0.
    pub return_range: (f64, f64),
    /// The return in the log's model, if nothing is unsupported.
    pub model: Option<Estimate>,
    /// The estimates that reweight the episodes, or why there are none.
    pub importance: Result<ImportanceEstimates, NoImportance>,
}

impl<'a> Audit<'a> {
    /// Audits the first `steps` steps, from the episodes' own first states.
    pub fn new(episodes: &'a Episodes, steps: usize) -> Self {
        Self {
            episodes,
            steps,
            counts: None,
            behavior: None,
            start: None,
            thin: THIN,
            watch: Watch::default(),
        }
    }

    /// Gives the policy that chose the logged actions, which importance sampling needs.
    pub fn behavior(self, behavior: &'a Schedule) -> Self {
        Self { behavior: Some(behavior), ..self }
    }

    /// Starts from another distribution.
    pub fn start(self, start: &'a Distribution) -> Self {
        Self { start: Some(start), ..self }
    }

    /// Takes the model from these counts, for a log that has been grouped and so has no episodes.
    pub fn counts(self, counts: &'a Counts) -> Self {
        Self { counts: Some(counts), ..self }
    }

    /// Sets how often a pair must have been seen not to be thin. The default is [`THIN`].
    pub fn thin(self, count: f64) -> Self {
        Self { thin: count, ..self }
    }

    /// Reports progress to a hook, which can cancel.
    pub fn watch(self, watch: Watch<'a>) -> Self {
        Self { watch, ..self }
    }

    /// Audits a policy.
    pub fn run(&self, policy: impl Into<Schedule>) -> Result<AuditReport> {
        let (policy, states) = (policy.into(), self.episodes.state_count());
        policy.check_covers(self.steps)?;
        let actions = policy.stage(0).ok_or(Error::ForeignPolicy)?.actions();
        Error::unless_length("the policy's list of states", actions.state_count(), states)?;
        let start = self.start.map_or_else(|| self.episodes.start(), |start| Ok(start.clone()))?;
        Error::unless_length("the start distribution", start.probabilities().len(), states)?;
        let wider_start = Distribution::new([start.probabilities(), &[0.0]].concat())?;
        let fitted = Fitted::new(&self.counts.cloned().unwrap_or_else(|| self.episodes.counts()), states)?;

        let (lowest, highest) = (
            fitted.over(actions, Unseen::Earns(fitted.reward_range.0))?,
            fitted.over(actions, Unseen::Earns(fitted.reward_range.1))?,
        );
        let followed = policy.transferred(lowest.actions())?;
        let horizon = Horizon::new(&lowest.task, self.steps).watch(self.watch);
        let chance = |below: f64| {
            horizon.chance_of_taking(&followed, &wider_start, |pair| {
                lowest.counts[pair] == 0.0 || lowest.counts[pair] < below
            })
        };
        let expected = |model: &Logged| {
            Ok::<_, Error>(horizon.over(&model.task).evaluate(&followed)?.expected(&wider_start)?.value)
        };
        let (unsupported_mass, thin_mass, return_range) =
            (chance(0.0)?, chance(self.thin)?, (expected(&lowest)?, expected(&highest)?));
        let model = match unsupported_mass {
            0.0 if thin_mass > MOST_THIN => {
                Some(Estimate { value: return_range.0, interval: Err(NoInterval::Thin(thin_mass)) })
            }
            0.0 if self.counts.is_some() => {
                Some(Estimate { value: return_range.0, interval: Err(NoInterval::NoEpisodes) })
            }
            0.0 => Some(Estimate::new(
                return_range.0,
                &self.influence(&lowest, &followed, &wider_start)?,
                Ok(1.0),
            )),
            _ => None,
        };
        let importance = match self.behavior {
            _ if self.counts.is_some() => Err(NoImportance::NoEpisodes),
            Some(behavior) => importance::estimate(self, &policy, behavior, &fitted)?,
            None => Err(NoImportance::NoBehavior),
        };
        Ok(AuditReport { unsupported_mass, thin_mass, return_range, model, importance })
    }

    /// How much each episode moves the model's estimate, to first order: through its first state, and through each
    /// step's surprise, weighted by how much the policy uses that pair for each time it was seen.
    fn influence(&self, model: &Logged, policy: &Schedule, start: &Distribution) -> Result<Vec<f64>> {
        let (dynamics, bellman, values) =
            (model.task.dynamics(), Bellman::of(&model.task), model.values(policy, self.steps)?);
        let (mut usage, mut expected, mut onward) = (
            vec![0.0; dynamics.pair_count()],
            vec![0.0; dynamics.pair_count()],
            vec![0.0; dynamics.outcome_count()],
        );
        Horizon::new(&model.task, self.steps).watch(self.watch).rollout(policy, start, |d| {
            let next = &values[d.stage + 1];
            for state in (0..d.states.len()).filter(|&state| d.states[state] > 0.0) {
                for (pair, share) in d.policy.choices(state) {
                    let weight = d.states[state] * share;
                    usage[pair] += weight;
                    expected[pair] += weight * (bellman.rewards()[pair] + bellman.rows().dot(pair, next));
                    dynamics
                        .transitions_of(state, pair)
                        .for_each(|t| onward[t.outcome] += weight * next[t.next]);
                }
            }
        })?;
        let surprise = |step: &mdp_core::Experience| {
            let Some(pair) = dynamics.actions().find(step.state as usize, step.action as usize) else {
                return 0.0;
            };
            let outcomes = dynamics.outcomes().of(pair);
            let outcome =
                outcomes.start + dynamics.outcomes().next[outcomes].partition_point(|&next| next < step.next);
            (usage[pair] * step.reward + if step.terminated { 0.0 } else { onward[outcome] } - expected[pair])
                / model.counts[pair]
        };
        let first = |state: u32| if self.start.is_some() { 0.0 } else { values[0][state as usize] };
        Ok(self
            .episodes
            .iter()
            .map(|steps| {
                first(steps[0].state) + self.episodes.len() as f64 * steps.iter().map(surprise).sum::<f64>()
            })
            .collect())
    }
}
