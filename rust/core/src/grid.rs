//! Finding a fit's place among fixed cuts.

use crate::error::{Result, ensure};

const MAX_CUTS: usize = 4096;
const SLOT_REACH: i32 = 768;

/// Rising cuts, with a table that makes a lookup one comparison when they are spaced in logit.
pub(crate) struct Grid {
    /// Ends in a NaN, which no fit reaches.
    cuts: Vec<f64>,
    /// The number of cuts in the slots before each slot.
    before: Vec<u32>,
}

impl Grid {
    pub fn new(cuts: &[f64]) -> Result<Self> {
        ensure(
            (1..=MAX_CUTS).contains(&cuts.len())
                && cuts.iter().all(|cut| cut.is_finite())
                && cuts.is_sorted_by(|a, b| a < b),
            "the grid must hold from 1 to 4,096 distinct finite thresholds",
        )?;
        let mut before = vec![0; 2 * SLOT_REACH as usize + 2];
        for &cut in cuts {
            before[slot(cut) as usize + 1] += 1;
        }
        for index in 1..before.len() {
            before[index] += before[index - 1];
        }
        let cuts = cuts.iter().copied().chain([f64::NAN]).collect();
        Ok(Self { cuts, before })
    }

    /// One more than there are cuts.
    pub fn n_bins(&self) -> usize {
        self.cuts.len()
    }

    /// Writes how many cuts each fit reaches.
    pub fn bins(&self, fits: &[f64], bins: &mut [u32]) {
        for (bin, &fit) in bins.iter_mut().zip(fits) {
            *bin = slot(fit);
        }
        for (bin, &fit) in bins.iter_mut().zip(fits) {
            let (start, end) = (self.before[*bin as usize], self.before[*bin as usize + 1]);
            *bin = start
                + if end - start <= 1 {
                    u32::from(self.cuts[start as usize] <= fit)
                } else {
                    self.cuts[start as usize..end as usize].partition_point(|&cut| cut <= fit)
                        as u32
                };
        }
    }
}

/// A float's bits are nearly its logarithm, so this is nearly a logit. It never falls as `fit` rises.
#[inline]
fn slot(fit: f64) -> u32 {
    let log = |value: f64| ((value as f32).to_bits() as i32).max(0);
    let logit = (log(fit) - log(1.0 - fit)) >> 18;
    (logit.clamp(-SLOT_REACH, SLOT_REACH) + SLOT_REACH) as u32
}
