//! Conformal p-values.

use super::parts::{fill, take_front};
use crate::error::{Result, ensure};
use crate::input::Batch;
use crate::kernels::{Kernels, Real};
use crate::read::{Block, Scoring, Visitor};
use crate::runtime::Runtime;
use crate::score::Score;

/// Writes each label's conformal p-value, given each group's calibration fits in rising order.
pub fn p_values<T: Real>(
    batch: &Batch<T>,
    scoring: Scoring,
    references: &[&[f64]],
    p_values: &mut [f64],
    runtime: &Runtime,
) -> Result<()> {
    let complete = references.len() == batch.n_groups();
    ensure(complete, "the kept values do not match the groups")?;
    let kernels = runtime.kernels;
    fill(batch, scoring, p_values, runtime, |out| Ranker {
        score: scoring.score,
        kernels,
        references,
        out,
    })
}

struct Ranker<'a> {
    score: Score,
    kernels: Kernels,
    references: &'a [&'a [f64]],
    out: &'a mut [f64],
}

impl Visitor for Ranker<'_> {
    fn visit<T: Real>(&mut self, block: Block<T>) -> Result<()> {
        let out = take_front(&mut self.out, block.values.len());
        block.fit_all(self.score, self.kernels, out);
        for (index, row) in out.chunks_mut(block.width).enumerate() {
            let reference = self.references[block.group(index)];
            for cell in row {
                let no_better = reference.partition_point(|fit| fit <= cell);
                *cell = (no_better + 1) as f64 / (reference.len() + 1) as f64;
            }
        }
        Ok(())
    }
}
