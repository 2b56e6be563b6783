//! Threads, the instruction set and interruption.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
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
    /// For work that may be too small to be worth starting a thread.
    pub(crate) fn on_one_thread_if(&self, is_small: bool) -> Self {
        let threads = is_small.then_some(NonZeroUsize::MIN).or(self.threads);
        Self { threads, ..*self }
    }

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
        let n_tasks = tasks.len();
        let (queue, states) = (Mutex::new(tasks.enumerate()), Mutex::new(Vec::new()));
        self.on_threads(n_tasks, &|progress| {
            let mut state = new_state();
            while progress.may_go_on() {
                let Some((index, task)) = locked(&queue).next() else {
                    break;
                };
                if let Err(error) = work(&mut state, task) {
                    return progress.fail(index, error);
                }
            }
            locked(&states).push(state);
        })?;
        Ok(std::mem::take(&mut locked(&states)))
    }

    /// Runs `worker` on each thread. It is not generic, so that it is compiled only once.
    fn on_threads(&self, n_tasks: usize, worker: &(dyn Fn(&Progress) + Sync)) -> Result<()> {
        let failure = Mutex::new(None);
        let start = |interrupted: &dyn Fn() -> bool| {
            worker(&Progress {
                failure: &failure,
                interrupted,
            });
        };
        thread::scope(|scope| {
            // A thread that the system refuses leaves its tasks to the others.
            let spawn = |_| {
                thread::Builder::new()
                    .spawn_scoped(scope, || start(&|| false))
                    .ok()
            };
            let helpers: Vec<_> = (1..self.threads_for(n_tasks)).map_while(spawn).collect();
            start(self.interrupted);
            for helper in helpers {
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            }
        });
        locked(&failure)
            .take()
            .map_or(Ok(()), |(_, error)| Err(error))
    }

    /// As [`Runtime::run`], but returns what each task gives, in the order of the tasks.
    pub(crate) fn map<Task, State: Send, Output: Send>(
        &self,
        tasks: impl ExactSizeIterator<Item = Task> + Send,
        new_state: impl Fn() -> State + Sync,
        work: impl Fn(&mut State, Task) -> Result<Output> + Sync,
    ) -> Result<Vec<Output>> {
        let mut outputs: Vec<_> = (0..tasks.len()).map(|_| None).collect();
        self.run(
            tasks.zip(&mut outputs),
            new_state,
            |state, (task, place)| work(state, task).map(|output| *place = Some(output)),
        )?;
        Ok(outputs.into_iter().flatten().collect())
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

/// One thread's view of whether a call has failed.
struct Progress<'a> {
    /// The earliest task that has failed, and its error.
    failure: &'a Mutex<Option<(usize, Error)>>,
    interrupted: &'a dyn Fn() -> bool,
}

impl Progress<'_> {
    fn may_go_on(&self) -> bool {
        if (self.interrupted)() {
            self.fail(usize::MAX, Problem::Interrupted.into());
        }
        locked(self.failure).is_none()
    }

    fn fail(&self, task: usize, error: Error) {
        let mut failure = locked(self.failure);
        if failure.as_ref().is_none_or(|(other, _)| task < *other) {
            *failure = Some((task, error));
        }
    }
}

/// Locks `mutex` even if a thread has panicked, since that panic ends the call anyway.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
