//! Adding one value per row to many groups.
//!
//! A row only meets its group's gate, which is small and knows the range of all the group's
//! windows. The few rows inside that range wait, and reach their tallies group by group.

use super::summary::{Summary, range};
use super::window::key;
use crate::kernels::{Real, room};

/// Enough that each of thousands of groups gets a run of them.
const MOST_WAITING: usize = 1 << 19;

#[derive(Clone, Copy)]
struct Gate {
    low: f64,
    high: f64,
    rows: u64,
    above: u64,
}

/// One thread's state. Its summary is whole only after [`Gates::settle`].
#[derive(Default)]
pub(crate) struct Gates {
    gates: Vec<Gate>,
    inside: Vec<u32>,
    waiting: Vec<(u32, u64)>,
    sorted: Vec<u64>,
}

impl Gates {
    /// As [`Summary::add`] and [`Summary::count_rows`], for a summary with no checksum.
    #[inline(never)]
    pub fn add<T: Real>(&mut self, conformities: &[T], groups: &[u32], summary: &mut Summary) {
        if self.gates.is_empty() {
            let gate = |(low, high)| Gate {
                low,
                high,
                rows: 0,
                above: 0,
            };
            self.gates.extend(
                summary
                    .strata
                    .iter()
                    .map(|stratum| gate(range(&stratum.tallies))),
            );
        }
        let (gates, inside, mut n_inside) = (
            &mut self.gates[..],
            room(&mut self.inside, conformities.len()),
            0,
        );
        for (row, (&conformity, &group)) in conformities.iter().zip(groups).enumerate() {
            let (gate, conformity) = (&mut gates[group as usize], conformity.into());
            let (is_above, reaches) = (conformity > gate.high, conformity >= gate.low);
            gate.rows += 1;
            gate.above += u64::from(is_above);
            inside[n_inside] = row as u32;
            n_inside += usize::from(reaches & !is_above);
        }
        let entry = |&row: &u32| (groups[row as usize], key(conformities[row as usize].into()));
        self.waiting.extend(inside[..n_inside].iter().map(entry));
        if self.waiting.len() >= MOST_WAITING.min(64 * gates.len()) {
            self.admit(summary);
        }
    }

    /// Hands `summary` all that it still lacks.
    pub fn settle(mut self, summary: &mut Summary) {
        self.admit(summary);
        for ((gate, stratum), rows) in self
            .gates
            .iter()
            .zip(&mut summary.strata)
            .zip(&mut summary.rows)
        {
            *rows += gate.rows;
            stratum.counts.values += gate.rows;
            stratum.counts.weight += u128::from(gate.rows);
            stratum
                .tallies
                .iter_mut()
                .for_each(|tally| tally.before += u128::from(gate.above));
        }
    }

    /// Sorts the waiting keys by counting.
    fn admit(&mut self, summary: &mut Summary) {
        let mut places = vec![0; self.gates.len() + 1];
        self.waiting
            .iter()
            .for_each(|&(group, _)| places[group as usize + 1] += 1);
        (1..places.len()).for_each(|group| places[group] += places[group - 1]);
        let sorted = room(&mut self.sorted, self.waiting.len());
        for (group, key) in self.waiting.drain(..) {
            sorted[places[group as usize] as usize] = key;
            places[group as usize] += 1u32;
        }
        let mut start = 0;
        for (stratum, &end) in summary.strata.iter_mut().zip(&places) {
            let keys = &sorted[start..end as usize];
            match &mut stratum.tallies[..] {
                [tally] => tally.insert_all(keys.iter().copied()),
                tallies => tallies
                    .iter_mut()
                    .for_each(|tally| keys.iter().for_each(|&key| tally.add(key, 1))),
            }
            start = end as usize;
        }
    }
}
