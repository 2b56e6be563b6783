//! The sets of a block of rows with few classes, as a word of bits each.

use std::ops::Range;

use crate::input::Sets;
use crate::kernels::{Ahead, Kernels, room};

/// One thread's space.
#[derive(Default)]
pub(crate) struct RowBits {
    bits: Vec<u32>,
    running: Vec<u32>,
    mask: Vec<u8>,
}

impl RowBits {
    /// The words of `rows`. `None` if the sets are unsound: [`super::Candidates`] says how.
    pub fn load(&mut self, sets: &Sets, rows: Range<usize>, kernels: Kernels) -> Option<&[u32]> {
        let (width, bits) = (sets.n_classes(), room(&mut self.bits, rows.len()));
        let sound = match *sets {
            Sets::Mask(ref mask) => {
                kernels.mask_to_bits(mask.rows(rows, kernels, &mut self.mask).ok()?, width, bits);
                true
            }
            Sets::Single { labels, .. } => single_bits(&labels[rows], width, kernels, bits),
            Sets::SingleWide { labels, .. } => single_bits(&labels[rows], width, kernels, bits),
            Sets::Ragged {
                indices, offsets, ..
            } => {
                let offsets = &offsets[rows.start..=rows.end];
                let span = indices.get(offsets[0] as usize..offsets[rows.len()] as usize)?;
                if span.len() > rows.len() * width {
                    return None;
                }
                let running = room(&mut self.running, span.len() + 1);
                ragged_bits(span, offsets, width, kernels, running, bits)
            }
        };
        sound.then_some(bits)
    }

    /// As [`RowBits::load`], and `None` if a set is empty.
    pub fn load_filled(
        &mut self,
        sets: &Sets,
        rows: Range<usize>,
        kernels: Kernels,
    ) -> Option<&[u32]> {
        let bits = self.load(sets, rows, kernels)?;
        let smallest = kernels.compile(
            #[inline(always)]
            || bits.iter().copied().fold(1, u32::min),
        );
        (smallest > 0).then_some(bits)
    }
}

fn single_bits<L: Copy + Into<i64>>(
    labels: &[L],
    width: usize,
    kernels: Kernels,
    bits: &mut [u32],
) -> bool {
    Ahead::after(labels).fetch();
    kernels.compile(
        #[inline(always)]
        || {
            let mut sound = true;
            for (word, &label) in bits.iter_mut().zip(labels) {
                sound &= (label.into() as u64) < width as u64;
                *word = 1u32.wrapping_shl(label.into() as u32);
            }
            sound
        },
    )
}

/// A row's word is the difference of two running sums of bits, so no branch follows its length.
fn ragged_bits(
    indices: &[i32],
    offsets: &[i64],
    width: usize,
    kernels: Kernels,
    running: &mut [u32],
    bits: &mut [u32],
) -> bool {
    if !single_bits(indices, width, kernels, &mut running[1..]) {
        return false;
    }
    Ahead::after(offsets).fetch();
    kernels.compile(
        #[inline(always)]
        || {
            let mut sum = 0u32;
            for word in &mut running[1..] {
                sum = sum.wrapping_add(*word);
                *word = sum;
            }
            let (mut before, mut sound) = (0, true);
            for (word, end) in bits.iter_mut().zip(&offsets[1..]) {
                let Some(&through) = running.get(end.wrapping_sub(offsets[0]) as usize) else {
                    return false;
                };
                (*word, before) = (through.wrapping_sub(before), through);
            }
            // A label that repeats carries, and leaves fewer bits than labels.
            for ((word, start), end) in bits.iter().zip(offsets).zip(&offsets[1..]) {
                sound &= i64::from(word.count_ones()) == end.wrapping_sub(*start);
            }
            sound
        },
    )
}
