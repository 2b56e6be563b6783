//! The E step on votes alone, whose rounds need only the items with several labels.
//!
//! An item with one label adds the same counts in every round, so they are counted once. The
//! others are copied out with their places in the model's tables, in runs of one shape.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{AnnotatorModel, Counts, Item, lower_to_zero, normalise};
use crate::error::Result;
use crate::kernels::Kernels;
use crate::runtime::Runtime;
use crate::votes::cells::VoteRows;
use crate::votes::confusion::{Confusion, Entry, add};

/// How many votes an item has, and for how many labels.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    n_votes: usize,
    n_labels: usize,
}

/// Items of one shape.
#[derive(Default)]
struct Run {
    /// Each item's labels, rising.
    labels: Vec<u32>,
    /// Each item's votes.
    entries: Vec<Entry>,
    /// What each vote weighs; empty if all weigh 1.
    weights: Vec<f64>,
}

/// One task's items that have several labels.
#[derive(Default)]
pub(super) struct Disputes(BTreeMap<Shape, Run>);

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
        let mut runs = BTreeMap::<Shape, Run>::new();
        for row in rows {
            item.read_voted(votes, row)?;
            let shape = Shape {
                n_votes: item.votes.len(),
                n_labels: item.classes.len(),
            };
            match shape.n_labels {
                0 | 1 => model.count(&item.votes, &item.classes, &[1.0], settled),
                _ => runs.entry(shape).or_default().push(item, &model.confusion),
            }
        }
        runs.values_mut().for_each(Run::shrink);
        Ok(Self(runs))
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
        for (&shape, run) in &self.0 {
            // Most disputes are between two labels. With that as a constant, their loops unroll.
            if shape.n_labels == 2 {
                let shape = Shape {
                    n_labels: 2,
                    ..shape
                };
                run.count(shape, model, is_first, kernels, odds, counts);
            } else {
                run.count(shape, model, is_first, kernels, odds, counts);
            }
        }
    }
}

impl Run {
    #[inline(always)]
    fn push(&mut self, item: &Item, confusion: &Confusion) {
        self.labels.extend(&item.classes);
        let mut place = 0;
        for vote in &item.votes {
            place += usize::from(vote.label != item.classes[place]);
            self.entries.push(confusion.entry(vote, place));
            self.weights.push(vote.weight);
        }
    }

    fn shrink(&mut self) {
        if self.weights.iter().all(|&weight| weight == 1.0) {
            self.weights.clear();
        }
        self.weights.shrink_to_fit();
        self.entries.shrink_to_fit();
        self.labels.shrink_to_fit();
    }

    /// Each step is a loop of its own, in which many items are under way at once.
    #[inline(always)]
    fn count(
        &self,
        shape: Shape,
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
            self.each_vote(shape, odds, |entry, weight, _, totals| {
                totals[entry.place as usize] += weight;
            });
        } else {
            let log_share = |&label: &u32| model.log_shares[label as usize];
            odds.extend(self.labels.iter().map(log_share));
            self.each_vote(
                shape,
                odds,
                #[inline(always)]
                |entry, weight, labels, scores| {
                    confusion.weigh_entry(entry, weight, labels, scores)
                },
            );
            for scores in odds.chunks_exact_mut(shape.n_labels) {
                lower_to_zero(scores);
            }
            kernels.exp_all(odds);
        }
        for odds in odds.chunks_exact_mut(shape.n_labels) {
            normalise(odds);
        }
        let answers = counts.answers.as_mut_slice();
        self.each_vote(
            shape,
            odds,
            #[inline(always)]
            |entry, weight, labels, posterior| {
                confusion.count_entry(entry, weight, labels, posterior, answers);
            },
        );
        for (&label, &probability) in self.labels.iter().zip(&*odds) {
            add(&mut counts.classes[label as usize], probability);
        }
    }

    /// Visits each vote with its weight, and its item's labels and part of `odds`.
    #[inline(always)]
    fn each_vote(
        &self,
        Shape { n_votes, n_labels }: Shape,
        odds: &mut [f64],
        mut visit: impl FnMut(Entry, f64, &[u32], &mut [f64]),
    ) {
        for item in 0..self.labels.len() / n_labels {
            let labels = &self.labels[item * n_labels..][..n_labels];
            let odds = &mut odds[item * n_labels..][..n_labels];
            let entries = &self.entries[item * n_votes..][..n_votes];
            for (vote, &entry) in (item * n_votes..).zip(entries) {
                let weight = self.weights.get(vote).copied().unwrap_or(1.0);
                visit(entry, weight, labels, odds);
            }
        }
    }
}
