//! Published experiments, rerun exactly.

mod model_error;
mod stability;
mod white;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};

use crate::{Error, Result};

/// Rerun published experiments exactly, and print our figures beside the published ones
#[derive(Parser)]
#[command(
    name = "mdp-papers",
    bin_name = "mdp-papers",
    version,
    max_term_width = 100,
    after_help = "Example:\n  mdp-papers taxi"
)]
struct Cli {
    /// The experiments to run [default: all]
    experiments: Vec<Experiment>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Experiment {
    /// White's three-state chain, which no state-based discount can express
    Chain,
    /// White's taxi under soft, hard, state-based and constant discounts
    Taxi,
    /// The taxi's contraction factor under a random policy
    TaxiContraction,
    /// Two states in which a per-transition λ breaks the on-policy contraction
    TwoState,
    /// Baird's counterexample, where TD diverges and emphatic TD does not
    Baird,
    /// A wrong model that is exact wherever the behaviour goes
    Support,
    /// A one-step error that compounds with the horizon
    Compounding,
    /// An optimiser that picks a falsely rewarding, unseen action
    Exploitation,
}

/// Runs `mdp-papers` with the arguments of this process.
pub fn main() -> ExitCode {
    let chosen = Cli::parse().experiments;
    let experiments = if chosen.is_empty() { Experiment::value_variants() } else { &chosen };
    crate::cli::exit_code(experiments.iter().enumerate().try_for_each(|(index, &experiment)| {
        let text = report(experiment)?;
        write!(std::io::stdout(), "{}{text}", if index == 0 { "" } else { "\n" })
            .map_err(|source| Error::Output { target: "standard output".into(), source })
    }))
}

fn report(experiment: Experiment) -> Result<String> {
    match experiment {
        Experiment::Chain => white::chain(),
        Experiment::Taxi => white::taxi(),
        Experiment::TaxiContraction => stability::taxi(),
        Experiment::TwoState => stability::two_state(),
        Experiment::Baird => stability::baird(),
        Experiment::Support => model_error::support(),
        Experiment::Compounding => model_error::compounding(),
        Experiment::Exploitation => model_error::exploitation(),
    }
}

/// A title, a table and what to make of it.
fn section(title: &str, header: &[&str], rows: Vec<Vec<String>>, reading: &str) -> String {
    format!("{title}\n\n{}\n{reading}\n", crate::cli::summary::aligned(header, rows))
}

fn row<const N: usize>(name: impl ToString, numbers: [f64; N], decimals: usize) -> Vec<String> {
    [name.to_string()]
        .into_iter()
        .chain(
            numbers.map(|number| if number.is_nan() { "-".into() } else { format!("{number:.decimals$}") }),
        )
        .collect()
}
