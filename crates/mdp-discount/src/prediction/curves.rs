//! Learning curves from one seeded stream of experience.

use mdp_core::{Distribution, Error, Fault, Result};
use rand::{RngExt, SeedableRng};

use super::features::distance;
use super::{Features, Learner, Prediction, Step};

/// The learners at one moment.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The steps taken so far.
    pub step: usize,
    /// For each learner, ‖X w − v‖_D under the stationary weighting. It is infinite once the weights have overflowed.
    pub errors: Vec<f64>,
}

impl Prediction<'_> {
    /// Follows the behaviour for `steps` steps from its stationary distribution, shows each step to every learner,
    /// and measures them at the start and at `checkpoints` evenly spaced moments.
    pub fn learn(
        &self,
        features: &Features,
        learners: &mut [Learner],
        steps: usize,
        checkpoints: usize,
        seed: u64,
    ) -> Result<Vec<Checkpoint>> {
        learners.iter().try_for_each(|learner| {
            Error::unless_length("a learner's weights", learner.feature_count(), features.count())
        })?;
        if let Some((state, action)) = self.violations(Some(features))?.uncovered {
            return Err(Fault::Uncovered.at_pair(state, action));
        }
        let (task, walking, behavior) = (self.task, self.walking()?, self.behavior.unwrap_or(self.policy));
        let stationary = self.stationary()?;
        let values = self.with_operator(|operator| operator.values(&stationary))?;
        let measure = |step, learners: &[Learner]| {
            let error = |learner: &Learner| {
                distance(&stationary.values, &features.values(&learner.weights()), &values).min(f64::INFINITY)
            };
            Checkpoint { step, errors: learners.iter().map(error).collect() }
        };
        let (mut random, mut curve) = (rand_pcg::Pcg64::seed_from_u64(seed), vec![measure(0, learners)]);
        let restart = self.restart.as_ref().map(|(start, _)| start.sampler());
        let mut state = Distribution::new(stationary.values.clone())?.sampler().draw(random.random());
        let spacing = steps.div_ceil(checkpoints.max(1)).max(1);
        for step in 1..=steps {
            let drawn = behavior
                .draw(state, random.random())
                .map(|pair| task.dynamics().draw(state, pair, random.random()));
            // A terminal state has the value 0, as if it had one action that earns nothing and ends.
            let (next, reward, gamma, lambda, ratio) = drawn.map_or((state, 0.0, 0.0, 0.0, 1.0), |t| {
                (
                    t.next,
                    task.reward().at(t),
                    task.gamma(t),
                    self.lambda.at(t),
                    self.policy.pair_probability(state, t.pair) / behavior.pair_probability(state, t.pair),
                )
            });
            let seen = Step {
                features: features.of(state),
                next_features: features.of(next),
                reward,
                gamma,
                lambda,
                ratio,
                interest: task.interest(state),
            };
            learners.iter_mut().for_each(|learner| learner.update(seen));
            state = match &restart {
                Some(start) if drawn.is_none_or(|t| walking.gamma(t) == 0.0) => match gamma {
                    0.0 => start.draw(random.random()),
                    _ => {
                        return Err(Error::Malformed(
                            "a sampled learner cannot restart on a transition whose γ is not 0",
                        ));
                    }
                },
                _ => next,
            };
            if step % spacing == 0 || step == steps {
                curve.push(measure(step, learners));
            }
            if step % 4096 == 0 {
                self.watch.count("sampling", step, steps)?;
            }
        }
        Ok(curve)
    }
}
