//! Ids that are small whole numbers, as row numbers and databases' keys are.
//!
//! They need no hash: the id is its own place in an array.

use crate::error::Result;
use crate::kernels::Ahead;
use crate::runtime::Runtime;

/// The array may have this many places for each row.
const MOST_PLACES_PER_ROW: usize = 4;
const ROWS_AHEAD: usize = 32;
/// So many batches are looked up side by side, among the ids of the batches before them.
const WAVE_BATCHES: usize = 16;
const UNSEEN: i32 = i32::MAX;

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
    ///
    /// Threads look the ids up. Only batches with a new one are then entered, in order.
    pub fn first_rows(&self, mut out: &mut [i32], runtime: &Runtime) -> Result<()> {
        let mut firsts = vec![UNSEEN; self.end];
        let mut first_row = 0;
        for wave in self.batches.chunks(WAVE_BATCHES) {
            let mut shares = Vec::new();
            for batch in wave {
                let share;
                (share, out) = out.split_at_mut(batch.len());
                shares.push((batch, share));
            }
            let n_rows: usize = wave.iter().map(Vec::len).sum();
            let runtime = runtime.on_one_thread_if(n_rows < runtime.task_cells);
            runtime.run(
                shares.iter_mut(),
                || (),
                |(), (ids, out)| {
                    for (&id, out) in ids.iter().zip(&mut **out) {
                        *out = firsts[id as usize];
                    }
                    Ok(())
                },
            )?;
            for (ids, out) in shares {
                enter_new(ids, first_row, &mut firsts, out);
                first_row += ids.len();
            }
        }
        Ok(())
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

/// Enters a batch's ids, unless `out` has the first row of each already.
fn enter_new(ids: &[u32], first_row: usize, firsts: &mut [i32], out: &mut [i32]) {
    if out.iter().fold(0, |last, &row| last.max(row)) != UNSEEN {
        return;
    }
    for (at, (&id, out)) in ids.iter().zip(out).enumerate() {
        if let Some(&later) = ids.get(at + ROWS_AHEAD) {
            Ahead::of(&firsts[later as usize..][..1]).fetch();
        }
        *out = firsts[id as usize].min((first_row + at) as i32);
        firsts[id as usize] = *out;
    }
}
