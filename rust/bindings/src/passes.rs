//! Calibration passes and their mergeable results.

use std::num::NonZeroUsize;

use numpy::{IntoPyArray, PyArray1, PyArray2, ndarray::Array2};
use partialcp_core::{self as core, Memory, Rule, Scoring, Target};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{self, Rows};
use crate::call::{detached, raise};

fn targets(pairs: Vec<(usize, u128)>) -> Vec<Target> {
    let target = |(stratum, weight)| Target { stratum, weight };
    pairs.into_iter().map(target).collect()
}

#[pyclass(module = "partialcp._core", frozen)]
pub struct Plan(core::Plan);

#[pymethods]
impl Plan {
    #[new]
    fn new(encoded: &[u8]) -> PyResult<Self> {
        core::Plan::from_bytes(encoded).map(Self).map_err(raise)
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (self.0.to_bytes(),)
    }

    #[staticmethod]
    fn first(memory: &str, expected_strata: usize) -> PyResult<Self> {
        let memory = match memory {
            "everything" => Memory::Everything,
            "array" => Memory::Array,
            "stream" => Memory::Stream,
            "cluster" => Memory::Cluster,
            _ => return Err(PyValueError::new_err(format!("no memory {memory:?}"))),
        };
        Ok(Self(core::Plan::first(memory, expected_strata)))
    }

    #[staticmethod]
    fn counting_infinite(n_strata: usize) -> Self {
        Self(core::Plan::counting_infinite(n_strata))
    }

    fn cramped(&self, values: usize, bits: u32) -> Self {
        Self(self.0.clone().cramped(values, bits))
    }
}

#[pyclass(module = "partialcp._core")]
pub struct Summary(core::Summary);

#[pymethods]
impl Summary {
    #[new]
    fn new(encoded: &[u8]) -> PyResult<Self> {
        core::Summary::from_bytes(encoded).map(Self).map_err(raise)
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (self.0.to_bytes(),)
    }

    fn merge(&mut self, py: Python, other: &Self, groups: Option<Vec<u32>>) -> PyResult<()> {
        py.detach(|| self.0.merge(&other.0, groups.as_deref()))
            .map_err(raise)
    }

    fn rows(&self) -> &[u64] {
        self.0.rows()
    }

    fn counts(&self) -> Vec<(u64, u128)> {
        self.0.counts().map(|c| (c.values, c.weight)).collect()
    }

    fn finite_weights(&self) -> Vec<u128> {
        self.0.finite_weights().collect()
    }

    fn squared_weights<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let whole = |sum: &core::Squares| sum.high.into_pyobject(py)?.lshift(64)?.add(sum.low);
        self.0.squares().iter().map(whole).collect()
    }

    fn sorted_conformities<'py>(
        &self,
        py: Python<'py>,
        stratum: usize,
    ) -> Bound<'py, PyArray1<f64>> {
        py.detach(|| self.0.sorted_conformities(stratum))
            .into_pyarray(py)
    }

    fn anticipate(&mut self, py: Python, targets: Vec<(usize, u128)>) -> PyResult<()> {
        py.detach(|| self.0.anticipate(&self::targets(targets)))
            .map_err(raise)
    }

    fn bracket(&mut self, py: Python, targets: Vec<(usize, u128)>) -> PyResult<Plan> {
        py.detach(|| self.0.bracket(&self::targets(targets)))
            .map(Plan)
            .map_err(raise)
    }
}

#[pyclass(module = "partialcp._core")]
pub struct Search(core::Search);

#[pymethods]
impl Search {
    #[new]
    fn new(summary: &Summary, targets: Vec<(usize, u128)>) -> PyResult<Self> {
        core::Search::new(&summary.0, self::targets(targets))
            .map(Self)
            .map_err(raise)
    }

    fn advance(&mut self, py: Python, summary: &mut Summary) -> PyResult<Option<Plan>> {
        let plan = py.detach(|| self.0.advance(&mut summary.0));
        Ok(plan.map_err(raise)?.map(Plan))
    }

    fn answers(&self) -> PyResult<Vec<f64>> {
        let unfinished = || PyValueError::new_err("the search needs another pass");
        self.0.answers().ok_or_else(unfinished)
    }
}

#[pyfunction]
pub fn scan(
    py: Python,
    rows: Rows,
    #[pyo3(from_py_with = arguments::scoring)] scoring: Scoring,
    #[pyo3(from_py_with = crate::rule::rule)] rule: Rule,
    plan: &Plan,
    sample: bool,
    threads: Option<NonZeroUsize>,
) -> PyResult<Summary> {
    let batch = &rows.borrow()?;
    detached(py, threads, |runtime| match sample {
        true => core::sample(batch, scoring, &rule, &plan.0, runtime),
        false => core::scan(batch, scoring, &rule, &plan.0, runtime),
    })
    .map(Summary)
}

#[pyfunction]
pub fn weight_units(max_weight: f64) -> PyResult<u64> {
    Ok(core::MaxWeight::new(max_weight).map_err(raise)?.units())
}

#[pyfunction]
pub fn candidate_conformities<'py>(
    py: Python<'py>,
    rows: Rows,
    #[pyo3(from_py_with = arguments::scoring)] scoring: Scoring,
    threads: Option<NonZeroUsize>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let batch = &rows.borrow()?;
    let conformities = detached(py, threads, |runtime| {
        core::candidate_conformities(batch, scoring, runtime)
    })?;
    Ok(conformities.into_pyarray(py))
}

type Triples<'py> = Bound<'py, PyArray2<f64>>;

#[pyclass(module = "partialcp._core")]
pub struct DebiasedSums(core::DebiasedSums);

#[pymethods]
impl DebiasedSums {
    #[new]
    fn new(encoded: &[u8]) -> PyResult<Self> {
        core::DebiasedSums::from_bytes(encoded)
            .map(Self)
            .map_err(raise)
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (self.0.to_bytes(),)
    }

    fn merge(&mut self, other: &Self, groups: Option<Vec<u32>>) -> PyResult<()> {
        self.0.merge(&other.0, groups.as_deref()).map_err(raise)
    }

    fn by_group<'py>(&self, py: Python<'py>) -> Vec<(Triples<'py>, Triples<'py>)> {
        let table = |triples| Array2::from(triples).into_pyarray(py);
        let tables = |sums: core::CutSums| (table(sums.at_thresholds), table(sums.sizes));
        self.0.by_group().map(tables).collect()
    }
}

#[pyfunction]
pub fn debiased_sums(
    py: Python,
    rows: Rows,
    #[pyo3(from_py_with = arguments::scoring)] scoring: Scoring,
    min_conformities: Vec<f64>,
    threads: Option<NonZeroUsize>,
) -> PyResult<DebiasedSums> {
    let batch = &rows.borrow()?;
    detached(py, threads, |runtime| {
        core::debiased_sums(batch, scoring, &min_conformities, runtime)
    })
    .map(DebiasedSums)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<DebiasedSums>()?;
    module.add_class::<Plan>()?;
    module.add_class::<Search>()?;
    module.add_class::<Summary>()?;
    module.add_function(wrap_pyfunction!(candidate_conformities, module)?)?;
    module.add_function(wrap_pyfunction!(debiased_sums, module)?)?;
    module.add_function(wrap_pyfunction!(scan, module)?)?;
    module.add_function(wrap_pyfunction!(weight_units, module)?)?;
    Ok(())
}
