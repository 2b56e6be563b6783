//! Counts answers that name their items by id, if possible straight into the predictions' order.

use super::cells::VoteCells;
use super::tally::{Answers, tally_votes};
use crate::error::{Result, ensure};
use crate::ids::{IdList, IdTable, first_repeat};
use crate::runtime::Runtime;

/// Answers whose items are still ids.
pub struct Ballots<'a> {
    /// The item of each row of answers.
    pub ids: IdTable,
    /// Each batch, without its `items`, after its first row in `ids`. Batches may share rows.
    pub batches: Vec<(usize, Answers<'a>)>,
    /// The number of labels.
    pub n_classes: usize,
    /// As in [`tally_votes`].
    pub nameless: Option<i32>,
    /// Whether each label in a list is a vote, if every item has just one answer.
    pub lists_are_votes: bool,
}

/// Which item each row of the counted votes is.
pub enum CountedItems {
    /// Each item has one prediction. These are their rows, rising.
    Joined(Vec<i32>),
    /// The join is still to be made.
    Named {
        /// The id of each item.
        items: IdList,
        /// The ids of the predictions that were given.
        predictions: IdList,
    },
}

/// Counts the votes of each item: first of those among `predictions`, in that order.
///
/// `are_all` says that there are no other predictions. `numbers` is room for a number for each
/// prediction and each row of answers.
pub fn count_votes(
    ballots: Ballots,
    predictions: IdTable,
    are_all: bool,
    numbers: &mut [i32],
    runtime: &Runtime,
) -> Result<(VoteCells, CountedItems)> {
    let n_predictions = predictions.n_rows();
    let mut ids = predictions;
    ids.append(ballots.ids, runtime)?;
    let firsts = ids.number(n_predictions, numbers, runtime)?;
    let n_items = firsts.len();
    let (of_predictions, of_answers) = numbers.split_at(n_predictions);
    let all_predicted = firsts
        .last()
        .is_some_and(|&row| (row as usize) < n_predictions);
    let items = match are_all && all_predicted && first_repeat(of_predictions).is_none() {
        true => CountedItems::Joined(firsts),
        false => CountedItems::Named {
            items: ids.take(&firsts)?,
            predictions: ids.take(&Vec::from_iter(0..n_predictions as i32))?,
        },
    };
    drop(ids);

    let mut batches = Vec::new();
    for &(first_row, batch) in &ballots.batches {
        let n_rows = match batch.offsets {
            Some(offsets) => offsets.len().saturating_sub(1),
            None => batch.labels.len(),
        };
        let later = of_answers.get(first_row..).unwrap_or_default();
        ensure(n_rows <= later.len(), "an answer has no id")?;
        batches.push(Answers {
            items: &later[..n_rows],
            ..batch
        });
    }
    let n_answers: usize = batches.iter().map(|batch| batch.items.len()).sum();
    let ones;
    if ballots.lists_are_votes && n_answers == n_items {
        let longest = batches.iter().map(|batch| batch.labels.len()).max();
        ones = vec![1.0; longest.unwrap_or(0)];
        for batch in batches.iter_mut().filter(|batch| batch.offsets.is_some()) {
            batch.weights.get_or_insert(&ones[..batch.labels.len()]);
        }
    }
    let (n_classes, nameless) = (ballots.n_classes, ballots.nameless);
    let votes = tally_votes(&batches, n_items, n_classes, nameless, runtime)?;
    Ok((votes, items))
}
