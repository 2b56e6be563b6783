//! Rules: which values of a row enter the quantile.

use std::ops::Range;

use crate::candidates::Candidates;
use crate::error::{Problem, Result};
use crate::kernels::{Ahead, Kernels, RowFits};
use crate::real::{Buffers, Real, room};
use crate::select::{Entries, Summary};
use crate::weights::{Shares, Weights};

/// Named, as in the paper, by what it does to *scores*: `Max` takes the smallest fit.
#[derive(Debug, Clone, PartialEq)]
pub enum Rule {
    /// The worst candidate.
    Max,
    /// The best candidate.
    Min,
    /// The mean of the candidates.
    Mean,
    /// This share of the best candidate, and the rest of the worst.
    Mix(f64),
    /// Every candidate.
    All,
    /// Every candidate, with its share of the row's weight.
    Weighted,
    /// Every candidate, in a stratum for its class and each coverage level `q / d`.
    ///
    /// With `m` singletons and `o` other rows, the threshold is the smallest `t` with
    /// `#(singletons <= t) >= (q / d) (m + #(others > t) + 1)`. That is a weighted quantile:
    /// singletons weigh `d`, others `q`, and the target is `q (m + o + 1)`.
    PerClass(Vec<(u64, u64)>),
}

impl Rule {
    /// How many separate quantiles each group needs.
    pub fn strata_per_group(&self, n_classes: usize) -> usize {
        match self {
            Self::PerClass(levels) => n_classes * levels.len(),
            _ => 1,
        }
    }
}

/// The fits of a block's candidates.
pub(crate) struct Scored<'a, T> {
    pub rows: Range<usize>,
    pub width: usize,
    pub candidates: &'a Candidates,
    /// One per candidate, and then a vector's worth of spare places.
    pub fits: &'a [T],
    pub groups: Option<&'a [u32]>,
    pub ahead: Ahead,
}

/// One thread's space for applying a rule.
#[derive(Default)]
pub(crate) struct Reducer {
    extremes: Buffers,
    averages: Vec<f64>,
    shares: Shares,
    strata: Vec<u32>,
    weights: Vec<u64>,
}

impl Reducer {
    pub fn reduce<T: Real>(
        &mut self,
        rule: &Rule,
        weights: &Weights,
        block: &Scored<T>,
        kernels: Kernels,
        summary: &mut Summary,
    ) -> Result<()> {
        let &Scored {
            candidates,
            fits: padded,
            groups,
            ..
        } = block;
        let (n_rows, bounds) = (block.rows.len(), candidates.bounds());
        let fits = &padded[..candidates.cells().len()];
        let by_row = RowFits {
            fits: padded,
            bounds,
            ahead: block.ahead,
        };
        let extremes = room(T::buffer(&mut self.extremes), 2 * n_rows);
        let averages = room(&mut self.averages, n_rows);
        match *rule {
            Rule::Max | Rule::Min if fits.len() == n_rows => {
                summary.add(Entries::new(fits, groups), kernels);
            }
            Rule::Max => {
                kernels.row_minima(by_row, extremes);
                summary.add(Entries::new(&extremes[..n_rows], groups), kernels);
            }
            Rule::Min => {
                kernels.row_maxima(by_row, extremes);
                summary.add(Entries::new(&extremes[..n_rows], groups), kernels);
            }
            Rule::Mean => {
                require_finite(block, fits, kernels)?;
                kernels.row_means(by_row, averages);
                summary.add(Entries::new(averages, groups), kernels);
            }
            Rule::Mix(mu) => {
                require_finite(block, fits, kernels)?;
                kernels.row_mixes(by_row, mu, extremes.as_chunks_mut().0, averages);
                summary.add(Entries::new(averages, groups), kernels);
            }
            Rule::All | Rule::Weighted => {
                let strata = groups.map(|groups| spread(groups, candidates, &mut self.strata));
                let mut entries = Entries::new(fits, strata);
                if *rule == Rule::Weighted {
                    let rows = block.rows.clone();
                    entries.weights = Some(self.shares.of(weights, rows, candidates, fits)?);
                }
                summary.add(entries, kernels);
            }
            Rule::PerClass(ref levels) => {
                for level in 0..levels.len() {
                    self.stratify(block, levels, level);
                    let mut entries = Entries::new(fits, Some(&self.strata));
                    entries.weights = Some(&self.weights);
                    summary.add(entries, kernels);
                }
            }
        }
        summary.count_rows(n_rows, groups);
        Ok(())
    }

    /// Strata are ordered by group, then level, then class.
    fn stratify<T>(&mut self, block: &Scored<T>, levels: &[(u64, u64)], level: usize) {
        let (shared_weight, singleton_weight) = levels[level];
        self.strata.clear();
        self.weights.clear();
        for (row, cells) in block.candidates.rows().enumerate() {
            let group = block.groups.map_or(0, |codes| codes[row] as usize);
            let first_stratum = ((group * levels.len() + level) * block.width) as u32;
            let first_cell = (row * block.width) as u32;
            let strata = cells.iter().map(|cell| cell - first_cell + first_stratum);
            self.strata.extend(strata);
            let weight = match cells {
                [_] => singleton_weight,
                _ => shared_weight,
            };
            self.weights.resize(self.strata.len(), weight);
        }
    }
}

/// Repeats each row's group for each of its candidates.
fn spread<'a>(groups: &[u32], candidates: &Candidates, out: &'a mut Vec<u32>) -> &'a [u32] {
    out.clear();
    for (span, &group) in candidates.spans().zip(groups) {
        out.resize(span.end, group);
    }
    out
}

fn require_finite<T: Real>(block: &Scored<T>, fits: &[T], kernels: Kernels) -> Result<()> {
    if kernels.all_within(fits, T::at_least(f64::MIN), T::at_most(f64::MAX)) {
        return Ok(());
    }
    let at = fits.iter().position(|&fit| !fit.into().is_finite());
    let cell = block.candidates.cells()[at.unwrap_or(0)] as usize;
    Err(Problem::InfiniteScore.in_cell(block.rows.start + cell / block.width, cell % block.width))
}
