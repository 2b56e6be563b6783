//! Counting answers, which come in any order, into each item's votes.
//!
//! As in the table of ids, each chunk of answers is first sorted into parts that fit the cache.
//! Here a part is a range of items.

use std::ops::Range;

use super::cells::{Vote, VoteCells};
use crate::error::{Problem, Result, ensure};
use crate::ids::Parts;
use crate::runtime::{Runtime, split};

/// A part has at most 2^13 items.
const MOST_ITEM_BITS: u32 = 13;
const RADIX_BITS: u32 = 9;
/// Up to so many votes, comparing each pair is quicker than sorting.
const FEW_VOTES: usize = 8;

/// A batch of answers, one per row.
#[derive(Clone, Copy, Default)]
pub struct Answers<'a> {
    /// The item of each row.
    pub items: &'a [i32],
    /// The labels, end to end. A negative one is no vote.
    pub labels: &'a [i32],
    /// Row `i` has `labels[offsets[i]..offsets[i + 1]]`, which share its one vote. Without
    /// offsets, each row has one label.
    pub offsets: Option<&'a [i64]>,
    /// Who gave each row.
    pub annotators: Option<&'a [i32]>,
    /// What each of `labels` weighs, in place of its share of one vote.
    pub weights: Option<&'a [f64]>,
}

/// Who gave the answers.
#[derive(Clone, Copy)]
struct People {
    named: bool,
    nameless: Option<i32>,
}

/// Room for one part's votes by item, and for one item's.
type Room = (Vec<Vote>, Vec<Vote>);

/// Packs an item's place in its part, and a label, into one key that sorts by both.
#[derive(Clone, Copy)]
struct Keys {
    n_items: usize,
    n_classes: usize,
    item_bits: u32,
    label_bits: u32,
}

impl Keys {
    fn new(n_items: usize, n_classes: usize, runtime: &Runtime) -> Self {
        let label_bits = n_classes.next_power_of_two().ilog2();
        let item_bits = MOST_ITEM_BITS.min(runtime.task_cells.max(2).ilog2() - 1);
        Self {
            n_items,
            n_classes,
            item_bits: item_bits.min(u32::BITS - label_bits),
            label_bits,
        }
    }

    #[inline]
    fn check(self, items: &[i32], labels: &[i32]) -> Result<()> {
        let last_item = items.iter().fold(0, |last, &item| last.max(item as u32));
        let last_label = labels.iter().fold(0, |last, &label| last.max(label));
        ensure(
            (last_item as usize) < self.n_items && (last_label as usize) < self.n_classes,
            "an answer names an unknown item or label",
        )
    }

    fn n_parts(self) -> usize {
        self.n_items.div_ceil(1 << self.item_bits)
    }

    fn items_in(self, part: usize) -> usize {
        (self.n_items - (part << self.item_bits)).min(1 << self.item_bits)
    }

    #[inline]
    fn part_and_key(self, item: i32, label: i32) -> (usize, u32) {
        let place = item as u32 & ((1 << self.item_bits) - 1);
        let key = place << self.label_bits | label as u32;
        (item as usize >> self.item_bits, key)
    }

    #[inline]
    fn place_and_label(self, key: u32) -> (usize, u32) {
        let label = key & ((1 << self.label_bits) - 1);
        (key as usize >> self.label_bits, label)
    }
}

impl Answers<'_> {
    fn check_lengths(&self) -> Result<()> {
        let (n_rows, n_labels) = (self.items.len(), self.labels.len());
        let paired = self.offsets.map_or(n_labels + 1, <[i64]>::len) == n_rows + 1
            && self.annotators.is_none_or(|each| each.len() == n_rows)
            && self.weights.is_none_or(|each| each.len() == n_labels);
        ensure(paired, "the answers' arrays differ in length")
    }

    /// Sorts rows that each have one label into parts. `record` is given the key and the row.
    #[inline(always)]
    fn scatter_singles<Record: Copy + Default>(
        &self,
        rows: Range<usize>,
        keys: Keys,
        sorted: &mut Vec<Record>,
        record: impl Fn(u32, usize) -> Record,
    ) -> Result<Parts> {
        let (items, labels) = (&self.items[rows.clone()], &self.labels[rows.clone()]);
        keys.check(items, labels)?;
        // What is no vote goes to one more part, which nobody reads.
        let spare = keys.n_parts();
        Ok(Parts::sort(items.len(), spare + 1, sorted, |at| {
            let (part, key) = keys.part_and_key(items[at], labels[at]);
            let part = if labels[at] < 0 { spare } else { part };
            (part, record(key, rows.start + at))
        }))
    }

    /// The votes in some rows, each with its part, and with its key in place of its label.
    fn votes(&self, rows: Range<usize>, keys: Keys) -> Result<Vec<(usize, Vote)>> {
        let mut votes = Vec::with_capacity(rows.len());
        for row in rows {
            let span = |ends: &[i64]| ends[row] as usize..ends[row + 1] as usize;
            let cells = self.offsets.map_or(row..row + 1, span);
            let labels = self.labels.get(cells.clone());
            let labels = labels.ok_or(Problem::BrokenOffsets.in_row(row))?;
            let share = 1.0 / labels.iter().filter(|&&label| label >= 0).count() as f64;
            keys.check(&self.items[row..=row], labels)?;
            for (cell, &label) in cells.zip(labels) {
                let weight = self.weights.map_or(share, |weights| weights[cell]);
                if label >= 0 && weight != 0.0 {
                    let (part, key) = keys.part_and_key(self.items[row], label);
                    let vote = Vote {
                        label: key,
                        annotator: self.annotators.map_or(0, |each| each[row]),
                        weight,
                    };
                    votes.push((part, vote));
                }
            }
        }
        Ok(votes)
    }
}

/// Counts answers into the votes of `n_items` items. No bit depends on the order of the answers.
///
/// An annotator has one vote on an item, shared equally among all the labels that they gave it.
/// That does not bind the annotator `nameless`, who stands for anyone.
pub fn tally_votes(
    batches: &[Answers],
    n_items: usize,
    n_classes: usize,
    nameless: Option<i32>,
    runtime: &Runtime,
) -> Result<VoteCells> {
    if !(1..=crate::MAX_CLASSES).contains(&n_classes) {
        return Err(Problem::ClassCount(n_classes).into());
    }
    let keys = Keys::new(n_items, n_classes, runtime);
    batches.iter().try_for_each(Answers::check_lengths)?;
    let n_labels: usize = batches.iter().map(|batch| batch.labels.len()).sum();
    ensure(
        i32::try_from(n_labels).is_ok(),
        "at most 2,147,483,647 answers can be counted at once; use fewer",
    )?;
    let named = batches.iter().any(|batch| batch.annotators.is_some());
    let weighed = batches.iter().any(|batch| batch.weights.is_some());
    let are_single = !weighed && batches.iter().all(|batch| batch.offsets.is_none());
    if are_single && !named {
        let scatter = |batch: &Answers, rows, sorted: &mut Vec<u32>| {
            batch.scatter_singles(rows, keys, sorted, |key, _| key)
        };
        let count = |n_items, all: &mut _, spare: &mut _| count_keys(n_items, all, spare, keys);
        return by_parts(batches, keys, runtime, scatter, count);
    }
    let people = People { named, nameless };
    if are_single {
        let scatter = |batch: &Answers, rows, sorted: &mut Vec<(u32, i32)>| {
            let annotator = |row: usize| batch.annotators.map_or(0, |each| each[row]);
            batch.scatter_singles(rows, keys, sorted, |key, row| (key, annotator(row)))
        };
        let count = |n_items, all: &mut Vec<(u32, i32)>, room: &mut Room| {
            let vote = |at: usize| Vote {
                label: all[at].0,
                annotator: all[at].1,
                weight: 1.0,
            };
            count_votes(n_items, all.len(), vote, keys, people, room).into_counts()
        };
        return by_parts(batches, keys, runtime, scatter, count);
    }
    let scatter = |batch: &Answers, rows, sorted: &mut Vec<Vote>| {
        let votes = batch.votes(rows, keys)?;
        Ok(Parts::sort(votes.len(), keys.n_parts(), sorted, |at| {
            votes[at]
        }))
    };
    let count = |n_items, all: &mut Vec<Vote>, room: &mut Room| {
        let part = count_votes(n_items, all.len(), |at| all[at], keys, people, room);
        if weighed { part } else { part.into_counts() }
    };
    by_parts(batches, keys, runtime, scatter, count)
}

/// Sorts each chunk's records into parts with `scatter`, and then has `count` finish each part.
///
/// `count` is given the part's number of items, its records, and room to sort them in.
fn by_parts<Record: Copy + Send + Sync, Spare: Default + Send>(
    batches: &[Answers],
    keys: Keys,
    runtime: &Runtime,
    scatter: impl Fn(&Answers, Range<usize>, &mut Vec<Record>) -> Result<Parts> + Sync,
    count: impl Fn(usize, &mut Vec<Record>, &mut Spare) -> VoteCells + Sync,
) -> Result<VoteCells> {
    let chunk_rows = (runtime.task_cells / 2).max(keys.n_parts()).max(1);
    let rows_of = |batch: &Answers| split(0..batch.items.len(), chunk_rows);
    let tasks: Vec<_> = batches
        .iter()
        .flat_map(|batch| rows_of(batch).map(move |rows| (batch, rows)))
        .collect();
    let chunks = runtime.map(
        tasks.into_iter(),
        || (),
        |(), (batch, rows)| {
            let mut records = Vec::new();
            Ok((scatter(batch, rows, &mut records)?, records))
        },
    )?;
    VoteCells::assemble(
        0..keys.n_parts(),
        runtime,
        <(Vec<Record>, Spare)>::default,
        |(all, spare), part| {
            all.clear();
            for (parts, records) in &chunks {
                all.extend_from_slice(&records[parts.span(part)]);
            }
            Ok(count(keys.items_in(part), all, spare))
        },
    )
}

/// Counts one part's keys, by a radix sort and without a branch on the data.
fn count_keys(n_items: usize, all: &mut Vec<u32>, spare: &mut Vec<u32>, keys: Keys) -> VoteCells {
    for shift in (0..keys.item_bits + keys.label_bits).step_by(RADIX_BITS as usize) {
        let keys = all.as_slice();
        let digit = |at: usize| ((keys[at] >> shift) as usize % (1 << RADIX_BITS), keys[at]);
        Parts::sort(keys.len(), 1 << RADIX_BITS, spare, digit);
        std::mem::swap(all, spare);
    }
    // Each run of equal keys leaves its key in `all`, and its end in `ends`.
    let (ends, mut n_cells) = (spare, 0);
    ends.resize(all.len(), 0);
    let (all, ends) = (all.as_mut_slice(), ends.as_mut_slice());
    for at in 0..all.len() {
        let is_last = all.get(at + 1) != Some(&all[at]);
        (all[n_cells], ends[n_cells]) = (all[at], at as u32 + 1);
        n_cells += usize::from(is_last);
    }
    let (mut offsets, mut start, mut total) = (vec![0; n_items], 0, 0);
    let labels = all[..n_cells].iter().map(|&key| {
        let (place, label) = keys.place_and_label(key);
        offsets[place] += 1;
        label as i32
    });
    let labels = labels.collect();
    for size in &mut offsets {
        total += *size;
        *size = total;
    }
    let run_length = |&end: &u32| (end - std::mem::replace(&mut start, end)) as i32;
    VoteCells {
        counts: ends[..n_cells].iter().map(run_length).collect(),
        labels,
        offsets,
        ..VoteCells::default()
    }
}

/// Counts one part's votes, each of which has its key in place of its label.
#[inline(always)]
fn count_votes(
    n_items: usize,
    n_votes: usize,
    vote: impl Fn(usize) -> Vote,
    keys: Keys,
    people: People,
    (sorted, shared): &mut Room,
) -> VoteCells {
    let items = Parts::sort(n_votes, n_items, sorted, |at| {
        let vote = vote(at);
        let (place, label) = keys.place_and_label(vote.label);
        (place, Vote { label, ..vote })
    });
    let mut part = VoteCells::default();
    for item in 0..n_items {
        let votes = &mut sorted[items.span(item)];
        match people.named && !are_one_each(votes) {
            true => part.push_merged(one_vote_each(votes, people.nameless, shared), true),
            false => part.push_merged(votes, people.named),
        }
        part.end_row();
    }
    part
}

/// Whether these are a few whole votes, by as many annotators.
#[inline(always)]
fn are_one_each(votes: &[Vote]) -> bool {
    let is_new = |at: usize| (0..at).all(|earlier| votes[earlier].annotator != votes[at].annotator);
    votes.len() <= FEW_VOTES && (0..votes.len()).all(|at| votes[at].weight == 1.0 && is_new(at))
}

/// One item's votes, with each annotator's single vote shared among their distinct labels.
fn one_vote_each<'a>(
    votes: &mut [Vote],
    nameless: Option<i32>,
    out: &'a mut Vec<Vote>,
) -> &'a mut [Vote] {
    out.clear();
    votes.sort_unstable_by_key(|vote| (vote.annotator, vote.label));
    for given in votes.chunk_by(|a, b| a.annotator == b.annotator) {
        if Some(given[0].annotator) == nameless {
            out.extend_from_slice(given);
            continue;
        }
        let labels = given.chunk_by(|a, b| a.label == b.label);
        let weight = 1.0 / labels.clone().count() as f64;
        out.extend(labels.map(|run| Vote { weight, ..run[0] }));
    }
    out
}
