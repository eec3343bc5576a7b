//! Parquet, with integer labels as integers.

use std::ops::Range;
use std::sync::Arc;

use mdp_core::Label;
use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::{ColumnPath, Type};

use super::{Cells, Sheet, Sink};

const ROW_GROUP: usize = 1 << 19;

pub(super) struct Writer {
    /// The sink, until the first sheet gives the schema.
    sink: Option<Sink>,
    file: Option<SerializedFileWriter<Sink>>,
}

impl Writer {
    pub(super) fn new(sink: Sink) -> Self {
        Self { sink: Some(sink), file: None }
    }

    pub(super) fn push(&mut self, sheet: &Sheet) -> Result<()> {
        if let Some(sink) = self.sink.take() {
            self.file = Some(start(sink, sheet)?);
        }
        let file = self.file.as_mut().expect("the file has been started");
        for first in (0..sheet.rows).step_by(ROW_GROUP) {
            let (rows, mut group) = (first..sheet.rows.min(first + ROW_GROUP), file.next_row_group()?);
            for (_, cells) in &sheet.columns {
                let column = group.next_column()?.expect("every sheet has the first one's columns");
                match cells {
                    Cells::Labels(label, true) => write::<Int64Type>(column, rows.clone(), |row| {
                        if let Some(Label::Integer(integer)) = label(row) { Some(integer) } else { None }
                    }),
                    Cells::Labels(label, false) => write::<ByteArrayType>(column, rows.clone(), |row| {
                        label(row).map(|label| ByteArray::from(label.to_string().into_bytes()))
                    }),
                    Cells::Numbers(number) => write::<DoubleType>(column, rows.clone(), |row| {
                        Some(number(row)).filter(|number| !number.is_nan())
                    }),
                    Cells::Flags(flag) => write::<BoolType>(column, rows.clone(), |row| Some(flag(row))),
                }?;
            }
            group.close()?;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<()> {
        self.file.map_or(Ok(()), |file| file.close().map(drop))
    }
}

fn start(sink: Sink, sheet: &Sheet) -> Result<SerializedFileWriter<Sink>> {
    let (mut properties, mut fields) =
        (WriterProperties::builder().set_compression(Compression::SNAPPY), Vec::new());
    for (name, cells) in &sheet.columns {
        let (physical, converted) = match cells {
            Cells::Labels(_, true) => (Physical::INT64, ConvertedType::NONE),
            Cells::Labels(_, false) => (Physical::BYTE_ARRAY, ConvertedType::UTF8),
            Cells::Numbers(_) => (Physical::DOUBLE, ConvertedType::NONE),
            Cells::Flags(_) => (Physical::BOOLEAN, ConvertedType::NONE),
        };
        properties = properties
            .set_column_dictionary_enabled(ColumnPath::from(name.as_str()), physical == Physical::BYTE_ARRAY);
        fields.push(Arc::new(
            Type::primitive_type_builder(name, physical)
                .with_converted_type(converted)
                .with_repetition(Repetition::OPTIONAL)
                .build()?,
        ));
    }
    SerializedFileWriter::new(
        sink,
        Arc::new(Type::group_type_builder("schema").with_fields(fields).build()?),
        Arc::new(properties.build()),
    )
}

fn write<T: DataType>(
    mut column: SerializedColumnWriter,
    rows: Range<usize>,
    cell: impl Fn(usize) -> Option<T::T>,
) -> Result<()> {
    let mut present = Vec::with_capacity(rows.len());
    let values: Vec<T::T> =
        rows.map(cell).inspect(|cell| present.push(i16::from(cell.is_some()))).flatten().collect();
    column.typed::<T>().write_batch(&values, Some(&present), None)?;
    column.close()
}
