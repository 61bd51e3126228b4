//! Copying, clearing and summing, as steps of another family's call.

use crate::catalog::{self, copy};
use crate::family::{Operand, Place, Recorder, Role};
use crate::{DType, Layout, Op, Result, Scalar, elementwise};

/// Elements of an operand or of the workspace.
pub(crate) struct Memory {
    pub dtype: DType,
    /// That of the buffer which the layout counts from.
    pub address: u64,
    pub layout: Layout,
}

impl Memory {
    /// The elements of a tensor.
    #[cfg(feature = "gemm")]
    pub fn of(arg: &crate::Arg) -> Result<Memory> {
        match arg.place() {
            Place::Memory { address, layout } => Ok(Memory { dtype: arg.dtype(), address, layout: *layout }),
            _ => Err(crate::Error::unsupported("a number has no memory")),
        }
    }

    fn operand(&self, role: Role) -> Operand<'_> {
        let place = Place::Memory { address: self.address, layout: &self.layout };
        Operand { name: "memory", dtype: self.dtype, role, place }
    }
}

fn map(recorder: &mut Recorder, op: Op, from: Operand, to: &Memory) -> Result<()> {
    let program = op.program(&[to.dtype])?;
    let operands = [from, to.operand(Role::Write)];
    if to.layout.is_empty() {
        return Ok(());
    }
    elementwise::launch(program, &operands, to.layout.shape(), recorder)
}

pub(crate) fn copy_elements(recorder: &mut Recorder, from: &Memory, to: &Memory) -> Result<()> {
    map(recorder, copy::op(), from.operand(Role::Read), to)
}

pub(crate) fn clear(recorder: &mut Recorder, memory: &Memory) -> Result<()> {
    fill(recorder, Scalar::from(0u8), memory)
}

pub(crate) fn fill(recorder: &mut Recorder, number: Scalar, memory: &Memory) -> Result<()> {
    let number = number.cast(memory.dtype);
    let from = Operand {
        name: "number",
        dtype: memory.dtype,
        role: Role::Read,
        place: Place::Value(number.bytes()),
    };
    map(recorder, catalog::fill::op(), from, memory)
}

/// Sums `f32`s or `f64`s along one axis, which has size 1 in `to`.
#[cfg(feature = "gemm")]
pub(crate) fn sum(recorder: &mut Recorder, from: &Memory, axis: usize, to: &Memory) -> Result<()> {
    use kernsmith_codegen::reduce::{Reducer, Reduction};

    let add = catalog::add::op();
    let reducer = Reducer::plain(add.program(&[from.dtype; 2])?, &[[0; 16]]);
    let operands = [from.operand(Role::Read), to.operand(Role::Write)];
    recorder.allow_overlap(false);
    Reduction::new(reducer, &operands, from.layout.shape(), 1 << axis)
        .with_kernel(1, |kernel| recorder.launch(kernel))
}
