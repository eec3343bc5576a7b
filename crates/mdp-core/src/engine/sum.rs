//! Sums with a known rounding error.

use super::lanes;

/// The relative error of one rounded operation.
pub const ROUNDING: f64 = f64::EPSILON / 2.0;

/// A sum of probabilities this close to 1 is taken as 1, and the difference is counted as rounding.
pub const NEARLY_ONE: f64 = 16.0 * f64::EPSILON;

/// Terms are added plainly in runs of this length, and the runs with compensation.
const RUN: usize = 24;

/// A bound on the error of [`by`] over `terms` products, as a share of the sum of their magnitudes.
pub fn error(terms: usize) -> f64 {
    (terms.min(RUN + 2) + 1) as f64 * ROUNDING
}

/// Σ term(i) for i below `count`, with an error that does not grow with `count`.
#[inline(always)]
pub fn by(count: usize, mut term: impl FnMut(usize) -> f64) -> f64 {
    if count <= RUN {
        return (0..count).fold(0.0, |sum, i| sum + term(i));
    }
    let mut total = Compensated::default();
    for start in (0..count).step_by(RUN) {
        total.add((start..count.min(start + RUN)).fold(0.0, |sum, i| sum + term(i)));
    }
    total.get()
}

/// The sum of a slice.
#[inline]
pub fn of(terms: &[f64]) -> f64 {
    by(terms.len(), |i| terms[i])
}

/// The largest magnitude, which is NaN if any is.
#[inline]
pub fn largest(values: &[f64]) -> f64 {
    let (mut largest, mut any_nan, (runs, rest)) = ([0.0; 8], [0.0; 8], values.as_chunks::<8>());
    for run in runs {
        largest = lanes(|lane| greater(run[lane].abs(), largest[lane]));
        any_nan = lanes(|lane| if run[lane].is_nan() { f64::NAN } else { any_nan[lane] });
    }
    // Magnitudes are ordered as their bits are, with NaN above infinity.
    let bits = |part: &[f64]| part.iter().fold(0, |largest, x| x.abs().to_bits().max(largest));
    f64::from_bits(if runs.is_empty() {
        bits(rest)
    } else {
        bits(rest).max(bits(&largest)).max(bits(&any_nan))
    })
}

/// The largest finite magnitude.
pub fn largest_finite(values: &[f64]) -> f64 {
    let (mut largest, (runs, rest)) = ([0.0; 8], values.as_chunks::<8>());
    let finite = |x: f64| if x.abs() <= f64::MAX { x.abs() } else { 0.0 };
    for run in runs {
        largest = lanes(|lane| greater(finite(run[lane]), largest[lane]));
    }
    largest.iter().chain(rest).fold(0.0, |largest, &x| greater(finite(x), largest))
}

/// a + b, and what rounding took from it.
#[inline(always)]
pub(super) fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

/// A running sum whose error is at most two roundings of the sum of the magnitudes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Compensated {
    high: f64,
    low: f64,
}

impl Compensated {
    /// Adds a finite term.
    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        let (high, lost) = two_sum(self.high, term);
        (self.high, self.low) = (high, self.low + lost);
    }

    /// The sum so far.
    #[inline(always)]
    pub fn get(self) -> f64 {
        if self.high.is_finite() { self.high + self.low } else { self.high }
    }
}

/// Whether Σ a·b is exactly zero, by keeping the sum as non-overlapping parts (Shewchuk, 1997).
pub fn is_exactly_zero(products: impl Iterator<Item = (f64, f64)>) -> bool {
    let mut parts: Vec<f64> = Vec::new();
    for mut term in products.flat_map(|(a, b)| [a * b, a.mul_add(b, -(a * b))]) {
        parts.retain_mut(|part| {
            (term, *part) = two_sum(term, *part);
            *part != 0.0
        });
        if !term.is_finite() {
            return false;
        }
        parts.push(term);
    }
    parts.iter().all(|&part| part == 0.0)
}

/// Lanes that a loop has filled. Without this the compiler lets what is done with them next shuffle the loop's vectors.
#[inline(always)]
pub fn in_order<T>(lanes: T) -> T {
    std::hint::black_box(lanes)
}

/// The least and the greatest of some numbers, ignoring NaN.
#[inline(always)]
pub fn range(values: &[f64]) -> (f64, f64) {
    let (mut low, mut high) = ([f64::INFINITY; 8], [f64::NEG_INFINITY; 8]);
    let (eights, rest) = values.as_chunks::<8>();
    for values in eights {
        low = lanes(|lane| lesser(values[lane], low[lane]));
        high = lanes(|lane| greater(values[lane], high[lane]));
    }
    let low = low.iter().chain(rest).fold(f64::INFINITY, |low, &x| lesser(x, low));
    (low, high.iter().chain(rest).fold(f64::NEG_INFINITY, |high, &x| greater(x, high)))
}

/// The greater of two numbers in one instruction: `b` if either is NaN.
#[inline(always)]
pub fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// The lesser of two numbers in one instruction: `b` if either is NaN.
#[inline(always)]
pub fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// The greatest of some numbers, ignoring NaN.
#[inline(always)]
pub fn greatest(values: &[f64]) -> f64 {
    if values.len() >= 16 {
        range(values).1
    } else {
        values.iter().fold(f64::NEG_INFINITY, |high, &x| greater(x, high))
    }
}
