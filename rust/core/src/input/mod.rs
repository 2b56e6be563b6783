//! The caller's arrays, borrowed as they lie in memory.

mod batch;
mod draws;
mod ids;
mod matrix;
mod sets;
mod weights;

pub use batch::{Batch, Groups};
pub use draws::Draws;
pub(crate) use ids::mix;
pub use ids::{Ids, smallest_keys, text_id, text_ids};
pub use matrix::Matrix;
pub use sets::Sets;
pub use weights::Weights;
