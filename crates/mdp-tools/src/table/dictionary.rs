//! Codes for labels while a table is being read.

use indexmap::IndexSet;
use mdp_core::{Label, Labels};
use rayon::prelude::*;

use super::cell;
use crate::source;

/// The code of an empty cell.
pub(crate) const BLANK: u32 = u32::MAX;

/// The longest label, in bytes.
pub(crate) const MAX_LABEL: usize = 10_000;

/// An integer below this is its own code, so the commonest labels need no lookup. Texts are numbered from here.
const FIRST_TEXT: u32 = 1_000_000_000;

#[derive(Debug, Default)]
pub(crate) struct Dictionary {
    texts: IndexSet<Box<[u8]>, foldhash::fast::RandomState>,
}

#[inline(always)]
fn small_integer(text: &[u8]) -> Option<u32> {
    if !(1..=9).contains(&text.len()) || (text[0] == b'0' && text.len() > 1) {
        return None;
    }
    text.iter()
        .try_fold(0, |number, byte| byte.is_ascii_digit().then(|| 10 * number + u32::from(byte - b'0')))
}

impl Dictionary {
    /// The code of a cell of a text file, which may be padded or guarded.
    #[inline(always)]
    pub(crate) fn code_of_cell(&mut self, cell: &[u8]) -> Result<u32, String> {
        if let Some(code) = small_integer(cell) {
            return Ok(code);
        }
        if cell[0] != b'\''
            && cell[0].is_ascii_graphic()
            && let Some(index) = self.texts.get_index_of(cell)
        {
            return Ok(FIRST_TEXT + index as u32);
        }
        self.code_of_text(cell::unguarded(source::decoded(cell)?.trim()))
    }

    pub(crate) fn code_of_text(&mut self, text: &str) -> Result<u32, String> {
        match text.len() {
            0 => Err("the label is empty".into()),
            1..=MAX_LABEL => {
                Ok(small_integer(text.as_bytes()).unwrap_or_else(|| self.intern(text.as_bytes())))
            }
            length => Err(format!(
                "a label of {length} bytes is longer than the limit of {MAX_LABEL}; is a quote left open?"
            )),
        }
    }

    #[inline(always)]
    pub(crate) fn code_of_integer(&mut self, integer: i128) -> u32 {
        if (0..i128::from(FIRST_TEXT)).contains(&integer) {
            integer as u32
        } else {
            self.intern(integer.to_string().as_bytes())
        }
    }

    fn intern(&mut self, text: &[u8]) -> u32 {
        FIRST_TEXT
            + self.texts.get_index_of(text).unwrap_or_else(|| self.texts.insert_full(text.into()).0) as u32
    }

    /// Changes the codes of another dictionary into this one's.
    pub(crate) fn adopt(&mut self, other: &Self, codes: &mut [u32]) {
        if !other.texts.is_empty() {
            let own: Vec<u32> = other.texts.iter().map(|text| self.intern(text)).collect();
            codes
                .iter_mut()
                .filter(|code| (FIRST_TEXT..BLANK).contains(code))
                .for_each(|code| *code = own[(*code - FIRST_TEXT) as usize]);
        }
    }

    pub(crate) fn label(&self, code: u32) -> Label<'_> {
        match code {
            BLANK => Label::Text(""),
            FIRST_TEXT.. => Label::from(
                std::str::from_utf8(&self.texts[(code - FIRST_TEXT) as usize]).expect("labels are checked"),
            ),
            _ => Label::Integer(code.into()),
        }
    }

    /// Numbers the labels in some columns of equal length, and replaces each code by its label's index. The order is
    /// numeric if all are integers, and otherwise that of first appearance, row by row.
    pub(crate) fn number(&self, columns: &mut [&mut [u32]]) -> Labels {
        let rows = columns.first().map_or(0, |column| column.len());
        let largest = columns
            .iter()
            .flat_map(|column| column.iter())
            .filter(|&&code| code < FIRST_TEXT)
            .max()
            .map_or(0, |&code| code as usize + 1);
        let mut indices = Indices {
            integers: vec![BLANK; largest.min(4 * rows + 1024)],
            texts: vec![BLANK; self.texts.len()],
            rest: Default::default(),
        };
        let mut seen = Vec::new();
        for row in 0..rows {
            for column in &*columns {
                let index = indices.slot(column[row]);
                if *index == BLANK {
                    *index = seen.len() as u32;
                    seen.push(column[row]);
                }
            }
        }
        let integer =
            |&code: &u32| if let Label::Integer(integer) = self.label(code) { Some(integer) } else { None };
        let labels = match seen.iter().map(integer).collect::<Option<Vec<i64>>>() {
            Some(integers) => {
                let labels = Labels::ascending(integers);
                if largest == seen.len() && seen.iter().all(|&code| code < FIRST_TEXT) {
                    return labels;
                }
                seen.iter().for_each(|&code| {
                    *indices.slot(code) = labels.find(self.label(code)).expect("it was listed") as u32
                });
                labels
            }
            None => Labels::new(seen.iter().map(|&code| self.label(code).to_string()))
                .expect("distinct codes are distinct labels"),
        };
        for column in columns {
            column.par_iter_mut().with_min_len(1 << 16).for_each(|code| *code = indices.get(*code));
        }
        labels
    }
}

/// A map from codes that is an array where they are dense.
struct Indices {
    integers: Vec<u32>,
    texts: Vec<u32>,
    rest: foldhash::HashMap<u32, u32>,
}

impl Indices {
    #[inline(always)]
    fn slot(&mut self, code: u32) -> &mut u32 {
        let dense = if code < FIRST_TEXT {
            self.integers.get_mut(code as usize)
        } else {
            self.texts.get_mut((code - FIRST_TEXT) as usize)
        };
        dense.unwrap_or_else(|| self.rest.entry(code).or_insert(BLANK))
    }

    #[inline(always)]
    fn get(&self, code: u32) -> u32 {
        let dense = if code < FIRST_TEXT {
            self.integers.get(code as usize)
        } else {
            self.texts.get((code - FIRST_TEXT) as usize)
        };
        *dense.unwrap_or_else(|| &self.rest[&code])
    }
}
