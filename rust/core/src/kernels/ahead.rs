//! Prefetching. Memory would idle while a block is worked on, so loops fetch the next one
//! meanwhile.

const LINE: usize = 64;

/// For a loop that streams through memory: enough bytes ahead to hide its latency.
pub(super) const DISTANCE: usize = 4096;

/// Bytes that will be read soon. They are only named to the processor, never read through this.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ahead {
    address: usize,
    len: usize,
}

impl Ahead {
    /// As many bytes as `slice` has, right after it.
    pub fn after<T>(slice: &[T]) -> Self {
        Self {
            address: slice.as_ptr_range().end.addr(),
            len: size_of_val(slice),
        }
    }

    pub fn of<T>(slice: &[T]) -> Self {
        Self {
            address: slice.as_ptr().addr(),
            len: size_of_val(slice),
        }
    }

    /// The first of `n_parts`, and the rest.
    pub fn split(self, n_parts: usize) -> (Self, Self) {
        let len = self.len / n_parts;
        let rest = Self {
            address: self.address.wrapping_add(len),
            len: self.len - len,
        };
        (Self { len, ..self }, rest)
    }

    /// Consecutive parts that cover these bytes.
    pub fn parts(self, n_parts: usize) -> impl Iterator<Item = Self> {
        let len = self.len.div_ceil(n_parts.max(1));
        (0..n_parts).map(move |part| Self {
            address: self.address.wrapping_add(part * len),
            len,
        })
    }

    /// How far these bytes lie past `slice`, for [`fetch_past`]; 0 if there are none.
    pub(super) fn distance<T>(self, slice: &[T]) -> usize {
        match self.len {
            0 => 0,
            _ => self.address.wrapping_sub(slice.as_ptr().addr()),
        }
    }

    /// One part for each turn of a loop. A burst would stall once the processor's queue is full.
    #[inline(always)]
    pub fn over(self, turns: usize) -> Self {
        let len = self.len.div_ceil(turns.max(1));
        Self { len, ..self }
    }

    /// Fetches these bytes, and moves on to as many more.
    #[inline(always)]
    pub fn fetch(&mut self) {
        let mut at = 0;
        while at < self.len {
            prefetch(self.address.wrapping_add(at));
            at += LINE;
        }
        self.address = self.address.wrapping_add(self.len);
    }
}

/// Fetches the bytes that lie `distance` past `slice`'s.
#[inline(always)]
pub(super) fn fetch_past<T, const N: usize>(slice: &[T; N], distance: usize) {
    for line in 0..size_of_val(slice).div_ceil(LINE) {
        prefetch((slice.as_ptr().addr() + line * LINE).wrapping_add(distance));
    }
}

#[inline(always)]
#[allow(unsafe_code, unused_unsafe, unused_variables)]
fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, and it cannot fault at any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
}
