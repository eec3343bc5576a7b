//! A file that replaces its old self only when it is complete.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

use super::Sink;
use crate::{Error, Result, source};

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
            if let Ok(mut drafts) = DRAFTS.lock() {
                drafts.retain(|draft| draft.exists());
                drafts.push(draft.path().into());
            }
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

    /// Writes a whole file, gzipped if its name says so, without putting it in place yet.
    pub(crate) fn written(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        let (destination, sink) = Self::create(path)?;
        let written = if source::is_gzipped(path) {
            let mut out = BufWriter::new(GzEncoder::new(sink, flate2::Compression::default()));
            write(&mut out).and_then(|()| out.into_inner()?.finish()?.flush())
        } else {
            let mut out = BufWriter::with_capacity(1 << 16, sink);
            write(&mut out).and_then(|()| out.flush())
        };
        destination.close(written)
    }

    /// Makes sure that the draft is on the disk, if writing it went well.
    pub(crate) fn close(self, written: io::Result<()>) -> Result<Self> {
        let synced = written
            .and_then(|()| self.draft.as_ref().map_or(Ok(()), |(draft, _)| draft.as_file().sync_all()));
        synced.map_err(|error| self.failure(error)).map(|()| self)
    }

    /// Puts a closed draft in place.
    pub(crate) fn place(mut self) -> Result<()> {
        self.draft
            .take()
            .map_or(Ok(()), |(draft, target)| draft.persist(target).map(drop))
            .map_err(|error| self.failure(error.into()))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

/// Every draft of this process, so that an interrupt can clear away those that are left.
static DRAFTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes the files that are half written, for a process that is about to end.
pub(crate) fn discard_drafts() {
    DRAFTS.lock().iter().flat_map(|drafts| drafts.iter()).for_each(|draft| _ = std::fs::remove_file(draft));
}
