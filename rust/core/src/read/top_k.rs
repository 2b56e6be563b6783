//! Rows that list only their most probable classes. Every other class has the fit `-inf`.

use std::ops::Range;

use super::Candidates;
use crate::error::{Problem, Result, ensure};
use crate::input::{Batch, TopK};
use crate::kernels::{Formula, Kernels, Known, Real, room};
use crate::score::Score;

/// Servers compute log-probabilities in half precision, so they may stray this far past 1 in sum.
const EXCESS: f64 = 0.03;

/// A class that a row lists.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    pub class: u32,
    pub fit: f64,
    probability: f64,
}

/// Consecutive rows, scored.
pub(crate) struct Listed<'a> {
    pub rows: Range<usize>,
    /// The number of classes, listed or not.
    pub width: usize,
    pub listing: &'a Listing,
    /// No row's set is empty.
    pub candidates: Option<&'a Candidates>,
    pub groups: Option<&'a [u32]>,
}

impl Listed<'_> {
    pub fn group(&self, row_in_block: usize) -> usize {
        self.groups.map_or(0, |codes| codes[row_in_block] as usize)
    }
}

/// The labels of a block's rows, each row's in the order of their ranks.
#[derive(Default)]
pub(crate) struct Listing {
    labels: Vec<Label>,
    bounds: Vec<usize>,
    classes: Vec<i64>,
    probabilities: Vec<f64>,
    /// For each class, its last place in `labels`, which may be stale.
    places: Vec<u32>,
}

impl Listing {
    pub fn rows(&self) -> impl Iterator<Item = &[Label]> {
        self.bounds
            .windows(2)
            .map(|ends| &self.labels[ends[0]..ends[1]])
    }

    /// Replaces the contents by `rows` of `batch`, whose values are `logs`.
    pub fn load<T: Real>(
        &mut self,
        batch: &Batch<T>,
        logs: &[T],
        rows: Range<usize>,
        score: Score,
        kernels: Kernels,
    ) -> Result<()> {
        let &TopK {
            ref classes,
            n_classes,
            k,
        } = batch.top_k.as_ref().ok_or(Problem::NothingListed)?;
        ensure(
            score != Score::Precomputed,
            "top-k outputs are log-probabilities; drop `score=precomputed`",
        )?;
        ensure(
            score != Score::Margin || k >= 2,
            "`score=margin` needs the top 2 classes or more",
        )?;
        let width = classes.n_columns();
        let classes = classes.rows(rows.clone(), kernels, &mut self.classes)?;
        let probabilities = room(&mut self.probabilities, logs.len());
        probabilities
            .iter_mut()
            .zip(logs)
            .for_each(|(p, &log)| *p = log.into());
        kernels.exp_all(probabilities);
        if self.places.is_empty() {
            self.places = vec![0; n_classes];
        }
        self.labels.clear();
        self.bounds.clear();
        self.bounds.push(0);
        for (index, row) in rows.enumerate() {
            let start = self.labels.len();
            for cell in index * width..(index + 1) * width {
                let (class, log, probability) =
                    (classes[cell], logs[cell].into(), probabilities[cell]);
                if class == -1 || log == f64::NEG_INFINITY {
                    continue;
                }
                let unknown = || {
                    Problem::UnknownIndex {
                        index: class,
                        n_classes,
                    }
                    .in_row(row)
                };
                let place = self.places.get_mut(class as usize).ok_or_else(unknown)?;
                if log.is_nan() {
                    return Err(Problem::NotANumber.in_row(row));
                } else if probability > 1.0 + EXCESS {
                    return Err(Problem::NotALogProbability(log).in_row(row));
                }
                let earlier = self.labels[start..].get((*place as usize).wrapping_sub(start));
                match earlier.filter(|label| i64::from(label.class) == class) {
                    // Some servers list the token that they sampled once more.
                    Some(label) if label.probability == probability => continue,
                    Some(_) => return Err(Problem::ListedTwice(class).in_row(row)),
                    None => *place = self.labels.len() as u32,
                }
                self.labels.push(Label {
                    class: class as u32,
                    fit: 0.0,
                    probability,
                });
            }
            let rank = |label: &Label| (!label.probability.to_bits(), label.class);
            self.labels[start..].sort_unstable_by_key(rank);
            self.labels.truncate(start.saturating_add(k));
            self.bounds.push(self.labels.len());
            let scored = score_row(&mut self.labels[start..], score, batch.draws.at(row));
            scored.map_err(|problem| problem.in_row(row))?;
        }
        Ok(())
    }
}

fn score_row(labels: &mut [Label], score: Score, u: f64) -> std::result::Result<(), Problem> {
    let top = labels.first().ok_or(Problem::NothingListed)?.probability;
    let second = labels.get(1).map_or(0.0, |label| label.probability);
    // Until a label has its fit, that field holds the mass before it.
    let mut total = 0.0;
    for label in &mut *labels {
        label.fit = total;
        total += label.probability;
    }
    if score.rows_sum_to_one() && total > 1.0 + EXCESS {
        return Err(Problem::ListedSum(total));
    }
    let mut after = (1.0 - total).max(0.0);
    for (index, label) in labels.iter_mut().enumerate().rev() {
        let Label {
            probability,
            fit: before,
            ..
        } = *label;
        let (rank, rival) = (index + 1, if index == 0 { second } else { top });
        label.fit = score.fit(
            &Known {
                probability,
                before,
                after,
                rank,
                rival,
            },
            u,
        );
        after += probability;
    }
    Ok(())
}
