//! Which values are acceptable.

use crate::error::{Error, Problem, Result};
use crate::kernels::{Kernels, Real};

/// Averages of probabilities stray past 1 by a few rounding errors, of float32 at worst.
const LARGEST_PROBABILITY: f64 = 1.0 + 4.0 * f32::EPSILON as f64;

/// The significant bits of bfloat16 and float16, and how far from 1 a row in each may sum. A
/// softmax that ran in such a type strays further than one rounding would take it.
const HALF_PRECISIONS: [(u32, f64); 2] = [(8, 0.03), (11, 0.02)];

/// Rounding that loses more than this leaves no distribution to speak of.
const MOST_LOST: f64 = 0.5;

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

pub(crate) fn check_sum<T: Real>(
    probabilities: &[T],
    row: usize,
    tolerance: f64,
    kernels: Kernels,
) -> Result<()> {
    let sum = kernels.sum(probabilities);
    if (sum - 1.0).abs() <= tolerance || rounding_explains(probabilities, sum - 1.0) {
        Ok(())
    } else {
        Err(Problem::RowSum(sum).in_row(row))
    }
}

/// Whether every value of `row` bears the mark of one rounding, which can cause this `excess`.
///
/// One value at full precision clears the whole row, so a light class that is missing shows.
#[cold]
fn rounding_explains<T: Real>(row: &[T], excess: f64) -> bool {
    let values = || row.iter().map(|&p| -> f64 { p.into() });
    let was_half_precision = |(bits, tolerance): (u32, f64)| {
        excess.abs() <= tolerance && values().all(|p| p.to_bits().trailing_zeros() >= 53 - bits)
    };
    // Any cell may have been rounded down, but only those above 0 up.
    let n_rounded = values().filter(|&p| excess < 0.0 || p > 0.0).count() as f64;
    let is_whole = |steps: f64| (steps - steps.round()).abs() <= steps * f64::from(f32::EPSILON);
    let had_decimals = |steps: f64| {
        excess.abs() <= (n_rounded * 0.500_001 / steps).min(MOST_LOST)
            && values().all(|p| is_whole(p * steps))
    };
    HALF_PRECISIONS.into_iter().any(was_half_precision)
        || [1e2, 1e3, 1e4, 1e5, 1e6].into_iter().any(had_decimals)
}
