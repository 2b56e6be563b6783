//! Numbering the values that name groups.

use std::num::NonZeroUsize;

use numpy::{
    PyArray1, PyReadonlyArray1 as Vector, PyReadonlyArray2 as Table, PyReadwriteArray1,
    PyUntypedArrayMethods,
};
use partialcp_core::{code_integers, code_keys};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::detached;
use crate::numbers::{Integers, Stored, with_integers};

#[derive(FromPyObject)]
pub enum Keys<'py> {
    /// A row of bytes for each key, as NumPy stores text.
    FixedWidth(Table<'py, u8>),
    Whole(Integers<'py>),
    /// Told apart by identity.
    Objects(Vector<'py, Py<PyAny>>),
    Texts {
        data: Vector<'py, u8>,
        offsets: Vector<'py, i64>,
    },
}

/// Writes each row's code to `out`, and returns the first row of each code.
#[pyfunction]
#[pyo3(signature = (keys, out, threads = None))]
pub fn group_codes<'py>(
    py: Python<'py>,
    keys: Keys,
    mut out: PyReadwriteArray1<u32>,
    threads: Option<NonZeroUsize>,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let codes = out.as_slice_mut()?;
    let mismatch = || Err(PyValueError::new_err("one code per key is needed"));
    let first_rows = match &keys {
        Keys::Whole(integers) => with_integers!(integers, stored => match stored {
            Stored::Column(values) => {
                let values = values.as_slice()?;
                detached(py, threads, |runtime| code_integers(values, codes, runtime))
            }
            _ => mismatch(),
        }),
        Keys::FixedWidth(table) if table.shape()[0] == codes.len() && table.is_c_contiguous() => {
            let (bytes, width) = (table.as_slice()?, table.shape()[1]);
            detached(py, threads, |runtime| {
                code_keys(|row| &bytes[row * width..][..width], codes, runtime)
            })
        }
        Keys::Objects(objects) if objects.len() == codes.len() => {
            let objects = objects.as_slice()?;
            detached(py, threads, |runtime| {
                code_keys(|row| objects[row].as_ptr().addr(), codes, runtime)
            })
        }
        Keys::Texts { data, offsets } if offsets.len() == codes.len() + 1 => {
            let (data, offsets) = (data.as_slice()?, offsets.as_slice()?);
            let text = |row: usize| data.get(offsets[row] as usize..offsets[row + 1] as usize);
            detached(py, threads, |runtime| code_keys(text, codes, runtime))
        }
        _ => mismatch(),
    }?;
    Ok(PyArray1::from_iter(
        py,
        first_rows.into_iter().map(|row| row as i64),
    ))
}
