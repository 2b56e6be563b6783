//! Scores that rank a row's labels, for a vector of rows at a time, with the bits of
//! [`super::InRow`].

use std::cell::Cell;

use fearless_simd::{Select, Simd, prelude::*};

use super::strip::Column;
use super::{Formula, Kernels, LANES, STRIP_ROWS, Standing, Strip};

impl Kernels {
    /// The conformity of every label.
    pub(crate) fn strip_conformities(
        self,
        formula: impl Formula,
        strip: &Strip<f64>,
        draws: &[f64; STRIP_ROWS],
        conformities: &mut Strip<f64>,
    ) {
        conformities.follow(strip);
        dispatch!(self.0, simd => every_conformity(simd, formula, strip, draws, conformities));
    }

    /// The conformity of each row's lowest-ranked class among those of its word, or of its highest.
    pub(crate) fn strip_extreme_conformities(
        self,
        formula: impl Formula,
        strip: &Strip<f64>,
        members: &[u32],
        lowest: bool,
        draws: &[f64; STRIP_ROWS],
        conformities: &mut [f64; STRIP_ROWS],
    ) {
        let mut words = [0; STRIP_ROWS];
        dispatch!(self.0, simd => {
            words.iter_mut().zip(members).for_each(|(word, &bits)| *word = u64::from(bits));
            extreme_conformities(simd, formula, strip, &words, lowest, draws, conformities);
        });
    }
}

#[inline(always)]
fn every_conformity<S: Simd>(
    simd: S,
    formula: impl Formula,
    strip: &Strip<f64>,
    draws: &[f64; STRIP_ROWS],
    conformities: &mut Strip<f64>,
) {
    let (n_lanes, blank) = (S::f64s::LEN, S::f64s::splat(simd, 0.0));
    let mut ahead = conformities.ahead.take().over(strip.n_padded() / n_lanes);
    let cells = vec![[Cell::new(blank), Cell::new(blank)]; strip.columns().len()];
    for first in (0..strip.n_padded()).step_by(n_lanes) {
        ahead.fetch();
        let rows = Rows {
            simd,
            columns: strip.columns(),
            first,
        };
        let u = S::f64s::from_slice(simd, &draws[first..][..n_lanes]);
        for (column, [key, term]) in rows.columns.iter().zip(&cells) {
            let probability = rows.load(column).abs();
            term.set(probability);
            key.set(probability);
        }
        for (own, out) in cells.iter().zip(conformities.columns_mut()) {
            let label = InTurn::<S> {
                cells: &cells,
                own,
                probability: own[1].get(),
            };
            formula
                .conformity(&label, u)
                .store_slice(&mut out.0[first..][..n_lanes]);
            own[0].set(next_up::<S>(label.probability));
            own[1].set(label.probability);
        }
    }
}

#[inline(always)]
fn extreme_conformities<S: Simd>(
    simd: S,
    formula: impl Formula,
    strip: &Strip<f64>,
    words: &[u64; STRIP_ROWS],
    lowest: bool,
    draws: &[f64; STRIP_ROWS],
    conformities: &mut [f64; STRIP_ROWS],
) {
    let n_lanes = S::f64s::LEN;
    let mut ahead = strip.ahead.take().over(strip.n_padded() / n_lanes);
    for first in (0..strip.n_padded()).step_by(n_lanes) {
        ahead.fetch();
        let rows = Rows {
            simd,
            columns: strip.columns(),
            first,
        };
        let words = S::u64s::from_slice(simd, &words[first..][..n_lanes]);
        let u = S::f64s::from_slice(simd, &draws[first..][..n_lanes]);
        let conformity = formula.conformity(&rows.extreme(words, lowest), u);
        conformity.store_slice(&mut conformities[first..][..n_lanes]);
    }
}

/// A vector of rows of a strip.
#[derive(Clone, Copy)]
struct Rows<'a, S> {
    simd: S,
    columns: &'a [Column<f64>],
    first: usize,
}

impl<'a, S: Simd> Rows<'a, S> {
    #[inline(always)]
    fn load(self, column: &Column<f64>) -> S::f64s {
        S::f64s::from_slice(
            self.simd,
            &column.0[self.first % STRIP_ROWS..][..S::f64s::LEN],
        )
    }

    #[inline(always)]
    fn extreme(self, words: S::u64s, lowest: bool) -> InLanes<'a, S> {
        let sign = if lowest { 1.0 } else { -1.0 };
        let (mut least, absent) = (
            S::f64s::splat(self.simd, 2.0),
            S::f64s::splat(self.simd, 3.0),
        );
        let (mut label, mut bit) = (S::u64s::splat(self.simd, 0), S::u64s::splat(self.simd, 1));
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

#[inline(always)]
fn bits<S: Simd>(values: S::f64s) -> S::u64s {
    values.bitcast()
}

/// Converts a small whole number, by making it the last bits of 2^52.
#[inline(always)]
fn small_float<S: Simd>(number: S::u64s) -> S::f64s {
    (number | 0x4330 << 48).bitcast::<S::f64s>() - (1u64 << 52) as f64
}

/// For values from +0 up.
#[inline(always)]
fn next_up<S: Simd>(values: S::f64s) -> S::f64s {
    (bits::<S>(values) + 1).bitcast()
}

/// Likewise. It compares bits, because a process may have set its floats to take the step above 0
/// for 0.
#[inline(always)]
fn is_above<S: Simd>(values: S::f64s, bound: S::f64s) -> S::mask64s {
    values
        .bitcast::<S::i64s>()
        .simd_gt(bound.bitcast::<S::i64s>())
}

/// Adds in the order in which one row's vector would: each eighth class, and then by halves.
#[inline(always)]
fn in_order<S: Simd, C>(
    zero: S::f64s,
    classes: &[C],
    add: impl Fn(S::f64s, usize, &C) -> S::f64s,
) -> S::f64s {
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
    label: S::u64s,
    probability: S::f64s,
}

impl<S: Simd> InLanes<'_, S> {
    /// The lanes in which `class` ranks before the label.
    #[inline(always)]
    fn precedes(&self, class: usize, other: S::f64s) -> S::mask64s {
        // A tie counts for the earlier classes, whose bound is therefore a step lower.
        let p = self.probability.abs();
        let below = Self::if_above(p, 0.0, (bits::<S>(p) - 1).bitcast(), p - 1.0);
        other.simd_gt(self.label.simd_gt(1 << class).select(below, p))
    }

    #[inline(always)]
    fn mass<const BEFORE: bool>(&self, own: S::f64s) -> S::f64s {
        let zero = S::f64s::splat(self.rows.simd, 0.0);
        in_order::<S, _>(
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
    type Number = S::f64s;

    #[inline(always)]
    fn if_above(value: S::f64s, bound: f64, then: S::f64s, otherwise: S::f64s) -> S::f64s {
        value.simd_gt(bound).select(then, otherwise)
    }

    #[inline(always)]
    fn probability(&self) -> S::f64s {
        self.probability
    }

    #[inline(always)]
    fn mass_before(&self, own: S::f64s) -> S::f64s {
        self.mass::<true>(own)
    }

    #[inline(always)]
    fn mass_after(&self, own: S::f64s) -> S::f64s {
        self.mass::<false>(own)
    }

    #[inline(always)]
    fn rank(&self) -> S::f64s {
        let mut rank = S::u64s::splat(self.rows.simd, 1);
        for (class, column) in self.rows.columns.iter().enumerate() {
            rank = self
                .precedes(class, self.rows.load(column))
                .select(rank + 1, rank);
        }
        small_float::<S>(rank)
    }

    #[inline(always)]
    fn rival(&self) -> S::f64s {
        let zero = S::f64s::splat(self.rows.simd, 0.0);
        let (mut rival, mut bit) = (zero, S::u64s::splat(self.rows.simd, 1));
        for column in self.rows.columns {
            let other = self.label.simd_eq(bit).select(zero, self.rows.load(column));
            (rival, bit) = (rival.max(other), bit + bit);
        }
        rival
    }
}

/// One class as the label of all lanes, while the classes take turns in rising order.
///
/// Each class has a key and a term. The key is its probability, and a step more once its turn has
/// passed, so one comparison ranks it, ties and all.
struct InTurn<'a, S: Simd> {
    cells: &'a [[Cell<S::f64s>; 2]],
    own: &'a [Cell<S::f64s>; 2],
    probability: S::f64s,
}

impl<S: Simd> InTurn<'_, S> {
    #[inline(always)]
    fn mass<const BEFORE: bool>(&self, own: S::f64s) -> S::f64s {
        let p = self.probability;
        self.own[0].set(if BEFORE { next_up::<S>(p) } else { p });
        self.own[1].set(own);
        in_order::<S, _>(
            S::f64s::splat(p.token(), 0.0),
            self.cells,
            #[inline(always)]
            |sum, _, [key, term]| {
                let (precedes, added) = (is_above::<S>(key.get(), p), sum + term.get());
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
    type Number = S::f64s;

    #[inline(always)]
    fn if_above(value: S::f64s, bound: f64, then: S::f64s, otherwise: S::f64s) -> S::f64s {
        value.simd_gt(bound).select(then, otherwise)
    }

    #[inline(always)]
    fn probability(&self) -> S::f64s {
        self.probability
    }

    #[inline(always)]
    fn mass_before(&self, own: S::f64s) -> S::f64s {
        self.mass::<true>(own)
    }

    #[inline(always)]
    fn mass_after(&self, own: S::f64s) -> S::f64s {
        self.mass::<false>(own)
    }

    #[inline(always)]
    fn rank(&self) -> S::f64s {
        let p = self.probability;
        self.own[0].set(next_up::<S>(p));
        let mut rank = S::u64s::splat(p.token(), 0);
        for [key, _] in self.cells {
            rank = is_above::<S>(key.get(), p).select(rank + 1, rank);
        }
        small_float::<S>(rank)
    }

    #[inline(always)]
    fn rival(&self) -> S::f64s {
        let mut rival = S::f64s::splat(self.probability.token(), 0.0);
        self.own[1].set(rival);
        for [_, term] in self.cells {
            rival = rival.max(term.get());
        }
        rival
    }
}
