//! Rows that list only their most probable classes. Every other class has the conformity `-inf`.

use std::ops::Range;

use super::Candidates;
use crate::error::{Problem, Result, ensure};
use crate::input::{Batch, TopK};
use crate::kernels::{Ahead, Formula, Kernels, Known, Real, room};
use crate::score::Score;

/// Servers compute log-probabilities in half precision, so they may stray this far past 1 in sum.
const EXCESS: f64 = 0.03;

/// Consecutive rows, scored.
pub(crate) struct Listed<'a> {
    pub rows: Range<usize>,
    /// The number of classes, listed or not.
    pub width: usize,
    pub listing: &'a Listing,
    /// No row's set is empty.
    pub candidates: Option<&'a Candidates>,
    pub groups: Option<&'a [u32]>,
}

impl Listed<'_> {
    pub fn group(&self, row_in_block: usize) -> usize {
        self.groups.map_or(0, |codes| codes[row_in_block] as usize)
    }
}

/// The classes of a block's rows and their conformities, each row's in the order of their ranks.
#[derive(Default)]
pub(crate) struct Listing {
    classes: Vec<u32>,
    /// Probabilities, until they are scored.
    conformities: Vec<f64>,
    bounds: Vec<usize>,
    /// How many of each row's classes the server would have listed whatever the label was.
    n_certain: Vec<usize>,
    copied: Vec<i64>,
    /// For each class, the number of the last row that listed it.
    seen: Vec<u32>,
    n_seen: u32,
    entries: Vec<(u32, f64)>,
    masses: Vec<f64>,
}

impl Listing {
    pub fn rows(&self) -> impl Iterator<Item = (&[u32], &[f64])> {
        let spans = self.bounds.windows(2).map(|ends| ends[0]..ends[1]);
        spans.map(|span| (&self.classes[span.clone()], &self.conformities[span]))
    }

    /// Each row without the classes that may be listed only for being the true token.
    ///
    /// Calibration counts those as unlisted. That is right for a token that the server added, which
    /// it would not have listed for a new row. For any other it is a worse score, which is safe.
    pub fn certain_rows(&self) -> impl Iterator<Item = (&[u32], &[f64])> {
        let rows = self.rows().zip(&self.n_certain);
        rows.map(|((classes, conformities), &len)| (&classes[..len], &conformities[..len]))
    }

    /// Replaces the contents by `rows` of `batch`, whose values are `logs`.
    pub fn load<T: Real>(
        &mut self,
        batch: &Batch<T>,
        logs: &[T],
        rows: Range<usize>,
        score: Score,
        kernels: Kernels,
    ) -> Result<()> {
        let &TopK {
            ref classes,
            n_classes,
            k,
            may_leak,
        } = batch.top_k.as_ref().ok_or(Problem::NothingListed)?;
        ensure(
            score != Score::Precomputed,
            "top-k outputs are log-probabilities; drop `score=precomputed`",
        )?;
        ensure(
            score != Score::Margin || k >= 2,
            "`score=margin` needs the top 2 classes or more",
        )?;
        let (width, mut copied) = (classes.n_columns(), std::mem::take(&mut self.copied));
        let indices = classes.rows(rows.clone(), kernels, &mut copied)?;
        let (classes, conformities) = (
            room(&mut self.classes, logs.len()),
            room(&mut self.conformities, logs.len()),
        );
        let is_plain = kernels.compile(
            #[inline(always)]
            || widen(indices, logs, n_classes, classes, conformities),
        );
        kernels.exp_all(conformities);
        if self.seen.is_empty() {
            self.seen = vec![0; n_classes];
        }
        self.bounds.clear();
        self.bounds.push(0);
        self.n_certain.clear();
        let mut aheads =
            [Ahead::after(indices), Ahead::after(logs)].map(|ahead| ahead.over(rows.len()));
        for (index, row) in rows.enumerate() {
            aheads.iter_mut().for_each(Ahead::fetch);
            let (start, cells) = (self.bounds[index], index * width..(index + 1) * width);
            let len = match is_plain && start == cells.start && self.is_in_order(cells.clone()) {
                true => width,
                false => {
                    let tidied = self.tidy(
                        &indices[cells.clone()],
                        &logs[cells.clone()],
                        cells.start,
                        start,
                    );
                    tidied.map_err(|problem| problem.in_row(row))?
                }
            };
            let (conformities, dropped) =
                self.conformities[start..][..len].split_at_mut(len.min(k));
            // An added token ranks last, and is never the only one. It may tie with others.
            let last = match (dropped.first(), &*conformities) {
                (None, [_, .., last]) if may_leak => Some(last),
                (first_dropped, _) => first_dropped,
            };
            let n_above = |tie: &f64| conformities.partition_point(|probability| probability > tie);
            self.n_certain
                .push(last.map_or(conformities.len(), n_above));
            self.bounds.push(start + conformities.len());
            score_row(
                conformities,
                score,
                || batch.draws.at(row),
                &mut self.masses,
            )
            .map_err(|problem| problem.in_row(row))?;
        }
        self.copied = copied;
        Ok(())
    }

    /// Whether a row's probabilities fall and its classes are distinct. False may be wrong.
    fn is_in_order(&mut self, cells: Range<usize>) -> bool {
        self.n_seen = self.n_seen.wrapping_add(1);
        let (seen, number, conformities) = (
            &mut self.seen[..],
            self.n_seen,
            &self.conformities[cells.clone()],
        );
        let mut is_tidy = conformities
            .iter()
            .zip(&conformities[1..])
            .fold(true, |falls, (a, b)| falls & (a > b));
        for &class in &self.classes[cells] {
            is_tidy &= std::mem::replace(&mut seen[class as usize], number) != number;
        }
        is_tidy
    }

    /// Checks and ranks the row at `from`, moves it down `to` another place without its padding
    /// and repeats, and returns its new length.
    fn tidy<T: Real>(
        &mut self,
        indices: &[i64],
        logs: &[T],
        from: usize,
        to: usize,
    ) -> std::result::Result<usize, Problem> {
        let (entries, n_classes) = (&mut self.entries, self.seen.len());
        entries.clear();
        for ((&index, &log), &probability) in
            indices.iter().zip(logs).zip(&self.conformities[from..])
        {
            match log.into() {
                log if index == -1 || log == f64::NEG_INFINITY => {}
                _ if index as u64 >= n_classes as u64 => {
                    return Err(Problem::UnknownIndex { index, n_classes });
                }
                log if log.is_nan() => return Err(Problem::NotANumber),
                log if log > EXCESS => return Err(Problem::NotALogProbability(log)),
                _ => entries.push((index as u32, probability)),
            }
        }
        entries.sort_unstable_by_key(|&(class, probability)| (!probability.to_bits(), class));
        // Some servers list the token that they sampled once more.
        entries.dedup();
        self.n_seen = self.n_seen.wrapping_add(1);
        for (at, &(class, probability)) in entries.iter().enumerate() {
            let was_seen =
                std::mem::replace(&mut self.seen[class as usize], self.n_seen) == self.n_seen;
            if was_seen && entries[..at].iter().any(|entry| entry.0 == class) {
                return Err(Problem::ListedTwice(class.into()));
            }
            (self.classes[to + at], self.conformities[to + at]) = (class, probability);
        }
        Ok(entries.len())
    }
}

/// Copies a block, and returns whether it is sound and has no padding.
#[inline(always)]
fn widen<T: Real>(
    indices: &[i64],
    logs: &[T],
    n_classes: usize,
    classes: &mut [u32],
    out: &mut [f64],
) -> bool {
    let mut is_plain = true;
    for (((&index, &log), class), out) in indices.iter().zip(logs).zip(classes).zip(out) {
        (*class, *out) = (index as u32, log.into());
        is_plain &= ((index as u64) < n_classes as u64) & (f64::MIN <= *out) & (*out <= EXCESS);
    }
    is_plain
}

/// Turns falling probabilities into conformities.
fn score_row(
    conformities: &mut [f64],
    score: Score,
    draw: impl Fn() -> f64,
    masses: &mut Vec<f64>,
) -> std::result::Result<(), Problem> {
    let top = *conformities.first().ok_or(Problem::NothingListed)?;
    let (before, mut total) = (room(masses, conformities.len()), 0.0);
    for (before, probability) in before.iter_mut().zip(&*conformities) {
        (*before, total) = (total, total + probability);
    }
    if score.rows_sum_to_one() && total > 1.0 + EXCESS {
        return Err(Problem::ListedSum(total));
    } else if score.is_cellwise() {
        return Ok(());
    }
    let (second, u) = (conformities.get(1).copied().unwrap_or_default(), draw());
    let mut after = (1.0 - total).max(0.0);
    for (index, (conformity, &before)) in conformities.iter_mut().zip(&*before).enumerate().rev() {
        let (probability, rank, rival) = (
            *conformity,
            index + 1,
            if index == 0 { second } else { top },
        );
        *conformity = score.conformity(
            &Known {
                probability,
                before,
                after,
                rank,
                rival,
            },
            u,
        );
        after += probability;
    }
    Ok(())
}
