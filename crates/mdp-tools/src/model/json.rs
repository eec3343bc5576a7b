//! Our own JSON form of a model, which keeps everything, and telling it from Gymnasium's.

use std::path::Path;

use indexmap::IndexMap;
use mdp_core::{Distribution, Dynamics, Signal};
use serde::{Deserialize, Serialize};

use super::unchecked::Unchecked;
use super::{Columns, Model, ReadOptions, gym};
use crate::error::printable;
use crate::table::checked_labels;
use crate::{Error, Result, source};

const FORMAT: &str = "mdp-model";
const VERSION: u64 = 1;
const MAX_BYTES: u64 = 1 << 29;

#[derive(Deserialize)]
struct Heading {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stored {
    format: String,
    version: u64,
    states: Vec<String>,
    actions: Vec<String>,
    dynamics: Dynamics,
    #[serde(default)]
    rewards: IndexMap<String, Signal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gamma: Option<Signal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    terminated: Option<Signal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lambda: Option<Signal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<Signal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    interest: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<Distribution>,
    #[serde(default)]
    sets: IndexMap<String, Vec<usize>>,
}

impl Stored {
    pub(crate) fn of(model: &Model) -> Self {
        let Columns { rewards, gamma, terminated, interest, lambda, count } = model.columns.clone();
        let [states, actions] = [&model.states, &model.actions]
            .map(|labels| labels.iter().map(|label| label.to_string()).collect());
        let (dynamics, start, sets) = (model.dynamics.clone(), model.start.clone(), model.sets.clone());
        Self {
            format: FORMAT.into(),
            version: VERSION,
            states,
            actions,
            dynamics,
            rewards,
            gamma,
            terminated,
            lambda,
            count,
            interest,
            start,
            sets,
        }
    }

    fn into_model(self, name: String) -> Result<Model> {
        let Self {
            states,
            actions,
            dynamics,
            rewards,
            gamma,
            terminated,
            lambda,
            count,
            interest,
            start,
            sets,
            ..
        } = self;
        let labels = |names| checked_labels(names).map_err(Error::input);
        let mut model = Model::new(name, dynamics, labels(states)?, labels(actions)?)?;
        let states = model.states.len();
        mdp_core::Error::unless_length("interest", interest.as_ref().map_or(states, Vec::len), states)?;
        mdp_core::Error::unless_length(
            "start",
            start.as_ref().map_or(states, |start| start.probabilities().len()),
            states,
        )?;
        sets.values().flatten().try_for_each(|&state| mdp_core::Error::unless_state(state, states))?;
        model.columns = Columns { rewards, gamma, terminated, interest, lambda, count };
        model.columns.signals().try_for_each(|signal| signal.check_length("a column", &model.dynamics))?;
        Ok(Model { start, sets, ..model })
    }
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Unchecked> {
    let text = source::whole_text(path, options.encoding, MAX_BYTES)?;
    let invalid = |error: serde_json::Error| {
        Error::in_file(path, format_args!("this is not a valid JSON model: {}", printable(error)))
    };
    match serde_json::from_str::<Heading>(&text) {
        Ok(Heading { format, version: VERSION }) if format == FORMAT => {
            let stored: Stored = serde_json::from_str(&text).map_err(invalid)?;
            Ok(stored
                .into_model(path.display().to_string())
                .map_err(|error| error.about(path.display()))?
                .into())
        }
        Ok(Heading { format, version }) if format == FORMAT => Err(Error::in_file(
            path,
            format_args!(
                "this is version {version} of the format, and this mdp reads version {VERSION}; upgrade mdp"
            ),
        )),
        _ => gym::read(path, &serde_json::from_str(&text).map_err(invalid)?),
    }
}
