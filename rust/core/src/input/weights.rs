//! Borrowed weights of labels, such as votes.

use super::Matrix;

/// The weight of each label in each row, on any scale.
#[derive(Clone, Default)]
pub enum Weights<'a> {
    /// The same for all of a row's candidates.
    #[default]
    Equal,
    /// Rows by classes.
    Dense(Matrix<'a, f64>),
    /// Compressed rows. Repeated entries add up.
    Sparse {
        /// The weights that are stored, as one column.
        values: Matrix<'a, f64>,
        /// The class of each.
        indices: &'a [i32],
        /// One more than there are rows.
        offsets: &'a [i64],
        /// The number of classes.
        n_classes: usize,
    },
}

impl Weights<'_> {
    pub(crate) fn shape(&self) -> Option<(usize, usize)> {
        match self {
            Self::Equal => None,
            Self::Dense(matrix) => Some((matrix.n_rows(), matrix.n_columns())),
            Self::Sparse {
                offsets, n_classes, ..
            } => Some((offsets.len().saturating_sub(1), *n_classes)),
        }
    }
}
