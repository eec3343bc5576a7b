//! The numbers, flags and labels that a cell of text can hold.

use std::borrow::Cow;

use num_rational::BigRational;
use num_traits::ToPrimitive;

use crate::error::quoted;
use crate::source;

/// Which decimal marks some numbers used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Marks {
    /// A decimal point.
    pub(crate) point: bool,
    /// A comma that can only be a decimal comma.
    pub(crate) comma: bool,
    /// A comma that could also be separating thousands, as in `1,250`.
    pub(crate) unclear_comma: bool,
}

/// A finite number: a decimal with a point or a comma, a fraction, or a percentage.
#[inline(always)]
pub(crate) fn number(text: &[u8], marks: &mut Marks) -> Result<f64, String> {
    match fast_float2::parse::<f64, _>(text) {
        Ok(number) if number.is_finite() => {
            marks.point = marks.point || text.contains(&b'.');
            Ok(number)
        }
        Ok(_) => Err(format!("{} is not a finite number", quoted(String::from_utf8_lossy(text)))),
        Err(_) => {
            let text = source::decoded(text)?;
            let advice = || {
                format!(
                    "{} is not a number; write it like 0.25, 1/4 or 25%, with no separator for thousands",
                    quoted(text)
                )
            };
            unusual_number(text, marks).filter(|number| number.is_finite()).ok_or_else(advice)
        }
    }
}

#[cold]
fn unusual_number(text: &str, marks: &mut Marks) -> Option<f64> {
    let text = text.trim().replace('−', "-");
    if let Some((above, below)) = text.split_once('/') {
        let (above, below) = (above.trim(), below.trim());
        if above.len().max(below.len()) <= 15 {
            return Some(decimal(above, "", marks)? / decimal(below, "", marks)?);
        }
        // Long terms do not fit a double, though their ratio may.
        let (above, below) =
            (Some(above).filter(|_| text.len() <= 20_000)?.parse().ok()?, below.parse().ok()?);
        return (below != num_traits::Zero::zero()).then(|| BigRational::new_raw(above, below).to_f64())?;
    }
    match text.strip_suffix('%') {
        Some(percent) => decimal(percent.trim(), "e-2", marks)
            .or_else(|| Some(decimal(percent.trim(), "", marks)? / 100.0)),
        None => decimal(&text, "", marks),
    }
}

fn decimal(text: &str, exponent: &str, marks: &mut Marks) -> Option<f64> {
    let number = fast_float2::parse(text.replacen(',', ".", 1) + exponent).ok()?;
    match text.trim_start_matches(['-', '+']).split_once(',') {
        Some((whole, part))
            if (1..=3).contains(&whole.len())
                && !whole.starts_with('0')
                && part.len() == 3
                && part.bytes().all(|b| b.is_ascii_digit()) =>
        {
            marks.unclear_comma = true;
        }
        Some(_) => marks.comma = true,
        None => marks.point |= text.contains('.'),
    }
    Some(number)
}

#[inline(always)]
pub(crate) fn plain_flag(text: &[u8]) -> Option<bool> {
    match text {
        b"true" | b"1" | b"True" => Some(true),
        b"false" | b"0" | b"False" => Some(false),
        _ => None,
    }
}

pub(crate) fn flag(text: &[u8]) -> Result<bool, String> {
    match plain_flag(text) {
        Some(flag) => Ok(flag),
        None => match source::decoded(text)?.trim().to_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" | "1.0" | "1,0" | "wahr" | "vrai" | "verdadero" => Ok(true),
            "false" | "f" | "no" | "n" | "0" | "0.0" | "0,0" | "falsch" | "faux" | "falso" => Ok(false),
            other => match other.parse::<f64>() {
                Ok(number) if number == 0.0 || number == 1.0 => Ok(number == 1.0),
                _ => Err(format!("{} is neither true nor false; write true, false, 1 or 0", quoted(other))),
            },
        },
    }
}

/// Whether text must be protected: a spreadsheet would run it as a formula, or reading would trim it.
fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    let is_number = || bare.bytes().any(|byte| byte.is_ascii_digit()) && bare.parse::<f64>().is_ok();
    seems_padded(text) || (bare.starts_with(['=', '+', '-', '@']) && !is_number())
}

/// Whether a label starts with a space, behind any apostrophes. In a workbook only such a label is guarded.
pub(crate) fn seems_padded(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(char::is_whitespace)
}

/// A label as a cell. A leading apostrophe keeps text such as `=1+1` from becoming a formula.
pub(crate) fn guarded(label: &str) -> Cow<'_, str> {
    if needs_guard(label) { format!("'{label}").into() } else { label.into() }
}

/// The label in a cell.
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(cell)
}
