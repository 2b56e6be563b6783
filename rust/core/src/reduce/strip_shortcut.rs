//! A shortcut for a bracketed pass of the rules in which every candidate counts.
//!
//! With few classes, the candidates above a window are a word of bits per row. Their weight comes
//! from counting bits, and only the few inside the window are handled one by one.

use std::ops::Range;

use super::Rule;
use crate::input::{Batch, Matrix, Sets, Weights};
use crate::kernels::{Bounds, FEW_CLASSES, Kernels, Real, STRIP_ROWS, Strip, classes_of};
use crate::read::{Fits, ROW_WEIGHT, RowBits, Scoring, StripReader, load_strip, share_of};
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
    all_votes: Option<&'a Matrix<'data, f32>>,
    votes: Strip<f32>,
    copied: Vec<f32>,
}

impl<'a, 'data, T: Real> StripShortcut<'a, 'data, T> {
    /// `None` where the shortcut does not apply.
    pub fn new(
        batch: &'a Batch<'data, T>,
        scoring: Scoring,
        rule: &'a Rule,
        plan: &Plan,
        kernels: Kernels,
    ) -> Option<Self> {
        let all_votes = match (rule, &batch.weights) {
            (Rule::Weighted, Weights::Dense { counts, .. }) => Some(counts),
            (Rule::Weighted, Weights::Equal) | (Rule::All | Rule::PerClass(_), _) => None,
            _ => return None,
        };
        if !plan.is_narrow() || batch.groups.is_some() {
            return None;
        }
        let (votes, copied, width) = (Strip::default(), Vec::new(), batch.n_classes());
        Some(Self {
            sets: batch.candidates.as_ref()?,
            strips: StripReader::new(batch, scoring, kernels)?,
            bits: RowBits::default(),
            placer: Placer {
                rule,
                width,
                kernels,
                all_votes,
                votes,
                copied,
            },
        })
    }

    /// Adds a strip of rows. `None`, with nothing added, if any may be bad or votes are not counts.
    pub fn add(&mut self, rows: Range<usize>, summary: &mut Summary) -> Option<()> {
        let members = self
            .bits
            .load_filled(self.sets, rows.clone(), self.placer.kernels)?;
        self.strips.load(rows.clone())?;
        match self.strips.fits()? {
            Fits::Stored(fits) => self.placer.add(rows.clone(), fits, members, summary)?,
            Fits::Computed(fits) => self.placer.add(rows.clone(), fits, members, summary)?,
        }
        summary.count_rows(rows.len(), None);
        Some(())
    }
}

/// A word for each row of a strip.
type Words = [u32; STRIP_ROWS];

impl Placer<'_, '_> {
    fn add<T: Real>(
        &mut self,
        rows: Range<usize>,
        fits: &Strip<T>,
        members: &[u32],
        summary: &mut Summary,
    ) -> Option<()> {
        let kernels = self.kernels;
        if let Rule::PerClass(levels) = self.rule {
            self.add_by_class(fits, members, levels, summary);
            return Some(());
        }
        let (n_members, mut totals) = (kernels.n_bits(members), [1.0; STRIP_ROWS]);
        let weighted = matches!(self.rule, Rule::Weighted);
        if let Some(votes) = self.all_votes {
            load_strip(
                votes,
                rows.clone(),
                kernels,
                &mut self.copied,
                &mut self.votes,
            )?;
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
            let (above, inside) = self.place(fits, members, &[ends_of(Some(tally)); FEW_CLASSES]);
            tally.before += match weighted {
                true => {
                    let mut parts = [0.0; STRIP_ROWS];
                    self.count_votes(&above[..rows.len()], &mut parts);
                    kernels.total_of_shares(&parts, &totals, ROW_WEIGHT)
                }
                false => kernels.n_bits(&above).into(),
            };
            for_each_cell(&inside, kernels, |row, class| {
                let weight = if weighted {
                    self.share(fits, row, class, members[row], totals[row])
                } else {
                    1
                };
                tally.insert_fit(fits.at(row, class).into(), weight);
            });
        }
        Some(())
    }

    fn add_by_class<T: Real>(
        &self,
        fits: &Strip<T>,
        members: &[u32],
        levels: &[(u64, u64)],
        summary: &mut Summary,
    ) {
        let (kernels, width) = (self.kernels, self.width);
        // By class: how many of these bits there are, and how many are their row's only candidate.
        let count = |words: &[u32]| {
            let (mut counts, mut sole) = ([[0; FEW_CLASSES]; 2], [0; STRIP_ROWS]);
            kernels.compile(
                #[inline(always)]
                || {
                    for ((sole, &word), &own) in sole.iter_mut().zip(words).zip(members) {
                        *sole = if own & own.wrapping_sub(1) == 0 {
                            word
                        } else {
                            0
                        };
                    }
                },
            );
            kernels.count_bits(words, &mut counts[0][..width]);
            kernels.count_bits(&sole, &mut counts[1][..width]);
            counts
        };
        let of_members = count(members);
        for (level, &(shared, sole)) in levels.iter().enumerate() {
            let weigh = |[all, n_sole]: &[[u64; FEW_CLASSES]; 2], class: usize| {
                u128::from(all[class] - n_sole[class]) * u128::from(shared)
                    + u128::from(n_sole[class]) * u128::from(sole)
            };
            let (first, mut n_windows) = (level * width, 0);
            for class in 0..width {
                let tallies = summary.count_placed(
                    first + class,
                    of_members[0][class],
                    weigh(&of_members, class),
                );
                n_windows = n_windows.max(tallies.len());
            }
            for window in 0..n_windows {
                let mut ends = [ends_of(None); FEW_CLASSES];
                for (class, ends) in ends[..width].iter_mut().enumerate() {
                    *ends = ends_of(summary.tallies(first + class).get(window));
                }
                let (above, inside) = self.place(fits, members, &ends);
                let of_above = count(&above);
                for class in 0..width {
                    if let Some(tally) = summary.tallies(first + class).get_mut(window) {
                        tally.before += weigh(&of_above, class);
                    }
                }
                for_each_cell(&inside, kernels, |row, class| {
                    let weight = if members[row] == 1 << class {
                        sole
                    } else {
                        shared
                    };
                    summary.tallies(first + class)[window]
                        .insert_fit(fits.at(row, class).into(), weight);
                });
            }
        }
    }

    /// The members above their class's window, and those inside it.
    fn place<T: Real>(
        &self,
        fits: &Strip<T>,
        members: &[u32],
        ends: &[[T; 2]; FEW_CLASSES],
    ) -> (Words, Words) {
        let [mut inside, mut above] = [[0; STRIP_ROWS]; 2];
        for (end, words) in [&mut inside, &mut above].into_iter().enumerate() {
            self.kernels
                .strip_reaching(fits, Bounds::ByClass(&ends.map(|ends| ends[end])), words);
        }
        self.kernels.compile(
            #[inline(always)]
            || {
                for ((inside, above), own) in inside.iter_mut().zip(&mut above).zip(members) {
                    (*inside, *above) = (*inside & !*above & own, *above & own);
                }
            },
        );
        (above, inside)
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
        fits: &Strip<T>,
        row: usize,
        class: usize,
        members: u32,
        total: f32,
    ) -> u64 {
        let votes = |class| {
            self.all_votes
                .map_or(1, |_| self.votes.at(row, class) as u64)
        };
        let better = |&other: &usize| (fits.at(row, other), class) > (fits.at(row, class), other);
        let before = classes_of(members).filter(better).map(votes).sum();
        share_of(before + votes(class), total as u64) - share_of(before, total as u64)
    }
}

/// The smallest fit in a tally's window, and the smallest above it. NaN stands for none.
fn ends_of<T: Real>(tally: Option<&Tally>) -> [T; 2] {
    let ends = tally.map_or([f64::NAN; 2], |tally| match tally.window.fits::<f64>() {
        (low, f64::INFINITY) => [low, f64::NAN],
        (low, high) => [low, high.next_up()],
    });
    ends.map(T::at_least)
}

fn for_each_cell(words: &Words, kernels: Kernels, mut visit: impl FnMut(usize, usize)) {
    for row in kernels.rows_with_bits(words) {
        classes_of(words[row]).for_each(|class| visit(row, class));
    }
}
