//! One pass over a batch: read, score, reduce, and add to a summary.

use std::ops::Range;

use crate::batch::Batch;
use crate::draws::mix;
use crate::error::{Problem, Result, ensure};
use crate::kernels::{Kernels, LANES};
use crate::read::{Block, Checks, Reader, Scoring, Visitor, block_rows};
use crate::real::{Buffers, Real, room};
use crate::rule::{Reducer, Rule, Scored};
use crate::runtime::{Runtime, split};
use crate::score::Score;
use crate::screen::Screen;
use crate::select::{Plan, Summary};
use crate::weights::Weights;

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
    let tasks = runtime.row_tasks(batch.n_rows(), batch.n_classes());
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
    let new_state = || {
        let scanner = Scanner {
            scoring,
            rule,
            weights: &batch.weights,
            kernels,
            fits: Buffers::default(),
            reducer: Reducer::default(),
            summary: empty.clone(),
        };
        let screen = Screen::new(batch, scoring, rule, plan, kernels);
        (screen, Reader::new(batch, scoring, kernels), scanner)
    };
    ensure(batch.candidates.is_some(), "candidates are needed")?;
    let states = runtime.run(tasks, new_state, |(screen, reader, scanner), task| {
        task.into_iter().try_for_each(|rows| {
            let Some(screen) = screen else {
                return reader.read(rows, scanner);
            };
            let mut blocks = split(rows, block_rows(batch.n_classes()));
            match blocks.find(|rows| !screen.add(rows.clone(), &mut scanner.summary)) {
                // The general path says what is wrong.
                Some(bad) => reader.read(bad, scanner).and(Err(Problem::Changed.into())),
                None => Ok(()),
            }
        })
    })?;
    let mut summaries = states.into_iter().map(|(.., scanner)| scanner.summary);
    let mut total = summaries.next().unwrap_or(empty);
    summaries.try_for_each(|summary| total.merge(&summary, None))?;
    Ok(total)
}

struct Scanner<'a, 'data> {
    scoring: Scoring,
    rule: &'a Rule,
    weights: &'a Weights<'data>,
    kernels: Kernels,
    fits: Buffers,
    reducer: Reducer,
    summary: Summary,
}

impl Visitor for Scanner<'_, '_> {
    fn checks(&self) -> Checks {
        Checks::Candidates
    }

    fn visit<T: Real>(&mut self, block: Block<T>) -> Result<()> {
        let Block {
            rows,
            width,
            values,
            groups,
            ahead,
            ..
        } = block;
        let (score, kernels) = (self.scoring.score, self.kernels);
        let candidates = block.candidates.ok_or(Problem::NoCandidate)?;
        if *self.rule == Rule::Max && !score.is_cellwise() {
            candidates.keep_lowest_ranked(values);
        }
        let cells = candidates.cells();
        macro_rules! reduce {
            ($fits:expr) => {{
                let scored = Scored {
                    fits: $fits,
                    rows,
                    width,
                    candidates,
                    groups,
                    ahead,
                };
                (self.reducer).reduce(self.rule, self.weights, &scored, kernels, &mut self.summary)
            }};
        }
        if score.is_cellwise() {
            let fits = room(T::buffer(&mut self.fits), cells.len() + LANES);
            gather(values, cells, fits);
            let read = &mut fits[..cells.len()];
            if !block.checked {
                self.scoring.domain().check(read, kernels, |index| {
                    let cell = cells[index] as usize;
                    (rows.start + cell / width, cell % width)
                })?;
            }
            if score == Score::Precomputed {
                read.iter_mut().for_each(|fit| *fit = -*fit);
            }
            return reduce!(&*fits);
        }
        let fits = room(f64::buffer(&mut self.fits), cells.len() + LANES);
        for (index, (span, row)) in candidates.spans().zip(values.chunks(width)).enumerate() {
            let u = block.draws.at(rows.start + index);
            for at in span {
                fits[at] = score.fit(row, cells[at] as usize - index * width, u, kernels);
            }
        }
        reduce!(&*fits)
    }
}

/// Inlined into its large caller, this loop runs out of registers.
#[inline(never)]
fn gather<T: Copy>(values: &[T], cells: &[u32], out: &mut [T]) {
    let ((runs, rest), (outs, last)) = (cells.as_chunks::<4>(), out[..cells.len()].as_chunks_mut());
    for (out, run) in outs.iter_mut().zip(runs) {
        *out = run.map(|cell| values[cell as usize]);
    }
    for (out, &cell) in last.iter_mut().zip(rest) {
        *out = values[cell as usize];
    }
}
