//! Rows' ids, and their hashes. Saved files depend on every function here: none may ever change.

use crate::error::{Problem, Result};
use crate::runtime::Runtime;

/// What tells rows apart.
#[derive(Clone, Copy)]
pub enum Ids<'a> {
    /// Their place in the whole input.
    Positions {
        /// The position of the batch's first row.
        first_row: u64,
        /// The number of rows.
        n_rows: usize,
    },
    /// One id per row.
    Given(&'a [u64]),
}

/// The numeric id of a text id. `"7"` is 7, so that a CSV and a Parquet file draw alike.
pub fn text_id(text: &[u8]) -> u64 {
    let plainly_written = matches!(text, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    let number = || str::from_utf8(text).ok()?.parse::<i128>().ok();
    match plainly_written.then(number).flatten() {
        Some(number) => number as u64,
        None => text.iter().fold(0, |id, &byte| mix(id ^ u64::from(byte))),
    }
}

/// The [`text_id`] of each `bytes[offsets[i]..offsets[i + 1]]`, as Arrow stores strings.
pub fn text_ids(bytes: &[u8], offsets: &[i64], runtime: &Runtime) -> Result<Vec<u64>> {
    const TYPICAL_BYTES: usize = 8;
    let mut ids = vec![0; offsets.len().saturating_sub(1)];
    let step = runtime.task_rows(ids.len(), TYPICAL_BYTES);
    let tasks = runtime.row_tasks(ids.len(), TYPICAL_BYTES);
    let tasks = tasks.zip(ids.chunks_mut(step));
    runtime.map(
        tasks,
        || (),
        |(), (rows, ids)| {
            for (row, id) in rows.zip(ids) {
                let text = bytes.get(offsets[row] as usize..offsets[row + 1] as usize);
                *id = text_id(text.ok_or(Problem::BrokenOffsets.in_row(row))?);
            }
            Ok(())
        },
    )?;
    Ok(ids)
}

/// The rows whose key is at most `bound`, in rising order, each with its key.
///
/// A key is a seeded bijection of the id, so equal keys mean equal ids. It shares no mixing step
/// with the draws of a randomised score, so the two are independent whatever their seeds are.
pub fn smallest_keys(
    seed: u64,
    ids: Ids,
    bound: u64,
    runtime: &Runtime,
) -> Result<Vec<(usize, u64)>> {
    let stream = scramble(seed);
    let n_rows = match ids {
        Ids::Positions { n_rows, .. } => n_rows,
        Ids::Given(ids) => ids.len(),
    };
    let kernels = runtime.kernels;
    let parts = runtime.map(
        runtime.row_tasks(n_rows, 1),
        || [0; 64],
        |keys, rows| {
            let mut found = Vec::new();
            kernels.compile(
                #[inline(always)]
                || {
                    for start in rows.clone().step_by(keys.len()) {
                        let len = keys.len().min(rows.end - start);
                        let keys = &mut keys[..len];
                        match ids {
                            Ids::Given(ids) => keys.copy_from_slice(&ids[start..][..len]),
                            Ids::Positions { first_row, .. } => {
                                for (key, row) in keys.iter_mut().zip(start as u64..) {
                                    *key = first_row.wrapping_add(row);
                                }
                            }
                        }
                        let mut any = false;
                        for key in &mut *keys {
                            *key = scramble(stream ^ scramble(*key));
                            any |= *key <= bound;
                        }
                        if any {
                            found.extend(
                                (start..)
                                    .zip(keys.iter().copied())
                                    .filter(|row| row.1 <= bound),
                            );
                        }
                    }
                },
            );
            Ok(found)
        },
    )?;
    Ok(parts.concat())
}

/// One step of SplitMix64.
#[inline]
pub(crate) fn mix(value: u64) -> u64 {
    let z = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// MurmurHash3's finaliser, after an offset that moves its fixed point away from 0.
#[inline]
fn scramble(value: u64) -> u64 {
    let z = value.wrapping_add(0x243f_6a88_85a3_08d3);
    let z = (z ^ (z >> 33)).wrapping_mul(0xff51_afd7_ed55_8ccd);
    let z = (z ^ (z >> 33)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    z ^ (z >> 33)
}
