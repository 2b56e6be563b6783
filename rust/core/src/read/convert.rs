//! Sets as lists of labels, end to end.

use super::Candidates;
use crate::error::Result;
use crate::input::Sets;
use crate::kernels::{Ahead, Kernels};
use crate::runtime::{Runtime, block_rows, split};

/// Owned sets: row `i` holds `indices[offsets[i]..offsets[i + 1]]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RaggedSets {
    /// The members of every row, rising within each.
    pub indices: Vec<i32>,
    /// One more than there are rows.
    pub offsets: Vec<i64>,
}

impl Default for RaggedSets {
    fn default() -> Self {
        Self {
            indices: Vec::new(),
            offsets: vec![0],
        }
    }
}

impl RaggedSets {
    pub(crate) fn push(&mut self, labels: &[u32]) {
        self.indices
            .extend(labels.iter().map(|&label| label as i32));
        self.offsets.push(self.indices.len() as i64);
    }

    pub(crate) fn push_block(&mut self, members: &Candidates, width: usize, kernels: Kernels) {
        let start = self.indices.len() as i64;
        self.offsets.extend(
            members.bounds()[1..]
                .iter()
                .map(|&end| start + i64::from(end)),
        );
        // Exact while `cell * width` is below 2^42, and unlike a division it vectorises.
        let (reciprocal, width) = ((1 << 42) / width as u64 + 1, width as u32);
        let class = move |&cell: &u32| {
            (cell - ((u64::from(cell) * reciprocal) >> 42) as u32 * width) as i32
        };
        kernels.compile(
            #[inline(always)]
            || {
                self.indices
                    .resize(start as usize + members.cells().len(), 0);
                let classes = self.indices[start as usize..]
                    .iter_mut()
                    .zip(members.cells());
                classes.for_each(|(out, cell)| *out = class(cell));
            },
        );
    }

    /// The numbers of indices and of offsets in all `parts` together.
    pub fn lengths(parts: &[Self]) -> (usize, usize) {
        let n_rows: usize = parts.iter().map(|part| part.offsets.len() - 1).sum();
        (
            parts.iter().map(|part| part.indices.len()).sum(),
            n_rows + 1,
        )
    }

    /// Copies `parts` to outputs of their [`RaggedSets::lengths`], and frees each as it goes.
    pub fn join(parts: Vec<Self>, indices: &mut [i32], offsets: &mut [i64]) {
        let (mut start, mut row) = (0, 0);
        offsets[0] = 0;
        for part in parts {
            indices[start..][..part.indices.len()].copy_from_slice(&part.indices);
            for (out, end) in offsets[row..].iter_mut().zip(&part.offsets) {
                *out = start as i64 + end;
            }
            (start, row) = (start + part.indices.len(), row + part.offsets.len() - 1);
        }
    }
}

/// Lists the members of any sets, in consecutive parts.
pub fn to_ragged(sets: &Sets, runtime: &Runtime) -> Result<Vec<RaggedSets>> {
    let (width, kernels) = (sets.checked_classes()?, runtime.kernels);
    let tasks = runtime.row_tasks(sets.n_rows(), width);
    runtime.map(tasks, Candidates::default, |members, rows| {
        let mut part = RaggedSets::default();
        for rows in split(rows, block_rows(width)) {
            members.load(sets, rows, kernels, Ahead::default())?;
            part.push_block(members, width, kernels);
        }
        Ok(part)
    })
}
