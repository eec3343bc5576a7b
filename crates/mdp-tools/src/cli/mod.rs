//! The command line.

mod analysis;
mod analyze;
mod answer;
mod answer_file;
mod args;
mod audit;
mod check;
mod compare;
mod convert;
mod epsilon;
mod example;
mod improve;
mod json;
mod learn;
mod manuals;
mod many;
mod mpc;
mod options;
mod pictures;
mod prediction;
mod progress;
mod question;
mod risk;
mod rollout;
mod sample;
mod session;
mod stop;
pub(crate) mod summary;
mod tasks;
mod td;
mod thin;

use std::io::ErrorKind;
use std::process::ExitCode;

use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use session::Session;

use crate::{Error, Result};

/// The definition of every command, for generating documentation.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Runs `mdp` with the arguments of this process.
pub fn main() -> ExitCode {
    exit_code(run(Cli::parse()))
}

pub(crate) fn exit_code(outcome: Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Output { source, .. }) if source.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            error.to_string().lines().for_each(|line| session::tell("error", line));
            ExitCode::from(error.exit_status())
        }
    }
}

fn run(Cli { command, global }: Cli) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(global.threads.map_or(0, usize::from))
        .use_current_thread();
    pool.build_global().map_err(|error| {
        Error::input(format!("cannot start the threads: {error}; pass a smaller --threads"))
    })?;
    let session = Session::new(global, command.report());
    match command {
        Command::Solve(solve) => {
            question::run(&session, &solve.question, question::Role::Solve { minimize: solve.minimize })
        }
        Command::Eval(eval) => {
            question::run(&session, &eval.question, question::Role::Eval { policy: eval.policy.as_deref() })
        }
        Command::Rollout(rollout) => rollout::run(&session, &rollout),
        Command::Mpc(args) => mpc::run(&session, &args),
        Command::Options(args) => options::run(&session, &args),
        Command::Epsilon(args) => epsilon::run(&session, &args),
        Command::Analyze(args) => analyze::run(&session, &args),
        Command::Td(args) => td::run(&session, &args),
        Command::Learn(args) => learn::run(&session, &args),
        Command::Improve(args) => improve::run(&session, &args),
        Command::Audit(args) => audit::run(&session, &args),
        Command::Compare(args) => compare::run(&session, &args),
        Command::Convert(args) => convert::run(&session, &args),
        Command::Check(check) => check::run(&session, &check),
        Command::Example(example) => example::run(&session, &example),
        Command::Completions { shell } => manuals::completions(shell),
        Command::Man { folder } => manuals::man_pages(&folder),
    }
}
