//! The candidates of one block of rows, in a form that no longer depends on their storage.

use std::ops::Range;

use crate::error::{Error, Problem, Result};
use crate::input::Sets;
use crate::kernels::{Ahead, Kernels, LANES, Real, room};

/// Each candidate as its cell's position in the row-major block, in rising order.
#[derive(Default)]
pub(crate) struct Candidates {
    cells: Vec<u32>,
    bounds: Vec<u32>,
    n_rows: usize,
    mask: Vec<u8>,
    words: Vec<(u64, u32)>,
}

impl Candidates {
    /// Replaces the contents by `rows` of `sets`.
    pub fn load(
        &mut self,
        sets: &Sets,
        rows: Range<usize>,
        kernels: Kernels,
        ahead: Ahead,
    ) -> Result<()> {
        let width = sets.n_classes();
        self.n_rows = rows.len();
        let bounds = room(&mut self.bounds, rows.len() + 1);
        match *sets {
            Sets::Mask(ref mask) => {
                let mut copied = std::mem::take(&mut self.mask);
                self.load_mask(
                    mask.rows(rows, kernels, &mut copied)?,
                    width,
                    kernels,
                    ahead,
                );
                self.mask = copied;
            }
            Sets::Ragged {
                indices, offsets, ..
            } => {
                let offsets = &offsets[rows.start..=rows.end];
                let span = usize::try_from(offsets[0])
                    .ok()
                    .zip(usize::try_from(offsets[rows.len()]).ok())
                    .and_then(|(start, end)| indices.get(start..end))
                    .filter(|span| span.len() <= rows.len() * width);
                let sound = span.is_some_and(|span| {
                    let cells = room(&mut self.cells, span.len() + LANES);
                    kernels.ragged_cells(span, offsets, width, cells, bounds, ahead)
                });
                if !sound {
                    return Err(ragged_fault(indices, offsets, width, rows.start));
                }
            }
            Sets::Single { labels, .. } => self.load_labels(labels, rows, width, kernels)?,
            Sets::SingleWide { labels, .. } => self.load_labels(labels, rows, width, kernels)?,
        }
        Ok(())
    }

    /// Replaces the contents by the rows of a row-major `mask`.
    pub fn load_mask(&mut self, mask: &[u8], width: usize, kernels: Kernels, ahead: Ahead) {
        self.n_rows = mask.len() / width;
        let bounds = room(&mut self.bounds, self.n_rows + 1);
        let cells = room(&mut self.cells, mask.len() + 64);
        let words = room(&mut self.words, mask.len() / 64 + 1);
        kernels.mask_cells(mask, width, words, cells, bounds, ahead);
    }

    fn load_labels<L: Copy + Into<i64>>(
        &mut self,
        labels: &[L],
        rows: Range<usize>,
        width: usize,
        kernels: Kernels,
    ) -> Result<()> {
        let labels = &labels[rows.clone()];
        let (cells, bounds) = (
            room(&mut self.cells, labels.len()),
            &mut self.bounds[..=labels.len()],
        );
        let unknown = kernels.compile(
            #[inline(always)]
            || {
                for (row, (cell, &label)) in cells.iter_mut().zip(labels).enumerate() {
                    *cell = ((row * width) as u32).wrapping_add(label.into() as u32);
                }
                number(bounds);
                unknown_label(labels, width)
            },
        );
        unknown.map_or(Ok(()), |(at, problem)| Err(problem.in_row(rows.start + at)))
    }

    /// Fails on a row with no candidate.
    pub fn require_members(&self, first_row: usize) -> Result<()> {
        let pairs = || self.bounds().iter().zip(&self.bounds()[1..]);
        if !pairs().fold(false, |any, (start, end)| any | (start == end)) {
            return Ok(());
        }
        let row = pairs().take_while(|(start, end)| start != end).count();
        Err(Problem::NoCandidate.in_row(first_row + row))
    }

    /// Row `i` owns the candidates `bounds[i]..bounds[i + 1]`.
    pub fn bounds(&self) -> &[u32] {
        &self.bounds[..=self.n_rows]
    }

    pub fn cells(&self) -> &[u32] {
        &self.cells[..self.bounds[self.n_rows] as usize]
    }

    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        let ends = self.bounds().windows(2);
        ends.map(|ends| ends[0] as usize..ends[1] as usize)
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u32]> {
        self.spans().map(|span| &self.cells[span])
    }

    /// Clears every cell of the block's `sets`, which are 0 or 1, that is not a candidate.
    pub fn intersect(&self, sets: &mut [u8]) {
        for &cell in self.cells() {
            sets[cell as usize] *= 2;
        }
        sets.iter_mut().for_each(|member| *member /= 2);
    }

    /// Keeps each row's least probable candidate; of equals, the last, which ranks lowest.
    pub fn keep_lowest_ranked<T: Real>(&mut self, probabilities: &[T]) {
        for row in 0..self.n_rows {
            let members = &self.cells[self.bounds[row] as usize..self.bounds[row + 1] as usize];
            let lower = |lowest: u32, cell: u32| {
                let ranks_lower = probabilities[cell as usize] <= probabilities[lowest as usize];
                if ranks_lower { cell } else { lowest }
            };
            self.cells[row] = members.iter().copied().fold(members[0], lower);
        }
        number(&mut self.bounds[..=self.n_rows]);
    }
}

#[inline(always)]
fn number(bounds: &mut [u32]) {
    bounds.iter_mut().zip(0..).for_each(|(b, row)| *b = row);
}

#[inline(always)]
pub(crate) fn unknown_label<L: Copy + Into<i64>>(
    labels: &[L],
    n_classes: usize,
) -> Option<(usize, Problem)> {
    let unknown = |&label: &L| label.into() as u64 >= n_classes as u64;
    if !labels.iter().fold(false, |any, label| any | unknown(label)) {
        return None;
    }
    let at = labels.iter().position(unknown)?;
    let label = labels[at].into();
    Some((at, Problem::UnknownLabel { label, n_classes }))
}

#[cold]
fn ragged_fault(indices: &[i32], offsets: &[i64], n_classes: usize, first_row: usize) -> Error {
    for (ends, row) in offsets.windows(2).zip(first_row..) {
        let Some(labels) = indices.get(ends[0] as usize..ends[1] as usize) else {
            return Problem::BrokenOffsets.in_row(row);
        };
        if let Some((_, problem)) = unknown_label(labels, n_classes) {
            return problem.in_row(row);
        }
        if !labels.is_sorted_by(|a, b| a < b) {
            return Problem::UnsortedLabels.in_row(row);
        }
    }
    Problem::Changed.into()
}
