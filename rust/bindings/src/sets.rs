//! Making, checking and measuring label sets. Outputs are NumPy's, which asks for huge pages.

use std::num::NonZeroUsize;

use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadwriteArray1};
use partialcp_core::{self as core, MinConformities, RaggedSets, Scoring};
use pyo3::prelude::*;

use crate::arguments::{self, Rows, SetsArgument};
use crate::call::{detached, raise};

pub type Ragged<'py> = (Bound<'py, PyArray1<i32>>, Bound<'py, PyArray1<i64>>);

fn as_arrays(py: Python, parts: Vec<RaggedSets>) -> PyResult<Ragged> {
    let (n_indices, n_offsets) = RaggedSets::lengths(&parts);
    let arrays = (
        PyArray1::zeros(py, n_indices, false),
        PyArray1::zeros(py, n_offsets, false),
    );
    let (mut indices, mut offsets) = (arrays.0.readwrite(), arrays.1.readwrite());
    let (indices, offsets) = (indices.as_slice_mut()?, offsets.as_slice_mut()?);
    py.detach(|| RaggedSets::join(parts, indices, offsets));
    Ok(arrays)
}

fn as_min_conformities(min_conformities: &[f64], per_class: bool) -> MinConformities<'_> {
    match per_class {
        true => MinConformities::PerClass(min_conformities),
        false => MinConformities::PerGroup(min_conformities),
    }
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn predict(
    py: Python,
    rows: Rows,
    #[pyo3(from_py_with = arguments::scoring)] scoring: Scoring,
    min_conformities: PyReadonlyArray1<f64>,
    per_class: bool,
    allow_empty: bool,
    mut out: PyReadwriteArray1<u8>,
    threads: Option<NonZeroUsize>,
) -> PyResult<()> {
    let min_conformities = as_min_conformities(min_conformities.as_slice()?, per_class);
    let out = out.as_slice_mut()?;
    let batch = &rows.borrow()?;
    detached(py, threads, |runtime| {
        core::predict(batch, scoring, min_conformities, allow_empty, out, runtime)
    })
}

#[pyfunction]
pub fn predict_ragged<'py>(
    py: Python<'py>,
    rows: Rows,
    #[pyo3(from_py_with = arguments::scoring)] scoring: Scoring,
    min_conformities: PyReadonlyArray1<f64>,
    per_class: bool,
    allow_empty: bool,
    threads: Option<NonZeroUsize>,
) -> PyResult<Ragged<'py>> {
    let min_conformities = as_min_conformities(min_conformities.as_slice()?, per_class);
    let batch = &rows.borrow()?;
    let sets = detached(py, threads, |runtime| {
        core::predict_ragged(batch, scoring, min_conformities, allow_empty, runtime)
    })?;
    as_arrays(py, sets)
}

#[pyfunction]
pub fn to_offsets<'py>(py: Python<'py>, sets: SetsArgument) -> PyResult<Ragged<'py>> {
    let sets = sets.borrow()?;
    as_arrays(
        py,
        detached(py, None, |runtime| core::to_ragged(&sets, runtime))?,
    )
}

#[pyfunction]
pub fn p_values(
    py: Python,
    rows: Rows,
    #[pyo3(from_py_with = arguments::scoring)] scoring: Scoring,
    references: Vec<PyReadonlyArray1<f64>>,
    mut out: PyReadwriteArray1<f64>,
    threads: Option<NonZeroUsize>,
) -> PyResult<()> {
    let references = references
        .iter()
        .map(|conformities| conformities.as_slice());
    let references = references.collect::<Result<Vec<_>, _>>()?;
    let out = out.as_slice_mut()?;
    let batch = &rows.borrow()?;
    detached(py, threads, |runtime| {
        core::p_values(batch, scoring, &references, out, runtime)
    })
}

#[pyfunction]
pub fn sizes(py: Python, sets: SetsArgument, mut out: PyReadwriteArray1<i64>) -> PyResult<()> {
    let (sets, out) = (sets.borrow()?, out.as_slice_mut()?);
    detached(py, None, |runtime| core::sizes(&sets, out, runtime))
}

#[pyfunction]
pub fn canonical<'py>(
    py: Python<'py>,
    indices: PyReadonlyArray1<i32>,
    offsets: PyReadonlyArray1<i64>,
    n_classes: usize,
) -> PyResult<Option<Ragged<'py>>> {
    let (indices, offsets) = (indices.as_slice()?, offsets.as_slice()?);
    let mended = py.detach(|| core::canonical(indices, offsets, n_classes));
    let arrays =
        |(indices, offsets): (Vec<_>, Vec<_>)| (indices.into_pyarray(py), offsets.into_pyarray(py));
    Ok(mended.map_err(raise)?.map(arrays))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(canonical, module)?)?;
    module.add_function(wrap_pyfunction!(p_values, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)?;
    module.add_function(wrap_pyfunction!(predict_ragged, module)?)?;
    module.add_function(wrap_pyfunction!(sizes, module)?)?;
    module.add_function(wrap_pyfunction!(to_offsets, module)?)?;
    Ok(())
}
