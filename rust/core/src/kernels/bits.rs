//! Sets of few classes as one word of bits per row.

use fearless_simd::{Simd, dispatch, mask8x32, prelude::*, u8x16, u8x32};

use super::ahead::Ahead;
use super::{Kernels, RUN};

/// The most classes that such a word holds.
pub(crate) const FEW_CLASSES: usize = 32;

impl Kernels {
    /// Sets a bit for each nonzero cell of each row of `mask`.
    pub(crate) fn mask_to_bits(self, mask: &[u8], width: usize, bits: &mut [u32]) {
        dispatch!(self.0, simd => match width <= 16 {
            true => mask_to_bits::<_, u8x16<_>>(simd, mask, width, bits),
            false => mask_to_bits::<_, u8x32<_>>(simd, mask, width, bits),
        });
    }

    /// The reverse, with a 1 for each bit.
    #[allow(dead_code)]
    pub(crate) fn bits_to_mask(self, bits: &[u32], width: usize, mask: &mut [u8]) {
        dispatch!(self.0, simd => {
            // The next row overwrites the bytes past this one's end.
            let n_loose = n_loose_rows(mask.len(), width, FEW_CLASSES);
            let (one, zero) = (u8x32::splat(simd, 1), u8x32::splat(simd, 0));
            for (row, &word) in bits.iter().enumerate() {
                let cells = mask8x32::from_bitmask(simd, word.into()).select(one, zero);
                match row < n_loose {
                    true => cells.store_slice(&mut mask[row * width..][..FEW_CLASSES]),
                    false => mask[row * width..][..width].copy_from_slice(&cells.to_array()[..width]),
                }
            }
        });
    }

    /// Adds to each class's count the number of words that have its bit.
    pub(crate) fn count_bits(self, bits: &[u32], counts: &mut [u64]) {
        self.compile(
            #[inline(always)]
            || {
                for (class, count) in counts.iter_mut().enumerate() {
                    *count += u64::from(bits.iter().map(|word| word >> class & 1).sum::<u32>());
                }
            },
        );
    }
}

/// How many rows have `reach` cells or more from their start to the end of all.
#[inline(always)]
pub(super) fn n_loose_rows(n_cells: usize, width: usize, reach: usize) -> usize {
    (n_cells + width).saturating_sub(reach.max(width)) / width
}

#[inline(always)]
fn mask_to_bits<S: Simd, V: SimdInt<S, Element = u8>>(
    simd: S,
    mask: &[u8],
    width: usize,
    bits: &mut [u32],
) {
    let (own, zero) = (u32::MAX >> (32 - width), V::splat(simd, 0));
    let reach = (RUN - 1) * width + V::LEN;
    let mut ahead = Ahead::after(mask).over(bits.len().div_ceil(RUN));
    let mut padded = [0; (RUN + 1) * FEW_CLASSES];
    for (index, run) in bits.chunks_mut(RUN).enumerate() {
        ahead.fetch();
        let rest = &mask[index * RUN * width..];
        let cells = match rest.get(..reach) {
            Some(cells) => cells,
            None => {
                padded[..rest.len()].copy_from_slice(rest);
                &padded[..reach]
            }
        };
        for (word, row) in run.iter_mut().zip(cells.windows(V::LEN).step_by(width)) {
            *word = !V::from_slice(simd, row).simd_eq(zero).to_bitmask() as u32 & own;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_survive_the_round_trip_at_every_width_and_length() {
        for kernels in Kernels::all() {
            for (width, n_rows) in (1..=FEW_CLASSES).flat_map(|w| (0..50).map(move |n| (w, n))) {
                let mask = Vec::from_iter((0..width * n_rows).map(|at| (at * at % 7 % 3) as u8));
                let (mut bits, mut back) = (vec![!0; n_rows], vec![9; mask.len()]);
                kernels.mask_to_bits(&mask, width, &mut bits);
                kernels.bits_to_mask(&bits, width, &mut back);
                assert_eq!(back, Vec::from_iter(mask.iter().map(|&cell| cell.min(1))));
                let total: u32 = bits.iter().map(|word| word.count_ones()).sum();
                assert_eq!(total, back.iter().map(|&cell| u32::from(cell)).sum());
            }
        }
    }
}
