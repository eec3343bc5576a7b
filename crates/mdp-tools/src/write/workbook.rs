//! An Excel workbook with one sheet. Text is stored as text, so it can never be a formula.

use mdp_core::Label;
use rust_xlsxwriter::{Workbook, Worksheet, XlsxError};

use super::{Cells, Sheet, Sink};
use crate::table::cell::{guarded, seems_padded};

pub(super) struct Writer {
    sink: Sink,
    sheet: Worksheet,
    rows: usize,
}

impl Writer {
    pub(super) fn new(sink: Sink) -> Self {
        Self { sink, sheet: Worksheet::new(), rows: 0 }
    }

    pub(super) fn has_room(&self, sheet: &Sheet) -> bool {
        self.rows + sheet.rows < 1 << 20
    }

    pub(super) fn push(&mut self, sheet: &Sheet) -> Result<(), XlsxError> {
        for ((name, cells), column) in sheet.columns.iter().zip(0..) {
            self.sheet.write_string(0, column, name)?;
            for (row, line) in (0..sheet.rows).zip(self.rows as u32 + 1..) {
                match cells {
                    Cells::Labels(label, _) => match label(row) {
                        Some(Label::Integer(number)) if number.unsigned_abs() < 1 << 49 => {
                            self.sheet.write_number(line, column, number as f64)
                        }
                        Some(Label::Text(text)) if seems_padded(text) => {
                            self.sheet.write_string(line, column, guarded(text))
                        }
                        Some(label) => self.sheet.write_string(line, column, label.to_string()),
                        None => continue,
                    },
                    Cells::Numbers(number) => match number(row) {
                        number if number.is_nan() => continue,
                        number if number.is_infinite() => {
                            self.sheet.write_string(line, column, number.to_string())
                        }
                        number => self.sheet.write_number(line, column, number),
                    },
                    Cells::Flags(flag) => self.sheet.write_boolean(line, column, flag(row)),
                }?;
            }
        }
        self.rows += sheet.rows;
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<(), XlsxError> {
        let mut book = Workbook::new();
        book.push_worksheet(self.sheet);
        Ok(self.sink.write_all(&book.save_to_buffer()?)?)
    }
}
