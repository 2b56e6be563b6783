//! Loops over Python objects, which NumPy cannot run.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PyString};

use crate::sets::Ragged;

/// Flattens rows of labels to class indices and offsets; each row comes out sorted and distinct.
///
/// A plain `int` below `plain_below` is its own index. `index_of(label, row)` is called for any
/// other label, and `labels_of(value, row)` for a row that is not a list; both may raise. Indices of
/// `str` and `int` labels are looked up in `known` first.
#[pyfunction]
pub fn encode_lists<'py>(
    rows: &Bound<'py, PyList>,
    plain_below: i32,
    known: &Bound<'py, pyo3::types::PyDict>,
    index_of: &Bound<'py, PyAny>,
    labels_of: &Bound<'py, PyAny>,
) -> PyResult<Ragged<'py>> {
    let py = rows.py();
    let index = |label: Bound<PyAny>, row: usize| -> PyResult<i32> {
        let is_int = label.is_exact_instance_of::<PyInt>();
        if is_int
            && let Ok(index) = label.extract()
            && (0..plain_below).contains(&index)
        {
            return Ok(index);
        }
        if (is_int || label.is_exact_instance_of::<PyString>())
            && let Some(index) = known.get_item(&label)?
        {
            return index.extract();
        }
        index_of.call1((label, row))?.extract()
    };
    let mut indices = Vec::with_capacity(3 * rows.len());
    let mut offsets = Vec::with_capacity(rows.len() + 1);
    offsets.push(0);
    for (row, value) in rows.iter().enumerate() {
        let labels = match value.cast_into_exact::<PyList>() {
            Ok(list) => list,
            Err(other) => labels_of.call1((other.into_inner(), row))?.cast_into()?,
        };
        let start = indices.len();
        let (mut rising, mut last) = (true, -1);
        for label in labels {
            let index = index(label, row)?;
            rising &= last < index;
            last = index;
            indices.push(index);
        }
        if !rising {
            let mut members = indices.split_off(start);
            members.sort_unstable();
            members.dedup();
            indices.append(&mut members);
        }
        offsets.push(indices.len() as i64);
        if row % 65_536 == 0 {
            py.check_signals()?;
        }
    }
    Ok((indices.into_pyarray(py), offsets.into_pyarray(py)))
}

#[pyfunction]
pub fn text_ids<'py>(py: Python<'py>, texts: Vec<String>) -> Bound<'py, PyArray1<u64>> {
    let ids = texts.iter().map(|text| partialcp_core::text_id(text));
    PyArray1::from_iter(py, ids)
}
