//! From stored rows to checked blocks of probabilities.

mod bits;
mod blocks;
mod candidates;
mod canonical;
mod check;
mod convert;
mod shares;
mod strips;
mod sums;
mod top_k;
mod votes;

pub(crate) use bits::RowBits;
pub use blocks::Scoring;
pub(crate) use blocks::{Block, Checks, Reader, Visitor};
pub(crate) use candidates::Candidates;
pub use canonical::{canonical, sort_distinct};
pub(crate) use check::Domain;
pub use convert::{RaggedSets, to_ragged};
pub use shares::ROW_WEIGHT;
pub(crate) use shares::{EQUAL_SHARES, Shares, share_of};
pub(crate) use strips::{Conformities, StripReader};
pub(crate) use sums::SumCheck;
pub(crate) use top_k::{Listed, Listing};
pub(crate) use votes::Votes;
