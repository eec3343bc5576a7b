//! The dense arrays of pymdptoolbox and QuantEcon.

use std::path::Path;

use super::numbered::{Branch, Choice};
use super::{Arrays, Destination, ModelFormat};
use crate::error::quoted;
use crate::model::{MAX_DENSE_CELLS, common_value};
use crate::{Error, Model, Result};

pub(super) fn write(model: &Model, path: &Path, format: ModelFormat) -> Result<Destination> {
    let action_first = format == ModelFormat::Pymdptoolbox;
    let (tool, matrix) = if action_first { ("pymdptoolbox", "P") } else { ("QuantEcon", "Q") };
    let (states, actions, sets) = (model.states.len(), model.actions.len(), model.dynamics.actions());
    mdp_core::Error::unless_within(
        "cells in a dense array",
        states.saturating_mul(states).saturating_mul(actions),
        MAX_DENSE_CELLS,
    )?;
    let reward = model.only_reward(tool)?;
    model.check_rewards(tool, action_first)?;
    let discount = model.discount(None)?;
    let going_on =
        || model.dynamics.transitions().filter(|t| t.probability > 0.0 && !sets.is_terminal(t.next));
    if model.columns.gamma.is_none() && going_on().any(|t| model.columns.terminates(t)) {
        return Err(Error::input(format!(
            "{tool} has no terminations, and the model has; pass --gamma G, and --to constant to move them into an absorbing state"
        )));
    } else if let Some(place) = model.varying(discount.signal(), true) {
        return Err(Error::input(format!(
            "a dense array has one discount for each next state, and {place} has several; pass --to constant"
        )));
    }
    let choices: Vec<Choice> = model.choices().collect();
    let mut table: Vec<Option<&Choice>> = vec![None; states * actions];
    for own in choices.chunk_by(|a, b| a.state == b.state) {
        let row = &mut table[own[0].state * actions..][..actions];
        own.iter().for_each(|choice| row[choice.pair.map_or(0, |pair| sets.action(pair))] = Some(choice));
        match row.iter().position(Option::is_none).filter(|_| action_first) {
            // A state without a choice can have its one action under every name.
            Some(_) if own.len() == 1 => row.fill(Some(&own[0])),
            Some(action) => {
                let (state, action) =
                    (quoted(model.states.get(own[0].state)), quoted(model.actions.get(action)));
                return Err(Error::input(format!(
                    "{tool} needs every action in every state, and state {state} lacks {action}; use --format quantecon"
                )));
            }
            None => {}
        }
    }
    let mut arrays = Arrays::create(path)?;
    let shape = if action_first { [actions, states, states] } else { [states, actions, states] };
    let cube = |arrays: &mut Arrays, name: &str, value: &dyn Fn(&Branch) -> f64| {
        let mut row = vec![0.0; states];
        (0..table.len()).try_for_each(|index| {
            let (state, action) = if action_first {
                (index % states, index / states)
            } else {
                (index / actions, index % actions)
            };
            row.fill(0.0);
            // QuantEcon checks even an unavailable action's row, so that gets another action's.
            let choice = table[state * actions + action]
                .or_else(|| table[state * actions..].iter().find_map(|choice| *choice));
            choice
                .iter()
                .flat_map(|choice| &choice.branches)
                .for_each(|branch| row[branch.next] = value(branch));
            arrays.extend(name, &shape, &row)
        })
    };
    cube(&mut arrays, matrix, &|branch| branch.probability)?;
    if model.varying(reward, false).is_some() {
        cube(&mut arrays, "R", &|branch| branch.value(reward))?;
    } else {
        let by_pair = table
            .iter()
            .map(|choice| choice.map_or(f64::NEG_INFINITY, |choice| choice.branches[0].value(reward)));
        arrays.extend("R", &[states, actions], &by_pair.collect::<Vec<_>>())?;
    }
    match common_value(discount.signal(), going_on()) {
        _ if model.columns.gamma.is_none() => {}
        Some(gamma) => arrays.extend("gamma", &[], &[gamma])?,
        None => cube(&mut arrays, "gamma", &|branch| branch.value(discount.signal()))?,
    }
    model.close_with_labels(arrays)
}
