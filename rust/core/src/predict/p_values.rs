//! Conformal p-values.

use super::parts::{fill, take_front};
use crate::error::{Result, ensure};
use crate::input::Batch;
use crate::kernels::{Kernels, Real};
use crate::read::{Block, Listed, Scoring, Visitor};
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
    let new_ranker = || Ranker {
        score: scoring.score,
        kernels,
        references,
        out: &mut [],
    };
    fill(batch, scoring, p_values, runtime, new_ranker, |ranker| {
        &mut ranker.out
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
                *cell = p_value(reference, *cell);
            }
        }
        Ok(())
    }

    fn visit_listed(&mut self, block: Listed) -> Result<()> {
        let out = take_front(&mut self.out, block.rows.len() * block.width);
        for (index, (row, listed)) in out
            .chunks_mut(block.width)
            .zip(block.listing.rows())
            .enumerate()
        {
            let reference = self.references[block.group(index)];
            row.fill(p_value(reference, f64::NEG_INFINITY));
            for label in listed {
                row[label.class as usize] = p_value(reference, label.fit);
            }
        }
        Ok(())
    }
}

fn p_value(reference: &[f64], fit: f64) -> f64 {
    let no_better = reference.partition_point(|&other| other <= fit);
    (no_better + 1) as f64 / (reference.len() + 1) as f64
}
