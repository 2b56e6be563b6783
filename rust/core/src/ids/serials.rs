//! Ids that are small whole numbers, as row numbers and databases' keys are.
//!
//! They need no hash: the id is its own place in an array.

use crate::kernels::Ahead;

/// The array may have this many places for each row.
const MOST_PLACES_PER_ROW: usize = 4;
const ROWS_AHEAD: usize = 32;

/// Batches of ids from 0 to 2^32 - 1, in the order of their rows.
#[derive(Default)]
pub(super) struct Serials {
    pub batches: Vec<Vec<u32>>,
    /// Every id is below it.
    end: usize,
}

impl Serials {
    /// Appends a batch, unless some id is too large or negative.
    pub fn try_add(&mut self, ids: &[i64]) -> bool {
        if ids.iter().fold(0, |bits, &id| bits | id) >> u32::BITS != 0 {
            return false;
        }
        let batch: Vec<_> = ids.iter().map(|&id| id as u32).collect();
        let largest = batch.iter().fold(0, |largest, &id| largest.max(id));
        self.end = self.end.max(largest as usize + 1);
        self.batches.push(batch);
        true
    }

    pub fn append(&mut self, later: Self) {
        self.batches.extend(later.batches);
        self.end = self.end.max(later.end);
    }

    /// Whether an array with a place for each id is in proportion to `n_rows`.
    pub fn are_dense(&self, n_rows: usize) -> bool {
        self.end <= MOST_PLACES_PER_ROW * n_rows
    }

    /// Writes for each row the first row that has its id.
    pub fn first_rows(&self, mut out: &mut [i32]) {
        let (mut firsts, mut row) = (vec![i32::MAX; self.end], 0);
        for batch in &self.batches {
            let share;
            (share, out) = out.split_at_mut(batch.len());
            for (at, (&id, out)) in batch.iter().zip(share).enumerate() {
                if let Some(&later) = batch.get(at + ROWS_AHEAD) {
                    Ahead::of(&firsts[later as usize..][..1]).fetch();
                }
                *out = firsts[id as usize].min(row);
                firsts[id as usize] = *out;
                row += 1;
            }
        }
    }

    /// The ids of these rows, which rise and exist.
    pub fn take(&self, mut rows: &[i32]) -> Vec<i64> {
        let (mut ids, mut start) = (Vec::with_capacity(rows.len()), 0);
        for batch in &self.batches {
            let inside;
            let end = start + batch.len();
            (inside, rows) = rows.split_at(rows.partition_point(|&row| (row as usize) < end));
            ids.extend(
                inside
                    .iter()
                    .map(|&row| i64::from(batch[row as usize - start])),
            );
            start = end;
        }
        ids
    }
}
