//! Ids, the join, counted votes and the annotators' model.

mod cells;
mod confusion;
mod firsts;
mod model;
mod parts;
mod serials;
mod spelling;
mod table;
mod tally;

pub use cells::{VoteCells, VoteRows, VoteValues, majority_labels, relabel_votes, take_votes};
pub use model::{Agreement, AnnotatorModel, Prior};
pub use spelling::respell_ids;
pub use table::{IdColumn, IdList, IdTable, MatchedRows, first_repeat, match_rows};
pub use tally::{Answers, tally_votes};
