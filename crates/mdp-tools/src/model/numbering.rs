//! Giving a model its labels back, from the table that was written beside a format that only has numbers.

use std::path::Path;

use mdp_core::ActionSets;

use super::ReadOptions;
use super::unchecked::Unchecked;
use crate::table::fields::{ACTION, STATE};
use crate::table::{Field, Kind, Schema, Table, checked_labels};
use crate::{Error, Result};

const FIELDS: [Field; 4] = [
    Field::new("state_number", Kind::Label, &[]),
    Field::new("action_number", Kind::Label, &[]),
    STATE,
    ACTION,
];

pub(super) fn read(model: &mut Unchecked, path: &Path, options: &ReadOptions) -> Result<()> {
    let mut table = Table::read(path, &Schema { fields: &FIELDS, ..Schema::default() }, options.encoding)?;
    table.faults.check()?;
    let [state_number, action_number, state, mut action] =
        FIELDS.map(|field| table.labels(field.name).unwrap_or_default());
    let (sets, dictionary) = (&model.draft.actions, &table.dictionary);
    let actions = dictionary.number(&mut [&mut action]);
    let (mut states, mut pairs) = (vec![None; sets.state_count()], vec![None; sets.pair_count()]);
    let mismatch = || {
        Error::in_file(
            path,
            format_args!("it does not list the states and actions of {}, each once", model.name),
        )
    };
    for row in 0..table.rows {
        let number = model.states.find(dictionary.label(state_number[row])).ok_or_else(mismatch)?;
        let pair = model
            .actions
            .find(dictionary.label(action_number[row]))
            .and_then(|action| sets.find(number, action));
        if pairs[pair.ok_or_else(mismatch)?].replace(action[row]).is_some()
            || *states[number].get_or_insert(state[row]) != state[row]
        {
            return Err(mismatch());
        }
    }
    let states = states
        .into_iter()
        .map(|code| Some(dictionary.label(code?).to_string()))
        .collect::<Option<_>>()
        .ok_or_else(mismatch)?;
    let first_pair = (0..sets.state_count())
        .map(|state| sets.pairs(state).start as u32)
        .chain([pairs.len() as u32])
        .collect();
    let pairs = pairs.into_iter().collect::<Option<_>>().ok_or_else(mismatch)?;
    model.draft.actions = ActionSets::new(first_pair, pairs).map_err(|_| mismatch())?;
    model.states = checked_labels(states).map_err(|fault| Error::in_file(path, fault))?.into();
    model.actions = actions.into();
    Ok(())
}
