//! Plain functions from a module to another, or to facts about it. None can fail.

mod facts;
mod inlining;
mod widen;

pub use facts::{copied_parameter, sees_nan_bits, total_functions};
pub use inlining::inlined;
pub use widen::widen;
