//! Calling the core without the GIL, and raising its errors.

use std::cell::{Cell, RefCell};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use partialcp_core::{Error, Kernels, Part, Runtime};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

pyo3::import_exception!(partialcp._errors, InputError);

/// Looking for a signal takes the GIL, which a busy thread can hold for milliseconds.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

static PORTABLE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static HAS_ONE_CORE: Cell<bool> = const { Cell::new(false) };
}

/// The cores that this process may use, which a container's quota limits too.
#[pyfunction]
pub fn count_cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// Keeps all of this thread's later calls on it, since other threads have the other cores.
#[pyfunction]
pub fn use_one_thread() {
    HAS_ONE_CORE.set(true);
}

/// For tests: use the oldest instruction set, in tasks of a few rows so that small inputs use
/// threads.
#[pyfunction]
pub fn use_portable_kernels(portable: bool) {
    PORTABLE.store(portable, Ordering::Relaxed);
}

pub fn raise(error: Error) -> PyErr {
    Python::attach(|py| match message(py, &error) {
        Ok(message) => InputError::new_err((message.unbind(), error.row, error.column)),
        Err(failure) => failure,
    })
}

/// The error as a `Message`, whose keywords the command line words as flags.
fn message<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let errors = py.import("partialcp._errors")?;
    let keyword = errors.getattr("Keyword")?;
    let parts = error.parts().into_iter().map(|part| match part {
        Part::Text(text) => text.into_bound_py_any(py),
        Part::Keyword(name, Some(value)) if value == "True" => keyword.call1((name, true)),
        Part::Keyword(name, value) => keyword.call1((name, value)),
    });
    let parts = PyTuple::new(py, parts.collect::<PyResult<Vec<_>>>()?)?;
    errors.call_method1("Message", parts)
}

/// Runs `work` detached from Python. A signal handler's exception, such as Ctrl-C's, ends it.
pub fn detached<T: Send>(
    py: Python,
    threads: Option<NonZeroUsize>,
    work: impl FnOnce(&Runtime) -> partialcp_core::Result<T> + Send,
) -> PyResult<T> {
    let (mut work, mut output) = (Some(work), None);
    run_detached(py, threads, &mut |runtime| {
        output = work.take().map(|work| work(runtime)).transpose()?;
        Ok(())
    })?;
    Ok(output.expect("the work has run"))
}

/// The part of [`detached`] that is not generic, so that it is compiled only once.
fn run_detached(
    py: Python,
    threads: Option<NonZeroUsize>,
    work: &mut (dyn FnMut(&Runtime) -> partialcp_core::Result<()> + Send),
) -> PyResult<()> {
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
        if HAS_ONE_CORE.get() {
            runtime.threads = Some(NonZeroUsize::MIN);
        }
        if PORTABLE.load(Ordering::Relaxed) {
            runtime.kernels = Kernels::portable();
            runtime.task_cells = 64;
        }
        let outcome = work(&runtime);
        signal.take().map_or_else(|| outcome.map_err(raise), Err)
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(count_cores, module)?)?;
    module.add_function(wrap_pyfunction!(use_one_thread, module)?)?;
    module.add_function(wrap_pyfunction!(use_portable_kernels, module)?)?;
    Ok(())
}
