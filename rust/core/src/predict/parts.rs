//! Sharing an output of rows by classes among threads.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::input::Batch;
use crate::kernels::Real;
use crate::runtime::Runtime;

/// Lets `work` write each task's part of `out`, with its thread's state.
pub(super) fn fill<T: Real, Cell: Send, State: Send>(
    batch: &Batch<T>,
    out: &mut [Cell],
    runtime: &Runtime,
    new_state: impl Fn() -> State + Sync,
    work: impl Fn(&mut State, Range<usize>, &mut [Cell]) -> Result<()> + Sync,
) -> Result<()> {
    batch.check_shapes()?;
    let (n_rows, width) = (batch.n_rows(), batch.n_classes());
    ensure(out.len() == n_rows * width, "the output has the wrong size")?;
    let parts = out.chunks_mut(runtime.task_rows(n_rows, width) * width);
    let tasks = runtime.row_tasks(n_rows, width).zip(parts);
    runtime.run(tasks, new_state, |state, (rows, part)| {
        work(state, rows, part)
    })?;
    Ok(())
}

pub(super) fn take_front<'o, Cell>(out: &mut &'o mut [Cell], len: usize) -> &'o mut [Cell] {
    let (front, rest) = std::mem::take(out).split_at_mut(len);
    *out = rest;
    front
}
