//! Models built into the binary, named as `example:NAME` or `example:NAME:key=value,key=value`.

mod economics;
mod grids;
mod random;
mod taxi;

use mdp_core::{Dynamics, Labels, Signal};

use crate::error::{listed, quoted, suggestion};
use crate::{Error, Model, Result};

/// The most outcomes that an example may be scaled to.
const MAX_OUTCOMES: f64 = 2e8;

/// A built-in model.
#[derive(Debug)]
pub struct Example {
    /// What follows `example:`.
    pub name: &'static str,
    /// What it models.
    pub about: &'static str,
    /// Options that solve it.
    pub options: &'static str,
    /// What can be changed.
    pub parameters: &'static [Parameter],
    build: fn(&[f64]) -> Result<Model>,
}

/// A number that an [`Example`] depends on.
#[derive(Debug)]
pub struct Parameter {
    /// Its key.
    pub name: &'static str,
    /// Its value when none is given.
    pub default: f64,
    least: f64,
    most: f64,
    whole: bool,
}

const fn count(name: &'static str, default: u32, least: u32) -> Parameter {
    Parameter { name, default: default as f64, least: least as f64, most: 1e9, whole: true }
}

const fn fraction(name: &'static str, default: f64) -> Parameter {
    Parameter { name, default, least: 0.0, most: 1.0, whole: false }
}

/// Every example.
pub const EXAMPLES: &[Example] = &[
    Example {
        name: "gridworld",
        about: "A slippery square grid with a goal in the far corner; each step costs 1",
        options: "--gamma 0.99",
        parameters: &[count("size", 4, 2), fraction("slip", 0.2)],
        build: |p| grids::gridworld(p[0] as usize, p[1]),
    },
    Example {
        name: "four-rooms",
        about: "Four rooms joined by hallways; entering the east one earns 1 and ends",
        options: "--gamma 0.9",
        parameters: &[fraction("slip", 0.3)],
        build: |p| grids::four_rooms(p[0]),
    },
    Example {
        name: "taxi",
        about: "A taxi that pays for turning, with soft termination on each pickup",
        options: "",
        parameters: &[fraction("gamma", 0.99), fraction("pickup_gamma", 0.1)],
        build: |p| taxi::taxi(p[0], p[1]),
    },
    Example {
        name: "inventory",
        about: "A shop that orders stock against random demand",
        options: "--gamma 0.95",
        parameters: &[count("capacity", 10, 1)],
        build: |p| economics::inventory(p[0] as usize),
    },
    Example {
        name: "random",
        about: "Random successors and rewards in [0, 1]",
        options: "--gamma 0.99",
        parameters: &[
            count("states", 100, 1),
            count("actions", 4, 1),
            count("outcomes", 5, 1),
            count("seed", 0, 0),
        ],
        build: |p| random::model(p[0] as usize, p[1] as usize, p[2] as usize, p[3] as u64),
    },
    Example {
        name: "switching-inventory",
        about: "The shop under an interest rate that switches between -1% and 8%",
        options: "--allow-gamma-above-one",
        parameters: &[count("capacity", 10, 1), fraction("persistence", 0.9)],
        build: |p| economics::switching_inventory(p[0] as usize, p[1]),
    },
    Example {
        name: "pricing",
        about: "Price-dividend ratios under a pricing kernel with a boom and a slump",
        options: "--allow-gamma-above-one",
        parameters: &[
            fraction("beta", 0.98),
            Parameter { name: "aversion", default: 2.0, least: 0.0, most: 100.0, whole: false },
        ],
        build: |p| economics::pricing(p[0], p[1]),
    },
];

/// Builds `NAME` or `NAME:key=value,key=value`.
pub fn build(specification: &str) -> Result<Model> {
    let (name, settings) = specification.split_once(':').unwrap_or((specification, ""));
    let names = || EXAMPLES.iter().map(|example| example.name);
    let example = EXAMPLES.iter().find(|example| example.name == name);
    let example = example.ok_or_else(|| {
        Error::input(format!(
            "there is no example {}{}; the examples are {}",
            quoted(name),
            suggestion(name, names()),
            listed(names())
        ))
    })?;
    let mut values: Vec<f64> = example.parameters.iter().map(|parameter| parameter.default).collect();
    for setting in settings.split([',', ':']).filter(|setting| !setting.is_empty()) {
        let (key, value) = setting.split_once('=').unwrap_or((setting, ""));
        let keys = || example.parameters.iter().map(|parameter| parameter.name);
        let index = keys().position(|known| known == key);
        let index = index.ok_or_else(|| {
            Error::input(format!(
                "example:{name} has no parameter {}{}; it has {}",
                quoted(key),
                suggestion(key, keys()),
                listed(keys())
            ))
        })?;
        let Parameter { least, most, whole, .. } = example.parameters[index];
        let valid = value
            .parse()
            .ok()
            .filter(|value: &f64| (least..=most).contains(value) && (!whole || value.fract() == 0.0));
        let kind = if whole { "whole number" } else { "number" };
        values[index] = valid.ok_or_else(|| {
            Error::input(format!(
                "example:{name}: {key} is {}, but must be a {kind} from {least} to {most}",
                quoted(value)
            ))
        })?;
    }
    let mut model = (example.build)(&values).map_err(|error| error.about(format_args!("example:{name}")))?;
    model.name = format!("example:{specification}");
    Ok(model)
}

/// Refuses a size before anything is built.
fn check_size(factors: &[usize]) -> Result<()> {
    let outcomes: f64 = factors.iter().map(|&factor| factor as f64).product();
    if outcomes > MAX_OUTCOMES {
        return Err(Error::input(format!(
            "that would make about {outcomes:.1e} transitions, and the limit for an example is {MAX_OUTCOMES:.0e}"
        )));
    }
    Ok(())
}

fn model(dynamics: Dynamics, states: Labels, actions: Labels, reward: Signal) -> Result<Model> {
    let mut model = Model::new("", dynamics, states, actions)?;
    model.columns.rewards.insert(String::new(), reward);
    Ok(model)
}
