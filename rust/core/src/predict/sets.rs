//! Prediction sets.

use std::ops::Range;

use super::listed::ListedSets;
use super::marker::Marker;
use super::parts::{fill, take_front};
use super::shortcuts::Shortcuts;
use crate::error::{Result, ensure};
use crate::input::{AnyBatch, Batch, with_batch};
use crate::kernels::{Ahead, Kernels, Real, room};
use crate::read::{
    Block, Candidates, Checks, Listed, RaggedSets, Reader, Scoring, SumCheck, Visitor,
};
use crate::runtime::{Runtime, shortcut_rows, split};

/// The smallest conformity that a set admits.
#[derive(Clone, Copy)]
pub enum MinConformities<'a> {
    /// One threshold for each group.
    PerGroup(&'a [f64]),
    /// One threshold for each group and class.
    PerClass(&'a [f64]),
}

impl MinConformities<'_> {
    fn check<T: Real>(self, batch: &Batch<T>) -> Result<()> {
        let complete = match self {
            Self::PerGroup(min_conformities) => min_conformities.len() == batch.n_groups(),
            Self::PerClass(min_conformities) => {
                min_conformities.len() == batch.n_groups().saturating_mul(batch.n_classes())
            }
        };
        ensure(
            complete,
            "the thresholds do not match the groups and classes",
        )
    }
}

/// Writes 1 to `sets`, which is row-major, for each label that reaches its threshold, and 0 for the
/// rest.
///
/// Sets stay within the batch's candidates. Unless `allow_empty`, an empty one gets its best label.
pub fn predict(
    batch: &AnyBatch,
    scoring: Scoring,
    min_conformities: MinConformities,
    allow_empty: bool,
    sets: &mut [u8],
    runtime: &Runtime,
) -> Result<()> {
    with_batch!(batch, |batch| {
        min_conformities.check(batch)?;
        let kernels = runtime.kernels;
        let new_predictor =
            || Predictor::new(batch, scoring, min_conformities, allow_empty, kernels);
        fill(batch, sets, runtime, new_predictor, Predictor::mark)
    })
}

/// The same sets as lists of labels, in memory that follows their sizes, in consecutive parts.
pub fn predict_ragged(
    batch: &AnyBatch,
    scoring: Scoring,
    min_conformities: MinConformities,
    allow_empty: bool,
    runtime: &Runtime,
) -> Result<Vec<RaggedSets>> {
    with_batch!(batch, |batch| {
        batch.check_shapes()?;
        min_conformities.check(batch)?;
        let (kernels, width) = (runtime.kernels, batch.n_classes());
        let new_state = || {
            (
                Predictor::new(batch, scoring, min_conformities, allow_empty, kernels),
                Vec::new(),
                Candidates::default(),
            )
        };
        let tasks = runtime.row_tasks(batch.n_rows(), batch.row_cost());
        runtime.map(tasks, new_state, |(predictor, mask, members), rows| {
            let mut part = RaggedSets::default();
            if batch.top_k.is_some() {
                predictor.read(rows, Output::Lists(&mut part))?;
                return Ok(part);
            }
            for rows in split(rows, shortcut_rows(width)) {
                let mask = room(mask, rows.len() * width);
                predictor.mark(rows, mask)?;
                members.load_mask(mask, width, kernels, Ahead::default());
                part.push_block(members, width, kernels);
            }
            Ok(part)
        })
    })
}

/// One thread's state.
struct Predictor<'a, 'data, T> {
    width: usize,
    shortcuts: Option<Shortcuts<'a, 'data, T>>,
    reader: Reader<'a, 'data, T>,
    marker: Marker<'a>,
    listed: ListedSets<'a>,
}

impl<'a, 'data, T: Real> Predictor<'a, 'data, T> {
    fn new(
        batch: &'a Batch<'data, T>,
        scoring: Scoring,
        min_conformities: MinConformities<'a>,
        allow_empty: bool,
        kernels: Kernels,
    ) -> Self {
        Self {
            width: batch.n_classes(),
            shortcuts: Shortcuts::new(batch, scoring, min_conformities, allow_empty, kernels),
            reader: Reader::new(batch, scoring, kernels),
            marker: Marker::new(
                scoring,
                SumCheck::new(batch, scoring, kernels),
                min_conformities,
                allow_empty,
                kernels,
            ),
            listed: ListedSets::new(min_conformities, allow_empty),
        }
    }

    /// Writes the sets of `rows` as a mask.
    fn mark(&mut self, rows: Range<usize>, sets: &mut [u8]) -> Result<()> {
        let Self {
            width,
            shortcuts: Some(shortcuts),
            reader,
            marker,
            listed,
        } = self
        else {
            return self.read(rows, Output::Mask(sets));
        };
        let (width, step) = (*width, shortcut_rows(*width));
        let mut read = |rows, sets: &mut [u8]| {
            reader.read(
                rows,
                &mut Writer {
                    marker,
                    listed,
                    out: Output::Mask(sets),
                },
            )
        };
        for (rows, sets) in split(rows, step).zip(sets.chunks_mut(step * width)) {
            if shortcuts.mark(rows.clone(), sets).is_none() {
                read(rows, sets)?;
                continue;
            }
            for &index in &shortcuts.unclear {
                let row = rows.start + index;
                read(row..row + 1, &mut sets[index * width..][..width])?;
            }
        }
        Ok(())
    }

    /// The general path.
    fn read(&mut self, rows: Range<usize>, out: Output) -> Result<()> {
        let Self {
            reader,
            marker,
            listed,
            ..
        } = self;
        reader.read(
            rows,
            &mut Writer {
                marker,
                listed,
                out,
            },
        )
    }
}

enum Output<'a> {
    Mask(&'a mut [u8]),
    /// For rows that list their top classes.
    Lists(&'a mut RaggedSets),
}

struct Writer<'a, 'min_conformities, 'out> {
    marker: &'a mut Marker<'min_conformities>,
    listed: &'a mut ListedSets<'min_conformities>,
    out: Output<'out>,
}

impl Visitor for Writer<'_, '_, '_> {
    fn checks(&self) -> Checks {
        self.marker.checks()
    }

    fn visit<T: Real>(&mut self, block: Block<T>) -> Result<()> {
        let Output::Mask(out) = &mut self.out else {
            unreachable!("whole rows are marked first, and then listed");
        };
        let sets = take_front(out, block.values.len());
        self.marker.mark(block, sets)
    }

    fn visit_listed(&mut self, block: Listed) -> Result<()> {
        self.listed.for_each(&block, |labels| match &mut self.out {
            Output::Lists(sets) => sets.push(labels),
            Output::Mask(out) => {
                let set = take_front(out, block.width);
                set.fill(0);
                labels.iter().for_each(|&label| set[label as usize] = 1);
            }
        });
        Ok(())
    }
}
