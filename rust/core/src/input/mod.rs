//! The caller's arrays, borrowed as they lie in memory.

mod batch;
mod draws;
mod groups;
mod ids;
mod matrix;
mod sets;
mod weights;

pub(crate) use batch::agree;
pub use batch::{Batch, TopK};
pub use draws::Draws;
pub use groups::{Groups, code_integers, code_keys};
pub(crate) use ids::mix;
pub use ids::{Ids, smallest_keys, text_id, text_ids};
pub use matrix::Matrix;
pub use sets::Sets;
pub use weights::Weights;
pub(crate) use weights::as_count;
