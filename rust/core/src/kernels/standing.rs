//! Where a label stands in its row: all that a score may ask.

use std::ops::{Add, Mul, Neg, Sub};

use super::{Kernels, Real};

/// A float64, or a vector with one for each of several rows.
pub(crate) trait Number:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
}

impl<N> Number for N where
    N: Copy
        + Add<Output = N>
        + Sub<Output = N>
        + Mul<Output = N>
        + Neg<Output = N>
        + Add<f64, Output = N>
        + Sub<f64, Output = N>
        + Mul<f64, Output = N>
{
}

/// Labels rank by falling probability, and ties by rising index.
pub(crate) trait Standing {
    type Number: Number;

    fn probability(&self) -> Self::Number;

    /// The probability ranked before the label, plus `own`.
    fn mass_before(&self, own: Self::Number) -> Self::Number;

    /// The probability ranked after the label, plus `own`.
    fn mass_after(&self, own: Self::Number) -> Self::Number;

    /// Counted from 1.
    fn rank(&self) -> Self::Number;

    /// The largest probability of another label, or 0.
    fn rival(&self) -> Self::Number;

    /// `then` where `value` is above `bound`, and `otherwise` elsewhere.
    fn if_above(
        value: Self::Number,
        bound: f64,
        then: Self::Number,
        otherwise: Self::Number,
    ) -> Self::Number;
}

/// A score, written once for every kind of [`Standing`].
pub(crate) trait Formula: Copy {
    /// The conformity of a label whose row has the uniform draw `u`.
    fn conformity<S: Standing>(self, label: &S, u: S::Number) -> S::Number;
}

/// A label of an unsorted row. Each question takes a pass over the row.
pub(crate) struct InRow<'a, T> {
    pub row: &'a [T],
    pub label: usize,
    pub kernels: Kernels,
}

impl<T: Real> Standing for InRow<'_, T> {
    type Number = f64;

    #[inline]
    fn if_above(value: f64, bound: f64, then: f64, otherwise: f64) -> f64 {
        if value > bound { then } else { otherwise }
    }

    #[inline]
    fn probability(&self) -> f64 {
        self.row[self.label].into()
    }

    #[inline]
    fn mass_before(&self, own: f64) -> f64 {
        self.kernels.mass_before(self.row, self.label, own)
    }

    #[inline]
    fn mass_after(&self, own: f64) -> f64 {
        self.kernels.mass_after(self.row, self.label, own)
    }

    fn rank(&self) -> f64 {
        let ((earlier, later), p) = (self.row.split_at(self.label), self.row[self.label]);
        let before = self.kernels.compile(
            #[inline(always)]
            || {
                let earlier: u32 = earlier.iter().map(|&other| u32::from(other >= p)).sum();
                earlier + later.iter().map(|&other| u32::from(other > p)).sum::<u32>()
            },
        );
        f64::from(before + 1)
    }

    fn rival(&self) -> f64 {
        let sides = [&self.row[..self.label], &self.row[self.label + 1..]];
        let [earlier, later] = sides.map(|side| self.kernels.largest(side).into());
        earlier.max(later).max(0.0)
    }
}

/// A label whose standing has been worked out.
#[derive(Clone, Copy)]
pub(crate) struct Known {
    pub probability: f64,
    pub before: f64,
    pub after: f64,
    pub rank: usize,
    pub rival: f64,
}

impl Standing for Known {
    type Number = f64;

    #[inline]
    fn if_above(value: f64, bound: f64, then: f64, otherwise: f64) -> f64 {
        if value > bound { then } else { otherwise }
    }

    fn probability(&self) -> f64 {
        self.probability
    }

    fn mass_before(&self, own: f64) -> f64 {
        self.before + own
    }

    fn mass_after(&self, own: f64) -> f64 {
        self.after + own
    }

    fn rank(&self) -> f64 {
        self.rank as f64
    }

    fn rival(&self) -> f64 {
        self.rival
    }
}
