//! Where a tensor's elements lie, and the order in which a kernel visits them.

mod access;
mod axes;
mod error;
mod nested;
mod operand;
mod overlap;
mod parameter;
mod reshape;
mod strided;
mod subset;
mod table;
mod walk;

pub(crate) use access::{Access, Vectors, WIDEST_ACCESS};
pub use axes::{Axes, Axis, AxisList};
pub use error::LayoutError;
pub(crate) use nested::Nested;
pub use operand::{Operand, Place, Shape, broadcast, broadcast_shape, broadcasts_to};
pub use overlap::{check_disjoint, check_writable, meeting_pairs, spans_meet};
pub use parameter::Strided;
pub use strided::Layout;
pub use subset::check_within;
pub use table::Table;
pub(crate) use walk::{Constants, Index, Walk};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 8;
/// The most operands of one kernel, results included. They must fit CUDA's 4 KiB of parameters.
pub const MAX_OPERANDS: usize = 32;
