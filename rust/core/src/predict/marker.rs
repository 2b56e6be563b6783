//! The general path to a block's sets.

use super::MinConformities;
use super::ranked::RankedSets;
use crate::error::Result;
use crate::kernels::{Kernels, Real, room};
use crate::read::{Block, Candidates, Checks, Domain, Scoring, SumCheck};
use crate::score::Score;

/// Decides which labels of a block are in their sets.
pub(super) struct Marker<'a> {
    score: Score,
    domain: Domain,
    sums: SumCheck,
    kernels: Kernels,
    min_conformities: MinConformities<'a>,
    allow_empty: bool,
    conformities: Vec<f64>,
    ranked: RankedSets,
}

impl<'a> Marker<'a> {
    pub fn new(
        scoring: Scoring,
        sums: SumCheck,
        min_conformities: MinConformities<'a>,
        allow_empty: bool,
        kernels: Kernels,
    ) -> Self {
        Self {
            score: scoring.score,
            domain: scoring.domain(),
            sums,
            kernels,
            min_conformities,
            allow_empty,
            conformities: Vec::new(),
            ranked: RankedSets::new(scoring.score, kernels),
        }
    }

    pub fn checks(&self) -> Checks {
        match self.min_conformities {
            MinConformities::PerGroup([_]) => Checks::EveryCell,
            _ => Checks::Nothing,
        }
    }

    pub fn mark<T: Real>(&mut self, block: Block<T>, out: &mut [u8]) -> Result<()> {
        let width = block.width;
        match self.min_conformities {
            MinConformities::PerGroup(&[min_conformity]) if self.score.is_cellwise() => {
                let place = |cell| (block.rows.start + cell / width, cell % width);
                let total = match self.mark_cells(block.values, min_conformity, out) {
                    Some(total) => total,
                    None => self.domain.check(block.values, self.kernels, place)?,
                };
                self.sums
                    .check_total(block.values, block.rows.clone(), total)?;
            }
            MinConformities::PerGroup(min_conformities) => {
                let rows = block.values.chunks(width).zip(out.chunks_mut(width));
                for (index, ((row, set), ahead)) in
                    rows.zip(block.ahead.parts(block.rows.len())).enumerate()
                {
                    let (min_conformity, u) = (
                        min_conformities[block.group(index)],
                        block.draws.at(block.rows.start + index),
                    );
                    match self.score.is_cellwise() {
                        true => _ = self.mark_cells(row, min_conformity, set),
                        false => self.ranked.mark(row, u, min_conformity, ahead, set),
                    }
                }
            }
            MinConformities::PerClass(min_conformities) => {
                let conformities = room(&mut self.conformities, out.len());
                block.fit_all(self.score, self.kernels, conformities);
                for (index, (conformities, set)) in conformities
                    .chunks(width)
                    .zip(out.chunks_mut(width))
                    .enumerate()
                {
                    let min_conformities = &min_conformities[block.group(index) * width..];
                    for ((member, conformity), min_conformity) in
                        set.iter_mut().zip(conformities).zip(min_conformities)
                    {
                        *member = u8::from(conformity >= min_conformity);
                    }
                }
            }
        }
        if let Some(candidates) = &block.candidates {
            candidates.intersect(out);
        }
        if !self.allow_empty {
            self.fill_empty_sets(&block, out);
        }
        Ok(())
    }

    /// Returns the rough total of `values`, or `None` if one is unacceptable.
    fn mark_cells<T: Real>(
        &self,
        values: &[T],
        min_conformity: f64,
        out: &mut [u8],
    ) -> Option<f64> {
        let (low, high) = match self.score {
            Score::Precomputed => (f64::NEG_INFINITY, -min_conformity),
            _ => (min_conformity, f64::INFINITY),
        };
        let window = (T::at_least(low), T::at_most(high));
        (self.kernels).mark_within(values, window, self.domain.bounds(), out)
    }

    fn fill_empty_sets<T: Real>(&self, block: &Block<T>, out: &mut [u8]) {
        let sign = if self.score == Score::Precomputed {
            -1.0
        } else {
            1.0
        };
        let better = |best: usize, cell: usize| {
            let wins = sign * block.values[cell].into() > sign * block.values[best].into();
            if wins { cell } else { best }
        };
        let mut allowed = block.candidates.as_deref().map(Candidates::rows);
        for start in (0..out.len()).step_by(block.width) {
            let cells = start..start + block.width;
            let allowed = allowed.as_mut().and_then(Iterator::next);
            if !out[cells.clone()].contains(&1) {
                let best = match allowed {
                    Some(allowed) => allowed.iter().map(|&cell| cell as usize).reduce(better),
                    None => cells.reduce(better),
                };
                out[best.unwrap_or(start)] = 1;
            }
        }
    }
}
