//! Seeded episodes.

use std::ops::Range;

use mdp_core::{Distribution, Error, Experience, Result, Schedule};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;

use crate::{Episodes, Horizon};

struct Walker {
    random: Pcg64,
    /// Nothing, once the episode has ended.
    state: Option<usize>,
    steps: Vec<Experience>,
}

impl Horizon<'_> {
    /// Samples the episodes with the given numbers, each to its termination or the horizon.
    ///
    /// An episode depends only on the seed and its number, so a long run can be made in parts, on any number of
    /// threads. A step terminates where γ = 0; other discounts play no part.
    pub fn sample(
        &self,
        policy: impl Into<Schedule>,
        start: &Distribution,
        numbers: Range<u64>,
        seed: u64,
    ) -> Result<Episodes> {
        let (schedule, states) = (policy.into(), self.task.dynamics().state_count());
        self.checked_tolerance()?;
        schedule.check_covers(self.steps)?;
        Error::unless_length("the start distribution", start.probabilities().len(), states)?;
        let starts = start.sampler();
        let begin = |number: u64| {
            let mut key = [0; 32];
            let mut mixer = Pcg64::seed_from_u64(seed);
            mixer.advance(4 * u128::from(number));
            mixer.fill(&mut key);
            let mut random = Pcg64::from_seed(key);
            Walker { state: Some(starts.draw(random.random())), random, steps: Vec::new() }
        };
        let mut walkers: Vec<Walker> = numbers.into_par_iter().map(begin).collect();
        for run in self.runs(Some(&schedule)) {
            self.watch.count("sampling", run.stages.start, self.steps)?;
            let (task, policy) = (self.task_of(&run)?, run.policy.expect("the schedule covers every stage"));
            walkers.par_iter_mut().with_min_len(64).for_each(|walker| {
                for _ in run.stages.clone() {
                    let Some((state, pair)) = walker
                        .state
                        .take()
                        .and_then(|state| Some((state, policy.draw(state, walker.random.random())?)))
                    else {
                        break;
                    };
                    let t = task.dynamics().draw(state, pair, walker.random.random());
                    let terminated = task.gamma(t) == 0.0;
                    walker.steps.push(Experience {
                        state: state as u32,
                        action: t.action as u32,
                        next: t.next as u32,
                        reward: task.reward().at(t),
                        terminated,
                    });
                    walker.state = (!terminated).then_some(t.next);
                }
            });
        }
        let mut episodes = Episodes::new(states);
        walkers.iter().try_for_each(|walker| episodes.push(&walker.steps))?;
        Ok(episodes)
    }
}
