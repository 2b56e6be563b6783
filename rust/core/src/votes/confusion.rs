//! How likely each annotator is to give each answer, given the true class.
//!
//! Counts are integers and logarithms lie on a grid, so every sum is exact, and no result depends
//! on the order of items, annotators or threads.

use serde::{Deserialize, Serialize};

use super::cells::Vote;
use crate::error::Result;
use crate::ids::ones;
use crate::runtime::{Runtime, split};

/// Beyond this many classes an annotator always has one accuracy, and no confusion matrix.
const MOST_MATRIX_CLASSES: usize = u32::BITS as usize;
/// One answer, in the counts.
pub(super) const ONE: f64 = (1 << 24) as f64;

/// Adds `weight` answers to a count.
#[inline(always)]
pub(super) fn add(count: &mut u64, weight: f64) {
    *count = count.saturating_add((weight * ONE) as i64 as u64);
}

/// The nearest multiple of 2^-16. Sums of products of two such numbers are exact.
#[inline(always)]
pub(super) fn on_grid(value: f64) -> f64 {
    const SHIFT: f64 = (3u64 << (51 - 16)) as f64;
    (value + SHIFT) - SHIFT
}

/// The nearest multiple of 2^-32, to which those products add exactly.
#[inline(always)]
pub(super) fn on_fine_grid(value: f64) -> f64 {
    const SHIFT: f64 = (3u64 << (51 - 32)) as f64;
    (value + SHIFT) - SHIFT
}

/// The logarithm of a positive normal number, to 1e-10, in steps that vectorise.
#[inline(always)]
pub(super) fn ln(value: f64) -> f64 {
    let bits = value.to_bits() as i64;
    let exponent = bits.wrapping_sub(std::f64::consts::FRAC_1_SQRT_2.to_bits() as i64) >> 52;
    let mantissa = f64::from_bits(bits.wrapping_sub(exponent << 52) as u64);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let term = |sum: f64, odd: f64| sum * (ratio * ratio) + 2.0 / odd;
    let series = [11.0, 9.0, 7.0, 5.0, 3.0, 1.0].into_iter().fold(0.0, term);
    f64::from(exponent as i32) * std::f64::consts::LN_2 + ratio * series
}

/// Log-likelihoods of answers, in memory that follows the answers that were seen.
///
/// With matrices, `logs` has rows of one value per true class: one row for each answer by the
/// pool, and a row of zeros. Then each annotator has a row to add to the pool's for an answer that
/// they never gave, and a row for each answer that they did give.
///
/// Without them, it has the log-odds that an answer adds to its own class: the pool's, and
/// then each annotator's. The counts are then pairs: the right answers, and all answers.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Confusion {
    n_classes: usize,
    has_matrices: bool,
    /// For each annotator, a bit for each answer that they gave, and their first row.
    blocks: Vec<(u32, usize)>,
    logs: Vec<f32>,
}

/// Where a vote that the table was made for lies in it, and among its item's labels.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// With matrices, the row of its annotator and label; without, its annotator's place.
    row: u32,
    /// The place of its label.
    pub place: u32,
}

impl Confusion {
    /// A table that knows nothing yet. `given` has [`Confusion::bit`] of each annotator's answers.
    pub fn new(n_classes: usize, wants_matrices: bool, given: impl Iterator<Item = u32>) -> Self {
        let has_matrices = wants_matrices && n_classes <= MOST_MATRIX_CLASSES;
        let mut n_rows = n_classes + 1;
        let block = |given: u32| {
            let start = n_rows;
            n_rows += 1 + given.count_ones() as usize;
            (given, start)
        };
        let blocks: Vec<_> = given.map(block).collect();
        let n_logs = match has_matrices {
            true => n_rows * n_classes,
            false => blocks.len() + 1,
        };
        Self {
            n_classes,
            has_matrices,
            blocks,
            logs: vec![0.0; n_logs],
        }
    }

    pub fn has_matrices(&self) -> bool {
        self.has_matrices
    }

    pub fn bit(label: u32) -> u32 {
        1u32.checked_shl(label).unwrap_or(0)
    }

    /// Whether a table that was read from bytes has the shape that `new` gives.
    pub fn is_sound(&self, n_classes: usize) -> bool {
        let given = self.blocks.iter().map(|block| block.0);
        let blank = Self::new(n_classes, self.has_matrices, given);
        (self.n_classes, self.logs.len()) == (n_classes, blank.logs.len())
            && self.has_matrices == blank.has_matrices
            && self.blocks == blank.blocks
    }

    /// The length of the counts that [`Confusion::count`] adds to.
    pub fn n_counts(&self) -> usize {
        self.logs.len() * if self.has_matrices { 1 } else { 2 }
    }

    /// The two rows whose sum is a vote's log-likelihood, by their numbers.
    #[inline(always)]
    fn rows(&self, vote: &Vote) -> (usize, usize) {
        let (width, bit) = (self.n_classes, 1 << vote.label);
        match self.blocks.get(vote.annotator as usize) {
            Some(&(given, start)) if given & bit != 0 => {
                (start + 1 + (given & (bit - 1)).count_ones() as usize, width)
            }
            Some(&(_, start)) => (vote.label as usize, start),
            None => (vote.label as usize, width),
        }
    }

    /// Without matrices: the place of a vote's annotator, which is the pool's if they are new.
    fn place(&self, vote: &Vote) -> usize {
        match vote.annotator as usize {
            known if known < self.blocks.len() => known + 1,
            _ => 0,
        }
    }

    /// Adds a vote's log-likelihood to the score of each of `classes`, which rise.
    #[inline(always)]
    pub fn weigh(&self, vote: &Vote, classes: &[u32], scores: &mut [f64]) {
        if !self.has_matrices {
            if let Ok(at) = classes.binary_search(&vote.label) {
                scores[at] += vote.weight * f64::from(self.logs[self.place(vote)]);
            }
            return;
        }
        let (first, second) = self.rows(vote);
        let row = |row: usize| &self.logs[row * self.n_classes..][..self.n_classes];
        let (first, second) = (row(first), row(second));
        if classes.len() == self.n_classes {
            let scores = &mut scores[..self.n_classes];
            for class in 0..self.n_classes {
                scores[class] += vote.weight * f64::from(first[class] + second[class]);
            }
        } else {
            for (score, &class) in scores.iter_mut().zip(classes) {
                *score += vote.weight * f64::from(first[class as usize] + second[class as usize]);
            }
        }
    }

    /// Counts a vote on an item that has these probabilities of being each of `classes`.
    #[inline(always)]
    pub fn count(&self, vote: &Vote, classes: &[u32], posterior: &[f64], counts: &mut [u64]) {
        if self.has_matrices {
            let row = &mut counts[self.rows(vote).0 * self.n_classes..][..self.n_classes];
            for (&class, probability) in classes.iter().zip(posterior) {
                add(&mut row[class as usize], vote.weight * probability);
            }
        } else {
            let right = classes.binary_search(&vote.label);
            let pair = &mut counts[2 * self.place(vote)..];
            add(
                &mut pair[0],
                right.map_or(0.0, |at| vote.weight * posterior[at]),
            );
            add(&mut pair[1], vote.weight);
        }
    }

    /// Looks a vote up once, for many rounds. Its label has this `place` among its item's.
    #[inline(always)]
    pub fn entry(&self, vote: &Vote, place: usize) -> Entry {
        let row = match self.has_matrices {
            true => self.rows(vote).0,
            false => self.place(vote),
        };
        Entry {
            row: row as u32,
            place: place as u32,
        }
    }

    /// As [`Confusion::weigh`].
    #[inline(always)]
    pub fn weigh_entry(&self, entry: Entry, weight: f64, labels: &[u32], scores: &mut [f64]) {
        if self.has_matrices {
            let row = &self.logs[entry.row as usize * self.n_classes..];
            for (score, &label) in scores.iter_mut().zip(labels) {
                *score += weight * f64::from(row[label as usize]);
            }
        } else {
            scores[entry.place as usize] += weight * f64::from(self.logs[entry.row as usize]);
        }
    }

    /// As [`Confusion::count`].
    #[inline(always)]
    pub fn count_entry(
        &self,
        entry: Entry,
        weight: f64,
        labels: &[u32],
        posterior: &[f64],
        counts: &mut [u64],
    ) {
        if self.has_matrices {
            let row = &mut counts[entry.row as usize * self.n_classes..];
            for (&label, probability) in labels.iter().zip(posterior) {
                add(&mut row[label as usize], weight * probability);
            }
        } else {
            let pair = &mut counts[2 * entry.row as usize..];
            add(&mut pair[0], weight * posterior[entry.place as usize]);
            add(&mut pair[1], weight);
        }
    }

    /// The M step. Each annotator is shrunk to the pool of all by `pseudo` answers a class, and
    /// each cell of the pool's matrix gets `smoothing` answers more.
    pub fn estimate(
        &mut self,
        counts: &[u64],
        pseudo: f64,
        smoothing: f64,
        runtime: &Runtime,
    ) -> Result<()> {
        if !self.has_matrices {
            self.estimate_accuracies(counts, pseudo);
            return Ok(());
        }
        let width = self.n_classes;
        let pool = self.pool(counts, smoothing);
        let (pooled, mut rest) = self.logs.split_at_mut((width + 1) * width);
        for (log, &probability) in pooled.iter_mut().zip(&pool) {
            *log = on_grid(ln(probability)) as f32;
        }
        let size = (runtime.task_cells / 4 / (width * width)).max(1);
        let tasks = split(0..self.blocks.len(), size).map(|annotators| {
            let blocks = &self.blocks[annotators];
            let n_rows: u32 = blocks.iter().map(|block| 1 + block.0.count_ones()).sum();
            let logs;
            (logs, rest) = std::mem::take(&mut rest).split_at_mut(n_rows as usize * width);
            (blocks, logs)
        });
        let kernels = runtime.kernels;
        runtime.run(tasks, Vec::new, |cells, (blocks, logs)| {
            cells.clear();
            for &(given, start) in blocks {
                shrink(
                    given,
                    &counts[(start + 1) * width..],
                    &pool,
                    pseudo,
                    width,
                    cells,
                );
            }
            kernels.compile(
                #[inline(always)]
                || {
                    for (log, &probability) in logs.iter_mut().zip(&*cells) {
                        *log = on_grid(ln(probability)) as f32;
                    }
                },
            );
            Ok(())
        })?;
        Ok(())
    }

    /// All annotators' probability of each answer, a row each, given each class.
    fn pool(&self, counts: &[u64], smoothing: f64) -> Vec<f64> {
        let width = self.n_classes;
        let mut totals = vec![0u64; width * width];
        for &(given, start) in &self.blocks {
            for (label, row) in ones(given.into()).zip(counts[(start + 1) * width..].chunks(width))
            {
                for (total, &count) in totals[label * width..].iter_mut().zip(row) {
                    *total = total.saturating_add(count);
                }
            }
        }
        // One right answer and one at random keep every probability above 0.
        let smoothed = |cell: usize| {
            let is_right = cell / width == cell % width;
            let answers = totals[cell] as f64 / ONE + smoothing;
            answers + 1.0 / width as f64 + f64::from(u8::from(is_right))
        };
        let of_class = |class| (0..width).map(|row| smoothed(row * width + class)).sum();
        let sums: Vec<f64> = (0..width).map(of_class).collect();
        let probability = |cell| smoothed(cell) / sums[cell % width];
        (0..width * width).map(probability).collect()
    }

    fn estimate_accuracies(&mut self, counts: &[u64], pseudo: f64) {
        let pairs = counts.as_chunks::<2>().0;
        let total = |at: usize| pairs.iter().map(|pair| u128::from(pair[at])).sum::<u128>() as f64;
        let pooled = (total(0) / ONE + 1.0) / (total(1) / ONE + 2.0);
        for (log, &[right, all]) in self.logs.iter_mut().zip(pairs) {
            let wrong = all.saturating_sub(right) as f64 / ONE + pseudo * (1.0 - pooled);
            let right = right as f64 / ONE + pseudo * pooled;
            *log = on_grid(ln(right / wrong * (self.n_classes - 1) as f64)) as f32;
        }
    }
}

/// Appends one annotator's rows, as probabilities, given the counts that start with theirs.
fn shrink(given: u32, counts: &[u64], pool: &[f64], pseudo: f64, width: usize, out: &mut Vec<f64>) {
    let rows = ones(given.into()).zip(counts.chunks(width));
    let mut totals = [pseudo; MOST_MATRIX_CLASSES];
    for (_, row) in rows.clone() {
        for (total, &count) in totals.iter_mut().zip(row) {
            *total += count as f64 / ONE;
        }
    }
    out.extend(totals[..width].iter().map(|total| pseudo / total));
    for (label, row) in rows {
        let cells = row.iter().zip(&pool[label * width..]).zip(&totals);
        out.extend(cells.map(|((&n, p), total)| (n as f64 / ONE + pseudo * p) / total));
    }
}
