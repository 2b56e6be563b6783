//! Reading a batch of few classes in strips.
//!
//! Nothing here words an error. A strip with anything amiss is declined, and read again by
//! [`super::Reader`], which decides.

use std::ops::Range;

use super::{Scoring, SumCheck};
use crate::input::{Batch, Matrix};
use crate::kernels::{Ahead, Kernels, Real, STRIP_ROWS, Strip};
use crate::score::Score;

/// The conformity of every cell of a strip.
pub(crate) enum Conformities<'a, T> {
    Stored(&'a Strip<T>),
    Computed(&'a Strip<f64>),
}

/// One thread's view of a batch.
pub(crate) struct StripReader<'a, 'data, T> {
    batch: &'a Batch<'data, T>,
    scoring: Scoring,
    kernels: Kernels,
    sums: SumCheck,
    rows: Range<usize>,
    copied: Vec<T>,
    stored: Strip<T>,
    estimates: Strip<f32>,
    probabilities: Strip<f64>,
    conformities: Strip<f64>,
    draws: Box<[f64; STRIP_ROWS]>,
}

/// Fills `strip` with `rows` of `matrix`.
pub(super) fn load_strip<T: Real>(
    matrix: &Matrix<T>,
    rows: Range<usize>,
    kernels: Kernels,
    copied: &mut Vec<T>,
    strip: &mut Strip<T>,
) -> Option<()> {
    if let Some(columns) = matrix.columns(rows.clone()) {
        strip.copy(rows.len(), columns);
        return Some(());
    }
    let (n_rows, width) = (rows.len(), matrix.n_columns());
    let values = matrix.rows(rows.clone(), kernels, copied).ok()?;
    match matrix.row_major() {
        Some(all) => kernels.transpose(
            &all[rows.start * width..],
            n_rows,
            width,
            Ahead::after(values),
            strip,
        ),
        None => kernels.transpose(values, n_rows, width, Ahead::default(), strip),
    }
    Some(())
}

impl<'a, 'data, T: Real> StripReader<'a, 'data, T> {
    /// `None` unless the classes are few.
    pub fn new(batch: &'a Batch<'data, T>, scoring: Scoring, kernels: Kernels) -> Option<Self> {
        (!batch.has_many_classes() && batch.top_k.is_none()).then(|| Self {
            batch,
            scoring,
            kernels,
            sums: SumCheck::new(batch, scoring, kernels),
            rows: 0..0,
            copied: Vec::new(),
            stored: Strip::default(),
            estimates: Strip::default(),
            probabilities: Strip::default(),
            conformities: Strip::default(),
            draws: Box::new([1.0; STRIP_ROWS]),
        })
    }

    /// Moves on to `rows`, which are at most [`STRIP_ROWS`].
    pub fn load(&mut self, rows: Range<usize>) -> Option<()> {
        self.rows = rows.clone();
        load_strip(
            &self.batch.values,
            rows,
            self.kernels,
            &mut self.copied,
            &mut self.stored,
        )
    }

    /// Estimates of the softmax, for a score that [`Scoring::can_estimate`].
    pub fn estimates(&mut self) -> Option<&Strip<f32>> {
        let sound = self
            .kernels
            .estimate_softmax(&self.stored, &mut self.estimates);
        sound.then_some(&self.estimates)
    }

    /// The same for each row's worst member alone, or its best.
    pub fn estimate_extremes(
        &self,
        members: &[u32],
        worst: bool,
        out: &mut [f64; STRIP_ROWS],
    ) -> Option<()> {
        self.kernels
            .estimate_extremes(&self.stored, members, worst, out)
            .then_some(())
    }

    /// The conformity of every cell. Ask once for each strip.
    pub fn conformities(&mut self) -> Option<Conformities<'_, T>> {
        let Scoring { score, logits, .. } = self.scoring;
        self.check()?;
        if score.is_cellwise() && !logits {
            if score == Score::Precomputed {
                self.stored.negate();
            }
            return Some(Conformities::Stored(&self.stored));
        }
        self.convert()?;
        if score.is_cellwise() {
            return Some(Conformities::Computed(&self.probabilities));
        }
        (self.kernels).strip_conformities(
            score,
            &self.probabilities,
            &self.draws,
            &mut self.conformities,
        );
        Some(Conformities::Computed(&self.conformities))
    }

    /// For a score that ranks: the conformity of each row's worst member, or of its best.
    pub fn extreme_conformities(
        &mut self,
        members: &[u32],
        worst: bool,
        out: &mut [f64; STRIP_ROWS],
    ) -> Option<()> {
        self.check()?;
        self.convert()?;
        let (score, strip) = (self.scoring.score, &self.probabilities);
        (self.kernels).strip_extreme_conformities(score, strip, members, worst, &self.draws, out);
        Some(())
    }

    /// After [`StripReader::conformities`]: a cell's probability, or its precomputed conformity.
    pub fn preference(&self, row: usize, class: usize) -> f64 {
        match self.scoring.logits {
            true => self.probabilities.at(row, class),
            false => self.stored.at(row, class).into(),
        }
    }

    fn check(&mut self) -> Option<()> {
        let (rows, values) = (self.rows.clone(), &self.batch.values);
        let (within, stray) = self
            .kernels
            .check_strip(&self.stored, self.scoring.domain().bounds());
        (within && self.sums.passes(stray, rows, values, &mut self.copied)).then_some(())
    }

    /// Fills in the probabilities and the draws.
    fn convert(&mut self) -> Option<()> {
        let (kernels, stored, out) = (self.kernels, &self.stored, &mut self.probabilities);
        match self.scoring {
            Scoring { logits: false, .. } => kernels.strip_widen(stored, out),
            Scoring {
                score: Score::Membership,
                ..
            } => kernels.strip_sigmoid(stored, out),
            _ => kernels.strip_softmax(stored, out).then_some(())?,
        }
        self.batch
            .draws
            .fill(self.rows.start, kernels, &mut self.draws[..self.rows.len()]);
        Some(())
    }
}
