//! One value from each row's candidates.
//!
//! Row `i` owns `fits[bounds[i]..bounds[i + 1]]` and is not empty. `fits` has [`LANES`] spare
//! places, so that a short row is one whole load.

use fearless_simd::{Simd, dispatch, f64x8, prelude::*};

use super::{Kernels, LANES, load, sum_lanes};
use crate::real::Real;

impl Kernels {
    pub(crate) fn row_minima<T: Real>(self, fits: &[T], bounds: &[u32], out: &mut [T]) {
        dispatch!(self.0, simd => extremes::<_, T, true>(simd, fits, bounds, out));
    }

    pub(crate) fn row_maxima<T: Real>(self, fits: &[T], bounds: &[u32], out: &mut [T]) {
        dispatch!(self.0, simd => extremes::<_, T, false>(simd, fits, bounds, out));
    }

    /// Means in float64, kept between each row's smallest and largest fit.
    pub(crate) fn row_means<T: Real>(self, fits: &[T], bounds: &[u32], out: &mut [f64]) {
        dispatch!(self.0, simd => means(simd, fits, bounds, out));
    }
}

/// `-inf` in the first `len` lanes and `+inf` in the rest.
#[inline(always)]
fn padding<S: Simd, T: Real>(simd: S, len: usize) -> T::Lanes<S> {
    load(simd, &T::PADDING[LANES - len.min(LANES)..])
}

#[inline(always)]
fn extreme<S: Simd, T: Real, const MIN: bool>(simd: S, fits: &[T], start: usize, end: usize) -> T {
    let head = load(simd, &fits[start..]);
    let padding = padding::<S, T>(simd, end - start);
    let mut lanes = if MIN {
        head.max(padding)
    } else {
        head.min(-padding)
    };
    let mut at = start + LANES;
    while at < end {
        let more = load(simd, &fits[at.min(end - LANES)..]);
        lanes = if MIN {
            lanes.min(more)
        } else {
            lanes.max(more)
        };
        at += LANES;
    }
    if MIN {
        lanes.reduce_min()
    } else {
        lanes.reduce_max()
    }
}

#[inline(always)]
fn extremes<S: Simd, T: Real, const MIN: bool>(simd: S, fits: &[T], bounds: &[u32], out: &mut [T]) {
    for (ends, out) in bounds.windows(2).zip(out) {
        *out = extreme::<S, T, MIN>(simd, fits, ends[0] as usize, ends[1] as usize);
    }
}

#[inline(always)]
fn means<S: Simd, T: Real>(simd: S, fits: &[T], bounds: &[u32], out: &mut [f64]) {
    let zero = f64x8::splat(simd, 0.0);
    for (ends, out) in bounds.windows(2).zip(out) {
        let (start, end) = (ends[0] as usize, ends[1] as usize);
        let mut sums = zero;
        let mut at = start;
        while at < end {
            let chunk = &fits[at..at + LANES];
            let wide = f64x8::from_fn(simd, |lane| chunk[lane].into());
            sums += padding::<S, f64>(simd, end - at)
                .simd_lt(zero)
                .select(wide, zero);
            at += LANES;
        }
        let count = f64::from(ends[1] - ends[0]);
        let mut mean = sum_lanes(sums.to_array()) / count;
        // Equal float32 values add up exactly in float64, so only float64 can stray or overflow.
        if size_of::<T>() == size_of::<f64>() {
            if !mean.is_finite() {
                mean = fits[start..end].iter().map(|&fit| fit.into() / count).sum();
            }
            let smallest = extreme::<S, T, true>(simd, fits, start, end).into();
            let largest = extreme::<S, T, false>(simd, fits, start, end).into();
            mean = mean.max(smallest).min(largest);
        }
        *out = mean;
    }
}
