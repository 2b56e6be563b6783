//! Ids: their table, their join and their hashes.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use partialcp_core::{self as core, IdColumn, IdList};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::call::detached;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

#[derive(FromPyObject)]
pub enum Ids<'py> {
    Integers(PyReadonlyArray1<'py, i64>),
    Texts {
        data: PyReadonlyArray1<'py, u8>,
        offsets: PyReadonlyArray1<'py, i64>,
    },
}

impl Ids<'_> {
    pub fn borrow(&self) -> PyResult<IdColumn<'_>> {
        Ok(match self {
            Self::Integers(ids) => IdColumn::Integers(ids.as_slice()?),
            Self::Texts { data, offsets } => IdColumn::Texts {
                bytes: data.as_slice()?,
                offsets: offsets.as_slice()?,
            },
        })
    }
}

/// An array of integers, or the bytes and offsets of texts.
pub fn id_list(py: Python, ids: IdList) -> PyResult<Bound<PyAny>> {
    match ids {
        IdList::Integers(ids) => ids.into_pyarray(py).into_bound_py_any(py),
        IdList::Texts(data, offsets) => {
            (data.into_pyarray(py), offsets.into_pyarray(py)).into_bound_py_any(py)
        }
    }
}

#[pyclass(module = "partialcp._core")]
#[derive(Default)]
pub struct IdTable(pub core::IdTable);

impl IdTable {
    /// NumPy asks for huge pages, which are quicker to fill.
    fn filled<'py, T: Send>(
        &mut self,
        py: Python<'py>,
        fill: impl FnOnce(&mut core::IdTable, &mut [i32], &core::Runtime) -> core::Result<T> + Send,
    ) -> PyResult<(Vector<'py, i32>, T)> {
        let array = PyArray1::zeros(py, self.0.n_rows(), false);
        let mut borrowed: PyReadwriteArray1<i32> = array.extract()?;
        let out = borrowed.as_slice_mut()?;
        let result = detached(py, None, |runtime| fill(&mut self.0, out, runtime))?;
        Ok((array, result))
    }
}

#[pymethods]
impl IdTable {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn __len__(&self) -> usize {
        self.0.n_rows()
    }

    /// Appends rows, and returns the place of the first.
    fn add(&mut self, py: Python, ids: Ids) -> PyResult<usize> {
        let (ids, first_row) = (ids.borrow()?, self.0.n_rows());
        detached(py, None, |runtime| self.0.add(ids, runtime))?;
        Ok(first_row)
    }

    fn first_rows<'py>(&mut self, py: Python<'py>) -> PyResult<Vector<'py, i32>> {
        Ok(self.filled(py, core::IdTable::first_rows)?.0)
    }

    /// Each row's place among the distinct ids, and those.
    fn distinct<'py>(
        &mut self,
        py: Python<'py>,
    ) -> PyResult<(Vector<'py, i32>, Bound<'py, PyAny>)> {
        let (numbers, ids) = self.filled(py, |table, out, runtime| {
            let firsts = table.number(0, out, runtime)?;
            table.take(&firsts)
        })?;
        Ok((numbers, id_list(py, ids)?))
    }
}

/// Returns the fields of a [`core::Join`], in order.
#[pyfunction]
fn join_ids<'py>(
    py: Python<'py>,
    items: Ids,
    parts: &Bound<'py, PyAny>,
    fewest_ids: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let mut joiner = core::Joiner::new(items.borrow()?, fewest_ids);
    for part in parts.try_iter()? {
        let part: Ids = part?.extract()?;
        let part = part.borrow()?;
        detached(py, None, |runtime| joiner.add(part, runtime))?;
    }
    let found = detached(py, None, |runtime| joiner.finish(runtime))?;
    let unmatched = found.unmatched.into_iter().map(|ids| id_list(py, ids));
    let unmatched: Vec<_> = unmatched.collect::<PyResult<_>>()?;
    let repeat = match found.repeat {
        Some(repeat) => Some((id_list(py, repeat.id)?, repeat.among_items)),
        None => None,
    };
    let (rows, items) = (found.rows.into_pyarray(py), found.items.into_pyarray(py));
    (rows, items, found.n_rows, unmatched, repeat).into_bound_py_any(py)
}

#[pyfunction]
fn first_repeat(firsts: PyReadonlyArray1<i32>) -> PyResult<Option<usize>> {
    Ok(core::first_repeat(firsts.as_slice()?))
}

#[pyfunction]
fn respell_ids<'py>(
    py: Python<'py>,
    data: PyReadonlyArray1<u8>,
    offsets: PyReadonlyArray1<i64>,
    trim: bool,
) -> PyResult<Option<(Vector<'py, u8>, Vector<'py, i64>)>> {
    let (data, offsets) = (data.as_slice()?, offsets.as_slice()?);
    let respelt = detached(py, None, |_| core::respell_ids(data, offsets, trim))?;
    Ok(respelt.map(|(data, offsets)| (data.into_pyarray(py), offsets.into_pyarray(py))))
}

#[pyfunction]
pub fn text_ids(py: Python, texts: Vec<String>) -> Vector<u64> {
    PyArray1::from_iter(py, texts.iter().map(|text| core::text_id(text.as_bytes())))
}

#[pyfunction]
pub fn arrow_text_ids<'py>(
    py: Python<'py>,
    data: PyReadonlyArray1<u8>,
    offsets: PyReadonlyArray1<i64>,
) -> PyResult<Vector<'py, u64>> {
    let (data, offsets) = (data.as_slice()?, offsets.as_slice()?);
    let ids = detached(py, None, |runtime| core::text_ids(data, offsets, runtime))?;
    Ok(ids.into_pyarray(py))
}

#[pyfunction]
#[pyo3(signature = (seed, first_row, n_rows, ids, bound, threads = None))]
pub fn smallest_keys<'py>(
    py: Python<'py>,
    seed: u64,
    first_row: u64,
    n_rows: usize,
    ids: Option<PyReadonlyArray1<u64>>,
    bound: u64,
    threads: Option<std::num::NonZeroUsize>,
) -> PyResult<(Vector<'py, i64>, Vector<'py, u64>)> {
    let ids = match &ids {
        Some(ids) => core::Ids::Given(ids.as_slice()?),
        None => core::Ids::Positions { first_row, n_rows },
    };
    let found = detached(py, threads, |runtime| {
        core::smallest_keys(seed, ids, bound, runtime)
    })?;
    let rows = PyArray1::from_iter(py, found.iter().map(|&(row, _)| row as i64));
    Ok((
        rows,
        PyArray1::from_iter(py, found.iter().map(|&(_, key)| key)),
    ))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(arrow_text_ids, module)?)?;
    module.add_class::<IdTable>()?;
    module.add_function(wrap_pyfunction!(first_repeat, module)?)?;
    module.add_function(wrap_pyfunction!(join_ids, module)?)?;
    module.add_function(wrap_pyfunction!(respell_ids, module)?)?;
    module.add_function(wrap_pyfunction!(smallest_keys, module)?)?;
    module.add_function(wrap_pyfunction!(text_ids, module)?)?;
    Ok(())
}
