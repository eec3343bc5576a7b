//! A heat map of states whose labels are coordinates, such as `3:4` or `(3, 4)`.

use maud::{Markup, html};
use mdp_core::{Labels, Policy};

use crate::Model;
use crate::cli::summary::estimated;
use crate::error::shown;

/// The most squares, and the most arrows, along a side. A larger grid is drawn in blocks.
const MOST_SQUARES: usize = 64;
const MOST_ARROWS: usize = 32;
/// From the lowest value to the highest, all light enough for a dark arrow.
const SHADES: [[f64; 3]; 3] = [[255.0, 247.0, 214.0], [150.0, 214.0, 186.0], [66.0, 146.0, 198.0]];

pub(super) struct Grid {
    /// The row and the column of each state.
    cells: Vec<[usize; 2]>,
    size: [usize; 2],
}

/// The two whole numbers in a label, if it has just two. A minus counts as a sign unless it follows a digit.
fn coordinates(label: &str) -> Option<[i64; 2]> {
    let (mut numbers, mut rest) = (Vec::new(), label);
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let end =
            rest[start..].find(|c: char| !c.is_ascii_digit()).map_or(rest.len(), |length| start + length);
        let is_negative = rest[..start].ends_with('-') && (numbers.is_empty() || start > 1);
        numbers.push(i64::from(rest[start..end].parse::<i32>().ok()?) * if is_negative { -1 } else { 1 });
        rest = &rest[end..];
    }
    numbers.try_into().ok().filter(|_| !label.contains('.'))
}

fn shade(share: f64) -> String {
    let (from, along) = if share < 0.5 { (0, 2.0 * share) } else { (1, 2.0 * share - 1.0) };
    let [red, green, blue] = [0, 1, 2]
        .map(|part| (SHADES[from][part] + along * (SHADES[from + 1][part] - SHADES[from][part])) as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

impl Grid {
    /// The grid, if the states are distinct cells that fill a fair share of one.
    pub(super) fn of(states: &Labels) -> Option<Self> {
        let given: Vec<[i64; 2]> =
            states.iter().map(|label| coordinates(&label.to_string())).collect::<Option<_>>()?;
        let least = [0, 1].map(|axis| given.iter().map(|cell| cell[axis]).min().unwrap_or(0));
        let cells: Vec<[usize; 2]> =
            given.iter().map(|cell| [0, 1].map(|axis| (cell[axis] - least[axis]) as usize)).collect();
        let size = [0, 1].map(|axis| cells.iter().map(|cell| cell[axis] + 1).max().unwrap_or(0));
        let mut taken = vec![
            false;
            size[0]
                .checked_mul(size[1])
                .filter(|&area| area <= 8 * cells.len() && size[0].min(size[1]) > 1)?
        ];
        cells
            .iter()
            .all(|cell| !std::mem::replace(&mut taken[cell[0] * size[1] + cell[1]], true))
            .then_some(Self { cells, size })
    }

    /// The blocks that the grid is cut into if a side may have `most`: their extent, and their count.
    fn blocks(&self, most: usize) -> ([usize; 2], [usize; 2]) {
        let extent = self.size.map(|length| length.div_ceil(most));
        (extent, [0, 1].map(|axis| self.size[axis].div_ceil(extent[axis])))
    }

    /// The direction, in degrees, in which a policy most likely moves from a state, if it is sure of its action.
    fn heading(&self, model: &Model, policy: &Policy, state: usize) -> Option<f64> {
        let pair = model.dynamics.actions().find(state, policy.action(state)?)?;
        let likeliest = model
            .dynamics
            .transitions_of(state, pair)
            .max_by(|a, b| a.probability.total_cmp(&b.probability))?;
        let [down, across] =
            [0, 1].map(|axis| self.cells[likeliest.next][axis] as f64 - self.cells[state][axis] as f64);
        (likeliest.next != state).then(|| down.atan2(across).to_degrees())
    }

    pub(super) fn draw(&self, title: &str, model: &Model, values: &[f64], policy: Option<&Policy>) -> Markup {
        let (extent, count) = self.blocks(MOST_SQUARES);
        // Each block's states, how many of them are finite, their sum, and one of them.
        let mut squares = vec![(0, 0.0, 0.0, 0); count[0] * count[1]];
        for (state, cell) in self.cells.iter().enumerate() {
            let square = &mut squares[cell[0] / extent[0] * count[1] + cell[1] / extent[1]];
            let finite = values[state].is_finite();
            *square = (
                square.0 + 1,
                square.1 + f64::from(finite),
                square.2 + if finite { values[state] } else { 0.0 },
                state,
            );
        }
        let finite = values.iter().filter(|value| value.is_finite());
        let (low, high) = finite
            .map(|&value| (value, value))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .unwrap_or_default();
        let fill = |finite: f64, sum: f64| match finite {
            0.0 => "#b9bec6".into(),
            _ => shade(((sum / finite - low) / (high - low).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)),
        };
        let describe = |state: usize| {
            let action = policy
                .and_then(|policy| policy.action(state))
                .map(|action| format!(", {}", shown(model.actions.get(action))));
            format!(
                "{}: {}{}",
                shown(model.states.get(state)),
                estimated(values[state]),
                action.unwrap_or_default()
            )
        };
        let apart = self.blocks(MOST_ARROWS).0;
        let scale = (apart[0] as f64 / extent[0] as f64).min(apart[1] as f64 / extent[1] as f64);
        let arrows = self
            .cells
            .iter()
            .enumerate()
            .filter(|(_, cell)| [0, 1].iter().all(|&axis| cell[axis] % apart[axis] == apart[axis] / 2));
        let arrows = arrows.filter_map(|(state, cell)| {
            let [down, across] = [0, 1].map(|axis| (cell[axis] as f64 + 0.5) / extent[axis] as f64);
            Some(format!(
                "translate({across:.2} {down:.2})scale({scale:.2})rotate({:.0})",
                self.heading(model, policy?, state)?
            ))
        });
        html! {
            svg viewBox=(format!("0 0 {} {}", count[1], count[0])) role="img" aria-label=(title) {
                g shape-rendering="crispEdges" {
                    @for (index, &(_, finite, sum, state)) in squares.iter().enumerate().filter(|(_, square)| square.0 > 0) {
                        rect x=(index % count[1]) y=(index / count[1]) width="1" height="1" fill=(fill(finite, sum)) {
                            @if self.cells.len() <= 400 { title { (describe(state)) } }
                        }
                    }
                }
                g fill="none" stroke="#1c2430" stroke-width="0.06" stroke-linecap="round" pointer-events="none" {
                    @for transform in arrows { path d="M-.25 0H.25M.08 -.15L.25 0L.08 .15" transform=(transform) {} }
                }
            }
            div.scale {
                (estimated(low))
                i style=(format!("background:linear-gradient(90deg,{},{},{})", shade(0.0), shade(0.5), shade(1.0))) {}
                (estimated(high))
            }
            p {
                "A label's first number counts down, and its second across."
                @if policy.is_some() { " An arrow points to the likeliest next state." }
                @if extent != [1, 1] { " Each square is the mean of " (extent[0]) " × " (extent[1]) " states." }
                @if values.iter().any(|value| value.is_infinite()) { " Grey is infinite." }
            }
        }
    }
}
