//! `mdp rollout --risk`.

use mdp_horizon::ReturnDistribution;

use super::json::{Json, Object};
use super::summary::{aligned, bound, certified, rough};

pub(super) struct Risk<'a> {
    pub(super) variance: f64,
    pub(super) distribution: ReturnDistribution,
    pub(super) levels: &'a [f64],
}

impl Risk<'_> {
    pub(super) fn add_to<'j>(&self, object: Object<'j>) -> Object<'j> {
        let (found, atoms) = (&self.distribution, self.distribution.atoms());
        let by_level = |value: fn(&ReturnDistribution, f64) -> f64| {
            self.levels.iter().map(|&level| (level, value(found, level))).collect::<Object>()
        };
        let distribution = Object::new()
            .with("values", Json::list(atoms.iter().map(|atom| atom.0)))
            .with("probabilities", Json::list(atoms.iter().map(|atom| atom.1)));
        let object = object
            .with("variance", self.variance)
            .with("quantiles", by_level(ReturnDistribution::quantile))
            .with("cvar", by_level(ReturnDistribution::cvar));
        object.with("distribution", distribution.with("error_bound", found.error_bound()))
    }

    pub(super) fn summary(&self) -> String {
        let found = &self.distribution;
        let row = |&level: &f64| {
            vec![
                level.to_string(),
                certified(found.quantile(level), found.error_bound()),
                certified(found.cvar(level), found.error_bound().max(1e-9 * found.cvar(level).abs())),
            ]
        };
        let table = aligned(&["level", "quantile", "CVaR (mean up to it)"], self.levels.iter().map(row));
        format!(
            "Its standard deviation is {}. The figures below are within {}.\n\n{table}",
            rough(self.variance.sqrt()),
            bound(found.error_bound())
        )
    }
}
