//! A model from the arrays of an `.npz` file, with one sparse row per state-action pair.

use std::path::Path;

use mdp_core::engine::parallel;
use mdp_core::{ActionSets, Draft, Labels, Signal};

use rayon::prelude::*;

use super::unchecked::{Unchecked, picked};
use crate::error::listed;
use crate::npz::Archive;
use crate::table::{Dictionary, checked_labels};
use crate::{Error, Result};

const REQUIRED: [&str; 5] = ["state", "action", "indptr", "indices", "data"];
const OPTIONAL: [&str; 7] =
    ["reward", "gamma", "terminated", "lambda", "count", "state_labels", "action_labels"];

pub(super) fn read(path: &Path) -> Result<Unchecked> {
    let archive = Archive::open(path)?;
    if archive.has("P") || archive.has("Q") {
        return super::dense::read(path, &archive);
    }
    archive.check_expansion(None).map_err(|fault| Error::in_file(path, fault))?;
    if let Some(missing) = REQUIRED.iter().find(|name| !archive.has(name)) {
        return Err(Error::in_file(
            path,
            format_args!(
                "there is no array \"{missing}\" among {}; a model needs {}, or else a dense P or Q with R",
                listed(archive.names()),
                listed(REQUIRED)
            ),
        ));
    }
    let optional = |name: &str| archive.has(name).then(|| archive.vector::<f64>(name)).transpose();
    let (probability, (next, gamma)) = rayon::join(
        || archive.vector::<f64>("data"),
        || rayon::join(|| archive.vector::<u32>("indices"), || optional("gamma")),
    );
    let (probability, next, gamma) = (probability?, next?, gamma?);
    let (state, mut action, first) = (
        archive.vector::<u32>("state")?,
        archive.vector::<u32>("action")?,
        archive.vector::<usize>("indptr")?,
    );
    let (pairs, outcomes) = (state.len(), next.len());
    for (name, found, expected) in [
        ("action", action.len(), pairs),
        ("indptr", first.len(), pairs + 1),
        ("data", probability.len(), outcomes),
    ] {
        if found != expected {
            return Err(
                archive.fault(name, format_args!("it has {found} entries where {expected} are needed"))
            );
        }
    }
    if first[0] != 0 || !first.is_sorted() || first[pairs] != outcomes {
        return Err(archive
            .fault("indptr", format_args!("it must ascend from 0 to {outcomes}, the length of indices")));
    }

    let labels = |name: &str| labels(&archive, name);
    let largest =
        |part: &[u32]| part.iter().fold(0, |largest, &state| largest.max(state as i32)) as usize + 1;
    let count = state.par_chunks(1 << 18).chain(next.par_chunks(1 << 18)).map(largest).max().unwrap_or(0);
    let states = labels("state_labels")?.unwrap_or(Labels::indices(count));
    if count > states.len() || count > 2 * (pairs + outcomes) + 1000 {
        return Err(Error::in_file(
            path,
            format_args!(
                "state {} is far beyond the others or has no label; number the states from 0",
                count - 1
            ),
        ));
    }
    if action.iter().any(|&action| action >= 1_000_000_000) {
        return Err(archive.fault("action", "actions must be numbered below 1000000000"));
    }
    let actions =
        labels("action_labels")?.unwrap_or_else(|| Dictionary::default().number(&mut [&mut action]));
    if let Some(unnamed) = action.iter().find(|&&action| action as usize >= actions.len()) {
        return Err(archive.fault("action_labels", format_args!("action {unnamed} has no label")));
    }

    let order = Order::of(&state, &first);
    let signal = |name: &str, values: Vec<f64>, per_pair_first: bool| match values.len() {
        length if length == pairs && (per_pair_first || length != outcomes) => {
            Ok(Signal::per_pair(order.pairs(values)))
        }
        length if length == outcomes => Ok(Signal::per_outcome(order.outcomes(values))),
        1 if !per_pair_first => Ok(Signal::Constant(values[0])),
        length => Err(archive.fault(
            name,
            format_args!("it has {length} entries, but there are {pairs} pairs and {outcomes} transitions"),
        )),
    };
    let mut columns = super::Columns {
        gamma: gamma.map(|gamma| signal("gamma", gamma, false)).transpose()?,
        ..Default::default()
    };
    for (name, column) in [
        ("terminated", &mut columns.terminated),
        ("lambda", &mut columns.lambda),
        ("count", &mut columns.count),
    ] {
        *column = optional(name)?.map(|values| signal(name, values, false)).transpose()?;
    }
    let mut ignored = Vec::new();
    for name in archive.names() {
        match name.strip_prefix("reward_").or((name == "reward").then_some("")) {
            Some(reward) => {
                _ = columns.rewards.insert(reward.into(), signal(name, archive.vector(name)?, true)?)
            }
            None if !REQUIRED.contains(&name.as_str()) && !OPTIONAL.contains(&name.as_str()) => {
                ignored.push(name.clone())
            }
            None => {}
        }
    }

    let mut first_pair = vec![0; states.len() + 1];
    state.iter().for_each(|&state| first_pair[state as usize + 1] += 1);
    parallel::accumulate(&mut first_pair);
    let sets = ActionSets::new(first_pair, order.pairs(action)).map_err(|error| match error.place() {
        Some(place) => Error::in_file(
            path,
            format_args!(
                "{} is listed twice",
                super::describe(states.get(place.state), place.action.map(|action| actions.get(action)))
            ),
        ),
        None => Error::in_file(path, error),
    })?;
    let draft = Draft {
        actions: sets,
        next: order.outcomes(next),
        probability: order.outcomes(probability),
        first_outcome: order.offsets(first),
    };
    Ok(Unchecked { columns, ignored, ..Unchecked::new(path.display().to_string(), draft, states, actions) })
}

/// An array of labels, if there is one.
pub(super) fn labels(archive: &Archive, name: &str) -> Result<Option<Labels>> {
    archive
        .has(name)
        .then(|| checked_labels(archive.texts(name)?).map_err(|fault| archive.fault(name, fault)))
        .transpose()
}

/// The pairs and outcomes in order of state, unless they already are.
struct Order(Option<(Vec<usize>, Vec<usize>)>);

impl Order {
    fn of(state: &[u32], first: &[usize]) -> Self {
        Self((!state.is_sorted()).then(|| {
            let mut pairs: Vec<usize> = (0..state.len()).collect();
            pairs.sort_by_key(|&pair| state[pair]);
            let outcomes = pairs.iter().flat_map(|&pair| first[pair]..first[pair + 1]).collect();
            (pairs, outcomes)
        }))
    }

    fn pairs<T: Copy>(&self, values: Vec<T>) -> Vec<T> {
        if let Some((pairs, _)) = &self.0 { picked(&values, pairs) } else { values }
    }

    fn outcomes<T: Copy>(&self, values: Vec<T>) -> Vec<T> {
        if let Some((_, outcomes)) = &self.0 { picked(&values, outcomes) } else { values }
    }

    fn offsets(&self, first: Vec<usize>) -> Vec<usize> {
        let Some((pairs, _)) = &self.0 else { return first };
        let mut sorted: Vec<usize> =
            [0].into_iter().chain(pairs.iter().map(|&pair| first[pair + 1] - first[pair])).collect();
        parallel::accumulate(&mut sorted);
        sorted
    }
}
