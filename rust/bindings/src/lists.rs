//! Loops over Python objects, which NumPy cannot run.

use numpy::IntoPyArray;
use partialcp_core::{RaggedSets, sort_distinct, to_ragged};
use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyList, PyString, PyTuple};

use crate::arguments::SetsArgument;
use crate::call::detached;
use crate::sets::Ragged;

/// Flattens rows of labels to class indices and offsets; each row comes out sorted and distinct.
///
/// A plain `int` below `plain_below` is its own index. `index_of(label, row)` is called for any
/// other label, and `labels_of(value, row)` for a row that is not a list; both may raise. Indices
/// of `str` and `int` labels are looked up in `known` first.
#[pyfunction]
pub fn encode_lists<'py>(
    rows: &Bound<'py, PyList>,
    plain_below: i32,
    known: &Bound<'py, PyDict>,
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
    for row in 0..rows.len() {
        let start = indices.len();
        if !push_plain_row(rows, row, plain_below, &mut indices) {
            indices.truncate(start);
            let labels = match rows.get_item(row)?.cast_into_exact::<PyList>() {
                Ok(list) => list,
                Err(other) => labels_of.call1((other.into_inner(), row))?.cast_into()?,
            };
            for label in labels {
                indices.push(index(label, row)?);
            }
            sort_distinct(&mut indices, start);
        }
        offsets.push(indices.len() as i64);
        if row % 65_536 == 0 {
            py.check_signals()?;
        }
    }
    Ok((indices.into_pyarray(py), offsets.into_pyarray(py)))
}

/// Appends a row that is a list of plain `int`s below `below`; false for any other row.
///
/// Under the stable ABI, counting references would take more calls than reading the labels does.
#[allow(unsafe_code)]
fn push_plain_row(rows: &Bound<PyList>, row: usize, below: i32, indices: &mut Vec<i32>) -> bool {
    let (start, mut last, mut rising) = (indices.len(), -1, true);
    // SAFETY: the module keeps the GIL on, and `rows` proves that it is held. None of these calls
    // runs Python code on an exact list or int, so the borrowed items stay alive; the only one
    // that can fail is checked.
    unsafe {
        let labels = ffi::PyList_GetItem(rows.as_ptr(), row as isize);
        if labels.is_null() {
            ffi::PyErr_Clear();
            return false;
        }
        if ffi::PyList_CheckExact(labels) == 0 {
            return false;
        }
        for at in 0..ffi::Py_SIZE(labels) {
            let label = ffi::PyList_GetItem(labels, at);
            if ffi::PyLong_CheckExact(label) == 0 {
                return false;
            }
            let index = ffi::PyLong_AsLongAndOverflow(label, &mut 0);
            if !(0..below.into()).contains(&index) {
                return false;
            }
            (rising, last) = (rising & (last < index), index);
            indices.push(index as i32);
        }
    }
    if !rising {
        sort_distinct(indices, start);
    }
    true
}

/// Each row's labels as a list; without `labels`, each is its column's index.
#[pyfunction]
pub fn to_lists<'py>(
    py: Python<'py>,
    sets: SetsArgument,
    labels: Option<&Bound<'py, PyTuple>>,
) -> PyResult<Bound<'py, PyList>> {
    let sets = sets.borrow()?;
    if labels.is_some_and(|labels| labels.len() != sets.n_classes()) {
        return Err(PyValueError::new_err("one label per class is needed"));
    }
    let parts = detached(py, None, |runtime| to_ragged(&sets, runtime))?;
    let rows = parts.iter().flat_map(|RaggedSets { indices, offsets }| {
        offsets
            .windows(2)
            .map(|ends| &indices[ends[0] as usize..ends[1] as usize])
    });
    let list = |members: &[i32]| match labels {
        Some(labels) => PyList::new(
            py,
            members
                .iter()
                .map(|&index| labels.get_item(index as usize).ok()),
        ),
        None => PyList::new(py, members),
    };
    // The collector would walk the new lists again and again, and none of them is garbage.
    let gc = py.import("gc")?;
    let was_enabled = gc.call_method0("isenabled")?.is_truthy()?;
    gc.call_method0("disable")?;
    let rows = rows.map(list).collect::<PyResult<Vec<_>>>();
    let lists = rows.and_then(|rows| PyList::new(py, rows));
    if was_enabled {
        gc.call_method0("enable")?;
    }
    lists
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(encode_lists, module)?)?;
    module.add_function(wrap_pyfunction!(to_lists, module)?)?;
    Ok(())
}
