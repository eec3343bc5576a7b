//! Writing tables and arrays, whole or not at all.

mod atomic;
mod checkers;
mod dense;
mod dot;
mod model;
mod npz;
mod numbered;
mod parquet;
mod policy;
mod text;
mod workbook;

use std::io::{self, Write};
use std::path::Path;

pub(crate) use atomic::{Destination, discard_drafts};
use mdp_core::Label;
pub use model::{ModelFormat, Written};
pub(crate) use npz::Arrays;

use crate::{Error, Result, source};

type ByRow<'a, T> = Box<dyn Fn(usize) -> T + Sync + 'a>;

/// The cells of a column, computed as they are written.
pub(crate) enum Cells<'a> {
    /// Labels, some perhaps absent, and whether all are integers.
    Labels(ByRow<'a, Option<Label<'a>>>, bool),
    /// NaN is written as an empty cell.
    Numbers(ByRow<'a, f64>),
    Flags(ByRow<'a, bool>),
}

/// Rows to write.
pub(crate) struct Sheet<'a> {
    rows: usize,
    columns: Vec<(String, Cells<'a>)>,
}

impl<'a> Sheet<'a> {
    pub(crate) fn new(rows: usize) -> Self {
        Self { rows, columns: Vec::new() }
    }

    fn with(mut self, name: &str, cells: Cells<'a>) -> Self {
        self.columns.push((name.into(), cells));
        self
    }

    pub(crate) fn labels(
        self,
        name: &str,
        labels: &'a mdp_core::Labels,
        index: impl Fn(usize) -> Option<usize> + Sync + 'a,
    ) -> Self {
        self.with(
            name,
            Cells::Labels(
                Box::new(move |row| index(row).map(|index| labels.get(index))),
                labels.are_integers(),
            ),
        )
    }

    pub(crate) fn text(self, name: &str, text: impl Fn(usize) -> &'a str + Sync + 'a) -> Self {
        self.with(name, Cells::Labels(Box::new(move |row| Some(Label::Text(text(row)))), false))
    }

    pub(crate) fn integers(self, name: &str, integer: impl Fn(usize) -> Option<usize> + Sync + 'a) -> Self {
        self.with(
            name,
            Cells::Labels(
                Box::new(move |row| integer(row).map(|integer| Label::Integer(integer as i64))),
                true,
            ),
        )
    }

    pub(crate) fn numbers(self, name: &str, number: impl Fn(usize) -> f64 + Sync + 'a) -> Self {
        self.with(name, Cells::Numbers(Box::new(number)))
    }

    pub(crate) fn flags(self, name: &str, flag: impl Fn(usize) -> bool + Sync + 'a) -> Self {
        self.with(name, Cells::Flags(Box::new(flag)))
    }
}

/// What a file's extension asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Text(u8),
    Parquet,
    Workbook,
    Npz,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        match source::extension(path).as_str() {
            _ if path == Path::new("-") => Ok(Self::Text(b',')),
            "csv" => Ok(Self::Text(b',')),
            "tsv" => Ok(Self::Text(b'\t')),
            "parquet" if !source::is_gzipped(path) => Ok(Self::Parquet),
            "xlsx" if !source::is_gzipped(path) && source::without_sheet(path).1.is_none() => {
                Ok(Self::Workbook)
            }
            "npz" if !source::is_gzipped(path) => Ok(Self::Npz),
            _ => Err(Error::in_file(
                path,
                "the output must end in .csv, .tsv, .csv.gz, .parquet, .xlsx or .npz; for JSON, use --json",
            )),
        }
    }
}

/// Starts a file as arrays or as a table, whichever its extension asks for.
pub(crate) fn create(path: &Path) -> Result<(Option<Arrays>, Option<TableFile>)> {
    Ok(if Format::of(path)? == Format::Npz {
        (Some(Arrays::create(path)?), None)
    } else {
        (None, Some(TableFile::create(path)?))
    })
}

/// A file that takes sheets with the same columns, one after another.
pub(crate) struct TableFile {
    destination: Destination,
    writer: Writer,
}

enum Writer {
    Text(text::Writer),
    Parquet(Box<parquet::Writer>),
    Workbook(Box<workbook::Writer>),
}

impl TableFile {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let format = Format::of(path)?;
        let (destination, file) = Destination::create(path)?;
        let writer = match format {
            Format::Text(delimiter) => {
                Writer::Text(text::Writer::new(file, delimiter, source::is_gzipped(path)))
            }
            Format::Parquet => Writer::Parquet(Box::new(parquet::Writer::new(file))),
            Format::Workbook => Writer::Workbook(Box::new(workbook::Writer::new(file))),
            Format::Npz => {
                return Err(Error::in_file(
                    path,
                    "this result is a table; write it to .csv, .tsv or .parquet",
                ));
            }
        };
        Ok(Self { destination, writer })
    }

    pub(crate) fn push(&mut self, sheet: &Sheet) -> Result<()> {
        let written = match &mut self.writer {
            Writer::Text(writer) => writer.push(sheet),
            Writer::Workbook(writer) if !writer.has_room(sheet) => {
                return Err(Error::input(
                    "a sheet of a workbook holds only 1048576 rows; write .csv or .parquet",
                ));
            }
            Writer::Workbook(writer) => writer.push(sheet).map_err(io::Error::other),
            Writer::Parquet(writer) => writer.push(sheet).map_err(io::Error::other),
        };
        written.map_err(|error| self.destination.failure(error))
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.close()?.place()
    }

    /// Ends the file, without putting it in place yet.
    pub(crate) fn close(self) -> Result<Destination> {
        self.destination.close(match self.writer {
            Writer::Text(writer) => writer.finish(),
            Writer::Workbook(writer) => writer.finish().map_err(io::Error::other),
            Writer::Parquet(writer) => writer.finish().map_err(io::Error::other),
        })
    }

    pub(crate) fn write(path: &Path, sheet: &Sheet) -> Result<()> {
        let mut file = Self::create(path)?;
        file.push(sheet)?;
        file.finish()
    }
}

/// Where the bytes go.
pub(crate) type Sink = Box<dyn Write + Send>;
