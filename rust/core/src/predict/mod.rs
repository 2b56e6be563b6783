//! Prediction sets and p-values for new rows.

mod listed;
mod marker;
mod p_values;
mod parts;
mod ranked;
mod sets;
mod shortcuts;

pub use p_values::p_values;
pub use sets::{MinConformities, predict, predict_ragged};
