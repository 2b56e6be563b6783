//! The sums behind the debiased rule's tests, as exact integers.
//!
//! With `K` classes, candidates `S` and prediction set `C`, a row contributes
//! `G = (K - 1) |S ∩ C| - (|S| - 1) |C|` and `U = K - |S|`: the `H` and `u` of the proof, times
//! `K - 1`. Each label adds its step to the bin of its fit, and a cut's sums are those of the bins
//! that reach it.

use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::error::{Problem, Result, ensure};
use crate::grid::Grid;
use crate::kernels::Kernels;
use crate::read::{Block, Reader, Scoring, Visitor};
use crate::real::{Real, room};
use crate::runtime::Runtime;
use crate::score::Score;

/// Groups times bins.
const MAX_BINS: usize = 1 << 23;

/// Up to this many classes, comparing all pairs of labels beats walking the grid.
const PAIRWISE_CLASSES: usize = 48;

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
struct Bin {
    /// The steps in `G`, `G²` and `G U`.
    steps: [i128; 3],
    /// Of the rows whose best label lies here: their number, `Σ|S|` and `Σ|S|²`.
    sizes: [i128; 3],
}

/// The sums of some rows. They merge in any order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DebiasedSums {
    n_bins: usize,
    bins: Vec<Bin>,
}

/// One group's sums.
pub struct CutSums {
    /// For each cut: `ΣG`, `ΣG²` and `ΣGU`.
    pub at_cuts: Vec<[f64; 3]>,
    /// For each bin of the row's best fit: the number of rows, `Σ|S|` and `Σ|S|²`.
    pub sizes: Vec<[f64; 3]>,
}

/// Sums `batch` at each of the rising `cuts`.
pub fn debiased_sums<T: Real>(
    batch: &Batch<T>,
    scoring: Scoring,
    cuts: &[f64],
    runtime: &Runtime,
) -> Result<DebiasedSums> {
    batch.check_shapes()?;
    let grid = Grid::new(cuts)?;
    let mut total = DebiasedSums {
        n_bins: grid.n_bins(),
        bins: Vec::new(),
    };
    total.grow(batch.n_groups())?;
    let kernels = runtime.kernels;
    let new_state = || {
        let adder = Adder {
            score: scoring.score,
            kernels,
            grid: &grid,
            sums: total.clone(),
            fits: Vec::new(),
            bins: Vec::new(),
            gains: Vec::new(),
            by_bin: Vec::new(),
        };
        (Reader::new(batch, scoring, kernels), adder)
    };
    let tasks = runtime.row_tasks(batch.n_rows(), batch.n_classes());
    let states = runtime.run(tasks, new_state, |(reader, adder), rows| {
        reader.read(rows, adder)
    })?;
    for (_, adder) in states {
        total.merge(&adder.sums, None)?;
    }
    Ok(total)
}

impl DebiasedSums {
    /// Adds `other`, whose group `g` is group `groups[g]` here. `None` keeps the numbering.
    pub fn merge(&mut self, other: &Self, groups: Option<&[u32]>) -> Result<()> {
        let n_groups = other.bins.len() / other.n_bins;
        ensure(
            self.n_bins == other.n_bins && groups.is_none_or(|groups| groups.len() == n_groups),
            "these sums come from different settings",
        )?;
        let group = |index: usize| groups.map_or(index, |groups| groups[index] as usize);
        self.grow((0..n_groups).map(group).max().map_or(0, |group| group + 1))?;
        for (index, theirs) in other.bins.chunks(other.n_bins).enumerate() {
            for (ours, theirs) in self.bins[group(index) * self.n_bins..]
                .iter_mut()
                .zip(theirs)
            {
                add(&mut ours.steps, theirs.steps);
                add(&mut ours.sizes, theirs.sizes);
            }
        }
        Ok(())
    }

    fn grow(&mut self, n_groups: usize) -> Result<()> {
        let len = n_groups.saturating_mul(self.n_bins).max(self.bins.len());
        ensure(
            len <= MAX_BINS,
            "groups times grid points exceed 8,388,608; use fewer groups or a coarser grid",
        )?;
        self.bins.resize(len, Bin::default());
        Ok(())
    }

    /// The sums of each group.
    pub fn by_group(&self) -> impl Iterator<Item = CutSums> {
        self.bins.chunks(self.n_bins).map(|bins| {
            let mut running = [0; 3];
            let mut at_cuts = vec![[0.0; 3]; bins.len() - 1];
            for (sums, bin) in at_cuts.iter_mut().zip(&bins[1..]).rev() {
                add(&mut running, bin.steps);
                *sums = running.map(|sum| sum as f64);
            }
            let sizes = bins.iter().map(|bin| bin.sizes.map(|sum| sum as f64));
            CutSums {
                at_cuts,
                sizes: sizes.collect(),
            }
        })
    }

    /// Encodes the sums for a process that runs the same version.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    /// Decodes [`DebiasedSums::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "the sums are damaged, or from another version of partialcp";
        let sums: Self = postcard::from_bytes(bytes).map_err(|_| Problem::Invalid(DAMAGED))?;
        ensure(
            sums.n_bins > 0 && sums.bins.len().is_multiple_of(sums.n_bins),
            DAMAGED,
        )?;
        Ok(sums)
    }
}

#[inline]
fn add(sums: &mut [i128; 3], terms: [i128; 3]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum = sum.wrapping_add(term);
    }
}

struct Adder<'a> {
    score: Score,
    kernels: Kernels,
    grid: &'a Grid,
    sums: DebiasedSums,
    fits: Vec<f64>,
    bins: Vec<u32>,
    /// What each label adds to `G` when it joins the set.
    gains: Vec<i32>,
    by_bin: Vec<i64>,
}

impl Visitor for Adder<'_> {
    fn visit<T: Real>(&mut self, mut block: Block<T>) -> Result<()> {
        let candidates = block.candidates.take().ok_or(Problem::NoCandidate)?;
        let (width, n_cells) = (block.width, block.values.len());
        let fits = room(&mut self.fits, n_cells);
        self.score.fit_all(&block, self.kernels, fits);
        let bins = room(&mut self.bins, n_cells);
        self.grid.bins(fits, bins);
        let gains = room(&mut self.gains, n_cells);
        for (gains, span) in gains.chunks_mut(width).zip(candidates.spans()) {
            gains.fill(1 - span.len() as i32);
        }
        for &cell in candidates.cells() {
            gains[cell as usize] += width as i32 - 1;
        }
        let rows = bins.chunks(width).zip(gains.chunks(width));
        for (index, ((bins, gains), span)) in rows.zip(candidates.spans()).enumerate() {
            let n_bins = self.sums.n_bins;
            let sums = &mut self.sums.bins[block.group(index) * n_bins..][..n_bins];
            let size = span.len() as i64;
            let others = width as i64 - size;
            let best = bins.iter().copied().max().unwrap_or(0) as usize;
            add(
                &mut sums[best].sizes,
                [1, size, size * size].map(i128::from),
            );
            // Where G goes from `before` to `after`, G² gains `(after - before) (after + before)`.
            let mut step = |bin: usize, gain: i64, before_and_after: i64| {
                let terms = [1, before_and_after, others].map(|f| i128::from(gain) * i128::from(f));
                add(&mut sums[bin].steps, terms);
            };
            if width <= PAIRWISE_CLASSES {
                for (&bin, &gain) in bins.iter().zip(gains) {
                    let counted = |(&other, &gain): (&u32, &i32)| {
                        gain * (i32::from(other > bin) + i32::from(other >= bin))
                    };
                    let before_and_after: i32 = bins.iter().zip(gains).map(counted).sum();
                    step(bin as usize, gain.into(), before_and_after.into());
                }
            } else {
                let by_bin = room(&mut self.by_bin, best + 1);
                by_bin.fill(0);
                for (&bin, &gain) in bins.iter().zip(gains) {
                    by_bin[bin as usize] += i64::from(gain);
                }
                let mut before = 0;
                for (bin, &gain) in by_bin.iter().enumerate().rev().filter(|pair| *pair.1 != 0) {
                    step(bin, gain, 2 * before + gain);
                    before += gain;
                }
            }
        }
        Ok(())
    }
}
