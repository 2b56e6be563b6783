//! A shortcut for a bracketed pass over a mask: only the few rows in a window need their value.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::Rule;
use crate::error::Result;
use crate::input::{Batch, Matrix, Sets, Weights};
use crate::kernels::{Kernels, MaskedBlock, Placed, Placement, Real};
use crate::read::{EQUAL_SHARES, ROW_WEIGHT, Scoring, SumCheck};
use crate::runtime::block_rows;
use crate::score::Score;
use crate::select::{Plan, Summary, Tally};

/// One thread's state. It gives the summary that the general path would.
pub(crate) struct MaskShortcut<'a, 'data, T> {
    values: &'a Matrix<'data, T>,
    mask: &'a Matrix<'data, u8>,
    scoring: Scoring,
    sums: SumCheck,
    placed: Placed,
    weighted: bool,
    kernels: Kernels,
    row_ends: Vec<u64>,
    placement: Placement,
    copied: (Vec<T>, Vec<u8>),
}

impl<'a, 'data, T: Real> MaskShortcut<'a, 'data, T> {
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
        let width = batch.n_classes();
        let equal_shares = matches!(batch.weights, Weights::Equal) && width < EQUAL_SHARES.len();
        let placed = match (rule, scoring.score == Score::Precomputed) {
            (Rule::Max(None), false) | (Rule::Min(None), true) => Placed::Smallest,
            (Rule::Max(None), true) | (Rule::Min(None), false) => Placed::Largest,
            (Rule::All, _) => Placed::Each,
            (Rule::Weighted, false) if equal_shares => Placed::Each,
            _ => return None,
        };
        let plain = scoring.score.is_cellwise() && !scoring.logits && batch.groups.is_none();
        // Strips take columns as they are.
        let by_column = !batch.has_many_classes() && batch.values.columns(0..0).is_some();
        (plain && !by_column && batch.top_k.is_none() && plan.is_narrow()).then(|| {
            let n_cells = block_rows(width) * width;
            let mut row_ends = vec![0; n_cells.div_ceil(64)];
            for end in (width - 1..n_cells).step_by(width) {
                row_ends[end / 64] |= 1 << (end % 64);
            }
            Self {
                values: &batch.values,
                mask,
                scoring,
                sums: SumCheck::new(batch, scoring, kernels),
                placed,
                weighted: matches!(rule, Rule::Weighted),
                kernels,
                row_ends,
                placement: Placement::default(),
                copied: Default::default(),
            }
        })
    }

    /// Adds at most a block of rows. False, with `summary` spoilt, if a cell or a set is bad.
    pub fn add(&mut self, rows: Range<usize>, summary: &mut Summary) -> Result<bool> {
        let values = self
            .values
            .rows(rows.clone(), self.kernels, &mut self.copied.0);
        let mask = self
            .mask
            .rows(rows.clone(), self.kernels, &mut self.copied.1);
        let (Ok(values), Ok(mask)) = (values, mask) else {
            return Ok(false);
        };
        let block = MaskedBlock {
            values,
            mask,
            width: self.values.n_columns(),
            row_ends: &self.row_ends,
            domain: self.scoring.domain().bounds(),
        };
        let (kernels, placement) = (self.kernels, &mut self.placement);
        let negated = self.scoring.score == Score::Precomputed;
        for tally in summary.tallies(0) {
            let (low, high) = tally.window.conformities::<T>();
            let window = if negated { (-high, -low) } else { (low, high) };
            let Some(total) = kernels.place(&block, self.placed, window, placement) else {
                return Ok(false);
            };
            self.sums.check_total(values, rows.clone(), total)?;
            match self.weighted {
                true => tally_shares(&block, placement, kernels, tally),
                false => tally_values(&block, placement, self.placed, negated, tally),
            }
        }
        let weight = match self.weighted {
            true => rows.len() as u128 * u128::from(ROW_WEIGHT),
            false => placement.total.into(),
        };
        summary.count_placed(0, placement.total, weight);
        summary.count_rows(rows.len(), None);
        self.sums.check_sample(values, rows)?;
        Ok(true)
    }
}

fn tally_values<T: Real>(
    block: &MaskedBlock<T>,
    placement: &Placement,
    placed: Placed,
    negated: bool,
    tally: &mut Tally,
) {
    tally.before += u128::from(match negated {
        true => (placement.total).saturating_sub(placement.above + placement.n_inside()),
        false => placement.above,
    });
    if tally.is_one_key() {
        return tally.add_ties(placement.n_inside());
    }
    placement.for_each_inside(|cell| {
        let value = match placed {
            Placed::Each => block.values[cell],
            Placed::Smallest => extreme(block, cell, block.domain.1, |a, b| a < b),
            Placed::Largest => extreme(block, cell, block.domain.0, |a, b| a > b),
        };
        tally.insert_conformity(if negated { -value } else { value }.into(), 1);
    });
}

/// The candidate that `beats` all others in the row that ends at `last`.
#[inline]
fn extreme<T: Real>(
    block: &MaskedBlock<T>,
    last: usize,
    start: T,
    beats: impl Fn(T, T) -> bool,
) -> T {
    let row = last + 1 - block.width..=last;
    let cells = block.values[row.clone()].iter().zip(&block.mask[row]);
    cells.fold(start, |found, (value, &member)| {
        let value = *select_unpredictable(member != 0, value, &start);
        if beats(value, found) { value } else { found }
    })
}

fn tally_shares<T: Real>(
    block: &MaskedBlock<T>,
    placement: &Placement,
    kernels: Kernels,
    tally: &mut Tally,
) {
    tally.before += kernels.shares_above(block, placement, &EQUAL_SHARES);
    placement.for_each_inside(|cell| {
        let row = &block.mask[cell - cell % block.width..][..block.width];
        let size = row.iter().filter(|&&member| member != 0).count();
        tally.insert_conformity(block.values[cell].into(), EQUAL_SHARES[size]);
    });
}
