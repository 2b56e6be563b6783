//! Counted votes and the annotators' model.

mod ballots;
mod cells;
mod confusion;
mod model;
mod tally;

pub use ballots::{Ballots, CountedItems, count_votes};
pub use cells::{VoteCells, VoteRows, VoteValues, majority_labels, relabel_votes, take_votes};
pub use model::{Agreement, AnnotatorModel, Prior};
pub use tally::{Answers, tally_votes};
