//! Rewards from a table of their own, as MDPSolver keeps them.

use std::path::Path;

use mdp_core::Signal;

use super::unchecked::Unchecked;
use super::{ReadOptions, describe};
use crate::table::fields::{ACTION, REWARD, STATE};
use crate::table::{Schema, Table};
use crate::{Error, Result};

pub(super) fn read(model: &mut Unchecked, path: &Path, options: &ReadOptions) -> Result<()> {
    if model.columns.rewards.contains_key("") {
        return Err(Error::input(format!(
            "{} has a reward column and --reward-file was given too; drop one",
            model.name
        )));
    }
    let schema = Schema {
        fields: &[STATE, ACTION, REWARD.required()],
        by_position: &["state", "action", "reward"],
        ..Schema::default()
    };
    let (mut table, actions) = (Table::read(path, &schema, options.encoding)?, &model.draft.actions);
    table.faults.check()?;
    let [state, action] = ["state", "action"].map(|name| table.labels(name).unwrap_or_default());
    let mut rewards = vec![None; actions.pair_count()];
    for (row, reward) in table.numbers("reward").unwrap_or_default().into_iter().enumerate() {
        let (state, action) = (table.dictionary.label(state[row]), table.dictionary.label(action[row]));
        let pair = model
            .states
            .find(state)
            .zip(model.actions.find(action))
            .and_then(|(state, action)| actions.find(state, action));
        let fault = match pair.map(|pair| rewards[pair].replace(reward)) {
            Some(None) => continue,
            Some(Some(_)) => "has a reward already",
            None => "has no transitions",
        };
        let place = describe(state, Some(action));
        table.fault(row, |_| format!("{place} {fault}"));
    }
    for pair in (0..rewards.len()).filter(|&pair| rewards[pair].is_none()) {
        let place =
            || describe(model.states.get(actions.state(pair)), Some(model.actions.get(actions.action(pair))));
        table.faults.add(|| {
            format!("{}: {} has no reward; add a row for it below the header", path.display(), place())
        });
    }
    table.faults.check()?;
    model.columns.rewards.insert(String::new(), Signal::per_pair(rewards.into_iter().flatten().collect()));
    Ok(())
}
