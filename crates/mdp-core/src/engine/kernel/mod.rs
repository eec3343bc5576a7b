//! Sparse products, and the only `unsafe` code in the workspace.
//!
//! Reads from a vector skip their bounds check. That is sound because [`Rows`] and the bundles check every index
//! when they are built, keep their arrays private, and check the vector's length before each product.
#![allow(unsafe_code)]

mod bundles;
mod rows;

use std::ops::{Add, Mul};

pub(super) use bundles::{Bundles, LANES, Lanes};
pub use rows::Rows;

/// Runs `work` with the widest vector instructions that this processor has. Mark the closure
/// `#[inline(always)]`. Nothing is fused or reordered, so every processor computes the same bits.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// Asks for the memory at `items[index]` to be brought into the cache. The index may be out of range.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch(items.as_ptr().wrapping_add(index).cast(), _MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (items, index);
}

/// How many entries ahead a stream is fetched. The processor's own guess falls behind once gathers compete with it.
pub(super) const AHEAD: usize = 256;

/// An array from a function of the lane. Unlike `std::array::from_fn` it is always inlined, and so keeps the vector
/// instructions of its caller.
#[inline(always)]
pub fn lanes<T: Copy + Default, const N: usize>(mut of: impl FnMut(usize) -> T) -> [T; N] {
    let (mut all, mut lane) = ([T::default(); N], 0);
    while lane < N {
        all[lane] = of(lane);
        lane += 1;
    }
    all
}

/// A precision that products can run in.
pub trait Scalar: Copy + Default + PartialEq + Send + Sync + Add<Output = Self> + Mul<Output = Self> {
    /// The nearest value.
    fn nearest(value: f64) -> Self;
    /// The bit pattern.
    fn bits(self) -> u64;
}

impl Scalar for f64 {
    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits()
    }
}

impl Scalar for f32 {
    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits().into()
    }
}
