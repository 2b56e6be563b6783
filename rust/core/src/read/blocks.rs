//! Reading a batch in checked blocks that fit the first-level cache.

use std::ops::Range;

use super::{Candidates, Domain, Listed, Listing, SumCheck};
use crate::error::{Problem, Result};
use crate::input::{Batch, Draws, Sets};
use crate::kernels::{Ahead, Floats, Kernels, Real, room};
use crate::runtime::{block_rows, split};
use crate::score::Score;

/// In rows this short, the candidates lie in nearly every cache line, so every cell is checked.
const DENSE_ROW_BYTES: usize = 128;

/// How to read and score a batch's values.
#[derive(Debug, Clone, Copy)]
pub struct Scoring {
    /// The score.
    pub score: Score,
    /// Whether the values are logits: for a softmax, or for a sigmoid with `Membership`.
    pub logits: bool,
    /// Whether to check every cell and row sum, even where that takes longer than the work.
    pub full_check: bool,
    /// How far from 1 any row may sum. One whose values show that they were rounded may stray more.
    pub sum_tolerance: f64,
}

impl Scoring {
    /// Probabilities under the fast check.
    pub fn new(score: Score) -> Self {
        Self {
            score,
            logits: false,
            full_check: false,
            sum_tolerance: 1e-3,
        }
    }

    /// Whether a conformity is a softmax's output, of which there are quick estimates.
    pub(crate) fn can_estimate(&self) -> bool {
        self.logits && self.score == Score::Lac
    }

    /// Whether the candidates' cells are listed and are their conformities, so that a strip gains
    /// nothing.
    pub(crate) fn reads_candidates_alone(&self, sets: &Sets) -> bool {
        self.score.is_cellwise() && !self.logits && !matches!(sets, Sets::Mask(_))
    }

    pub(crate) fn domain(&self) -> Domain {
        match self.score {
            Score::Precomputed => Domain::Scores,
            _ if self.logits => Domain::Logits,
            _ => Domain::Probabilities,
        }
    }
}

/// Consecutive rows, as probabilities or precomputed scores.
pub(crate) struct Block<'a, T> {
    pub rows: Range<usize>,
    pub width: usize,
    /// Row-major.
    pub values: &'a [T],
    /// False where the visitor must check the values that it reads.
    pub checked: bool,
    /// No row's set is empty.
    pub candidates: Option<&'a mut Candidates>,
    pub groups: Option<&'a [u32]>,
    pub draws: Draws<'a>,
    /// What the visitor should prefetch of the next block.
    pub ahead: Ahead,
}

impl<T: Real> Block<'_, T> {
    /// The conformity of every cell.
    pub fn fit_all(&self, score: Score, kernels: Kernels, conformities: &mut [f64]) {
        let draw = |index| self.draws.at(self.rows.start + index);
        score.fit_all(self.values, self.width, draw, kernels, conformities);
    }

    pub fn group(&self, row_in_block: usize) -> usize {
        self.groups.map_or(0, |codes| codes[row_in_block] as usize)
    }
}

/// What a visitor checks itself as it reads, when the score is cellwise.
#[derive(Clone, Copy)]
pub(crate) enum Checks {
    Nothing,
    /// And it reads no other cell.
    Candidates,
    EveryCell,
}

/// The next stage. It is generic because logits arrive as float64 whatever their type was.
pub(crate) trait Visitor {
    fn checks(&self) -> Checks {
        Checks::Nothing
    }

    fn visit<T: Real>(&mut self, block: Block<T>) -> Result<()>;

    /// The same for rows that list only their top classes.
    fn visit_listed(&mut self, block: Listed) -> Result<()>;
}

/// A [`Visitor`] as a trait object, so that the reader is compiled once for all of them.
pub(crate) trait AnyVisitor {
    fn checks(&self) -> Checks;

    fn visit_single(&mut self, block: Block<f32>) -> Result<()>;

    fn visit_double(&mut self, block: Block<f64>) -> Result<()>;

    fn visit_listed(&mut self, block: Listed) -> Result<()>;
}

impl<V: Visitor> AnyVisitor for V {
    fn checks(&self) -> Checks {
        Visitor::checks(self)
    }

    fn visit_single(&mut self, block: Block<f32>) -> Result<()> {
        self.visit(block)
    }

    fn visit_double(&mut self, block: Block<f64>) -> Result<()> {
        self.visit(block)
    }

    fn visit_listed(&mut self, block: Listed) -> Result<()> {
        Visitor::visit_listed(self, block)
    }
}

/// One thread's view of a batch.
pub(crate) struct Reader<'a, 'data, T> {
    batch: &'a Batch<'data, T>,
    scoring: Scoring,
    kernels: Kernels,
    sums: SumCheck,
    candidates: Candidates,
    copied: Vec<T>,
    probabilities: Vec<f64>,
    listing: Listing,
}

impl<'a, 'data, T: Real> Reader<'a, 'data, T> {
    pub fn new(batch: &'a Batch<'data, T>, scoring: Scoring, kernels: Kernels) -> Self {
        Self {
            batch,
            scoring,
            kernels,
            sums: SumCheck::new(batch, scoring, kernels),
            candidates: Candidates::default(),
            copied: Vec::new(),
            probabilities: Vec::new(),
            listing: Listing::default(),
        }
    }

    pub fn read(&mut self, rows: Range<usize>, visitor: &mut dyn AnyVisitor) -> Result<()> {
        if self.batch.top_k.is_some() {
            let step = block_rows(self.batch.row_cost());
            return split(rows, step).try_for_each(|rows| self.read_listed(rows, visitor));
        }
        let Scoring {
            score,
            logits,
            full_check,
            ..
        } = self.scoring;
        let masked = matches!(self.batch.candidates, Some(Sets::Mask(_)));
        let short = self.batch.n_classes() * size_of::<T>() <= DENSE_ROW_BYTES;
        let checks = match visitor.checks() {
            _ if logits || !score.is_cellwise() => Checks::Nothing,
            Checks::Candidates if masked || short || full_check => Checks::Nothing,
            checks => checks,
        };
        let step = match (checks, self.batch.values.row_major()) {
            // Many scattered reads in flight hide the latency of each.
            (Checks::Candidates, Some(_)) => 256,
            _ => block_rows(self.batch.n_classes()),
        };
        let checked = matches!(checks, Checks::Nothing);
        split(rows, step).try_for_each(|rows| self.read_block(rows, checked, visitor))
    }

    fn read_listed(&mut self, rows: Range<usize>, visitor: &mut dyn AnyVisitor) -> Result<()> {
        let (batch, kernels) = (self.batch, self.kernels);
        let values = batch.values.rows(rows.clone(), kernels, &mut self.copied)?;
        self.listing
            .load(batch, values, rows.clone(), self.scoring.score, kernels)?;
        if let Some(sets) = &batch.candidates {
            self.candidates
                .load(sets, rows.clone(), kernels, Ahead::default())?;
            self.candidates.require_members(rows.start)?;
        }
        visitor.visit_listed(Listed {
            width: batch.n_classes(),
            listing: &self.listing,
            candidates: batch.candidates.as_ref().map(|_| &self.candidates),
            groups: batch.groups_of(rows.clone(), kernels)?,
            rows,
        })
    }

    fn read_block(
        &mut self,
        rows: Range<usize>,
        checked: bool,
        visitor: &mut dyn AnyVisitor,
    ) -> Result<()> {
        let (batch, scoring, kernels) = (self.batch, self.scoring, self.kernels);
        let width = batch.n_classes();
        let values = batch.values.rows(rows.clone(), kernels, &mut self.copied)?;
        if checked {
            let place = |cell| (rows.start + cell / width, cell % width);
            let total = scoring.domain().check(values, kernels, place)?;
            self.sums.check_total(values, rows.clone(), total)?;
        }
        self.sums.check_sample(values, rows.clone())?;
        let dense = checked || size_of_val(values) <= rows.len() * DENSE_ROW_BYTES;
        let in_place = dense && batch.values.row_major().is_some();
        let mut ahead = if in_place {
            Ahead::after(values)
        } else {
            Ahead::default()
        };
        let mut candidates = None;
        if let Some(sets) = &batch.candidates {
            let now;
            (now, ahead) = ahead.split(2);
            self.candidates.load(sets, rows.clone(), kernels, now)?;
            self.candidates.require_members(rows.start)?;
            candidates = Some(&mut self.candidates);
        }
        let groups = batch.groups_of(rows.clone(), kernels)?;
        macro_rules! block {
            ($values:expr) => {
                Block {
                    values: $values,
                    rows,
                    width,
                    checked,
                    candidates,
                    groups,
                    draws: batch.draws,
                    ahead,
                }
            };
        }
        if !scoring.logits {
            return match T::slice(values) {
                Floats::Single(values) => visitor.visit_single(block!(values)),
                Floats::Double(values) => visitor.visit_double(block!(values)),
            };
        }
        let probabilities = room(&mut self.probabilities, values.len());
        match scoring.score {
            Score::Membership => kernels.sigmoid(values, probabilities),
            _ => kernels
                .softmax(values, width, probabilities)
                .map_err(|index| Problem::NoFiniteLogit.in_row(rows.start + index))?,
        }
        visitor.visit_double(block!(&*probabilities))
    }
}
