//! Putting ragged sets in order.

use super::candidates::unknown_label;
use crate::error::{Problem, Result};

/// Checks ragged sets, and sorts each row and drops its repeats.
///
/// Returns the new indices and offsets, or `None` where the given ones will do.
pub fn canonical(
    indices: &[i32],
    offsets: &[i64],
    n_classes: usize,
) -> Result<Option<(Vec<i32>, Vec<i64>)>> {
    check_offsets(offsets, indices.len())?;
    let rows = || {
        let ranges = offsets.windows(2);
        ranges.map(|ends| &indices[ends[0] as usize..ends[1] as usize])
    };
    if let Some((at, problem)) = unknown_label(indices, n_classes) {
        let row = offsets.partition_point(|&offset| offset <= at as i64) - 1;
        return Err(problem.in_row(row));
    }
    // Rows are in order when every fall lies between two rows. Counting avoids a branch per row.
    let falls = indices.windows(2).filter(|pair| pair[0] >= pair[1]).count();
    let falls_between_rows = offsets.windows(2).filter(|ends| {
        let (start, end) = (ends[0] as usize, ends[1] as usize);
        start < end && end < indices.len() && indices[end - 1] >= indices[end]
    });
    if falls == falls_between_rows.count() {
        return Ok(None);
    }
    let mut sorted = Vec::with_capacity(indices.len());
    let mut new_offsets = vec![0];
    for row in rows() {
        let start = sorted.len();
        sorted.extend_from_slice(row);
        sort_distinct(&mut sorted, start);
        new_offsets.push(sorted.len() as i64);
    }
    Ok(Some((sorted, new_offsets)))
}

/// Sorts the last row, which begins at `start`, and drops its repeats.
pub fn sort_distinct(indices: &mut Vec<i32>, start: usize) {
    indices[start..].sort_unstable();
    let mut end = indices.len().min(start + 1);
    for at in start + 1..indices.len() {
        indices[end] = indices[at];
        end += usize::from(indices[at] != indices[end - 1]);
    }
    indices.truncate(end);
}

fn check_offsets(offsets: &[i64], n_indices: usize) -> Result<()> {
    let broken_row = if offsets.first() != Some(&0) {
        Some(0)
    } else if let Some(row) = offsets.windows(2).position(|ends| ends[0] > ends[1]) {
        Some(row)
    } else {
        (offsets.last() != Some(&(n_indices as i64))).then(|| offsets.len().saturating_sub(2))
    };
    broken_row.map_or(Ok(()), |row| Err(Problem::BrokenOffsets.in_row(row)))
}
