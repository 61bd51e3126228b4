//! An operand as a parameter of a family's own kernel.

use super::{Layout, LayoutError, Operand, Place};
use crate::kernel::{Address, Parameter, Sink, TypeLayout};
use crate::op::OpError;

/// Elements with any strides, which a kernel takes as the `Strided<T, RANK>` of `layout/strided.cuh`.
///
/// There `x(i, j)` is an element, and `x.shape[0]` a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strided<const RANK: usize> {
    /// The element whose indices are all 0.
    pub first: Address,
    /// The size of each axis, from the outermost.
    pub shape: [usize; RANK],
    /// In elements.
    pub strides: [i64; RANK],
}

impl<const RANK: usize> Strided<RANK> {
    /// An operand of `call`, which must be in memory and have `RANK` axes.
    pub fn of(call: &str, operand: &Operand) -> Result<Strided<RANK>, OpError> {
        let shape = operand.layout().and_then(|layout| layout.shape().try_into().ok());
        let rule = || format!("must be a tensor or a view with {RANK} axes");
        Strided::broadcast(
            call,
            operand,
            shape.ok_or_else(|| OpError::bad_operand(call, operand.name, rule()))?,
        )
    }

    /// An operand of `call` in this shape. One that is read may broadcast to it, and one that is written must have it.
    pub fn broadcast(call: &str, operand: &Operand, shape: [usize; RANK]) -> Result<Strided<RANK>, OpError> {
        let Place::Memory { layout, .. } = operand.place else {
            let rule = "must be a tensor or a view, not a plain number".to_owned();
            return Err(OpError::bad_operand(call, operand.name, rule));
        };
        let own = layout.shape();
        let (fits, verb) = match operand.role.writes() {
            true => (own == shape, "be"),
            false => (super::broadcasts_to(own, &shape), "broadcast to"),
        };
        if !fits {
            let rule = format!("must {verb} {shape:?}, and its shape is {own:?}");
            return Err(OpError::bad_operand(call, operand.name, rule));
        }
        let strides = std::array::from_fn(|axis| operand.along(&shape, axis).0);
        Ok(Strided { first: Address(operand.start(0)), shape, strides })
    }

    /// Row-major elements at an address, as in a part of the workspace.
    pub fn contiguous(address: u64, shape: [usize; RANK]) -> Result<Strided<RANK>, LayoutError> {
        let layout = Layout::contiguous(shape)?;
        let strides = std::array::from_fn(|axis| layout.strides()[axis] as i64);
        Ok(Strided { first: Address(address), shape, strides })
    }
}

impl<const RANK: usize> Parameter for Strided<RANK> {
    const ALIGNMENT: usize = Address::ALIGNMENT;

    fn type_layout() -> TypeLayout {
        let axes = <[i64; RANK]>::type_layout;
        TypeLayout::of_members([("first", Address::type_layout()), ("shape", axes()), ("strides", axes())])
    }

    fn write(&self, sink: &mut impl Sink) {
        self.first.write(sink);
        self.shape.map(|size| size as i64).write(sink);
        self.strides.write(sink);
    }
}
