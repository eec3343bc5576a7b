//! A model from dense arrays: pymdptoolbox's P\[a, s, s′\], or QuantEcon's Q\[s, a, s′\].
//!
//! The large arrays are streamed, so memory follows the transitions that can happen.

use std::path::Path;

use mdp_core::{DraftWriter, Labels, Signal};

use super::Columns;
use super::arrays::labels;
use super::unchecked::Unchecked;
use crate::npz::{Archive, Array};
use crate::{Error, Result};

/// The most cells of a dense array.
pub(crate) const MAX_DENSE_CELLS: usize = 500_000_000;

/// A state, an action and a next state.
type Cell = [u32; 3];

/// The shape that the arrays with three axes share.
struct Cube {
    shape: [usize; 3],
    action_first: bool,
}

impl Cube {
    /// How far apart in a file the states, the actions and the next states are.
    fn strides(&self, fortran: bool) -> [usize; 3] {
        let [first, second, third] = self.shape;
        let [a, b, c] = if fortran { [1, first, first * second] } else { [second * third, third, 1] };
        if self.action_first { [b, a, c] } else { [a, b, c] }
    }

    /// The states and the actions.
    fn counts(&self) -> (usize, usize) {
        (self.shape[2], self.shape[usize::from(!self.action_first)])
    }

    /// The cells that are not 0, in order, for the pairs that are available.
    fn transitions(
        &self,
        archive: &Archive,
        name: &str,
        is_available: impl Fn(usize, usize) -> bool,
    ) -> Result<Vec<(Cell, f64)>> {
        let (strides, (states, actions), mut found) =
            (self.strides(archive.layout(name)?.fortran), self.counts(), Vec::new());
        let lengths = [states, actions, states];
        archive.scan(name, |first, run| {
            for (place, &probability) in (first..).zip(run).filter(|(_, probability)| **probability != 0.0) {
                let cell = [0, 1, 2].map(|axis| place / strides[axis] % lengths[axis]);
                if is_available(cell[0], cell[1]) {
                    found.push((cell.map(|index| index as u32), probability));
                }
            }
            // Only an unavailable action's row may be all zeros, and few models begin with very many.
            if found.is_empty() && first > 50_000_000 {
                return Err("it begins with 50 million zeros, so its first states have no transitions".into());
            }
            archive.check_expansion(Some(found.len() * size_of::<(Cell, f64)>()))
        })?;
        found.sort_unstable_by_key(|transition| transition.0);
        Ok(found)
    }

    /// An array of this shape, at some cells.
    fn at(&self, archive: &Archive, name: &str, cells: &[(Cell, f64)]) -> Result<Signal> {
        let strides = self.strides(archive.layout(name)?.fortran);
        let place =
            |cell: &Cell| cell.iter().zip(strides).map(|(&index, stride)| index as usize * stride).sum();
        let mut wanted: Vec<(usize, usize)> = cells.iter().map(|(cell, _)| place(cell)).zip(0..).collect();
        wanted.sort_unstable();
        let (mut wanted, mut values) = (wanted.into_iter().peekable(), vec![0.0; cells.len()]);
        archive.scan(name, |first, run| {
            while let Some((place, outcome)) = wanted.next_if(|&(place, _)| place < first + run.len()) {
                values[outcome] = run[place - first];
            }
            Ok(())
        })?;
        Ok(Signal::per_outcome(values))
    }
}

pub(super) fn read(path: &Path, archive: &Archive) -> Result<Unchecked> {
    let (name, axes) = match (archive.has("P"), archive.has("Q")) {
        (true, true) => {
            return Err(Error::in_file(
                path,
                "it has both P, whose first axis is the action, and Q, whose first is the state; keep one",
            ));
        }
        (true, _) => ("P", "actions, states, states"),
        _ => ("Q", "states, actions, states"),
    };
    let layout = archive.layout(name)?;
    mdp_core::Error::unless_within("cells", layout.count, MAX_DENSE_CELLS)
        .map_err(|error| archive.fault(name, format_args!("{error}; use the sparse form")))?;
    let cube =
        match (name, &layout.shape[..]) {
            ("P", &[actions, states, next]) if states == next && layout.count > 0 => {
                Cube { shape: [actions, states, next], action_first: true }
            }
            ("Q", &[states, actions, next]) if states == next && layout.count > 0 => {
                Cube { shape: [states, actions, next], action_first: false }
            }
            (_, shape) => return Err(archive.fault(
                name,
                format_args!(
                    "its shape is {shape:?}, but must be [{axes}]; P has the action first, and Q the state"
                ),
            )),
        };
    let (states, actions) = cube.counts();
    let shape_of =
        |name: &str| archive.has(name).then(|| archive.layout(name).map(|layout| layout.shape)).transpose();
    let by_pair: Option<Array<f64>> =
        (shape_of("R")? == Some(vec![states, actions])).then(|| archive.array("R")).transpose()?;
    let is_available = |state: usize, action: usize| {
        by_pair.as_ref().is_none_or(|reward| reward.data[state * actions + action] != f64::NEG_INFINITY)
    };
    let cells = cube.transitions(archive, name, is_available)?;

    let (mut writer, mut rest, mut pairs) = (DraftWriter::default(), &cells[..], Vec::new());
    for state in 0..states {
        for action in (0..actions).filter(|&action| is_available(state, action)) {
            let own;
            (own, rest) = rest.split_at(
                rest.iter().take_while(|(cell, _)| cell[..2] == [state as u32, action as u32]).count(),
            );
            if own.is_empty() {
                let way_out = "give it probabilities, or the reward -inf in R[s, a] if it is unavailable";
                return Err(archive.fault(
                    name,
                    format_args!("state {state}, action {action}: its row is all 0; {way_out}"),
                ));
            }
            writer.pair(action, own.iter().map(|(cell, probability)| (cell[2] as usize, *probability)))?;
            pairs.push(state * actions + action);
        }
        writer.end_state();
    }
    let signal = |name: &str, shape: Vec<usize>| match shape[..] {
        _ if shape == cube.shape => cube.at(archive, name, &cells),
        _ if shape == [states, actions] => {
            Ok(Signal::per_pair(super::unchecked::picked(&archive.array(name)?.data, &pairs)))
        }
        [length] if length == states && name == "R" => Ok(Signal::per_state(archive.vector(name)?)),
        [] | [1] if name != "R" => Ok(Signal::Constant(archive.vector(name)?[0])),
        _ => {
            let least = if name == "R" { format!("[{states}]") } else { "one number".into() };
            Err(archive.fault(name, format_args!("its shape is {shape:?}, but must be {least}, [{states}, {actions}] with the state first, or {:?}", cube.shape)))
        }
    };
    let gamma = ["gamma", "beta", "discount"].into_iter().find(|name| archive.has(name)).unwrap_or("gamma");
    let mut columns = Columns {
        gamma: shape_of(gamma)?.map(|shape| signal(gamma, shape)).transpose()?,
        ..Columns::default()
    };
    columns.rewards.extend(
        shape_of("R")?.map(|shape| signal("R", shape)).transpose()?.map(|reward| (String::new(), reward)),
    );
    let named = |name: &str, count: usize| match labels(archive, name)?.unwrap_or(Labels::indices(count)) {
        labels if labels.len() == count => Ok(labels),
        labels => {
            Err(archive.fault(name, format_args!("it has {} entries where {count} are needed", labels.len())))
        }
    };
    let known = [name, "R", gamma, "state_labels", "action_labels"];
    let ignored = archive.names().iter().filter(|name| !known.contains(&name.as_str())).cloned().collect();
    let (states, actions) = (named("state_labels", states)?, named("action_labels", actions)?);
    Ok(Unchecked {
        columns,
        ignored,
        ..Unchecked::new(path.display().to_string(), writer.finish()?, states, actions)
    })
}
