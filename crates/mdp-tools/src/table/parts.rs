//! A folder as one table, which is how Spark and some databases save one.

use std::path::{Path, PathBuf};

use super::Schema;
use crate::error::quoted;
use crate::{Error, Result, source};

const DEEPEST: usize = 16;

/// The file itself, or the tables in and below a folder, in order of name.
pub(crate) fn parts(path: &Path, schema: &Schema) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut found = Vec::new();
    collect(path, schema, 0, &mut found)?;
    if found.is_empty() {
        return Err(Error::in_file(path, "this folder has no .parquet, .csv or .tsv files"));
    }
    Ok(found)
}

fn collect(folder: &Path, schema: &Schema, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    if depth > DEEPEST {
        return Err(Error::in_file(folder, format_args!("folders are nested more than {DEEPEST} deep")));
    }
    let entries = std::fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let mut entries = entries.map_err(|error| source::unreadable(folder, error))?;
    entries.sort();
    for path in entries {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with(['.', '_']) {
            continue;
        } else if let Some((column, _)) = name.split_once('=').filter(|(column, _)| schema.reads(column)) {
            return Err(Error::in_file(
                &path,
                format_args!(
                    "the table is partitioned by {}, so its files lack that column; write it without partitioning on it",
                    quoted(column)
                ),
            ));
        } else if path.is_dir() {
            collect(&path, schema, depth + 1, found)?;
        } else if ["parquet", "pq", "csv", "tsv"].contains(&source::extension(&path).as_str()) {
            found.push(path);
        }
    }
    Ok(())
}
