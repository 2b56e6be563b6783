//! One pass over a batch: read, score, reduce, and add to a summary.

use std::ops::Range;

use super::conformities::Scorer;
use super::extremes::{Exactly, Extremes};
use super::mask_shortcut::MaskShortcut;
use super::rule::{Reducer, Rule};
use super::strip_shortcut::StripShortcut;
use crate::error::{Problem, Result, ensure};
use crate::input::{AnyBatch, Batch, mix, with_batch};
use crate::kernels::{Kernels, Real};
use crate::read::{Reader, Scoring};
use crate::runtime::{Runtime, block_rows, shortcut_rows, split};
use crate::select::{Plan, Summary};

/// A sample takes runs of this many rows, which share cache lines.
const RUN: usize = 8;

/// Summarises every row of `batch` as `plan` asks.
pub fn scan(
    batch: &AnyBatch,
    scoring: Scoring,
    rule: &Rule,
    plan: &Plan,
    runtime: &Runtime,
) -> Result<Summary> {
    with_batch!(batch, |batch| Pass::new(batch, scoring, rule, plan, false)
        .run(runtime))
}

/// Summarises about `n^(2/3)` of each group's `n` rows, for [`Summary::bracket`].
///
/// That size balances the cost of the sample against that of the values its bracket lets through.
pub fn sample(
    batch: &AnyBatch,
    scoring: Scoring,
    rule: &Rule,
    plan: &Plan,
    runtime: &Runtime,
) -> Result<Summary> {
    with_batch!(batch, |batch| Pass::new(batch, scoring, rule, plan, true)
        .run(runtime))
}

/// The rows of a sample: a run of [`RUN`] in each stride.
#[derive(Clone, Copy)]
struct Runs {
    stride: usize,
    count: usize,
}

impl Runs {
    fn new<T: Real>(batch: &Batch<T>, scoring: Scoring) -> Self {
        // Estimates make the rows of a sample cheap, and exact softmaxes those of a bracket dear.
        let gain = match scoring.can_estimate() && batch.has_many_classes() {
            true => 16,
            false => 1,
        };
        let rows_per_group = batch.n_rows() / batch.n_groups().max(1) / gain;
        let stride = RUN * ((rows_per_group as f64).cbrt() as usize).max(1);
        let count = batch.n_rows() / stride;
        Self { stride, count }
    }

    /// A run's place in its stride is scattered, so that periodic data cannot fool the sample.
    fn rows(self, index: usize) -> Range<usize> {
        let start = index * self.stride + mix(index as u64) as usize % (self.stride - RUN + 1);
        start..start + RUN
    }
}

struct Pass<'a, 'data, T> {
    batch: &'a Batch<'data, T>,
    scoring: Scoring,
    rule: &'a Rule,
    plan: &'a Plan,
    sampling: bool,
}

/// A quicker way to the summary that the general path would give.
enum Shortcut<'a, 'data, T> {
    None,
    Mask(MaskShortcut<'a, 'data, T>),
    Extremes(Extremes<'a, 'data, T>),
    Strips(StripShortcut<'a, 'data, T>),
}

impl<T: Real> Shortcut<'_, '_, T> {
    /// Adds a block of rows, or returns false to leave them to the general path.
    fn add(&mut self, rows: Range<usize>, reducer: &mut Reducer) -> Result<bool> {
        match self {
            Self::None => Ok(false),
            Self::Mask(mask) => mask.add(rows, &mut reducer.summary),
            Self::Extremes(extremes) => extremes.add(rows, reducer),
            Self::Strips(strips) => Ok(strips.add(rows, &mut reducer.summary).is_some()),
        }
    }
}

impl<'a, 'data, T: Real> Pass<'a, 'data, T> {
    fn new(
        batch: &'a Batch<'data, T>,
        scoring: Scoring,
        rule: &'a Rule,
        plan: &'a Plan,
        sampling: bool,
    ) -> Self {
        Self {
            batch,
            scoring,
            rule,
            plan,
            sampling,
        }
    }

    fn run(&self, runtime: &Runtime) -> Result<Summary> {
        let &Self {
            batch,
            scoring,
            rule,
            plan,
            sampling,
        } = self;
        self.check()?;
        let strata_per_group = rule.strata_per_group(batch.n_classes());
        let empty = Summary::new(plan, batch.n_groups(), strata_per_group)?;
        let (kernels, exactly) = (
            runtime.kernels,
            Exactly::new(batch, scoring, plan, sampling),
        );
        let new_state = || {
            let reducer = Reducer::new(rule, batch, kernels, empty.clone());
            (
                self.shortcut(&exactly, kernels),
                Reader::new(batch, scoring, kernels),
                Scorer::new(scoring, kernels, reducer),
            )
        };
        let add = |(shortcut, reader, scorer): &mut (Shortcut<T>, Reader<T>, Scorer<Reducer>),
                   rows| {
            let step = match shortcut {
                Shortcut::None => usize::MAX,
                Shortcut::Mask(_) => block_rows(batch.n_classes()),
                _ => shortcut_rows(batch.n_classes()),
            };
            for rows in split(rows, step) {
                if !shortcut.add(rows.clone(), &mut scorer.receiver)? {
                    // The general path says what is wrong, if anything is.
                    reader.read(rows, scorer)?;
                    if matches!(shortcut, Shortcut::Mask(_)) {
                        return Err(Problem::Changed.into());
                    }
                }
            }
            Ok(())
        };
        // A task is some rows, or some runs of a sample.
        let runs = sampling.then(|| Runs::new(batch, scoring));
        let (len, step) = match runs {
            Some(runs) => (
                runs.count,
                runtime
                    .task_rows(runs.count, RUN * batch.row_cost())
                    .min(512),
            ),
            None => (
                batch.n_rows(),
                runtime.task_rows(batch.n_rows(), batch.row_cost()),
            ),
        };
        let states = runtime.run(split(0..len, step), new_state, |state, mut task| {
            let Some(runs) = runs else {
                return add(state, task);
            };
            task.try_for_each(|index| {
                batch.prefetch(runs.rows((index + 2).min(runs.count - 1)));
                add(state, runs.rows(index))
            })
        })?;
        let mut summaries = states
            .into_iter()
            .map(|(.., scorer)| scorer.receiver.finish());
        let mut total = summaries.next().unwrap_or(empty);
        summaries.try_for_each(|summary| total.merge(&summary, None))?;
        Ok(total)
    }

    fn check(&self) -> Result<()> {
        let Self { batch, rule, .. } = self;
        batch.check_shapes()?;
        ensure(batch.candidates.is_some(), "candidates are needed")?;
        ensure(
            batch.sample_weight.is_some() == rule.max_weight().is_some(),
            "`sample_weight` and `max_weight` go together; give both or neither",
        )?;
        ensure(
            batch.top_k.is_none() || !matches!(rule, Rule::PerRow(_)),
            "labels outside the top k have an infinite score, which cannot be averaged; use `rule=max`",
        )
    }

    fn shortcut(&self, exactly: &'a Exactly, kernels: Kernels) -> Shortcut<'a, 'data, T> {
        let &Self {
            batch,
            scoring,
            rule,
            plan,
            sampling,
        } = self;
        let others = || match rule {
            // A sample's runs are too short for strips.
            _ if sampling && !batch.has_many_classes() => None,
            Rule::Max(_) | Rule::Min(_) => {
                let worst = matches!(rule, Rule::Max(_));
                Extremes::new(batch, scoring, worst, exactly, kernels).map(Shortcut::Extremes)
            }
            _ => StripShortcut::new(batch, scoring, rule, plan, kernels).map(Shortcut::Strips),
        };
        let mask = MaskShortcut::new(batch, scoring, rule, plan, kernels).map(Shortcut::Mask);
        mask.or_else(others).unwrap_or(Shortcut::None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::examples::Example;
    use crate::input::{Groups, Matrix, Weights};
    use crate::score::Score;
    use crate::select::{Counts, Memory, Target};

    /// The shortcut that adds the first block of a bracketed pass.
    fn taken(batch: &Batch<f32>, scoring: Scoring, rule: &Rule) -> &'static str {
        let (runtime, all) = (Runtime::default(), Plan::first(Memory::Everything, 1));
        let mut whole = Pass::new(batch, scoring, rule, &all, false)
            .run(&runtime)
            .unwrap();
        let target = |(stratum, counts): (usize, Counts)| Target {
            stratum,
            weight: counts.weight / 10 * 9,
        };
        let targets = Vec::from_iter(whole.counts().enumerate().map(target));
        let plan = whole.bracket(&targets).unwrap();

        let exactly = Exactly::new(batch, scoring, &plan, false);
        let mut shortcut =
            Pass::new(batch, scoring, rule, &plan, false).shortcut(&exactly, runtime.kernels);
        let strata = rule.strata_per_group(batch.n_classes());
        let summary = Summary::new(&plan, batch.n_groups(), strata).unwrap();
        let mut reducer = Reducer::new(rule, batch, runtime.kernels, summary);
        let rows = 0..shortcut_rows(batch.n_classes());
        match (shortcut.add(rows, &mut reducer).unwrap(), shortcut) {
            (false, _) | (_, Shortcut::None) => "none",
            (_, Shortcut::Mask(_)) => "mask",
            (_, Shortcut::Extremes(extremes)) if extremes.has_estimated() => "estimates",
            (_, Shortcut::Extremes(_)) => "extremes",
            (_, Shortcut::Strips(_)) => "strips",
        }
    }

    #[test]
    fn each_shortcut_takes_the_ordinary_rows_that_it_is_for() {
        let (few, many) = (Example::new(10), Example::new(100));
        let (lac, aps) = (Scoring::new(Score::Lac), Scoring::new(Score::Aps));
        let logits = Scoring {
            logits: true,
            ..lac
        };
        let (max, per_class) = (&Rule::Max(None), &Rule::PerClass(vec![(9, 10)]));
        let mut voted = few.masked();
        voted.weights = Weights::dense(Matrix::new(few.mask.view()), f64::from);
        let codes = Vec::from_iter((0..few.mask.nrows() as u32).map(|row| row % 2));
        let mut grouped = few.masked();
        grouped.groups = Some(Groups {
            codes: &codes,
            count: 2,
        });

        for rule in [max, &Rule::Min(None), &Rule::All, &Rule::Weighted] {
            assert_eq!(taken(&few.masked(), lac, rule), "mask");
            assert_eq!(taken(&few.ragged(), lac, rule), "none");
        }
        assert_eq!(taken(&many.masked(), lac, max), "mask");
        assert_eq!(taken(&grouped, lac, max), "extremes");
        assert_eq!(taken(&few.ragged(), aps, max), "extremes");
        assert_eq!(taken(&few.logits(), logits, max), "estimates");
        assert_eq!(taken(&many.logits(), logits, max), "estimates");
        assert_eq!(taken(&voted, lac, &Rule::Weighted), "strips");
        assert_eq!(taken(&few.ragged(), lac, per_class), "strips");
        assert_eq!(taken(&few.masked(), aps, &Rule::All), "strips");
    }
}
