//! Candidates' weights, in fixed point so that their sum does not depend on the order of rows.

use std::ops::Range;

use super::Candidates;
use crate::error::{Problem, Result};
use crate::input::Weights;
use crate::kernels::{LANES, Real, room};

/// What one row weighs: just under 2^63, and a multiple of every number up to 42, so that equal
/// shares of a small set are exact.
pub const ROW_WEIGHT: u64 = 40 * 219_060_189_739_591_200;

/// The exact share of each of `n` equal candidates, for `n` up to 42.
pub(crate) static EQUAL_SHARES: [u64; 43] = {
    let mut shares = [0; 43];
    let mut n = 1;
    while n < shares.len() {
        assert!(ROW_WEIGHT.is_multiple_of(n as u64));
        shares[n] = ROW_WEIGHT / n as u64;
        n += 1;
    }
    shares
};

/// Turns the weights of a block's candidates into shares of [`ROW_WEIGHT`].
#[derive(Default)]
pub(crate) struct Shares {
    shares: Vec<u64>,
    raw: Vec<f64>,
    copied: Vec<f64>,
    order: Vec<usize>,
}

impl Shares {
    pub fn of<T: Real>(
        &mut self,
        weights: &Weights,
        rows: Range<usize>,
        candidates: &Candidates,
        fits: &[T],
    ) -> Result<&[u64]> {
        let count = candidates.cells().len();
        room(&mut self.shares, count + LANES);
        if let Weights::Equal = weights {
            for span in candidates.spans() {
                match EQUAL_SHARES.get(span.len()) {
                    Some(&share) if span.len() <= LANES => {
                        self.shares[span.start..][..LANES].fill(share);
                    }
                    Some(&share) => self.shares[span].fill(share),
                    None => {
                        room(&mut self.raw, span.len()).fill(1.0);
                        self.apportion(span, fits);
                    }
                }
            }
        } else {
            for (index, (span, row)) in candidates.spans().zip(rows).enumerate() {
                self.read_row(weights, row, index, &candidates.cells()[span.clone()])?;
                self.apportion(span, fits);
            }
        }
        Ok(&self.shares[..count])
    }

    /// Puts the weight of each of a row's candidates in `raw`.
    fn read_row(
        &mut self,
        weights: &Weights,
        row: usize,
        row_in_block: usize,
        cells: &[u32],
    ) -> Result<()> {
        let width = weights.shape().map_or(0, |shape| shape.1);
        let raw = room(&mut self.raw, cells.len());
        raw.fill(0.0);
        let mut place = |label: usize, weight: f64| {
            if weight == 0.0 {
                return Ok(());
            }
            let cell = row_in_block * width + label.min(width);
            let Ok(at) = cells.binary_search(&(cell as u32)) else {
                return Err(Problem::WeightOutsideCandidates.in_cell(row, label));
            };
            raw[at] += weight;
            match weight > 0.0 && raw[at].is_finite() {
                true => Ok(()),
                false => Err(Problem::BadWeight(weight).in_cell(row, label)),
            }
        };
        match *weights {
            Weights::Equal => {}
            Weights::Dense(ref matrix) => {
                let stored = matrix.rows(row..row + 1, &mut self.copied).iter();
                (stored.enumerate()).try_for_each(|(label, &weight)| place(label, weight))?;
            }
            Weights::Sparse {
                values,
                indices,
                offsets,
                ..
            } => {
                let span = offsets[row] as usize..offsets[row + 1] as usize;
                let stored = indices.get(span.clone()).zip(values.get(span));
                let (labels, values) = stored.ok_or(Problem::BrokenOffsets.in_row(row))?;
                for (&label, &weight) in labels.iter().zip(values) {
                    place(label as usize, weight)?;
                }
            }
        }
        match raw.iter().any(|&weight| weight > 0.0) {
            true => Ok(()),
            false => Err(Problem::NoWeight.in_row(row)),
        }
    }

    /// Rounds the cumulative weights down, best fit first: a set is never credited with more
    /// weight than it holds, and the row totals exactly [`ROW_WEIGHT`].
    fn apportion<T: Real>(&mut self, span: Range<usize>, fits: &[T]) {
        let (fits, shares) = (&fits[span.clone()], &mut self.shares[span]);
        let raw = &self.raw[..fits.len()];
        // Scale by a power of two to integers whose total fits 64 bits. Counts of votes stay exact.
        let largest = raw.iter().copied().fold(0.0, f64::max);
        let scale = 62 - libm::ilogb(largest) - raw.len().ilog2() as i32;
        for (share, &weight) in shares.iter_mut().zip(raw) {
            *share = libm::scalbn(weight, scale) as u64;
        }
        let total = u128::from(shares.iter().sum::<u64>());
        self.order.clear();
        self.order.extend(0..fits.len());
        self.order
            .sort_unstable_by(|&a, &b| fits[b].into().total_cmp(&fits[a].into()));
        let (mut running, mut given) = (0, 0);
        for &at in &self.order {
            running += u128::from(shares[at]);
            let due = (running * u128::from(ROW_WEIGHT) / total) as u64;
            shares[at] = due - given;
            given = due;
        }
    }
}
