//! Exact conformal calibration on candidate sets.
//!
//! Data flows one way, and each module imports only from those before it:
//!
//! | Module | Its job |
//! |---|---|
//! | `error`, `kernels`, `runtime` | What all stages use: errors, SIMD loops and threads |
//! | `input` | The caller's arrays, borrowed |
//! | `score` | The formulas |
//! | `read` | Checked blocks of probabilities |
//! | `select` | Exact quantiles of a stream of values |
//! | `reduce` | Rules: from rows to that stream |
//! | `predict` | From cuts to sets and p-values |
//! | `measure` | Counts over sets |
//!
//! Everything after the score works on *fits*, which are larger where a label fits better: the
//! probability itself for the `1 - p` score, so that tiny probabilities stay apart.

mod error;
mod input;
mod kernels;
mod measure;
mod predict;
mod read;
mod reduce;
mod runtime;
mod score;
mod select;

pub use error::{Error, Part, Problem, Result};
pub use input::{
    Batch, Draws, Groups, Ids, Matrix, Sets, TopK, Weights, code_integers, code_keys,
    smallest_keys, text_id, text_ids,
};
pub use kernels::{Half, Kernels, Real};
pub use measure::{
    CLASS_COUNTS, Evidence, Labels, Ledger, ROW_COUNTS, WHOLE_SHARE, count_sets, sizes,
};
pub use predict::{Cuts, p_values, predict, predict_ragged};
pub use read::{ROW_WEIGHT, RaggedSets, Scoring, canonical, sort_distinct, to_ragged};
pub use reduce::{
    CutSums, DebiasedSums, MaxWeight, Rule, RuleOptions, candidate_fits, debiased_sums, sample,
    scan,
};
pub use runtime::Runtime;
pub use score::Score;
pub use select::{Counts, Memory, Plan, Search, Squares, Summary, Target};

/// The most classes a batch may have. It keeps cell positions in 32 bits and sums in 128.
pub const MAX_CLASSES: usize = 1 << 20;
