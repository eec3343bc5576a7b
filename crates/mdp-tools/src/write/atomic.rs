//! A file that replaces its old self only when it is complete.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::Sink;
use crate::{Error, Result};

pub(crate) struct Destination {
    path: PathBuf,
    /// The file being written and the path that it will take; nothing for standard output.
    draft: Option<(NamedTempFile, PathBuf)>,
}

impl Destination {
    pub(crate) fn create(path: &Path) -> Result<(Self, Sink)> {
        if path == Path::new("-") {
            return Ok((Self { path: "standard output".into(), draft: None }, Box::new(io::stdout())));
        }
        let (destination, file) = Self::create_file(path)?;
        Ok((destination, Box::new(file)))
    }

    pub(crate) fn create_file(path: &Path) -> Result<(Self, File)> {
        // A link keeps pointing at the file, which is replaced where it lives.
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let existing = target.metadata().ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file() || existing.permissions().readonly())
        {
            return Err(Error::in_file(
                path,
                "this is read-only or not an ordinary file; choose another output",
            ));
        }
        let folder =
            target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let create = || {
            let draft =
                tempfile::Builder::new().prefix(".mdp-").make_in(folder, |path| File::create_new(path))?;
            existing.map_or(Ok(()), |existing| draft.as_file().set_permissions(existing.permissions()))?;
            Ok((draft.as_file().try_clone()?, draft))
        };
        let (file, draft) = create().map_err(|error: io::Error| {
            Error::in_file(path, format_args!("cannot be created: {}", error.kind()))
        })?;
        Ok((Self { path: path.into(), draft: Some((draft, target)) }, file))
    }

    pub(crate) fn failure(&self, source: io::Error) -> Error {
        Error::Output { target: self.path.display().to_string(), source }
    }

    /// Puts the file in place, if writing it went well.
    pub(crate) fn commit(mut self, written: io::Result<()>) -> Result<()> {
        let place = |(draft, target): (NamedTempFile, PathBuf)| {
            draft.as_file().sync_all()?;
            Ok(drop(draft.persist(target)?))
        };
        written.and_then(|()| self.draft.take().map_or(Ok(()), place)).map_err(|error| self.failure(error))
    }
}
