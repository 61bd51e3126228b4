//! How a kernel reaches a vector of each operand. `layout/operand.cuh` is the kernel's side.

use super::{Index, Operand, Table, Walk};
use crate::kernel::{Alarm, Parameter, TypeLayout};
use crate::op::Slot;
use crate::op::signature::{Form, Role};

/// The most bytes that one instruction moves.
pub(crate) const WIDEST_ACCESS: usize = 16;

/// Rows of fewer vectors than this spend too much of their length on ends to gain from a fast middle.
const LONG_ROW_VECTORS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(crate) enum Access {
    /// Passed by value.
    Uniform,
    /// One aligned access at the element's own number, whatever the rows.
    Dense,
    /// One aligned access within a row.
    Aligned,
    /// Contiguous within a row but misaligned: two aligned loads, spliced.
    Shifted,
    /// One element, repeated along the row.
    Splat,
    /// A load for each lane, within a row or two.
    Strided,
    /// A load for each lane, each with coordinates of its own.
    Gather,
    /// Aligned accesses along axis 1, turned in shared memory.
    Transposed,
    /// Single elements along axis 1, turned in shared memory.
    Staged,
}

impl Access {
    pub const NAMES: [(Access, &'static str); 9] = [
        (Access::Uniform, "uniform"),
        (Access::Dense, "dense"),
        (Access::Aligned, "aligned"),
        (Access::Shifted, "shifted"),
        (Access::Splat, "splat"),
        (Access::Strided, "strided"),
        (Access::Gather, "gather"),
        (Access::Transposed, "transposed"),
        (Access::Staged, "staged"),
    ];

    pub fn name(self) -> &'static str {
        Access::NAMES[self as usize].1
    }

    pub fn list(accesses: &[Access]) -> String {
        accesses.iter().map(|access| access.name()).collect::<Vec<_>>().join("+")
    }

    pub fn is_wide(self) -> bool {
        matches!(self, Access::Dense | Access::Aligned)
    }

    /// The C++ type of a kernel's parameter for this slot.
    pub fn declaration(self, slot: &Slot, space: &str) -> String {
        let storage = slot.storage();
        let access = self.name().to_uppercase();
        let (role, data) = match slot.role {
            _ if self == Access::Uniform => ("READ", format!(", Uniform<{storage}>")),
            Role::Index => ("READ", ", Counter".to_owned()),
            Role::Read => ("READ", String::new()),
            Role::Update => ("UPDATE", String::new()),
            Role::Write => ("WRITE", String::new()),
        };
        format!("Operand<{storage}, Role::{role}, Access::{access}, {space}{data}>")
    }

    /// Of that type, over a space with this many axes.
    pub fn layout(self, slot: &Slot, index: Index, rank: usize) -> TypeLayout {
        let value = match slot.form {
            Form::Table(rank) => Table::type_layout(rank),
            Form::Alarm => Alarm::type_layout(),
            _ => TypeLayout::opaque(slot.dtype.size(), slot.dtype.real_part().size()),
        };
        let data = match slot.role {
            _ if self == Access::Uniform => TypeLayout::of_members([("value", value)]),
            Role::Index => TypeLayout::of_members([("start", i64::type_layout())]),
            _ => TypeLayout::pointer(),
        };
        TypeLayout::of_members([("data", data), ("strides", TypeLayout::array(index.layout(), rank))])
    }
}

/// A way of cutting the first of some walks into vectors.
#[derive(Clone, Copy)]
pub(crate) struct Vectors<'a> {
    pub walks: &'a [&'a Walk],
    pub operands: &'a [Operand<'a>],
    /// A power of two.
    pub width: usize,
    /// The elements before the first vector.
    pub head: usize,
    /// Whether a vector can run over the end of a row.
    pub ragged: bool,
}

impl Vectors<'_> {
    /// The width at which the largest elements that move along axis 0 fill one access.
    #[inline]
    pub fn full_width(walk: &Walk, operands: &[Operand]) -> usize {
        let moving = operands
            .iter()
            .zip(&walk.axes[0].strides)
            .filter(|(operand, stride)| **stride != 0 && operand.layout().is_some());
        let largest = moving.map(|(operand, _)| operand.dtype.size()).max().unwrap_or(WIDEST_ACCESS);
        WIDEST_ACCESS >> largest.trailing_zeros()
    }

    /// Half of `width`, if that cuts short rows into whole vectors. Else `width`.
    #[inline]
    pub fn fitted_width(row: usize, width: usize) -> usize {
        let half_fits = row < LONG_ROW_VECTORS * width && row & (width - 1) == width / 2;
        if half_fits && width > 1 { width / 2 } else { width }
    }

    /// Whether the first vector of an operand is at a multiple of its own size.
    #[inline]
    pub fn starts_aligned(&self, position: usize) -> bool {
        let operand = &self.operands[position];
        let first = operand.start(Walk::moved(self.walks, position) + self.head as i64);
        operand.layout().is_some() && first as usize & (self.width * operand.dtype.size() - 1) == 0
    }

    /// Whether every vector along `axis` is one aligned access.
    #[inline]
    pub fn aligned_along(&self, position: usize, axis: usize) -> bool {
        let mut axes = self.walks.iter().flat_map(|walk| &walk.axes).enumerate();
        let in_step = axes.all(|(n, other)| match other.strides[position] {
            stride if n == axis => stride == 1,
            stride => other.size == 1 || stride as usize & (self.width - 1) == 0,
        });
        in_step && !self.ragged && self.starts_aligned(position)
    }

    /// The best access that works row by row.
    #[inline]
    pub fn row_access(&self, position: usize) -> Access {
        let operand = &self.operands[position];
        let row = &self.walks[0].axes[0];
        let long =
            row.size >= LONG_ROW_VECTORS * self.width || (self.walks[0].axes.len() == 1 && !self.ragged);
        let splices = operand.layout().is_some() && self.width > 1 && self.width * operand.dtype.size() >= 4;
        match row.strides[position] {
            _ if operand.is_uniform() => Access::Uniform,
            1 if self.aligned_along(position, 0) => Access::Aligned,
            1 if long && splices => Access::Shifted,
            _ if self.ragged && row.size < self.width => Access::Gather,
            0 => Access::Splat,
            _ => Access::Strided,
        }
    }
}
