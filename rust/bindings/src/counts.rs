//! The counts behind an evaluation.

use std::num::NonZeroUsize;

use numpy::{PyArray1, PyReadonlyArray1 as Vector};
use partialcp_core::{self as core, CLASS_COUNTS, Evidence, Labels, ROW_COUNTS};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::arguments::{GroupsArgument, SetsArgument, WeightsArgument};
use crate::call::detached;

#[derive(FromPyObject)]
pub enum LabelsArgument<'py> {
    Narrow(Vector<'py, i32>),
    Wide(Vector<'py, i64>),
}

#[pyfunction]
#[pyo3(signature = (sets, *, full = false, labels = None, candidates = None, allow_empty = false, votes = None, groups = None, threads = None))]
#[allow(clippy::too_many_arguments)]
pub fn count_sets<'py>(
    py: Python<'py>,
    sets: SetsArgument,
    full: bool,
    labels: Option<LabelsArgument>,
    candidates: Option<SetsArgument>,
    allow_empty: bool,
    votes: Option<WeightsArgument>,
    groups: Option<GroupsArgument>,
    threads: Option<NonZeroUsize>,
) -> PyResult<Bound<'py, PyDict>> {
    let evidence = Evidence {
        labels: match &labels {
            Some(LabelsArgument::Narrow(labels)) => Some(Labels::Narrow(labels.as_slice()?)),
            Some(LabelsArgument::Wide(labels)) => Some(Labels::Wide(labels.as_slice()?)),
            None => None,
        },
        candidates: candidates.as_ref().map(SetsArgument::borrow).transpose()?,
        allow_empty,
        votes: votes
            .as_ref()
            .map(WeightsArgument::borrow)
            .transpose()?
            .unwrap_or_default(),
        groups: groups.as_ref().map(GroupsArgument::borrow).transpose()?,
    };
    let sets = sets.borrow()?;
    let ledger = detached(py, threads, |runtime| match full {
        true => core::count_full_sets(&sets, &evidence, runtime),
        false => core::count_sets(&sets, &evidence, runtime),
    })?;
    let overall = std::array::from_fn(|field| ledger.by_size.iter().map(|row| row[field]).sum());
    [
        ("overall", columns(py, ROW_COUNTS, &[overall])?),
        ("by_group", columns(py, ROW_COUNTS, &ledger.by_group)?),
        ("by_size", columns(py, ROW_COUNTS, &ledger.by_size)?),
        ("by_class", columns(py, CLASS_COUNTS, &ledger.by_class)?),
    ]
    .into_py_dict(py)
}

pub fn columns<'py, const N: usize>(
    py: Python<'py>,
    names: [&str; N],
    rows: &[[u64; N]],
) -> PyResult<Bound<'py, PyDict>> {
    let column = |field: usize| PyArray1::from_iter(py, rows.iter().map(|row| row[field] as i64));
    names.into_iter().zip((0..N).map(column)).into_py_dict(py)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(count_sets, module)?)?;
    Ok(())
}
