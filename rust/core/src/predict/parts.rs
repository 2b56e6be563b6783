//! Sharing an output of rows by classes among threads.

use crate::error::{Result, ensure};
use crate::input::Batch;
use crate::kernels::Real;
use crate::read::{Reader, Scoring, Visitor};
use crate::runtime::Runtime;

/// Reads `batch` with a visitor per thread, and puts each task's part of `out` in its `slot`.
pub(super) fn fill<'o, T: Real, Cell: Send, V: Visitor + Send>(
    batch: &Batch<T>,
    scoring: Scoring,
    out: &'o mut [Cell],
    runtime: &Runtime,
    new_visitor: impl Fn() -> V + Sync,
    slot: impl Fn(&mut V) -> &mut &'o mut [Cell] + Sync,
) -> Result<()> {
    batch.check_shapes()?;
    let (n_rows, width) = (batch.n_rows(), batch.n_classes());
    ensure(out.len() == n_rows * width, "the output has the wrong size")?;
    let parts = out.chunks_mut(runtime.task_rows(width) * width);
    let kernels = runtime.kernels;
    runtime.run(
        runtime.row_tasks(n_rows, width).zip(parts),
        || (Reader::new(batch, scoring, kernels), new_visitor()),
        |(reader, visitor), (rows, part)| {
            *slot(visitor) = part;
            reader.read(rows, visitor)
        },
    )?;
    Ok(())
}

pub(super) fn take_front<'o, Cell>(out: &mut &'o mut [Cell], len: usize) -> &'o mut [Cell] {
    let (front, rest) = std::mem::take(out).split_at_mut(len);
    *out = rest;
    front
}
