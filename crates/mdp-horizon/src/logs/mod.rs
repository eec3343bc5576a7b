//! Judging and improving a policy from a log alone.

mod audit;
mod importance;
mod improve;
mod interval;
mod logged;

pub use audit::{Audit, AuditReport};
pub use importance::{ImportanceEstimates, NoImportance};
pub use improve::{Caution, Improvement, Improver};
pub use interval::{Estimate, NoInterval};
use mdp_core::{Counts, Distribution, Error, Experience, Fault, Result};

/// A pair seen fewer times than this is *thin*: too rare to trust, unless told otherwise.
pub const THIN: f64 = 20.0;

/// Logged episodes, each a run of consecutive steps. One that does not end by terminating was cut off.
#[derive(Clone, Debug, PartialEq)]
pub struct Episodes {
    states: usize,
    first: Vec<usize>,
    steps: Vec<Experience>,
}

impl Episodes {
    /// No episodes yet, over `states` states.
    pub fn new(states: usize) -> Self {
        Self { states, first: vec![0], steps: Vec::new() }
    }

    /// Adds an episode, unless it has no steps. Each step must start where the one before it ended.
    pub fn push(&mut self, steps: &[Experience]) -> Result<()> {
        for step in steps {
            Error::unless_state(step.state.max(step.next) as usize, self.states)?;
            if !step.reward.is_finite() {
                return Err(Fault::Reward(step.reward).at_pair(step.state as usize, step.action as usize));
            }
        }
        if steps.windows(2).any(|two| two[0].terminated || two[0].next != two[1].state) {
            return Err(Error::Malformed(
                "each step of an episode must start where the last one ended without terminating",
            ));
        }
        self.steps.extend_from_slice(steps);
        self.first.extend((!steps.is_empty()).then_some(self.steps.len()));
        Ok(())
    }

    /// The number of states.
    pub fn state_count(&self) -> usize {
        self.states
    }

    /// The number of episodes.
    pub fn len(&self) -> usize {
        self.first.len() - 1
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The steps of each episode.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[Experience]> + Clone {
        self.first.windows(2).map(|ends| &self.steps[ends[0]..ends[1]])
    }

    /// The counts of all steps.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::new();
        self.steps.iter().for_each(|&step| counts.add(step, 1.0).expect("the steps were checked"));
        counts
    }

    /// The distribution of the episodes' first states.
    pub fn start(&self) -> Result<Distribution> {
        if self.is_empty() {
            return Err(Error::Malformed("the log has no episodes, so the start is unknown"));
        }
        Distribution::over(self.states, &self.iter().map(|steps| steps[0].state as usize).collect::<Vec<_>>())
    }

    /// Whether some episode was cut off before `steps` steps.
    fn are_cut_off_before(&self, steps: usize) -> bool {
        self.iter().any(|episode| episode.len() < steps && !episode[episode.len() - 1].terminated)
    }

    /// The episodes in two seeded, random halves.
    fn halves(&self, seed: u64) -> [Self; 2] {
        use rand::SeedableRng;
        use rand::seq::SliceRandom;
        let mut sides: Vec<usize> = (0..self.len()).map(|episode| episode % 2).collect();
        sides.shuffle(&mut rand_pcg::Pcg64::seed_from_u64(seed));
        let mut halves = [Self::new(self.states), Self::new(self.states)];
        self.iter()
            .zip(sides)
            .for_each(|(steps, side)| halves[side].push(steps).expect("the steps were checked"));
        halves
    }
}
