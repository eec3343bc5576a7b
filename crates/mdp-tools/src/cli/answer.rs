//! The answer of `eval` or `solve` for one task, as JSON and as a summary.

use mdp_core::{ActionValues, Bounded, Distribution, Policy, Values};
use mdp_horizon::Plan;

use super::json::{Json, Object};
use super::summary::{self, certified};
use super::thin::Thin;
use crate::Model;
use crate::error::{listed, shown};

/// What was found for each state, at t = 0 under a horizon.
pub(super) struct States {
    pub(super) values: Values,
    pub(super) policy: Option<Policy>,
    pub(super) action_values: Option<ActionValues>,
    pub(super) bias: Option<Values>,
    /// Every stage, if they are to be written.
    pub(super) plan: Option<Plan>,
    pub(super) thin: Option<Thin>,
}

impl States {
    pub(super) fn new(values: Values) -> Self {
        Self { values, policy: None, action_values: None, bias: None, plan: None, thin: None }
    }
}

pub(super) struct Answer {
    /// What a value is, in words.
    pub(super) meaning: String,
    pub(super) expected: Option<Bounded>,
    pub(super) error_bound: f64,
    pub(super) bias_error_bound: Option<f64>,
    /// The least and the greatest value.
    pub(super) range: (f64, f64),
    thin: Option<Thin>,
    /// Nothing, once they have gone to a file.
    pub(super) states: Option<States>,
}

impl Answer {
    pub(super) fn new(
        meaning: String,
        states: States,
        start: Option<&Distribution>,
    ) -> mdp_core::Result<Self> {
        let expected = start.map(|start| states.values.expected(start)).transpose()?;
        let bounds = [
            expected.map(|expected| expected.error_bound),
            states.plan.as_ref().map(Plan::error_bound_of_all_stages),
        ];
        Ok(Self {
            meaning,
            expected,
            error_bound: bounds.into_iter().flatten().fold(states.values.error_bound(), f64::max),
            bias_error_bound: states.bias.as_ref().map(Values::error_bound),
            range: mdp_core::engine::sum::range(states.values.values()),
            thin: states.thin,
            states: Some(states),
        })
    }

    pub(super) fn json<'a>(&'a self, model: &'a Model) -> Object<'a> {
        let mut object = Object::new()
            .maybe("return", self.expected.map(|expected| expected.value))
            .with("error_bound", self.error_bound);
        object =
            object.maybe("bias_error_bound", self.bias_error_bound).maybe("thin", self.thin.map(Thin::json));
        let Some(States { values, policy, action_values, bias, .. }) = &self.states else { return object };
        let (states, actions) = (&*model.states, &*model.actions);
        object = object
            .with("values", Json::numbers(states, values.values()))
            .maybe(
                "policy",
                policy.as_ref().map(|policy| {
                    Json::by_label(states, |state| policy.action(state).map(|action| actions.get(action)))
                }),
            )
            .maybe("bias", bias.as_ref().map(|bias| Json::numbers(states, bias.values())));
        let Some(q) = action_values else { return object };
        let of_state =
            |state| Some(q.of(state).map(|(action, value)| (actions.get(action), value)).collect::<Object>());
        object.with("q_values", Json::by_label(states, of_state)).with("q_error_bound", q.error_bound()).with(
            "optimal_actions",
            Json::by_label(states, |state| {
                Some(Json::list(q.best_actions(state).map(|action| actions.get(action))))
            }),
        )
    }

    pub(super) fn summary(&self, model: &Model) -> String {
        let mut text = self.thin.map_or_else(String::new, Thin::summary);
        text += &match self.expected {
            Some(expected) => format!("{}, from the start: {}\n", self.meaning, summary::bounded(expected)),
            None => format!("{} (error at most {})\n", self.meaning, summary::bound(self.error_bound)),
        };
        let Some(States { values, policy, action_values, bias, .. }) = &self.states else { return text };
        let columns = [
            (true, "state"),
            (true, "value"),
            (bias.is_some(), "bias"),
            (policy.is_some(), "action"),
            (action_values.is_some(), "action values (* best)"),
        ];
        let header: Vec<&str> = columns.iter().filter(|column| column.0).map(|column| column.1).collect();
        let row = |state: usize| {
            let mut row =
                vec![shown(model.states.get(state)), certified(values.value(state), values.error(state))];
            row.extend(bias.as_ref().map(|bias| certified(bias.value(state), bias.error_bound())));
            row.extend(policy.as_ref().map(|policy| {
                policy.action(state).map_or_else(String::new, |action| shown(model.actions.get(action)))
            }));
            row.extend(action_values.as_ref().map(|q| describe_actions(model, q, state)));
            row
        };
        text += "\n";
        text + &summary::table(&header, model.states.len(), row)
    }
}

fn describe_actions(model: &Model, q: &ActionValues, state: usize) -> String {
    const MOST: usize = 6;
    let best: Vec<usize> = q.best_actions(state).collect();
    if q.of(state).nth(MOST).is_some() {
        return format!("best: {}", listed(best.iter().map(|&action| model.actions.get(action))));
    }
    let describe = |(action, value)| {
        format!(
            "{}{} {}",
            shown(model.actions.get(action)),
            if best.contains(&action) { "*" } else { "" },
            certified(value, q.error_bound())
        )
    };
    q.of(state).map(describe).collect::<Vec<_>>().join(", ")
}
