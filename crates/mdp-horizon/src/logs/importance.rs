//! Estimates that reweight the logged episodes by π / μ.

use mdp_core::engine::Bellman;
use mdp_core::{Error, Experience, Fault, Policy, Result, Schedule};

use super::interval::{LEAST_SAMPLE, mean_and_error};
use super::logged::{Fitted, Unseen};
use super::{Audit, Episodes, Estimate, NoInterval};

/// Four estimates of a return from reweighted episodes. An episode that has ended keeps its last weight.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ImportanceEstimates {
    /// Each episode's return times its final weight.
    pub importance: Estimate,
    /// Each reward times the weight up to its step.
    pub per_decision: Estimate,
    /// The same, with each stage's weights scaled to average 1.
    pub weighted_per_decision: Estimate,
    /// Per decision, with a model's values as a control. Each half of the episodes uses the other half's model.
    pub doubly_robust: Estimate,
    /// (Σ w)² / Σ w² over the final weights.
    pub effective_sample_size: f64,
    /// The mean final weight, which should be near 1.
    pub mean_weight: f64,
}

/// Why the episodes cannot be reweighted.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum NoImportance {
    /// No behaviour policy was given.
    NoBehavior,
    /// The log has been grouped.
    NoEpisodes,
    /// An episode was cut off before the horizon, so its return is unknown.
    CutOff,
    /// The policy takes an action that the behaviour never does.
    Uncovered {
        /// Where.
        state: usize,
        /// The action.
        action: usize,
    },
    /// The start has weight on a state that no episode begins in.
    UnseenStart {
        /// That state.
        state: usize,
    },
}

struct Weigher<'a> {
    policy: &'a Schedule,
    behavior: &'a Schedule,
    /// The weight of an episode from each state, before its first step.
    initial: Vec<f64>,
    steps: usize,
}

impl Weigher<'_> {
    fn at(&self, stage: usize) -> (&Policy, &Policy) {
        (
            self.policy.stage(stage).expect("it covers the horizon"),
            self.behavior.stage(stage).expect("it covers the horizon"),
        )
    }

    /// An episode's steps before the horizon, each with its stage and the weight up to and including it.
    fn weighted<'e>(
        &'e self,
        episode: &'e [Experience],
    ) -> impl Iterator<Item = (usize, &'e Experience, f64)> + Clone {
        episode.iter().take(self.steps).enumerate().scan(
            self.initial[episode[0].state as usize],
            |weight, (stage, step)| {
                let ((policy, behavior), state, action) =
                    (self.at(stage), step.state as usize, step.action as usize);
                *weight *= policy.probability(state, action) / behavior.probability(state, action);
                Some((stage, step, *weight))
            },
        )
    }

    /// The first step that rules the weights out. A logged action that the behaviour never takes is an error.
    fn obstacle(&self, episodes: &Episodes) -> Result<Option<NoImportance>> {
        for (stage, step) in episodes.iter().flat_map(|episode| episode.iter().take(self.steps).enumerate()) {
            if self.at(stage).1.probability(step.state as usize, step.action as usize) == 0.0 {
                return Err(Fault::NotTheBehavior.at_pair(step.state as usize, step.action as usize));
            }
        }
        let uncovered = |episode: &[Experience]| {
            let mut before = self.initial[episode[0].state as usize];
            self.weighted(episode)
                .take_while(|&(.., weight)| std::mem::replace(&mut before, weight) > 0.0)
                .find_map(|(stage, step, _)| {
                    let ((policy, behavior), state) = (self.at(stage), step.state as usize);
                    let action = policy
                        .choices(state)
                        .map(|(pair, _)| policy.actions().action(pair))
                        .find(|&action| behavior.probability(state, action) == 0.0)?;
                    Some(NoImportance::Uncovered { state, action })
                })
        };
        Ok(episodes.iter().find_map(uncovered))
    }

    /// E[w²] in the log's model, which sees the large weights that a sample of this size is likely to miss.
    fn second_moment(&self, fitted: &Fitted, episodes: &Episodes) -> Result<f64> {
        let model = fitted.over(self.at(0).0.actions(), Unseen::LikeTheRest)?;
        let bellman = Bellman::of(&model.task);
        let ending = bellman.view().with_rewards(bellman.map_pairs(|_, pair| bellman.leak(pair)), Vec::new());
        let mut moments = vec![1.0; bellman.state_count()];
        for stage in (0..self.steps).rev() {
            let ((policy, behavior), onward) = (self.at(stage), ending.action_values(&moments));
            for (state, moment) in moments.iter_mut().enumerate().take(episodes.state_count()) {
                let part = |(pair, share): (usize, f64)| {
                    let (action, position) =
                        (policy.actions().action(pair), pair - policy.actions().pairs(state).start);
                    let ratio = Some(share / behavior.probability(state, action))
                        .filter(|ratio| ratio.is_finite())
                        .unwrap_or(1.0);
                    share * ratio * onward[bellman.pairs_before(state) + position]
                };
                *moment = policy.choices(state).map(part).sum::<f64>().clamp(1.0, 1e100);
            }
        }
        Ok(episodes
            .iter()
            .map(|episode| episode[0].state as usize)
            .map(|state| self.initial[state].powi(2) * moments[state])
            .sum::<f64>()
            / episodes.len() as f64)
    }

    fn doubly_robust(&self, episodes: &Episodes) -> Result<Vec<f64>> {
        let (halves, mut terms) = (episodes.halves(0), Vec::new());
        for (own, other) in [(&halves[0], &halves[1]), (&halves[1], &halves[0])] {
            let model = Fitted::new(&other.counts(), episodes.state_count())?
                .over(self.at(0).0.actions(), Unseen::LikeTheRest)?;
            let (bellman, values) = (
                Bellman::of(&model.task),
                model.values(&self.policy.transferred(model.actions())?, self.steps)?,
            );
            let correction = |(stage, step, weight): (usize, &Experience, f64)| {
                let (next, pair) =
                    (&values[stage + 1], model.actions().find(step.state as usize, step.action as usize));
                let expected =
                    pair.map_or(0.0, |pair| bellman.rewards()[pair] + bellman.rows().dot(pair, next));
                weight
                    * (step.reward + if step.terminated { 0.0 } else { next[step.next as usize] } - expected)
            };
            let term = |episode: &[Experience]| {
                self.initial[episode[0].state as usize] * values[0][episode[0].state as usize]
                    + self.weighted(episode).map(correction).sum::<f64>()
            };
            terms.extend(own.iter().map(term));
        }
        Ok(terms)
    }

    /// The weighted per-decision estimate, and each episode's influence on it.
    fn self_normalized(&self, episodes: &Episodes) -> (f64, Vec<f64>) {
        let stages = episodes.iter().map(<[Experience]>::len).max().unwrap_or(0).min(self.steps);
        let (mut weights, mut rewards, mut ended) =
            (vec![0.0; stages], vec![0.0; stages], vec![0.0; stages + 1]);
        for episode in episodes.iter() {
            let last = self
                .weighted(episode)
                .inspect(|&(stage, step, weight)| {
                    (weights[stage], rewards[stage]) =
                        (weights[stage] + weight, rewards[stage] + weight * step.reward)
                })
                .last();
            last.inspect(|&(stage, _, weight)| ended[stage + 1] += weight);
        }
        mdp_core::engine::parallel::accumulate(&mut ended);
        let scale: Vec<f64> = weights
            .iter()
            .zip(ended)
            .map(|(live, ended)| if live + ended > 0.0 { 1.0 / (live + ended) } else { 0.0 })
            .collect();
        let means: Vec<f64> = rewards.iter().zip(&scale).map(|(reward, scale)| reward * scale).collect();
        // What a unit of weight that has stopped earning takes from the stages from each one on.
        let mut diluted: Vec<f64> = [0.0]
            .into_iter()
            .chain(means.iter().zip(&scale).rev().map(|(mean, scale)| mean * scale))
            .collect();
        mdp_core::engine::parallel::accumulate(&mut diluted);
        let influence = |episode| {
            let own: f64 = self
                .weighted(episode)
                .map(|(stage, step, weight)| weight * scale[stage] * (step.reward - means[stage]))
                .sum();
            episodes.len() as f64
                * (own
                    - self
                        .weighted(episode)
                        .last()
                        .map_or(0.0, |(stage, _, weight)| weight * diluted[stages - stage - 1]))
        };
        (means.iter().sum(), episodes.iter().map(influence).collect())
    }
}

pub(super) fn estimate(
    audit: &Audit,
    policy: &Schedule,
    behavior: &Schedule,
    fitted: &Fitted,
) -> Result<Result<ImportanceEstimates, NoImportance>> {
    let (episodes, logged_start) = (audit.episodes, audit.episodes.start()?);
    behavior.check_covers(audit.steps)?;
    for policy in (0..audit.steps.min(1 << 20)).filter_map(|stage| behavior.stage(stage)) {
        Error::unless_length(
            "the behaviour's list of states",
            policy.actions().state_count(),
            episodes.state_count(),
        )?;
    }
    let wanted = audit.start.unwrap_or(&logged_start).probabilities();
    let initial: Vec<f64> = wanted
        .iter()
        .zip(logged_start.probabilities())
        .map(|(&wanted, logged)| if wanted > 0.0 { wanted / logged } else { 0.0 })
        .collect();
    let unseen = initial
        .iter()
        .position(|weight| weight.is_infinite())
        .map(|state| NoImportance::UnseenStart { state });
    let weigher = Weigher { policy, behavior, initial, steps: audit.steps };
    if let Some(obstacle) = weigher
        .obstacle(episodes)?
        .or(unseen)
        .or(episodes.are_cut_off_before(audit.steps).then_some(NoImportance::CutOff))
    {
        return Ok(Err(obstacle));
    }
    audit.watch.tick("weighting episodes")?;
    let per_episode = |term: &dyn Fn(&[Experience]) -> f64| episodes.iter().map(term).collect::<Vec<f64>>();
    let last_weight =
        |episode: &[Experience]| weigher.weighted(episode).last().map_or(0.0, |(.., weight)| weight);
    let weights = per_episode(&last_weight);
    let ((mean_weight, weight_error), count) = (mean_and_error(&weights), episodes.len() as f64);
    let squares: f64 = weights.iter().map(|weight| weight * weight).sum();
    if !squares.is_finite() {
        return Err(Error::Overflow);
    }
    let effective_sample_size = if squares > 0.0 { (count * mean_weight).powi(2) / squares } else { 0.0 };
    let support = match count / weigher.second_moment(fitted, episodes)? {
        _ if effective_sample_size < LEAST_SAMPLE => Err(NoInterval::FewEffective(effective_sample_size)),
        expected if expected < LEAST_SAMPLE => Err(NoInterval::HeavyTail(expected)),
        _ if (mean_weight - 1.0).abs() > 4.0 * weight_error + 1e-4 => {
            Err(NoInterval::MeanWeight(mean_weight))
        }
        // A sample that happens to lack the large weights understates the spread.
        expected => Ok((effective_sample_size / expected).max(1.0).sqrt()),
    };
    let (normalized, influence) = weigher.self_normalized(episodes);
    Ok(Ok(ImportanceEstimates {
        importance: Estimate::mean_of(
            &per_episode(&|episode| {
                last_weight(episode) * weigher.weighted(episode).map(|(_, step, _)| step.reward).sum::<f64>()
            }),
            support,
        ),
        per_decision: Estimate::mean_of(
            &per_episode(&|episode| {
                weigher.weighted(episode).map(|(_, step, weight)| weight * step.reward).sum()
            }),
            support,
        ),
        weighted_per_decision: Estimate::new(normalized, &influence, support),
        doubly_robust: Estimate::mean_of(&weigher.doubly_robust(episodes)?, support),
        effective_sample_size,
        mean_weight,
    }))
}
