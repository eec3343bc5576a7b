//! Maintenance commands: `cargo xtask --help`.

mod bench;
mod docs;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

/// Maintenance commands for the workspace
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check the snapshots of what the commands print
    Snapshots {
        /// Accept what they print now
        #[arg(long)]
        update: bool,
    },
    /// Generate the command reference, the output shown in the manual, and rustdoc
    Docs {
        /// Change nothing, and fail if anything is stale
        #[arg(long)]
        check: bool,
    },
    /// Feed damaged files to every parser, all at once
    Fuzz {
        /// For how long
        #[arg(long, default_value_t = 10)]
        minutes: u64,
        /// Only the parser with this in its name
        #[arg(default_value = "")]
        parser: String,
    },
    /// Time mdp beside its peers, which need Python 3.11 or later; `drn`, `shapes`, `reading`, `small`, `huge N` and `kernels` select the other benchmarks
    #[command(disable_help_flag = true)]
    Bench {
        /// Jobs and options for the benchmark; pass --help to list them
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Snapshots { update } => run(cargo()
            .args(["test", "--package", "mdp-tests", "cli::"])
            .env("INSTA_UPDATE", if update { "always" } else { "no" })),
        Task::Fuzz { minutes, parser } => run(cargo()
            .args([
                "test",
                "--package",
                "mdp-tests",
                &format!("fuzz::{parser}"),
                "--",
                "--nocapture",
                "--test-threads=16",
            ])
            .env("FUZZ_SECONDS", (60 * minutes).to_string())),
        Task::Docs { check } => docs::generate(check),
        Task::Bench { arguments } => bench::run(&arguments),
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root());
    command
}

fn run(command: &mut Command) -> Result<()> {
    let status =
        command.status().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(status.success(), "{} failed: {status}", command.get_program().display());
    Ok(())
}

/// Builds the binaries, and returns their folder.
fn build_release() -> Result<PathBuf> {
    run(cargo().args(["build", "--release", "--package", "mdp-tools", "--bins"]))?;
    Ok(target().join("release"))
}
