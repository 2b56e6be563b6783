//! The fits of a block's candidates.

use crate::error::{Problem, Result, ensure};
use crate::input::Batch;
use crate::kernels::{Ahead, Buffers, Kernels, LANES, Real, room};
use crate::read::{Block, Candidates, Checks, Listed, Reader, Scoring, Visitor};
use crate::runtime::Runtime;
use crate::score::Score;

use super::rule::Scored;

/// What takes the fits of each block.
pub(super) trait Receiver {
    /// Whether it needs the fit of each row's worst candidate alone.
    fn worst_only(&self) -> bool;

    fn receive<T: Real>(&mut self, block: &Scored<T>) -> Result<()>;
}

/// Scores the candidates of each block that it visits.
pub(super) struct Scorer<R> {
    scoring: Scoring,
    kernels: Kernels,
    fits: Buffers,
    pub receiver: R,
}

impl<R> Scorer<R> {
    pub fn new(scoring: Scoring, kernels: Kernels, receiver: R) -> Self {
        let fits = Buffers::default();
        Self {
            scoring,
            kernels,
            fits,
            receiver,
        }
    }
}

impl<R: Receiver> Visitor for Scorer<R> {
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
        let candidates: &mut Candidates = block.candidates.ok_or(Problem::NoCandidate)?;
        if self.receiver.worst_only() && !score.is_cellwise() {
            candidates.keep_lowest_ranked(values);
        }
        let cells = candidates.cells();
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
            return self.receiver.receive(&Scored {
                rows,
                width,
                candidates,
                fits,
                groups,
                ahead,
            });
        }
        let fits = room(f64::buffer(&mut self.fits), cells.len() + LANES);
        for (index, (span, row)) in candidates.spans().zip(values.chunks(width)).enumerate() {
            let u = block.draws.at(rows.start + index);
            for at in span {
                fits[at] = score.fit_in(row, cells[at] as usize - index * width, u, kernels);
            }
        }
        self.receiver.receive(&Scored {
            rows,
            width,
            candidates,
            fits,
            groups,
            ahead,
        })
    }

    fn visit_listed(&mut self, block: Listed) -> Result<()> {
        let Listed {
            rows,
            width,
            listing,
            groups,
            ..
        } = block;
        let candidates = block.candidates.ok_or(Problem::NoCandidate)?;
        let fits = room(
            f64::buffer(&mut self.fits),
            candidates.cells().len() + LANES,
        );
        for (index, (span, (classes, listed))) in
            candidates.spans().zip(listing.certain_rows()).enumerate()
        {
            let (cells, fits) = (&candidates.cells()[span.clone()], &mut fits[span]);
            let first = (index * width) as u32;
            if let [cell] = *cells {
                let at = classes.iter().position(|&class| first + class == cell);
                fits[0] = at.map_or(f64::NEG_INFINITY, |at| listed[at]);
                continue;
            }
            fits.fill(f64::NEG_INFINITY);
            for (&class, &fit) in classes.iter().zip(listed) {
                if let Ok(at) = cells.binary_search(&(first + class)) {
                    fits[at] = fit;
                }
            }
        }
        let ahead = Ahead::default();
        self.receiver.receive(&Scored {
            rows,
            width,
            candidates,
            fits,
            groups,
            ahead,
        })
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

/// The fit of every candidate, row by row and in the order of the classes.
pub fn candidate_fits<T: Real>(
    batch: &Batch<T>,
    scoring: Scoring,
    runtime: &Runtime,
) -> Result<Vec<f64>> {
    batch.check_shapes()?;
    ensure(batch.candidates.is_some(), "candidates are needed")?;
    let kernels = runtime.kernels;
    let parts = runtime.map(
        runtime.row_tasks(batch.n_rows(), batch.row_cost()),
        || {
            (
                Reader::new(batch, scoring, kernels),
                Scorer::new(scoring, kernels, Vec::new()),
            )
        },
        |(reader, scorer), rows| {
            reader.read(rows, scorer)?;
            Ok(std::mem::take(&mut scorer.receiver))
        },
    )?;
    Ok(parts.concat())
}

impl Receiver for Vec<f64> {
    fn worst_only(&self) -> bool {
        false
    }

    fn receive<T: Real>(&mut self, block: &Scored<T>) -> Result<()> {
        // Adding zero turns -0 into 0, as selection does.
        self.extend(block.own_fits().iter().map(|&fit| fit.into() + 0.0));
        Ok(())
    }
}
