//! Best labels, how doubtful each is, and the test that certifies them.
//!
//! A row's *doubt* is the probability of the labels other than its best. Unlike a confidence, it
//! keeps sure rows apart.

mod best;
mod gate;
mod tail;
mod tally;

pub use best::best_labels;
pub use gate::{GATE_COUNTS, Guesses, count_guesses, gate_edges};
pub use tail::{Population, allowed_errors};
pub use tally::{DOUBT_BINS, DOUBT_SHIFT, count_doubts, digest_guesses, digest_rows};
