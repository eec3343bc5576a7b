//! A sheet of an Excel workbook, which is handed to the reader of text so that the same rules hold.

use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use calamine::{DataRef, Reader as _, Xlsx};

use super::{Header, Schema, cell, text};
use crate::error::{listed, quoted, suggestion};
use crate::{Error, Result, source};

/// Opens the sheet that is named, or else the only one that has the schema's columns.
pub(super) fn open(path: &Path, schema: &Schema) -> Result<(text::Reader, Header)> {
    let (file, wanted) = source::without_sheet(path);
    let length = source::open(file)?.metadata().map_or(0, |metadata| metadata.len());
    check_size(file, length).map_err(|error| source::unreadable(file, error))?;
    source::contained(file, || {
        let mut book = Xlsx::new(BufReader::new(source::open(file)?))
            .map_err(|error| source::unreadable(file, error))?;
        let (names, mut fitting, mut first_error) = (book.sheet_names(), Vec::new(), None);
        for name in names.iter().filter(|name| wanted.is_none_or(|wanted| wanted == *name)) {
            let text = as_text(&mut book, name, length).map_err(|error| source::unreadable(path, error));
            match text.and_then(|text| text::Reader::open(path, Box::new(Cursor::new(text)), schema)) {
                Ok(opened) => fitting.push((name, opened)),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        if let [(first, _), _, ..] = &fitting[..] {
            let (all, example) =
                (listed(fitting.iter().map(|sheet| sheet.0)), format!("{}#{first}", file.display()));
            return Err(Error::in_file(
                file,
                format_args!(
                    "the sheets {all} could each be this table; name one, as in {}",
                    quoted(example)
                ),
            ));
        }
        let wanted = wanted.unwrap_or_default();
        let absent = || {
            Error::in_file(
                file,
                format_args!(
                    "there is no sheet {}{}; there are {}",
                    quoted(wanted),
                    suggestion(wanted, &names),
                    listed(&names)
                ),
            )
        };
        fitting.pop().map(|(_, opened)| opened).ok_or_else(|| first_error.unwrap_or_else(absent))
    })
}

/// Unpacks everything once, since the sizes that an archive declares may be false.
fn check_size(file: &Path, length: u64) -> io::Result<()> {
    let (mut archive, mut unpacked) = (zip::ZipArchive::new(std::fs::File::open(file)?)?, 0);
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        while let more @ 1.. = io::copy(&mut (&mut entry).take(1 << 20), &mut io::sink())? {
            unpacked += more;
            source::check_expansion(length, unpacked)?;
        }
    }
    Ok(())
}

/// A sheet as CSV, with each row on the line of its number.
fn as_text(book: &mut Xlsx<BufReader<std::fs::File>>, sheet: &str, length: u64) -> io::Result<Vec<u8>> {
    let (mut cells, mut text, mut at) =
        (book.worksheet_cells_reader(sheet).map_err(io::Error::other)?, Vec::new(), (0, 0));
    while let Some(cell) = cells.next_cell().map_err(io::Error::other)? {
        // Only a leading apostrophe could be mistaken for a guard.
        let quote = |text: &str| {
            format!(
                "\"{}\"",
                if text.starts_with('\'') && !cell::seems_padded(text) {
                    cell::guarded(text)
                } else {
                    text.into()
                }
                .replace('"', "\"\"")
            )
        };
        let value = match cell.get_value() {
            DataRef::Empty => continue,
            DataRef::Int(number) => number.to_string(),
            DataRef::Float(number) => number.to_string(),
            DataRef::Bool(flag) => flag.to_string(),
            DataRef::String(text) => quote(text.trim()),
            DataRef::SharedString(text) => quote(text.trim()),
            DataRef::Error(error) => format!("{}the error {error}", source::ODD_CELL),
            _ => format!("{}a date or a time", source::ODD_CELL),
        };
        let (row, column) = cell.get_position();
        if (row, column) < at || row >= 1 << 20 || column >= 1 << 14 {
            return Err(io::Error::other("its cells are out of order or out of range"));
        }
        text.resize(text.len() + (row - at.0) as usize, b'\n');
        text.resize(text.len() + (column - if row > at.0 { 0 } else { at.1 }) as usize, b',');
        text.extend(value.bytes());
        source::check_expansion(length, text.len() as u64)?;
        at = (row, column);
    }
    Ok(text)
}
