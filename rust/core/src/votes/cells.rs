//! Votes by item, as compressed rows: taking rows, renaming labels, and the majority's label.

use std::ops::Range;

use crate::error::{Problem, Result, ensure};
use crate::runtime::{Runtime, split};

/// Shares of votes that add up to the same may differ by this much, relatively, once rounded.
const ROUNDING: f64 = 1e-12;
const WAVE_TASKS: usize = 64;

/// How much each cell weighs.
#[derive(Clone, Copy)]
pub enum VoteValues<'a> {
    /// Counts.
    Whole(&'a [i32]),
    /// Any positive numbers.
    Shares(&'a [f64]),
}

/// Borrowed votes. An item's cells rise by label, and then by annotator.
#[derive(Clone, Copy)]
pub struct VoteRows<'a> {
    /// The weight of each cell.
    pub values: VoteValues<'a>,
    /// The label of each cell.
    pub labels: &'a [i32],
    /// Who gave each cell, if that is known. Otherwise an item has one cell per label.
    pub annotators: Option<&'a [i32]>,
    /// Item `i` has the cells `offsets[i]..offsets[i + 1]`.
    pub offsets: &'a [i64],
    /// Every label is below it.
    pub n_classes: usize,
}

/// Owned votes, laid out as [`VoteRows`]. Of `counts` and `shares`, one is empty.
#[derive(Debug, Default, PartialEq)]
pub struct VoteCells {
    /// The weights, if they are counts.
    pub counts: Vec<i32>,
    /// The weights, otherwise.
    pub shares: Vec<f64>,
    /// The label of each cell.
    pub labels: Vec<i32>,
    /// Who gave each cell; empty if that is not known.
    pub annotators: Vec<i32>,
    /// One more than there are items. A part that is yet to be joined to others lacks the first.
    pub offsets: Vec<i64>,
}

/// One cell.
#[derive(Clone, Copy, Default)]
pub(super) struct Vote {
    pub label: u32,
    /// 0 where nobody is named.
    pub annotator: i32,
    pub weight: f64,
}

impl VoteRows<'_> {
    /// The number of items.
    pub fn n_rows(&self) -> usize {
        self.offsets.len().saturating_sub(1)
    }

    pub(super) fn check(&self) -> Result<()> {
        let n_values = match self.values {
            VoteValues::Whole(counts) => counts.len(),
            VoteValues::Shares(shares) => shares.len(),
        };
        let n_annotators = self.annotators.map_or(n_values, <[i32]>::len);
        let paired = n_values == self.labels.len() && n_annotators == n_values;
        ensure(paired, "the votes' arrays differ in length")?;
        match self.n_classes {
            1..=crate::MAX_CLASSES => Ok(()),
            count => Err(Problem::ClassCount(count).into()),
        }
    }

    #[inline(always)]
    fn span(&self, row: usize) -> Result<Range<usize>> {
        let span = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        match span.start <= span.end && span.end <= self.labels.len() {
            true => Ok(span),
            false => Err(Problem::BrokenOffsets.in_row(row)),
        }
    }

    /// Replaces `out` by an item's cells.
    #[inline(always)]
    pub(super) fn read(&self, row: usize, out: &mut Vec<Vote>) -> Result<()> {
        out.clear();
        for cell in self.span(row)? {
            let (label, n_classes) = (self.labels[cell], self.n_classes);
            if label as usize >= n_classes {
                let label = label.into();
                return Err(Problem::UnknownLabel { label, n_classes }.in_row(row));
            }
            out.push(Vote {
                label: label as u32,
                annotator: self.annotators.map_or(0, |annotators| annotators[cell]),
                weight: match self.values {
                    VoteValues::Whole(counts) => counts[cell].into(),
                    VoteValues::Shares(shares) => shares[cell],
                },
            });
        }
        Ok(())
    }

    /// Ranges of items, each a task's worth.
    pub(super) fn tasks(
        &self,
        runtime: &Runtime,
    ) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<> {
        let cells_per_row = self.labels.len() / self.n_rows().max(1);
        let size = runtime.task_cells / 16 / (1 + cells_per_row);
        split(0..self.n_rows(), size.max(1))
    }

    /// New votes, to which `write` adds the cells of each item, given its row and its old cells.
    pub(super) fn rewrite<Scratch: Default + Send>(
        &self,
        runtime: &Runtime,
        write: impl Fn(usize, &mut Vec<Vote>, &mut Scratch, &mut VoteCells) -> Result<()> + Sync,
    ) -> Result<VoteCells> {
        self.check()?;
        VoteCells::assemble(
            self.tasks(runtime),
            runtime,
            <(Vec<Vote>, Scratch)>::default,
            |(votes, scratch), rows| {
                let mut part = VoteCells::default();
                for row in rows {
                    self.read(row, votes)?;
                    write(row, votes, scratch, &mut part)?;
                    part.end_row();
                }
                Ok(part)
            },
        )
    }
}

impl VoteCells {
    /// Borrows these votes.
    pub fn rows(&self, n_classes: usize) -> VoteRows<'_> {
        VoteRows {
            values: match self.shares.is_empty() {
                true => VoteValues::Whole(&self.counts),
                false => VoteValues::Shares(&self.shares),
            },
            labels: &self.labels,
            annotators: (!self.annotators.is_empty()).then_some(&self.annotators),
            offsets: &self.offsets,
            n_classes,
        }
    }

    pub(super) fn end_row(&mut self) {
        self.offsets.push(self.labels.len() as i64);
    }

    /// Adds a label with a count of 1.
    pub(super) fn push_label(&mut self, label: u32) {
        self.labels.push(label as i32);
        self.counts.push(1);
    }

    /// Adds an item's votes, of which those with one label and annotator become one cell.
    pub(super) fn push_merged(&mut self, votes: &mut [Vote], named: bool) {
        for cell in merged(votes) {
            self.labels.push(cell.label as i32);
            self.shares.push(cell.weight);
            if named {
                self.annotators.push(cell.annotator);
            }
        }
    }

    /// Stores the weights as counts, if they are whole.
    pub(super) fn into_counts(mut self) -> Self {
        let is_whole = |&share: &f64| f64::from(share as i32) == share;
        if self.counts.is_empty() && self.shares.iter().all(is_whole) {
            let shares = std::mem::take(&mut self.shares);
            self.counts = shares.iter().map(|&share| share as i32).collect();
        }
        self
    }

    /// Joins the parts that `make` returns for each of `tasks`.
    ///
    /// Fresh memory costs more than the work, so parts are made a few at a time, in the same room.
    pub(super) fn assemble<Task: Send, State: Send>(
        mut tasks: impl Iterator<Item = Task>,
        runtime: &Runtime,
        new_state: impl Fn() -> State + Sync,
        make: impl Fn(&mut State, Task) -> Result<Self> + Sync,
    ) -> Result<Self> {
        let mut whole = Self {
            offsets: vec![0],
            ..Self::default()
        };
        loop {
            let wave: Vec<_> = tasks.by_ref().take(WAVE_TASKS).collect();
            if wave.is_empty() {
                return Ok(whole);
            }
            let parts = runtime.map(wave.into_iter(), &new_state, &make)?;
            whole.append(parts, runtime)?;
        }
    }

    /// Appends parts. Each field is a task, since filling fresh memory takes long.
    fn append(&mut self, mut parts: Vec<Self>, runtime: &Runtime) -> Result<()> {
        if parts.iter().chain([&*self]).any(|it| !it.shares.is_empty()) {
            for cells in parts.iter_mut().chain([&mut *self]) {
                let counts = std::mem::take(&mut cells.counts);
                cells.shares.extend(counts.into_iter().map(f64::from));
            }
        }
        let mut n_cells = self.labels.len() as i64;
        let fields: [&mut (dyn FnMut(&Self) + Send); 5] = [
            &mut |part| self.labels.extend(&part.labels),
            &mut |part| self.counts.extend(&part.counts),
            &mut |part| self.shares.extend(&part.shares),
            &mut |part| self.annotators.extend(&part.annotators),
            &mut |part| {
                let ends = part.offsets.iter().map(|end| n_cells + end);
                self.offsets.extend(ends);
                n_cells += part.labels.len() as i64;
            },
        ];
        let runtime = runtime.on_one_thread_if(parts.len() == 1);
        let append = |(): &mut (), field: &mut (dyn FnMut(&Self) + Send)| {
            parts.iter().for_each(field);
            Ok(())
        };
        runtime.run(fields.into_iter(), || (), append).map(drop)
    }
}

/// One vote for each label and annotator. The sums do not depend on the order of `votes`.
fn merged(votes: &mut [Vote]) -> impl Iterator<Item = Vote> {
    votes.sort_unstable_by_key(|vote| (vote.label, vote.annotator, vote.weight.to_bits()));
    let runs = votes.chunk_by(|a, b| (a.label, a.annotator) == (b.label, b.annotator));
    runs.map(|run| Vote {
        weight: run.iter().map(|vote| vote.weight).sum(),
        ..run[0]
    })
}

/// The votes of these items, in this order. The item -1 has none.
pub fn take_votes(votes: &VoteRows, items: &[i32], runtime: &Runtime) -> Result<VoteCells> {
    fn gather<T: Copy>(values: &[T], cells: &[usize]) -> Vec<T> {
        cells.iter().map(|&cell| values[cell]).collect()
    }
    votes.check()?;
    let known = |&item: &i32| item == -1 || (item as usize) < votes.n_rows();
    ensure(items.iter().all(known), "there is no such row of votes")?;
    // Each step is a loop of its own, in which many reads from memory are under way at once.
    VoteCells::assemble(
        items.chunks((runtime.task_cells / 16).max(1)),
        runtime,
        <(Vec<Range<usize>>, Vec<usize>)>::default,
        |(spans, cells), items| {
            spans.clear();
            cells.clear();
            for &item in items {
                spans.push(usize::try_from(item).map_or(Ok(0..0), |row| votes.span(row))?);
            }
            let mut part = VoteCells::default();
            part.offsets.extend(spans.drain(..).map(|span| {
                cells.extend(span);
                cells.len() as i64
            }));
            part.labels = gather(votes.labels, cells);
            part.annotators = votes.annotators.map_or(vec![], |all| gather(all, cells));
            match votes.values {
                VoteValues::Whole(counts) => part.counts = gather(counts, cells),
                VoteValues::Shares(shares) => part.shares = gather(shares, cells),
            }
            Ok(part)
        },
    )
}

/// Shares each vote for label `l` equally among `targets[offsets[l]..offsets[l + 1]]`.
///
/// A vote for a label without targets is an error in its cell.
pub fn relabel_votes(
    votes: &VoteRows,
    targets: &[i32],
    offsets: &[i64],
    runtime: &Runtime,
) -> Result<VoteCells> {
    ensure(offsets.len() > votes.n_classes, "a label has no targets")?;
    let cells = votes.rewrite(runtime, |row, old, new: &mut Vec<Vote>, part| {
        new.clear();
        for vote in old {
            let label = vote.label as usize;
            let finer = targets.get(offsets[label] as usize..offsets[label + 1] as usize);
            let Some(finer @ [_, ..]) = finer else {
                return Err(Problem::Invalid("this label is no class").in_cell(row, label));
            };
            new.extend(finer.iter().map(|&label| Vote {
                label: label as u32,
                weight: vote.weight / finer.len() as f64,
                ..*vote
            }));
        }
        part.push_merged(new, votes.annotators.is_some());
        Ok(())
    })?;
    Ok(match votes.values {
        VoteValues::Whole(_) => cells.into_counts(),
        VoteValues::Shares(_) => cells,
    })
}

/// Each item's labels with the most votes, with a count of 1 each.
pub fn majority_labels(votes: &VoteRows, runtime: &Runtime) -> Result<VoteCells> {
    let nameless = VoteRows {
        annotators: None,
        ..*votes
    };
    nameless.rewrite(runtime, |_, votes, totals: &mut Vec<Vote>, part| {
        winners(votes, totals).for_each(|label| part.push_label(label));
        Ok(())
    })
}

/// Each item's label with the most votes, or -1 if it has none, and its number of votes.
///
/// A tie goes to the item's `preferred` label, or else to the first.
pub fn most_voted(
    votes: &VoteRows,
    preferred: &[i32],
    runtime: &Runtime,
) -> Result<(Vec<i32>, Vec<f64>)> {
    votes.check()?;
    let n_rows = votes.n_rows();
    ensure(preferred.len() == n_rows, "one label per row is needed")?;
    let nameless = VoteRows {
        annotators: None,
        ..*votes
    };
    let parts = runtime.map(
        votes.tasks(runtime),
        <(Vec<Vote>, Vec<Vote>)>::default,
        |(cells, totals), rows| {
            let of_row = |row: usize| {
                nameless.read(row, cells)?;
                let tied = winners(cells, totals).map(|label| label as i32);
                let label = tied.min_by_key(|&label| label != preferred[row]);
                let n_votes = totals.iter().fold(0.0, |sum, total| sum + total.weight);
                Ok((label.unwrap_or(-1), n_votes))
            };
            rows.map(of_row).collect::<Result<Vec<_>>>()
        },
    )?;
    Ok(parts.into_iter().flatten().unzip())
}

/// The labels with the most of one item's votes, which name nobody. It fills `totals` by label.
fn winners(votes: &mut [Vote], totals: &mut Vec<Vote>) -> impl Iterator<Item = u32> {
    totals.clear();
    totals.extend(merged(votes));
    let most = totals.iter().map(|total| total.weight).fold(0.0, f64::max);
    let tied = totals
        .iter()
        .filter(move |total| total.weight >= most * (1.0 - ROUNDING));
    tied.map(|total| total.label)
}
