//! A shortcut for `max` and `min`, which need one value of each row.
//!
//! On logits it filters and refines. A row whose estimate lies clear of every window counts as its
//! exact value would, so the estimate stands in for it. Only the few others are worked out.

use std::ops::Range;

use super::rule::Reducer;
use crate::error::Result;
use crate::input::{Batch, Sets};
use crate::kernels::{Ahead, Kernels, Real, STRIP_ROWS, classes_of, possible_estimates};
use crate::read::{Candidates, Conformities, RowBits, Scoring, StripReader};
use crate::select::Plan;

/// Which rows of logits need their exact value.
pub(super) enum Exactly {
    All,
    /// Those whose estimate lies in one of these ranges, by group.
    Within(Vec<Vec<(f64, f64)>>),
    /// None: a sample only has to say roughly where to look.
    None,
}

impl Exactly {
    pub fn new<T: Real>(batch: &Batch<T>, scoring: Scoring, plan: &Plan, sampling: bool) -> Self {
        let widened = |(low, high)| (possible_estimates(low).0, possible_estimates(high).1);
        let ranges = |group| plan.ranges(group).map(widened).collect();
        match scoring.can_estimate() {
            true if sampling && batch.has_many_classes() => Self::None,
            true if plan.only_counts_outside() => {
                Self::Within((0..batch.n_groups()).map(ranges).collect())
            }
            _ => Self::All,
        }
    }

    /// Lists the rows that need it.
    fn list(
        &self,
        estimates: &[f64],
        groups: Option<&[u32]>,
        kernels: Kernels,
        rows: &mut Vec<u32>,
    ) {
        rows.clear();
        let Self::Within(ranges) = self else { return };
        if let (None, [(low, high)]) = (groups, &ranges[0][..]) {
            kernels.sift(estimates, *low, *high, rows);
            return;
        }
        for (row, &estimate) in (0..).zip(estimates) {
            let ranges = &ranges[groups.map_or(0, |codes| codes[row as usize] as usize)];
            if ranges.iter().fold(false, |any, range| {
                any | ((range.0 <= estimate) & (estimate <= range.1))
            }) {
                rows.push(row);
            }
        }
    }
}

/// One thread's state.
pub(super) struct Extremes<'a, 'data, T> {
    batch: &'a Batch<'data, T>,
    sets: &'a Sets<'data>,
    scoring: Scoring,
    worst: bool,
    exactly: &'a Exactly,
    kernels: Kernels,
    /// `None` for rows of many logits.
    strips: Option<StripReader<'a, 'data, T>>,
    bits: RowBits,
    candidates: Candidates,
    copied: Vec<T>,
    stored: Box<[T; STRIP_ROWS]>,
    values: Box<[f64; STRIP_ROWS]>,
    unclear: Vec<u32>,
    terms: Vec<f64>,
}

impl<'a, 'data, T: Real> Extremes<'a, 'data, T> {
    /// `None` where the shortcut does not apply, or would gain nothing.
    pub fn new(
        batch: &'a Batch<'data, T>,
        scoring: Scoring,
        worst: bool,
        exactly: &'a Exactly,
        kernels: Kernels,
    ) -> Option<Self> {
        let (sets, strips) = (
            batch.candidates.as_ref()?,
            StripReader::new(batch, scoring, kernels),
        );
        let estimated = !matches!(exactly, Exactly::All) && batch.top_k.is_none();
        (estimated || strips.is_some() && !scoring.reads_candidates_alone(sets)).then(|| Self {
            batch,
            sets,
            scoring,
            worst,
            exactly,
            kernels,
            strips,
            bits: RowBits::default(),
            candidates: Candidates::default(),
            copied: Vec::new(),
            stored: Box::new([T::default(); STRIP_ROWS]),
            values: Box::new([0.0; STRIP_ROWS]),
            unclear: Vec::new(),
            terms: Vec::new(),
        })
    }

    /// Adds a block of rows. False, with nothing added, if any may be bad.
    pub fn add(&mut self, rows: Range<usize>, reducer: &mut Reducer) -> Result<bool> {
        let groups = self.batch.groups_of(rows.clone(), self.kernels)?;
        let found = match self.strips {
            Some(_) => self.of_strip(rows.clone(), groups),
            None => self.of_long_rows(rows.clone(), groups),
        };
        match found {
            Some(Found::Stored) => {
                reducer.add_rows(rows.clone(), &self.stored[..rows.len()], groups)?
            }
            Some(Found::Values) => {
                reducer.add_rows(rows.clone(), &self.values[..rows.len()], groups)?
            }
            None => return Ok(false),
        }
        Ok(true)
    }

    /// Whether estimates stood in for most rows of the last block.
    #[cfg(test)]
    pub fn has_estimated(&self) -> bool {
        let n_rows = crate::runtime::shortcut_rows(self.batch.n_classes());
        matches!(self.exactly, Exactly::Within(_)) && self.unclear.len() <= n_rows / 8
    }

    fn of_strip(&mut self, rows: Range<usize>, groups: Option<&[u32]>) -> Option<Found> {
        let (kernels, worst, strips) = (self.kernels, self.worst, self.strips.as_mut()?);
        let members = self.bits.load_filled(self.sets, rows.clone(), kernels)?;
        strips.load(rows.clone())?;
        if !self.scoring.score.is_cellwise() {
            strips.extreme_conformities(members, worst, &mut self.values)?;
            return Some(Found::Values);
        }
        if !matches!(self.exactly, Exactly::All) {
            strips.estimate_extremes(members, worst, &mut self.values)?;
            let values = &mut self.values[..rows.len()];
            self.exactly
                .list(values, groups, kernels, &mut self.unclear);
            // A whole strip costs as much as an eighth of its rows would, one at a time.
            if self.unclear.len() <= rows.len() / 8 {
                for index in self.unclear.iter().map(|&index| index as usize) {
                    let row = rows.start + index;
                    let logits = self
                        .batch
                        .values
                        .rows(row..row + 1, kernels, &mut self.copied)
                        .ok()?;
                    let total = kernels.softmax_terms(logits, &mut self.terms);
                    let terms = classes_of(members[index]).map(|class| self.terms[class]);
                    values[index] = extreme(terms, worst) / total;
                }
                return Some(Found::Values);
            }
        }
        Some(match strips.conformities()? {
            Conformities::Stored(conformities) => {
                kernels.strip_extremes(conformities, members, worst, &mut self.stored);
                Found::Stored
            }
            Conformities::Computed(conformities) => {
                kernels.strip_extremes(conformities, members, worst, &mut self.values);
                Found::Values
            }
        })
    }

    fn of_long_rows(&mut self, rows: Range<usize>, groups: Option<&[u32]>) -> Option<Found> {
        let (kernels, width, matrix) = (self.kernels, self.batch.n_classes(), &self.batch.values);
        self.candidates
            .load(self.sets, rows.clone(), kernels, Ahead::default())
            .ok()?;
        self.candidates.require_members(rows.start).ok()?;
        let logits = matrix.rows(rows.clone(), kernels, &mut self.copied).ok()?;
        let values = &mut self.values[..rows.len()];
        let ahead = matrix
            .row_major()
            .map_or(Ahead::default(), |_| Ahead::after(logits));
        let parts = logits
            .chunks(width)
            .zip(self.candidates.rows())
            .zip(ahead.parts(rows.len()));
        for (value, ((row, cells), ahead)) in values.iter_mut().zip(parts) {
            let logit = extreme(
                cells.iter().map(|&cell| logits[cell as usize].into()),
                self.worst,
            );
            *value = kernels.normaliser(row, ahead)?.probability(logit);
        }
        self.exactly
            .list(values, groups, kernels, &mut self.unclear);
        for index in self.unclear.iter().map(|&index| index as usize) {
            let total = kernels.softmax_terms(&logits[index * width..][..width], &mut self.terms);
            let cells = self.candidates.rows().nth(index)?.iter();
            let terms = cells.map(|&cell| self.terms[cell as usize - index * width]);
            values[index] = extreme(terms, self.worst) / total;
        }
        Some(Found::Values)
    }
}

/// Where a block's values are.
enum Found {
    Stored,
    Values,
}

fn extreme(values: impl Iterator<Item = f64>, smallest: bool) -> f64 {
    match smallest {
        true => values.fold(f64::INFINITY, f64::min),
        false => values.fold(f64::NEG_INFINITY, f64::max),
    }
}
