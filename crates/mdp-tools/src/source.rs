//! Opening a file as bytes or as text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, Result};

/// A file's extension in lower case, looking past `.gz`.
pub(crate) fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.').map_or("", |(_, extension)| extension).to_owned()
}

pub(crate) fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

pub(crate) fn open(path: &Path) -> Result<File> {
    if path.is_dir() {
        return Err(Error::in_file(path, "this is a folder; name a file in it"));
    }
    File::open(path).map_err(|error| unreadable(path, error))
}

pub(crate) fn unreadable(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::in_file(path, format_args!("cannot be read: {error}"))
}

/// The text of a file, or of standard input for `-`, as UTF-8. Bytes that are not valid in their encoding come
/// through as invalid UTF-8 or as U+FFFD, and the parsers refuse both.
pub(crate) fn text(path: &Path, encoding: Option<&'static Encoding>) -> Result<impl Read + Send + use<>> {
    let bytes: Box<dyn Read + Send> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ if is_gzipped(path) => Box::new(flate2::read::MultiGzDecoder::new(open(path)?)),
        _ => Box::new(open(path)?),
    };
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes))
}

/// Text that decoded without loss.
pub(crate) fn decoded(bytes: &[u8]) -> Result<&str, String> {
    std::str::from_utf8(bytes).ok().filter(|text| !text.contains(['\u{fffd}', '\0'])).ok_or_else(|| {
        let text = crate::error::quoted(String::from_utf8_lossy(bytes));
        format!("{text} is not valid text; save the file as UTF-8, or name its encoding, as in --encoding windows-1252")
    })
}

/// The whole text of a file of at most `limit` bytes.
pub(crate) fn whole_text(path: &Path, encoding: Option<&'static Encoding>, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    text(path, encoding)?.take(limit + 1).read_to_end(&mut bytes).map_err(|error| unreadable(path, error))?;
    if bytes.len() as u64 > limit {
        return Err(Error::in_file(
            path,
            format_args!("its text is longer than the limit of {} MB for this format", limit >> 20),
        ));
    }
    for (line, bytes) in bytes.split(|&byte| byte == b'\n').enumerate() {
        decoded(bytes)
            .map_err(|fault| Error::input(format!("{}, line {}: {fault}", path.display(), line + 1)))?;
    }
    String::from_utf8(bytes).map_err(|error| unreadable(path, error))
}
