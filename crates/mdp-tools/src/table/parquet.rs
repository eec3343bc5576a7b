//! Parquet, a few row groups at a time with their columns in parallel.

use std::path::{Path, PathBuf};

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use rayon::prelude::*;

use super::cell::Marks;
use super::dictionary::FIRST_TEXT;
use super::header::Bound;
use super::{Batch, Column, Header, Kind, Schema};
use crate::error::{MAX_FAULTS, shown};
use crate::{Error, Result, source};

pub(super) const ROWS_AT_ONCE: usize = 1 << 20;

pub(super) struct Reader {
    path: PathBuf,
    file: SerializedFileReader<Reopened>,
    next_group: usize,
    next_row: usize,
    rows: usize,
}

/// A file that is opened anew for each read, since threads cannot share one position.
struct Reopened(PathBuf, u64);

impl Length for Reopened {
    fn len(&self) -> u64 {
        self.1
    }
}

impl ChunkReader for Reopened {
    type T = <std::fs::File as ChunkReader>::T;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        std::fs::File::open(&self.0)?.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<bytes::Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.1 {
            return Err(ParquetError::EOF("the file is cut short".into()));
        }
        std::fs::File::open(&self.0)?.get_bytes(start, length)
    }
}

impl Reader {
    pub(super) fn open(path: &Path, schema: &Schema) -> Result<(Self, Header)> {
        let length = source::open(path)?.len();
        let file = SerializedFileReader::new(Reopened(path.into(), length))
            .map_err(|error| source::unreadable(path, error))?;
        let columns = file.metadata().file_metadata().schema_descr().columns();
        let names: Vec<String> = columns.iter().map(|column| column.path().parts().join(".")).collect();
        let header = schema.bind(&names).map_err(|fault| Error::in_file(path, fault))?;
        if let Some(nested) = header.bound.iter().find(|bound| columns[bound.position].max_rep_level() > 0) {
            return Err(Error::in_file(
                path,
                format_args!("the column {} holds lists; it needs one value per row", shown(&nested.name)),
            ));
        }
        let total = |count: fn(&RowGroupMetaData) -> i64| {
            file.metadata()
                .row_groups()
                .iter()
                .fold(0_u64, |total, group| total.saturating_add(count(group).unsigned_abs()))
        };
        let rows = total(RowGroupMetaData::num_rows);
        let unpacked = total(RowGroupMetaData::total_byte_size).max(rows.saturating_mul(8));
        source::check_expansion(length, unpacked).map_err(|error| source::unreadable(path, error))?;
        let rows = rows as usize;
        Ok((Self { path: path.into(), file, next_group: 0, next_row: 1, rows }, header))
    }

    /// The number of rows that the file claims.
    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    pub(super) fn next_batches(&mut self, header: &Header) -> Result<Vec<Batch>> {
        let (mut groups, start) = (Vec::new(), self.next_row);
        while self.next_group < self.file.num_row_groups() && self.next_row - start < ROWS_AT_ONCE {
            let rows = self.file.metadata().row_group(self.next_group).num_rows().max(0) as usize;
            groups.push((self.next_group, self.next_row, rows));
            (self.next_group, self.next_row) = (self.next_group + 1, self.next_row.saturating_add(rows));
        }
        let batch = |&(group, first_row, rows): &(usize, usize, usize)| {
            let read = header
                .bound
                .par_iter()
                .map(|bound| {
                    source::contained(&self.path, || {
                        self.read_column(group, bound, rows)
                            .map_err(|error| source::unreadable(&self.path, error))
                    })
                })
                .collect::<Result<Vec<_>, _>>()?;
            let mut batch = Batch { rows, lines: vec![(0, first_row)], ..Batch::default() };
            for (filled, bound) in read.into_iter().zip(&header.bound) {
                let located =
                    |(row, fault)| (first_row + row, format!(", column {}: {fault}", shown(&bound.name)));
                batch.faults.extend(filled.faults.into_iter().map(located));
                batch.columns.push(filled.column);
            }
            batch.faults.sort_by_key(|fault| fault.0);
            Ok(batch)
        };
        groups.par_iter().map(batch).collect()
    }

    fn read_column(&self, group: usize, bound: &Bound, rows: usize) -> Result<Filling, ParquetError> {
        let group = self.file.get_row_group(group)?;
        let described = group.metadata().column(bound.position).column_descr();
        let (converted, column) =
            (described.converted_type(), Column::new(bound.kind, rows.min(ROWS_AT_ONCE)));
        let scale = if converted == ConvertedType::DECIMAL { described.type_scale() } else { 0 };
        let mut filling = Filling {
            column,
            rows: 0,
            expected: rows,
            faults: Vec::new(),
            may_be_blank: bound.may_be_blank,
            present: described.max_def_level(),
        };
        if bound.kind == Kind::Label
            && described.physical_type() == Physical::BYTE_ARRAY
            && converted != ConvertedType::DECIMAL
        {
            let pages = group.get_column_page_reader(bound.position)?;
            if let Some(column) =
                super::coded::read(pages, described, rows, |column, text| push_text(column, text, false).ok())
            {
                return Ok(Filling { column, ..filling });
            }
        }
        match group.get_column_reader(bound.position)? {
            ColumnReader::BoolColumnReader(reader) => filling.read(reader, |column, &flag| match column {
                Column::Labels(..) => push_text(column, if flag { b"true" } else { b"false" }, false),
                _ => push_integer(column, flag.into(), 0),
            }),
            ColumnReader::Int32ColumnReader(reader) if converted == ConvertedType::UINT_32 => {
                filling.read(reader, |column, &x| push_integer(column, (x as u32).into(), 0))
            }
            ColumnReader::Int64ColumnReader(reader) if converted == ConvertedType::UINT_64 => {
                filling.read(reader, |column, &x| push_integer(column, (x as u64).into(), 0))
            }
            ColumnReader::Int32ColumnReader(reader) => {
                let all = |column: &mut Column, all: &[i32]| scale == 0 && extend_labels(column, all);
                filling.read_in_bulk(reader, all, |column, &x| push_integer(column, x.into(), scale))
            }
            ColumnReader::Int64ColumnReader(reader) => {
                let all = |column: &mut Column, all: &[i64]| scale == 0 && extend_labels(column, all);
                filling.read_in_bulk(reader, all, |column, &x| push_integer(column, x.into(), scale))
            }
            ColumnReader::FloatColumnReader(reader) => {
                filling.read(reader, |column, &x| push_float(column, x.into(), bound.may_be_blank))
            }
            ColumnReader::DoubleColumnReader(reader) => {
                filling.read_in_bulk(reader, extend_numbers, |column, &x| {
                    push_float(column, x, bound.may_be_blank)
                })
            }
            ColumnReader::ByteArrayColumnReader(reader) if converted == ConvertedType::DECIMAL => {
                filling.read(reader, |column, x| push_decimal(column, x.data(), scale))
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) if converted == ConvertedType::DECIMAL => {
                filling.read(reader, |column, x| push_decimal(column, x.data(), scale))
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                filling.read(reader, |column, x| push_text(column, x.data(), bound.may_be_blank))
            }
            _ => Err(ParquetError::General(format!(
                "the column {} has a type that is not supported; cast it to text or a number",
                shown(&bound.name)
            ))),
        }?;
        if filling.rows == rows {
            Ok(filling)
        } else {
            Err(ParquetError::General("a column's length differs from its row group's".into()))
        }
    }
}

struct Filling {
    column: Column,
    rows: usize,
    faults: Vec<(usize, String)>,
    expected: usize,
    may_be_blank: bool,
    /// The definition level of a value that is not null.
    present: i16,
}

impl Filling {
    fn read<T: DataType>(
        &mut self,
        reader: ColumnReaderImpl<T>,
        push: impl Fn(&mut Column, &T::T) -> Result<(), String>,
    ) -> Result<(), ParquetError> {
        self.read_in_bulk(reader, |_, _| false, push)
    }

    /// `push_all` takes a run of values at once if none needs a closer look, and says whether it did.
    fn read_in_bulk<T: DataType>(
        &mut self,
        mut reader: ColumnReaderImpl<T>,
        push_all: impl Fn(&mut Column, &[T::T]) -> bool,
        push: impl Fn(&mut Column, &T::T) -> Result<(), String>,
    ) -> Result<(), ParquetError> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        loop {
            levels.clear();
            values.clear();
            let (rows, ..) = reader.read_records(1 << 13, Some(&mut levels), None, &mut values)?;
            if rows == 0 || self.rows > self.expected {
                return Ok(());
            }
            if values.len() == rows && push_all(&mut self.column, &values) {
                self.rows += rows;
                continue;
            }
            let (complete, mut values) = (values.len() == rows, values.iter());
            for row in 0..rows {
                let value =
                    (complete || levels.get(row) == Some(&self.present)).then(|| values.next()).flatten();
                let pushed = match value {
                    Some(value) => push(&mut self.column, value),
                    None => self.column.push_blank(self.may_be_blank),
                };
                if let Err(fault) = pushed
                    && self.faults.len() <= MAX_FAULTS
                {
                    self.faults.push((self.rows + row, fault));
                }
            }
            self.rows += rows;
        }
    }
}

fn extend_labels<T: Copy + Into<i64>>(column: &mut Column, integers: &[T]) -> bool {
    let are_codes =
        integers.iter().fold(true, |all, &integer| all & (0..FIRST_TEXT.into()).contains(&integer.into()));
    let (Column::Labels(codes, _), true) = (column, are_codes) else { return false };
    codes.extend(integers.iter().map(|&integer| integer.into() as u32));
    true
}

fn extend_numbers(column: &mut Column, all: &[f64]) -> bool {
    let are_finite = all.iter().fold(true, |all, number| all & (number.abs() <= f64::MAX));
    let (Column::Numbers(numbers), true) = (column, are_finite) else { return false };
    numbers.extend_from_slice(all);
    true
}

/// Text in Parquet is exact, so a label is not trimmed at its start or unguarded.
#[inline(always)]
fn push_text(column: &mut Column, text: &[u8], may_be_blank: bool) -> Result<(), String> {
    match column {
        Column::Labels(codes, dictionary)
            if text.first().is_some_and(|byte| *byte == b'\'' || !byte.is_ascii_graphic()) =>
        {
            let code = source::decoded(text).and_then(|text| dictionary.code_of_text(text.trim_end()));
            codes.push(*code.as_ref().unwrap_or(&super::BLANK));
            code.map(drop)
        }
        _ => {
            let mut marks = Marks::default();
            column.push_text(text.trim_ascii(), may_be_blank, &mut marks)?;
            if marks.unclear_comma {
                Err("the comma could be a decimal comma or separate thousands; store numbers as numbers"
                    .into())
            } else {
                Ok(())
            }
        }
    }
}

#[inline(always)]
fn push_integer(column: &mut Column, integer: i128, scale: i32) -> Result<(), String> {
    match column {
        _ if scale != 0 => {
            return push_float(
                column,
                format!("{integer}e{}", -i64::from(scale)).parse().unwrap_or(f64::NAN),
                false,
            );
        }
        Column::Labels(codes, dictionary) => codes.push(dictionary.code_of_integer(integer)),
        Column::Numbers(numbers) => {
            numbers.push(i64::try_from(integer).map_or_else(|_| integer as f64, |small| small as f64))
        }
        Column::Flags(flags) if integer == 0 || integer == 1 => flags.push(integer == 1),
        Column::Flags(_) => return push_text(column, integer.to_string().as_bytes(), false),
    }
    Ok(())
}

#[inline(always)]
fn push_float(column: &mut Column, number: f64, may_be_blank: bool) -> Result<(), String> {
    match column {
        Column::Numbers(numbers) if number.is_finite() => numbers.push(number),
        // pandas stores a missing value as NaN, and then the whole column of integers as doubles.
        _ if number.is_nan() => return column.push_blank(may_be_blank),
        _ if number.fract() == 0.0 && number.abs() < 1e18 => {
            return push_integer(column, (number as i64).into(), 0);
        }
        _ => return push_text(column, number.to_string().as_bytes(), false),
    }
    Ok(())
}

fn push_decimal(column: &mut Column, big_endian: &[u8], scale: i32) -> Result<(), String> {
    if big_endian.len() > 16 {
        return column
            .push_blank(true)
            .and(Err("the decimal has more than 38 digits; cast it to a double".into()));
    }
    let sign = if big_endian.first().is_some_and(|byte| byte >> 7 == 1) { -1 } else { 0 };
    push_integer(column, big_endian.iter().fold(sign, |number, &byte| number << 8 | i128::from(byte)), scale)
}
