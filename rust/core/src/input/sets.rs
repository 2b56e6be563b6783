//! Borrowed label sets.

use super::Matrix;
use crate::MAX_CLASSES;
use crate::error::{Problem, Result};

/// One set of class indices per row.
#[derive(Clone)]
pub enum Sets<'a> {
    /// Any byte but 0 is a member.
    Mask(Matrix<'a, u8>),
    /// Row `i` holds `indices[offsets[i]..offsets[i + 1]]`, in rising order.
    Ragged {
        /// The members of every row, end to end.
        indices: &'a [i32],
        /// One more than there are rows.
        offsets: &'a [i64],
        /// Every index is below it.
        n_classes: usize,
    },
    /// Exactly one label per row.
    Single {
        /// The label of each row.
        labels: &'a [i32],
        /// Every label is below it.
        n_classes: usize,
    },
    /// As `Single`, in NumPy's default integer type, which would take longer to narrow than to use.
    SingleWide {
        /// The label of each row.
        labels: &'a [i64],
        /// Every label is below it.
        n_classes: usize,
    },
}

impl Sets<'_> {
    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        match self {
            Self::Mask(mask) => mask.n_rows(),
            Self::Ragged { offsets, .. } => offsets.len().saturating_sub(1),
            Self::Single { labels, .. } => labels.len(),
            Self::SingleWide { labels, .. } => labels.len(),
        }
    }

    /// The number of classes.
    pub fn n_classes(&self) -> usize {
        match self {
            Self::Mask(mask) => mask.n_columns(),
            Self::Ragged { n_classes, .. }
            | Self::Single { n_classes, .. }
            | Self::SingleWide { n_classes, .. } => *n_classes,
        }
    }

    pub(crate) fn checked_classes(&self) -> Result<usize> {
        match self.n_classes() {
            n_classes @ 1..=MAX_CLASSES => Ok(n_classes),
            n_classes => Err(Problem::ClassCount(n_classes).into()),
        }
    }
}
