//! From one pass's summary to the answers, or to the next pass's plan.

use super::plan::{Memory, Plan};
use super::summary::{Counts, Stratum, Summary};
use super::tally::Tally;
use super::window::{Window, fit};
use crate::error::{Problem, Result, ensure};

/// A bracket reaches this many standard errors to each side. A miss only costs another pass.
const BRACKET_ERRORS: f64 = 4.5;

/// Every pass settles at least one bit of a key, unless the data is changing underneath.
const MAX_PASSES: usize = 66;

/// Asks for the best fit at which the weight of that fit and all better ones reaches `weight`.
#[derive(Debug, Clone, Copy)]
pub struct Target {
    /// Whose values to look at.
    pub stratum: usize,
    /// The rank, where values weigh 1. Past the total, the answer is `-inf`.
    pub weight: u128,
}

/// The state of a selection between passes.
#[derive(Debug, Clone)]
pub struct Search {
    targets: Vec<Target>,
    answers: Vec<Option<f64>>,
    counts: Vec<Counts>,
    rows: Vec<u64>,
    passes: usize,
}

impl Search {
    /// Starts from the first pass's summary, which [`Search::advance`] then takes too.
    pub fn new(summary: &Summary, targets: Vec<Target>) -> Result<Self> {
        check_targets(summary, &targets)?;
        let counts: Vec<_> = summary.counts().collect();
        let unreachable = |target: &Target| target.weight > counts[target.stratum].weight;
        Ok(Self {
            answers: (targets.iter())
                .map(|target| unreachable(target).then_some(f64::NEG_INFINITY))
                .collect(),
            targets,
            counts,
            rows: summary.rows.clone(),
            passes: 0,
        })
    }

    /// Learns from a pass, and returns the next one's plan if there must be one.
    pub fn advance(&mut self, summary: &mut Summary) -> Result<Option<Plan>> {
        self.passes += 1;
        let unchanged = summary.rows == self.rows && summary.counts().eq(self.counts.clone());
        if !unchanged || self.passes > MAX_PASSES {
            return Err(Problem::Changed.into());
        }
        let mut windows = vec![Vec::new(); self.counts.len()];
        for (target, answer) in self.targets.iter().zip(&mut self.answers) {
            if answer.is_none() {
                let window = summary.strata[target.stratum].locate(target.weight)?;
                if window.first == window.last {
                    *answer = Some(fit(window.first));
                } else if !windows[target.stratum].contains(&window) {
                    windows[target.stratum].push(window);
                }
            }
        }
        let open = self.answers.contains(&None);
        Ok(open.then(|| Plan::with_windows(summary.memory, windows)))
    }

    /// The fit at each target, once all are known.
    pub fn answers(&self) -> Option<Vec<f64>> {
        self.answers.iter().copied().collect()
    }
}

impl Summary {
    /// From the summary of a sample, plans a pass that most likely finds each target's
    /// counterpart in the whole.
    pub fn bracket(&mut self, targets: &[Target]) -> Result<Plan> {
        check_targets(self, targets)?;
        let mut windows = vec![Vec::new(); self.strata.len()];
        for target in targets {
            let rows = self.rows[target.stratum / self.strata_per_group];
            let stratum = &mut self.strata[target.stratum];
            let total = stratum.counts.weight as f64;
            let mut draws = rows.min(stratum.counts.values) as f64;
            // Rows of unequal weights tell as much as fewer equal ones would.
            if let Some(sum) = self.squares.get(target.stratum) {
                draws =
                    draws.min(total * total / (sum.high as f64 * 2f64.powi(64) + sum.low as f64));
            }
            let share = (target.weight as f64 / total).min(1.0);
            let slack = BRACKET_ERRORS * (share * (1.0 - share) / draws).sqrt() + 16.0 / draws;
            let mut window = Window::WHOLE;
            if share - slack > 0.0 {
                window.first = stratum
                    .locate(((share - slack) * total).ceil() as u128)?
                    .first;
            }
            if share + slack < 1.0 {
                window.last = stratum
                    .locate(((share + slack) * total).ceil() as u128)?
                    .last;
            }
            // Runs of ties at the ends get windows of their own, where they are only counted.
            let listed = stratum.tallies.iter().flat_map(Tally::listed);
            let at_ends = listed.filter(|&(key, _)| key == window.first || key == window.last);
            let tied: f64 = at_ends.map(|(_, weight)| weight as f64).sum();
            let parts = match tied > 2.0 * slack * total {
                true => window.ends_apart(),
                false => vec![window],
            };
            for window in parts {
                if !windows[target.stratum].contains(&window) {
                    windows[target.stratum].push(window);
                }
            }
        }
        Ok(Plan::with_windows(Memory::Array, windows))
    }
}

impl Stratum {
    /// The narrowest known window around a target: within a tally, or the gap between two.
    fn locate(&mut self, target: u128) -> Result<Window> {
        let mut gap = Window::WHOLE;
        for tally in &mut self.tallies {
            if target <= tally.before {
                gap.last = gap.last.min(tally.window.first - 1);
            } else if target > tally.through() {
                gap.first = gap.first.max(tally.window.last + 1);
            } else if let Some(window) = tally.locate(target) {
                gap = window;
                break;
            }
        }
        match gap.is_sound() {
            true => Ok(gap),
            false => Err(Problem::Changed.into()),
        }
    }
}

fn check_targets(summary: &Summary, targets: &[Target]) -> Result<()> {
    let sound = |target: &Target| target.stratum < summary.strata.len() && target.weight > 0;
    ensure(
        targets.iter().all(sound),
        "a target needs a known stratum and a positive weight",
    )
}
