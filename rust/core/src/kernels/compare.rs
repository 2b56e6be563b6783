//! Flat comparisons against fixed bounds.

use fearless_simd::{Simd, dispatch, mask8x64, prelude::*, u8x64};

use super::ahead::{DISTANCE, fetch_past};
use super::{Kernels, LANES, Real, load, splat, wide_parts};

impl Kernels {
    /// Whether every value lies in `low..=high`; NaN does not.
    pub(crate) fn all_within<T: Real>(self, values: &[T], low: T, high: T) -> bool {
        dispatch!(self.0, simd => all_within(simd, values, low, high))
    }

    /// Whether rows of probabilities surely sum to within `tolerance` of 1. False may be wrong.
    pub(crate) fn sums_near_one<T: Real>(self, values: &[T], width: usize, tolerance: f64) -> bool {
        let rounding = width as f64 * f64::from(f32::EPSILON) * (1.0 + tolerance);
        width >= LANES
            && dispatch!(self.0, simd => sums_near_one(simd, values, width, tolerance - rounding))
    }

    /// Counts the values above `high`, and lists the positions of those in `low..=high`.
    pub(crate) fn sift<T: Real>(self, values: &[T], low: T, high: T, inside: &mut Vec<u32>) -> u64 {
        inside.clear();
        dispatch!(self.0, simd => sift(simd, values, low, high, inside))
    }

    /// Marks the values in `window`, and returns whether all lie in `domain`.
    pub(crate) fn mark_within<T: Real>(
        self,
        values: &[T],
        window: (T, T),
        domain: (T, T),
        marks: &mut [u8],
    ) -> bool {
        dispatch!(self.0, simd => mark_within(simd, values, window, domain, marks))
    }

    /// The largest of `values`, none of which is NaN; `-inf` if there are none.
    pub(crate) fn largest<T: Real>(self, values: &[T]) -> T {
        dispatch!(self.0, simd => largest(simd, values))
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
pub(super) fn largest<S: Simd, T: Real>(simd: S, values: &[T]) -> T {
    let (lowest, n_lanes) = (T::PADDING[0], T::Wide::<S>::LEN);
    let Some(last) = values.len().checked_sub(n_lanes) else {
        return values
            .iter()
            .fold(lowest, |top, &value| if value > top { value } else { top });
    };
    let mut tops = [T::Wide::<S>::from_slice(simd, &values[last..]); 2];
    let mut pairs = values.chunks_exact(2 * n_lanes);
    for pair in &mut pairs {
        tops[0] = tops[0].max(T::Wide::<S>::from_slice(simd, &pair[..n_lanes]));
        tops[1] = tops[1].max(T::Wide::<S>::from_slice(simd, &pair[n_lanes..]));
    }
    if let Some(odd) = pairs.remainder().get(..n_lanes) {
        tops[0] = tops[0].max(T::Wide::<S>::from_slice(simd, odd));
    }
    tops[0].max(tops[1]).reduce_max()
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
fn sums_near_one<S: Simd, T: Real>(simd: S, values: &[T], width: usize, tolerance: f64) -> bool {
    // A row's last vector overlaps the one before it, except in these lanes.
    let zero = splat(simd, T::default());
    let fresh = load(simd, &T::PADDING[width % LANES..]).simd_gt(zero);
    let mut near = true;
    for row in values.chunks_exact(width) {
        let mut sums = fresh.select(load(simd, &row[width - LANES..]), zero);
        for chunk in row.as_chunks::<LANES>().0 {
            sums += load(simd, chunk);
        }
        near &= (sums.reduce_sum().into() - 1.0).abs() <= tolerance;
    }
    near
}

#[inline(always)]
fn mark_within<S: Simd, T: Real>(
    simd: S,
    values: &[T],
    (low, high): (T, T),
    (least, most): (T, T),
    marks: &mut [u8],
) -> bool {
    let ((runs, rest), (words, last)) = (values.as_chunks::<64>(), marks.as_chunks_mut::<64>());
    let [lows, highs, leasts, mosts] = [low, high, least, most].map(
        #[inline(always)]
        |bound| T::Wide::<S>::splat(simd, bound),
    );
    let mut acceptable = leasts.simd_eq(leasts);
    for (word, run) in words.iter_mut().zip(runs) {
        fetch_past(run, DISTANCE);
        let mut bits = 0;
        wide_parts(
            simd,
            run,
            #[inline(always)]
            |start, lanes| {
                acceptable &= lanes.simd_ge(leasts) & lanes.simd_le(mosts);
                bits |= (lanes.simd_ge(lows) & lanes.simd_le(highs)).to_bitmask() << start;
            },
        );
        let marked = mask8x64::from_bitmask(simd, bits);
        marked
            .select(u8x64::splat(simd, 1), u8x64::splat(simd, 0))
            .store_slice(word);
    }
    for (mark, &value) in last.iter_mut().zip(rest) {
        *mark = u8::from((low <= value) & (value <= high));
    }
    acceptable.all_true() && rest.iter().all(|&value| least <= value && value <= most)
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
