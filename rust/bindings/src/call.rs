//! Calling the core without the GIL, and raising its errors.

use std::cell::{Cell, RefCell};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use partialcp_core::{Error, Kernels, Runtime};
use pyo3::prelude::*;

pyo3::import_exception!(partialcp._errors, InputError);

/// Looking for a signal takes the GIL, which a busy thread can hold for milliseconds.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

static PORTABLE: AtomicBool = AtomicBool::new(false);

/// For tests: run scalar code, in tasks of a few rows so that small inputs use threads.
#[pyfunction]
pub fn use_portable_kernels(portable: bool) {
    PORTABLE.store(portable, Ordering::Relaxed);
}

pub fn raise(error: Error) -> PyErr {
    InputError::new_err((error.to_string(), error.row, error.column))
}

/// Runs `work` detached from Python. A signal handler's exception, such as Ctrl-C's, ends it.
pub fn detached<T: Send>(
    py: Python,
    threads: Option<NonZeroUsize>,
    work: impl FnOnce(&Runtime) -> partialcp_core::Result<T> + Send,
) -> PyResult<T> {
    py.detach(|| {
        let last_look = Cell::new(Instant::now());
        let signal = RefCell::new(None);
        let interrupted = || {
            if last_look.get().elapsed() >= SIGNAL_INTERVAL {
                signal.replace(Python::try_attach(|py| py.check_signals().err()).flatten());
                last_look.set(Instant::now());
            }
            signal.borrow().is_some()
        };
        let mut runtime = Runtime {
            threads,
            interrupted: &interrupted,
            ..Runtime::default()
        };
        if PORTABLE.load(Ordering::Relaxed) {
            runtime.kernels = Kernels::portable();
            runtime.task_cells = 64;
        }
        let outcome = work(&runtime);
        signal.take().map_or_else(|| outcome.map_err(raise), Err)
    })
}
