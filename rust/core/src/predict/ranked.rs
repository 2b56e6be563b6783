//! The set of a long row under a score that ranks its labels.
//!
//! A set is a prefix of the ranking, so quickselect finds its end. The masses that this adds up
//! differ from the score's own by rounding alone, and a pivot that is too near the threshold for
//! them to tell is scored in full.

use crate::kernels::{Ahead, Buffers, Formula, Kernels, Known, Real, Tie};
use crate::score::Score;

/// One thread's space.
pub(super) struct RankedSets {
    score: Score,
    kernels: Kernels,
    space: [Buffers; 2],
    tied: Vec<u32>,
}

impl RankedSets {
    pub fn new(score: Score, kernels: Kernels) -> Self {
        Self {
            score,
            kernels,
            space: Default::default(),
            tied: Vec::new(),
        }
    }

    pub fn mark<T: Real>(
        &mut self,
        row: &[T],
        u: f64,
        min_conformity: f64,
        ahead: Ahead,
        set: &mut [u8],
    ) {
        let (score, kernels, tied) = (self.score, self.kernels, &mut self.tied);
        let top = match score {
            Score::Saps { .. } | Score::Margin => kernels.largest(row).into(),
            _ => 0.0,
        };
        // The labels that share the last admitted probability, but are not in the set.
        let mut left_out = Vec::new();
        let mut admits = |tie: Tie<T>| {
            verdict(tie, score, u, min_conformity, top).unwrap_or_else(|| {
                kernels.sift(row, tie.probability, tie.probability, tied);
                let n_in = tied.partition_point(|&label| {
                    score.fit_in(row, label as usize, u, kernels) >= min_conformity
                });
                if n_in > 0 {
                    left_out.extend(&tied[n_in..]);
                }
                n_in > 0
            })
        };
        let least = kernels.last_admitted(
            row,
            ahead,
            self.space.each_mut().map(T::buffer),
            &mut admits,
        );
        kernels.mark_reaching(row, least, least, set);
        left_out
            .iter()
            .for_each(|&label: &u32| set[label as usize] = 0);
    }
}

/// Whether all these labels are in the set, or none; `None` if they must be scored to tell.
#[inline(always)]
fn verdict<T: Real>(
    tie: Tie<T>,
    score: Score,
    u: f64,
    min_conformity: f64,
    top: f64,
) -> Option<bool> {
    let probability = tie.probability.into();
    let bounds = |index: usize| {
        let label = Known {
            probability,
            before: tie.mass_above + index as f64 * probability,
            after: tie.mass_below + (tie.count - 1 - index) as f64 * probability,
            rank: tie.n_above + index + 1,
            rival: top,
        };
        // No term of a score with masses is negative, so its error is relative too.
        let conformity = score.conformity(&label, u);
        (
            conformity - conformity.abs() * Tie::<T>::ERROR,
            conformity + conformity.abs() * Tie::<T>::ERROR,
        )
    };
    let first = bounds(0);
    let last = if tie.count == 1 {
        first
    } else {
        bounds(tie.count - 1)
    };
    let (is_out, is_in) = (first.1 < min_conformity, last.0 >= min_conformity);
    // The first label's rival is not the top.
    ((is_out | is_in) && !(score == Score::Margin && tie.n_above == 0)).then_some(is_in)
}
