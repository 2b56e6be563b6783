//! The sizes of sets.

use crate::error::{Result, ensure};
use crate::input::Sets;
use crate::kernels::Ahead;
use crate::read::Candidates;
use crate::runtime::{Runtime, block_rows, split};

/// Writes the size of each set.
pub fn sizes(sets: &Sets, sizes: &mut [i64], runtime: &Runtime) -> Result<()> {
    let width = sets.checked_classes()?;
    ensure(sizes.len() == sets.n_rows(), "one size per row is needed")?;
    let outputs = sizes.chunks_mut(runtime.task_rows(sets.n_rows(), width));
    let tasks = runtime.row_tasks(sets.n_rows(), width).zip(outputs);
    let kernels = runtime.kernels;
    runtime.run(tasks, Candidates::default, |block, (rows, sizes)| {
        let step = block_rows(width);
        for (rows, sizes) in split(rows, step).zip(sizes.chunks_mut(step)) {
            block.load(sets, rows, kernels, Ahead::default())?;
            for (size, members) in sizes.iter_mut().zip(block.rows()) {
                *size = members.len() as i64;
            }
        }
        Ok(())
    })?;
    Ok(())
}
