//! Where a tensor's elements lie, and the order in which a kernel visits them.

mod access;
mod error;
mod nested;
mod operand;
mod overlap;
mod parameter;
mod strided;
mod subset;
mod walk;

pub(crate) use access::{Access, Vectors, WIDEST_ACCESS};
pub use error::LayoutError;
pub(crate) use nested::Nested;
pub(crate) use operand::broadcast;
pub use operand::{Operand, Place, Shape, broadcast_shape, broadcasts_to};
pub use overlap::{check_disjoint, check_writable};
pub use parameter::Strided;
pub use strided::Layout;
pub use subset::check_within;
pub(crate) use walk::{Constants, Index, Walk};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 8;
/// The most operands of one kernel, results included. They must fit CUDA's 4 KiB of parameters.
pub const MAX_OPERANDS: usize = 32;

/// The axes as bits. Each must be below `rank`, and appear once.
pub fn axis_set(axes: &[usize], rank: usize) -> Result<u8, LayoutError> {
    axes.iter().try_fold(0u8, |set, &axis| match axis {
        _ if axis >= rank => Err(LayoutError::NoSuchAxis { axis, rank }),
        _ if set >> axis & 1 == 1 => Err(LayoutError::RepeatedAxis { axis }),
        _ => Ok(set | 1 << axis),
    })
}
