//! Blocks of delimited text without quotes or surprises, which are parsed a column at a time.

use mdp_core::engine::{lanes, vectorized};

use wide::u8x16;

use super::cell::{self, Marks};
use super::text::{Dialect, MarkLines};
use super::{Batch, Column, Header};

/// The rows of a block, unless it has anything that needs the general parser: a quote, a row of another width, or
/// a cell that is refused.
pub(super) fn parse(
    dialect: Dialect,
    block: &[u8],
    first_line: usize,
    header: &Header,
) -> Option<(Batch, MarkLines)> {
    let is_stray = |at: usize| block.get(at + 1) != Some(&b'\n');
    if dialect.newline != b'\n'
        || block.last() != Some(&b'\n')
        || memchr::memchr2_iter(b'"', b'\r', block).any(|at| block[at] == b'"' || is_stray(at))
    {
        return None;
    }
    let (starts, rows) = vectorized(
        #[inline(always)]
        || cell_starts(block, dialect.delimiter),
    );
    let width = header.width;
    if starts.len() != rows * width + 1
        || starts.iter().step_by(width).skip(1).any(|&start| block[start as usize - 1] != b'\n')
    {
        return None;
    }
    let (mut batch, mut mark_lines) =
        (Batch { rows, lines: vec![(0, first_line)], ..Batch::default() }, MarkLines::default());
    for bound in &header.bound {
        let (mut column, mut marks) = (Column::new(bound.kind, rows), Marks::default());
        let bounds = |row: usize| {
            let cell = &starts[row * width + bound.position..][..2];
            (cell[0] as usize, cell[1] as usize - 1)
        };
        let mut row = 0;
        while row < rows {
            let cells = (row..rows).map(bounds);
            row += match &mut column {
                Column::Labels(codes, texts) => extend(codes, cells, |start, end| {
                    short_integer(block, start, end)
                        .or_else(|| texts.code_of_short(block[start..].first_chunk()?, end - start))
                }),
                Column::Numbers(numbers) => extend(numbers, cells, |start, end| {
                    let cell = &block[start..end];
                    fast_float2::parse(cell)
                        .ok()
                        .filter(|number: &f64| number.is_finite() && (marks.point || !cell.contains(&b'.')))
                }),
                Column::Flags(flags) => {
                    extend(flags, cells, |start, end| cell::plain_flag(&block[start..end]))
                }
            };
            if row < rows {
                let (before, (start, end)) = (marks, bounds(row));
                column.push_text(block[start..end].trim_ascii(), bound.may_be_blank, &mut marks).ok()?;
                if marks != before {
                    mark_lines = mark_lines.and(MarkLines::at(marks, first_line + row));
                }
                row += 1;
            }
        }
        batch.columns.push(column);
    }
    Some((batch, mark_lines))
}

/// Adds cells for as long as `quickly` can read them, and returns how many.
#[inline(always)]
fn extend<T>(
    column: &mut Vec<T>,
    cells: impl Iterator<Item = (usize, usize)>,
    mut quickly: impl FnMut(usize, usize) -> Option<T>,
) -> usize {
    let before = column.len();
    for (start, end) in cells {
        let Some(value) = quickly(start, end) else { break };
        column.push(value);
    }
    column.len() - before
}

/// Where each cell starts, with one more after the last, and the number of lines.
#[inline(always)]
fn cell_starts(block: &[u8], delimiter: u8) -> (Vec<u32>, usize) {
    let (mut starts, mut lines) = (Vec::with_capacity(block.len() / 4), 0);
    starts.push(0);
    let (runs, rest) = block.as_chunks::<64>();
    let last: [u8; 64] = lanes(|at| rest.get(at).copied().unwrap_or(0));
    for (index, run) in runs.iter().chain([&last]).enumerate() {
        let breaks = places(run, b'\n');
        let mut ends = breaks | places(run, delimiter);
        lines += breaks.count_ones() as usize;
        starts.extend((0..ends.count_ones()).map(|_| {
            let start = 64 * index as u32 + ends.trailing_zeros() + 1;
            ends &= ends.wrapping_sub(1);
            start
        }));
    }
    (starts, lines)
}

/// One bit for each byte that is `wanted`.
#[inline(always)]
fn places(run: &[u8; 64], wanted: u8) -> u64 {
    let sixteens = run.as_chunks::<16>().0.iter().rev();
    sixteens.fold(0, |bits, &sixteen| {
        bits << 16 | u64::from(u8x16::from_array(sixteen).simd_eq(u8x16::splat(wanted)).to_bitmask())
    })
}

/// A cell of up to eight digits with no leading zero, read without a branch on its length.
#[inline(always)]
fn short_integer(block: &[u8], start: usize, end: usize) -> Option<u32> {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let (word, length) = (u64::from_le_bytes(*block[start..].first_chunk()?), end - start);
    if !(1..=8).contains(&length) {
        return None;
    }
    let digits = (word ^ (ONES * 0x30)) << (8 * (8 - length));
    let faulty = ((digits | digits.wrapping_add(ONES * 0x76)) & (ONES * 0x80) != 0)
        | ((word as u8 == b'0') & (length > 1));
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    (!faulty).then_some((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32)
}
