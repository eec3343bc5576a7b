//! How a search is getting on.

#[derive(Default)]
pub(super) struct Progress {
    pub(super) rounds: usize,
    best: Option<f64>,
    /// Rounds since the residual last halved.
    since_best: usize,
    /// Those of them in which the policy did not really change either.
    pub(super) idle: usize,
    /// The share of the states whose choice changed in the last round.
    changed: f64,
    /// Rounds on end in which that share was small and did not fall.
    creeping: usize,
}

impl Progress {
    pub(super) fn record(&mut self, residual: f64, changed: f64) {
        let changing = changed > 0.0;
        self.rounds += 1;
        self.creeping =
            if changing && changed < 0.1 && changed > 0.9 * self.changed { self.creeping + 1 } else { 0 };
        self.changed = changed;
        if self.best.is_none_or(|best| residual < best / 2.0) {
            (self.best, self.since_best, self.idle) = (Some(residual), 0, 0);
        } else {
            self.since_best += 1;
            self.idle = if changing { 0 } else { self.idle + 1 };
        }
    }

    pub(super) fn unsettled(&self) -> bool {
        self.rounds == 0 || self.changed > 0.0
    }

    /// Whether news is spreading by one step a round, as it does through a maze.
    pub(super) fn is_creeping(&self) -> bool {
        self.creeping >= 3
    }

    /// How far to reduce the residual. A policy that is about to change is not worth evaluating well, but one that
    /// keeps changing without progress may be misled by the inexactness.
    pub(super) fn forcing(&self, changed: f64) -> f64 {
        changed.clamp(0.0, 0.05) * 0.3_f64.powi(self.since_best as i32 / 4)
    }
}
