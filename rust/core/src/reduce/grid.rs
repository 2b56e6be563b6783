//! Finding a conformity's place among fixed thresholds.

use crate::error::{Result, ensure};
use crate::kernels::{Kernels, Real};

const MAX_THRESHOLDS: usize = 4096;
const SLOT_REACH: i32 = 768;
const SLOTS: usize = 2048;

/// Rising thresholds, with a table that makes a lookup one comparison when they are spaced in
/// logit.
pub(crate) struct Grid {
    min_conformities: Vec<f64>,
    /// For each slot: the number of thresholds before it, and the next threshold, or NaN, which no
    /// conformity reaches.
    before: Box<[i16; SLOTS]>,
    next: Box<[f64; SLOTS]>,
    /// Whether some slot has several thresholds.
    crowded: bool,
}

impl Grid {
    pub fn new(min_conformities: &[f64]) -> Result<Self> {
        ensure(
            (1..=MAX_THRESHOLDS).contains(&min_conformities.len())
                && min_conformities
                    .iter()
                    .all(|min_conformity| min_conformity.is_finite())
                && min_conformities.is_sorted_by(|a, b| a < b),
            "the grid must hold from 1 to 4,096 distinct finite thresholds",
        )?;
        let slots: Vec<_> = min_conformities
            .iter()
            .map(|&min_conformity| slot(min_conformity))
            .collect();
        let before = std::array::from_fn(|at| slots.partition_point(|&s| s < at as i16) as i16);
        let next = before.map(|count| {
            min_conformities
                .get(count as usize)
                .copied()
                .unwrap_or(f64::NAN)
        });
        Ok(Self {
            min_conformities: min_conformities.to_vec(),
            before: Box::new(before),
            next: Box::new(next),
            crowded: !slots.is_sorted_by(|a, b| a < b),
        })
    }

    /// One more than there are thresholds.
    pub fn n_bins(&self) -> usize {
        self.min_conformities.len() + 1
    }

    /// Writes how many thresholds each conformity reaches.
    pub fn bins<T: Real>(&self, conformities: &[T], bins: &mut [i16], kernels: Kernels) {
        if self.crowded {
            for (bin, &conformity) in bins.iter_mut().zip(conformities) {
                *bin = self
                    .min_conformities
                    .partition_point(|&min_conformity| min_conformity <= conformity.into())
                    as i16;
            }
            return;
        }
        kernels.compile(
            #[inline(always)]
            || {
                bins.iter_mut()
                    .zip(conformities)
                    .for_each(|(bin, &conformity)| *bin = slot(conformity.into()))
            },
        );
        for (bin, &conformity) in bins.iter_mut().zip(conformities) {
            let slot = *bin as usize % SLOTS;
            *bin = self.before[slot] + i16::from(self.next[slot] <= conformity.into());
        }
    }
}

/// A float's bits are nearly its logarithm, so this is nearly a logit. It never falls as
/// `conformity` rises.
#[inline(always)]
fn slot(conformity: f64) -> i16 {
    let log = |value: f64| ((value as f32).to_bits() as i32).max(0);
    let logit = (log(conformity) - log(1.0 - conformity)) >> 18;
    (logit.clamp(-SLOT_REACH, SLOT_REACH) + SLOT_REACH) as i16
}
