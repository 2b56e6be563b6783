//! One pass over a batch: read, score, reduce, and add to a summary.

use std::ops::Range;

use super::extremes::{Exactly, Extremes};
use super::fits::Scorer;
use super::mask_shortcut::MaskShortcut;
use super::rule::{Reducer, Rule};
use super::strip_shortcut::StripShortcut;
use crate::error::{Problem, Result, ensure};
use crate::input::{Batch, mix};
use crate::kernels::{Kernels, Real};
use crate::read::{Reader, Scoring};
use crate::runtime::{Runtime, block_rows, shortcut_rows, split};
use crate::select::{Plan, Summary};

/// A sample takes runs of this many rows, which share cache lines.
const RUN: usize = 8;

/// Summarises every row of `batch` as `plan` asks.
pub fn scan<T: Real>(
    batch: &Batch<T>,
    scoring: Scoring,
    rule: &Rule,
    plan: &Plan,
    runtime: &Runtime,
) -> Result<Summary> {
    let tasks = runtime.row_tasks(batch.n_rows(), batch.row_cost());
    let pass = Pass {
        batch,
        scoring,
        rule,
        plan,
        sampling: false,
    };
    pass.run(tasks.map(|rows| [rows]), runtime)
}

/// Summarises about `n^(2/3)` of each group's `n` rows, for [`Summary::bracket`].
///
/// That size balances the cost of the sample against that of the values its bracket lets through.
pub fn sample<T: Real>(
    batch: &Batch<T>,
    scoring: Scoring,
    rule: &Rule,
    plan: &Plan,
    runtime: &Runtime,
) -> Result<Summary> {
    let n_rows = batch.n_rows();
    // Estimates make the rows of a sample cheap, and exact softmaxes those of a bracket dear.
    let gain = if scoring.can_estimate() && batch.has_many_classes() {
        16
    } else {
        1
    };
    let rows_per_group = n_rows / batch.n_groups().max(1) / gain;
    let stride = RUN * ((rows_per_group as f64).cbrt() as usize).max(1);
    // A run's place in its stride is scattered, so that periodic data cannot fool the sample.
    let run = move |index: usize| {
        let start = index * stride + mix(index as u64) as usize % (stride - RUN + 1);
        start..start + RUN
    };
    let n_runs = n_rows / stride;
    let fetched_run = move |index: usize| {
        batch.prefetch(run((index + 2).min(n_runs - 1)));
        run(index)
    };
    let task_runs = runtime.task_rows(n_runs, RUN * batch.row_cost()).min(512);
    let tasks = split(0..n_runs, task_runs).map(move |runs| runs.map(fetched_run));
    Pass {
        batch,
        scoring,
        rule,
        plan,
        sampling: true,
    }
    .run(tasks, runtime)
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

impl<'a, 'data, T: Real> Pass<'a, 'data, T> {
    fn run<Task: IntoIterator<Item = Range<usize>>>(
        &self,
        tasks: impl ExactSizeIterator<Item = Task> + Send,
        runtime: &Runtime,
    ) -> Result<Summary> {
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
        let states = runtime.run(tasks, new_state, |(shortcut, reader, scorer), task| {
            let step = match shortcut {
                Shortcut::None => usize::MAX,
                Shortcut::Mask(_) => block_rows(batch.n_classes()),
                _ => shortcut_rows(batch.n_classes()),
            };
            for rows in task.into_iter().flat_map(|rows| split(rows, step)) {
                let reducer = &mut scorer.receiver;
                let added = match shortcut {
                    Shortcut::None => false,
                    Shortcut::Mask(mask) => mask.add(rows.clone(), &mut reducer.summary),
                    Shortcut::Extremes(extremes) => extremes.add(rows.clone(), reducer)?,
                    Shortcut::Strips(strips) => {
                        strips.add(rows.clone(), &mut reducer.summary).is_some()
                    }
                };
                if !added {
                    // The general path says what is wrong, if anything is.
                    reader.read(rows, scorer)?;
                    if matches!(shortcut, Shortcut::Mask(_)) {
                        return Err(Problem::Changed.into());
                    }
                }
            }
            Ok(())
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
