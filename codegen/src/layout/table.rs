//! An operand that a kernel reads by index. `layout/table.cuh` is the kernel's side.

use super::Layout;
use crate::dtype::DType;
use crate::kernel::{Address, Alarm, IndexCheck, Parameter, Sink, TypeLayout};

/// Elements in the buffer that starts at `address`. They take no part in broadcasting.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Table<'a> {
    pub address: u64,
    pub layout: &'a Layout,
    pub check: &'a IndexCheck,
}

impl Table<'_> {
    /// What a bad index must be, in the words of its error.
    pub const RULE: &'static str = "an index must be at least 0 and less than the size of its axis";

    pub(crate) fn type_layout(rank: u8) -> TypeLayout {
        let axes = || TypeLayout::array(i64::type_layout(), rank.into());
        let data = Address::type_layout();
        TypeLayout::of_members([
            ("data", data),
            ("shape", axes()),
            ("strides", axes()),
            ("alarm", Alarm::type_layout()),
        ])
    }

    pub(crate) fn write(&self, dtype: DType, sink: &mut impl Sink) {
        Address(self.address.wrapping_add((self.layout.offset() * dtype.size()) as u64)).write(sink);
        self.layout.shape().iter().for_each(|&size| (size as u64).write(sink));
        self.layout.strides().iter().for_each(|&stride| (stride as i64).write(sink));
        Alarm(*self.check).write(sink);
    }
}
