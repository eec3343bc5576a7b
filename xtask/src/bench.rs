//! Runs the benchmarks, with the peers in a Python environment of their own under `target/`.

use std::process::Command;

use anyhow::Result;

use crate::{build_release, cargo, root, target};

pub fn run(arguments: &[String]) -> Result<()> {
    let (script, arguments) = match arguments.split_first() {
        Some((first, rest)) if first == "kernels" => {
            return crate::run(
                cargo().args(["bench", "--package", "mdp-tests", "--bench", "kernels", "--"]).args(rest),
            );
        }
        Some((first, _)) if first == "huge" => {
            return crate::run(
                cargo().args(["bench", "--package", "mdp-tests", "--bench", "sizes", "--"]).args(arguments),
            );
        }
        Some((first, rest)) if ["drn", "shapes", "reading", "small"].contains(&first.as_str()) => {
            (format!("{first}.py"), rest)
        }
        _ => ("run.py".into(), arguments),
    };
    let (scripts, environment) = (root().join("xtask/bench"), target().join("peers"));
    let python = environment.join(if cfg!(windows) { "Scripts/python" } else { "bin/python" });
    if !environment.exists() {
        crate::run(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
    }
    crate::run(
        Command::new(&python)
            .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"])
            .arg(scripts.join("requirements.txt")),
    )?;
    crate::run(
        Command::new(python).arg(scripts.join(script)).arg(build_release()?.join("mdp")).args(arguments),
    )
}
