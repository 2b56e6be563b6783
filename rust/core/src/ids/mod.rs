//! Ids: their one spelling, which rows share one, and the join of two tables by them.

mod firsts;
mod join;
mod parts;
mod serials;
mod spelling;
mod table;

pub use join::{Join, Joiner, Repeat};
pub(crate) use parts::{Parts, ones};
pub use spelling::respell_ids;
pub use table::{IdColumn, IdList, IdTable, first_repeat};
