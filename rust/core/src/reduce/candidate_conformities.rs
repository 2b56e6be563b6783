//! Every candidate's conformity, for callers that need more than a quantile of them.

use super::conformities::Scorer;
use crate::error::{Result, ensure};
use crate::input::{AnyBatch, with_batch};
use crate::read::{Reader, Scoring};
use crate::runtime::Runtime;

/// The conformity of every candidate, row by row and in the order of the classes.
pub fn candidate_conformities(
    batch: &AnyBatch,
    scoring: Scoring,
    runtime: &Runtime,
) -> Result<Vec<f64>> {
    with_batch!(batch, |batch| {
        batch.check_shapes()?;
        ensure(batch.candidates.is_some(), "candidates are needed")?;
        let kernels = runtime.kernels;
        let parts = runtime.map(
            runtime.row_tasks(batch.n_rows(), batch.row_cost()),
            || {
                (
                    Reader::new(batch, scoring, kernels),
                    Scorer::new(scoring, kernels, Vec::new()),
                )
            },
            |(reader, scorer), rows| {
                reader.read(rows, scorer)?;
                Ok(std::mem::take(&mut scorer.receiver))
            },
        )?;
        Ok(parts.concat())
    })
}
