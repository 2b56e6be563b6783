//! Ids, the join, counted votes and the annotators' model.

use std::num::NonZeroUsize;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1 as Vector, PyReadwriteArray1};
use partialcp_core::{self as core, IdColumn, IdList, VoteCells, VoteRows, VoteValues};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arguments::{Floats, Values as Outputs};
use crate::call::{detached, raise};

type Array<'py, T> = Bound<'py, PyArray1<T>>;
type Object<'py> = Bound<'py, PyAny>;

#[derive(FromPyObject)]
enum Ids<'py> {
    Integers(Vector<'py, i64>),
    Texts {
        data: Vector<'py, u8>,
        offsets: Vector<'py, i64>,
    },
}

/// An array of integers, or the bytes and offsets of texts.
fn id_list(py: Python, ids: IdList) -> PyResult<Object> {
    match ids {
        IdList::Integers(ids) => ids.into_pyarray(py).into_bound_py_any(py),
        IdList::Texts(data, offsets) => {
            (data.into_pyarray(py), offsets.into_pyarray(py)).into_bound_py_any(py)
        }
    }
}

#[pyclass(subclass, module = "partialcp._core")]
#[derive(Default)]
struct IdTable(core::IdTable);

impl IdTable {
    /// NumPy asks for huge pages, which are quicker to fill.
    fn filled<'py, T: Send>(
        &mut self,
        py: Python<'py>,
        fill: impl FnOnce(&mut core::IdTable, &mut [i32], &core::Runtime) -> core::Result<T> + Send,
    ) -> PyResult<(Array<'py, i32>, T)> {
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

    fn add_buffers(&mut self, py: Python, ids: Ids) -> PyResult<()> {
        let ids = match &ids {
            Ids::Integers(ids) => IdColumn::Integers(ids.as_slice()?),
            Ids::Texts { data, offsets } => IdColumn::Texts {
                bytes: data.as_slice()?,
                offsets: offsets.as_slice()?,
            },
        };
        detached(py, None, |runtime| self.0.add(ids, runtime))
    }

    fn first_rows<'py>(&mut self, py: Python<'py>) -> PyResult<Array<'py, i32>> {
        Ok(self.filled(py, core::IdTable::first_rows)?.0)
    }

    /// Moves the rows of `later` here, and leaves it empty.
    fn append(&mut self, py: Python, later: &mut Self) -> PyResult<()> {
        let later = std::mem::take(&mut later.0);
        detached(py, None, |runtime| self.0.append(later, runtime))
    }

    fn number<'py>(
        &mut self,
        py: Python<'py>,
        start: usize,
    ) -> PyResult<(Array<'py, i32>, Array<'py, i32>)> {
        let (numbers, firsts) =
            self.filled(py, |table, out, runtime| table.number(start, out, runtime))?;
        Ok((numbers, firsts.into_pyarray(py)))
    }

    fn take_buffers<'py>(&self, py: Python<'py>, rows: Vector<i32>) -> PyResult<Object<'py>> {
        let rows = rows.as_slice()?;
        id_list(py, detached(py, None, |_| self.0.take(rows))?)
    }
}

#[pyfunction]
fn match_rows<'py>(
    py: Python<'py>,
    firsts: Vector<i32>,
    mut taken: PyReadwriteArray1<u8>,
    first_row: i64,
) -> PyResult<Object<'py>> {
    let (firsts, taken) = (firsts.as_slice()?, taken.as_slice_mut()?);
    let found = py.detach(|| core::match_rows(firsts, taken, first_row));
    let (rows, items) = (found.rows.into_pyarray(py), found.items.into_pyarray(py));
    (rows, items, found.unmatched.into_pyarray(py), found.repeat).into_bound_py_any(py)
}

#[pyfunction]
fn first_repeat(firsts: Vector<i32>) -> PyResult<Option<usize>> {
    Ok(core::first_repeat(firsts.as_slice()?))
}

#[pyfunction]
fn respell_ids<'py>(
    py: Python<'py>,
    data: Vector<u8>,
    offsets: Vector<i64>,
    trim: bool,
) -> PyResult<Option<(Array<'py, u8>, Array<'py, i64>)>> {
    let (data, offsets) = (data.as_slice()?, offsets.as_slice()?);
    let respelt = detached(py, None, |_| core::respell_ids(data, offsets, trim))?;
    Ok(respelt.map(|(data, offsets)| (data.into_pyarray(py), offsets.into_pyarray(py))))
}

#[derive(FromPyObject)]
enum Values<'py> {
    Whole(Vector<'py, i32>),
    Shares(Vector<'py, f64>),
}

#[derive(FromPyObject)]
struct Cells<'py> {
    values: Values<'py>,
    indices: Vector<'py, i32>,
    offsets: Vector<'py, i64>,
    n_classes: usize,
    annotators: Option<Vector<'py, i32>>,
}

fn optional<'a, T: numpy::Element>(vector: &'a Option<Vector<T>>) -> PyResult<Option<&'a [T]>> {
    Ok(vector.as_ref().map(Vector::as_slice).transpose()?)
}

impl Cells<'_> {
    fn borrow(&self) -> PyResult<VoteRows<'_>> {
        Ok(VoteRows {
            values: match &self.values {
                Values::Whole(counts) => VoteValues::Whole(counts.as_slice()?),
                Values::Shares(shares) => VoteValues::Shares(shares.as_slice()?),
            },
            labels: self.indices.as_slice()?,
            annotators: optional(&self.annotators)?,
            offsets: self.offsets.as_slice()?,
            n_classes: self.n_classes,
        })
    }
}

/// The fields of Python's `Cells`, in order.
fn fields(py: Python, cells: VoteCells, n_classes: usize) -> PyResult<Object> {
    let values = match cells.shares.is_empty() {
        true => cells.counts.into_pyarray(py).into_any(),
        false => cells.shares.into_pyarray(py).into_any(),
    };
    let (labels, offsets) = (
        cells.labels.into_pyarray(py),
        cells.offsets.into_pyarray(py),
    );
    let annotators = (!cells.annotators.is_empty()).then(|| cells.annotators.into_pyarray(py));
    (values, labels, offsets, n_classes, annotators).into_bound_py_any(py)
}

#[derive(FromPyObject)]
struct Answers<'py> {
    items: Vector<'py, i32>,
    labels: Vector<'py, i32>,
    offsets: Option<Vector<'py, i64>>,
    annotators: Option<Vector<'py, i32>>,
    weights: Option<Vector<'py, f64>>,
}

impl Answers<'_> {
    fn borrow(&self) -> PyResult<core::Answers<'_>> {
        Ok(core::Answers {
            items: self.items.as_slice()?,
            labels: self.labels.as_slice()?,
            offsets: optional(&self.offsets)?,
            annotators: optional(&self.annotators)?,
            weights: optional(&self.weights)?,
        })
    }
}

#[pyfunction]
fn tally_votes<'py>(
    py: Python<'py>,
    batches: Vec<Answers>,
    n_items: usize,
    n_classes: usize,
    nameless: Option<i32>,
) -> PyResult<Object<'py>> {
    let batches: Vec<_> = batches
        .iter()
        .map(Answers::borrow)
        .collect::<PyResult<_>>()?;
    let cells = detached(py, None, |runtime| {
        core::tally_votes(&batches, n_items, n_classes, nameless, runtime)
    })?;
    fields(py, cells, n_classes)
}

#[pyfunction]
fn take_votes<'py>(py: Python<'py>, votes: Cells, items: Vector<i32>) -> PyResult<Object<'py>> {
    let (votes, items) = (votes.borrow()?, items.as_slice()?);
    let cells = detached(py, None, |runtime| core::take_votes(&votes, items, runtime))?;
    fields(py, cells, votes.n_classes)
}

#[pyfunction]
fn relabel_votes<'py>(
    py: Python<'py>,
    votes: Cells,
    targets: Vector<i32>,
    offsets: Vector<i64>,
    n_classes: usize,
) -> PyResult<Object<'py>> {
    let (votes, targets, offsets) = (votes.borrow()?, targets.as_slice()?, offsets.as_slice()?);
    let cells = detached(py, None, |runtime| {
        core::relabel_votes(&votes, targets, offsets, runtime)
    })?;
    fields(py, cells, n_classes)
}

#[pyfunction]
fn majority_labels<'py>(
    py: Python<'py>,
    votes: Cells,
    threads: Option<NonZeroUsize>,
) -> PyResult<Object<'py>> {
    let votes = votes.borrow()?;
    let cells = detached(py, threads, |runtime| {
        core::majority_labels(&votes, runtime)
    })?;
    fields(py, cells, votes.n_classes)
}

fn borrow_prior<'a>(prior: &'a Option<Outputs>, logits: bool) -> PyResult<Option<core::Prior<'a>>> {
    let Some(prior) = prior else { return Ok(None) };
    let values = match prior.borrow()? {
        Floats::Single(values) => values.map(f64::from),
        Floats::Double(values) => values,
    };
    Ok(Some(core::Prior { values, logits }))
}

#[pyclass(frozen, module = "partialcp._core")]
struct AnnotatorModel(core::AnnotatorModel);

#[pymethods]
impl AnnotatorModel {
    #[new]
    fn from_bytes(data: &[u8]) -> PyResult<Self> {
        core::AnnotatorModel::from_bytes(data)
            .map(Self)
            .map_err(raise)
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (self.to_bytes(),)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    #[staticmethod]
    fn fit(
        py: Python,
        votes: Cells,
        prior: Option<Outputs>,
        logits: bool,
        rounds: usize,
        threads: Option<NonZeroUsize>,
    ) -> PyResult<Self> {
        let (votes, prior) = (votes.borrow()?, borrow_prior(&prior, logits)?);
        detached(py, threads, |runtime| {
            core::AnnotatorModel::fit(&votes, prior.as_ref(), rounds, runtime).map(Self)
        })
    }

    #[getter]
    fn power(&self) -> f64 {
        self.0.power()
    }

    fn consensus<'py>(
        &self,
        py: Python<'py>,
        votes: Cells,
        threads: Option<NonZeroUsize>,
    ) -> PyResult<Object<'py>> {
        let votes = votes.borrow()?;
        let cells = detached(py, threads, |runtime| self.0.consensus(&votes, runtime))?;
        fields(py, cells, votes.n_classes)
    }

    fn best<'py>(
        &self,
        py: Python<'py>,
        votes: Cells,
        prior: Option<Outputs>,
        logits: bool,
        threads: Option<NonZeroUsize>,
    ) -> PyResult<(Array<'py, i32>, Array<'py, f64>)> {
        let (votes, prior) = (votes.borrow()?, borrow_prior(&prior, logits)?);
        let (mut labels, mut doubts) = (vec![0; votes.n_rows()], vec![0.0; votes.n_rows()]);
        detached(py, threads, |runtime| {
            self.0
                .best(&votes, prior.as_ref(), &mut labels, &mut doubts, runtime)
        })?;
        Ok((labels.into_pyarray(py), doubts.into_pyarray(py)))
    }

    /// Each annotator's answers, how many of them could be compared, and how many are right.
    fn agreements<'py>(
        &self,
        py: Python<'py>,
        votes: Cells,
        n_annotators: usize,
    ) -> PyResult<[Array<'py, f64>; 3]> {
        let votes = votes.borrow()?;
        let found = detached(py, None, |runtime| {
            self.0.agreements(&votes, n_annotators, runtime)
        })?;
        let column =
            |of: fn(&core::Agreement) -> f64| PyArray1::from_iter(py, found.iter().map(of));
        Ok([
            column(|it| it.answers),
            column(|it| it.compared),
            column(|it| it.right),
        ])
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<AnnotatorModel>()?;
    module.add_class::<IdTable>()?;
    module.add_function(wrap_pyfunction!(first_repeat, module)?)?;
    module.add_function(wrap_pyfunction!(respell_ids, module)?)?;
    module.add_function(wrap_pyfunction!(majority_labels, module)?)?;
    module.add_function(wrap_pyfunction!(match_rows, module)?)?;
    module.add_function(wrap_pyfunction!(relabel_votes, module)?)?;
    module.add_function(wrap_pyfunction!(take_votes, module)?)?;
    module.add_function(wrap_pyfunction!(tally_votes, module)?)
}
