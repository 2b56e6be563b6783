//! Everything that is known about some rows.

use std::ops::Range;

use super::{Draws, Matrix, Sets, Weights};
use crate::MAX_CLASSES;
use crate::error::{Problem, Result, ensure};
use crate::kernels::{Ahead, Real};

/// Borrowed rows, paired by position.
#[derive(Clone)]
pub struct Batch<'a, T> {
    /// Probabilities, logits or precomputed scores.
    pub values: Matrix<'a, T>,
    /// Required for calibration; prediction intersects its sets with them.
    pub candidates: Option<Sets<'a>>,
    /// For the weighted rule.
    pub weights: Weights<'a>,
    /// For covariate shift: the weight of each row.
    pub sample_weight: Option<&'a [f64]>,
    /// For calibration per group.
    pub groups: Option<Groups<'a>>,
    /// For randomised scores.
    pub draws: Draws<'a>,
}

/// The group of each row.
#[derive(Clone, Copy)]
pub struct Groups<'a> {
    /// One code per row, each below `count`.
    pub codes: &'a [u32],
    /// The number of groups.
    pub count: usize,
}

impl<'a, T: Real> Batch<'a, T> {
    /// A batch with equal weights, one group and no randomisation.
    pub fn new(values: Matrix<'a, T>, candidates: Option<Sets<'a>>) -> Self {
        Self {
            values,
            candidates,
            weights: Weights::Equal,
            sample_weight: None,
            groups: None,
            draws: Draws::Fixed,
        }
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.values.n_rows()
    }

    /// The number of classes.
    pub fn n_classes(&self) -> usize {
        self.values.n_columns()
    }

    pub(crate) fn n_groups(&self) -> usize {
        self.groups.map_or(1, |groups| groups.count)
    }

    /// Starts to fetch a few rows that will be read next.
    pub(crate) fn prefetch(&self, rows: Range<usize>) {
        self.values.prefetch(rows.clone());
        match &self.candidates {
            Some(Sets::Mask(mask)) => mask.prefetch(rows),
            Some(Sets::Ragged { offsets, .. }) => Ahead::of(&offsets[rows]).fetch(),
            Some(Sets::Single { labels, .. }) => Ahead::of(&labels[rows]).fetch(),
            Some(Sets::SingleWide { labels, .. }) => Ahead::of(&labels[rows]).fetch(),
            None => {}
        }
    }

    /// Checks that the parts agree, so that later stages can index freely.
    pub(crate) fn check_shapes(&self) -> Result<()> {
        if !(1..=MAX_CLASSES).contains(&self.n_classes()) {
            return Err(Problem::ClassCount(self.n_classes()).into());
        }
        let sets = self.candidates.as_ref();
        let weights = self.weights.shape();
        let rows = [
            ("candidates", sets.map(Sets::n_rows)),
            ("weights", weights.map(|shape| shape.0)),
            ("sample weights", self.sample_weight.map(<[f64]>::len)),
            ("groups", self.groups.map(|groups| groups.codes.len())),
            ("ids or draws", self.draws.len()),
        ];
        let columns = [
            ("candidates", sets.map(Sets::n_classes)),
            ("weights", weights.map(|shape| shape.1)),
        ];
        agree("rows", self.n_rows(), &rows)?;
        agree("columns", self.n_classes(), &columns)?;
        let known = |groups: Groups| {
            let largest = groups.codes.iter().copied().max();
            largest.is_none_or(|code| (code as usize) < groups.count)
        };
        ensure(self.groups.is_none_or(known), "a group code is too large")
    }
}

pub(crate) fn agree(
    unit: &'static str,
    expected: usize,
    lengths: &[(&'static str, Option<usize>)],
) -> Result<()> {
    for &(what, length) in lengths {
        if let Some(found) = length.filter(|&found| found != expected) {
            let problem = Problem::Shape {
                what,
                unit,
                expected,
                found,
            };
            return Err(problem.into());
        }
    }
    Ok(())
}
