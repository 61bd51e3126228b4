//! The operands of a kernel that walks two spaces, one inside the other. `layout/nested.cuh` is the kernel's side.

use super::{Access, Constants, Index, Operand, Walk};
use crate::kernel::{Parameters, TypeLayout};
use crate::op::Slot;

/// The two walks, and the type that each counts in.
#[derive(Clone, Copy)]
pub(crate) struct Nested<'a> {
    pub inner: &'a Walk,
    pub outer: &'a Walk,
    pub inner_index: Index,
    pub outer_index: Index,
}

impl Nested<'_> {
    /// Of an operand's struct.
    pub fn layout(self, slot: &Slot, access: Access) -> TypeLayout {
        TypeLayout::of_members([
            ("inner", access.layout(slot, self.inner_index, self.inner.axes.len())),
            ("outer_strides", TypeLayout::array(self.outer_index.layout(), self.outer.axes.len())),
        ])
    }

    /// C++ statements that overwrite what is constant of `inner`, `outer` and the operands `{name}0` onwards.
    pub fn constant_statements(self, name: &str, operands: usize) -> Vec<String> {
        let Nested { inner, outer, inner_index, outer_index } = self;
        let constants = Constants(&[inner, outer]);
        let mut statements = Constants::size_statements(inner, "inner", inner_index);
        statements.extend(Constants::size_statements(outer, "outer", outer_index));
        for n in 0..operands {
            statements.extend(constants.stride_statements(inner, n, &format!("{name}{n}.inner.strides")));
            statements.extend(constants.stride_statements(outer, n, &format!("{name}{n}.outer_strides")));
        }
        statements
    }

    #[inline]
    pub fn put_spaces(self, parameters: &mut Parameters) {
        self.inner_index.put_space(self.inner.sizes(), parameters);
        self.outer_index.put_space(self.outer.sizes(), parameters);
    }

    #[inline]
    pub fn put_operand(self, operands: &[Operand], position: usize, parameters: &mut Parameters) {
        Walk::put_operand(&[self.inner, self.outer], operands, position, self.inner_index, parameters);
        self.outer.strides(position).for_each(|stride| self.outer_index.put(stride, parameters));
    }
}
