//! Which values are acceptable.

use crate::error::{Error, Problem, Result};
use crate::kernels::{Kernels, Real};

/// Averages of probabilities stray past 1 by a few rounding errors, of float32 at worst.
const LARGEST_PROBABILITY: f64 = 1.0 + 4.0 * f32::EPSILON as f64;

/// What the cells of a matrix are.
#[derive(Clone, Copy)]
pub(crate) enum Domain {
    Probabilities,
    Logits,
    Scores,
}

impl Domain {
    pub fn bounds<T: Real>(self) -> (T, T) {
        let (low, high) = match self {
            Self::Probabilities => (0.0, LARGEST_PROBABILITY),
            Self::Logits => (f64::NEG_INFINITY, f64::MAX),
            Self::Scores => (f64::NEG_INFINITY, f64::INFINITY),
        };
        (T::at_least(low), T::at_most(high))
    }

    /// Checks `values`, and returns their rough total. `place` gives the row and column of the
    /// value at an index.
    pub fn check<T: Real>(
        self,
        values: &[T],
        kernels: Kernels,
        place: impl Fn(usize) -> (usize, usize),
    ) -> Result<f64> {
        let (low, high) = self.bounds();
        if let Some(total) = kernels.total_within(values, (low, high)) {
            return Ok(total);
        }
        let outside = |value: &T| !(low..=high).contains(value);
        Err(match values.iter().position(outside) {
            Some(index) => self.fault(values[index], place(index)),
            None => Problem::Changed.into(),
        })
    }

    fn fault<T: Real>(self, value: T, (row, column): (usize, usize)) -> Error {
        let problem = match self {
            _ if value.into().is_nan() => Problem::NotANumber,
            Self::Logits => Problem::InfiniteLogit,
            // Through text, so that a float32 shows as the user knows it.
            _ => Problem::NotAProbability(value.to_string().parse().unwrap_or(value.into())),
        };
        problem.in_cell(row, column)
    }
}
