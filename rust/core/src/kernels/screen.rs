//! Placing rows against a window from one bit per cell, without finding any row's value.

use fearless_simd::{Simd, dispatch, prelude::*, u8x64};

use super::ahead::fetch_past;
use super::{Kernels, LANES, load, splat};
use crate::real::Real;

/// Far enough to hide the latency of memory.
const DISTANCE_IN_CELLS: usize = 512;

/// What is placed against the window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placed {
    /// Each row's smallest candidate.
    Smallest,
    /// Each row's largest.
    Largest,
    /// Every candidate.
    Each,
}

/// Whole rows of values and their mask, with a bit set in `row_ends` at each row's last cell.
pub(crate) struct MaskedBlock<'a, T> {
    pub values: &'a [T],
    pub mask: &'a [u8],
    pub row_ends: &'a [u64],
    pub n_rows: usize,
    /// The bounds of acceptable values.
    pub domain: (T, T),
}

#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub total: u64,
    pub above: u64,
}

impl Kernels {
    /// Counts what lies above `window`, and sets a bit in `inside` for what lies in it: at the
    /// candidate's cell, or its row's last. `None` if a value is unacceptable or a row is empty.
    pub(crate) fn screen<T: Real>(
        self,
        block: &MaskedBlock<T>,
        placed: Placed,
        window: (T, T),
        inside: &mut [u64],
    ) -> Option<Placement> {
        dispatch!(self.0, simd => screen(simd, block, placed, window, inside))
    }
}

/// Finds the rows that have any bit set, in a stream of words that rows may straddle.
#[derive(Default)]
struct AnyInRow {
    carry: bool,
}

impl AnyInRow {
    /// Adding ones to all of a row but its last cell carries into that cell if any bit was set.
    #[inline(always)]
    fn next(&mut self, bits: u64, ends: u64) -> u64 {
        let (sum, first) = (bits & !ends).overflowing_add(!ends);
        let (sum, second) = sum.overflowing_add(self.carry.into());
        self.carry = first | second;
        (sum | bits) & ends
    }
}

#[inline(always)]
fn screen<S: Simd, T: Real>(
    simd: S,
    block: &MaskedBlock<T>,
    placed: Placed,
    (low, high): (T, T),
    inside: &mut [u64],
) -> Option<Placement> {
    let (values, last_values) = block.values.as_chunks::<64>();
    let (mask, last_mask) = block.mask.as_chunks::<64>();
    let mut last = ([T::default(); 64], [0; 64]);
    last.0[..last_values.len()].copy_from_slice(last_values);
    last.1[..last_mask.len()].copy_from_slice(last_mask);
    let (low, high) = (splat(simd, low), splat(simd, high));
    let (least, most) = (splat(simd, block.domain.0), splat(simd, block.domain.1));
    let mut acceptable = least.simd_eq(least);
    // The smallest candidate is above a bound when none is at or below it.
    let flip = if placed == Placed::Smallest { !0 } else { 0 };
    let [mut any_member, mut any_above, mut any_reaching] = <[AnyInRow; 3]>::default();
    let (mut filled, mut members, mut counted) = (0, 0, 0);
    for (index, (inside, &ends)) in inside.iter_mut().zip(block.row_ends).enumerate() {
        let values = values.get(index).unwrap_or(&last.0);
        let mask = mask.get(index).unwrap_or(&last.1);
        fetch_past(values, DISTANCE_IN_CELLS * size_of::<T>());
        fetch_past(mask, 2 * DISTANCE_IN_CELLS);
        let (mut above, mut reaching) = (0, 0);
        for start in (0..64).step_by(LANES) {
            let lanes = load(simd, &values[start..]);
            acceptable &= lanes.simd_ge(least) & lanes.simd_le(most);
            above |= lanes.simd_gt(high).to_bitmask() << start;
            reaching |= lanes.simd_ge(low).to_bitmask() << start;
        }
        let member = !u8x64::from_slice(simd, mask)
            .simd_eq(u8x64::splat(simd, 0))
            .to_bitmask();
        (above, reaching) = (member & (above ^ flip), member & (reaching ^ flip));
        if placed == Placed::Each {
            members += u64::from(member.count_ones());
        } else {
            above = any_above.next(above, ends);
            reaching = any_reaching.next(reaching, ends);
        }
        filled += any_member.next(member, ends).count_ones() as usize;
        counted += u64::from(above.count_ones());
        *inside = above ^ reaching;
    }
    let n_rows = block.n_rows as u64;
    (acceptable.all_true() && filled == block.n_rows).then(|| {
        let (total, above) = match placed {
            Placed::Smallest => (n_rows, n_rows - counted),
            Placed::Largest => (n_rows, counted),
            Placed::Each => (members, counted),
        };
        Placement { total, above }
    })
}
