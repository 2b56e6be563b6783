//! Counts of how sets meet what is known of their rows.

mod counts;
mod ledger;
mod sets;

pub use counts::{Evidence, Labels, count_full_sets, count_sets};
pub use ledger::{CLASS_COUNTS, Ledger, ROW_COUNTS, WHOLE_SHARE};
pub use sets::sizes;
