//! Codes for labels while a table is being read.

use std::borrow::Cow;

use indexmap::IndexSet;
use mdp_core::engine::vectorized;
use mdp_core::{Label, Labels};
use rayon::prelude::*;
use unicode_normalization::UnicodeNormalization;

use super::cell;
use crate::source;

/// The code of an empty cell.
pub(crate) const BLANK: u32 = u32::MAX;

/// The longest label, in bytes.
pub(crate) const MAX_LABEL: usize = 10_000;

/// An integer below this is its own code, so the commonest labels need no lookup. Texts are numbered from here.
pub(super) const FIRST_TEXT: u32 = 1_000_000_000;

#[derive(Debug, Default)]
pub(crate) struct Dictionary {
    texts: IndexSet<Box<[u8]>, foldhash::fast::RandomState>,
    /// The codes of the short texts again, under keys that need no pointer followed.
    short: foldhash::HashMap<Key, u32>,
}

/// A text of up to 15 bytes followed by its length, or else where a longer one starts and its length.
type Key = (u64, u64);

const LONG: u64 = 1 << 63;

/// The texts of one batch's column, with codes of its own. A text may be listed many times, so that the threads that
/// parse need no table, and a [`Dictionary`] then looks each up once.
#[derive(Debug, Default)]
pub(crate) struct Texts {
    keys: Vec<Key>,
    long: Vec<u8>,
}

#[inline(always)]
fn small_integer(text: &[u8]) -> Option<u32> {
    if !(1..=9).contains(&text.len()) || (text[0] == b'0' && text.len() > 1) {
        return None;
    }
    text.iter()
        .try_fold(0, |number, byte| byte.is_ascii_digit().then(|| 10 * number + u32::from(byte - b'0')))
}

/// Text with its accents composed, since systems differ in how they store the same letter.
pub(crate) fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || unicode_normalization::is_nfc(text) { text.into() } else { text.nfc().collect() }
}

fn checked(text: &str) -> Result<&[u8], String> {
    match text.len() {
        0 => Err("the label is empty".into()),
        1..=MAX_LABEL => Ok(text.as_bytes()),
        length => Err(format!(
            "a label of {length} bytes is longer than the limit of {MAX_LABEL}; is a quote left open?"
        )),
    }
}

/// Labels from a format that lists them, under the rules that those of a table follow.
pub(crate) fn checked_labels(names: Vec<String>) -> Result<Labels, String> {
    names.iter().try_for_each(|name| checked(source::decoded(name.as_bytes())?.trim_end()).map(drop))?;
    let integer =
        |name: &String| if let Label::Integer(integer) = name.as_str().into() { Some(integer) } else { None };
    match names.iter().map(integer).collect::<Option<Vec<i64>>>() {
        Some(integers) if integers.is_sorted_by(|a, b| a < b) => Ok(Labels::ascending(integers)),
        _ => Labels::new(names.iter().map(|name| composed(name.trim_end()))).map_err(crate::error::printable),
    }
}

impl Texts {
    /// The code of a cell of a text file, which may be padded or guarded.
    #[inline(always)]
    pub(crate) fn code_of_cell(&mut self, cell: &[u8]) -> Result<u32, String> {
        let is_plain = cell[0] != b'\''
            && cell.len() <= MAX_LABEL
            && cell.iter().fold(true, |all, byte| all & (b' '..=b'~').contains(byte));
        if is_plain {
            Ok(self.code(cell))
        } else {
            self.code_of_text(cell::unguarded(source::decoded(cell)?.trim()))
        }
    }

    /// The code of the first `length` bytes of `window`, if they are plain text that is no number and needs no trimming.
    #[inline(always)]
    pub(crate) fn code_of_short(&mut self, window: &[u8; 16], length: usize) -> Option<u32> {
        const ONES: u128 = u128::MAX / 255;
        if !(1..16).contains(&length)
            || window[0] < b'('
            || window[0].is_ascii_digit()
            || window[length - 1] == b' '
        {
            return None;
        }
        let mask = (1 << (8 * length)) - 1;
        let text = u128::from_le_bytes(*window) & mask;
        // Adding 0x60 sets the top bit of every byte from the space on.
        let printable = !text & text.wrapping_add(0x60 * ONES) & (0x80 * ONES) == (0x80 * ONES) & mask;
        printable.then(|| self.push((text as u64, (text >> 64) as u64 | (length as u64) << 56)))
    }

    pub(crate) fn code_of_text(&mut self, text: &str) -> Result<u32, String> {
        Ok(self.code(checked(&composed(text))?))
    }

    #[inline(always)]
    pub(crate) fn code_of_integer(&mut self, integer: i128) -> u32 {
        if (0..i128::from(FIRST_TEXT)).contains(&integer) {
            integer as u32
        } else {
            self.code(integer.to_string().as_bytes())
        }
    }

    #[inline(always)]
    fn code(&mut self, text: &[u8]) -> u32 {
        if let Some(integer) = small_integer(text) {
            return integer;
        } else if text.len() < 16 {
            let mut bytes = [0; 16];
            bytes[..text.len()].copy_from_slice(text);
            let word = u128::from_le_bytes(bytes);
            return self.push((word as u64, (word >> 64) as u64 | (text.len() as u64) << 56));
        }
        let length = LONG | text.len() as u64;
        if !(self.keys.last().is_some_and(|last| last.1 == length) && self.long.ends_with(text)) {
            self.long.extend_from_slice(text);
        }
        self.push(((self.long.len() - text.len()) as u64, length))
    }

    #[inline(always)]
    fn push(&mut self, key: Key) -> u32 {
        if self.keys.last() != Some(&key) {
            self.keys.push(key);
        }
        FIRST_TEXT + self.keys.len() as u32 - 1
    }
}

impl Dictionary {
    pub(crate) fn code_of_text(&mut self, text: &str) -> Result<u32, String> {
        let text = composed(text);
        let text = checked(&text)?;
        Ok(small_integer(text).unwrap_or_else(|| intern(&mut self.texts, text)))
    }

    /// Changes the codes of some texts into this dictionary's.
    pub(crate) fn adopt(&mut self, other: &Texts, codes: &mut [u32]) {
        if other.keys.is_empty() {
            return;
        }
        let own = |&(low, high): &Key| match high & LONG {
            0 => *self.short.entry((low, high)).or_insert_with(|| {
                intern(
                    &mut self.texts,
                    &(u128::from(high) << 64 | u128::from(low)).to_le_bytes()[..(high >> 56) as usize],
                )
            }),
            _ => intern(&mut self.texts, &other.long[low as usize..][..(high - LONG) as usize]),
        };
        let own: Vec<u32> = other.keys.iter().map(own).collect();
        for code in codes.iter_mut().filter(|code| (FIRST_TEXT..BLANK).contains(code)) {
            *code = own[(*code - FIRST_TEXT) as usize];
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
        let past = |part: &[u32]| {
            vectorized(
                #[inline(always)]
                || {
                    let mut past = 0;
                    for &code in part {
                        past = u32::max(
                            past,
                            code.wrapping_add(1) & 0_u32.wrapping_sub((code < FIRST_TEXT).into()),
                        );
                    }
                    past
                },
            )
        };
        let largest =
            columns.iter().filter_map(|column| column.par_chunks(1 << 18).map(past).max()).max().unwrap_or(0)
                as usize;
        let mut indices = Indices {
            integers: vec![BLANK; largest.min(4 * rows + 1024)],
            texts: vec![BLANK; self.texts.len()],
            rest: Default::default(),
        };
        let mut seen = Vec::new();
        let has_blanks =
            || columns.iter().any(|column| column.par_chunks(1 << 18).any(|part| part.contains(&BLANK)));
        // Once every label that there could be has been seen, the other rows have nothing to add.
        let possible = if has_blanks() { usize::MAX } else { largest + self.texts.len() };
        for row in 0..rows {
            if seen.len() == possible {
                break;
            }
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
            column
                .par_chunks_mut(1 << 16)
                .for_each(|part| part.iter_mut().for_each(|code| *code = indices.get(*code)));
        }
        labels
    }
}

fn intern(texts: &mut IndexSet<Box<[u8]>, foldhash::fast::RandomState>, text: &[u8]) -> u32 {
    FIRST_TEXT + texts.get_index_of(text).unwrap_or_else(|| texts.insert_full(text.into()).0) as u32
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
