//! Prediction sets and p-values for new rows.

use crate::batch::Batch;
use crate::candidates::Candidates;
use crate::check::Domain;
use crate::error::{Result, ensure};
use crate::kernels::Kernels;
use crate::read::{Block, Checks, Reader, Scoring, Visitor};
use crate::real::{Real, room};
use crate::runtime::Runtime;
use crate::score::Score;

/// The smallest fit that a set admits.
#[derive(Clone, Copy)]
pub enum Cuts<'a> {
    /// One cut for each group.
    PerGroup(&'a [f64]),
    /// One cut for each group and class.
    PerClass(&'a [f64]),
}

/// Writes 1 to `sets`, which is row-major, for each label that reaches its cut, and 0 for the rest.
///
/// Sets stay within the batch's candidates. Unless `allow_empty`, an empty one gets its best label.
pub fn predict<T: Real>(
    batch: &Batch<T>,
    scoring: Scoring,
    cuts: Cuts,
    allow_empty: bool,
    sets: &mut [u8],
    runtime: &Runtime,
) -> Result<()> {
    let complete = match cuts {
        Cuts::PerGroup(cuts) => cuts.len() == batch.n_groups(),
        Cuts::PerClass(cuts) => cuts.len() == batch.n_groups().saturating_mul(batch.n_classes()),
    };
    ensure(
        complete,
        "the thresholds do not match the groups and classes",
    )?;
    let kernels = runtime.kernels;
    fill(batch, scoring, sets, runtime, |out| Predictor {
        score: scoring.score,
        domain: scoring.domain(),
        kernels,
        cuts,
        allow_empty,
        out,
        fits: Vec::new(),
        undecided: Vec::new(),
    })
}

/// Writes each label's conformal p-value, given each group's calibration fits in rising order.
pub fn p_values<T: Real>(
    batch: &Batch<T>,
    scoring: Scoring,
    references: &[&[f64]],
    p_values: &mut [f64],
    runtime: &Runtime,
) -> Result<()> {
    let complete = references.len() == batch.n_groups();
    ensure(complete, "the kept values do not match the groups")?;
    let kernels = runtime.kernels;
    fill(batch, scoring, p_values, runtime, |out| Ranker {
        score: scoring.score,
        kernels,
        references,
        out,
    })
}

/// Gives each task's part of `out` to a visitor of its own.
fn fill<'o, T: Real, Cell: Send, V: Visitor>(
    batch: &Batch<T>,
    scoring: Scoring,
    out: &'o mut [Cell],
    runtime: &Runtime,
    new_visitor: impl Fn(&'o mut [Cell]) -> V + Sync,
) -> Result<()> {
    batch.check_shapes()?;
    let (n_rows, width) = (batch.n_rows(), batch.n_classes());
    ensure(out.len() == n_rows * width, "the output has the wrong size")?;
    let parts = out.chunks_mut(runtime.task_rows(width) * width);
    let kernels = runtime.kernels;
    runtime.run(
        runtime.row_tasks(n_rows, width).zip(parts),
        || Reader::new(batch, scoring, kernels),
        |reader, (rows, part)| reader.read(rows, &mut new_visitor(part)),
    )?;
    Ok(())
}

fn take_front<'o, Cell>(out: &mut &'o mut [Cell], len: usize) -> &'o mut [Cell] {
    let (front, rest) = std::mem::take(out).split_at_mut(len);
    *out = rest;
    front
}

struct Predictor<'a> {
    score: Score,
    domain: Domain,
    kernels: Kernels,
    cuts: Cuts<'a>,
    allow_empty: bool,
    out: &'a mut [u8],
    fits: Vec<f64>,
    undecided: Vec<usize>,
}

impl Visitor for Predictor<'_> {
    fn checks(&self) -> Checks {
        match self.cuts {
            Cuts::PerGroup([_]) => Checks::EveryCell,
            _ => Checks::Nothing,
        }
    }

    fn visit<T: Real>(&mut self, block: Block<T>) -> Result<()> {
        let out = take_front(&mut self.out, block.values.len());
        let width = block.width;
        match self.cuts {
            Cuts::PerGroup(&[cut]) if self.score.is_cellwise() => {
                if !self.mark_cells(block.values, cut, out) {
                    let place = |cell| (block.rows.start + cell / width, cell % width);
                    self.domain.check(block.values, self.kernels, place)?;
                }
            }
            Cuts::PerGroup(cuts) => {
                let rows = block.values.chunks(width).zip(out.chunks_mut(width));
                for (index, (row, set)) in rows.enumerate() {
                    let cut = cuts[block.group(index)];
                    match self.score.is_cellwise() {
                        true => _ = self.mark_cells(row, cut, set),
                        false => {
                            self.mark_ranks(row, block.draws.at(block.rows.start + index), cut, set)
                        }
                    }
                }
            }
            Cuts::PerClass(cuts) => {
                let fits = room(&mut self.fits, out.len());
                self.score.fit_all(&block, self.kernels, fits);
                for (index, (fits, set)) in
                    fits.chunks(width).zip(out.chunks_mut(width)).enumerate()
                {
                    let cuts = &cuts[block.group(index) * width..];
                    for ((member, fit), cut) in set.iter_mut().zip(fits).zip(cuts) {
                        *member = u8::from(fit >= cut);
                    }
                }
            }
        }
        if let Some(candidates) = &block.candidates {
            intersect(out, candidates);
        }
        if !self.allow_empty {
            self.fill_empty_sets(&block, out);
        }
        Ok(())
    }
}

impl Predictor<'_> {
    /// False if a value is unacceptable.
    fn mark_cells<T: Real>(&self, values: &[T], cut: f64, out: &mut [u8]) -> bool {
        let (low, high) = match self.score {
            Score::Precomputed => (f64::NEG_INFINITY, -cut),
            _ => (cut, f64::INFINITY),
        };
        let window = (T::at_least(low), T::at_most(high));
        (self.kernels).mark_within(values, window, self.domain.bounds(), out)
    }

    /// A set is a prefix of the ranking, so each label scored decides all on one side of it.
    fn mark_ranks<T: Real>(&mut self, row: &[T], u: f64, cut: f64, set: &mut [u8]) {
        self.undecided.clear();
        self.undecided.extend(0..row.len());
        let mut open = &mut self.undecided[..];
        while let Some(&pivot) = open.get(open.len() / 2) {
            let admitted = self.score.fit(row, pivot, u, self.kernels) >= cut;
            let (p, mut kept) = (row[pivot], 0);
            for index in 0..open.len() {
                let label = open[index];
                let before = (row[label] > p) | ((row[label] == p) & (label < pivot));
                // A label that stays open is written again in a later round.
                set[label] = u8::from(admitted);
                open[kept] = label;
                kept += usize::from((before != admitted) & (label != pivot));
            }
            open = &mut open[..kept];
        }
    }

    fn fill_empty_sets<T: Real>(&self, block: &Block<T>, out: &mut [u8]) {
        let sign = if self.score == Score::Precomputed {
            -1.0
        } else {
            1.0
        };
        let better = |best: usize, cell: usize| {
            let wins = sign * block.values[cell].into() > sign * block.values[best].into();
            if wins { cell } else { best }
        };
        let mut allowed = block.candidates.as_deref().map(Candidates::rows);
        for start in (0..out.len()).step_by(block.width) {
            let cells = start..start + block.width;
            let allowed = allowed.as_mut().and_then(Iterator::next);
            if !out[cells.clone()].contains(&1) {
                let best = match allowed {
                    Some(allowed) => allowed.iter().map(|&cell| cell as usize).reduce(better),
                    None => cells.reduce(better),
                };
                out[best.unwrap_or(start)] = 1;
            }
        }
    }
}

fn intersect(sets: &mut [u8], candidates: &Candidates) {
    for &cell in candidates.cells() {
        sets[cell as usize] *= 2;
    }
    sets.iter_mut().for_each(|member| *member /= 2);
}

struct Ranker<'a> {
    score: Score,
    kernels: Kernels,
    references: &'a [&'a [f64]],
    out: &'a mut [f64],
}

impl Visitor for Ranker<'_> {
    fn visit<T: Real>(&mut self, block: Block<T>) -> Result<()> {
        let out = take_front(&mut self.out, block.values.len());
        self.score.fit_all(&block, self.kernels, out);
        for (index, row) in out.chunks_mut(block.width).enumerate() {
            let reference = self.references[block.group(index)];
            for cell in row {
                let no_better = reference.partition_point(|fit| fit <= cell);
                *cell = (no_better + 1) as f64 / (reference.len() + 1) as f64;
            }
        }
        Ok(())
    }
}
