//! What `mdp analyze` finds for one task, as JSON and as a summary.

use mdp_core::{Distribution, Place};
use mdp_discount::{Analysis, Features, FixedPoint, Prediction, Violations, Weighting, Weights};

use super::json::{Json, Object};
use super::prediction::Setting;
use super::summary::{self, aligned, at_most, certified, rough};
use crate::error::{quoted, shown};

pub(super) struct Findings {
    pub(super) analysis: Analysis,
    violations: Violations,
    /// Under the user's own weights.
    custom: Option<Weighting>,
    occupancy: Option<Weights>,
}

impl Findings {
    pub(super) fn of(
        prediction: &Prediction,
        features: Option<&Features>,
        weights: Option<Weights>,
        from: Option<&Distribution>,
    ) -> mdp_core::Result<Self> {
        let (analysis, violations) =
            rayon::join(|| prediction.analyze(features), || prediction.violations(features));
        let analysis = analysis?;
        let custom = weights
            .map(|weights| prediction.with_operator(|operator| operator.weighting(weights, features)))
            .transpose()?;
        let occupancy = from
            .map(|from| prediction.with_operator(|operator| operator.visits(from.probabilities())))
            .transpose()?;
        Ok(Self { analysis, violations: violations?, custom, occupancy })
    }

    fn weightings(&self) -> impl Iterator<Item = (&'static str, &Weighting)> {
        [("stationary", &self.analysis.stationary), ("emphasis", &self.analysis.emphasis)]
            .into_iter()
            .chain(self.custom.as_ref().map(|custom| ("custom", custom)))
    }

    fn weights(&self) -> impl Iterator<Item = (&'static str, &Weights)> {
        let Analysis { stationary, emphasis, follow_on, .. } = &self.analysis;
        [("stationary", &stationary.weights), ("emphasis", &emphasis.weights), ("follow_on", follow_on)]
            .into_iter()
            .chain(self.occupancy.as_ref().map(|found| ("occupancy", found)))
    }

    pub(super) fn columns(&self) -> Vec<(&'static str, &[f64])> {
        self.weights().map(|(name, weights)| (name, weights.values())).collect()
    }

    /// Each assumption, what it says, and the witness against it if it fails.
    fn assumptions(&self, setting: &Setting) -> Vec<(&'static str, &'static str, Option<String>)> {
        let (model, found) = (&setting.model, &self.violations);
        let state = |state: usize| quoted(model.states.get(state));
        let mut all = vec![
            (
                "unique_stationary",
                "the behaviour has one invariant distribution",
                found
                    .closed_classes
                    .map(|(a, b)| format!("{} and {} are in different closed classes", state(a), state(b))),
            ),
            (
                "discounted",
                "every closed class meets a γ below 1",
                found.undiscounted.map(|witness| format!("the class of {} does not", state(witness))),
            ),
            (
                "coverage",
                "the behaviour covers the target",
                found.uncovered.map(|(state, action)| {
                    format!("only the target takes {}", model.describe(Place { state, action: Some(action) }))
                }),
            ),
        ];
        all.extend(setting.features.as_ref().map(|(_, names)| {
            let witness = found.unseen_function.as_ref().map(|(weights, witness)| {
                let terms = weights
                    .iter()
                    .zip(names)
                    .filter(|(weight, _)| weight.abs() > 1e-9)
                    .take(10)
                    .map(|(&weight, name)| format!("{}·{}", rough(weight), shown(name)));
                format!(
                    "{} is 0 wherever there is interest, and 1 at {}",
                    terms.collect::<Vec<_>>().join(" + "),
                    state(*witness)
                )
            });
            ("features_seen", "the interest sees every function of the features", witness)
        }));
        all
    }

    pub(super) fn json<'a>(&'a self, setting: &'a Setting, per_state: bool) -> Object<'a> {
        let by_weighting = |field: &dyn Fn(&'a Weighting) -> Json<'a>| {
            self.weightings().map(|(name, weighting)| (name, field(weighting))).collect::<Object>()
        };
        let weights = self
            .weights()
            .filter(|_| per_state)
            .map(|(name, weights)| (name, Json::numbers(&setting.model.states, weights.values())));
        let accuracy: Object = self.weights().map(|(name, weights)| (name, weights.accuracy())).collect();
        let accuracy = accuracy
            .with("spectral_radius", self.analysis.spectral_radius.error_bound)
            .with("contraction", by_weighting(&|found| found.contraction.accuracy.into()));
        let assumptions = self.assumptions(setting).into_iter().map(|(name, _, witness)| {
            (name, Object::new().with("holds", witness.is_none()).maybe("witness", witness))
        });
        weights
            .collect::<Object>()
            .with("spectral_radius", self.analysis.spectral_radius.value)
            .with("contraction", by_weighting(&|found| found.contraction.factor.into()))
            .with("contraction_bound", by_weighting(&|found| found.contraction.upper_bound.into()))
            .with("error_factor", by_weighting(&|found| found.contraction.error_factor().into()))
            .maybe("features", setting.features.as_ref().map(|(_, names)| Json::list(names.iter().cloned())))
            .maybe(
                "td",
                setting
                    .features
                    .as_ref()
                    .map(|_| by_weighting(&|found| found.fixed_point.as_ref().map(fixed_point).into())),
            )
            .with("assumptions", assumptions.collect::<Object>())
            .with("accuracy", accuracy)
    }

    pub(super) fn summary(&self, setting: &Setting) -> String {
        let verdict = |found: &Weighting| {
            if found.contraction.error_factor().is_some() { "contracts" } else { "does not contract" }
        };
        let Analysis { stationary, emphasis, spectral_radius, .. } = &self.analysis;
        let mut text = format!(
            "The λ-operator {} under the stationary weighting, and {} under the emphasis.\n",
            verdict(stationary),
            verdict(emphasis)
        );
        text += &format!(
            "The spectral radius of P_γ is {}.\n\n",
            certified(spectral_radius.value, spectral_radius.error_bound)
        );
        let optional = |number: Option<f64>| {
            number.map_or_else(|| "none".into(), |number| certified(number, 1e-9 + 4e-6 * number))
        };
        let row = |(name, found): (&str, &Weighting)| {
            let contraction = found.contraction;
            let mut row = vec![
                name.into(),
                certified(contraction.factor, contraction.accuracy.max(4e-7)),
                at_most(contraction.upper_bound),
            ];
            row.extend(found.fixed_point.iter().flat_map(|point| {
                [
                    optional(point.error),
                    point.bound.map_or_else(|| "none".into(), at_most),
                    optional(Some(point.least_error)),
                    point.rank.to_string(),
                    stability(point).into(),
                ]
            }));
            row
        };
        let header = [
            "weighting",
            "s_D",
            "at most",
            "TD error",
            "at most",
            "least possible",
            "rank",
            "expected update",
        ];
        text +=
            &aligned(&header[..if setting.features.is_some() { 8 } else { 3 }], self.weightings().map(row));
        text += "\n";
        for (_, statement, witness) in self.assumptions(setting) {
            text += &witness.map_or_else(
                || format!("Holds: {statement}.\n"),
                |witness| format!("Fails: {statement}; {witness}.\n"),
            );
        }
        let (columns, states) = (self.columns(), &setting.model.states);
        let header: Vec<&str> = ["state"].into_iter().chain(columns.iter().map(|column| column.0)).collect();
        let row = |state: usize| {
            [shown(states.get(state))]
                .into_iter()
                .chain(columns.iter().map(|column| rough(column.1[state])))
                .collect()
        };
        text + "\n" + &summary::table(&header, states.len(), row)
    }
}

fn stability(point: &FixedPoint) -> &'static str {
    match (point.stable, point.least_real_part < 0.0) {
        (true, _) => "stable",
        (_, true) => "diverges",
        _ => "singular, does not diverge",
    }
}

fn fixed_point<'a>(point: &FixedPoint) -> Object<'a> {
    Object::new()
        .with("weights", point.weights.as_ref().map(|weights| Json::list(weights.iter().copied())))
        .with("error", point.error)
        .with("least_error", point.least_error)
        .with("bound", point.bound)
        .with("stable", point.stable)
        .with("least_real_part", point.least_real_part)
        .with("rank", point.rank)
}
