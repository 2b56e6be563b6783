//! What a pass keeps of a table's labels and doubts. Saved audits depend on it: never change it.

use crate::input::mix;

/// So many of a key's lowest bits break ties. The others are the highest of the doubt.
pub const TIE_BITS: u32 = 30;

/// Keys that order rows from the surest on. Ties fall to a hash that no sample is drawn by.
pub fn order_keys(first_row: u64, doubts: &[f64]) -> Vec<u64> {
    // No doubt is above 1, so its two highest bits are zero.
    let key = |(doubt, row): (&f64, u64)| {
        let digits = doubt.abs().to_bits() << 2 >> TIE_BITS;
        digits << TIE_BITS | mix(row) >> (64 - TIE_BITS)
    };
    doubts.iter().zip(first_row..).map(key).collect()
}

/// A hash of each value with its row's position. Batches' hashes add up to that of all rows.
pub fn digest_rows(first_row: u64, values: impl Iterator<Item = u64>) -> u64 {
    let hashes = values.zip(first_row..).map(|(v, row)| mix(mix(row) ^ v));
    hashes.fold(0, u64::wrapping_add)
}

/// [`digest_rows`] of best labels and their doubts.
///
/// It takes seven digits of a doubt, so that the last bits of a machine's `exp` do not show.
pub fn digest_guesses(first_row: u64, labels: &[i32], doubts: &[f64]) -> u64 {
    let pack = |(&label, doubt): (&i32, &f64)| (doubt.abs().to_bits() >> 29) << 24 | label as u64;
    digest_rows(first_row, labels.iter().zip(doubts).map(pack))
}
