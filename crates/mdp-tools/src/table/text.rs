//! Delimited text, parsed in blocks on all threads.

use std::io::Read;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::cell::Marks;
use super::{Batch, Column, Header, Schema};
use crate::error::MAX_FAULTS;
use crate::{Error, Result, source};

const BLOCK: usize = 1 << 20;
const BLOCKS_AT_ONCE: usize = 8;
/// The longest row, in bytes.
const MAX_ROW: usize = 1 << 24;
/// How far down the header may be.
const MAX_PREAMBLE: usize = 200;

pub(super) struct Reader {
    path: PathBuf,
    input: Box<dyn Read + Send>,
    /// Text that has been read but not yet handed out, and the line that it starts on.
    pending: Vec<u8>,
    line: usize,
    exhausted: bool,
    dialect: Dialect,
    marks: MarkLines,
}

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    pub(super) newline: u8,
}

/// The first line with each kind of decimal mark.
#[derive(Clone, Copy, Default)]
pub(super) struct MarkLines {
    point: Option<usize>,
    comma: Option<usize>,
    unclear_comma: Option<usize>,
}

impl MarkLines {
    pub(super) fn at(Marks { point, comma, unclear_comma }: Marks, line: usize) -> Self {
        Self {
            point: point.then_some(line),
            comma: comma.then_some(line),
            unclear_comma: unclear_comma.then_some(line),
        }
    }

    pub(super) fn and(self, other: Self) -> Self {
        let first = |a: Option<usize>, b| a.into_iter().chain(b).min();
        Self {
            point: first(self.point, other.point),
            comma: first(self.comma, other.comma),
            unclear_comma: first(self.unclear_comma, other.unclear_comma),
        }
    }
}

impl Reader {
    pub(super) fn open(path: &Path, input: Box<dyn Read + Send>, schema: &Schema) -> Result<(Self, Header)> {
        let dialect = Dialect { delimiter: b',', newline: b'\n' };
        let mut this = Self {
            path: path.into(),
            input,
            pending: Vec::new(),
            line: 1,
            exhausted: false,
            dialect,
            marks: MarkLines::default(),
        };
        this.fill(BLOCK)?;
        if this.pending.trim_ascii().is_empty() && this.exhausted {
            return Err(Error::in_file(
                path,
                format_args!("the file is empty; it needs a header with {}", schema.required()),
            ));
        }
        if memchr::memchr_iter(b'\r', &this.pending).count()
            > 2 * memchr::memchr_iter(b'\n', &this.pending).count()
        {
            this.dialect.newline = b'\r';
        }
        let header = this.find_header(schema)?;
        Ok((this, header))
    }

    /// Takes the first line that has every required column, under any delimiter, and drops the lines above it.
    fn find_header(&mut self, schema: &Schema) -> Result<Header> {
        let mut positional = None;
        let (mut best, mut end) = (None::<(_, u8, Vec<String>, usize)>, 0);
        for (index, line) in
            self.pending.split_inclusive(|&byte| byte == self.dialect.newline).take(MAX_PREAMBLE).enumerate()
        {
            end += line.len();
            for delimiter in [b',', b';', b'\t', b'|'] {
                let mut record = csv::ByteRecord::new();
                _ = Dialect { delimiter, ..self.dialect }.reader(line).read_byte_record(&mut record);
                let names: Vec<String> =
                    record.iter().map(|name| String::from_utf8_lossy(name).trim().to_owned()).collect();
                let (complete, found) = schema.likeness(&names);
                if index == 0 && names.len() == schema.by_position.len() {
                    positional = Some((delimiter, end));
                }
                // A comment may describe the columns; it is the header only if no plain line is.
                let rank = (
                    complete,
                    complete && !line.starts_with(b"#"),
                    found,
                    std::cmp::Reverse(index),
                    names.len(),
                );
                if best.as_ref().is_none_or(|(best, ..)| rank > *best) {
                    best = Some((rank, delimiter, names, end));
                }
            }
            if best.as_ref().is_some_and(|(rank, ..)| rank.1) {
                break;
            }
        }
        if let Some((delimiter, end)) = positional.filter(|_| best.as_ref().is_none_or(|(rank, ..)| !rank.0))
        {
            let names = schema.by_position.iter().map(|name| name.to_string()).collect();
            best = Some(((true, true, 1, std::cmp::Reverse(0), 0), delimiter, names, end));
        }
        let Some(((_, _, 1.., std::cmp::Reverse(index), _), delimiter, names, end)) = best else {
            let cause = if self.pending.contains(&0) {
                "this is not a text file, or is UTF-16 without a byte order mark (then pass --encoding utf-16le)"
            } else {
                "no header was found"
            };
            return Err(Error::in_file(
                &self.path,
                format_args!(
                    "{cause}; the table needs a line that names the columns {}, divided by , ; | or tabs",
                    schema.required()
                ),
            ));
        };
        self.pending.drain(..end);
        (self.dialect.delimiter, self.line) = (delimiter, index + 2);
        schema.bind(&names).map_err(|fault| self.fault(index + 1, fault))
    }

    fn fault(&self, line: usize, message: impl std::fmt::Display) -> Error {
        Error::at_line(&self.path, line, message)
    }

    fn fill(&mut self, wanted: usize) -> Result<()> {
        self.pending.reserve(wanted);
        let read = (&mut self.input).take(wanted as u64).read_to_end(&mut self.pending);
        self.exhausted = read.map_err(|error| source::unreadable(&self.path, error))? < wanted;
        Ok(())
    }

    /// Some whole rows, with their first line and their number of line ends.
    fn next_block(&mut self) -> Result<Option<(Vec<u8>, usize, usize)>> {
        let end = loop {
            if !self.exhausted {
                self.fill(BLOCK)?;
            }
            match self.dialect.last_row_end(&self.pending) {
                Err(quote) if self.exhausted || (self.pending.len() - quote > MAX_ROW) => {
                    let line =
                        self.line + memchr::memchr_iter(self.dialect.newline, &self.pending[..quote]).count();
                    return Err(self.fault(line, "a quote opens here and is never closed"));
                }
                _ if self.exhausted => break self.pending.len(),
                Ok(Some(end)) => break end,
                Ok(None) if self.pending.len() > MAX_ROW => {
                    return Err(self.fault(
                        self.line,
                        format_args!("the line is longer than the limit of {} MB", MAX_ROW >> 20),
                    ));
                }
                // The row that is cut off inside its quotes waits for the next block.
                Err(quote) if let Ok(Some(end)) = self.dialect.last_row_end(&self.pending[..quote]) => {
                    break end;
                }
                _ => {}
            }
        };
        let rest = self.pending.split_off(end);
        let block = std::mem::replace(&mut self.pending, rest);
        let (first, count) = (self.line, memchr::memchr_iter(self.dialect.newline, &block).count());
        self.line += count;
        Ok((!block.is_empty()).then_some((block, first, count)))
    }

    pub(super) fn next_batches(&mut self, header: &Header) -> Result<Vec<Batch>> {
        let blocks: Vec<_> = std::iter::from_fn(|| self.next_block().transpose())
            .take(BLOCKS_AT_ONCE)
            .collect::<Result<_>>()?;
        let dialect = self.dialect;
        let parsed: Vec<_> = blocks
            .par_iter()
            .map(|(block, line, count)| {
                super::plain::parse(dialect, block, *line, header)
                    .unwrap_or_else(|| dialect.parse(block, *line, *count, header))
            })
            .collect();
        self.marks = parsed.iter().fold(self.marks, |all, (_, marks)| all.and(*marks));
        if parsed.is_empty() {
            self.check_marks()?;
        }
        Ok(parsed.into_iter().map(|(batch, _)| batch).collect())
    }

    /// Commas are decimal commas only if nothing suggests that they, or the points, separate thousands.
    fn check_marks(&self) -> Result<()> {
        match self.marks {
            MarkLines { point: Some(point), comma, unclear_comma } if let Some(comma) = comma.or(unclear_comma) => Err(self.fault(
                comma,
                format_args!("a number here has a comma and one on line {point} has a point, so either could be separating thousands; use one decimal mark and no separator for thousands"),
            )),
            MarkLines { comma: None, unclear_comma: Some(line), .. } if self.dialect.delimiter != b';' => {
                Err(self.fault(line, "the comma in a number here could be a decimal comma or separate thousands; write it as 1.250 or 1250"))
            }
            _ => Ok(()),
        }
    }
}

impl Dialect {
    fn reader(self, text: &[u8]) -> csv::Reader<&[u8]> {
        csv::ReaderBuilder::new()
            .delimiter(self.delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text)
    }

    /// The end of the last line break outside quotes, or else where a quote that is still open began.
    fn last_row_end(self, text: &[u8]) -> Result<Option<usize>, usize> {
        let (mut end, mut outside_from, mut opened) = (None, 0, None);
        let last_break =
            |from: usize, to: usize| memchr::memrchr(self.newline, &text[from..to]).map(|at| from + at + 1);
        for at in memchr::memchr_iter(b'"', text) {
            if opened.take().is_some() {
                outside_from = at + 1;
            } else if at == outside_from || [self.delimiter, b'\n', b'\r'].contains(&text[at - 1]) {
                (end, opened) = (last_break(outside_from, at).or(end), Some(at));
            }
        }
        opened.map_or_else(|| Ok(last_break(outside_from, text.len()).or(end)), Err)
    }

    fn parse(self, block: &[u8], first_line: usize, line_ends: usize, header: &Header) -> (Batch, MarkLines) {
        let room = (line_ends + 1).min(block.len() / header.width + 1);
        let mut batch = Batch {
            columns: header.bound.iter().map(|bound| Column::new(bound.kind, room)).collect(),
            ..Batch::default()
        };
        let (mut reader, mut record) = (self.reader(block), csv::ByteRecord::new());
        let (mut marks, mut mark_lines, mut starts) =
            (Marks::default(), MarkLines::default(), Vec::with_capacity(room));
        // The reader's position can be before line ends that it then skips.
        let row_start = |position: usize| {
            position + block[position..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count()
        };
        let line_at = |position: usize| {
            first_line + memchr::memchr_iter(self.newline, &block[..row_start(position)]).count()
        };
        while batch.faults.len() <= MAX_FAULTS && reader.read_byte_record(&mut record).unwrap_or(false) {
            let position = record.position().map_or(0, |position| position.byte() as usize);
            let is_comment = record.len() < header.width && record[0].starts_with(b"#");
            if is_comment || record.as_slice().trim_ascii_start().is_empty() {
                continue;
            }
            if record.len() > header.width
                && record.iter().skip(header.width).any(|cell| !cell.trim_ascii().is_empty())
            {
                let (cells, width) = (record.len(), header.width);
                let fault = format!(
                    ": the row has {cells} cells and the header {width}; put quotes around a label or number that contains the delimiter"
                );
                batch.faults.push((line_at(position), fault));
                continue;
            }
            let before = marks;
            for (bound, column) in header.bound.iter().zip(&mut batch.columns) {
                let cell = record.get(bound.position).unwrap_or_default();
                if let Err(fault) = column.push_text(unpadded(cell), bound.may_be_blank, &mut marks) {
                    batch.faults.push((
                        line_at(position),
                        format!(
                            ", column {} ({}): {fault}",
                            bound.position + 1,
                            crate::error::shown(&bound.name)
                        ),
                    ));
                }
            }
            if marks != before {
                mark_lines = mark_lines.and(MarkLines::at(marks, line_at(position)));
            }
            starts.push(position);
        }
        batch.rows = starts.len();
        batch.lines.push((0, first_line));
        if batch.rows != line_ends + usize::from(block.last() != Some(&self.newline)) {
            let (mut line, mut counted) = (first_line, 0);
            for (row, start) in starts.into_iter().map(row_start).enumerate() {
                let breaks = memchr::memchr_iter(self.newline, &block[counted..start]).count();
                (line, counted) = (line + breaks, start);
                batch.lines.extend((breaks != usize::from(row > 0)).then_some((row, line)));
            }
        }
        (batch, mark_lines)
    }
}

/// A cell without its padding, or the quotes that the padding hid from the parser.
#[inline(always)]
fn unpadded(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] if cell[0] != b'"' => inner.trim_ascii(),
        trimmed => trimmed,
    }
}
