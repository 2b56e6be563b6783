//! Calibration passes: from each row's candidates to the values that a threshold rests on.

mod candidate_conformities;
mod conformities;
mod debiased;
mod extremes;
mod grid;
mod mask_shortcut;
mod rule;
mod scan;
mod shift;
mod strip_shortcut;

pub use candidate_conformities::candidate_conformities;
pub use debiased::{CutSums, DebiasedSums, debiased_sums};
pub use rule::{Rule, RuleOptions};
pub use scan::{sample, scan};
pub use shift::MaxWeight;
