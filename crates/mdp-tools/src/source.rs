//! Opening a file as bytes or as text.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, Result};

/// The longest line of a model checker's file.
const MAX_LINE: u64 = 1 << 20;

/// A file's extension in lower case, looking past `.gz` and the name of a sheet.
pub(crate) fn extension(path: &Path) -> String {
    let name = without_sheet(path).0.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.').map_or("", |(_, extension)| extension).to_owned()
}

/// The file and the sheet that `book.xlsx#sheet` names.
pub(crate) fn without_sheet(path: &Path) -> (&Path, Option<&str>) {
    let text = path.to_str().unwrap_or_default();
    let end = text.to_ascii_lowercase().find(".xlsx#").map(|at| at + ".xlsx".len());
    end.map_or((path, None), |end| (Path::new(&text[..end]), Some(&text[end + 1..])))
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
    Error::in_file(path, format_args!("cannot be read: {}", crate::error::printable(error)))
}

/// Refuses `unpacked` bytes if they are too many to have come from `packed` ones in good faith.
pub(crate) fn check_expansion(packed: u64, unpacked: u64) -> io::Result<()> {
    if unpacked <= packed.saturating_mul(200).saturating_add(32 << 20) {
        return Ok(());
    }
    Err(io::Error::other(
        "it unpacks to more than the limit of 32 MB plus 200 times its size; if it is genuine, save it uncompressed",
    ))
}

/// Counts the bytes that pass through it.
pub(crate) struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| _ = self.1.fetch_add(read as u64, Ordering::Relaxed))
    }
}

/// A decoder that fails as soon as it has expanded its input too far.
pub(crate) struct Unpacking<D> {
    decoder: D,
    packed: Arc<AtomicU64>,
    unpacked: u64,
}

impl<D> Unpacking<D> {
    pub(crate) fn new<R>(input: R, decoder: impl FnOnce(Counted<R>) -> D) -> Self {
        let packed = Arc::new(AtomicU64::new(0));
        Self { decoder: decoder(Counted(input, packed.clone())), packed, unpacked: 0 }
    }
}

impl<D: Read> Read for Unpacking<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check_expansion(self.packed.load(Ordering::Relaxed), self.unpacked)?;
        self.decoder.read(buffer).inspect(|&read| self.unpacked += read as u64)
    }
}

/// Runs another crate's parser, which may panic on a damaged file, and makes that an error about the file.
pub(crate) fn contained<T>(path: &Path, parse: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static PARSING: Cell<bool> = const { Cell::new(false) });
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !PARSING.get() {
                usual(panic)
            }
        }));
    });
    let before = PARSING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(parse));
    PARSING.set(before);
    outcome.unwrap_or_else(|_| Err(unreadable(path, "the file is damaged")))
}

/// The text of a file, or of standard input for `-`, as UTF-8. Bytes that are not valid in their encoding come
/// through as invalid UTF-8 or as U+FFFD, and the parsers refuse both.
pub(crate) fn text(path: &Path, encoding: Option<&'static Encoding>) -> Result<impl Read + Send + use<>> {
    let bytes: Box<dyn Read + Send> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ if is_gzipped(path) => Box::new(Unpacking::new(open(path)?, flate2::read::MultiGzDecoder::new)),
        _ => Box::new(open(path)?),
    };
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes))
}

/// Marks a cell of a workbook that holds neither text nor a number. What it does hold follows.
pub(crate) const ODD_CELL: &str = "\0cell:";

/// Text that decoded without loss.
pub(crate) fn decoded(bytes: &[u8]) -> Result<&str, String> {
    std::str::from_utf8(bytes).ok().filter(|text| !text.contains(['\u{fffd}', '\0'])).ok_or_else(|| {
        let text = String::from_utf8_lossy(bytes);
        match text.strip_prefix(ODD_CELL) {
            Some(held) => format!("the cell holds {}; format it as text or a number, and type it again", crate::error::shown(held)),
            None => format!(
                "{} is not valid text; save the file as UTF-8, or name its encoding, as in --encoding windows-1252",
                crate::error::quoted(text)
            ),
        }
    })
}

/// The whole text of a file of at most `limit` bytes.
pub(crate) fn whole_text(path: &Path, encoding: Option<&'static Encoding>, limit: u64) -> Result<String> {
    let too_long = || {
        Error::in_file(
            path,
            format_args!("its text is longer than the limit of {} MB for this format", limit >> 20),
        )
    };
    if path.metadata().is_ok_and(|file| file.len() > limit) {
        return Err(too_long());
    }
    let mut bytes = Vec::new();
    text(path, encoding)?.take(limit + 1).read_to_end(&mut bytes).map_err(|error| unreadable(path, error))?;
    if bytes.len() as u64 > limit {
        return Err(too_long());
    }
    for (line, bytes) in bytes.split(|&byte| byte == b'\n').enumerate() {
        decoded(bytes).map_err(|fault| Error::at_line(path, line + 1, fault))?;
    }
    String::from_utf8(bytes).map_err(|error| unreadable(path, error))
}

/// Shows `each` every line's number and trimmed bytes, and returns the last number. A fault gets the file and line.
pub(crate) fn lines(
    path: &Path,
    encoding: Option<&'static Encoding>,
    mut each: impl FnMut(usize, &[u8]) -> Result<(), String>,
) -> Result<usize> {
    let (mut input, mut line) = (BufReader::with_capacity(1 << 16, text(path, encoding)?), Vec::new());
    for number in 1.. {
        line.clear();
        let outcome = match (&mut input)
            .take(MAX_LINE)
            .read_until(b'\n', &mut line)
            .map_err(|error| unreadable(path, error))?
        {
            0 => return Ok((number - 1).max(1)),
            length if length as u64 == MAX_LINE => Err("the line is longer than the limit of 1 MB".into()),
            _ if number == 1 && line.get(257..262) == Some(b"ustar") => {
                Err("this is a tar archive, as Storm writes when it compresses; unpack it with tar first"
                    .into())
            }
            _ => each(number, line.trim_ascii()),
        };
        outcome.map_err(|fault| Error::at_line(path, number, fault))?;
    }
    unreachable!("a file ends")
}
