//! The uniform draw of each row, for randomised scores.

use super::mix;
use crate::kernels::Kernels;

/// Where a row's `u` comes from.
#[derive(Clone, Copy, Default)]
pub enum Draws<'a> {
    /// `u = 1`: no randomisation.
    #[default]
    Fixed,
    /// The user's own draws, one per row.
    Given(&'a [f64]),
    /// A function of a stream and of the row's position in the whole input.
    ByPosition {
        /// From [`Draws::stream`].
        stream: u64,
        /// The position of the batch's first row.
        first_row: u64,
    },
    /// A function of a stream and of the row's id.
    ById {
        /// From [`Draws::stream`].
        stream: u64,
        /// One id per row.
        ids: &'a [u64],
    },
}

impl Draws<'_> {
    /// The stream of a seed. Calibration and prediction never share one.
    pub fn stream(seed: u64, predicting: bool) -> u64 {
        mix(mix(seed).wrapping_add(u64::from(predicting)))
    }

    pub(crate) fn len(&self) -> Option<usize> {
        match self {
            Self::Given(draws) => Some(draws.len()),
            Self::ById { ids, .. } => Some(ids.len()),
            Self::Fixed | Self::ByPosition { .. } => None,
        }
    }

    pub(crate) fn at(&self, row: usize) -> f64 {
        let (stream, id) = match *self {
            Self::Fixed => return 1.0,
            Self::Given(draws) => return draws[row],
            Self::ByPosition { stream, first_row } => (stream, first_row.wrapping_add(row as u64)),
            Self::ById { stream, ids } => (stream, ids[row]),
        };
        uniform(stream, id)
    }

    /// Writes the draws of the rows from `first` on.
    pub(crate) fn fill(&self, first: usize, kernels: Kernels, out: &mut [f64]) {
        kernels.compile(
            #[inline(always)]
            || match *self {
                Self::Fixed => out.fill(1.0),
                Self::Given(draws) => out.copy_from_slice(&draws[first..][..out.len()]),
                Self::ByPosition { stream, first_row } => {
                    for (row, out) in out.iter_mut().enumerate() {
                        *out = uniform(stream, first_row.wrapping_add((first + row) as u64));
                    }
                }
                Self::ById { stream, ids } => {
                    out.iter_mut()
                        .zip(&ids[first..])
                        .for_each(|(out, &id)| *out = uniform(stream, id));
                }
            },
        );
    }
}

#[inline(always)]
fn uniform(stream: u64, id: u64) -> f64 {
    (mix(stream ^ mix(id)) >> 11) as f64 / (1u64 << 53) as f64
}
