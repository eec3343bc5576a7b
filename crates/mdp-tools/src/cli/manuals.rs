//! `mdp completions` and `mdp man`, which come from the same definitions as the help.

use std::io::Write;
use std::path::Path;

use crate::{Error, Result};

pub(super) fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::command(), "mdp", &mut script);
    std::io::stdout()
        .write_all(&script)
        .map_err(|source| Error::Output { target: "standard output".into(), source })
}

pub(super) fn man_pages(folder: &Path) -> Result<()> {
    let written =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(super::command(), folder));
    written.map_err(|source| Error::Output { target: folder.display().to_string(), source })
}
