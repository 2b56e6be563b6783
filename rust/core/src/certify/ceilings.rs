//! How many wrong guesses can lie unseen before a random sample's next error.
//!
//! Go down a table's rows in a fixed order. A *ceiling* for the count `k` bounds the wrong rows
//! that were not drawn, before the `(k + 1)`-th that was. `docs/certified.md` has the proof.

use super::tail::{Population, usable};
use crate::error::{Result, ensure};

/// Above this count, the chances that ceilings fail are added up, which is cautious but quick.
const MOST_JOINT_ERRORS: u64 = 1000;

/// How often the range of levels is halved.
const HALVINGS: u32 = 16;

/// A uniform sample of a table's rows, drawn without replacement.
#[derive(Debug, Clone, Copy)]
pub struct Draw {
    n_rows: u64,
    n_drawn: u64,
}

impl Draw {
    /// The sample must have a row, and no more than the table.
    pub fn new(n_rows: u64, n_drawn: u64) -> Result<Self> {
        ensure((1..=n_rows).contains(&n_drawn), "the sample has no room")?;
        Ok(Self { n_rows, n_drawn })
    }

    /// The smallest sample for which `ceiling` holds at the count `n_errors`, but for `delta`.
    pub fn least_size(n_rows: u64, n_errors: u64, ceiling: u64, delta: f64) -> u64 {
        first_true(1, n_rows, |n_drawn| {
            Self { n_rows, n_drawn }.chance_above(n_errors, ceiling, delta) <= usable(delta)
        })
    }

    /// A ceiling for each count up to a quarter of the sample. All hold at once, but for `delta`.
    pub fn ceilings(self, delta: f64) -> Vec<u64> {
        let (mut safe, mut risky) = (0.0, delta);
        for _ in 0..HALVINGS {
            let level = f64::midpoint(safe, risky);
            if self.chance_of_any(&self.tested(level), delta) <= usable(delta) {
                safe = level;
            } else {
                risky = level;
            }
        }
        // A count between two tested ones takes the higher one's ceiling.
        let mut ceilings = Vec::new();
        for (n_errors, ceiling) in self.tested(safe) {
            ceilings.resize(n_errors as usize + 1, ceiling);
        }
        ceilings
    }

    /// The counts that are tested, each with the least ceiling that its share of `level` allows.
    fn tested(self, level: f64) -> Vec<(u64, u64)> {
        let most = self.n_drawn / 4;
        let next = |&count: &u64| (count < most).then(|| most.min(count + 1 + count / 40));
        let with_ceiling = |n_errors| {
            let level = level * share_of_level(n_errors);
            let holds = |ceiling| self.chance_above(n_errors, ceiling, level) <= level;
            (n_errors, first_true(0, self.n_rows - self.n_drawn, holds))
        };
        let counts = std::iter::successors(Some(0), next);
        counts.map(with_ceiling).collect()
    }

    /// The most that the chance of one ceiling's failure can be. It is compared with `level`.
    fn chance_above(self, n_errors: u64, ceiling: u64, level: f64) -> f64 {
        if ceiling >= self.n_rows - self.n_drawn {
            return 0.0;
        }
        let first_wrong_rows = Population::Table {
            n_rows: self.n_rows,
            n_wrong: self.n_rows.min(ceiling + n_errors + 1),
        };
        let chances = first_wrong_rows.chances(self.n_drawn, level);
        let few = chances.take_while(|&(count, _)| count <= n_errors);
        few.map(|(_, chance)| chance).sum()
    }

    /// The most that the chance of any failure can be. It is compared with `delta`.
    fn chance_of_any(self, tested: &[(u64, u64)], delta: f64) -> f64 {
        let mut failed = 0.0;
        // By how many of the first `n_passed` wrong rows were drawn, where no ceiling has failed.
        let mut holding = vec![1.0];
        let mut n_passed = 0;
        for &(n_errors, ceiling) in tested {
            if n_errors > MOST_JOINT_ERRORS {
                failed += self.chance_above(n_errors, ceiling, delta);
                continue;
            }
            let step = Population::Table {
                n_rows: self.n_rows - n_passed,
                n_wrong: ceiling + n_errors + 1 - n_passed,
            };
            let mut next = Vec::new();
            for (before, &weight) in (0..).zip(&holding).filter(|(_, weight)| **weight > 0.0) {
                for (more, chance) in step.chances(self.n_drawn - before, delta / weight) {
                    let count = (before + more) as usize;
                    if count as u64 <= n_errors {
                        failed += weight * chance;
                    } else {
                        next.resize(next.len().max(count + 1), 0.0);
                        next[count] += weight * chance;
                    }
                }
            }
            holding = next;
            n_passed = ceiling + n_errors + 1;
        }
        failed
    }
}

/// Most audits are decided at a count below twenty, where a higher level gains the most.
fn share_of_level(n_errors: u64) -> f64 {
    let falling = 1.0 / (1.0 + (n_errors as f64 / 18.0).powi(4));
    falling.max(0.02)
}

/// The first value from `low` on that passes a rising test, or else `high`.
fn first_true(mut low: u64, mut high: u64, passes: impl Fn(u64) -> bool) -> u64 {
    while low < high {
        let middle = low.midpoint(high);
        if passes(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}
