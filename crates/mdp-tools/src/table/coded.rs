//! A Parquet column of labels that is dictionary-encoded, read without a string being made for each row.
//!
//! Its dictionary page is swapped for one that holds the labels' codes, and it is then read as integers.

use std::sync::Arc;

use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int32Type;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{ColumnDescriptor, Type};

use super::parquet::ROWS_AT_ONCE;
use super::{Column, Kind};

/// The column, unless it has a null, a label that `push` refuses, or a page in another encoding.
pub(super) fn read(
    mut pages: Box<dyn PageReader>,
    described: &ColumnDescriptor,
    rows: usize,
    push: impl Fn(&mut Column, &[u8]) -> Option<()>,
) -> Option<Column> {
    let Page::DictionaryPage { buf, num_values, encoding, is_sorted } = pages.get_next_page().ok()?? else {
        return None;
    };
    let (mut column, mut rest) = (Column::new(Kind::Label, buf.len() / 8), &buf[..]);
    for _ in 0..num_values {
        let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        let (window, text) = (rest.first_chunk(), rest.split_off(..length as usize)?);
        if let Column::Labels(codes, texts) = &mut column
            && let Some(code) = window.and_then(|window| texts.code_of_short(window, text.len()))
        {
            codes.push(code);
        } else {
            push(&mut column, text)?;
        }
    }
    let Column::Labels(codes, texts) = column else { return None };
    let buf = codes.iter().flat_map(|code| code.to_le_bytes()).collect::<Vec<u8>>().into();
    let pages = Swapped { first: Some(Page::DictionaryPage { buf, num_values, encoding, is_sorted }), pages };
    let integers = Arc::new(Type::primitive_type_builder("code", Physical::INT32).build().ok()?);
    let described = ColumnDescriptor::new(integers, described.max_def_level(), 0, described.path().clone());
    let (mut reader, mut codes) = (
        ColumnReaderImpl::<Int32Type>::new(described.into(), Box::new(pages)),
        Vec::with_capacity(rows.min(ROWS_AT_ONCE)),
    );
    let mut levels = Vec::new();
    while codes.len() <= rows && reader.read_records(1 << 14, Some(&mut levels), None, &mut codes).ok()?.0 > 0
    {
        levels.clear();
    }
    (codes.len() == rows).then(|| Column::Labels(bytemuck::cast_vec(codes), texts))
}

struct Swapped {
    first: Option<Page>,
    pages: Box<dyn PageReader>,
}

impl PageReader for Swapped {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        let is_coded = |page: &Page| {
            page.is_data_page()
                && matches!(page.encoding(), Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
        };
        match self.pages.get_next_page()? {
            Some(page) if !is_coded(&page) => {
                Err(ParquetError::General("a page is not dictionary-encoded".into()))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }
}

impl Iterator for Swapped {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
