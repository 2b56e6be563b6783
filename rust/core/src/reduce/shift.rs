//! Rows' weights under covariate shift, in fixed point.

use std::ops::Range;

use crate::error::{Problem, Result};
use crate::kernels::{Ahead, Kernels, Real, room};
use crate::select::{Entries, Summary};

/// The bound on every row's weight. It alone sets the unit, so that all batches share one.
#[derive(Debug, Clone, Copy)]
pub struct MaxWeight {
    bound: f64,
    /// Two powers of two that turn a weight into units. Their product may be out of range.
    factors: [f64; 2],
}

impl MaxWeight {
    /// Fails unless `bound` is finite and positive.
    pub fn new(bound: f64) -> Result<Self> {
        if !(bound > 0.0 && bound.is_finite()) {
            return Err(Problem::Invalid("`max_weight` must be finite and above 0").into());
        }
        let shift = 62 - libm::ilogb(bound);
        let factors = [shift / 2, shift - shift / 2].map(|half| libm::scalbn(1.0, half));
        Ok(Self { bound, factors })
    }

    /// The bound in units, exactly: at least 2^62, and below 2^63.
    pub fn units(self) -> u64 {
        self.scaled(self.bound) as u64
    }

    #[inline(always)]
    fn scaled(self, weight: f64) -> f64 {
        weight * self.factors[0] * self.factors[1]
    }

    /// A weight that underflows as it is scaled was rounded too.
    #[inline(always)]
    fn is_rounded(self, weight: f64, units: u64) -> bool {
        (units as f64 != self.scaled(weight)) | ((units == 0) & (weight > 0.0))
    }

    /// Writes each weight in units, and returns how many were rounded.
    #[inline(always)]
    fn round_down(self, weights: &[f64], units: &mut [u64]) -> u64 {
        let mut n_rounded = 0;
        for (units, &weight) in units.iter_mut().zip(weights) {
            *units = whole_part(self.scaled(weight));
            n_rounded += u64::from(self.is_rounded(weight, *units));
        }
        n_rounded
    }
}

/// One thread's space for weighing rows.
pub(super) struct Shift<'a> {
    max: MaxWeight,
    weights: &'a [f64],
    units: Vec<u64>,
}

impl<'a> Shift<'a> {
    pub fn new(max: MaxWeight, weights: &'a [f64]) -> Self {
        let units = Vec::new();
        Self {
            max,
            weights,
            units,
        }
    }

    /// Adds one conformity for each of `rows`. It weighs the row's weight rounded down, and the
    /// total is rounded up, so that rounding can only raise the threshold.
    pub fn add<T: Real>(
        &mut self,
        rows: Range<usize>,
        entries: Entries<T>,
        kernels: Kernels,
        summary: &mut Summary,
    ) -> Result<()> {
        let (max, weights) = (self.max, &self.weights[rows.clone()]);
        Ahead::after(weights).fetch();
        if !kernels.all_within(weights, 0.0, max.bound) {
            let at = weights
                .iter()
                .position(|weight| !(0.0..=max.bound).contains(weight));
            let at = at.ok_or(Problem::Changed)?;
            let problem = match weights[at] {
                weight if weight > max.bound => Problem::AboveMaxWeight(weight, max.bound),
                weight => Problem::BadWeight(weight),
            };
            return Err(problem.in_row(rows.start + at));
        }
        let units = room(&mut self.units, weights.len());
        let n_rounded = kernels.compile(
            #[inline(always)]
            || max.round_down(weights, units),
        );
        match entries.strata {
            _ if n_rounded == 0 => {}
            None => summary.add_to_total(0, n_rounded),
            Some(groups) => {
                for ((&weight, &units), &group) in weights.iter().zip(&*units).zip(groups) {
                    if max.is_rounded(weight, units) {
                        summary.add_to_total(group as usize, 1);
                    }
                }
            }
        }
        summary.add_squares(units, entries.strata);
        let units = &*units;
        summary.add(
            Entries {
                weights: Some(units),
                ..entries
            },
            kernels,
        );
        Ok(())
    }
}

/// `value as u64` for a value in `0..2^63`, in steps that vectorise, which that cast does not.
#[inline(always)]
fn whole_part(value: f64) -> u64 {
    let bits = value.to_bits() & (u64::MAX >> 1);
    let significand = bits << 11 | 1 << 63;
    significand >> 1 >> (1085u64.wrapping_sub(bits >> 52)).min(63)
}
