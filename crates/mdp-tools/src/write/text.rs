//! Delimited text, formatted in blocks on all threads.

use std::io::{self, Write};
use std::ops::Range;

use flate2::write::GzEncoder;
use mdp_core::Label;
use rayon::prelude::*;

use super::{Cells, Sheet, Sink};
use crate::table::cell::guarded;

const BLOCK: usize = 1 << 14;

pub(super) struct Writer {
    sink: Sink,
    delimiter: u8,
    gzipped: bool,
    started: bool,
}

impl Writer {
    pub(super) fn new(sink: Sink, delimiter: u8, gzipped: bool) -> Self {
        Self { sink, delimiter, gzipped, started: false }
    }

    pub(super) fn push(&mut self, sheet: &Sheet) -> io::Result<()> {
        let (delimiter, gzipped, with_header) =
            (self.delimiter, self.gzipped, !std::mem::replace(&mut self.started, true));
        let starts: Vec<usize> = (0..sheet.rows.max(1)).step_by(BLOCK).collect();
        for starts in starts.chunks(16) {
            let block = |&start: &usize| {
                let text = format(
                    sheet,
                    start..sheet.rows.min(start + BLOCK),
                    delimiter,
                    with_header && start == 0,
                )?;
                if !gzipped {
                    return Ok(text);
                }
                // Gzip members may follow one another, so each block is compressed on its own thread.
                let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(&text)?;
                encoder.finish()
            };
            starts
                .par_iter()
                .map(block)
                .collect::<io::Result<Vec<_>>>()?
                .iter()
                .try_for_each(|block| self.sink.write_all(block))?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

fn format(sheet: &Sheet, rows: Range<usize>, delimiter: u8, with_header: bool) -> io::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    if with_header {
        writer.write_record(sheet.columns.iter().map(|(name, _)| guarded(name).into_owned()))?;
    }
    let (mut float, mut integer) = (zmij::Buffer::new(), itoa::Buffer::new());
    for row in rows {
        for (_, cells) in &sheet.columns {
            match cells {
                Cells::Labels(label, _) => match label(row) {
                    Some(Label::Integer(number)) => writer.write_field(integer.format(number)),
                    Some(Label::Text(text)) => writer.write_field(&*guarded(text)),
                    None => writer.write_field(""),
                },
                Cells::Numbers(number) => match number(row) {
                    number if number.is_nan() => writer.write_field(""),
                    number => writer.write_field(float.format(number).trim_end_matches(".0")),
                },
                Cells::Flags(flag) => writer.write_field(if flag(row) { "true" } else { "false" }),
            }?;
        }
        writer.write_record(None::<&[u8]>)?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}
