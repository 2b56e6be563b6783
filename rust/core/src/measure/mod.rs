//! What can be counted from sets alone.

mod counts;
mod ledger;
mod sets;

pub use counts::{Evidence, Labels, count_sets};
pub use ledger::{CLASS_COUNTS, Ledger, ROW_COUNTS, WHOLE_SHARE};
pub use sets::sizes;
