//! One pass that counts a gate's rows and errors by their doubt, on a fixed grid.

use crate::error::{Result, ensure};
use crate::input::{Sets, agree};
use crate::kernels::Ahead;
use crate::read::Candidates;
use crate::runtime::{Runtime, block_rows, split};

/// The kinds of row that are counted apart. `unused` rows have no candidates to be judged by.
pub const GATE_COUNTS: [&str; 3] = ["right", "wrong", "unused"];

const UNUSED: usize = 2;

/// A doubt's bin is its bits without so many of the lowest, which leaves 128 bins to a factor of 2.
const SHIFT: u32 = 45;
/// The number of bins. The first holds every doubt up to about 2^-128, and the last those of 1.
const BINS: usize = 128 * 128 + 1;
const FIRST_BIN: u64 = (1f64.to_bits() >> SHIFT) + 1 - BINS as u64;

/// The model's guesses for consecutive rows.
#[derive(Clone, Copy)]
pub struct Guesses<'a> {
    /// Each row's most probable label, or -1 for a row that must count as an error.
    pub labels: &'a [i32],
    /// The probability of its other labels.
    pub doubts: &'a [f64],
}

/// The largest doubt in each bin, rising.
pub fn gate_edges() -> Vec<f64> {
    let edge = |bin: u64| f64::from_bits(((FIRST_BIN + bin + 1) << SHIFT) - 1).min(1.0);
    (0..BINS as u64).map(edge).collect()
}

fn bin_of(doubt: f64) -> usize {
    let bin = (doubt.abs().to_bits() >> SHIFT).saturating_sub(FIRST_BIN);
    (bin as usize).min(BINS - 1)
}

/// Counts [`GATE_COUNTS`] in each bin of [`gate_edges`].
///
/// `sets` are the candidates of the rising rows `kept`, or of all rows. A guess is right if it is
/// its row's only candidate; with `any_will_do`, if it is one of them, and a row may have none.
pub fn count_guesses(
    guesses: Guesses,
    sets: &Sets,
    kept: Option<&[i64]>,
    any_will_do: bool,
    runtime: &Runtime,
) -> Result<Vec<[u64; GATE_COUNTS.len()]>> {
    let (width, n_rows) = (sets.checked_classes()?, guesses.labels.len());
    let n_kept = kept.map_or(n_rows, <[i64]>::len);
    agree(
        "probabilities",
        "rows",
        n_kept,
        &[("candidates", Some(sets.n_rows()))],
    )?;
    let listed = kept.unwrap_or_default();
    let in_range = |&row: &i64| (0..n_rows as i64).contains(&row);
    let rising = listed.is_sorted_by(|a, b| a < b);
    ensure(
        guesses.doubts.len() == n_rows && rising && listed.iter().all(in_range),
        "the guesses do not match the rows",
    )?;
    let kernels = runtime.kernels;
    let parts = runtime.run(
        runtime.row_tasks(n_kept, width.min(1024)),
        || (Candidates::default(), vec![[0; GATE_COUNTS.len()]; BINS]),
        |(block, counts), rows| {
            split(rows, block_rows(width)).try_for_each(|rows| {
                block.load(sets, rows.clone(), kernels, Ahead::default())?;
                if !any_will_do {
                    block.require_members(rows.start)?;
                }
                for ((index, cells), at) in block.rows().enumerate().zip(rows) {
                    let row = kept.map_or(at, |kept| kept[at] as usize);
                    let cell = ((index * width) as u32).wrapping_add(guesses.labels[row] as u32);
                    let right = (any_will_do || cells.len() == 1) && cells.contains(&cell);
                    counts[bin_of(guesses.doubts[row])][usize::from(!right)] += 1;
                }
                Ok(())
            })
        },
    )?;
    let mut total = vec![[0; GATE_COUNTS.len()]; BINS];
    for (_, counts) in &parts {
        let cells = total.as_flattened_mut().iter_mut();
        cells.zip(counts.as_flattened()).for_each(|(a, b)| *a += b);
    }
    if kept.is_some() {
        for &doubt in guesses.doubts {
            total[bin_of(doubt)][UNUSED] += 1;
        }
        for counts in &mut total {
            counts[UNUSED] -= counts[..UNUSED].iter().sum::<u64>();
        }
    }
    Ok(total)
}
