//! The sums behind the debiased rule's tests, as exact integers.
//!
//! With `K` classes, candidates `S` and prediction set `C`, a row contributes
//! `G = (K - 1) |S ∩ C| - (|S| - 1) |C|` and `U = K - |S|`: the `H` and `u` of the proof, times
//! `K - 1`. Each label adds its step to the bin of its conformity, and a threshold's sums are those
//! of the bins that reach it.

use serde::{Deserialize, Serialize};

use super::grid::Grid;
use crate::error::{Problem, Result, ensure};
use crate::input::{AnyBatch, Renumbering, with_batch};
use crate::kernels::{Kernels, Real, SHORT_LANES, room};
use crate::read::{Block, Candidates, Listed, Reader, Scoring, Visitor};
use crate::runtime::Runtime;
use crate::score::Score;

/// Groups times bins.
const MAX_BINS: usize = 1 << 23;

/// Up to this many classes, comparing all pairs of labels beats walking the grid.
const PAIRWISE_CLASSES: usize = 128;

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
struct Bin {
    /// The steps in `G`, `G²` and `G U`.
    steps: [i128; 3],
    /// Of the rows whose best label lies here: their number, `Σ|S|` and `Σ|S|²`.
    sizes: [i128; 3],
}

impl Bin {
    #[inline]
    fn add_size(&mut self, size: usize) {
        let size = size as u64;
        add(&mut self.sizes, [1, size, size * size].map(i128::from));
    }
}

/// The sums of some rows. They merge in any order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DebiasedSums {
    n_bins: usize,
    bins: Vec<Bin>,
}

/// One group's sums.
pub struct CutSums {
    /// For each threshold: `ΣG`, `ΣG²` and `ΣGU`.
    pub at_thresholds: Vec<[f64; 3]>,
    /// For each bin of the row's best conformity: the number of rows, `Σ|S|` and `Σ|S|²`.
    pub sizes: Vec<[f64; 3]>,
}

/// Sums `batch` at each of the rising `min_conformities`.
pub fn debiased_sums(
    batch: &AnyBatch,
    scoring: Scoring,
    min_conformities: &[f64],
    runtime: &Runtime,
) -> Result<DebiasedSums> {
    with_batch!(batch, |batch| {
        batch.check_shapes()?;
        let grid = Grid::new(min_conformities)?;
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
                conformities: Vec::new(),
                bins: Vec::new(),
                gains: Vec::new(),
                balances: Vec::new(),
                small_steps: Vec::new(),
                by_bin: Vec::new(),
            };
            (Reader::new(batch, scoring, kernels), adder)
        };
        let tasks = runtime.row_tasks(batch.n_rows(), batch.n_classes());
        let states = runtime.run(tasks, new_state, |(reader, adder), rows| {
            reader.read(rows, adder)
        })?;
        for (_, mut adder) in states {
            for (bin, steps) in adder.sums.bins.iter_mut().zip(adder.small_steps) {
                add(&mut bin.steps, steps.map(i128::from));
            }
            total.merge(&adder.sums, None)?;
        }
        Ok(total)
    })
}

impl DebiasedSums {
    /// Adds `other`, whose group `g` is group `groups[g]` here. `None` keeps the numbering.
    pub fn merge(&mut self, other: &Self, groups: Option<&[u32]>) -> Result<()> {
        ensure(
            self.n_bins == other.n_bins,
            "these sums come from different settings",
        )?;
        let groups = Renumbering::new(groups, other.bins.len() / other.n_bins)?;
        self.grow(groups.count())?;
        for (index, theirs) in other.bins.chunks(other.n_bins).enumerate() {
            for (ours, theirs) in self.bins[groups.of(index) * self.n_bins..]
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
            let mut at_thresholds = vec![[0.0; 3]; bins.len() - 1];
            for (sums, bin) in at_thresholds.iter_mut().zip(&bins[1..]).rev() {
                add(&mut running, bin.steps);
                *sums = running.map(|sum| sum as f64);
            }
            let sizes = bins.iter().map(|bin| bin.sizes.map(|sum| sum as f64));
            CutSums {
                at_thresholds,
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
    conformities: Vec<f64>,
    bins: Vec<i16>,
    /// What each label adds to `G` when it joins the set.
    gains: Vec<i16>,
    balances: Vec<i16>,
    /// Steps of narrow rows. Each is under 2^21, so 64 bits hold those of any array.
    small_steps: Vec<[i64; 3]>,
    by_bin: Vec<i64>,
}

impl Visitor for Adder<'_> {
    fn visit<T: Real>(&mut self, mut block: Block<T>) -> Result<()> {
        let candidates = block.candidates.take().ok_or(Problem::NoCandidate)?;
        let bins = room(&mut self.bins, block.values.len() + SHORT_LANES);
        if matches!(self.score, Score::Lac | Score::Membership) {
            self.grid.bins(block.values, bins, self.kernels);
        } else {
            let conformities = room(&mut self.conformities, block.values.len());
            block.fit_all(self.score, self.kernels, conformities);
            self.grid.bins(conformities, bins, self.kernels);
        }
        match block.width <= PAIRWISE_CLASSES {
            true => self.kernels.compile(
                #[inline(always)]
                || self.add_narrow(&block, candidates),
            ),
            false => self.add_wide(&block, candidates),
        }
        Ok(())
    }

    fn visit_listed(&mut self, _: Listed) -> Result<()> {
        Err(
            Problem::Invalid("`rule=debiased` needs every class's probability; use `rule=max`")
                .into(),
        )
    }
}

// Where `G` goes from `before` to `after`, `G²` gains `(after - before) (after + before)`.
impl Adder<'_> {
    #[inline(always)]
    fn add_narrow<T: Real>(&mut self, block: &Block<T>, candidates: &Candidates) {
        let (width, n_cells, n_bins) = (block.width, block.values.len(), self.sums.n_bins);
        let gains = room(&mut self.gains, n_cells + SHORT_LANES);
        for (row, span) in candidates.spans().enumerate() {
            let gain = 1 - span.len() as i16;
            match width <= SHORT_LANES {
                true => gains[row * width..][..SHORT_LANES].fill(gain),
                false => gains[row * width..][..width].fill(gain),
            }
        }
        for &cell in candidates.cells() {
            gains[cell as usize] += width as i16 - 1;
        }
        let (gains, balances) = (
            &gains[..n_cells],
            room(&mut self.balances, n_cells + SHORT_LANES),
        );
        self.kernels.balances(&self.bins, gains, width, balances);
        let all_steps = room(&mut self.small_steps, self.sums.bins.len());
        let mut ahead = block.ahead.over(block.rows.len());
        for (row, span) in candidates.spans().enumerate() {
            ahead.fetch();
            let (first_bin, cells) = (block.group(row) * n_bins, row * width..(row + 1) * width);
            let (steps, mut best) = (&mut all_steps[first_bin..][..n_bins], 0);
            let others = (width - span.len()) as i64;
            let labels = gains[cells.clone()].iter().zip(&balances[cells.clone()]);
            for (&bin, (&gain, &balance)) in self.bins[cells].iter().zip(labels) {
                // A row's gains sum to `others`, so `before + after` is that plus the balance.
                let (bin, gain) = (usize::from(bin as u16), i64::from(gain));
                let [g, squared, crossed] = &mut steps[bin];
                *g += gain;
                *squared += gain * (others + i64::from(balance));
                *crossed += gain * others;
                best = best.max(bin);
            }
            self.sums.bins[first_bin + best].add_size(span.len());
        }
    }

    fn add_wide<T: Real>(&mut self, block: &Block<T>, candidates: &Candidates) {
        let (width, n_bins) = (block.width, self.sums.n_bins);
        for (row, cells) in candidates.rows().enumerate() {
            let sums = &mut self.sums.bins[block.group(row) * n_bins..][..n_bins];
            let bins = &self.bins[row * width..][..width];
            let best = bins.iter().copied().max().unwrap_or(0) as usize;
            sums[best].add_size(cells.len());
            let by_bin = room(&mut self.by_bin, best + 1);
            by_bin.fill(0);
            for &bin in bins {
                by_bin[bin as usize] += 1 - cells.len() as i64;
            }
            for &cell in cells {
                by_bin[self.bins[cell as usize] as usize] += width as i64 - 1;
            }
            let (mut before, others) = (0, (width - cells.len()) as i64);
            for (bin, &gain) in by_bin.iter().enumerate().rev().filter(|pair| *pair.1 != 0) {
                let factors = [1, 2 * before + gain, others];
                add(
                    &mut sums[bin].steps,
                    factors.map(|f| i128::from(gain) * i128::from(f)),
                );
                before += gain;
            }
        }
    }
}
