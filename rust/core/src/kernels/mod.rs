//! The SIMD loops. Each is written once, compiled for every instruction set, and chosen at run
//! time.

#[macro_use]
mod instruction_set;

mod ahead;
mod bits;
mod cells;
mod compare;
mod estimate;
mod exp;
mod half;
mod mass;
mod partition;
mod place;
mod real;
mod reduce;
mod softmax;
mod standing;
mod steps;
mod strip;
mod strip_ranks;
mod transpose;
mod tree;
mod votes;

use fearless_simd::{Simd, f64x8, prelude::*};

pub(crate) use ahead::Ahead;
pub(crate) use bits::{FEW_CLASSES, classes_of};
pub(crate) use estimate::possible_estimates;
pub use half::Half;
pub use instruction_set::Kernels;
pub(crate) use partition::Tie;
pub(crate) use place::{MaskedBlock, Placed, Placement};
pub use real::Real;
pub(crate) use real::{Buffers, Floats, room};
pub(crate) use reduce::RowConformities;
pub(crate) use standing::{Formula, InRow, Known, Standing};
pub(crate) use steps::SHORT_LANES;
pub(crate) use strip::{Bounds, Places, STRIP_ROWS, Strip};
pub(crate) use tree::NODE;

/// The width of a row's vector. A kernel may read or write this far past its data where it says so.
pub(crate) const LANES: usize = 8;

/// A loop over rows prefetches once in this many.
const RUN: usize = 16;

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

/// Checks vectors against bounds as they go by, and adds them up, without leaving the vector unit.
struct Within<S: Simd, T: Real> {
    low: T::Wide<S>,
    /// 1 in the lanes where every value has reached `low`; NaN does not.
    reached: T::Wide<S>,
    largest: T::Wide<S>,
    sums: T::Wide<S>,
}

impl<S: Simd, T: Real> Within<S, T> {
    #[inline(always)]
    fn new(simd: S, low: T) -> Self {
        let (low, reached) = (
            T::Wide::<S>::splat(simd, low),
            T::Wide::<S>::splat(simd, 1u8.into()),
        );
        Self {
            low,
            reached,
            largest: low,
            sums: T::Wide::<S>::splat(simd, T::default()),
        }
    }

    #[inline(always)]
    fn see(&mut self, lanes: T::Wide<S>) {
        let zero = T::Wide::<S>::splat(lanes.token(), T::default());
        self.reached = lanes.simd_ge(self.low).select(self.reached, zero);
        self.largest = self.largest.max(lanes);
        self.sums += lanes;
    }

    /// Whether all values so far lie in `low..=high`.
    #[inline(always)]
    fn up_to(&self, high: T) -> bool {
        (self.reached.simd_gt(T::default()) & self.largest.simd_le(high)).all_true()
    }

    /// The rough total of the values so far and of `rest`, if all lie in `low..=high`.
    #[inline(always)]
    fn total(&self, rest: &[T], (low, high): (T, T)) -> Option<f64> {
        let (mut within, mut total) = (self.up_to(high), self.sums.reduce_sum().into());
        for &value in rest {
            within &= (low <= value) & (value <= high);
            total += value.into();
        }
        within.then_some(total)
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

/// Property tests draw the same cases on every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..Default::default()
    }
}
