//! Walks on grids. A state is named `row:column`.

use mdp_core::{Distribution, Dynamics, Labels, Signal};

use super::{check_size, model};
use crate::{Model, Result};

const MOVES: [&str; 4] = ["up", "right", "down", "left"];

/// The cell next to `(row, column)` in the direction of one of [`MOVES`], if it is on a grid of this size.
pub(super) fn neighbour(
    (row, column): (usize, usize),
    direction: usize,
    size: usize,
) -> Option<(usize, usize)> {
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

/// The four rooms of Sutton, Precup and Singh (1999): `#` is a wall, and `+` a hallway.
const ROOMS: [&str; 11] = [
    "     #     ",
    "     #     ",
    "     +     ",
    "     #     ",
    "     #     ",
    "#+####     ",
    "     ###+##",
    "     #     ",
    "     #     ",
    "     +     ",
    "     #     ",
];

/// A move goes another way with the probability `slip`. Entering the east hallway earns 1 and terminates.
pub(super) fn four_rooms(slip: f64) -> Result<Model> {
    const GOAL: (usize, usize) = (6, 8);
    let tile = |(row, column): (usize, usize)| ROOMS[row].as_bytes()[column];
    let open =
        (0..11).flat_map(|row| (0..11).map(move |column| (row, column))).filter(|&cell| tile(cell) != b'#');
    let (dynamics, cells) = Dynamics::explore(open, 121, |&cell| {
        let land = move |direction| {
            neighbour(cell, direction, 11).filter(|&next| tile(next) != b'#').unwrap_or(cell)
        };
        let moves = (0..16).map(move |index| {
            (index / 4, land(index % 4), if index / 4 == index % 4 { 1.0 - slip } else { slip / 3.0 })
        });
        moves.filter(|&(.., probability)| probability > 0.0)
    })?;
    let arrives = Signal::per_next_state(cells.iter().map(|&cell| f64::from(cell == GOAL)).collect());
    let states = Labels::new(cells.iter().map(|(row, column)| format!("{row}:{column}")))?;
    let mut model = model(dynamics, states, Labels::new(MOVES)?, arrives.clone())?;
    model.columns.terminated = Some(arrives);
    model.start = Some(Distribution::point(cells.len(), 0)?);
    for (state, &(row, column)) in cells.iter().enumerate() {
        let set = match (column < 5, row) {
            _ if tile((row, column)) == b'+' => "hallways",
            (true, ..5) => "northwest",
            (true, _) => "southwest",
            (false, ..6) => "northeast",
            (false, _) => "southeast",
        };
        model.sets.entry(set.into()).or_default().push(state);
    }
    Ok(model)
}
