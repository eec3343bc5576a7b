//! Writing a policy so that `--policy` reads it.

use std::path::Path;

use mdp_core::Schedule;

use super::{Sheet, TableFile};
use crate::{Model, Result};

impl Model {
    /// Writes a table `state, action, probability`, with `t` if the policy changes by stage.
    pub fn write_policy(&self, schedule: &Schedule, path: &Path) -> Result<()> {
        let (mut file, staged) = (TableFile::create(path)?, matches!(schedule, Schedule::Stages(_)));
        let policies =
            (0..if staged { usize::MAX } else { 1 }).map_while(|stage| Some((stage, schedule.stage(stage)?)));
        let mut rows = policies.flat_map(|(stage, policy)| {
            let of_state = move |state| {
                policy
                    .choices(state)
                    .map(move |(pair, share)| (stage, state, policy.actions().action(pair), share))
            };
            (0..policy.actions().state_count()).flat_map(of_state)
        });
        loop {
            let rows: Vec<_> = rows.by_ref().take(1 << 19).collect();
            let sheet = if staged {
                Sheet::new(rows.len()).integers("t", |row| Some(rows[row].0))
            } else {
                Sheet::new(rows.len())
            };
            let sheet = sheet.labels("state", &self.states, |row| Some(rows[row].1)).labels(
                "action",
                &self.actions,
                |row| Some(rows[row].2),
            );
            file.push(&sheet.numbers("probability", |row| rows[row].3))?;
            if rows.is_empty() {
                return file.finish();
            }
        }
    }
}
