//! The weights of a block's labels, checked.

use std::ops::Range;

use super::Candidates;
use crate::error::{Problem, Result};
use crate::input::Weights;
use crate::kernels::Kernels;

/// One thread's space.
#[derive(Default)]
pub(crate) struct Votes {
    copied: Vec<f64>,
}

impl Votes {
    /// Calls `visit(row in the block, label, weight)` for each weight above 0, row by row.
    pub fn for_each(
        &mut self,
        weights: &Weights,
        rows: Range<usize>,
        kernels: Kernels,
        mut visit: impl FnMut(usize, usize, f64) -> std::result::Result<(), Problem>,
    ) -> Result<()> {
        let width = weights.shape().map_or(0, |shape| shape.1);
        let mut take = |index: usize, label: usize, weight: f64| {
            let outcome = match weight {
                0.0 => Ok(()),
                _ if label >= width => Err(Problem::WeightOutsideCandidates),
                0.0..f64::INFINITY => visit(index, label, weight),
                _ => Err(Problem::BadWeight(weight)),
            };
            outcome.map_err(|problem| problem.in_cell(rows.start + index, label))
        };
        match weights {
            Weights::Equal => {}
            Weights::Dense { values: matrix, .. } => {
                let cells = matrix.rows(rows.clone(), kernels, &mut self.copied)?;
                for (index, row) in cells.chunks(width).enumerate() {
                    for (label, &weight) in row.iter().enumerate() {
                        take(index, label, weight)?;
                    }
                }
            }
            Weights::Sparse {
                values,
                indices,
                offsets,
                ..
            } => {
                let offsets = &offsets[rows.start..=rows.end];
                let n_stored = indices.len().min(values.n_rows()) as i64;
                let broken =
                    |ends: &[i64]| !(0 <= ends[0] && ends[0] <= ends[1] && ends[1] <= n_stored);
                if let Some(index) = offsets.windows(2).position(broken) {
                    return Err(Problem::BrokenOffsets.in_row(rows.start + index));
                }
                let all = offsets[0] as usize..offsets[rows.len()] as usize;
                let values = values.rows(all.clone(), kernels, &mut self.copied)?;
                for (index, ends) in offsets.windows(2).enumerate() {
                    for at in ends[0] as usize..ends[1] as usize {
                        take(index, indices[at] as usize, values[at - all.start])?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Writes the weight of each candidate. No other label may have any, and no row none.
    pub fn of_candidates(
        &mut self,
        weights: &Weights,
        rows: Range<usize>,
        candidates: &Candidates,
        kernels: Kernels,
        out: &mut [f64],
    ) -> Result<()> {
        let mut first_failure = None;
        if !self.gather(weights, rows.clone(), candidates, kernels, out) {
            let (width, bounds) = (
                weights.shape().map_or(0, |shape| shape.1),
                candidates.bounds(),
            );
            out.fill(0.0);
            let placed = self.for_each(weights, rows.clone(), kernels, |index, label, weight| {
                let span = bounds[index] as usize..bounds[index + 1] as usize;
                let at = candidates.cells()[span.clone()]
                    .binary_search(&((index * width + label) as u32));
                let total = &mut out[span.start + at.or(Err(Problem::WeightOutsideCandidates))?];
                *total += weight;
                total
                    .is_finite()
                    .then_some(())
                    .ok_or(Problem::BadWeight(weight))
            });
            first_failure = placed.err();
        }
        let weightless = candidates
            .spans()
            .position(|span| out[span].iter().sum::<f64>() == 0.0);
        let weightless = weightless.map(|index| Problem::NoWeight.in_row(rows.start + index));
        let earliest = first_failure
            .into_iter()
            .chain(weightless)
            .min_by_key(|error| error.row);
        earliest.map_or(Ok(()), Err)
    }

    /// The same without a search, for weights that are dense and sound; false for others.
    fn gather(
        &mut self,
        weights: &Weights,
        rows: Range<usize>,
        candidates: &Candidates,
        kernels: Kernels,
        out: &mut [f64],
    ) -> bool {
        let Weights::Dense { values: matrix, .. } = weights else {
            return false;
        };
        let Ok(cells) = matrix.rows(rows, kernels, &mut self.copied) else {
            return false;
        };
        for (out, &cell) in out.iter_mut().zip(candidates.cells()) {
            *out = cells[cell as usize];
        }
        let n_weighted = |weights: &[f64]| {
            kernels.compile(
                #[inline(always)]
                || weights.iter().filter(|&&weight| weight != 0.0).count(),
            )
        };
        n_weighted(cells) == n_weighted(out) && kernels.all_within(out, 0.0, f64::MAX)
    }
}
