//! Probabilities from logits in float32, quickly and within a known error.
//!
//! An exponential errs by under 1.2e-5 of itself: 3.9e-6 from rounding `x - top`, which is cut off
//! at -80, as much from reducing it, and 3e-6 from the polynomial. A sum errs by that and 40
//! roundings. So a probability errs by under 3e-5 of itself, or by the `e^-80` of the cut-off.

use fearless_simd::{Simd, f32x16, mask32x16, prelude::*, u32x16};

use super::ahead::fetch_past;
use super::compare::largest;
use super::strip::{Column, TILE};
use super::{Ahead, Kernels, Real, STRIP_ROWS, Strip};

/// Twice the most that an estimate errs by, relative to itself.
const RELATIVE: f64 = 6e-5;

/// Far more than the cut-off adds.
const ABSOLUTE: f64 = 1e-30;

/// The estimates that a probability of `exact` can have lie between these.
pub(crate) fn possible_estimates(exact: f64) -> (f64, f64) {
    (
        exact * (1.0 - RELATIVE) - ABSOLUTE,
        exact * (1.0 + RELATIVE) + ABSOLUTE,
    )
}

/// What turns the logits of one row into estimates.
#[derive(Clone, Copy)]
pub(crate) struct Normaliser {
    top: f64,
    total: f64,
}

impl Normaliser {
    /// The estimated probability of `logit`.
    pub fn probability(self, logit: f64) -> f64 {
        (logit - self.top).exp() / self.total
    }

    /// Two logits: those below the first surely fall short of `min_conformity`, and those from the
    /// second on surely reach it.
    pub fn logits_around(self, min_conformity: f64) -> (f64, f64) {
        let (low, high) = possible_estimates(min_conformity);
        let logit = |estimate: f64| self.top + (estimate.max(0.0) * self.total).ln();
        match min_conformity > 0.0 {
            true => (logit(low).next_down(), logit(high).next_up()),
            false => (f64::NEG_INFINITY, f64::NEG_INFINITY),
        }
    }
}

impl Kernels {
    /// For a softmax over at least 16 `logits`. `None` if one is NaN or `+inf`, or all are `-inf`.
    pub(crate) fn normaliser<T: Real>(self, logits: &[T], ahead: Ahead) -> Option<Normaliser> {
        dispatch!(self.0, simd => normaliser(simd, logits, ahead))
    }

    /// Estimates each row's softmax. False where [`Kernels::normaliser`] would fail.
    pub(crate) fn estimate_softmax<T: Real>(self, logits: &Strip<T>, out: &mut Strip<f32>) -> bool {
        out.follow(logits);
        let ahead = out.ahead.take();
        dispatch!(self.0, simd => for_each_tile(simd, logits, ahead, #[inline(always)] |tile| {
            let mut total = f32x16::splat(simd, 0.0);
            for (column, out) in logits.columns().iter().zip(out.columns_mut()) {
                let term = tile.term(column);
                term.store_array(&mut out.0.as_chunks_mut().0[tile.index]);
                total += term;
            }
            let scale = f32x16::splat(simd, 1.0) / total;
            for out in out.columns_mut() {
                let terms = &mut out.0.as_chunks_mut().0[tile.index];
                (f32x16::load_array_ref(simd, terms) * scale).store_array(terms);
            }
        }))
    }

    /// The same for each row's smallest probability among the classes of its word, or its largest.
    pub(crate) fn estimate_extremes<T: Real>(
        self,
        logits: &Strip<T>,
        members: &[u32],
        smallest: bool,
        out: &mut [f64; STRIP_ROWS],
    ) -> bool {
        let mut words = [0; STRIP_ROWS];
        words[..members.len()].copy_from_slice(members);
        let sign = if smallest { 1.0 } else { -1.0 };
        dispatch!(self.0, simd => for_each_tile(simd, logits, logits.ahead.take(), #[inline(always)] |tile| {
            let words = u32x16::load_array_ref(simd, &words.as_chunks().0[tile.index]);
            let (mut total, mut least) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 2.0));
            let mut bit = u32x16::splat(simd, 1);
            for column in logits.columns() {
                let term = tile.term(column);
                least = (words & bit).simd_ne(0).select(least.min(term * sign), least);
                (total, bit) = (total + term, bit + bit);
            }
            let (low, high) = (least * sign / total).widen();
            low.store_slice(&mut out[tile.index * TILE..][..TILE / 2]);
            high.store_slice(&mut out[tile.index * TILE + TILE / 2..][..TILE / 2]);
        }))
    }
}

/// The exponential of `x`, which is at most 0.
#[inline(always)]
fn rough_exp<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    // The least largest relative error on `-ln 2 / 2..=ln 2 / 2`.
    const POLYNOMIAL: [f32; 5] = [
        0.999_999_3,
        0.999_963_34,
        0.500_043_63,
        0.167_909_98,
        0.041_458_458,
    ];
    let x = x.max(-80.0);
    let rounded = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let r = (rounded - ROUNDER).mul_add(-std::f32::consts::LN_2, x);
    let [c0, c1, c2, c3, c4] = POLYNOMIAL;
    let y = f32x16::splat(simd, c4)
        .mul_add(r, c3)
        .mul_add(r, c2)
        .mul_add(r, c1)
        .mul_add(r, c0);
    (y.bitcast::<u32x16<S>>() + (rounded.bitcast::<u32x16<S>>() << 23)).bitcast()
}

#[inline(always)]
fn normaliser<S: Simd, T: Real>(simd: S, logits: &[T], ahead: Ahead) -> Option<Normaliser> {
    /// A float32 sum takes this many terms before float64 takes over.
    const TERMS: usize = 32;
    let top = largest(simd, logits);
    let ((tiles, rest), tops) = (logits.as_chunks::<TILE>(), [top; TILE]);
    let (zero, distance) = (f32x16::splat(simd, 0.0), ahead.distance(logits));
    // The last tile overlaps the one before it, except in these lanes.
    let fresh = mask32x16::from_bitmask(simd, 0xffff_0000 >> rest.len() & 0xffff);
    let last = T::differences(simd, logits.last_chunk()?, &tops);
    // Every bad row has a NaN among its differences, which their sum keeps.
    let (mut probe, mut sums) = (last, fresh.select(rough_exp(simd, last), zero));
    let mut total = 0.0;
    for run in tiles.chunks(TERMS) {
        for tile in run {
            fetch_past(tile, distance);
            let x = T::differences(simd, tile, &tops);
            probe += x;
            sums += rough_exp(simd, x);
        }
        let (low, high) = sums.widen();
        (total, sums) = (total + (low + high).reduce_sum(), zero);
    }
    probe.simd_le(zero).all_true().then_some(Normaliser {
        top: top.into(),
        total,
    })
}

/// Sixteen rows of a strip of logits.
struct Tile<S: Simd, T> {
    index: usize,
    tops: [T; TILE],
    probe: f32x16<S>,
}

impl<S: Simd, T: Real> Tile<S, T> {
    /// A class's `exp(x - top)`.
    #[inline(always)]
    fn term(&mut self, column: &Column<T>) -> f32x16<S> {
        let simd = self.probe.token();
        let x = T::differences(simd, &column.0.as_chunks().0[self.index], &self.tops);
        self.probe += x;
        rough_exp(simd, x)
    }
}

/// `visit` takes every term. False if a row is bad.
#[inline(always)]
fn for_each_tile<S: Simd, T: Real>(
    simd: S,
    logits: &Strip<T>,
    ahead: Ahead,
    mut visit: impl FnMut(&mut Tile<S, T>),
) -> bool {
    let (n_tiles, n_lanes) = (logits.n_padded() / TILE, T::Wide::<S>::LEN);
    let mut tile = Tile {
        index: 0,
        tops: [T::default(); TILE],
        probe: f32x16::splat(simd, 0.0),
    };
    let mut ahead = ahead.over(n_tiles);
    for index in 0..n_tiles {
        ahead.fetch();
        tile.index = index % (STRIP_ROWS / TILE);
        for (part, tops) in tile.tops.chunks_exact_mut(n_lanes).enumerate() {
            let first = index % (STRIP_ROWS / TILE) * TILE + part * n_lanes;
            let mut top = T::Wide::<S>::splat(simd, -T::INFINITY);
            for column in logits.columns() {
                top = top.max(T::Wide::<S>::from_slice(
                    simd,
                    &column.0[first..][..n_lanes],
                ));
            }
            top.store_slice(tops);
        }
        visit(&mut tile);
    }
    tile.probe.simd_le(0.0).all_true()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_exponential_errs_by_no_more_than_is_stated() {
        for kernels in Kernels::all() {
            for start in (2f32.powi(-20).to_bits()..80f32.to_bits()).step_by(16 * 211) {
                let x = std::array::from_fn(|lane| {
                    -f32::from_bits(start + 211 * lane as u32).min(80.0)
                });
                let found = dispatch!(kernels.0, simd => rough_exp(simd, f32x16::load_array(simd, x)).to_array());
                for (x, found) in x.into_iter().zip(found) {
                    assert!(
                        (f64::from(found) / f64::from(x).exp() - 1.0).abs() < 7e-6,
                        "{x} on {kernels:?}"
                    );
                }
            }
        }
    }

    fn logit() -> impl Strategy<Value = f64> {
        let extreme = prop::sample::select(vec![f64::NEG_INFINITY, -3e38, 1e-40, 0.0, -79.99]);
        prop_oneof![6 => -100.0..10.0, 1 => -1e-3..1e-3, 1 => extreme]
    }

    fn holds<T: Real>(row: &[T]) {
        let mut exact = vec![0.0; row.len()];
        Kernels::portable()
            .softmax(row, row.len(), &mut exact)
            .unwrap();
        // Half of the allowance is to spare.
        let near = |p: f64, estimate: f64| (estimate - p).abs() <= (p * RELATIVE + ABSOLUTE) / 2.0;
        for kernels in Kernels::all() {
            if let Some(normaliser) = kernels.normaliser(row, Ahead::default()) {
                for (&logit, &p) in row.iter().zip(&exact) {
                    assert!(near(p, normaliser.probability(logit.into())));
                    assert!(logit.into() >= normaliser.logits_around(p).0);
                    assert!(logit.into() < normaliser.logits_around(p.next_up()).1);
                }
            } else {
                assert!(row.len() < TILE);
            }
            if row.len() <= crate::kernels::FEW_CLASSES {
                let (mut strip, mut out) = Default::default();
                kernels.transpose(row, 1, row.len(), Ahead::default(), &mut strip);
                assert!(kernels.estimate_softmax(&strip, &mut out));
                for (class, &p) in exact.iter().enumerate() {
                    let mut found = [0.0; STRIP_ROWS];
                    assert!(kernels.estimate_extremes(
                        &strip,
                        &[1 << class],
                        class % 2 == 0,
                        &mut found
                    ));
                    assert!(near(p, found[0]));
                }
                assert!((0..row.len()).all(|class| near(exact[class], out.at(0, class).into())));
            }
        }
    }

    proptest! {
        #![proptest_config(crate::kernels::seeded())]

        #[test]
        fn estimates_stay_within_their_bound(
            logits in prop::collection::vec(logit(), 0..50),
            offset in prop::sample::select(vec![0.0, 0.37, -1e4, 1e7, 3e37]),
        ) {
            let row = Vec::from_iter(logits.iter().chain(&[0.0]).map(|logit| logit + offset));
            holds(&row);
            holds(&Vec::from_iter(row.iter().map(|&logit| logit as f32)));
        }
    }

    #[test]
    fn a_long_row_of_equal_terms_does_not_drift() {
        let mut row = vec![-0.3465f32; 1 << 17];
        row[5] = 0.0;
        holds(&row);
    }
}
