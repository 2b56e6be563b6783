//! Exact weighted selection, in passes whose summaries merge in any order.
//!
//! A [`Plan`] names windows of values. A pass fills a [`Summary`]: for each window, the weight
//! before it, and the values inside it or, once they are many, their histogram. A [`Search`] reads
//! each answer off the summary, or narrows the window for another pass.

mod gates;
mod plan;
mod search;
mod summary;
mod tally;
mod window;

pub(crate) use gates::Gates;
pub use plan::{Memory, Plan};
pub use search::{Search, Target};
pub(crate) use summary::Entries;
pub use summary::{Counts, Squares, Summary};
pub(crate) use tally::Tally;
