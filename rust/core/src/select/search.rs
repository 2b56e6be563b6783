//! From one pass's summary to the answers, or to the next pass's plan.

use std::f64::consts::FRAC_PI_2;

use super::plan::{Memory, Plan};
use super::summary::{Counts, Stratum, Summary};
use super::tally::Tally;
use super::window::{Window, conformity};
use crate::error::{Problem, Result, ensure};

/// Every pass settles at least one bit of a key, unless the data is changing underneath.
const MAX_PASSES: usize = 66;

/// Asks for the best conformity at which the weight of that conformity and all better ones reaches
/// `weight`.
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
                    *answer = Some(conformity(window.first));
                } else if !windows[target.stratum].contains(&window) {
                    windows[target.stratum].push(window);
                }
            }
        }
        let open = self.answers.contains(&None);
        Ok(open.then(|| Plan::with_windows(summary.memory, windows)))
    }

    /// The conformity at each target, once all are known.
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
            let (least, most) = likely_shares(share, draws, targets.len());
            let mut window = Window::WHOLE;
            if least > 0.0 {
                window.first = stratum.locate((least * total).ceil() as u128)?.first;
            }
            if most < 1.0 {
                window.last = stratum.locate((most * total).ceil() as u128)?.last;
            }
            // Runs of ties at the ends get windows of their own, where they are only counted.
            let listed = stratum.tallies.iter().flat_map(Tally::listed);
            let at_ends = listed.filter(|&(key, _)| key == window.first || key == window.last);
            let tied: f64 = at_ends.map(|(_, weight)| weight as f64).sum();
            let parts = match tied > (most - least) * total {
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

    /// Early in a stream's first pass: takes the rows so far for a sample, and from now on also
    /// keeps the merged values near each target.
    ///
    /// If the rows come in no order, that saves the second pass. If not, it costs none.
    pub fn anticipate(&mut self, targets: &[Target]) -> Result<()> {
        let plan = self.bracket(targets)?;
        for (stratum, windows) in self.strata.iter_mut().zip(&plan.windows) {
            // Every merged value meets every guess, so more would cost what they save.
            if let Some(all) = stratum.all_values().filter(|_| windows.len() <= 4) {
                let guess = |&window| {
                    let mut guess = Tally::new(window, plan.room);
                    guess.add_listed(all);
                    guess
                };
                stratum.guesses = windows.iter().map(guess).collect();
            }
        }
        Ok(())
    }
}

impl Stratum {
    /// The narrowest known window around a target: within a tally, or the gap between two.
    fn locate(&mut self, target: u128) -> Result<Window> {
        let mut gap = Window::WHOLE;
        for tally in self.guesses.iter_mut().chain(&mut self.tallies) {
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

/// Bounds on the share of a sample of `draws` that lies before the whole's quantile at `share`.
///
/// A miss only costs another pass, so all `n_targets` together may miss about once in
/// `draws^(3/4)`. The smaller the sample, the more rows each added standard error lets through.
fn likely_shares(share: f64, draws: f64, n_targets: usize) -> (f64, f64) {
    let variance = (2.0 * (n_targets as f64).ln() + 1.5 * draws.ln()) / draws;
    let normal = (variance * share * (1.0 - share)).sqrt();
    // The tail towards one half is longer than the normal's. The arcsine of the root evens it out.
    let (angle, turn) = (share.sqrt().asin(), variance.sqrt() / 2.0);
    let [below, above] =
        [angle - turn, angle + turn].map(|angle| angle.clamp(0.0, FRAC_PI_2).sin().powi(2));
    let rounding = 2.0 / draws;
    (
        below.min(share - normal) - rounding,
        above.max(share + normal) + rounding,
    )
}

fn check_targets(summary: &Summary, targets: &[Target]) -> Result<()> {
    let sound = |target: &Target| target.stratum < summary.strata.len() && target.weight > 0;
    ensure(
        targets.iter().all(sound),
        "a target needs a known stratum and a positive weight",
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::kernels::{Kernels, seeded};
    use crate::select::Entries;

    fn entries() -> impl Strategy<Value = Vec<(f64, u64)>> {
        let tied = prop::sample::select(vec![f64::NEG_INFINITY, -0.0, 0.0, 0.5, f64::INFINITY]);
        let weight = prop_oneof![Just(1), 0..4u64, Just(u64::MAX >> 1)];
        prop::collection::vec((prop_oneof![tied, -1.0..1.0], weight), 1..200)
    }

    /// Summarises the entries in two parts, of which one is sent as bytes.
    fn pass(entries: &[(f64, u64)], plan: &Plan, strata: Option<&[u32]>) -> Summary {
        let (front, back) = entries.split_at(entries.len() / 3);
        let [mut whole, part] = [front, back].map(|part| {
            let (conformities, weights): (Vec<_>, Vec<_>) = part.iter().copied().unzip();
            let mut summary = Summary::new(plan, 1, 1).unwrap();
            let strata = strata.map(|strata| &strata[..part.len()]);
            let weights = weights
                .iter()
                .any(|&weight| weight != 1)
                .then_some(&weights[..]);
            summary.add(
                Entries {
                    conformities: &conformities,
                    strata,
                    weights,
                },
                Kernels::best(),
            );
            summary.count_rows(part.len(), None);
            summary
        });
        whole
            .merge(&Summary::from_bytes(&part.to_bytes()).unwrap(), None)
            .unwrap();
        whole
    }

    fn by_sorting(entries: &[(f64, u64)], target: u128) -> f64 {
        let (mut sorted, mut running) = (entries.to_vec(), 0);
        sorted.sort_by(|a, b| b.0.total_cmp(&a.0));
        let reaching = sorted.into_iter().find(|&(_, weight)| {
            running += u128::from(weight);
            running >= target
        });
        reaching.map_or(f64::NEG_INFINITY, |entry| entry.0)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_first_plan_leads_to_what_sorting_gives(
            mut entries in entries(),
            sample in entries(),
            shares in prop::collection::vec(0..=101u128, 1..4),
            (room, bits) in (0..9usize, 1..9u32),
            (is_bracketed, is_stratified, is_weighted) in any::<(bool, bool, bool)>(),
        ) {
            entries.iter_mut().filter(|_| !is_weighted).for_each(|entry| entry.1 = 1);
            let targets = |summary: &Summary| {
                let total = summary.strata[0].counts.weight;
                Vec::from_iter(shares.iter().map(|share| Target { stratum: 0, weight: total * share / 100 + 1 }))
            };
            let mut plan = Plan::first(Memory::Stream, 1);
            if is_bracketed {
                // The sample is of other data, so its bracket often misses.
                let mut sample = pass(&sample, &Plan::first(Memory::Everything, 1), None);
                plan = sample.bracket(&targets(&sample)).unwrap();
            }
            let strata = is_stratified.then_some(&[0; 200][..]);
            let mut summary = pass(&entries, &plan.cramped(room, bits), strata);
            let targets = targets(&summary);
            let mut search = Search::new(&summary, targets.clone()).unwrap();
            while let Some(plan) = search.advance(&mut summary).unwrap() {
                summary = pass(&entries, &plan.cramped(room, bits), strata);
            }
            let expected = targets.iter().map(|target| by_sorting(&entries, target.weight));
            prop_assert_eq!(search.answers(), Some(expected.collect()));
        }
    }

    #[test]
    fn anticipating_saves_a_pass_unless_the_rows_are_in_order() {
        let shuffled = Vec::from_iter((0..20_000).map(|row| (f64::from(row * 7919 % 20_000), 1)));
        let sorted = Vec::from_iter((0..20_000).map(|row| (f64::from(row), 1)));
        let weighted = Vec::from_iter(
            shuffled
                .iter()
                .map(|&(conformity, _)| (conformity, conformity as u64 % 3)),
        );
        let plan = Plan::first(Memory::Stream, 1).cramped(3000, 2);
        for (entries, saves) in [(shuffled, true), (weighted, true), (sorted, false)] {
            let mut chunks = entries.chunks(2000).map(|chunk| pass(chunk, &plan, None));
            let mut total = chunks.next().unwrap();
            total
                .anticipate(&[Target {
                    stratum: 0,
                    weight: 1400,
                }])
                .unwrap();
            chunks.for_each(|chunk| total.merge(&chunk, None).unwrap());
            let mut search = Search::new(
                &total,
                vec![Target {
                    stratum: 0,
                    weight: 14_000,
                }],
            )
            .unwrap();
            let next = search.advance(&mut total).unwrap();
            assert_eq!(next.is_none(), saves);
            if let Some(plan) = next {
                search.advance(&mut pass(&entries, &plan, None)).unwrap();
            }
            assert_eq!(search.answers(), Some(vec![by_sorting(&entries, 14_000)]));
        }
    }

    #[test]
    fn the_brackets_of_thousands_of_small_samples_seldom_miss() {
        for (share, draws) in [
            (0.9f64, 100),
            (0.9, 160),
            (0.5, 100),
            (0.99, 1000),
            (0.2, 30),
        ] {
            let (least, most) = likely_shares(share, draws.into(), 10_000);
            let (mut chance, mut misses) = (f64::from(draws) * (1.0 - share).ln(), 0.0);
            for count in 0..=draws {
                let ends = [least, most].map(|end| (end * f64::from(draws)).ceil() as i32);
                if count < ends[0] || (most < 1.0 && count >= ends[1]) {
                    misses += chance.exp();
                }
                chance +=
                    (f64::from(draws - count) / f64::from(count + 1) * share / (1.0 - share)).ln();
            }
            assert!(10_000.0 * misses < 0.02, "{share} of {draws}: {misses}");
        }
    }

    #[test]
    fn a_stream_that_changes_one_value_is_noticed() {
        let mut entries = Vec::from_iter((0..50).map(|step| (f64::from(step), 1)));
        let mut first = pass(
            &entries,
            &Plan::first(Memory::Stream, 1).cramped(0, 1),
            None,
        );
        let mut search = Search::new(
            &first,
            vec![Target {
                stratum: 0,
                weight: 9,
            }],
        )
        .unwrap();
        let plan = search.advance(&mut first).unwrap().unwrap();
        entries[3].0 = 3.5;
        let outcome = search.advance(&mut pass(&entries, &plan, None));
        assert_eq!(outcome, Err(Problem::Changed.into()));
    }
}
