//! Best labels, their doubts, and the tests that certify them.

use std::num::NonZeroUsize;

use numpy::{PyArray1, PyReadonlyArray1 as Vector, PyReadwriteArray1 as Output};
use partialcp_core::{self as core, Draw, GATE_COUNTS, Guesses, Scoring};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{self, Rows, SetsArgument};
use crate::call::{detached, raise};
use crate::counts::columns;

#[pyfunction]
fn best_labels(
    py: Python,
    rows: Rows,
    #[pyo3(from_py_with = arguments::scoring)] scoring: Scoring,
    to_calibrate: bool,
    mut labels: Output<i32>,
    mut doubts: Output<f64>,
    threads: Option<NonZeroUsize>,
) -> PyResult<()> {
    let (labels, doubts) = (labels.as_slice_mut()?, doubts.as_slice_mut()?);
    let batch = &rows.borrow()?;
    detached(py, threads, |runtime| {
        core::best_labels(batch, scoring, to_calibrate, labels, doubts, runtime)
    })
}

#[pyfunction]
fn order_keys<'py>(
    py: Python<'py>,
    first_row: u64,
    doubts: Vector<f64>,
) -> PyResult<Bound<'py, PyArray1<u64>>> {
    let doubts = doubts.as_slice()?;
    let keys = py.detach(|| core::order_keys(first_row, doubts));
    Ok(PyArray1::from_vec(py, keys))
}

#[pyfunction]
fn digest_rows(py: Python, first_row: u64, values: Vector<u64>) -> PyResult<u64> {
    let values = values.as_slice()?;
    Ok(py.detach(|| core::digest_rows(first_row, values.iter().copied())))
}

#[pyfunction]
fn digest_guesses(
    py: Python,
    first_row: u64,
    labels: Vector<i32>,
    doubts: Vector<f64>,
) -> PyResult<u64> {
    let (labels, doubts) = (labels.as_slice()?, doubts.as_slice()?);
    Ok(py.detach(|| core::digest_guesses(first_row, labels, doubts)))
}

#[pyfunction]
fn binomial_errors(n_sampled: u64, rate: f64, delta: f64) -> i64 {
    core::allowed_errors(n_sampled, rate, delta)
}

#[pyfunction]
fn ceilings(py: Python, n_rows: u64, n_drawn: u64, delta: f64) -> PyResult<Vec<u64>> {
    let draw = Draw::new(n_rows, n_drawn).map_err(raise)?;
    Ok(py.detach(|| draw.ceilings(delta)))
}

#[pyfunction]
fn least_sample(n_rows: u64, n_errors: u64, ceiling: u64, delta: f64) -> u64 {
    Draw::least_size(n_rows, n_errors, ceiling, delta)
}

#[pyfunction]
fn count_guesses<'py>(
    py: Python<'py>,
    labels: Vector<i32>,
    doubts: Vector<f64>,
    sets: SetsArgument,
    kept: Option<Vector<i64>>,
    any_will_do: bool,
    threads: Option<NonZeroUsize>,
) -> PyResult<Bound<'py, PyDict>> {
    let guesses = Guesses {
        labels: labels.as_slice()?,
        doubts: doubts.as_slice()?,
    };
    let kept = kept.as_ref().map(|kept| kept.as_slice()).transpose()?;
    let sets = sets.borrow()?;
    let counts = detached(py, threads, |runtime| {
        core::count_guesses(guesses, &sets, kept, any_will_do, runtime)
    })?;
    columns(py, GATE_COUNTS, &counts)
}

#[pyfunction]
fn gate_edges(py: Python) -> Bound<PyArray1<f64>> {
    PyArray1::from_vec(py, core::gate_edges())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("TIE_BITS", core::TIE_BITS)?;
    module.add_function(wrap_pyfunction!(best_labels, module)?)?;
    module.add_function(wrap_pyfunction!(order_keys, module)?)?;
    module.add_function(wrap_pyfunction!(count_guesses, module)?)?;
    module.add_function(wrap_pyfunction!(gate_edges, module)?)?;
    module.add_function(wrap_pyfunction!(digest_rows, module)?)?;
    module.add_function(wrap_pyfunction!(digest_guesses, module)?)?;
    module.add_function(wrap_pyfunction!(binomial_errors, module)?)?;
    module.add_function(wrap_pyfunction!(ceilings, module)?)?;
    module.add_function(wrap_pyfunction!(least_sample, module)?)
}
