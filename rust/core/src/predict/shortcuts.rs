//! Quick ways to a block's sets. Each lists the rows that it leaves to the general path.

use std::ops::Range;

use super::MinConformities;
use crate::input::Batch;
use crate::kernels::{
    Ahead, Bounds, FEW_CLASSES, Kernels, Real, STRIP_ROWS, Strip, classes_of, possible_estimates,
};
use crate::read::{Candidates, Conformities, RowBits, Scoring, StripReader};

/// One thread's state.
pub(super) struct Shortcuts<'a, 'data, T> {
    batch: &'a Batch<'data, T>,
    scoring: Scoring,
    min_conformities: MinConformities<'a>,
    allow_empty: bool,
    kernels: Kernels,
    /// `None` for rows of many logits.
    strips: Option<StripReader<'a, 'data, T>>,
    bits: RowBits,
    candidates: Candidates,
    copied: Vec<T>,
    /// Counted within the block.
    pub unclear: Vec<usize>,
}

impl<'a, 'data, T: Real> Shortcuts<'a, 'data, T> {
    /// `None` where none applies, or would gain anything.
    pub fn new(
        batch: &'a Batch<'data, T>,
        scoring: Scoring,
        min_conformities: MinConformities<'a>,
        allow_empty: bool,
        kernels: Kernels,
    ) -> Option<Self> {
        let strips = StripReader::new(batch, scoring, kernels);
        let applies = match min_conformities {
            MinConformities::PerClass(_) => strips.is_some() && batch.groups.is_none(),
            MinConformities::PerGroup(_) if strips.is_none() => {
                scoring.can_estimate() && batch.top_k.is_none()
            }
            MinConformities::PerGroup(min_conformities) => {
                let is_one_comparison =
                    min_conformities.len() == 1 && scoring.score.is_cellwise() && !scoring.logits;
                !(is_one_comparison && allow_empty && batch.candidates.is_none())
            }
        };
        applies.then(|| Self {
            batch,
            scoring,
            min_conformities,
            allow_empty,
            kernels,
            strips,
            bits: RowBits::default(),
            candidates: Candidates::default(),
            copied: Vec::new(),
            unclear: Vec::new(),
        })
    }

    /// Writes the sets of a block. `None` if any row may be bad.
    pub fn mark(&mut self, rows: Range<usize>, sets: &mut [u8]) -> Option<()> {
        let groups = self.batch.groups_of(rows.clone(), self.kernels).ok()?;
        self.unclear.clear();
        match (self.strips.is_some(), self.min_conformities) {
            (false, MinConformities::PerGroup(min_conformities)) => {
                self.mark_long_rows(rows, groups, min_conformities, sets)
            }
            _ => self.mark_strip(rows, groups, sets),
        }
    }

    fn mark_strip(
        &mut self,
        rows: Range<usize>,
        groups: Option<&[u32]>,
        sets: &mut [u8],
    ) -> Option<()> {
        let (kernels, width, strips) =
            (self.kernels, self.batch.n_classes(), self.strips.as_mut()?);
        let allowed = match &self.batch.candidates {
            Some(candidates) => Some(self.bits.load_filled(candidates, rows.clone(), kernels)?),
            None => None,
        };
        strips.load(rows.clone())?;
        let (cutter, mut words) = (
            Cutter {
                min_conformities: self.min_conformities,
                groups,
                kernels,
            },
            [0; STRIP_ROWS],
        );
        let mut is_estimated = self.scoring.can_estimate() && self.allow_empty;
        if is_estimated {
            let (estimates, mut doubts) = (strips.estimates()?, [0; STRIP_ROWS]);
            cutter.reaching(
                estimates,
                |min_conformity| possible_estimates(min_conformity).0,
                &mut doubts,
            );
            cutter.reaching(
                estimates,
                |min_conformity| {
                    if min_conformity > 0.0 {
                        possible_estimates(min_conformity).1
                    } else {
                        0.0
                    }
                },
                &mut words,
            );
            doubts
                .iter_mut()
                .zip(&words)
                .for_each(|(doubt, word)| *doubt ^= word);
            self.unclear.extend(kernels.rows_with_bits(&doubts));
            // A whole strip costs as much as a sixteenth of its rows would, one at a time.
            is_estimated = self.unclear.len() <= rows.len() / 16;
        }
        if !is_estimated {
            self.unclear.clear();
            match strips.conformities()? {
                Conformities::Stored(conformities) => {
                    cutter.reaching(conformities, |min_conformity| min_conformity, &mut words)
                }
                Conformities::Computed(conformities) => {
                    cutter.reaching(conformities, |min_conformity| min_conformity, &mut words)
                }
            }
        }
        let words = &mut words[..rows.len()];
        words
            .iter_mut()
            .zip(allowed.unwrap_or_default())
            .for_each(|(word, allowed)| *word &= allowed);
        if !self.allow_empty {
            for (row, word) in words.iter_mut().enumerate().filter(|(_, word)| **word == 0) {
                let allowed = allowed.map_or(u32::MAX >> (32 - width), |allowed| allowed[row]);
                let better = |best, class| {
                    if strips.preference(row, class) > strips.preference(row, best) {
                        class
                    } else {
                        best
                    }
                };
                *word = 1 << classes_of(allowed).reduce(better)?;
            }
        }
        kernels.bits_to_mask(words, width, sets);
        Some(())
    }

    /// Turns each row's threshold into a logit, and compares the logits as they are.
    fn mark_long_rows(
        &mut self,
        rows: Range<usize>,
        groups: Option<&[u32]>,
        min_conformities: &[f64],
        sets: &mut [u8],
    ) -> Option<()> {
        let (kernels, width, matrix) = (self.kernels, self.batch.n_classes(), &self.batch.values);
        let logits = matrix.rows(rows.clone(), kernels, &mut self.copied).ok()?;
        let ahead = matrix
            .row_major()
            .map_or(Ahead::default(), |_| Ahead::after(logits));
        let parts = logits
            .chunks(width)
            .zip(sets.chunks_mut(width))
            .zip(ahead.parts(rows.len()));
        for (index, ((row, set), ahead)) in parts.enumerate() {
            let min_conformity = min_conformities[groups.map_or(0, |codes| codes[index] as usize)];
            let (low, high) = kernels
                .normaliser(row, ahead)?
                .logits_around(min_conformity);
            if kernels.mark_reaching(row, T::at_least(high), T::at_least(low), set) {
                self.unclear.push(index);
            }
        }
        if let Some(candidates) = &self.batch.candidates {
            self.candidates
                .load(candidates, rows.clone(), kernels, Ahead::default())
                .ok()?;
            self.candidates.require_members(rows.start).ok()?;
            self.candidates.intersect(sets);
        }
        if !self.allow_empty {
            let empty = sets
                .chunks(width)
                .enumerate()
                .filter(|(_, set)| !set.contains(&1));
            self.unclear.extend(empty.map(|(index, _)| index));
        }
        Some(())
    }
}

/// The thresholds of a strip's cells.
struct Cutter<'a> {
    min_conformities: MinConformities<'a>,
    groups: Option<&'a [u32]>,
    kernels: Kernels,
}

impl Cutter<'_> {
    /// Writes the classes that reach their thresholds, after `moving` each.
    fn reaching<T: Real>(&self, strip: &Strip<T>, moving: impl Fn(f64) -> f64, words: &mut [u32]) {
        let bound = |min_conformity: &f64| T::at_least(moving(*min_conformity));
        let mut bounds = [T::default(); STRIP_ROWS];
        let bounds = match (self.min_conformities, self.groups) {
            (MinConformities::PerGroup(min_conformities), None) => {
                Bounds::All(bound(&min_conformities[0]))
            }
            (MinConformities::PerGroup(min_conformities), Some(groups))
                if min_conformities.len() <= FEW_CLASSES =>
            {
                let mut by_group = [T::default(); FEW_CLASSES];
                by_group
                    .iter_mut()
                    .zip(min_conformities)
                    .for_each(|(out, min_conformity)| *out = bound(min_conformity));
                bounds
                    .iter_mut()
                    .zip(groups)
                    .for_each(|(out, &group)| *out = by_group[group as usize % FEW_CLASSES]);
                Bounds::ByRow(&bounds)
            }
            (MinConformities::PerGroup(min_conformities), Some(groups)) => {
                bounds
                    .iter_mut()
                    .zip(groups)
                    .for_each(|(out, &group)| *out = bound(&min_conformities[group as usize]));
                Bounds::ByRow(&bounds)
            }
            (MinConformities::PerClass(min_conformities), _) => {
                bounds
                    .iter_mut()
                    .zip(min_conformities)
                    .for_each(|(out, min_conformity)| *out = bound(min_conformity));
                Bounds::ByClass(&bounds)
            }
        };
        self.kernels.strip_reaching(strip, bounds, words);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::examples::Example;
    use crate::runtime::shortcut_rows;
    use crate::score::Score;

    /// Whether a shortcut settles all rows of the first block but at most one.
    fn is_taken(batch: &Batch<f32>, scoring: Scoring, min_conformities: MinConformities) -> bool {
        let n_rows = shortcut_rows(batch.n_classes());
        let mut sets = vec![0; n_rows * batch.n_classes()];
        Shortcuts::new(batch, scoring, min_conformities, true, Kernels::best()).is_some_and(
            |mut found| found.mark(0..n_rows, &mut sets).is_some() && found.unclear.len() <= 1,
        )
    }

    #[test]
    fn each_shortcut_takes_the_ordinary_rows_that_it_is_for() {
        let (few, many) = (Example::new(10), Example::new(100));
        let (lac, min_conformity) = (Scoring::new(Score::Lac), MinConformities::PerGroup(&[0.03]));
        let logits = Scoring {
            logits: true,
            ..lac
        };
        assert!(is_taken(&few.logits(), logits, min_conformity));
        assert!(is_taken(&many.logits(), logits, min_conformity));
        assert!(is_taken(&few.masked(), lac, min_conformity));
        assert!(is_taken(
            &few.masked(),
            Scoring::new(Score::Aps),
            min_conformity
        ));
        assert!(is_taken(
            &few.masked(),
            lac,
            MinConformities::PerClass(&[0.1; 10])
        ));
        assert!(!is_taken(&many.masked(), lac, min_conformity));
    }
}
