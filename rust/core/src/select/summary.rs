//! What a pass learns about all its rows.

use serde::{Deserialize, Serialize};

use super::plan::{Memory, Plan};
use super::tally::Tally;
use super::window::{Window, conformity, key};
use crate::error::{Problem, Result, ensure};
use crate::input::{Renumbering, mix};
use crate::kernels::{Buffers, Kernels, Real};

/// The most quantiles in one pass: groups, times classes and levels if calibrating per class.
const MAX_STRATA: usize = 1 << 22;

/// Values that enter the quantiles.
pub(crate) struct Entries<'a, T> {
    pub conformities: &'a [T],
    /// `None` puts all in stratum 0.
    pub strata: Option<&'a [u32]>,
    /// `None` gives each the weight 1.
    pub weights: Option<&'a [u64]>,
}

impl<'a, T> Entries<'a, T> {
    pub fn new(conformities: &'a [T], strata: Option<&'a [u32]>) -> Self {
        Self {
            conformities,
            strata,
            weights: None,
        }
    }
}

/// The totals of one stratum, which every pass over the same data finds alike.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// How many values entered.
    pub values: u64,
    /// Their total weight.
    pub weight: u128,
    checksum: u64,
}

/// An exact sum of squared weights: `high * 2^64 + low`.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Squares {
    /// The sum of the upper halves.
    pub high: u128,
    /// The sum of the lower halves.
    pub low: u128,
}

impl Squares {
    #[inline]
    fn plus(self, weight: u64) -> Self {
        let square = u128::from(weight) * u128::from(weight);
        Self {
            high: self.high + (square >> 64),
            low: self.low + u128::from(square as u64),
        }
    }
}

/// The values that share one quantile.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Stratum {
    pub counts: Counts,
    pub tallies: Vec<Tally>,
    /// Narrow windows that see every key merged into the only tally; see [`Summary::anticipate`].
    #[serde(skip)]
    pub guesses: Vec<Tally>,
}

/// The result of a pass over some rows. Summaries of one plan merge in any order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Summary {
    pub(super) memory: Memory,
    pub(super) strata_per_group: usize,
    pub(super) rows: Vec<u64>,
    pub(super) strata: Vec<Stratum>,
    /// By group, if rows have weights.
    pub(super) squares: Vec<Squares>,
    #[serde(skip)]
    inside: Vec<u32>,
    #[serde(skip)]
    near: Buffers,
}

impl Summary {
    pub(crate) fn new(plan: &Plan, n_groups: usize, strata_per_group: usize) -> Result<Self> {
        let new_stratum = |index| Stratum {
            counts: Counts::default(),
            tallies: (plan.windows_of(index).iter())
                .map(|&window| Tally::new(window, plan.room))
                .collect(),
            guesses: Vec::new(),
        };
        Ok(Self {
            memory: plan.memory,
            strata_per_group,
            strata: (0..n_strata(n_groups, strata_per_group)?)
                .map(new_stratum)
                .collect(),
            rows: vec![0; n_groups],
            squares: Vec::new(),
            inside: Vec::new(),
            near: Buffers::default(),
        })
    }

    /// The number of rows in each group.
    pub fn rows(&self) -> &[u64] {
        &self.rows
    }

    /// The totals of each stratum.
    pub fn counts(&self) -> impl Iterator<Item = Counts> {
        self.strata.iter().map(|stratum| stratum.counts)
    }

    /// The weight of each stratum's conformities above `-inf`, after a pass by
    /// [`Plan::counting_infinite`] or with [`Memory::Everything`].
    pub fn finite_weights(&self) -> impl Iterator<Item = u128> {
        let finite = |tally: &Tally| {
            let listed = tally.listed().filter(|&(key, _)| key != Window::WHOLE.last);
            listed.fold(tally.before, |sum, (_, weight)| {
                sum.saturating_add(weight.into())
            })
        };
        self.strata
            .iter()
            .map(move |stratum| stratum.tallies.first().map_or(0, finite))
    }

    /// The sum of each group's squared row weights; empty if rows have no weights.
    pub fn squares(&self) -> &[Squares] {
        &self.squares
    }

    /// A stratum's conformities in rising order: all of them, after a pass with
    /// [`Memory::Everything`].
    pub fn sorted_conformities(&self, stratum: usize) -> Vec<f64> {
        let tally = self.strata.get(stratum).and_then(|s| s.tallies.first());
        let listed = tally.into_iter().flat_map(Tally::listed);
        let mut conformities: Vec<_> = listed.map(|(key, _)| conformity(key)).collect();
        conformities.sort_unstable_by(f64::total_cmp);
        conformities
    }

    pub(crate) fn has_checksum(&self) -> bool {
        matches!(self.memory, Memory::Stream | Memory::Cluster)
    }

    pub(crate) fn count_rows(&mut self, n_rows: usize, groups: Option<&[u32]>) {
        match groups {
            Some(codes) => codes.iter().for_each(|&code| self.rows[code as usize] += 1),
            None => self.rows[0] += n_rows as u64,
        }
    }

    /// The windows of a stratum, for a shortcut to fill.
    pub(crate) fn tallies(&mut self, stratum: usize) -> &mut [Tally] {
        &mut self.strata[stratum].tallies
    }

    /// Counts values that a shortcut will place against the windows that this returns.
    pub(crate) fn count_placed(
        &mut self,
        stratum: usize,
        n_values: u64,
        weight: u128,
    ) -> &mut [Tally] {
        let Stratum {
            counts, tallies, ..
        } = &mut self.strata[stratum];
        counts.values += n_values;
        counts.weight += weight;
        tallies
    }

    /// Adds weight that no threshold but the infinite one covers.
    pub(crate) fn add_to_total(&mut self, stratum: usize, weight: u64) {
        let Stratum {
            counts, tallies, ..
        } = &mut self.strata[stratum];
        counts.weight += u128::from(weight);
        tallies
            .iter_mut()
            .for_each(|tally| tally.add(Window::WHOLE.last, weight));
    }

    pub(crate) fn add_squares(&mut self, weights: &[u64], groups: Option<&[u32]>) {
        self.squares.resize(self.rows.len(), Squares::default());
        let Some(groups) = groups else {
            self.squares[0] = weights.iter().copied().fold(self.squares[0], Squares::plus);
            return;
        };
        for (&weight, &group) in weights.iter().zip(groups) {
            let sum = &mut self.squares[group as usize];
            *sum = sum.plus(weight);
        }
    }

    pub(crate) fn add<T: Real>(&mut self, entries: Entries<T>, kernels: Kernels) {
        let Entries {
            conformities,
            weights,
            ..
        } = entries;
        let weight_at = |index: usize| weights.map_or(1, |weights| weights[index]);
        let summed = self.has_checksum();
        let checksum = |index: usize| checksum_of(conformities[index].into(), weight_at(index));
        if let Some(strata) = entries.strata {
            for (index, &stratum) in strata.iter().enumerate() {
                let Stratum {
                    counts, tallies, ..
                } = &mut self.strata[stratum as usize];
                let (key, weight) = (key(conformities[index].into()), weight_at(index));
                counts.values += 1;
                counts.weight += u128::from(weight);
                if summed {
                    counts.checksum = counts.checksum.wrapping_add(checksum(index));
                }
                tallies.iter_mut().for_each(|tally| tally.add(key, weight));
            }
            return;
        }
        let Stratum {
            counts, tallies, ..
        } = &mut self.strata[0];
        counts.values += conformities.len() as u64;
        counts.weight +=
            weights.map_or(conformities.len() as u128, |weights| kernels.total(weights));
        if summed {
            let sum = kernels.compile(
                #[inline(always)]
                || match weights {
                    Some(_) => (0..conformities.len())
                        .map(checksum)
                        .fold(0, u64::wrapping_add),
                    None => conformities
                        .iter()
                        .map(|&conformity| checksum_of(conformity.into(), 1))
                        .fold(0, u64::wrapping_add),
                },
            );
            counts.checksum = counts.checksum.wrapping_add(sum);
        }
        let mut near = std::mem::take(T::buffer(&mut self.near));
        let (mut conformities, mut n_above_all) = (conformities, 0);
        if tallies.len() > 2 && weights.is_none() {
            // Most conformities lie clear of all windows, and need not meet each.
            let (low, high) = range(tallies);
            n_above_all = kernels.sift(
                conformities,
                T::at_least(low),
                T::at_most(high),
                &mut self.inside,
            );
            near.clear();
            near.extend(
                self.inside
                    .iter()
                    .map(|&index| conformities[index as usize]),
            );
            conformities = &near;
        }
        for tally in tallies {
            if tally.window == Window::WHOLE && weights.is_none() {
                kernels.compile(
                    #[inline(always)]
                    || {
                        tally.insert_all(
                            conformities
                                .iter()
                                .map(|&conformity| key(conformity.into())),
                        )
                    },
                );
                continue;
            }
            let (low, high) = tally.window.conformities();
            let n_above = n_above_all + kernels.sift(conformities, low, high, &mut self.inside);
            let inside = self.inside.iter().map(|&index| index as usize);
            let Some(weights) = weights else {
                tally.before += u128::from(n_above);
                tally.insert_all(inside.map(|index| key(conformities[index].into())));
                continue;
            };
            tally.before += kernels.weight_above(conformities, weights, high);
            inside.for_each(|index| {
                tally.insert_conformity(conformities[index].into(), weights[index])
            });
        }
        *T::buffer(&mut self.near) = near;
    }

    /// Adds `other`, whose group `g` is group `groups[g]` here. `None` keeps the numbering.
    ///
    /// On an error nothing has changed.
    pub fn merge(&mut self, other: &Self, groups: Option<&[u32]>) -> Result<()> {
        const UNLIKE: &str = "these summaries come from different passes or settings";
        let width = self.strata_per_group;
        let alike = (self.memory, width) == (other.memory, other.strata_per_group);
        ensure(alike, UNLIKE)?;
        let groups = Renumbering::new(groups, other.rows.len())?;
        let place = |index: usize| groups.of(index / width) * width + index % width;
        let n_groups = groups.count().max(self.rows.len());
        let n_strata = n_strata(n_groups, width)?;
        for (index, theirs) in other.strata.iter().enumerate() {
            if let Some(ours) = self.strata.get(place(index)).filter(|s| !s.is_blank()) {
                let mut pairs = ours.tallies.iter().zip(&theirs.tallies);
                let same_windows = ours.tallies.len() == theirs.tallies.len()
                    && pairs.all(|(ours, theirs)| ours.matches(theirs));
                ensure(same_windows || theirs.is_blank(), UNLIKE)?;
            }
        }
        self.rows.resize(n_groups, 0);
        self.strata.resize_with(n_strata, Stratum::blank);
        for (index, &rows) in other.rows.iter().enumerate() {
            self.rows[groups.of(index)] = self.rows[groups.of(index)].wrapping_add(rows);
        }
        if !(self.squares.is_empty() && other.squares.is_empty()) {
            self.squares.resize(n_groups, Squares::default());
        }
        for (index, theirs) in other.squares.iter().enumerate() {
            let ours = &mut self.squares[groups.of(index)];
            ours.high = ours.high.wrapping_add(theirs.high);
            ours.low = ours.low.wrapping_add(theirs.low);
        }
        for (index, theirs) in other.strata.iter().enumerate() {
            self.strata[place(index)].merge(theirs);
        }
        Ok(())
    }

    /// Encodes the summary for a process that runs the same version.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    /// Decodes [`Summary::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "the summary is damaged, or from another version of partialcp";
        let summary: Self = postcard::from_bytes(bytes).map_err(|_| Problem::Invalid(DAMAGED))?;
        let n_strata = n_strata(summary.rows.len(), summary.strata_per_group);
        let mut tallies = summary.strata.iter().flat_map(|stratum| &stratum.tallies);
        let sound = n_strata == Ok(summary.strata.len())
            && [0, summary.rows.len()].contains(&summary.squares.len())
            && tallies.all(Tally::is_sound);
        ensure(sound, DAMAGED)?;
        Ok(summary)
    }
}

#[inline(always)]
fn checksum_of(conformity: f64, weight: u64) -> u64 {
    mix(key(conformity) ^ weight.reverse_bits())
}

/// The smallest and the largest conformity in any window. With no window, no conformity lies
/// between them.
pub(super) fn range(tallies: &[Tally]) -> (f64, f64) {
    let windows = || tallies.iter().map(|tally| tally.window);
    let (first, last) = (
        windows().map(|window| window.first).min(),
        windows().map(|window| window.last).max(),
    );
    (
        last.map_or(f64::INFINITY, conformity),
        first.map_or(f64::NEG_INFINITY, conformity),
    )
}

impl Stratum {
    fn blank() -> Self {
        Self {
            counts: Counts::default(),
            tallies: Vec::new(),
            guesses: Vec::new(),
        }
    }

    /// The tally that lists every value, if there is one.
    pub fn all_values(&self) -> Option<&Tally> {
        self.tallies
            .first()
            .filter(|tally| tally.window == Window::WHOLE && tally.is_listed())
    }

    fn is_blank(&self) -> bool {
        self.counts.values == 0
    }

    fn merge(&mut self, other: &Self) {
        if other.is_blank() {
            return;
        }
        if self.is_blank() {
            self.clone_from(other);
            return;
        }
        let (ours, theirs) = (&mut self.counts, other.counts);
        ours.values = ours.values.wrapping_add(theirs.values);
        ours.weight = ours.weight.wrapping_add(theirs.weight);
        ours.checksum = ours.checksum.wrapping_add(theirs.checksum);
        match other.all_values() {
            Some(all) => self
                .guesses
                .iter_mut()
                .for_each(|guess| guess.add_listed(all)),
            None => self.guesses.clear(),
        }
        for (ours, theirs) in self.tallies.iter_mut().zip(&other.tallies) {
            if ours.matches(theirs) {
                ours.merge(theirs);
            }
        }
    }
}

fn n_strata(n_groups: usize, strata_per_group: usize) -> Result<usize> {
    let n_strata = n_groups.saturating_mul(strata_per_group);
    ensure(
        strata_per_group > 0 && n_strata.max(strata_per_group) <= MAX_STRATA,
        "more than 4,194,304 thresholds are needed; use fewer groups, or drop `per_class=True`",
    )?;
    Ok(n_strata)
}
