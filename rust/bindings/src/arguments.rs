//! The tuples of `partialcp._native`, borrowed as the core's types.
//!
//! The Python layer has made every array aligned and native-endian, and every vector contiguous.

use numpy::{Element, PyReadonlyArray1 as Vector, PyReadonlyArray2 as Table};
use partialcp_core::{Batch, Draws, Groups, Matrix, Real, Rule, Score, Scoring, Sets, Weights};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::raise;

#[derive(FromPyObject)]
pub enum Values<'py> {
    SingleTable(Table<'py, f32>),
    DoubleTable(Table<'py, f64>),
    SingleColumns(Vec<Vector<'py, f32>>),
    DoubleColumns(Vec<Vector<'py, f64>>),
}

/// A matrix of either float type.
pub enum Floats<'a> {
    Single(Matrix<'a, f32>),
    Double(Matrix<'a, f64>),
}

impl Values<'_> {
    pub fn borrow(&self) -> PyResult<Floats<'_>> {
        fn columns<'a, T: Real + Element>(vectors: &'a [Vector<T>]) -> PyResult<Matrix<'a, T>> {
            Matrix::from_columns(vectors.iter().map(Vector::as_array).collect()).map_err(raise)
        }
        Ok(match self {
            Self::SingleTable(table) => Floats::Single(Matrix::new(table.as_array())),
            Self::DoubleTable(table) => Floats::Double(Matrix::new(table.as_array())),
            Self::SingleColumns(vectors) => Floats::Single(columns(vectors)?),
            Self::DoubleColumns(vectors) => Floats::Double(columns(vectors)?),
        })
    }
}

#[derive(FromPyObject)]
pub enum SetsArgument<'py> {
    /// Bytes, not `bool`: NumPy lets a bool array hold any byte, and Rust does not.
    Mask(Table<'py, u8>),
    Ragged(Vector<'py, i32>, Option<Vector<'py, i64>>, usize),
    WideLabels(Vector<'py, i64>, Option<Vector<'py, i64>>, usize),
}

impl SetsArgument<'_> {
    pub fn borrow(&self) -> PyResult<Sets<'_>> {
        Ok(match self {
            Self::Mask(mask) => Sets::Mask(Matrix::new(mask.as_array())),
            &Self::Ragged(ref labels, None, n_classes) => Sets::Single {
                labels: labels.as_slice()?,
                n_classes,
            },
            Self::WideLabels(_, Some(_), _) => {
                return Err(PyValueError::new_err("indices must be int32"));
            }
            &Self::WideLabels(ref labels, None, n_classes) => Sets::SingleWide {
                labels: labels.as_slice()?,
                n_classes,
            },
            &Self::Ragged(ref indices, Some(ref offsets), n_classes) => Sets::Ragged {
                indices: indices.as_slice()?,
                offsets: offsets.as_slice()?,
                n_classes,
            },
        })
    }
}

#[derive(FromPyObject)]
enum WeightsArgument<'py> {
    Dense(Table<'py, f64>),
    Sparse(Vector<'py, f64>, Vector<'py, i32>, Vector<'py, i64>, usize),
}

impl WeightsArgument<'_> {
    fn borrow(&self) -> PyResult<Weights<'_>> {
        Ok(match self {
            Self::Dense(table) => Weights::Dense(Matrix::new(table.as_array())),
            Self::Sparse(values, indices, offsets, n_classes) => Weights::Sparse {
                values: values.as_slice()?,
                indices: indices.as_slice()?,
                offsets: offsets.as_slice()?,
                n_classes: *n_classes,
            },
        })
    }
}

#[derive(FromPyObject)]
struct DrawsArgument<'py> {
    seed: u64,
    predicting: bool,
    first_row: u64,
    ids: Option<Vector<'py, u64>>,
    given: Option<Vector<'py, f64>>,
}

impl DrawsArgument<'_> {
    fn borrow(&self) -> PyResult<Draws<'_>> {
        let (stream, first_row) = (Draws::stream(self.seed, self.predicting), self.first_row);
        Ok(match (&self.given, &self.ids) {
            (Some(given), _) => Draws::Given(given.as_slice()?),
            (None, Some(ids)) => {
                let ids = ids.as_slice()?;
                Draws::ById { stream, ids }
            }
            (None, None) => Draws::ByPosition { stream, first_row },
        })
    }
}

/// `_native.Rows`.
#[derive(FromPyObject)]
pub struct Rows<'py>(
    pub Values<'py>,
    Option<SetsArgument<'py>>,
    Option<WeightsArgument<'py>>,
    Option<(Vector<'py, u32>, usize)>,
    Option<DrawsArgument<'py>>,
);

impl Rows<'_> {
    pub fn batch<'a, T: Real>(&'a self, values: Matrix<'a, T>) -> PyResult<Batch<'a, T>> {
        let Self(_, candidates, weights, groups, draws) = self;
        let candidates = candidates.as_ref().map(SetsArgument::borrow).transpose()?;
        let mut batch = Batch::new(values, candidates);
        if let Some(weights) = weights {
            batch.weights = weights.borrow()?;
        }
        if let &Some((ref codes, count)) = groups {
            let codes = codes.as_slice()?;
            batch.groups = Some(Groups { codes, count });
        }
        if let Some(draws) = draws {
            batch.draws = draws.borrow()?;
        }
        Ok(batch)
    }
}

/// Evaluates `$body` with `$batch` bound to the rows, whichever their float type.
macro_rules! with_batch {
    ($rows:expr, $batch:ident => $body:expr) => {
        match $rows.0.borrow()? {
            $crate::arguments::Floats::Single(values) => {
                let $batch = &$rows.batch(values)?;
                $body
            }
            $crate::arguments::Floats::Double(values) => {
                let $batch = &$rows.batch(values)?;
                $body
            }
        }
    };
}
pub(crate) use with_batch;

/// `_native.Scoring`.
pub fn scoring(argument: &Bound<PyAny>) -> PyResult<Scoring> {
    let (name, penalty, free_ranks, logits, full_check, sum_tolerance): (String, _, _, _, _, _) =
        argument.extract()?;
    let score = match name.as_str() {
        "lac" => Score::Lac,
        "membership" => Score::Membership,
        "precomputed" => Score::Precomputed,
        "aps" => Score::Aps,
        "raps" => Score::Raps {
            penalty,
            free_ranks,
        },
        "saps" => Score::Saps { penalty },
        "margin" => Score::Margin,
        _ => return Err(PyValueError::new_err(format!("no score {name:?}"))),
    };
    Ok(Scoring {
        score,
        logits,
        full_check,
        sum_tolerance,
    })
}

/// `_native.Rule`.
pub fn rule(argument: &Bound<PyAny>) -> PyResult<Rule> {
    let (name, mu, levels): (String, _, _) = argument.extract()?;
    Ok(match name.as_str() {
        "max" => Rule::Max,
        "min" => Rule::Min,
        "mean" => Rule::Mean,
        "mix" => Rule::Mix(mu),
        "all" => Rule::All,
        "weighted" => Rule::Weighted,
        "per_class" => Rule::PerClass(levels),
        _ => return Err(PyValueError::new_err(format!("no rule {name:?}"))),
    })
}
