//! Threads, the instruction set and interruption.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::error::{Error, Problem, Result};
use crate::kernels::{FEW_CLASSES, Kernels, STRIP_ROWS};

/// How a call runs. No result depends on it.
#[derive(Clone, Copy)]
pub struct Runtime<'a> {
    /// The most threads to use; `None` means one per core.
    pub threads: Option<NonZeroUsize>,
    /// The instruction set.
    pub kernels: Kernels,
    /// About the cells in one task: the grain of threading and of interruption.
    pub task_cells: usize,
    /// Asked between tasks, on the calling thread alone.
    pub interrupted: &'a dyn Fn() -> bool,
}

impl Default for Runtime<'_> {
    fn default() -> Self {
        Self {
            threads: None,
            kernels: Kernels::best(),
            task_cells: 1 << 19,
            interrupted: &|| false,
        }
    }
}

impl Runtime<'_> {
    /// Short tasks share a small batch evenly, and long ones lose less of their prefetching.
    pub(crate) fn task_rows(&self, n_rows: usize, n_classes: usize) -> usize {
        let usual = (self.task_cells / n_classes.max(1)).max(1);
        match n_rows <= usual {
            true => usual,
            false => (n_rows / 32).clamp(usual.div_ceil(4), 4 * usual),
        }
    }

    pub(crate) fn row_tasks(
        &self,
        n_rows: usize,
        n_classes: usize,
    ) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<> {
        split(0..n_rows, self.task_rows(n_rows, n_classes))
    }

    /// Runs `work` on each task and returns each thread's state, or the earliest task's error.
    ///
    /// Threads are scoped to the call, because a pool would not survive a fork.
    pub(crate) fn run<Task, State: Send>(
        &self,
        tasks: impl ExactSizeIterator<Item = Task> + Send,
        new_state: impl Fn() -> State + Sync,
        work: impl Fn(&mut State, Task) -> Result<()> + Sync,
    ) -> Result<Vec<State>> {
        let n_threads = self.threads_for(tasks.len());
        let queue = Mutex::new(tasks.enumerate());
        let failed = AtomicBool::new(false);
        let worker = |interrupted: &dyn Fn() -> bool| {
            let mut state = new_state();
            while !failed.load(Ordering::Relaxed) {
                let Some((index, task)) = queue.lock().ok().and_then(|mut q| q.next()) else {
                    break;
                };
                let outcome = if interrupted() {
                    Err(Problem::Interrupted.into())
                } else {
                    work(&mut state, task)
                };
                if let Err(error) = outcome {
                    failed.store(true, Ordering::Relaxed);
                    return Err((index, error));
                }
            }
            Ok(state)
        };
        let outcomes: Vec<_> = thread::scope(|scope| {
            // A thread that the system refuses leaves its tasks to the others.
            let helpers: Vec<_> = (1..n_threads)
                .map_while(|_| {
                    let helper = thread::Builder::new().spawn_scoped(scope, || worker(&|| false));
                    helper.ok()
                })
                .collect();
            let own = worker(self.interrupted);
            let joined = helpers.into_iter().map(|helper| {
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            std::iter::once(own).chain(joined).collect()
        });
        earliest_error(outcomes)
    }

    /// As [`Runtime::run`], but returns what each task gives, in the order of the tasks.
    pub(crate) fn map<Task, State: Send, Output: Send>(
        &self,
        tasks: impl ExactSizeIterator<Item = Task> + Send,
        new_state: impl Fn() -> State + Sync,
        work: impl Fn(&mut State, Task) -> Result<Output> + Sync,
    ) -> Result<Vec<Output>> {
        let states = self.run(
            tasks.enumerate(),
            || (new_state(), Vec::new()),
            |(state, outputs), (index, task)| {
                work(state, task).map(|output| outputs.push((index, output)))
            },
        )?;
        let mut outputs: Vec<_> = states.into_iter().flat_map(|state| state.1).collect();
        outputs.sort_unstable_by_key(|output| output.0);
        Ok(outputs.into_iter().map(|output| output.1).collect())
    }

    fn threads_for(&self, n_tasks: usize) -> usize {
        if n_tasks <= 1 {
            return 1;
        }
        let threads = self
            .threads
            .or_else(|| thread::available_parallelism().ok());
        threads.map_or(1, NonZeroUsize::get).min(n_tasks)
    }
}

fn earliest_error<T>(outcomes: Vec<std::result::Result<T, (usize, Error)>>) -> Result<Vec<T>> {
    let errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    match errors.min_by_key(|(task, _)| *task) {
        Some((_, error)) => Err(error.clone()),
        None => Ok(outcomes.into_iter().flatten().collect()),
    }
}

/// How many rows fit the first-level cache, with what is made from them.
pub(crate) fn block_rows(n_classes: usize) -> usize {
    (2560 / n_classes).clamp(1, 512)
}

/// The rows that a shortcut takes at a time: a strip, or a block of longer rows.
pub(crate) fn shortcut_rows(n_classes: usize) -> usize {
    match n_classes <= FEW_CLASSES {
        true => STRIP_ROWS,
        false => block_rows(n_classes),
    }
}

/// Cuts `rows` into consecutive ranges of at most `size`.
pub(crate) fn split(
    rows: Range<usize>,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    let end = rows.end;
    rows.step_by(size)
        .map(move |start| start..end.min(start.saturating_add(size)))
}
