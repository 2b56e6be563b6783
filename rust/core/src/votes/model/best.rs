//! Each item's best label under a fitted model, and its doubt: the probability of all the others.

use std::ops::Range;

use super::{AnnotatorModel, Block, Item, Prior, check, largest};
use crate::error::Result;
use crate::kernels::Kernels;
use crate::runtime::{Runtime, block_rows, split};
use crate::votes::cells::{Vote, VoteRows};
use crate::votes::confusion::on_grid;

/// So many of an item's votes count in full.
const FULL_VOTES: f64 = 3.0;
/// What each further vote adds. It is above 0, so that enough votes overrule any classifier.
const FURTHER_VOTE: f64 = 0.05;

/// How much an item's votes weigh together.
#[derive(Clone, Copy, PartialEq)]
pub enum Weighing {
    /// As independent votes would.
    Full,
    /// People err on the same items, so many votes are worth little more than a few.
    Tempered,
}

impl Weighing {
    /// Scales all of an item's votes alike.
    #[inline(always)]
    pub(super) fn apply(self, votes: &mut [Vote]) {
        if self == Self::Full {
            return;
        }
        let total: f64 = votes.iter().map(|vote| vote.weight).sum();
        if total > FULL_VOTES {
            let scale = (FULL_VOTES + FURTHER_VOTE * (total - FULL_VOTES)) / total;
            for vote in votes {
                vote.weight = on_grid(vote.weight * scale);
            }
        }
    }
}

/// One task's part of the output.
struct Part<'a> {
    rows: Range<usize>,
    labels: &'a mut [i32],
    doubts: &'a mut [f64],
}

impl Part<'_> {
    #[inline(always)]
    fn write(&mut self, row: usize, label: u32, odds: f64, other_odds: f64) {
        self.labels[row - self.rows.start] = label as i32;
        self.doubts[row - self.rows.start] = other_odds / (other_odds + odds);
    }
}

impl AnnotatorModel {
    /// Each item's most probable label, the first among equals, and its doubt.
    ///
    /// Without a `prior`, the label is one with a vote. An item that has none then gets the
    /// commonest class, and a doubt of 1.
    pub fn best(
        &self,
        votes: &VoteRows,
        prior: Option<&Prior>,
        weighing: Weighing,
        runtime: &Runtime,
    ) -> Result<(Vec<i32>, Vec<f64>)> {
        check(votes, self.log_shares.len(), prior)?;
        let n_rows = votes.n_rows();
        let mut labels = vec![0; n_rows];
        let mut doubts = vec![0.0; n_rows];
        let row_cells = match prior {
            Some(_) => votes.n_classes,
            None => 4 + 4 * votes.labels.len() / n_rows.max(1),
        };
        let size = (runtime.task_cells / 4 / row_cells).max(1);
        let outputs = labels.chunks_mut(size).zip(doubts.chunks_mut(size));
        let parts = split(0..n_rows, size)
            .zip(outputs)
            .map(|(rows, (labels, doubts))| Part {
                rows,
                labels,
                doubts,
            });
        let shares = Shares::new(&self.log_shares);
        let kernels = runtime.kernels;
        runtime.run(parts, Block::default, |block, part| match prior {
            Some(prior) => self.under_prior(votes, prior, weighing, kernels, block, part),
            None => self.on_votes_alone(votes, &shares, weighing, &mut block.item, part),
        })?;
        Ok((labels, doubts))
    }

    fn under_prior(
        &self,
        votes: &VoteRows,
        prior: &Prior,
        weighing: Weighing,
        kernels: Kernels,
        block: &mut Block,
        mut part: Part,
    ) -> Result<()> {
        let width = votes.n_classes;
        for rows in split(part.rows.clone(), block_rows(width)) {
            self.fill_odds(votes, prior, weighing, rows.clone(), kernels, block)?;
            for (row, odds) in rows.zip(block.odds.chunks_mut(width)) {
                let best = first_largest(odds);
                let chosen = std::mem::take(&mut odds[best]);
                part.write(row, best as u32, chosen, odds.iter().sum());
            }
        }
        Ok(())
    }

    /// The work follows the votes, however many classes there are.
    fn on_votes_alone(
        &self,
        votes: &VoteRows,
        shares: &Shares,
        weighing: Weighing,
        item: &mut Item,
        mut part: Part,
    ) -> Result<()> {
        for row in part.rows.clone() {
            item.read_voted(votes, row)?;
            if item.votes.is_empty() {
                part.write(row, shares.commonest, 0.0, 1.0);
                continue;
            }
            // The label is that of `consensus`, so only its doubt is tempered.
            self.score(item);
            let label = item.classes[first_largest(&item.scores)];

            weighing.apply(&mut item.votes);
            if self.confusion.has_matrices() {
                item.classes.clear();
                item.classes.extend(0..votes.n_classes as u32);
            }
            self.score(item);
            // Without matrices, a vote says the same of every class that has none.
            let unscored = shares.log_of_all_but(&item.classes);
            let most = largest(&item.scores).max(unscored);
            let mut odds = 0.0;
            let mut other_odds = libm::exp(unscored - most);
            for (&class, score) in item.classes.iter().zip(&item.scores) {
                match class == label {
                    true => odds = libm::exp(score - most),
                    false => other_odds += libm::exp(score - most),
                }
            }
            part.write(row, label, odds, other_odds);
        }
        Ok(())
    }
}

/// How common each class is, in any unit.
struct Shares {
    by_class: Vec<f64>,
    total: f64,
    commonest: u32,
}

impl Shares {
    fn new(log_shares: &[f64]) -> Self {
        let by_class: Vec<f64> = log_shares.iter().copied().map(libm::exp).collect();
        Self {
            total: by_class.iter().sum(),
            commonest: first_largest(log_shares) as u32,
            by_class,
        }
    }

    fn log_of_all_but(&self, classes: &[u32]) -> f64 {
        let share = |&class: &u32| self.by_class[class as usize];
        let listed: f64 = classes.iter().map(share).sum();
        libm::log((self.total - listed).max(0.0))
    }
}

#[inline(always)]
fn first_largest(values: &[f64]) -> usize {
    let mut best = 0;
    let mut most = f64::NEG_INFINITY;
    for (at, &value) in values.iter().enumerate() {
        best = std::hint::select_unpredictable(value > most, at, best);
        most = if value > most { value } else { most };
    }
    best
}
