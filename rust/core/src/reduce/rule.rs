//! Rules: which values of a row enter the quantile.

use std::ops::Range;

use super::conformities::{Receiver, Scored};
use super::shift::{MaxWeight, Shift};
use crate::error::{Problem, Result, ensure};
use crate::input::{Batch, Weights};
use crate::kernels::{Buffers, Floats, Kernels, Real, RowConformities, room};
use crate::read::{Candidates, Shares};
use crate::select::{Entries, Gates, Summary};

/// Named, as in the paper, by what it does to *scores*: `Max` takes the smallest conformity.
#[derive(Debug, Clone)]
pub enum Rule {
    /// The worst candidate. With a bound on them, rows have weights.
    Max(Option<MaxWeight>),
    /// The best candidate, likewise.
    Min(Option<MaxWeight>),
    /// One value from all of a row's conformities, which must be finite.
    PerRow(Statistic),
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
    /// As `PerClass`, for groups of classes. A row's value in a group is its worst candidate
    /// there, and it is a singleton if it has no candidate elsewhere.
    PerClassGroup(Vec<(u64, u64)>, ClassGroups),
    /// As `Weighted`, in a stratum for each group of classes.
    WeightedByClass(ClassGroups),
}

/// Which classes share a threshold.
#[derive(Debug, Clone)]
pub struct ClassGroups {
    /// The group of each class, below `count`.
    codes: Vec<u32>,
    count: usize,
}

/// What some rules take.
#[derive(Debug, Default, Clone)]
pub struct RuleOptions {
    /// For `mix`: the share of the best candidate.
    pub mu: f64,
    /// For `per_class`: each coverage level as a numerator and a denominator.
    pub levels: Vec<(u64, u64)>,
    /// For `max` and `min` under covariate shift.
    pub max_weight: Option<f64>,
}

/// Writes one value for each row of a block. It is given for both float types.
#[derive(Debug, Clone, Copy)]
pub struct Statistic {
    parameter: f64,
    single: fn(Kernels, RowConformities<f32>, f64, &mut [f64]),
    double: fn(Kernels, RowConformities<f64>, f64, &mut [f64]),
}

/// The rule whose [`Statistic`] is `|kernels, rows, parameter, out| ...`.
macro_rules! per_row {
    ($parameter:expr, $write:expr) => {
        Rule::PerRow(Statistic {
            parameter: $parameter,
            single: $write,
            double: $write,
        })
    };
}

impl Rule {
    /// The one table of names. A rule with one value per row is one more arm.
    pub fn named(name: &str, options: RuleOptions) -> Result<Self> {
        let max_weight = options.max_weight.map(MaxWeight::new).transpose()?;
        let rule = match name {
            "max" => Self::Max(max_weight),
            "min" => Self::Min(max_weight),
            "mean" => per_row!(0.0, |kernels, rows, _, out| kernels.row_means(rows, out)),
            "mix" => per_row!(options.mu, Kernels::row_mixes),
            "all" => Self::All,
            "weighted" => Self::Weighted,
            "per_class" => Self::PerClass(options.levels),
            _ => return Err(Problem::Invalid("the core has no rule of this name").into()),
        };
        ensure(
            rule.max_weight().is_some() == max_weight.is_some(),
            "this rule cannot weigh rows; use `rule=max`, or drop `sample_weight`",
        )?;
        Ok(rule)
    }

    /// Gives each group of classes its own threshold. `codes` has the group of each class.
    pub fn with_class_groups(self, codes: Vec<u32>) -> Result<Self> {
        let count = codes.iter().max().map_or(0, |&last| last as usize + 1);
        ensure(
            (1..=codes.len()).contains(&count),
            "groups of classes are counted from 0",
        )?;
        let groups = ClassGroups { codes, count };
        match self {
            Self::PerClass(levels) => Ok(Self::PerClassGroup(levels, groups)),
            Self::Weighted => Ok(Self::WeightedByClass(groups)),
            _ => Err(Problem::Invalid("this rule takes no groups of classes").into()),
        }
    }

    pub(crate) fn max_weight(&self) -> Option<MaxWeight> {
        match *self {
            Self::Max(bound) | Self::Min(bound) => bound,
            _ => None,
        }
    }

    /// How many separate quantiles each group needs.
    pub fn strata_per_group(&self, n_classes: usize) -> usize {
        match self {
            Self::PerClass(levels) => n_classes * levels.len(),
            Self::PerClassGroup(levels, groups) => groups.count * levels.len(),
            Self::WeightedByClass(groups) => groups.count,
            _ => 1,
        }
    }
}

/// Applies a rule, and keeps one thread's summary.
pub(super) struct Reducer<'a, 'data> {
    rule: &'a Rule,
    votes: &'a Weights<'data>,
    shift: Option<Shift<'a>>,
    kernels: Kernels,
    pub summary: Summary,
    gates: Gates,
    /// Values that wait for more, because each addition visits every window.
    waiting: Buffers,
    values: Buffers,
    shares: Shares,
    strata: Vec<u32>,
    weights: Vec<u64>,
    /// For each group of classes: where its latest value lies in `strata`.
    latest: Vec<usize>,
}

impl Receiver for Reducer<'_, '_> {
    fn worst_only(&self) -> bool {
        matches!(self.rule, Rule::Max(_))
    }

    fn receive<T: Real>(&mut self, block: &Scored<T>) -> Result<()> {
        let &Scored {
            candidates,
            groups,
            ahead,
            ..
        } = block;
        let (rows, conformities, kernels) = (
            block.rows.clone(),
            block.candidate_conformities(),
            self.kernels,
        );
        let by_row = RowConformities {
            conformities: block.conformities,
            bounds: candidates.bounds(),
            ahead,
        };
        match *self.rule {
            Rule::Max(_) | Rule::Min(_) if conformities.len() == rows.len() => {
                return self.add_rows(rows, conformities, groups);
            }
            Rule::Max(_) | Rule::Min(_) => {
                let mut buffer = std::mem::take(T::buffer(&mut self.values));
                let extremes = room(&mut buffer, rows.len());
                match self.rule {
                    Rule::Max(_) => kernels.row_minima(by_row, extremes),
                    _ => kernels.row_maxima(by_row, extremes),
                }
                self.add_rows(rows, extremes, groups)?;
                *T::buffer(&mut self.values) = buffer;
                return Ok(());
            }
            Rule::PerRow(Statistic {
                parameter,
                single,
                double,
            }) => {
                require_finite(block, conformities, kernels)?;
                let values = room(f64::buffer(&mut self.values), rows.len());
                match T::slice(block.conformities) {
                    Floats::Single(conformities) => {
                        single(kernels, by_row.of(conformities), parameter, values)
                    }
                    Floats::Double(conformities) => {
                        double(kernels, by_row.of(conformities), parameter, values)
                    }
                }
                self.summary.add(Entries::new(values, groups), kernels);
            }
            Rule::All | Rule::Weighted => {
                let strata = groups.map(|groups| spread(groups, candidates, &mut self.strata));
                let mut entries = Entries::new(conformities, strata);
                if matches!(self.rule, Rule::Weighted) {
                    let shares = self.shares.of(
                        self.votes,
                        rows.clone(),
                        candidates,
                        conformities,
                        kernels,
                    )?;
                    entries.weights = Some(shares);
                }
                self.summary.add(entries, kernels);
            }
            Rule::PerClass(ref levels) => {
                for level in 0..levels.len() {
                    self.stratify(block, levels, level);
                    let mut entries = Entries::new(conformities, Some(&self.strata));
                    entries.weights = Some(&self.weights);
                    self.summary.add(entries, kernels);
                }
            }
            Rule::PerClassGroup(ref levels, ref class_groups) => {
                class_groups.require_width(block.width)?;
                for level in 0..levels.len() {
                    self.add_worst_in_groups(block, class_groups, levels, level);
                }
            }
            Rule::WeightedByClass(ref class_groups) => {
                class_groups.require_width(block.width)?;
                self.strata.clear();
                for (row, cells) in candidates.rows().enumerate() {
                    let first = groups.map_or(0, |codes| codes[row]) * class_groups.count as u32;
                    let stratum = |&cell| class_groups.of(cell, row, block.width) + first;
                    self.strata.extend(cells.iter().map(stratum));
                }
                let mut entries = Entries::new(conformities, Some(&self.strata));
                let shares = &mut self.shares;
                entries.weights =
                    Some(shares.of(self.votes, rows.clone(), candidates, conformities, kernels)?);
                self.summary.add(entries, kernels);
            }
        }
        self.summary.count_rows(rows.len(), groups);
        Ok(())
    }
}

impl<'a, 'data> Reducer<'a, 'data> {
    pub fn new<T>(
        rule: &'a Rule,
        batch: &'a Batch<'data, T>,
        kernels: Kernels,
        summary: Summary,
    ) -> Self {
        let shift = rule.max_weight().zip(batch.sample_weight);
        Self {
            rule,
            votes: &batch.weights,
            shift: shift.map(|(max, weights)| Shift::new(max, weights)),
            kernels,
            summary,
            gates: Gates::default(),
            waiting: Buffers::default(),
            values: Buffers::default(),
            shares: Shares::default(),
            strata: Vec::new(),
            weights: Vec::new(),
            latest: Vec::new(),
        }
    }

    pub fn finish(mut self) -> Summary {
        self.add_waiting::<f32>();
        self.add_waiting::<f64>();
        self.gates.settle(&mut self.summary);
        self.summary
    }

    fn add_waiting<T: Real>(&mut self) {
        let waiting = T::buffer(&mut self.waiting);
        if !waiting.is_empty() {
            self.summary.add(Entries::new(waiting, None), self.kernels);
            waiting.clear();
        }
    }

    /// Adds one value for each of `rows`.
    pub fn add_rows<T: Real>(
        &mut self,
        rows: Range<usize>,
        values: &[T],
        groups: Option<&[u32]>,
    ) -> Result<()> {
        if let (Some(groups), None, false) = (groups, &self.shift, self.summary.has_checksum()) {
            self.gates.add(values, groups, &mut self.summary);
            return Ok(());
        }
        let entries = Entries::new(values, groups);
        self.summary.count_rows(rows.len(), groups);
        match &mut self.shift {
            Some(shift) => shift.add(rows, entries, self.kernels, &mut self.summary)?,
            None if groups.is_none() && self.summary.tallies(0).len() > 2 => {
                let waiting = T::buffer(&mut self.waiting);
                waiting.extend_from_slice(values);
                if waiting.len() >= 4096 {
                    self.add_waiting::<T>();
                }
            }
            None => self.summary.add(entries, self.kernels),
        }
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

    /// Adds each row's worst conformity in each group of classes where it has a candidate.
    fn add_worst_in_groups<T: Real>(
        &mut self,
        block: &Scored<T>,
        class_groups: &ClassGroups,
        levels: &[(u64, u64)],
        level: usize,
    ) {
        let (shared_weight, singleton_weight) = levels[level];
        let worst = f64::buffer(&mut self.values);
        worst.clear();
        self.strata.clear();
        self.weights.clear();
        self.latest.resize(class_groups.count, 0);
        for (row, span) in block.candidates.spans().enumerate() {
            let group = block.groups.map_or(0, |codes| codes[row] as usize);
            let first_stratum = ((group * levels.len() + level) * class_groups.count) as u32;
            let first_value = worst.len();
            for (&cell, &conformity) in block.candidates.cells()[span.clone()]
                .iter()
                .zip(&block.conformities[span])
            {
                let code = class_groups.of(cell, row, block.width);
                let (stratum, at) = (first_stratum + code, &mut self.latest[code as usize]);
                if *at >= first_value && self.strata.get(*at) == Some(&stratum) {
                    worst[*at] = worst[*at].min(conformity.into());
                } else {
                    *at = worst.len();
                    worst.push(conformity.into());
                    self.strata.push(stratum);
                }
            }
            let weight = match worst.len() - first_value {
                1 => singleton_weight,
                _ => shared_weight,
            };
            self.weights.resize(worst.len(), weight);
        }
        let mut entries = Entries::new(worst, Some(&self.strata));
        entries.weights = Some(&self.weights);
        self.summary.add(entries, self.kernels);
    }
}

impl ClassGroups {
    fn require_width(&self, n_classes: usize) -> Result<()> {
        ensure(self.codes.len() == n_classes, "each class needs a group")
    }

    /// The group of the class at `cell`, which lies in `row` of a block.
    fn of(&self, cell: u32, row: usize, width: usize) -> u32 {
        self.codes[cell as usize - row * width]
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

fn require_finite<T: Real>(block: &Scored<T>, conformities: &[T], kernels: Kernels) -> Result<()> {
    if kernels.all_within(conformities, T::at_least(f64::MIN), T::at_most(f64::MAX)) {
        return Ok(());
    }
    let at = conformities
        .iter()
        .position(|&conformity| !conformity.into().is_finite());
    let cell = block.candidates.cells()[at.unwrap_or(0)] as usize;
    Err(Problem::InfiniteScore.in_cell(block.rows.start + cell / block.width, cell % block.width))
}
