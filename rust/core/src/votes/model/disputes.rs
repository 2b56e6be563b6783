//! The E step on votes alone, whose rounds need only the items with several labels.
//!
//! An item with one label adds the same counts in every round, so they are counted once. The
//! others are copied out with their places in the model's tables, in runs of one shape.

use std::ops::Range;

use super::{AnnotatorModel, Counts, Item, lower_to_zero, normalise};
use crate::error::Result;
use crate::kernels::Kernels;
use crate::runtime::Runtime;
use crate::votes::cells::VoteRows;
use crate::votes::confusion::{Confusion, Entry, add};

/// Consecutive items with as many votes, for as many labels.
struct Run {
    n_votes: usize,
    n_labels: usize,
    n_items: usize,
}

/// One task's items that have several labels.
#[derive(Default)]
pub(super) struct Disputes {
    runs: Vec<Run>,
    /// Each item's labels, rising.
    labels: Vec<u32>,
    /// Each item's votes.
    entries: Vec<Entry>,
    /// What each vote weighs; empty if all weigh 1.
    weights: Vec<f64>,
}

/// A table of votes, split for the rounds.
pub(super) struct SplitVotes {
    /// What the items with one label count.
    pub settled: Counts,
    pub disputes: Vec<Disputes>,
}

impl SplitVotes {
    pub fn new(model: &AnnotatorModel, votes: &VoteRows, runtime: &Runtime) -> Result<Self> {
        let mut disputes: Vec<_> = votes.tasks(runtime).map(|_| Disputes::default()).collect();
        let tasks = votes.tasks(runtime).zip(&mut disputes);
        let settled = model.count_on_threads(
            tasks,
            votes,
            &mut Vec::new(),
            runtime,
            |counts, item: &mut Item, (rows, disputes)| {
                *disputes = Disputes::among(rows, model, votes, item, counts)?;
                Ok(())
            },
        )?;
        Ok(Self { settled, disputes })
    }
}

impl Disputes {
    /// Copies out the disputed items among `rows`, and counts the others.
    fn among(
        rows: Range<usize>,
        model: &AnnotatorModel,
        votes: &VoteRows,
        item: &mut Item,
        settled: &mut Counts,
    ) -> Result<Self> {
        let mut shapes = Vec::new();
        for row in rows {
            item.read_voted(votes, row)?;
            match item.classes.len() {
                0 | 1 => model.count(&item.votes, &item.classes, &[1.0], settled),
                n_labels => shapes.push(((item.votes.len(), n_labels), row)),
            }
        }
        shapes.sort_by_key(|&(shape, _)| shape);

        let mut disputes = Self::default();
        for run in shapes.chunk_by(|a, b| a.0 == b.0) {
            let (n_votes, n_labels) = run[0].0;
            disputes.runs.push(Run {
                n_votes,
                n_labels,
                n_items: run.len(),
            });
            for &(_, row) in run {
                item.read_voted(votes, row)?;
                disputes.push(item, &model.confusion);
            }
        }
        if disputes.weights.iter().all(|&weight| weight == 1.0) {
            disputes.weights = Vec::new();
        }
        disputes.entries.shrink_to_fit();
        disputes.labels.shrink_to_fit();
        Ok(disputes)
    }

    fn push(&mut self, item: &Item, confusion: &Confusion) {
        self.labels.extend(&item.classes);
        let mut place = 0;
        for vote in &item.votes {
            place += usize::from(vote.label != item.classes[place]);
            self.entries.push(confusion.entry(vote, place));
            self.weights.push(vote.weight);
        }
    }

    /// Counts each vote by its item's posterior among its labels. `odds` is room for those.
    ///
    /// The first round takes the shares of the votes for the posterior.
    pub fn count(
        &self,
        model: &AnnotatorModel,
        is_first: bool,
        kernels: Kernels,
        odds: &mut Vec<f64>,
        counts: &mut Counts,
    ) {
        let (mut first_vote, mut first_label) = (0, 0);
        for run in &self.runs {
            let votes = first_vote..first_vote + run.n_items * run.n_votes;
            let labels = first_label..first_label + run.n_items * run.n_labels;
            (first_vote, first_label) = (votes.end, labels.end);
            let items = Items {
                entries: &self.entries[votes.clone()],
                weights: self.weights.get(votes),
                labels: &self.labels[labels],
                n_votes: run.n_votes,
                n_labels: run.n_labels,
            };
            // With its sizes as constants, the commonest shape takes half the time.
            match (items.n_votes, items.n_labels, items.weights) {
                (3, 2, None) => Items {
                    n_votes: 3,
                    n_labels: 2,
                    weights: None,
                    ..items
                }
                .count(model, is_first, kernels, odds, counts),
                _ => items.count(model, is_first, kernels, odds, counts),
            }
        }
    }
}

/// The items of one run.
#[derive(Clone, Copy)]
struct Items<'a> {
    entries: &'a [Entry],
    weights: Option<&'a [f64]>,
    labels: &'a [u32],
    n_votes: usize,
    n_labels: usize,
}

impl Items<'_> {
    /// Each step is a loop of its own, in which many items are under way at once.
    #[inline(always)]
    fn count(
        self,
        model: &AnnotatorModel,
        is_first: bool,
        kernels: Kernels,
        odds: &mut Vec<f64>,
        counts: &mut Counts,
    ) {
        let confusion = &model.confusion;
        odds.clear();
        if is_first {
            odds.resize(self.labels.len(), 0.0);
            self.each_vote(odds, |entry, weight, _, totals| {
                totals[entry.place as usize] += weight;
            });
        } else {
            let log_share = |&label: &u32| model.log_shares[label as usize];
            odds.extend(self.labels.iter().map(log_share));
            self.each_vote(odds, |entry, weight, labels, scores| {
                confusion.weigh_entry(entry, weight, labels, scores);
            });
            odds.chunks_exact_mut(self.n_labels).for_each(lower_to_zero);
            kernels.exp_all(odds);
        }
        odds.chunks_exact_mut(self.n_labels).for_each(normalise);
        self.each_vote(odds, |entry, weight, labels, posterior| {
            confusion.count_entry(entry, weight, labels, posterior, &mut counts.answers);
        });
        for (&label, &probability) in self.labels.iter().zip(&*odds) {
            add(&mut counts.classes[label as usize], probability);
        }
    }

    /// Visits each vote with its weight, and its item's labels and part of `odds`.
    #[inline(always)]
    fn each_vote(self, odds: &mut [f64], mut visit: impl FnMut(Entry, f64, &[u32], &mut [f64])) {
        let (n_votes, n_labels) = (self.n_votes, self.n_labels);
        for item in 0..self.labels.len() / n_labels {
            let labels = &self.labels[item * n_labels..][..n_labels];
            let odds = &mut odds[item * n_labels..][..n_labels];
            let entries = &self.entries[item * n_votes..][..n_votes];
            for (vote, &entry) in (item * n_votes..).zip(entries) {
                let weight = self.weights.map_or(1.0, |weights| weights[vote]);
                visit(entry, weight, labels, odds);
            }
        }
    }
}
