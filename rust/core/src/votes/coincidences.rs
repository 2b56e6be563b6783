//! How often two votes on one item agree, for Krippendorff's alpha.

use super::cells::{Vote, VoteRows};
use crate::error::Result;

/// Two votes, less what their shares may have lost to rounding.
const A_PAIR: f64 = 2.0 - 1e-6;

/// Sums over the items that have two votes or more. Those of several tables add up.
pub struct Coincidences {
    /// Their votes for each label.
    pub by_label: Vec<f64>,
    /// For each vote, the share of its item's other votes that differ from it.
    pub disagreeing: f64,
}

/// Pairs each vote with every other on its item. A vote may be shared among several labels.
pub fn count_coincidences(votes: &VoteRows) -> Result<Coincidences> {
    votes.check()?;
    let mut by_label = vec![0.0; votes.n_classes];
    let mut disagreeing = 0.0;
    let mut cells = Vec::new();
    for row in 0..votes.n_rows() {
        votes.read(row, &mut cells)?;
        let n_votes = total(&cells);
        if n_votes < A_PAIR {
            continue;
        }
        let mut agreeing_pairs = 0.0;
        for alike in cells.chunk_by(|a, b| a.label == b.label) {
            let count = total(alike);
            let own_pairs: f64 = alike.iter().map(|cell| self_pairs(cell.weight)).sum();
            agreeing_pairs += count * count - own_pairs;
            by_label[alike[0].label as usize] += count;
        }
        let pairs = n_votes * n_votes - self_pairs(n_votes);
        disagreeing += n_votes * (1.0 - agreeing_pairs / pairs).max(0.0);
    }
    Ok(Coincidences {
        by_label,
        disagreeing,
    })
}

fn total(cells: &[Vote]) -> f64 {
    cells.iter().map(|cell| cell.weight).sum()
}

/// The pairs of a vote with itself in a cell, which is taken as whole votes and one share.
fn self_pairs(weight: f64) -> f64 {
    let whole = weight as u64 as f64;
    whole + (weight - whole) * (weight - whole)
}
