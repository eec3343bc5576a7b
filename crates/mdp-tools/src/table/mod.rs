//! The one reader of tables, whatever they hold: delimited text, Parquet or a workbook, into typed columns.

pub(crate) mod cell;
mod coded;
mod dictionary;
mod header;
mod parquet;
mod parts;
mod plain;
mod text;
mod workbook;

use std::path::{Path, PathBuf};

use dictionary::Texts;
pub(crate) use dictionary::{BLANK, Dictionary, checked_labels, composed};
use encoding_rs::Encoding;
pub(crate) use header::{Extra, Field, Header, Kind, Schema, fields};
pub(crate) use parts::parts;

use crate::error::{Faults, listed};
use crate::{Error, Result, source};

/// The cells of one column.
#[derive(Debug)]
pub(crate) enum Column {
    /// Codes, and the texts that they stand for.
    Labels(Vec<u32>, Texts),
    /// NaN where a cell is blank or faulty.
    Numbers(Vec<f64>),
    Flags(Vec<bool>),
}

impl Column {
    fn new(kind: Kind, room: usize) -> Self {
        match kind {
            Kind::Label => Self::Labels(Vec::with_capacity(room), Texts::default()),
            Kind::Number => Self::Numbers(Vec::with_capacity(room)),
            Kind::Flag => Self::Flags(Vec::with_capacity(room)),
        }
    }

    /// Adds a cell of text. A cell that is refused leaves a stand-in, so that the columns stay in step.
    #[inline(always)]
    fn push_text(&mut self, text: &[u8], may_be_blank: bool, marks: &mut cell::Marks) -> Result<(), String> {
        if text.is_empty() {
            return self.push_blank(may_be_blank);
        }
        let pushed = match self {
            Self::Labels(codes, dictionary) => dictionary.code_of_cell(text).map(|code| codes.push(code)),
            Self::Numbers(numbers) => cell::number(text, marks).map(|number| numbers.push(number)),
            Self::Flags(flags) => cell::flag(text).map(|flag| flags.push(flag)),
        };
        pushed.inspect_err(|_| _ = self.push_blank(true))
    }

    fn push_blank(&mut self, allowed: bool) -> Result<(), String> {
        match self {
            Self::Labels(codes, _) => codes.push(BLANK),
            Self::Numbers(numbers) => numbers.push(f64::NAN),
            Self::Flags(flags) => flags.push(false),
        }
        if allowed { Ok(()) } else { Err("the cell is empty; fill it in, or delete the row".into()) }
    }
}

/// Consecutive rows, parsed.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    rows: usize,
    /// One for each of the header's bound columns.
    columns: Vec<Column>,
    /// A row and its line, wherever a row does not follow on the next line.
    lines: Vec<(usize, usize)>,
    /// A line, and what is wrong there.
    faults: Vec<(usize, String)>,
}

/// Where each row of a table is in its files.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lines {
    /// Each file's first row, its path, and what it is divided into: lines or rows.
    files: Vec<(usize, PathBuf, &'static str)>,
    jumps: Vec<(usize, usize)>,
}

impl Lines {
    /// The file and line of a row.
    pub(crate) fn place(&self, row: usize) -> String {
        let (known, line) = self.jumps[self.jumps.partition_point(|jump| jump.0 <= row) - 1];
        self.of_line(row, line + (row - known))
    }

    /// The file that is being read.
    pub(crate) fn file(&self) -> &Path {
        &self.files[self.files.len() - 1].1
    }

    /// A line of the file that has `row`.
    fn of_line(&self, row: usize, line: usize) -> String {
        let (_, path, unit) = &self.files[self.files.partition_point(|file| file.0 <= row) - 1];
        format!("{}, {unit} {line}", path.display())
    }
}

/// A table, or some rows of one. Its label columns share one dictionary.
#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) header: Header,
    pub(crate) rows: usize,
    pub(crate) dictionary: Dictionary,
    pub(crate) lines: Lines,
    /// Faulty cells, which hold stand-ins.
    pub(crate) faults: Faults,
    columns: Vec<Option<Column>>,
}

enum Reader {
    Text(text::Reader),
    Parquet(parquet::Reader),
}

impl Reader {
    fn open(path: &Path, schema: &Schema, encoding: Option<&'static Encoding>) -> Result<(Self, Header)> {
        match source::extension(path).as_str() {
            "parquet" | "pq" => source::contained(path, || parquet::Reader::open(path, schema))
                .map(|(reader, header)| (Self::Parquet(reader), header)),
            "xlsx" | "xlsm" => {
                workbook::open(path, schema).map(|(reader, header)| (Self::Text(reader), header))
            }
            "xls" | "ods" | "numbers" => {
                Err(Error::in_file(path, "this kind of workbook is not read; save it as .xlsx or .csv"))
            }
            _ => text::Reader::open(path, Box::new(source::text(path, encoding)?), schema)
                .map(|(reader, header)| (Self::Text(reader), header)),
        }
    }
}

impl Table {
    /// Whether a file's header has what a schema requires.
    pub(crate) fn fits(path: &Path, schema: &Schema, encoding: Option<&'static Encoding>) -> bool {
        parts(path, schema).is_ok_and(|parts| Reader::open(&parts[0], schema, encoding).is_ok())
    }

    /// Reads a whole table, which must have rows, from a file or a folder of parts.
    pub(crate) fn read(path: &Path, schema: &Schema, encoding: Option<&'static Encoding>) -> Result<Self> {
        let (parts, mut whole) = (parts(path, schema)?, None);
        for part in &parts {
            let (reader, header) = Reader::open(part, schema, encoding)?;
            let table = whole.get_or_insert_with(|| Self::new(header.clone(), Dictionary::default()));
            if header.names() != table.header.names() {
                let (own, first) = (listed(header.names()), parts[0].display());
                return Err(Error::in_file(
                    part,
                    format_args!(
                        "its columns {own} differ from those of {first}; the files of a folder are read as one table"
                    ),
                ));
            }
            table.reserve(&reader);
            table.fill(part, reader, &header, |_| Ok(()))?;
        }
        whole
            .filter(|table| table.rows > 0 || !table.faults.is_empty())
            .ok_or_else(|| Error::in_file(path, "there are no rows below the header"))
    }

    /// Reads a file a few batches at a time, and lets `consume` [`clear`](Self::clear) the rows away as they come.
    pub(crate) fn stream(
        path: &Path,
        schema: &Schema,
        encoding: Option<&'static Encoding>,
        dictionary: Dictionary,
        consume: impl FnMut(&mut Self) -> Result<()> + Send,
    ) -> Result<Self> {
        let (reader, header) = Reader::open(path, schema, encoding)?;
        let mut table = Self::new(header.clone(), dictionary);
        table.fill(path, reader, &header, consume)?;
        Ok(table)
    }

    fn new(header: Header, dictionary: Dictionary) -> Self {
        let (rows, lines, faults, columns) = Default::default();
        let mut table = Self { header, rows, dictionary, lines, faults, columns };
        table.clear();
        table
    }

    /// Only address space is taken, so a count of rows that is wrong costs nothing.
    fn reserve(&mut self, reader: &Reader) {
        let Reader::Parquet(reader) = reader else { return };
        for column in self.columns.iter_mut().flatten() {
            _ = match column {
                Column::Labels(codes, _) => codes.try_reserve(reader.rows()),
                Column::Numbers(numbers) => numbers.try_reserve(reader.rows()),
                Column::Flags(flags) => flags.try_reserve(reader.rows()),
            };
        }
    }

    /// Adds a file's rows, and shows `consume` the table before the first batch and after each.
    fn fill(
        &mut self,
        path: &Path,
        mut reader: Reader,
        header: &Header,
        mut consume: impl FnMut(&mut Self) -> Result<()> + Send,
    ) -> Result<()> {
        let unit = if let Reader::Text(_) = reader { "line" } else { "row" };
        self.lines.files.push((self.rows, path.into(), unit));
        consume(self)?;
        let mut parsed = Vec::new();
        loop {
            let read = || match &mut reader {
                Reader::Text(reader) => reader.next_batches(header),
                Reader::Parquet(reader) => reader.next_batches(header),
            };
            let (next, consumed) = rayon::join(read, || {
                // A streamed table takes one batch at a time, which it need not copy.
                parsed.drain(..).try_for_each(|batch| self.append(batch).and_then(|()| consume(self)))
            });
            consumed?;
            if self.faults.is_full() {
                self.faults.add(String::new);
                self.faults.check()?;
            }
            parsed = next?;
            if parsed.is_empty() {
                return Ok(());
            }
        }
    }

    fn append(&mut self, batch: Batch) -> Result<()> {
        for (line, fault) in batch.faults {
            self.faults.add(|| format!("{}{fault}", self.lines.of_line(self.rows, line)));
        }
        self.lines.jumps.extend(batch.lines.iter().map(|&(row, line)| (self.rows + row, line)));
        self.rows += batch.rows;
        let full = |_| Error::in_file(self.lines.file(), "the table does not fit in memory");
        for (whole, part) in self.columns.iter_mut().flatten().zip(batch.columns) {
            match (whole, part) {
                (Column::Labels(codes, _), Column::Labels(mut new, dictionary)) => {
                    self.dictionary.adopt(&dictionary, &mut new);
                    extend(codes, new).map_err(full)?;
                }
                (Column::Numbers(numbers), Column::Numbers(new)) => extend(numbers, new).map_err(full)?,
                (Column::Flags(flags), Column::Flags(new)) => extend(flags, new).map_err(full)?,
                _ => unreachable!("a column keeps its kind"),
            }
        }
        Ok(())
    }

    /// Forgets the rows so far.
    pub(crate) fn clear(&mut self) {
        self.columns = self.header.bound.iter().map(|bound| Some(Column::new(bound.kind, 0))).collect();
        self.lines.jumps.clear();
        self.rows = 0;
    }

    fn take(&mut self, name: &str) -> Option<Column> {
        self.columns[self.header.bound.iter().position(|bound| bound.name == name)?].take()
    }

    /// Takes a column of label codes, if the table has it.
    pub(crate) fn labels(&mut self, name: &str) -> Option<Vec<u32>> {
        if let Some(Column::Labels(codes, _)) = self.take(name) { Some(codes) } else { None }
    }

    /// Takes a column of numbers, if the table has it.
    pub(crate) fn numbers(&mut self, name: &str) -> Option<Vec<f64>> {
        if let Some(Column::Numbers(numbers)) = self.take(name) { Some(numbers) } else { None }
    }

    /// Takes a column of flags, if the table has it.
    pub(crate) fn flags(&mut self, name: &str) -> Option<Vec<bool>> {
        if let Some(Column::Flags(flags)) = self.take(name) { Some(flags) } else { None }
    }

    /// Notes a fault in a row.
    pub(crate) fn fault(&mut self, row: usize, message: impl FnOnce(&Dictionary) -> String) {
        self.faults.add(|| format!("{}: {}", self.lines.place(row), message(&self.dictionary)));
    }

    /// Takes a column of whole numbers from 0 to `most`, with [`BLANK`] for a blank or faulty cell.
    pub(crate) fn whole_numbers(&mut self, name: &str, most: u32) -> Option<Vec<u32>> {
        let numbers = self.numbers(name)?;
        let whole = |(row, number): (usize, f64)| {
            if number.fract() == 0.0 && (0.0..=f64::from(most)).contains(&number) {
                return number as u32;
            } else if !number.is_nan() {
                self.fault(row, |_| {
                    format!("{name} is {number}, but must be a whole number from 0 to {most}")
                });
            }
            BLANK
        };
        Some(numbers.into_iter().enumerate().map(whole).collect())
    }
}

fn extend<T: Copy>(whole: &mut Vec<T>, part: Vec<T>) -> Result<(), std::collections::TryReserveError> {
    if whole.capacity() == 0 {
        *whole = part;
        return Ok(());
    }
    whole.try_reserve(part.len())?;
    whole.extend_from_slice(&part);
    Ok(())
}
