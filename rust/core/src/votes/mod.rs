//! Counted votes and the annotators' model.

mod ballots;
mod cells;
mod coincidences;
mod confusion;
mod model;
mod tally;

pub use ballots::{Ballots, CountedItems, count_votes};
pub use cells::{
    VoteCells, VoteRows, VoteValues, majority_labels, most_voted, relabel_votes, take_votes,
};
pub use coincidences::{Coincidences, count_coincidences};
pub use model::{Agreement, AnnotatorModel, Prior, Weighing};
pub use tally::{Answers, tally_votes};
