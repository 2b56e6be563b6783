//! Candidates' weights, in fixed point so that their sum does not depend on the order of rows.

use std::ops::Range;

use super::{Candidates, Votes};
use crate::error::Result;
use crate::input::Weights;
use crate::kernels::{Kernels, LANES, Real, room};

/// What one row weighs: just under 2^63, and a multiple of every number up to 42, so that equal
/// shares of a small set are exact.
pub const ROW_WEIGHT: u64 = 40 * 219_060_189_739_591_200;

/// The exact share of each of `n` equal candidates, for `n` up to 42.
pub(crate) static EQUAL_SHARES: [u64; 43] = {
    let mut shares = [0; 43];
    let mut n = 1;
    while n < shares.len() {
        assert!(ROW_WEIGHT.is_multiple_of(n as u64));
        shares[n] = ROW_WEIGHT / n as u64;
        n += 1;
    }
    shares
};

/// Turns the weights of a block's candidates into shares of [`ROW_WEIGHT`].
#[derive(Default)]
pub(crate) struct Shares {
    shares: Vec<u64>,
    votes: Votes,
    raw: Vec<f64>,
    order: Vec<(f64, usize)>,
}

impl Shares {
    pub fn of<T: Real>(
        &mut self,
        weights: &Weights,
        rows: Range<usize>,
        candidates: &Candidates,
        conformities: &[T],
        kernels: Kernels,
    ) -> Result<&[u64]> {
        let count = candidates.cells().len();
        room(&mut self.shares, count + LANES);
        if let Weights::Equal = weights {
            for span in candidates.spans() {
                match EQUAL_SHARES.get(span.len()) {
                    Some(&share) if span.len() <= LANES => {
                        self.shares[span.start..][..LANES].fill(share);
                    }
                    Some(&share) => self.shares[span].fill(share),
                    None => {
                        let ones = room(&mut self.raw, span.len());
                        ones.fill(1.0);
                        apportion(
                            ones,
                            &conformities[span.clone()],
                            &mut self.order,
                            &mut self.shares[span],
                        );
                    }
                }
            }
        } else {
            let raw = room(&mut self.raw, count);
            self.votes
                .of_candidates(weights, rows, candidates, kernels, raw)?;
            for span in candidates.spans() {
                let (raw, conformities) = (&raw[span.clone()], &conformities[span.clone()]);
                apportion(raw, conformities, &mut self.order, &mut self.shares[span]);
            }
        }
        Ok(&self.shares[..count])
    }
}

/// `part / whole` of [`ROW_WEIGHT`], rounded down.
#[inline]
pub(crate) fn share_of(part: u64, whole: u64) -> u64 {
    match EQUAL_SHARES.get(whole as usize) {
        Some(share) => share * part,
        None => (u128::from(part) * u128::from(ROW_WEIGHT) / u128::from(whole)) as u64,
    }
}

/// Rounds the cumulative weights down, best conformity first: a set is never credited with more
/// weight than it holds, and the row totals exactly [`ROW_WEIGHT`].
fn apportion<T: Real>(
    raw: &[f64],
    conformities: &[T],
    order: &mut Vec<(f64, usize)>,
    shares: &mut [u64],
) {
    let mut are_counts = true;
    for (share, &weight) in shares.iter_mut().zip(raw) {
        *share = (weight as u32).into();
        are_counts &= *share as f64 == weight;
    }
    if !are_counts {
        // Scale by a power of two to integers whose total fits 64 bits.
        let largest = raw.iter().copied().fold(0.0, f64::max);
        let scale = 62 - libm::ilogb(largest) - raw.len().ilog2() as i32;
        for (share, &weight) in shares.iter_mut().zip(raw) {
            *share = libm::scalbn(weight, scale) as u64;
        }
    }
    let total = shares.iter().sum::<u64>();
    if let Some(unit) = EQUAL_SHARES.get(total as usize) {
        return shares.iter_mut().for_each(|share| *share *= unit);
    }
    order.clear();
    order.extend(
        conformities
            .iter()
            .map(|&conformity| conformity.into())
            .zip(0..),
    );
    round_cumulative(order, total, shares);
}

/// Turns `shares` from parts of `total` to parts of [`ROW_WEIGHT`], given each one's conformity and
/// index.
fn round_cumulative(order: &mut [(f64, usize)], total: u64, shares: &mut [u64]) {
    order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let (mut running, mut given) = (0, 0);
    for &(_, at) in &*order {
        running += shares[at];
        let due = share_of(running, total);
        shares[at] = due - given;
        given = due;
    }
}
