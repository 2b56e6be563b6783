//! Which values are acceptable.

use crate::error::{Error, Problem, Result};
use crate::kernels::Kernels;
use crate::real::Real;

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
            Self::Probabilities => (0.0, 1.0),
            Self::Logits => (f64::NEG_INFINITY, f64::MAX),
            Self::Scores => (f64::NEG_INFINITY, f64::INFINITY),
        };
        (T::at_least(low), T::at_most(high))
    }

    /// Checks `values`; `place` gives the row and column of the value at an index.
    pub fn check<T: Real>(
        self,
        values: &[T],
        kernels: Kernels,
        place: impl Fn(usize) -> (usize, usize),
    ) -> Result<()> {
        let (low, high) = self.bounds();
        if kernels.all_within(values, low, high) {
            return Ok(());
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

pub(crate) fn check_sum<T: Real>(probabilities: &[T], row: usize, tolerance: f64) -> Result<()> {
    let (chunks, rest) = probabilities.as_chunks::<4>();
    let mut lanes = [0.0; 4];
    for chunk in chunks {
        lanes = std::array::from_fn(|lane| lanes[lane] + chunk[lane].into());
    }
    let sum = rest.iter().map(|&p| p.into()).chain(lanes).sum::<f64>();
    if (sum - 1.0).abs() <= tolerance {
        Ok(())
    } else {
        Err(Problem::RowSum(sum).in_row(row))
    }
}
