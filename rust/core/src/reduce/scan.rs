//! One pass over a batch: read, score, reduce, and add to a summary.

use std::ops::Range;

use super::fits::Scorer;
use super::mask_shortcut::MaskShortcut;
use super::rule::{Reducer, Rule};
use crate::error::{Problem, Result, ensure};
use crate::input::{Batch, mix};
use crate::kernels::Real;
use crate::read::{Reader, Scoring};
use crate::runtime::{Runtime, block_rows, split};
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
    summarise(
        batch,
        scoring,
        rule,
        plan,
        runtime,
        tasks.map(|rows| [rows]),
    )
}

/// Summarises about `n^(2/3)` rows from all over `batch`, for [`Summary::bracket`].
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
    let stride = RUN * ((n_rows as f64).cbrt() as usize).max(1);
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
    let tasks = split(0..n_runs, 512).map(move |runs| runs.map(fetched_run));
    summarise(batch, scoring, rule, plan, runtime, tasks)
}

fn summarise<T: Real, Task: IntoIterator<Item = Range<usize>>>(
    batch: &Batch<T>,
    scoring: Scoring,
    rule: &Rule,
    plan: &Plan,
    runtime: &Runtime,
    tasks: impl ExactSizeIterator<Item = Task> + Send,
) -> Result<Summary> {
    batch.check_shapes()?;
    let strata_per_group = rule.strata_per_group(batch.n_classes());
    let empty = Summary::new(plan, batch.n_groups(), strata_per_group)?;
    let kernels = runtime.kernels;
    ensure(batch.candidates.is_some(), "candidates are needed")?;
    ensure(
        batch.sample_weight.is_some() == rule.max_weight().is_some(),
        "`sample_weight` and `max_weight` go together; give both or neither",
    )?;
    ensure(
        batch.top_k.is_none() || !matches!(rule, Rule::PerRow(_)),
        "labels outside the top k have an infinite score, which cannot be averaged; use `rule=max`",
    )?;
    let new_state = || {
        let reducer = Reducer::new(rule, batch, kernels, empty.clone());
        (
            MaskShortcut::new(batch, scoring, rule, plan, kernels),
            Reader::new(batch, scoring, kernels),
            Scorer::new(scoring, kernels, reducer),
        )
    };
    let states = runtime.run(tasks, new_state, |(shortcut, reader, scorer), task| {
        task.into_iter().try_for_each(|rows| {
            let Some(shortcut) = shortcut else {
                return reader.read(rows, scorer);
            };
            let mut blocks = split(rows, block_rows(batch.n_classes()));
            match blocks.find(|rows| !shortcut.add(rows.clone(), &mut scorer.receiver.summary)) {
                // The general path says what is wrong.
                Some(bad) => reader.read(bad, scorer).and(Err(Problem::Changed.into())),
                None => Ok(()),
            }
        })
    })?;
    let mut summaries = states
        .into_iter()
        .map(|(.., scorer)| scorer.receiver.summary);
    let mut total = summaries.next().unwrap_or(empty);
    summaries.try_for_each(|summary| total.merge(&summary, None))?;
    Ok(total)
}
