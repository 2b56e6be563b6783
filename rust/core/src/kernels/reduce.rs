//! One value from each row's candidates.
//!
//! Row `i` owns `conformities[bounds[i]..bounds[i + 1]]` and is not empty. `conformities` has
//! [`LANES`] spare places, so that a short row is one whole load.

use fearless_simd::{Simd, prelude::*};

use super::{Ahead, Kernels, LANES, RUN, Real, load, splat, sum_lanes};

/// The conformities of a block's candidates, by row.
#[derive(Clone, Copy)]
pub(crate) struct RowConformities<'a, T> {
    pub conformities: &'a [T],
    pub bounds: &'a [u32],
    pub ahead: Ahead,
}

impl<'a, T> RowConformities<'a, T> {
    /// The same rows with other conformities.
    pub fn of<U>(self, conformities: &'a [U]) -> RowConformities<'a, U> {
        RowConformities {
            conformities,
            bounds: self.bounds,
            ahead: self.ahead,
        }
    }

    /// Writes `value(start, end)` of each row.
    #[inline(always)]
    pub fn map<V>(self, out: &mut [V], value: impl Fn(usize, usize) -> V) {
        let runs = self.bounds[1..].chunks(RUN);
        let (mut ahead, mut start) = (self.ahead.over(runs.len()), 0);
        for (ends, out) in runs.zip(out.chunks_mut(RUN)) {
            ahead.fetch();
            for (&end, out) in ends.iter().zip(out) {
                *out = value(start, end as usize);
                start = end as usize;
            }
        }
    }
}

impl Kernels {
    pub(crate) fn row_minima<T: Real>(self, rows: RowConformities<T>, out: &mut [T]) {
        dispatch!(self.0, simd => rows.map(out, #[inline(always)] |start, end| {
            extreme::<_, T, true>(simd, rows.conformities, start, end)
        }));
    }

    pub(crate) fn row_maxima<T: Real>(self, rows: RowConformities<T>, out: &mut [T]) {
        dispatch!(self.0, simd => rows.map(out, #[inline(always)] |start, end| {
            extreme::<_, T, false>(simd, rows.conformities, start, end)
        }));
    }

    /// `mu` of each row's largest conformity and the rest of its smallest, kept between the two.
    pub(crate) fn row_mixes<T: Real>(self, rows: RowConformities<T>, mu: f64, out: &mut [f64]) {
        let mut ends = vec![[T::default(); 2]; out.len()];
        let ends = &mut ends[..];
        dispatch!(self.0, simd => {
            rows.map(ends, #[inline(always)] |start, end| [
                extreme::<_, T, true>(simd, rows.conformities, start, end),
                extreme::<_, T, false>(simd, rows.conformities, start, end),
            ]);
            for (mixed, &[worst, best]) in out.iter_mut().zip(&*ends) {
                let (worst, best) = (worst.into(), best.into());
                let between = mu * best + (1.0 - mu) * worst;
                // `max` and `min` would each pay for a test of NaN.
                let between = if between > worst { between } else { worst };
                *mixed = if between < best { between } else { best };
            }
        });
    }

    /// Means in float64, kept between each row's smallest and largest conformity.
    pub(crate) fn row_means<T: Real>(self, rows: RowConformities<T>, out: &mut [f64]) {
        dispatch!(self.0, simd => means(simd, rows, out));
    }
}

/// `-inf` in the first `len` lanes and `+inf` in the rest.
#[inline(always)]
fn padding<S: Simd, T: Real>(simd: S, len: usize) -> T::Lanes<S> {
    load(simd, &T::PADDING[LANES - len.min(LANES)..])
}

#[inline(always)]
fn extreme<S: Simd, T: Real, const MIN: bool>(
    simd: S,
    conformities: &[T],
    start: usize,
    end: usize,
) -> T {
    let head = load(simd, &conformities[start..]);
    let padding = padding::<S, T>(simd, end - start);
    let mut lanes = if MIN {
        head.max(padding)
    } else {
        head.min(-padding)
    };
    let mut at = start + LANES;
    while at < end {
        let more = load(simd, &conformities[at.min(end - LANES)..]);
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
fn sum<S: Simd, T: Real>(simd: S, conformities: &[T], start: usize, end: usize) -> f64 {
    let zero = splat(simd, T::default());
    let part = |at: usize| {
        let own = padding::<S, T>(simd, end - at).simd_lt(zero);
        T::widen(own.select(load(simd, &conformities[at..]), zero))
    };
    let mut sums = part(start);
    let mut at = start + LANES;
    while at < end {
        sums += part(at);
        at += LANES;
    }
    sum_lanes(sums)
}

#[inline(always)]
fn means<S: Simd, T: Real>(simd: S, rows: RowConformities<T>, out: &mut [f64]) {
    let RowConformities {
        conformities,
        bounds,
        ..
    } = rows;
    rows.map(
        out,
        #[inline(always)]
        |start, end| sum(simd, conformities, start, end),
    );
    for ((mean, start), end) in out.iter_mut().zip(bounds).zip(&bounds[1..]) {
        *mean /= f64::from((end - start) as i32);
    }
    // Equal float32 values add up exactly in float64, so only float64 can stray or overflow.
    if size_of::<T>() < size_of::<f64>() {
        return;
    }
    for (mean, ends) in out.iter_mut().zip(bounds.windows(2)) {
        let (start, end) = (ends[0] as usize, ends[1] as usize);
        if !mean.is_finite() {
            let count = (end - start) as f64;
            *mean = conformities[start..end]
                .iter()
                .map(|&conformity| conformity.into() / count)
                .sum();
        }
        let smallest = extreme::<S, T, true>(simd, conformities, start, end).into();
        let largest = extreme::<S, T, false>(simd, conformities, start, end).into();
        *mean = mean.max(smallest).min(largest);
    }
}
