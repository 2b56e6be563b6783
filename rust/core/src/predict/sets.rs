//! Prediction sets.

use super::listed::ListedSets;
use super::parts::{fill, take_front};
use crate::error::{Result, ensure};
use crate::input::Batch;
use crate::kernels::{Ahead, Kernels, Real, room};
use crate::read::{
    Block, Candidates, Checks, Domain, Listed, RaggedSets, Reader, Scoring, Visitor,
};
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

impl Cuts<'_> {
    fn check<T: Real>(self, batch: &Batch<T>) -> Result<()> {
        let complete = match self {
            Self::PerGroup(cuts) => cuts.len() == batch.n_groups(),
            Self::PerClass(cuts) => {
                cuts.len() == batch.n_groups().saturating_mul(batch.n_classes())
            }
        };
        ensure(
            complete,
            "the thresholds do not match the groups and classes",
        )
    }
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
    cuts.check(batch)?;
    let kernels = runtime.kernels;
    let new_writer = || MaskWriter {
        marker: Marker::new(scoring, cuts, allow_empty, kernels),
        out: &mut [],
    };
    fill(batch, scoring, sets, runtime, new_writer, |writer| {
        &mut writer.out
    })
}

/// The same sets as lists of labels, in memory that follows their sizes.
pub fn predict_ragged<T: Real>(
    batch: &Batch<T>,
    scoring: Scoring,
    cuts: Cuts,
    allow_empty: bool,
    runtime: &Runtime,
) -> Result<RaggedSets> {
    batch.check_shapes()?;
    cuts.check(batch)?;
    let kernels = runtime.kernels;
    let new_state = || {
        let writer = RaggedWriter {
            marker: Marker::new(scoring, cuts, allow_empty, kernels),
            mask: Vec::new(),
            members: Candidates::default(),
            out: RaggedSets::default(),
        };
        (Reader::new(batch, scoring, kernels), writer)
    };
    let tasks = runtime.row_tasks(batch.n_rows(), batch.row_cost());
    let parts = runtime.map(tasks, new_state, |(reader, writer), rows| {
        reader.read(rows, writer)?;
        Ok(std::mem::take(&mut writer.out))
    })?;
    Ok(RaggedSets::join(parts))
}

struct MaskWriter<'a> {
    marker: Marker<'a>,
    out: &'a mut [u8],
}

impl Visitor for MaskWriter<'_> {
    fn checks(&self) -> Checks {
        self.marker.checks()
    }

    fn visit<T: Real>(&mut self, block: Block<T>) -> Result<()> {
        let out = take_front(&mut self.out, block.values.len());
        self.marker.mark(block, out)
    }

    fn visit_listed(&mut self, block: Listed) -> Result<()> {
        self.marker.listed.for_each(&block, |labels| {
            let set = take_front(&mut self.out, block.width);
            set.fill(0);
            labels.iter().for_each(|&label| set[label as usize] = 1);
        });
        Ok(())
    }
}

struct RaggedWriter<'a> {
    marker: Marker<'a>,
    mask: Vec<u8>,
    members: Candidates,
    out: RaggedSets,
}

impl Visitor for RaggedWriter<'_> {
    fn checks(&self) -> Checks {
        self.marker.checks()
    }

    fn visit<T: Real>(&mut self, block: Block<T>) -> Result<()> {
        let (mask, width) = (room(&mut self.mask, block.values.len()), block.width);
        self.marker.mark(block, mask)?;
        self.members
            .load_mask(mask, width, self.marker.kernels, Ahead::default());
        self.out.push_block(&self.members, width);
        Ok(())
    }

    fn visit_listed(&mut self, block: Listed) -> Result<()> {
        self.marker
            .listed
            .for_each(&block, |labels| self.out.push(labels));
        Ok(())
    }
}

/// Decides which labels of a block are in their sets.
struct Marker<'a> {
    score: Score,
    domain: Domain,
    kernels: Kernels,
    cuts: Cuts<'a>,
    allow_empty: bool,
    listed: ListedSets<'a>,
    fits: Vec<f64>,
    undecided: Vec<usize>,
}

impl<'a> Marker<'a> {
    fn new(scoring: Scoring, cuts: Cuts<'a>, allow_empty: bool, kernels: Kernels) -> Self {
        Self {
            score: scoring.score,
            domain: scoring.domain(),
            kernels,
            cuts,
            allow_empty,
            listed: ListedSets::new(cuts, allow_empty),
            fits: Vec::new(),
            undecided: Vec::new(),
        }
    }

    fn checks(&self) -> Checks {
        match self.cuts {
            Cuts::PerGroup([_]) => Checks::EveryCell,
            _ => Checks::Nothing,
        }
    }

    fn mark<T: Real>(&mut self, block: Block<T>, out: &mut [u8]) -> Result<()> {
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
                block.fit_all(self.score, self.kernels, fits);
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
            let admitted = self.score.fit_in(row, pivot, u, self.kernels) >= cut;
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
