//! From stored rows to checked blocks of probabilities.

mod blocks;
mod candidates;
mod canonical;
mod check;
mod logits;
mod shares;

pub use blocks::Scoring;
pub(crate) use blocks::{Block, Checks, Reader, Visitor};
pub(crate) use candidates::Candidates;
pub use canonical::{canonical, sort_distinct};
pub(crate) use check::Domain;
pub use shares::ROW_WEIGHT;
pub(crate) use shares::{EQUAL_SHARES, Shares};
