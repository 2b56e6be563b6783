//! The weights of a block's labels, checked.

use std::ops::Range;

use super::Candidates;
use super::strips::load_strip;
use crate::error::{Problem, Result};
use crate::input::{Sets, Weights, as_count};
use crate::kernels::{Ahead, FEW_CLASSES, Kernels, Strip, room};

/// One thread's space.
#[derive(Default)]
pub(crate) struct Votes {
    copied: Vec<f64>,
    counts: Vec<f32>,
    /// The cells that have a stored weight.
    stored: Candidates,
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

    /// Fills `strip` with the weights, or NaN where a float32 would round one.
    pub fn load_strip(
        &mut self,
        weights: &Weights,
        rows: Range<usize>,
        kernels: Kernels,
        strip: &mut Strip<f32>,
    ) -> Option<()> {
        if let Weights::Dense { counts, .. } = weights {
            return load_strip(counts, rows, kernels, &mut self.counts, strip);
        }
        let mut counts = std::mem::take(&mut self.counts);
        let (cells, values) = self.sparse(weights, rows.clone(), FEW_CLASSES, kernels)?;
        let narrowed = room(&mut counts, values.len());
        kernels.compile(
            #[inline(always)]
            || {
                narrowed
                    .iter_mut()
                    .zip(values)
                    .for_each(|(out, &weight)| *out = as_count(weight))
            },
        );
        let entry = |(&cell, &count): (&u32, &f32)| {
            (
                cell as usize / FEW_CLASSES,
                cell as usize % FEW_CLASSES,
                count,
            )
        };
        strip.scatter(
            rows.len(),
            weights.shape()?.1,
            cells.iter().zip(&*narrowed).map(entry),
        )?;
        self.counts = counts;
        Some(())
    }

    /// The cells of sparse weights in rows of this `width`, and their values, if they are in order.
    fn sparse<'a>(
        &'a mut self,
        weights: &'a Weights,
        rows: Range<usize>,
        width: usize,
        kernels: Kernels,
    ) -> Option<(&'a [u32], &'a [f64])> {
        let &Weights::Sparse {
            ref values,
            indices,
            offsets,
            ..
        } = weights
        else {
            return None;
        };
        let span = offsets[rows.start] as usize..offsets[rows.end] as usize;
        let sets = Sets::Ragged {
            indices,
            offsets,
            n_classes: width,
        };
        self.stored
            .load(&sets, rows, kernels, Ahead::default())
            .ok()?;
        (span.end <= values.n_rows()).then_some(())?;
        Some((
            self.stored.cells(),
            values.rows(span, kernels, &mut self.copied).ok()?,
        ))
    }

    /// As [`Votes::of_candidates`] without a search, for weights that are plainly sound.
    fn gather(
        &mut self,
        weights: &Weights,
        rows: Range<usize>,
        candidates: &Candidates,
        kernels: Kernels,
        out: &mut [f64],
    ) -> bool {
        let Weights::Dense { values: matrix, .. } = weights else {
            let width = weights.shape().map_or(0, |shape| shape.1);
            let stored = self.sparse(weights, rows, width, kernels);
            let Some((_, values)) = stored.filter(|(cells, _)| *cells == candidates.cells()) else {
                return false;
            };
            out.copy_from_slice(values);
            return kernels.all_within(out, 0.0, f64::MAX);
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
