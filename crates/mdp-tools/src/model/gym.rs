//! A model from `json.dump(env.unwrapped.P)` of a Gymnasium environment.

use std::path::Path;

use mdp_core::Signal;
use serde_json::Value;

use super::rows::Rows;
use super::unchecked::Unchecked;
use crate::error::{quoted, shown};
use crate::{Error, Result};

pub(super) fn read(path: &Path, table: &Value) -> Result<Unchecked> {
    let (mut rows, mut reward, mut terminated) = (Rows::default(), Vec::new(), Vec::new());
    let shape = "it must map each state to its actions, and each action to a list of [probability, next state, reward, terminated]";
    for (state, actions) in entries(table).ok_or_else(|| Error::in_file(path, shape))? {
        for (action, outcomes) in entries(actions)
            .ok_or_else(|| Error::in_file(path, format_args!("state {}: {shape}", quoted(&state))))?
        {
            let fault = |message: String| {
                Error::in_file(
                    path,
                    format_args!("state {}, action {}: {message}", quoted(&state), quoted(&action)),
                )
            };
            for outcome in outcomes.as_array().ok_or_else(|| fault(shape.into()))? {
                let Some((probability, next, earned, ends)) = parse(outcome) else {
                    return Err(fault(format!(
                        "{} is not [probability, next state, reward, terminated]",
                        shown(outcome)
                    )));
                };
                rows.state.push(rows.dictionary.code_of_text(state.trim_end()).map_err(fault)?);
                rows.action.push(rows.dictionary.code_of_text(action.trim_end()).map_err(fault)?);
                rows.next.push(rows.dictionary.code_of_text(next.trim_end()).map_err(fault)?);
                rows.probability.push(probability);
                reward.push(earned);
                terminated.push(f64::from(ends));
            }
        }
    }
    rows.columns.rewards.insert(String::new(), Signal::per_outcome(reward));
    rows.columns.terminated = Some(Signal::per_outcome(terminated));
    let name = path.display().to_string();
    rows.group(path, move |_| name.clone())
}

/// The entries of an object or a list. Keys that are all integers come in numeric order.
fn entries(value: &Value) -> Option<Vec<(String, &Value)>> {
    let mut entries: Vec<(String, &Value)> = match value {
        Value::Object(object) => object.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Array(list) => {
            list.iter().enumerate().map(|(index, value)| (index.to_string(), value)).collect()
        }
        _ => return None,
    };
    if entries.iter().all(|(key, _)| key.parse::<i64>().is_ok()) {
        entries.sort_by_cached_key(|(key, _)| key.parse::<i64>().ok());
    }
    Some(entries)
}

fn parse(outcome: &Value) -> Option<(f64, String, f64, bool)> {
    let [probability, next, reward, terminated] = &outcome.as_array()?[..] else { return None };
    let next = next.as_str().map(str::to_owned).or_else(|| next.as_number().map(ToString::to_string))?;
    let terminated = terminated
        .as_bool()
        .or_else(|| terminated.as_f64().filter(|&flag| flag == 0.0 || flag == 1.0).map(|flag| flag == 1.0))?;
    Some((probability.as_f64()?, next, reward.as_f64()?, terminated))
}
