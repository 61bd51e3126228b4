//! Plain functions from a module to another, or to facts about it. None can fail.

mod facts;
mod inlining;
mod prune;
mod widen;

pub use facts::{copied_parameter, is_total, sees_nan_bits, total_functions};
pub use inlining::inlined;
pub use prune::prune;
pub use widen::widen;
