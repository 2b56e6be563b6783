//! Placing rows against a window from one bit per cell, without finding any row's value.

use fearless_simd::{Simd, prelude::*, u8x64};

use super::ahead::{DISTANCE, fetch_past};
use super::{Kernels, Real, Within, room, wide_parts};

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
    pub width: usize,
    pub row_ends: &'a [u64],
    /// The bounds of acceptable values.
    pub domain: (T, T),
}

/// Where a block's rows, or candidates, lie.
#[derive(Default)]
pub(crate) struct Placement {
    pub total: u64,
    pub above: u64,
    /// Each 64 cells with any in the window, as the first cell and a bit for each. A row's bit is
    /// that of its last cell.
    inside: Vec<(usize, u64)>,
    n_inside_words: usize,
    /// For [`Placed::Each`]: a bit per cell for the candidates, and for those above the window.
    planes: [Vec<[u8; 8]>; 2],
}

impl Placement {
    fn inside_words(&self) -> &[(usize, u64)] {
        &self.inside[..self.n_inside_words]
    }

    pub fn n_inside(&self) -> u64 {
        let counts = self.inside_words().iter().map(|word| word.1.count_ones());
        counts.map(u64::from).sum()
    }

    #[inline]
    pub fn for_each_inside(&self, mut visit: impl FnMut(usize)) {
        for &(first, mut bits) in self.inside_words() {
            while bits != 0 {
                visit(first + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }
}

impl Kernels {
    /// Fills `out`, and returns the rough total of all values. `None` if one is unacceptable or a
    /// row is empty.
    pub(crate) fn place<T: Real>(
        self,
        block: &MaskedBlock<T>,
        placed: Placed,
        window: (T, T),
        out: &mut Placement,
    ) -> Option<f64> {
        if placed == Placed::Each {
            return dispatch!(self.0, s => place::<_, T, true>(s, block, 0, window, out));
        }
        // The smallest candidate is above a bound when none is at or below it.
        let flip = if placed == Placed::Smallest { !0 } else { 0 };
        let total = dispatch!(self.0, s => place::<_, T, false>(s, block, flip, window, out));
        if placed == Placed::Smallest {
            out.above = out.total.saturating_sub(out.above);
        }
        total
    }

    /// After [`Placed::Each`]: the weight above the window, where each candidate weighs
    /// `shares[size]` by the size of its row's set. Rows have at most 56 cells.
    pub(crate) fn shares_above<T>(
        self,
        block: &MaskedBlock<T>,
        placement: &Placement,
        shares: &[u64],
    ) -> u128 {
        let [members, above] = placement
            .planes
            .each_ref()
            .map(|plane| plane.as_flattened());
        let (width, n_rows) = (block.width, block.values.len() / block.width);
        let row_bits = (1 << width) - 1;
        dispatch!(self.0, _simd => {
            let mut total = 0;
            for row in 0..n_rows {
                let cell = row * width;
                let count = |plane: &[u8]| {
                    let bytes = plane[cell / 8..cell / 8 + 8].try_into().unwrap_or_default();
                    (u64::from_le_bytes(bytes) >> (cell % 8) & row_bits).count_ones()
                };
                total += u128::from(shares[count(members) as usize] * u64::from(count(above)));
            }
            total
        })
    }
}

/// Finds the rows that have any bit set, in a stream of words that rows may straddle.
#[derive(Default)]
struct AnyInRow {
    carry: u64,
}

impl AnyInRow {
    /// Adding ones to all of a row but its last cell carries into that cell if any bit was set.
    #[inline(always)]
    fn next(&mut self, bits: u64, ends: u64) -> u64 {
        let sum = u128::from(bits & !ends) + u128::from(!ends) + u128::from(self.carry);
        self.carry = (sum >> 64) as u64;
        (sum as u64 | bits) & ends
    }
}

#[inline(always)]
fn place<S: Simd, T: Real, const EACH: bool>(
    simd: S,
    block: &MaskedBlock<T>,
    flip: u64,
    (low, high): (T, T),
    out: &mut Placement,
) -> Option<f64> {
    let (n_rows, n_words) = (
        block.values.len() / block.width,
        block.values.len().div_ceil(64),
    );
    let (values, last_values) = block.values.as_chunks::<64>();
    let (mask, last_mask) = block.mask.as_chunks::<64>();
    let mut last = ([T::default(); 64], [0; 64]);
    last.0[..last_values.len()].copy_from_slice(last_values);
    last.1[..last_mask.len()].copy_from_slice(last_mask);
    let mut acceptable = Within::<S, T>::new(simd, block.domain.0);
    let [mut any_member, mut any_above, mut any_reaching] = <[AnyInRow; 3]>::default();
    let (mut filled, mut members, mut counted, mut n_inside) = (0, 0, 0, 0);
    let inside = room(&mut out.inside, n_words);
    let [member_plane, above_plane] = out.planes.each_mut().map(|plane| room(plane, n_words + 1));
    for (index, &ends) in block.row_ends[..n_words].iter().enumerate() {
        let values = values.get(index).unwrap_or(&last.0);
        let mask = mask.get(index).unwrap_or(&last.1);
        fetch_past(values, DISTANCE);
        fetch_past(mask, DISTANCE / 2);
        let (mut above, mut reaching) = (0, 0);
        wide_parts(
            simd,
            values,
            #[inline(always)]
            |start, lanes| {
                acceptable.see(lanes);
                above |= lanes.simd_gt(high).to_bitmask() << start;
                reaching |= lanes.simd_ge(low).to_bitmask() << start;
            },
        );
        let bytes = u8x64::from_slice(simd, mask);
        let member = !bytes.simd_eq(u8x64::splat(simd, 0)).to_bitmask();
        (above, reaching) = (member & (above ^ flip), member & (reaching ^ flip));
        if EACH {
            members += u64::from(member.count_ones());
            (member_plane[index], above_plane[index]) = (member.to_le_bytes(), above.to_le_bytes());
        } else {
            above = any_above.next(above, ends);
            reaching = any_reaching.next(reaching, ends);
        }
        filled += any_member.next(member, ends).count_ones() as usize;
        counted += u64::from(above.count_ones());
        inside[n_inside] = (64 * index, above ^ reaching);
        n_inside += usize::from(above != reaching);
    }
    out.total = if EACH { members } else { n_rows as u64 };
    (out.above, out.n_inside_words) = (counted, n_inside);
    acceptable
        .total(&[], block.domain)
        .filter(|_| filled == n_rows)
}
