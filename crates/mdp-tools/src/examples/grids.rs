//! Walks on grids. A state is named `row:column`.

use mdp_core::{Distribution, Dynamics, Labels};

use super::{check_size, model};
use crate::{Model, Result};

const MOVES: [&str; 4] = ["up", "right", "down", "left"];

/// The cell next to `(row, column)` in the direction of one of [`MOVES`], if it is on a grid of this size.
fn neighbour((row, column): (usize, usize), direction: usize, size: usize) -> Option<(usize, usize)> {
    let (down, right) = [(-1, 0), (0, 1), (1, 0), (0, -1)][direction % 4];
    Some((row.checked_add_signed(down)?, column.checked_add_signed(right)?))
        .filter(|&(row, column)| row < size && column < size)
}

/// A move slips to either side with half of the probability `slip`, and a move off the edge stays in place.
pub(super) fn gridworld(size: usize, slip: f64) -> Result<Model> {
    check_size(&[size, size, 12])?;
    let goal = size * size - 1;
    let dynamics = Dynamics::from_fn(goal + 1, 4, |state, action| {
        let land = move |turn| {
            neighbour((state / size, state % size), action + turn, size)
                .map_or(state, |(row, column)| row * size + column)
        };
        [(land(0), 1.0 - slip), (land(1), slip / 2.0), (land(3), slip / 2.0)]
            .into_iter()
            .filter(move |&(_, p)| p > 0.0 && state != goal)
    })?;
    let states = Labels::new((0..=goal).map(|state| format!("{}:{}", state / size, state % size)))?;
    let mut model = model(dynamics, states, Labels::new(MOVES)?, (-1.0).into())?;
    model.start = Some(Distribution::point(goal + 1, 0)?);
    model.sets.insert("goal".into(), vec![goal]);
    Ok(model)
}
