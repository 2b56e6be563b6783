//! Counted votes and the annotators' model.

use std::num::NonZeroUsize;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1 as Vector, PyReadwriteArray1};
use partialcp_core::{self as core, CountedItems, VoteCells, VoteRows, VoteValues};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arguments::{Floats, Values as Outputs};
use crate::call::{detached, raise};
use crate::ids::{IdTable, Ids, id_list};

type Array<'py, T> = Bound<'py, PyArray1<T>>;
type Object<'py> = Bound<'py, PyAny>;

#[derive(FromPyObject)]
enum Values<'py> {
    Whole(Vector<'py, i32>),
    Shares(Vector<'py, f64>),
}

#[derive(FromPyObject)]
struct VoteMatrix<'py> {
    values: Values<'py>,
    indices: Vector<'py, i32>,
    offsets: Vector<'py, i64>,
    n_classes: usize,
    annotators: Option<Vector<'py, i32>>,
}

fn optional<'a, T: numpy::Element>(vector: &'a Option<Vector<T>>) -> PyResult<Option<&'a [T]>> {
    Ok(vector.as_ref().map(Vector::as_slice).transpose()?)
}

impl VoteMatrix<'_> {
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

/// The fields of Python's `VoteMatrix`, in order.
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
    items: Option<Vector<'py, i32>>,
    labels: Vector<'py, i32>,
    offsets: Option<Vector<'py, i64>>,
    annotators: Option<Vector<'py, i32>>,
    weights: Option<Vector<'py, f64>>,
}

impl Answers<'_> {
    fn borrow(&self) -> PyResult<core::Answers<'_>> {
        Ok(core::Answers {
            items: optional(&self.items)?.unwrap_or_default(),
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

/// Returns the votes; and each item's row among the predictions, with their number.
///
/// If there are over `most_predictions`, or that join is not plain, it returns in place of those
/// the items' ids, and the ids that it took from `predictions`. It leaves `ids` empty.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn count_votes<'py>(
    py: Python<'py>,
    ids: &mut IdTable,
    batches: Vec<(usize, Answers)>,
    n_classes: usize,
    nameless: Option<i32>,
    lists_are_votes: bool,
    predictions: &Object<'py>,
    most_predictions: usize,
) -> PyResult<Object<'py>> {
    let mut predicted = core::IdTable::default();
    for part in predictions.try_iter()? {
        let part: Ids = part?.extract()?;
        let part = part.borrow()?;
        detached(py, None, |runtime| predicted.add(part, runtime))?;
        if predicted.n_rows() > most_predictions {
            break;
        }
    }
    let n_predictions = predicted.n_rows();
    let batches = batches
        .iter()
        .map(|(row, batch)| Ok((*row, batch.borrow()?)));
    let ballots = core::Ballots {
        ids: std::mem::take(&mut ids.0),
        batches: batches.collect::<PyResult<_>>()?,
        n_classes,
        nameless,
        lists_are_votes,
    };
    // NumPy asks for huge pages, which are quicker to fill.
    let numbers = PyArray1::<i32>::zeros(py, n_predictions + ballots.ids.n_rows(), false);
    let mut numbers: PyReadwriteArray1<i32> = numbers.extract()?;
    let numbers = numbers.as_slice_mut()?;
    let are_all = n_predictions <= most_predictions;
    let (cells, items) = detached(py, None, |runtime| {
        core::count_votes(ballots, predicted, are_all, numbers, runtime)
    })?;
    let votes = fields(py, cells, n_classes)?;
    match items {
        CountedItems::Joined(rows) => {
            (votes, (rows.into_pyarray(py), n_predictions), py.None()).into_bound_py_any(py)
        }
        CountedItems::Named { items, predictions } => {
            let ids = (id_list(py, items)?, id_list(py, predictions)?);
            (votes, py.None(), ids).into_bound_py_any(py)
        }
    }
}

#[pyfunction]
fn take_votes<'py>(
    py: Python<'py>,
    votes: VoteMatrix,
    items: Vector<i32>,
) -> PyResult<Object<'py>> {
    let (votes, items) = (votes.borrow()?, items.as_slice()?);
    let cells = detached(py, None, |runtime| core::take_votes(&votes, items, runtime))?;
    fields(py, cells, votes.n_classes)
}

#[pyfunction]
fn relabel_votes<'py>(
    py: Python<'py>,
    votes: VoteMatrix,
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
    votes: VoteMatrix,
    threads: Option<NonZeroUsize>,
) -> PyResult<Object<'py>> {
    let votes = votes.borrow()?;
    let cells = detached(py, threads, |runtime| {
        core::majority_labels(&votes, runtime)
    })?;
    fields(py, cells, votes.n_classes)
}

#[pyfunction]
fn most_voted<'py>(
    py: Python<'py>,
    votes: VoteMatrix,
    preferred: Vector<i32>,
    threads: Option<NonZeroUsize>,
) -> PyResult<(Array<'py, i32>, Array<'py, f64>)> {
    let (votes, preferred) = (votes.borrow()?, preferred.as_slice()?);
    let (labels, n_votes) = detached(py, threads, |runtime| {
        core::most_voted(&votes, preferred, runtime)
    })?;
    Ok((labels.into_pyarray(py), n_votes.into_pyarray(py)))
}

/// Returns the fields of Python's `Coincidences`.
#[pyfunction]
fn count_coincidences<'py>(py: Python<'py>, votes: VoteMatrix) -> PyResult<(Array<'py, f64>, f64)> {
    let votes = votes.borrow()?;
    let found = py
        .detach(|| core::count_coincidences(&votes))
        .map_err(raise)?;
    Ok((found.by_label.into_pyarray(py), found.disagreeing))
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
        votes: VoteMatrix,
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

    fn consensus<'py>(
        &self,
        py: Python<'py>,
        votes: VoteMatrix,
        threads: Option<NonZeroUsize>,
    ) -> PyResult<Object<'py>> {
        let votes = votes.borrow()?;
        let cells = detached(py, threads, |runtime| self.0.consensus(&votes, runtime))?;
        fields(py, cells, votes.n_classes)
    }

    fn best<'py>(
        &self,
        py: Python<'py>,
        votes: VoteMatrix,
        prior: Option<Outputs>,
        logits: bool,
        tempered: bool,
        threads: Option<NonZeroUsize>,
    ) -> PyResult<(Array<'py, i32>, Array<'py, f64>)> {
        let (votes, prior) = (votes.borrow()?, borrow_prior(&prior, logits)?);
        let weighing = match tempered {
            true => core::Weighing::Tempered,
            false => core::Weighing::Full,
        };
        let (labels, doubts) = detached(py, threads, |runtime| {
            self.0.best(&votes, prior.as_ref(), weighing, runtime)
        })?;
        Ok((labels.into_pyarray(py), doubts.into_pyarray(py)))
    }

    /// Each annotator's answers, how many of them could be compared, and how many are right.
    fn agreements<'py>(
        &self,
        py: Python<'py>,
        votes: VoteMatrix,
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
    module.add_function(wrap_pyfunction!(count_coincidences, module)?)?;
    module.add_function(wrap_pyfunction!(most_voted, module)?)?;
    module.add_function(wrap_pyfunction!(count_votes, module)?)?;
    module.add_function(wrap_pyfunction!(majority_labels, module)?)?;
    module.add_function(wrap_pyfunction!(relabel_votes, module)?)?;
    module.add_function(wrap_pyfunction!(take_votes, module)?)?;
    module.add_function(wrap_pyfunction!(tally_votes, module)?)
}
