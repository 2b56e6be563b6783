//! Exact conformal calibration on candidate sets.
//!
//! Data flows one way: read → score → reduce per row → select → predict. Everything after the
//! score works on *fits*, which are larger where a label fits better: the probability itself for
//! the `1 - p` score, so that tiny probabilities stay apart.

mod batch;
mod candidates;
mod check;
mod debiased;
mod draws;
mod error;
mod grid;
mod kernels;
mod matrix;
mod predict;
mod read;
mod real;
mod rule;
mod runtime;
mod scan;
mod score;
mod screen;
mod select;
mod sets;
mod weights;

pub use batch::{Batch, Groups};
pub use debiased::{CutSums, DebiasedSums, debiased_sums};
pub use draws::{Draws, text_id};
pub use error::{Error, Problem, Result};
pub use kernels::Kernels;
pub use matrix::Matrix;
pub use predict::{Cuts, p_values, predict};
pub use read::Scoring;
pub use real::Real;
pub use rule::Rule;
pub use runtime::Runtime;
pub use scan::{sample, scan};
pub use score::Score;
pub use select::{Counts, Memory, Plan, Search, Summary, Target};
pub use sets::{Overlap, Sets, canonical, sort_distinct};
pub use weights::{ROW_WEIGHT, Weights};

/// The most classes a batch may have. It keeps cell positions in 32 bits and sums in 128.
pub const MAX_CLASSES: usize = 1 << 20;
