//! Dietterich's taxi with a heading, as in White (2017).
//!
//! A state is named `row:column:heading:passenger:destination`, where the passenger is at a stand or `aboard`.

use mdp_core::{Distribution, Dynamics, Labels, Signal, Transition};

use super::grids::neighbour;
use crate::{Model, Result};

const SIZE: usize = 5;
const STANDS: [(usize, usize); 4] = [(0, 0), (0, 4), (4, 0), (4, 3)];
const PLACES: [&str; 5] = ["R", "G", "Y", "B", "aboard"];
const ABOARD: usize = 4;
/// Each cell that has a wall on its east side.
const WALLS: [(usize, usize); 6] = [(0, 1), (1, 1), (3, 0), (4, 0), (3, 2), (4, 2)];
const ACTIONS: [&str; 6] = ["north", "east", "south", "west", "pickup", "dropoff"];
const PICK_UP: usize = 4;
const DROP_OFF: usize = 5;
/// The cost of going straight on, turning right, turning back and turning left, without a passenger.
const TURN_COSTS: [f64; 4] = [0.0, 0.05, 0.2, 0.1];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Taxi {
    cell: (usize, usize),
    heading: usize,
    passenger: usize,
    destination: usize,
}

/// Each passenger and a different destination.
fn fares(places: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..places).flat_map(|passenger| {
        (0..4)
            .filter(move |&destination| destination != passenger)
            .map(move |destination| (passenger, destination))
    })
}

impl Taxi {
    fn picks_up(self, action: usize) -> bool {
        action == PICK_UP && STANDS.get(self.passenger) == Some(&self.cell)
    }

    fn drops_off(self, action: usize) -> bool {
        action == DROP_OFF && self.passenger == ABOARD && STANDS[self.destination] == self.cell
    }

    /// The heading is the direction last tried, even into a wall. An illegal pickup or dropoff wastes a step.
    fn after(self, action: usize) -> Vec<(usize, Self, f64)> {
        let next = match action {
            _ if self.drops_off(action) => {
                return fares(4)
                    .map(|(passenger, destination)| {
                        (action, Self { passenger, destination, ..self }, 1.0 / 12.0)
                    })
                    .collect();
            }
            _ if self.picks_up(action) => Self { passenger: ABOARD, ..self },
            PICK_UP | DROP_OFF => self,
            heading => {
                let open =
                    |cell: &(usize, usize)| cell.0 != self.cell.0 || !WALLS.contains(cell.min(&self.cell));
                Self {
                    cell: neighbour(self.cell, heading, SIZE).filter(open).unwrap_or(self.cell),
                    heading,
                    ..self
                }
            }
        };
        vec![(action, next, 1.0)]
    }

    fn turn_cost(self, action: usize) -> f64 {
        if action >= PICK_UP {
            0.0
        } else {
            TURN_COSTS[(action + 4 - self.heading) % 4] * if self.passenger == ABOARD { 2.0 } else { 1.0 }
        }
    }
}

/// The discount is `gamma`, except on a successful pickup. The further rewards count turn costs, pickups and dropoffs.
pub(super) fn taxi(gamma: f64, pickup_gamma: f64) -> Result<Model> {
    let all = (0..SIZE * SIZE * 4).flat_map(|index| {
        fares(5).map(move |(passenger, destination)| Taxi {
            cell: (index / 4 / SIZE, index / 4 % SIZE),
            heading: index % 4,
            passenger,
            destination,
        })
    });
    let (dynamics, taxis) =
        Dynamics::explore(all, 2000, |&taxi| (0..ACTIONS.len()).flat_map(move |action| taxi.after(action)))?;
    let signal = |value: &dyn Fn(Taxi, usize) -> f64| {
        Signal::from_fn(&dynamics, |t: Transition| value(taxis[t.state], t.action))
    };
    let name = |taxi: &Taxi| {
        format!(
            "{}:{}:{}:{}:{}",
            taxi.cell.0,
            taxi.cell.1,
            ["N", "E", "S", "W"][taxi.heading],
            PLACES[taxi.passenger],
            PLACES[taxi.destination]
        )
    };
    let reward = signal(&|taxi, action| {
        if taxi.picks_up(action) || taxi.drops_off(action) { 0.0 } else { -1.0 - taxi.turn_cost(action) }
    });
    let mut model =
        super::model(dynamics.clone(), Labels::new(taxis.iter().map(name))?, Labels::new(ACTIONS)?, reward)?;
    model.columns.rewards.insert("turn_cost".into(), signal(&Taxi::turn_cost));
    model.columns.rewards.insert("pickups".into(), signal(&|taxi, action| taxi.picks_up(action).into()));
    model.columns.rewards.insert("dropoffs".into(), signal(&|taxi, action| taxi.drops_off(action).into()));
    model.columns.gamma =
        Some(signal(&|taxi, action| if taxi.picks_up(action) { pickup_gamma } else { gamma }));
    let just_loaded = |&state: &usize| {
        taxis[state].passenger == ABOARD
            && STANDS.contains(&taxis[state].cell)
            && !taxis[state].drops_off(DROP_OFF)
    };
    model.sets.insert("loaded_at_a_stand".into(), (0..taxis.len()).filter(just_loaded).collect());
    model.start = Some(Distribution::uniform(taxis.len())?);
    Ok(model)
}
