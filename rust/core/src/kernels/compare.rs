//! Flat comparisons against fixed bounds.

use fearless_simd::{Simd, dispatch, prelude::*};

use super::{Ahead, Kernels, LANES, load, splat};
use crate::real::Real;

impl Kernels {
    /// Whether every value lies in `low..=high`; NaN does not.
    pub(crate) fn all_within<T: Real>(self, values: &[T], low: T, high: T) -> bool {
        dispatch!(self.0, simd => all_within(simd, values, low, high))
    }

    /// Counts the values above `high`, and lists the positions of those in `low..=high`.
    pub(crate) fn sift<T: Real>(self, values: &[T], low: T, high: T, inside: &mut Vec<u32>) -> u64 {
        inside.clear();
        dispatch!(self.0, simd => sift(simd, values, low, high, inside))
    }

    /// Marks the values in `low..=high`.
    pub(crate) fn mark_within<T: Real>(
        self,
        values: &[T],
        (low, high): (T, T),
        marks: &mut [u8],
        ahead: Ahead,
    ) {
        let mark = |value: T| u8::from((low <= value) & (value <= high));
        dispatch!(self.0, _simd => {
            let ((runs, rest), (marks, last)) = (values.as_chunks::<64>(), marks.as_chunks_mut::<64>());
            let mut ahead = ahead.over(runs.len());
            for (marks, run) in marks.iter_mut().zip(runs) {
                ahead.fetch();
                marks.iter_mut().zip(run).for_each(|(out, &value)| *out = mark(value));
            }
            last.iter_mut().zip(rest).for_each(|(out, &value)| *out = mark(value));
        });
    }

    /// The total of `weights`.
    pub(crate) fn total(self, weights: &[u64]) -> u128 {
        dispatch!(self.0, _simd => wide_sum(weights.iter().copied()))
    }

    /// The total weight of the values above `bound`.
    pub(crate) fn weight_above<T: Real>(self, values: &[T], weights: &[u64], bound: T) -> u128 {
        let counted = |(&value, &weight): (&T, &u64)| if value > bound { weight } else { 0 };
        dispatch!(self.0, _simd => wide_sum(values.iter().zip(weights).map(counted)))
    }
}

/// Sums fewer than 2^32 weights in halves, because vectors have no 128-bit lanes.
#[inline(always)]
fn wide_sum(weights: impl Iterator<Item = u64>) -> u128 {
    let (mut low, mut high) = (0, 0);
    for weight in weights {
        low += weight & 0xffff_ffff;
        high += weight >> 32;
    }
    (u128::from(high) << 32) + u128::from(low)
}

#[inline(always)]
fn all_within<S: Simd, T: Real>(simd: S, values: &[T], low: T, high: T) -> bool {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let (lows, highs) = (splat(simd, low), splat(simd, high));
    let mut within = lows.simd_eq(lows);
    for chunk in chunks {
        let lanes = load(simd, chunk);
        within &= lanes.simd_ge(lows) & lanes.simd_le(highs);
    }
    within.all_true() && rest.iter().all(|&value| low <= value && value <= high)
}

#[inline(always)]
fn sift<S: Simd, T: Real>(simd: S, values: &[T], low: T, high: T, inside: &mut Vec<u32>) -> u64 {
    let (lows, highs) = (splat(simd, low), splat(simd, high));
    let mut count = 0;
    for (word, base) in values.chunks(64).zip((0..).step_by(64)) {
        let (chunks, rest) = word.as_chunks::<LANES>();
        let (mut above, mut reached) = (0, 0);
        for (index, chunk) in chunks.iter().enumerate() {
            let lanes = load(simd, chunk);
            above |= lanes.simd_gt(highs).to_bitmask() << (index * LANES);
            reached |= lanes.simd_ge(lows).to_bitmask() << (index * LANES);
        }
        for (&value, bit) in rest.iter().zip(chunks.len() * LANES..) {
            above |= u64::from(value > high) << bit;
            reached |= u64::from(value >= low) << bit;
        }
        count += u64::from(above.count_ones());
        let mut bits = reached & !above;
        while bits != 0 {
            inside.push(base + bits.trailing_zeros());
            bits &= bits - 1;
        }
    }
    count
}
