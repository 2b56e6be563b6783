//! Finding a fit's place among fixed cuts.

use crate::error::{Result, ensure};
use crate::kernels::{Kernels, Real};

const MAX_CUTS: usize = 4096;
const SLOT_REACH: i32 = 768;
const SLOTS: usize = 2048;

/// Rising cuts, with a table that makes a lookup one comparison when they are spaced in logit.
pub(crate) struct Grid {
    cuts: Vec<f64>,
    /// For each slot: the number of cuts before it, and the next cut, or NaN, which no fit reaches.
    before: Box<[i16; SLOTS]>,
    next: Box<[f64; SLOTS]>,
    /// Whether some slot has several cuts.
    crowded: bool,
}

impl Grid {
    pub fn new(cuts: &[f64]) -> Result<Self> {
        ensure(
            (1..=MAX_CUTS).contains(&cuts.len())
                && cuts.iter().all(|cut| cut.is_finite())
                && cuts.is_sorted_by(|a, b| a < b),
            "the grid must hold from 1 to 4,096 distinct finite thresholds",
        )?;
        let slots: Vec<_> = cuts.iter().map(|&cut| slot(cut)).collect();
        let before = std::array::from_fn(|at| slots.partition_point(|&s| s < at as i16) as i16);
        let next = before.map(|count| cuts.get(count as usize).copied().unwrap_or(f64::NAN));
        Ok(Self {
            cuts: cuts.to_vec(),
            before: Box::new(before),
            next: Box::new(next),
            crowded: !slots.is_sorted_by(|a, b| a < b),
        })
    }

    /// One more than there are cuts.
    pub fn n_bins(&self) -> usize {
        self.cuts.len() + 1
    }

    /// Writes how many cuts each fit reaches.
    pub fn bins<T: Real>(&self, fits: &[T], bins: &mut [i16], kernels: Kernels) {
        if self.crowded {
            for (bin, &fit) in bins.iter_mut().zip(fits) {
                *bin = self.cuts.partition_point(|&cut| cut <= fit.into()) as i16;
            }
            return;
        }
        kernels.compile(
            #[inline(always)]
            || {
                bins.iter_mut()
                    .zip(fits)
                    .for_each(|(bin, &fit)| *bin = slot(fit.into()))
            },
        );
        for (bin, &fit) in bins.iter_mut().zip(fits) {
            let slot = *bin as usize % SLOTS;
            *bin = self.before[slot] + i16::from(self.next[slot] <= fit.into());
        }
    }
}

/// A float's bits are nearly its logarithm, so this is nearly a logit. It never falls as `fit` rises.
#[inline(always)]
fn slot(fit: f64) -> i16 {
    let log = |value: f64| ((value as f32).to_bits() as i32).max(0);
    let logit = (log(fit) - log(1.0 - fit)) >> 18;
    (logit.clamp(-SLOT_REACH, SLOT_REACH) + SLOT_REACH) as i16
}
