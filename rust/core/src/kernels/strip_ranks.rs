//! Scores that rank a row's labels, for eight rows at a time, with the bits of [`super::InRow`].

use fearless_simd::{Select, Simd, dispatch, f64x8, mask64x8, prelude::*, u64x8};

use super::strip::Column;
use super::{Formula, Kernels, LANES, Number, STRIP_ROWS, Standing, Strip};

impl Kernels {
    /// The fit of every label.
    pub(crate) fn strip_fits(
        self,
        formula: impl Formula,
        strip: &Strip<f64>,
        draws: &[f64; STRIP_ROWS],
        fits: &mut Strip<f64>,
    ) {
        fits.follow(strip);
        let mut ahead = fits.ahead.take().over(strip.n_padded() / LANES);
        dispatch!(self.0, simd => for first in (0..strip.n_padded()).step_by(LANES) {
            ahead.fetch();
            let rows = Rows { simd, columns: strip.columns(), first };
            let u = f64x8::from_slice(simd, &draws[first..][..LANES]);
            for (label, (own, out)) in strip.columns().iter().zip(fits.columns_mut()).enumerate() {
                let fit = formula.fit(&InLanes { rows, label, probability: rows.load(own) }, u);
                fit.store_slice(&mut out.0[first..][..LANES]);
            }
        });
    }

    /// The fit of each row's lowest-ranked class among those of its word, or of its highest.
    pub(crate) fn strip_extreme_fits(
        self,
        formula: impl Formula,
        strip: &Strip<f64>,
        members: &[u32],
        lowest: bool,
        draws: &[f64; STRIP_ROWS],
        fits: &mut [f64; STRIP_ROWS],
    ) {
        let mut ahead = strip.ahead.take().over(strip.n_padded() / LANES);
        let mut words = [0; STRIP_ROWS];
        dispatch!(self.0, simd => {
            words.iter_mut().zip(members).for_each(|(word, &bits)| *word = u64::from(bits));
            for first in (0..strip.n_padded()).step_by(LANES) {
                ahead.fetch();
                let rows = Rows { simd, columns: strip.columns(), first };
                let words = u64x8::from_slice(simd, &words[first..][..LANES]);
                let u = f64x8::from_slice(simd, &draws[first..][..LANES]);
                formula.fit(&rows.extreme(words, lowest), u).store_slice(&mut fits[first..][..LANES]);
            }
        });
    }
}

impl<S: Simd> Number for f64x8<S> {
    #[inline(always)]
    fn if_above(self, bound: f64, then: Self, otherwise: Self) -> Self {
        self.simd_gt(bound).select(then, otherwise)
    }
}

/// Eight rows of a strip.
#[derive(Clone, Copy)]
struct Rows<'a, S> {
    simd: S,
    columns: &'a [Column<f64>],
    first: usize,
}

impl<'a, S: Simd> Rows<'a, S> {
    #[inline(always)]
    fn load(self, column: &Column<f64>) -> f64x8<S> {
        f64x8::from_slice(self.simd, &column.0[self.first % STRIP_ROWS..][..LANES])
    }

    #[inline(always)]
    fn extreme(self, words: u64x8<S>, lowest: bool) -> InLanes<'a, S, u64x8<S>> {
        let sign = if lowest { 1.0 } else { -1.0 };
        let (mut least, absent) = (f64x8::splat(self.simd, 2.0), f64x8::splat(self.simd, 3.0));
        let (mut label, mut bit) = (u64x8::splat(self.simd, 0), u64x8::splat(self.simd, 1));
        for column in self.columns {
            let other = (words & bit)
                .simd_ne(0)
                .select(self.load(column) * sign, absent);
            // Of equals, the last ranks lowest.
            let beats = if lowest {
                other.simd_le(least)
            } else {
                other.simd_lt(least)
            };
            (label, least, bit) = (beats.select(bit, label), least.min(other), bit + bit);
        }
        let probability = least * sign;
        InLanes {
            rows: self,
            label,
            probability,
        }
    }
}

/// The label of each lane: one index for all, or each its own, as a bit.
trait Label<S: Simd>: Copy {
    /// `earlier` in the lanes where `class` comes before the label, and `later` in the others.
    fn by_index(self, class: usize, earlier: f64x8<S>, later: f64x8<S>) -> f64x8<S>;

    /// `own` in the lanes where `class` is the label, and `other` in the others.
    fn if_own(self, class: usize, own: f64x8<S>, other: f64x8<S>) -> f64x8<S>;
}

impl<S: Simd> Label<S> for usize {
    #[inline(always)]
    fn by_index(self, class: usize, earlier: f64x8<S>, later: f64x8<S>) -> f64x8<S> {
        if class < self { earlier } else { later }
    }

    #[inline(always)]
    fn if_own(self, class: usize, own: f64x8<S>, other: f64x8<S>) -> f64x8<S> {
        if class == self { own } else { other }
    }
}

impl<S: Simd> Label<S> for u64x8<S> {
    #[inline(always)]
    fn by_index(self, class: usize, earlier: f64x8<S>, later: f64x8<S>) -> f64x8<S> {
        self.simd_gt(1 << class).select(earlier, later)
    }

    #[inline(always)]
    fn if_own(self, class: usize, own: f64x8<S>, other: f64x8<S>) -> f64x8<S> {
        self.simd_eq(1 << class).select(own, other)
    }
}

struct InLanes<'a, S: Simd, L> {
    rows: Rows<'a, S>,
    label: L,
    probability: f64x8<S>,
}

impl<S: Simd, L: Label<S>> InLanes<'_, S, L> {
    /// The lanes in which `class`, which is not the label, ranks before it or else after it.
    #[inline(always)]
    fn ranks<const BEFORE: bool>(&self, class: usize, other: f64x8<S>) -> mask64x8<S> {
        // A tie counts on one side of the label, where the bound is therefore a step further out.
        let p = self.probability.abs();
        match BEFORE {
            true => {
                let below = p.if_above(0.0, f64x8::from_bits(p.to_bits() - 1), p - 1.0);
                other.simd_gt(self.label.by_index(class, below, p))
            }
            false => other.simd_lt(self.label.by_index(
                class,
                p,
                f64x8::from_bits(p.to_bits() + 1),
            )),
        }
    }

    /// Adds in the order in which one row's vector would: each eighth class, then by halves.
    #[inline(always)]
    fn mass<const BEFORE: bool>(&self, own: f64x8<S>) -> f64x8<S> {
        let zero = f64x8::splat(self.rows.simd, 0.0);
        let mut sums = [zero; LANES];
        for start in (0..self.rows.columns.len()).step_by(LANES) {
            for (lane, sum) in sums.iter_mut().enumerate() {
                if let Some(column) = self.rows.columns.get(start + lane) {
                    let (class, other) = (start + lane, self.rows.load(column));
                    let term = self.ranks::<BEFORE>(class, other).select(other, zero);
                    *sum += self.label.if_own(class, own, term);
                }
            }
        }
        let [a, b, c, d, e, f, g, h] = sums;
        ((a + e) + (c + g)) + ((b + f) + (d + h))
    }
}

impl<S: Simd, L: Label<S>> Standing for InLanes<'_, S, L> {
    type Number = f64x8<S>;

    #[inline(always)]
    fn probability(&self) -> f64x8<S> {
        self.probability
    }

    #[inline(always)]
    fn mass_before(&self, own: f64x8<S>) -> f64x8<S> {
        self.mass::<true>(own)
    }

    #[inline(always)]
    fn mass_after(&self, own: f64x8<S>) -> f64x8<S> {
        self.mass::<false>(own)
    }

    #[inline(always)]
    fn rank(&self) -> f64x8<S> {
        let mut rank = f64x8::splat(self.rows.simd, 1.0);
        for (class, column) in self.rows.columns.iter().enumerate() {
            rank = self
                .ranks::<true>(class, self.rows.load(column))
                .select(rank + 1.0, rank);
        }
        rank
    }

    #[inline(always)]
    fn rival(&self) -> f64x8<S> {
        let mut rival = f64x8::splat(self.rows.simd, 0.0);
        for (class, column) in self.rows.columns.iter().enumerate() {
            rival = self
                .label
                .if_own(class, rival, rival.max(self.rows.load(column)));
        }
        rival
    }
}
