//! The SIMD loops. Each is written once, compiled for every instruction set, and chosen at run time.

mod ahead;
mod bits;
mod cells;
mod compare;
mod exp;
mod mass;
mod place;
mod real;
mod reduce;
mod standing;
mod steps;

use fearless_simd::{Level, Simd, dispatch, f64x8, prelude::*};

pub(crate) use ahead::Ahead;
pub(crate) use bits::FEW_CLASSES;
pub(crate) use place::{MaskedBlock, Placed, Placement};
pub use real::Real;
pub(crate) use real::{Buffers, Floats, room};
pub(crate) use reduce::RowFits;
pub(crate) use standing::{Formula, InRow, Known, Number, Standing};
pub(crate) use steps::SHORT_LANES;

/// The width of a row's vector. A kernel may read or write this far past its data where it says so.
pub(crate) const LANES: usize = 8;

/// A loop over rows prefetches once in this many.
const RUN: usize = 16;

/// An instruction set. All of them give the same bits.
#[derive(Clone, Copy, Debug)]
pub struct Kernels(Level);

impl Kernels {
    /// The widest set that this processor has.
    pub fn best() -> Self {
        Self(Level::new())
    }

    /// Runs `work`, which must be inlined, with this instruction set open to the compiler.
    #[inline(always)]
    pub(crate) fn compile<R>(self, work: impl FnOnce() -> R) -> R {
        dispatch!(self.0, _simd => work())
    }

    /// Every set that this processor has, for tests.
    pub fn all() -> Vec<Self> {
        let best = Level::new();
        let mut levels = vec![Level::fallback()];
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        levels.extend(
            [
                best.as_sse2().map(Level::Sse2),
                best.as_sse4_2().map(Level::Sse4_2),
                best.as_avx512().and(best.as_avx2()).map(Level::Avx2),
            ]
            .into_iter()
            .flatten(),
        );
        levels.push(best);
        levels.into_iter().map(Self).collect()
    }

    /// Scalar code that runs anywhere.
    pub fn portable() -> Self {
        Self(Level::fallback())
    }
}

#[inline(always)]
fn load<S: Simd, T: Real>(simd: S, values: &[T]) -> T::Lanes<S> {
    T::Lanes::<S>::from_slice(simd, &values[..LANES])
}

#[inline(always)]
fn splat<S: Simd, T: Real>(simd: S, value: T) -> T::Lanes<S> {
    T::Lanes::<S>::splat(simd, value)
}

/// Visits the wide vectors of 64 values, each with the position of its first lane.
#[inline(always)]
fn wide_parts<S: Simd, T: Real>(simd: S, word: &[T; 64], mut visit: impl FnMut(usize, T::Wide<S>)) {
    let n_lanes = T::Wide::<S>::LEN;
    for start in (0..64).step_by(n_lanes) {
        visit(
            start,
            T::Wide::<S>::from_slice(simd, &word[start..][..n_lanes]),
        );
    }
}

/// Adds the lanes in one fixed order, which `reduce_sum` does not promise.
#[inline(always)]
fn sum_lanes<S: Simd>(lanes: f64x8<S>) -> f64 {
    let (low, high) = lanes.split();
    let (low, high) = (low + high).split();
    let [even, odd] = (low + high).to_array();
    even + odd
}
