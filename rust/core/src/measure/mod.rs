//! What can be counted from sets alone.

mod sets;

pub use sets::{Overlap, overlap, sizes};
