//! Conformal p-values.

use super::parts::{fill, take_front};
use crate::error::{Result, ensure};
use crate::input::{AnyBatch, with_batch};
use crate::kernels::{Kernels, NODE, Real, room};
use crate::read::{Block, Listed, Reader, Scoring, Visitor};
use crate::runtime::Runtime;
use crate::score::Score;

/// Writes each label's conformal p-value, given each group's calibration conformities in rising
/// order.
pub fn p_values(
    batch: &AnyBatch,
    scoring: Scoring,
    references: &[&[f64]],
    p_values: &mut [f64],
    runtime: &Runtime,
) -> Result<()> {
    with_batch!(batch, |batch| {
        let complete = references.len() == batch.n_groups();
        ensure(complete, "the kept values do not match the groups")?;
        let kernels = runtime.kernels;
        let n_cells = p_values.len() / references.len().max(1);
        let trees = Vec::from_iter(
            references
                .iter()
                .map(|conformities| Tree::new(conformities, n_cells)),
        );
        let new_state = || (Reader::new(batch, scoring, kernels), Vec::new());
        fill(
            batch,
            p_values,
            runtime,
            new_state,
            |(reader, places), rows, out| {
                reader.read(
                    rows,
                    &mut Ranker {
                        score: scoring.score,
                        kernels,
                        trees: &trees,
                        places,
                        out,
                    },
                )
            },
        )
    })
}

/// Rising conformities, under levels that each keep the last of every [`NODE`] keys of the one
/// below.
struct Tree<'a> {
    conformities: &'a [f64],
    /// `None` where there are too few look-ups to pay for them.
    levels: Option<Vec<Vec<f64>>>,
}

impl<'a> Tree<'a> {
    fn new(conformities: &'a [f64], n_look_ups: usize) -> Self {
        let above = |keys: &[f64]| {
            (keys.len() >= NODE)
                .then(|| Vec::from_iter(keys.chunks_exact(NODE).map(|node| node[NODE - 1])))
        };
        let levels = || std::iter::successors(above(conformities), |keys| above(keys)).collect();
        Self {
            conformities,
            levels: (n_look_ups > conformities.len() / NODE / NODE).then(levels),
        }
    }

    /// Replaces each conformity by its p-value. All descend together, so their waits for memory
    /// overlap.
    fn rank(&self, cells: &mut [f64], places: &mut Vec<usize>, kernels: Kernels) {
        let Some(levels) = &self.levels else {
            return cells
                .iter_mut()
                .for_each(|cell| *cell = p_value(self.conformities, *cell));
        };
        let places = room(places, cells.len());
        places.fill(0);
        for keys in levels
            .iter()
            .rev()
            .map(Vec::as_slice)
            .chain([self.conformities])
        {
            kernels.descend(keys, cells, places);
        }
        let n_values = (self.conformities.len() + 1) as f64;
        kernels.compile(
            #[inline(always)]
            || {
                cells
                    .iter_mut()
                    .zip(&*places)
                    .for_each(|(cell, place)| *cell = (place + 1) as f64 / n_values);
            },
        );
    }
}

struct Ranker<'a, 'out> {
    score: Score,
    kernels: Kernels,
    trees: &'a [Tree<'a>],
    places: &'a mut Vec<usize>,
    out: &'out mut [f64],
}

impl Visitor for Ranker<'_, '_> {
    fn visit<T: Real>(&mut self, block: Block<T>) -> Result<()> {
        let out = take_front(&mut self.out, block.values.len());
        block.fit_all(self.score, self.kernels, out);
        let n_alike = if block.groups.is_some() {
            block.width
        } else {
            out.len()
        };
        for (index, cells) in out.chunks_mut(n_alike).enumerate() {
            self.trees[block.group(index)].rank(cells, self.places, self.kernels);
        }
        Ok(())
    }

    fn visit_listed(&mut self, block: Listed) -> Result<()> {
        let out = take_front(&mut self.out, block.rows.len() * block.width);
        for (index, (row, (classes, conformities))) in out
            .chunks_mut(block.width)
            .zip(block.listing.rows())
            .enumerate()
        {
            let reference = self.trees[block.group(index)].conformities;
            row.fill(p_value(reference, f64::NEG_INFINITY));
            for (&class, &conformity) in classes.iter().zip(conformities) {
                row[class as usize] = p_value(reference, conformity);
            }
        }
        Ok(())
    }
}

fn p_value(reference: &[f64], conformity: f64) -> f64 {
    let no_better = reference.partition_point(|&other| other <= conformity);
    (no_better + 1) as f64 / (reference.len() + 1) as f64
}
