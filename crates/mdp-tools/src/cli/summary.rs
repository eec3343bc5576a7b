//! Numbers and tables for a person to read.

use mdp_core::Bounded;

/// The most rows that a summary shows.
pub(crate) const MOST_ROWS: usize = 20;

/// A value rounded to the digits that its error bound certifies, and to at most ten.
pub(crate) fn certified(value: f64, error_bound: f64) -> String {
    if !value.is_finite() {
        return if value.is_nan() { "undefined".into() } else { value.to_string() };
    }
    // The last place kept is at least twice the bound, so the printed number is within one unit of it.
    let (last_place, magnitude) = ((2.0 * error_bound).log10().ceil(), value.abs().log10().floor());
    let digits = (magnitude - last_place + 1.0).min(10.0);
    if value == 0.0 || digits < 0.0 {
        return "0".into();
    }
    let rounded: f64 = format!("{value:.*e}", (digits as usize).saturating_sub(1)).parse().unwrap_or(value);
    if (1e-4..1e10).contains(&rounded.abs()) && last_place <= 0.0 {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// An error bound, rounded up to two digits.
pub(crate) fn bound(error_bound: f64) -> String {
    if error_bound == 0.0 { "0".into() } else { format!("{:.1e}", error_bound * 1.05) }
}

/// A value with its error bound.
pub(crate) fn bounded(Bounded { value, error_bound }: Bounded) -> String {
    if value.is_finite() {
        format!("{} (error at most {})", certified(value, error_bound), bound(error_bound))
    } else {
        value.to_string()
    }
}

/// A number that carries no bound, to six digits.
pub(crate) fn rough(value: f64) -> String {
    certified(value, 4e-6 * 10_f64.powf(value.abs().log10().floor()))
}

/// An upper bound, rounded up to six digits.
pub(crate) fn at_most(bound: f64) -> String {
    let unit = 1e-5 * 10_f64.powf(bound.log10().floor());
    rough(if unit.is_normal() { (bound / unit - 1e-6).ceil() * unit } else { bound })
}

/// A statistical estimate, to four digits.
pub(crate) fn estimated(value: f64) -> String {
    certified(value, 4e-4 * 10_f64.powf(value.abs().log10().floor()))
}

/// `count` and a noun, in the plural where needed.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 {
        ""
    } else if noun.ends_with('s') {
        "es"
    } else {
        "s"
    };
    format!("{count} {noun}{ending}")
}

/// Aligned columns: the first [`MOST_ROWS`] of `total` rows, and then how to see the rest.
pub(crate) fn table(header: &[&str], total: usize, row: impl Fn(usize) -> Vec<String>) -> String {
    let mut text = aligned(header, (0..total.min(MOST_ROWS)).map(row));
    if total > MOST_ROWS {
        text += &format!("… and {} more; use -o FILE or --json for all\n", total - MOST_ROWS);
    }
    text
}

/// Aligned columns.
pub(crate) fn aligned(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<String>> =
        [header.iter().map(|name| name.to_string()).collect()].into_iter().chain(rows).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..header.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}
