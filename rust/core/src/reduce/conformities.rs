//! The conformities of a block's candidates.

use std::ops::Range;

use crate::error::{Problem, Result};
use crate::kernels::{Ahead, Buffers, Kernels, LANES, Real, room};
use crate::read::{Block, Candidates, Checks, Listed, Scoring, Visitor};
use crate::score::Score;

/// The conformities of a block's candidates.
pub(super) struct Scored<'a, T> {
    pub rows: Range<usize>,
    pub width: usize,
    pub candidates: &'a Candidates,
    /// One per candidate, and then a vector's worth of spare places.
    pub conformities: &'a [T],
    pub groups: Option<&'a [u32]>,
    pub ahead: Ahead,
}

impl<T> Scored<'_, T> {
    /// The conformities without the spare places.
    pub fn candidate_conformities(&self) -> &[T] {
        &self.conformities[..self.candidates.cells().len()]
    }
}

/// What takes the conformities of each block.
pub(super) trait Receiver {
    /// Whether it needs the conformity of each row's worst candidate alone.
    fn worst_only(&self) -> bool;

    fn receive<T: Real>(&mut self, block: &Scored<T>) -> Result<()>;
}

/// Scores the candidates of each block that it visits.
pub(super) struct Scorer<R> {
    scoring: Scoring,
    kernels: Kernels,
    conformities: Buffers,
    pub receiver: R,
}

impl<R> Scorer<R> {
    pub fn new(scoring: Scoring, kernels: Kernels, receiver: R) -> Self {
        let conformities = Buffers::default();
        Self {
            scoring,
            kernels,
            conformities,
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
            let conformities = room(T::buffer(&mut self.conformities), cells.len() + LANES);
            gather(values, cells, conformities);
            let read = &mut conformities[..cells.len()];
            if !block.checked {
                self.scoring.domain().check(read, kernels, |index| {
                    let cell = cells[index] as usize;
                    (rows.start + cell / width, cell % width)
                })?;
            }
            if score == Score::Precomputed {
                read.iter_mut()
                    .for_each(|conformity| *conformity = -*conformity);
            }
            return self.receiver.receive(&Scored {
                rows,
                width,
                candidates,
                conformities,
                groups,
                ahead,
            });
        }
        let conformities = room(f64::buffer(&mut self.conformities), cells.len() + LANES);
        for (index, (span, row)) in candidates.spans().zip(values.chunks(width)).enumerate() {
            let u = block.draws.at(rows.start + index);
            for at in span {
                conformities[at] =
                    score.fit_in(row, cells[at] as usize - index * width, u, kernels);
            }
        }
        self.receiver.receive(&Scored {
            rows,
            width,
            candidates,
            conformities,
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
        let conformities = room(
            f64::buffer(&mut self.conformities),
            candidates.cells().len() + LANES,
        );
        for (index, (span, (classes, listed))) in
            candidates.spans().zip(listing.certain_rows()).enumerate()
        {
            let (cells, conformities) =
                (&candidates.cells()[span.clone()], &mut conformities[span]);
            let first = (index * width) as u32;
            if let [cell] = *cells {
                let at = classes.iter().position(|&class| first + class == cell);
                conformities[0] = at.map_or(f64::NEG_INFINITY, |at| listed[at]);
                continue;
            }
            conformities.fill(f64::NEG_INFINITY);
            for (&class, &conformity) in classes.iter().zip(listed) {
                if let Ok(at) = cells.binary_search(&(first + class)) {
                    conformities[at] = conformity;
                }
            }
        }
        let ahead = Ahead::default();
        self.receiver.receive(&Scored {
            rows,
            width,
            candidates,
            conformities,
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

impl Receiver for Vec<f64> {
    fn worst_only(&self) -> bool {
        false
    }

    fn receive<T: Real>(&mut self, block: &Scored<T>) -> Result<()> {
        // Adding zero turns -0 into 0, as selection does.
        self.extend(
            block
                .candidate_conformities()
                .iter()
                .map(|&conformity| conformity.into() + 0.0),
        );
        Ok(())
    }
}
