//! A shortcut for a bracketed pass over a mask: only the few rows in a window need their value.

use std::ops::Range;

use crate::batch::Batch;
use crate::kernels::{Kernels, MaskedBlock, Placed, Placement};
use crate::matrix::Matrix;
use crate::read::{Scoring, block_rows};
use crate::real::{Real, room};
use crate::rule::Rule;
use crate::score::Score;
use crate::select::{Plan, Summary};
use crate::sets::Sets;

/// One thread's state. It gives the summary that the general path would.
pub(crate) struct Screen<'a, 'data, T> {
    values: &'a Matrix<'data, T>,
    mask: &'a Matrix<'data, u8>,
    scoring: Scoring,
    placed: Placed,
    kernels: Kernels,
    row_ends: Vec<u64>,
    inside: Vec<u64>,
    copied: (Vec<T>, Vec<u8>),
}

impl<'a, 'data, T: Real> Screen<'a, 'data, T> {
    /// `None` where the shortcut does not apply.
    pub fn new(
        batch: &'a Batch<'data, T>,
        scoring: Scoring,
        rule: &Rule,
        plan: &Plan,
        kernels: Kernels,
    ) -> Option<Self> {
        let Some(Sets::Mask(mask)) = &batch.candidates else {
            return None;
        };
        let placed = match (rule, scoring.score == Score::Precomputed) {
            (Rule::Max, false) | (Rule::Min, true) => Placed::Smallest,
            (Rule::Max, true) | (Rule::Min, false) => Placed::Largest,
            (Rule::All, _) => Placed::Each,
            _ => return None,
        };
        let plain = scoring.score.is_cellwise() && !scoring.logits && batch.groups.is_none();
        (plain && plan.is_narrow()).then(|| Self {
            values: &batch.values,
            mask,
            scoring,
            placed,
            kernels,
            row_ends: Vec::new(),
            inside: Vec::new(),
            copied: Default::default(),
        })
    }

    pub fn block_rows(&self) -> usize {
        block_rows(self.values.n_columns())
    }

    /// Adds the rows to `summary`. False, with `summary` spoilt, if any is bad; the general path says why.
    pub fn add(&mut self, rows: Range<usize>, summary: &mut Summary) -> bool {
        let width = self.values.n_columns();
        let values = self.values.rows(rows.clone(), &mut self.copied.0);
        let mask = self.mask.rows(rows.clone(), &mut self.copied.1);
        let n_words = values.len().div_ceil(64);
        // Bits past the last row meet an empty mask, so a longer block's ends will do.
        if self.row_ends.len() < n_words {
            self.row_ends = vec![0; n_words];
            for end in (width - 1..64 * n_words).step_by(width) {
                self.row_ends[end / 64] |= 1 << (end % 64);
            }
        }
        let block = MaskedBlock {
            values,
            mask,
            row_ends: &self.row_ends,
            n_rows: rows.len(),
            domain: self.scoring.domain().bounds(),
        };
        let (placed, negated) = (self.placed, self.scoring.score == Score::Precomputed);
        let inside = room(&mut self.inside, n_words);
        let mut n_values = 0;
        for tally in summary.tallies() {
            let (low, high) = tally.window.fits::<T>();
            let window = if negated { (-high, -low) } else { (low, high) };
            let Some(Placement { total, above }) =
                self.kernels.screen(&block, placed, window, inside)
            else {
                return false;
            };
            let n_inside: u64 = inside.iter().map(|word| u64::from(word.count_ones())).sum();
            let below = total.saturating_sub(above + n_inside);
            tally.before += u128::from(if negated { below } else { above });
            n_values = total;
            if !tally.add_ties(n_inside) {
                for_each_bit(inside, |cell| {
                    let value = value_at(&block, width, placed, cell).into();
                    tally.insert_fit(if negated { -value } else { value });
                });
            }
        }
        summary.count_screened(rows.len(), n_values);
        let n_rows = self.values.n_rows();
        self.scoring
            .check_sums(values, rows, n_rows, self.kernels)
            .is_ok()
    }
}

#[inline]
fn for_each_bit(words: &[u64], mut visit: impl FnMut(usize)) {
    for (index, mut word) in words.iter().copied().enumerate() {
        while word != 0 {
            visit(64 * index + word.trailing_zeros() as usize);
            word &= word - 1;
        }
    }
}

/// The value of the candidate at `cell`, or of the row that ends there.
fn value_at<T: Real>(block: &MaskedBlock<T>, width: usize, placed: Placed, cell: usize) -> T {
    if placed == Placed::Each {
        return block.values[cell];
    }
    let row = cell + 1 - width..=cell;
    let cells = block.values[row.clone()].iter().zip(&block.mask[row]);
    let (least, most) = block.domain;
    let smallest = placed == Placed::Smallest;
    cells.fold(
        if smallest { most } else { least },
        |found, (&value, &member)| {
            let wins = (member != 0) & ((value < found) == smallest);
            std::hint::select_unpredictable(wins, value, found)
        },
    )
}
