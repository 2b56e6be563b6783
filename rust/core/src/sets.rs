//! Borrowed label sets, and what can be counted from them alone.

use crate::MAX_CLASSES;
use crate::candidates::{Candidates, unknown_label};
use crate::error::{Problem, Result, ensure};
use crate::kernels::Ahead;
use crate::matrix::Matrix;
use crate::read::block_rows;
use crate::runtime::{Runtime, split};

/// One set of class indices per row.
#[derive(Clone)]
pub enum Sets<'a> {
    /// Any byte but 0 is a member.
    Mask(Matrix<'a, u8>),
    /// Row `i` holds `indices[offsets[i]..offsets[i + 1]]`, in rising order.
    Ragged {
        /// The members of every row, end to end.
        indices: &'a [i32],
        /// One more than there are rows.
        offsets: &'a [i64],
        /// Every index is below it.
        n_classes: usize,
    },
    /// Exactly one label per row.
    Single {
        /// The label of each row.
        labels: &'a [i32],
        /// Every label is below it.
        n_classes: usize,
    },
    /// As `Single`, in NumPy's default integer type, which would take longer to narrow than to use.
    SingleWide {
        /// The label of each row.
        labels: &'a [i64],
        /// Every label is below it.
        n_classes: usize,
    },
}

/// How prediction sets meet other sets, summed over the rows.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Overlap {
    /// Rows whose other set lies wholly inside.
    pub contained: u64,
    /// Rows whose two sets share a label.
    pub touched: u64,
}

impl Sets<'_> {
    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        match self {
            Self::Mask(mask) => mask.n_rows(),
            Self::Ragged { offsets, .. } => offsets.len().saturating_sub(1),
            Self::Single { labels, .. } => labels.len(),
            Self::SingleWide { labels, .. } => labels.len(),
        }
    }

    /// The number of classes.
    pub fn n_classes(&self) -> usize {
        match self {
            Self::Mask(mask) => mask.n_columns(),
            Self::Ragged { n_classes, .. }
            | Self::Single { n_classes, .. }
            | Self::SingleWide { n_classes, .. } => *n_classes,
        }
    }

    /// Writes the size of each set.
    pub fn sizes(&self, sizes: &mut [i64], runtime: &Runtime) -> Result<()> {
        let width = self.checked_classes()?;
        ensure(sizes.len() == self.n_rows(), "one size per row is needed")?;
        let outputs = sizes.chunks_mut(runtime.task_rows(width));
        let tasks = runtime.row_tasks(self.n_rows(), width).zip(outputs);
        let kernels = runtime.kernels;
        runtime.run(tasks, Candidates::default, |block, (rows, sizes)| {
            let step = block_rows(width);
            for (rows, sizes) in split(rows, step).zip(sizes.chunks_mut(step)) {
                block.load(self, rows, kernels, Ahead::default())?;
                for (size, members) in sizes.iter_mut().zip(block.rows()) {
                    *size = members.len() as i64;
                }
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Counts how these sets meet `truth`, whose sets may not be empty.
    pub fn overlap(&self, truth: &Sets, runtime: &Runtime) -> Result<Overlap> {
        let width = self.checked_classes()?;
        ensure(
            (self.n_rows(), width) == (truth.n_rows(), truth.n_classes()),
            "the two collections of sets differ in shape",
        )?;
        let kernels = runtime.kernels;
        let parts = runtime.run(
            runtime.row_tasks(self.n_rows(), width),
            <(Overlap, Candidates, Candidates)>::default,
            |(overlap, own, other), rows| {
                for rows in split(rows, block_rows(width)) {
                    own.load(self, rows.clone(), kernels, Ahead::default())?;
                    other.load(truth, rows.clone(), kernels, Ahead::default())?;
                    other.require_members(rows.start)?;
                    for (own, other) in own.rows().zip(other.rows()) {
                        let shared = other.iter().filter(|cell| own.binary_search(cell).is_ok());
                        let shared = shared.count();
                        overlap.contained += u64::from(shared == other.len());
                        overlap.touched += u64::from(shared > 0);
                    }
                }
                Ok(())
            },
        )?;
        Ok(Overlap {
            contained: parts.iter().map(|part| part.0.contained).sum(),
            touched: parts.iter().map(|part| part.0.touched).sum(),
        })
    }

    fn checked_classes(&self) -> Result<usize> {
        match self.n_classes() {
            n_classes @ 1..=MAX_CLASSES => Ok(n_classes),
            n_classes => Err(Problem::ClassCount(n_classes).into()),
        }
    }
}

/// Checks ragged sets, and sorts each row and drops its repeats.
///
/// Returns the new indices and offsets, or `None` where the given ones will do.
pub fn canonical(
    indices: &[i32],
    offsets: &[i64],
    n_classes: usize,
) -> Result<Option<(Vec<i32>, Vec<i64>)>> {
    check_offsets(offsets, indices.len())?;
    let rows = || {
        let ranges = offsets.windows(2);
        ranges.map(|ends| &indices[ends[0] as usize..ends[1] as usize])
    };
    if let Some((at, problem)) = unknown_label(indices, n_classes) {
        let row = offsets.partition_point(|&offset| offset <= at as i64) - 1;
        return Err(problem.in_row(row));
    }
    // Rows are in order when every fall lies between two rows. Counting avoids a branch per row.
    let falls = indices.windows(2).filter(|pair| pair[0] >= pair[1]).count();
    let falls_between_rows = offsets.windows(2).filter(|ends| {
        let (start, end) = (ends[0] as usize, ends[1] as usize);
        start < end && end < indices.len() && indices[end - 1] >= indices[end]
    });
    if falls == falls_between_rows.count() {
        return Ok(None);
    }
    let mut sorted = Vec::with_capacity(indices.len());
    let mut new_offsets = vec![0];
    for row in rows() {
        let start = sorted.len();
        sorted.extend_from_slice(row);
        sort_distinct(&mut sorted, start);
        new_offsets.push(sorted.len() as i64);
    }
    Ok(Some((sorted, new_offsets)))
}

/// Sorts the last row, which begins at `start`, and drops its repeats.
pub fn sort_distinct(indices: &mut Vec<i32>, start: usize) {
    indices[start..].sort_unstable();
    let mut end = indices.len().min(start + 1);
    for at in start + 1..indices.len() {
        indices[end] = indices[at];
        end += usize::from(indices[at] != indices[end - 1]);
    }
    indices.truncate(end);
}

fn check_offsets(offsets: &[i64], n_indices: usize) -> Result<()> {
    let broken_row = if offsets.first() != Some(&0) {
        Some(0)
    } else if let Some(row) = offsets.windows(2).position(|ends| ends[0] > ends[1]) {
        Some(row)
    } else {
        (offsets.last() != Some(&(n_indices as i64))).then(|| offsets.len().saturating_sub(2))
    };
    broken_row.map_or(Ok(()), |row| Err(Problem::BrokenOffsets.in_row(row)))
}
