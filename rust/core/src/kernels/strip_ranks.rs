//! Scores that rank a row's labels, for eight rows at a time, with the bits of [`super::InRow`].

use std::cell::Cell;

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
        dispatch!(self.0, simd => {
            let (formula, blank) = (formula, f64x8::splat(simd, 0.0));
            let cells = vec![[Cell::new(blank), Cell::new(blank)]; strip.columns().len()];
            for first in (0..strip.n_padded()).step_by(LANES) {
                ahead.fetch();
                let rows = Rows { simd, columns: strip.columns(), first };
                let u = f64x8::from_slice(simd, &draws[first..][..LANES]);
                for (column, [key, term]) in rows.columns.iter().zip(&cells) {
                    let probability = rows.load(column).abs();
                    term.set(probability);
                    key.set(probability);
                }
                for (own, out) in cells.iter().zip(fits.columns_mut()) {
                    let label = InTurn { cells: &cells, own, probability: own[1].get() };
                    formula.fit(&label, u).store_slice(&mut out.0[first..][..LANES]);
                    own[0].set(next_up(label.probability));
                    own[1].set(label.probability);
                }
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
    fn extreme(self, words: u64x8<S>, lowest: bool) -> InLanes<'a, S> {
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

/// For values from +0 up.
#[inline(always)]
fn next_up<S: Simd>(values: f64x8<S>) -> f64x8<S> {
    f64x8::from_bits(values.to_bits() + 1)
}

/// Likewise. It compares bits, because a process may have set its floats to take the step above 0
/// for 0.
#[inline(always)]
fn is_above<S: Simd>(values: f64x8<S>, bound: f64x8<S>) -> mask64x8<S> {
    values
        .to_bits()
        .cast_signed()
        .simd_gt(bound.to_bits().cast_signed())
}

/// Adds in the order in which one row's vector would: each eighth class, and then by halves.
#[inline(always)]
fn in_order<S: Simd, C>(
    zero: f64x8<S>,
    classes: &[C],
    add: impl Fn(f64x8<S>, usize, &C) -> f64x8<S>,
) -> f64x8<S> {
    let (mut sums, (runs, rest)) = ([zero; LANES], classes.as_chunks::<LANES>());
    for (index, run) in runs.iter().enumerate() {
        for lane in 0..LANES {
            sums[lane] = add(sums[lane], index * LANES + lane, &run[lane]);
        }
    }
    for (lane, sum) in sums.iter_mut().enumerate() {
        let Some(class) = rest.get(lane) else { break };
        *sum = add(*sum, runs.len() * LANES + lane, class);
    }
    let [a, b, c, d, e, f, g, h] = sums;
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}

/// A label of each lane's own.
struct InLanes<'a, S: Simd> {
    rows: Rows<'a, S>,
    /// As a bit.
    label: u64x8<S>,
    probability: f64x8<S>,
}

impl<S: Simd> InLanes<'_, S> {
    /// The lanes in which `class` ranks before the label.
    #[inline(always)]
    fn precedes(&self, class: usize, other: f64x8<S>) -> mask64x8<S> {
        // A tie counts for the earlier classes, whose bound is therefore a step lower.
        let p = self.probability.abs();
        let below = p.if_above(0.0, f64x8::from_bits(p.to_bits() - 1), p - 1.0);
        other.simd_gt(self.label.simd_gt(1 << class).select(below, p))
    }

    #[inline(always)]
    fn mass<const BEFORE: bool>(&self, own: f64x8<S>) -> f64x8<S> {
        let zero = f64x8::splat(self.rows.simd, 0.0);
        in_order(
            zero,
            self.rows.columns,
            #[inline(always)]
            |sum, class, column| {
                let other = self.rows.load(column);
                let precedes = self.precedes(class, other);
                let term = if BEFORE {
                    precedes.select(other, zero)
                } else {
                    precedes.select(zero, other)
                };
                sum + self.label.simd_eq(1 << class).select(own, term)
            },
        )
    }
}

impl<S: Simd> Standing for InLanes<'_, S> {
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
                .precedes(class, self.rows.load(column))
                .select(rank + 1.0, rank);
        }
        rank
    }

    #[inline(always)]
    fn rival(&self) -> f64x8<S> {
        let zero = f64x8::splat(self.rows.simd, 0.0);
        let mut rival = zero;
        for (class, column) in self.rows.columns.iter().enumerate() {
            rival = rival.max(
                self.label
                    .simd_eq(1 << class)
                    .select(zero, self.rows.load(column)),
            );
        }
        rival
    }
}

/// One class as the label of all lanes, while the classes take turns in rising order.
///
/// Each class has a key and a term. The key is its probability, and a step more once its turn has
/// passed, so one comparison ranks it, ties and all.
struct InTurn<'a, S: Simd> {
    cells: &'a [[Cell<f64x8<S>>; 2]],
    own: &'a [Cell<f64x8<S>>; 2],
    probability: f64x8<S>,
}

impl<S: Simd> InTurn<'_, S> {
    #[inline(always)]
    fn mass<const BEFORE: bool>(&self, own: f64x8<S>) -> f64x8<S> {
        let p = self.probability;
        self.own[0].set(if BEFORE { next_up(p) } else { p });
        self.own[1].set(own);
        in_order(
            f64x8::splat(p.token(), 0.0),
            self.cells,
            #[inline(always)]
            |sum, _, [key, term]| {
                let (precedes, added) = (is_above(key.get(), p), sum + term.get());
                if BEFORE {
                    precedes.select(added, sum)
                } else {
                    precedes.select(sum, added)
                }
            },
        )
    }
}

impl<S: Simd> Standing for InTurn<'_, S> {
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
        let p = self.probability;
        self.own[0].set(next_up(p));
        let mut rank = u64x8::splat(p.token(), 0);
        for [key, _] in self.cells {
            rank = is_above(key.get(), p).select(rank + 1, rank);
        }
        // A small whole number, as the last bits of 2^52.
        f64x8::from_bits(rank | 0x4330 << 48) - (1u64 << 52) as f64
    }

    #[inline(always)]
    fn rival(&self) -> f64x8<S> {
        let mut rival = f64x8::splat(self.probability.token(), 0.0);
        self.own[1].set(rival);
        for [_, term] in self.cells {
            rival = rival.max(term.get());
        }
        rival
    }
}
