//! A shortcut for a bracketed pass of the rules in which every candidate counts.
//!
//! With few classes, the candidates above a window are a word of bits per row. Their weight comes
//! from counting bits, and only the few inside the window are handled one by one.

use std::ops::Range;

use super::Rule;
use crate::input::{Batch, Sets, Weights};
use crate::kernels::{FEW_CLASSES, Kernels, Places, Real, STRIP_ROWS, Strip, classes_of};
use crate::read::{Conformities, ROW_WEIGHT, RowBits, Scoring, StripReader, Votes, share_of};
use crate::select::{Plan, Summary, Tally};

/// One thread's state. It gives the summary that the general path would.
pub(super) struct StripShortcut<'a, 'data, T> {
    sets: &'a Sets<'data>,
    strips: StripReader<'a, 'data, T>,
    bits: RowBits,
    placer: Placer<'a, 'data>,
}

struct Placer<'a, 'data> {
    rule: &'a Rule,
    width: usize,
    kernels: Kernels,
    /// `None` gives each candidate one vote.
    all_votes: Option<&'a Weights<'data>>,
    votes: Strip<f32>,
    reader: Votes,
    places: Box<Places>,
}

impl<'a, 'data, T: Real> StripShortcut<'a, 'data, T> {
    /// `None` where the shortcut does not apply, or would gain nothing.
    pub fn new(
        batch: &'a Batch<'data, T>,
        scoring: Scoring,
        rule: &'a Rule,
        plan: &Plan,
        kernels: Kernels,
    ) -> Option<Self> {
        let all_votes = match (rule, &batch.weights) {
            (Rule::Weighted, Weights::Equal) | (Rule::All | Rule::PerClass(_), _) => None,
            (Rule::Weighted, votes) => Some(votes),
            _ => return None,
        };
        let sets = batch.candidates.as_ref()?;
        let is_quick_anyway = scoring.reads_candidates_alone(sets)
            && all_votes.is_none()
            && !matches!(rule, Rule::PerClass(_));
        if is_quick_anyway || !plan.is_narrow() || batch.groups.is_some() {
            return None;
        }
        let (votes, reader, places) = Default::default();
        Some(Self {
            sets,
            strips: StripReader::new(batch, scoring, kernels)?,
            bits: RowBits::default(),
            placer: Placer {
                rule,
                width: batch.n_classes(),
                kernels,
                all_votes,
                votes,
                reader,
                places,
            },
        })
    }

    /// Adds a strip of rows. `None`, with nothing added, if any may be bad or votes are not counts.
    pub fn add(&mut self, rows: Range<usize>, summary: &mut Summary) -> Option<()> {
        let members = self
            .bits
            .load_filled(self.sets, rows.clone(), self.placer.kernels)?;
        self.strips.load(rows.clone())?;
        match self.strips.conformities()? {
            Conformities::Stored(conformities) => {
                self.placer
                    .add(rows.clone(), conformities, members, summary)?
            }
            Conformities::Computed(conformities) => {
                self.placer
                    .add(rows.clone(), conformities, members, summary)?
            }
        }
        summary.count_rows(rows.len(), None);
        Some(())
    }
}

impl Placer<'_, '_> {
    fn add<T: Real>(
        &mut self,
        rows: Range<usize>,
        conformities: &Strip<T>,
        members: &[u32],
        summary: &mut Summary,
    ) -> Option<()> {
        let kernels = self.kernels;
        if let Rule::PerClass(levels) = self.rule {
            self.add_by_class(conformities, members, levels, summary);
            return Some(());
        }
        let (n_members, mut totals) = (kernels.n_bits(members), [1.0; STRIP_ROWS]);
        let weighted = matches!(self.rule, Rule::Weighted);
        if let Some(votes) = self.all_votes {
            self.reader
                .load_strip(votes, rows.clone(), kernels, &mut self.votes)?;
            kernels.are_votes(&self.votes, members).then_some(())?;
        }
        if weighted {
            self.count_votes(members, &mut totals);
            kernels.all_within(&totals, 1.0, f32::MAX).then_some(())?;
        }
        let weight = if weighted {
            rows.len() as u128 * u128::from(ROW_WEIGHT)
        } else {
            n_members.into()
        };
        for tally in summary.count_placed(0, n_members, weight) {
            kernels.strip_place(
                conformities,
                members,
                &[ends_of(Some(tally)); FEW_CLASSES],
                &mut self.places,
            );
            let Places { above, inside, .. } = &*self.places;
            tally.before += match weighted {
                true => {
                    let mut parts = [0.0; STRIP_ROWS];
                    self.count_votes(&above[..rows.len()], &mut parts);
                    kernels.total_of_shares(&parts, &totals, ROW_WEIGHT)
                }
                false => kernels.n_bits(above).into(),
            };
            for_each_cell(inside, kernels, |row, class| {
                let weight = if weighted {
                    self.share(conformities, row, class, members[row], totals[row])
                } else {
                    1
                };
                tally.insert_conformity(conformities.at(row, class).into(), weight);
            });
        }
        Some(())
    }

    fn add_by_class<T: Real>(
        &mut self,
        conformities: &Strip<T>,
        members: &[u32],
        levels: &[(u64, u64)],
        summary: &mut Summary,
    ) {
        let (kernels, width, places) = (self.kernels, self.width, &mut self.places);
        let mut ends = [[T::NAN; 2]; FEW_CLASSES];
        for (level, &(shared, sole)) in levels.iter().enumerate() {
            let weigh = |[n_shared, n_sole]: [u16; 2]| {
                u128::from(n_shared) * u128::from(shared) + u128::from(n_sole) * u128::from(sole)
            };
            let first = level * width;
            let n_windows = (first..first + width)
                .map(|stratum| summary.tallies(stratum).len())
                .fold(1, usize::max);
            for window in 0..n_windows {
                for (class, ends) in ends[..width].iter_mut().enumerate() {
                    *ends = ends_of(summary.tallies(first + class).get(window));
                }
                kernels.strip_place(conformities, members, &ends, places);
                for (class, &[all, above]) in places.counts[..width].iter().enumerate() {
                    let new = if window == 0 { all } else { [0; 2] };
                    let tallies =
                        summary.count_placed(first + class, (new[0] + new[1]).into(), weigh(new));
                    if let Some(tally) = tallies.get_mut(window) {
                        tally.before += weigh(above);
                    }
                }
                for_each_cell(&places.inside, kernels, |row, class| {
                    let weight = if members[row] == 1 << class {
                        sole
                    } else {
                        shared
                    };
                    summary.tallies(first + class)[window]
                        .insert_conformity(conformities.at(row, class).into(), weight);
                });
            }
        }
    }

    /// Writes each row's votes for the classes of its word.
    fn count_votes(&self, words: &[u32], counts: &mut [f32]) {
        match self.all_votes {
            Some(_) => self
                .kernels
                .strip_sums(&self.votes, words, &mut counts[..words.len()]),
            None => self.kernels.compile(
                #[inline(always)]
                || {
                    counts
                        .iter_mut()
                        .zip(words)
                        .for_each(|(count, word)| *count = word.count_ones() as f32);
                },
            ),
        }
    }

    /// A candidate's part of the row's weight, with cumulative weights rounded down.
    fn share<T: Real>(
        &self,
        conformities: &Strip<T>,
        row: usize,
        class: usize,
        members: u32,
        total: f32,
    ) -> u64 {
        let votes = |class| {
            self.all_votes
                .map_or(1, |_| self.votes.at(row, class) as u64)
        };
        let better = |&other: &usize| {
            (conformities.at(row, other), class) > (conformities.at(row, class), other)
        };
        let before = classes_of(members).filter(better).map(votes).sum();
        share_of(before + votes(class), total as u64) - share_of(before, total as u64)
    }
}

/// The smallest conformity in a tally's window, and the smallest above it. NaN stands for none.
fn ends_of<T: Real>(tally: Option<&Tally>) -> [T; 2] {
    let ends = tally.map_or([f64::NAN; 2], |tally| {
        match tally.window.conformities::<f64>() {
            (low, f64::INFINITY) => [low, f64::NAN],
            (low, high) => [low, high.next_up()],
        }
    });
    ends.map(T::at_least)
}

fn for_each_cell(words: &[u32; STRIP_ROWS], kernels: Kernels, mut visit: impl FnMut(usize, usize)) {
    for row in kernels.rows_with_bits(words) {
        classes_of(words[row]).for_each(|class| visit(row, class));
    }
}
