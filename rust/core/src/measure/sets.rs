//! The sizes of sets, and how they meet others.

use crate::error::{Result, ensure};
use crate::input::Sets;
use crate::kernels::Ahead;
use crate::read::Candidates;
use crate::runtime::{Runtime, block_rows, split};

/// How prediction sets meet other sets, summed over the rows.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Overlap {
    /// Rows whose other set lies wholly inside.
    pub contained: u64,
    /// Rows whose two sets share a label.
    pub touched: u64,
}

/// Writes the size of each set.
pub fn sizes(sets: &Sets, sizes: &mut [i64], runtime: &Runtime) -> Result<()> {
    let width = sets.checked_classes()?;
    ensure(sizes.len() == sets.n_rows(), "one size per row is needed")?;
    let outputs = sizes.chunks_mut(runtime.task_rows(width));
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

/// Counts how `sets` meet `truth`, whose sets may not be empty.
pub fn overlap(sets: &Sets, truth: &Sets, runtime: &Runtime) -> Result<Overlap> {
    let width = sets.checked_classes()?;
    ensure(
        (sets.n_rows(), width) == (truth.n_rows(), truth.n_classes()),
        "the two collections of sets differ in shape",
    )?;
    let kernels = runtime.kernels;
    let parts = runtime.run(
        runtime.row_tasks(sets.n_rows(), width),
        <(Overlap, Candidates, Candidates)>::default,
        |(overlap, own, other), rows| {
            for rows in split(rows, block_rows(width)) {
                own.load(sets, rows.clone(), kernels, Ahead::default())?;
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
