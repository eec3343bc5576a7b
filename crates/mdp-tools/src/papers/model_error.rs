//! Three ways in which a learned model misleads.

use mdp_core::{Distribution, Policy, Schedule, Task};
use mdp_horizon::{Comparison, Horizon};

use super::{row, section};
use crate::Result;

const STAY: usize = 0;

fn compare(models: &[Task; 2], action: Option<usize>, steps: usize) -> Result<Comparison> {
    let dynamics = models[0].dynamics();
    let policy = action
        .map(|action| {
            Policy::deterministic(dynamics, |state| if state == 0 { action } else { STAY })
                .map(Schedule::from)
        })
        .transpose()?;
    Ok(Horizon::new(&models[0], steps).compare(
        &models[1],
        policy.as_ref(),
        &Distribution::point(dynamics.state_count(), 0)?,
    )?)
}

fn describe(name: impl ToString, found: &Comparison) -> Vec<String> {
    row(
        name,
        [
            found.return_learned.value,
            found.return_true.value,
            found.epsilon_reward,
            found.epsilon_transition,
            found.simulation_bound,
        ],
        3,
    )
}

fn header(first: &str) -> [&str; 6] {
    [first, "learned return", "true return", "ε_r", "ε_p", "simulation bound"]
}

pub(super) fn support() -> Result<String> {
    let model = |lands: usize| {
        Task::from_outcomes([
            (0, STAY, 0, 1.0, 1.0, 1.0),
            (0, 1, lands, 1.0, 1.0, 1.0),
            (1, STAY, 1, 1.0, 0.0, 1.0),
        ])
    };
    let models = [model(1)?, model(0)?];
    Ok(section(
        "A wrong model that is exact on the behaviour's support: it does not know that leaving is for good (H = 10)",
        &header("policy"),
        vec![
            describe("stay, as logged", &compare(&models, Some(STAY), 10)?),
            describe("leave", &compare(&models, Some(1), 10)?),
        ],
        "No test on the behaviour's own data can tell this model from the true one.",
    ))
}

pub(super) fn compounding() -> Result<String> {
    let model = |fall: f64| {
        Task::from_outcomes([
            (0, STAY, 0, 1.0 - fall, 1.0, 1.0),
            (0, STAY, 1, fall, 1.0, 1.0),
            (1, STAY, 1, 1.0, 0.0, 1.0),
        ])
    };
    let models = [model(0.001)?, model(0.0)?];
    Ok(section(
        "A one-step error that compounds: the model misses a 0.1% chance of losing all later rewards",
        &header("H"),
        [1, 10, 100, 1000]
            .into_iter()
            .map(|steps| Ok(describe(steps, &compare(&models, None, steps)?)))
            .collect::<Result<_>>()?,
        "The gap grows as H (H - 1) / 2 · ε_p, and meets the bound until H nears 1 / ε_p.",
    ))
}

pub(super) fn exploitation() -> Result<String> {
    let model = |unseen: f64| Task::from_outcomes([(0, STAY, 0, 1.0, 0.5, 1.0), (0, 1, 0, 1.0, unseen, 1.0)]);
    let models = [model(0.0)?, model(1.0)?];
    Ok(section(
        "An optimiser that picks an unseen action: the model guesses that it earns 1, and it earns 0 (H = 10)",
        &header("policy"),
        vec![
            describe("as logged", &compare(&models, Some(STAY), 10)?),
            describe("best in the model", &compare(&models, None, 10)?),
        ],
        "Optimising seeks out the model's errors: the plan that promises most is the worst there is.",
    ))
}
