//! Prediction sets and p-values for new rows.

mod listed;
mod p_values;
mod parts;
mod sets;

pub use p_values::p_values;
pub use sets::{Cuts, predict, predict_ragged};
