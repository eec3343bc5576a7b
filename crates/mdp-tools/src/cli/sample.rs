//! `mdp rollout --sample`.

use std::path::Path;

use mdp_core::{Distribution, Experience, Schedule};
use mdp_horizon::Horizon;

use super::session::{Phase, Session};
use crate::write::{Sheet, TableFile};
use crate::{Model, Result};

/// About how many steps are held before they are written.
const STEPS_AT_ONCE: usize = 1 << 20;

/// The most steps that one sampled episode may have.
pub(super) const MAX_STEPS: usize = 100_000_000;

pub(super) struct Sampling<'a> {
    pub(super) horizon: &'a Horizon<'a>,
    pub(super) schedule: &'a Schedule,
    pub(super) start: &'a Distribution,
    pub(super) episodes: u64,
    pub(super) seed: u64,
}

impl Sampling<'_> {
    /// Writes the log, and returns its number of steps and its mean undiscounted return.
    pub(super) fn write(&self, session: &Session, model: &Model, path: &Path) -> Result<(usize, f64)> {
        let (mut file, mut done, mut steps, mut total) = (TableFile::create(path)?, 0, 0, 0.0);
        while done < self.episodes {
            let batch = if done == 0 {
                2
            } else {
                (STEPS_AT_ONCE as u64 * done / steps.max(1) as u64).clamp(1, 8 * done)
            };
            let numbers = done..self.episodes.min(done + batch);
            let episodes = self
                .horizon
                .sample(self.schedule, self.start, numbers.clone(), self.seed)
                .map_err(|error| model.explain(error))?;
            let numbered = episodes.iter().zip(done..).flat_map(|(episode, number)| {
                episode.iter().enumerate().map(move |(t, step)| (number, t + 1 == episode.len(), step))
            });
            let rows: Vec<(u64, bool, &Experience)> = numbered.collect();
            let sheet = Sheet::new(rows.len())
                .integers("episode", |row| Some(rows[row].0 as usize))
                .labels("state", &model.states, |row| Some(rows[row].2.state as usize))
                .labels("action", &model.actions, |row| Some(rows[row].2.action as usize))
                .labels("next_state", &model.states, |row| Some(rows[row].2.next as usize))
                .numbers("reward", |row| rows[row].2.reward)
                .flags("terminated", |row| rows[row].2.terminated)
                .flags("truncated", |row| rows[row].1 && !rows[row].2.terminated);
            session.during(Phase::Write, || file.push(&sheet))?;
            (done, steps, total) =
                (numbers.end, steps + rows.len(), rows.iter().fold(total, |total, row| total + row.2.reward));
        }
        session.during(Phase::Write, || file.finish())?;
        Ok((steps, total / self.episodes as f64))
    }
}
