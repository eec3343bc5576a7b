//! Keeps the manual in step with the product.
//!
//! In a `console` block, each `$ mdp …` line is run and what follows it is replaced by its output. A block whose
//! opening line has `file=NAME` is saved under that name first. Each page runs in a scratch folder of its own.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{build_release, cargo, root, run};

pub fn generate(check: bool) -> Result<()> {
    let (binaries, reference) = (build_release()?, root().join("docs/commands.md"));
    let mut pages = vec![(command_reference(&binaries)?, reference.clone())];
    let manual =
        fs::read_dir(root().join("docs"))?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    for path in manual
        .into_iter()
        .chain([root().join("README.md")])
        .filter(|path| path.extension() == Some("md".as_ref()) && *path != reference)
    {
        pages.push((
            with_fresh_output(&fs::read_to_string(&path)?, &binaries)
                .with_context(|| path.display().to_string())?,
            path,
        ));
    }
    for (text, path) in
        pages.iter().filter(|(text, path)| fs::read_to_string(path).ok().as_ref() != Some(text))
    {
        ensure!(!check, "{} is stale; run `cargo xtask docs`", path.display());
        fs::write(path, text)?;
    }
    run(cargo().args(["doc", "--workspace", "--no-deps"]).env("RUSTDOCFLAGS", "-D warnings"))
}

/// What a command line prints, and its exit status.
fn output(line: &str, binaries: &Path, folder: &Path) -> Result<(String, i32)> {
    let words = shlex::split(line)
        .filter(|words| !words.is_empty())
        .with_context(|| format!("cannot parse `{line}`"))?;
    let done = Command::new(binaries.join(&words[0]))
        .args(&words[1..])
        .current_dir(folder)
        .env_remove("COLUMNS")
        .output();
    let done = done.with_context(|| format!("cannot run `{line}`"))?;
    Ok((String::from_utf8([done.stdout, done.stderr].concat())?, done.status.code().unwrap_or(-1)))
}

fn command_reference(binaries: &Path) -> Result<String> {
    let help =
        |command: &str| Ok::<_, anyhow::Error>(output(&format!("{command} --help"), binaries, root())?.0);
    let overview = help("mdp")?;
    let listed =
        overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help");
    let mut page = "# Commands\n\n`cargo xtask docs` generates this page from `--help`.\n".to_owned();
    for command in ["mdp".to_owned()]
        .into_iter()
        .chain(names.map(|name| format!("mdp {name}")))
        .chain(["mdp-papers".to_owned()])
    {
        let lines: Vec<String> = help(&command)?.lines().map(|line| line.trim_end().to_owned()).collect();
        page += &format!("\n## {command}\n\n```text\n{}\n```\n", lines.join("\n"));
    }
    Ok(page)
}

fn with_fresh_output(page: &str, binaries: &Path) -> Result<String> {
    let (folder, mut fresh, mut lines) = (tempfile::tempdir()?, String::new(), page.lines());
    while let Some(line) = lines.next() {
        fresh += &format!("{line}\n");
        let Some(opening) = line.strip_prefix("```") else { continue };
        let block: Vec<&str> = lines.by_ref().take_while(|line| *line != "```").collect();
        let mut body = block.join("\n") + "\n";
        if let Some((_, name)) = opening.split_once("file=") {
            fs::write(folder.path().join(name), &body)?;
        } else if opening == "console" {
            body.clear();
            for (index, command) in
                block.iter().enumerate().filter_map(|(index, line)| Some((index, line.strip_prefix("$ ")?)))
            {
                let (printed, status) = output(command, binaries, folder.path())?;
                let shows_error = block.get(index + 1).is_some_and(|line| line.starts_with("error"));
                ensure!((status != 0) == shows_error, "`{command}` ended with status {status}:\n{printed}");
                body += &format!("$ {command}\n{printed}");
            }
        }
        fresh += &format!("{body}```\n");
    }
    Ok(fresh)
}
