//! The operands of a take or a scatter, in the layouts that its kernel needs.

use kernsmith_codegen::dtype::Kind;
use kernsmith_codegen::index::{IndexKernel, Picked, Way};
use kernsmith_codegen::layout::Shape;
use kernsmith_codegen::wgsl;

use crate::catalog::copy;
use crate::family::{Family, Operand, Place, Recorder, Role};
use crate::{Arg, Layout, LayoutError, OpError, Result};

pub(super) fn check_indices(call: &str, indices: &Arg) -> Result<()> {
    match Kind::of(indices.dtype()) {
        Kind::Signed | Kind::Unsigned => Ok(()),
        _ => {
            Err(OpError::bad_operand(call, "indices", format!("must hold integers, not {}", indices.dtype()))
                .into())
        }
    }
}

pub(super) fn launch(
    way: Way,
    picked: Picked,
    operands: &[Operand],
    shape: &[usize],
    recorder: &mut Recorder,
) -> Result<()> {
    if recorder.is_for_webgpu() {
        return wgsl::index(recorder, way, picked, operands, shape);
    }
    let kernel = IndexKernel::new(way, picked, operands, shape);
    if kernel.is_empty() { recorder.list(&kernel) } else { recorder.launch(&kernel) }
}

/// An argument in another shape, to record with. If no view has that, it is copied to the workspace.
pub(crate) fn reshaped(arg: &Arg, shape: &[usize], recorder: &mut Recorder) -> Result<Arg<'static>> {
    let placed = Placed::of(arg, Role::Read)?.reshape(shape, recorder)?;
    Ok(placed.stand_in().unwrap_or_else(|| arg.stand_in(0)))
}

/// An argument's elements in a layout of its own. A plain number is one element that has no axis.
#[derive(Clone, Copy)]
pub(super) struct Placed<'a> {
    operand: Operand<'a>,
    pub layout: Layout,
}

impl<'a> Placed<'a> {
    pub fn of(arg: &'a Arg, role: Role) -> Result<Placed<'a>> {
        let layout = arg.layout().copied().map_or_else(|| Layout::contiguous([0; 0]), Ok)?;
        Ok(Placed { operand: arg.operand("", role), layout })
    }

    pub fn change(self, change: impl FnOnce(&Layout) -> Result<Layout, LayoutError>) -> Result<Placed<'a>> {
        Ok(Placed { layout: change(&self.layout)?, ..self })
    }

    /// The same elements in another shape. If no view has that, they are copied to the workspace.
    pub fn reshape(self, shape: &[usize], recorder: &mut Recorder) -> Result<Placed<'a>> {
        let Place::Memory { address, .. } = self.operand.place else {
            return self.change(|_| Layout::contiguous([0; 0])?.expand(shape));
        };
        if let Ok(layout) = self.layout.reshape(shape) {
            return Ok(Placed { layout, ..self });
        }
        let dtype = self.operand.dtype;
        let dense = Layout::contiguous(shape)?;
        let room = recorder.allocate(dense.len() * dtype.size());
        let from = Arg::described(dtype, self.layout).stand_in(address);
        let to = Arg::described(dtype, dense.reshape(self.layout.shape())?).stand_in(room);
        copy::op().record(&[from, to], recorder)?;
        Ok(self.moved_to(room, dense))
    }

    fn moved_to(mut self, start: u64, layout: Layout) -> Placed<'a> {
        if let Place::Memory { address, .. } = &mut self.operand.place {
            *address = start;
        }
        Placed { layout, ..self }
    }

    /// Only the start of an axis, and the stride that it had.
    pub fn collapse(self, axis: usize) -> Result<(Placed<'a>, i64)> {
        let stride = if self.layout.shape()[axis] > 1 { self.layout.strides()[axis] as i64 } else { 0 };
        let mut shape: Shape = self.layout.shape().iter().copied().collect();
        shape[axis] = 1;
        // An empty layout's strides were never checked. No index into it is good, so nothing is reached.
        let start = |layout: &Layout| {
            if layout.is_empty() { Layout::contiguous(shape) } else { layout.slice(axis, ..1) }
        };
        Ok((self.change(start)?, stride))
    }

    pub fn operand(&self) -> Operand<'_> {
        match self.operand.place {
            Place::Memory { address, .. } => {
                Operand { place: Place::Memory { address, layout: &self.layout }, ..self.operand }
            }
            _ => self.operand,
        }
    }

    /// Memory as an argument, for another family to record with.
    pub fn stand_in(&self) -> Option<Arg<'static>> {
        let Place::Memory { address, .. } = self.operand.place else { return None };
        Some(Arg::described(self.operand.dtype, self.layout).stand_in(address))
    }
}
