//! Splitting records into parts that each fit the cache.

use std::ops::Range;

/// Where each part lies among records that are sorted by part.
pub(crate) struct Parts {
    starts: Vec<u32>,
}

impl Parts {
    /// Writes `n_records` records to `sorted` by part, and keeps their order within each.
    ///
    /// `record` gives each one's part, which is below `n_parts`, and the record. It is asked twice.
    #[inline(always)]
    pub fn sort<T: Copy + Default>(
        n_records: usize,
        n_parts: usize,
        sorted: &mut Vec<T>,
        record: impl Fn(usize) -> (usize, T),
    ) -> Self {
        let mut starts = vec![0u32; n_parts + 1];
        let cursors = &mut starts[1..];
        for at in 0..n_records {
            cursors[record(at).0] += 1;
        }
        // Each part's cursor lies one place late, and so ends as the next part's start.
        let mut total = 0;
        for cursor in &mut *cursors {
            total += std::mem::replace(cursor, total);
        }
        sorted.resize(n_records, T::default());
        let sorted = sorted.as_mut_slice();
        for at in 0..n_records {
            let (part, record) = record(at);
            sorted[cursors[part] as usize] = record;
            cursors[part] += 1;
        }
        Self { starts }
    }

    #[inline]
    pub fn span(&self, part: usize) -> Range<usize> {
        self.starts[part] as usize..self.starts[part + 1] as usize
    }
}

/// The places of the bits that are set, rising.
#[inline]
pub(crate) fn ones(mut bits: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}
