//! Best labels, how doubtful each is, and the tests that certify them.
//!
//! A row's *doubt* is the probability of the labels other than its best. Unlike a confidence, it
//! keeps sure rows apart.

mod best;
mod ceilings;
mod gate;
mod tail;
mod tally;

pub use best::best_labels;
pub use ceilings::Draw;
pub use gate::{GATE_COUNTS, Guesses, count_guesses, gate_edges};
pub use tail::allowed_errors;
pub use tally::{TIE_BITS, digest_guesses, digest_rows, order_keys};
