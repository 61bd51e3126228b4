//! Joining tensors.

use kernsmith_codegen::layout::Shape;

use super::Gathers;
use super::operands::Placed;
use crate::catalog::copy;
use crate::family::{Family, Recorder, Role, check_outputs, copies};
use crate::ops::operands::shape_of;
use crate::{Arg, Axis, DType, Layout, LayoutError, OpError, Precision, Result};

/// The family of concatenations. Its operands are the inputs, which take a launch each, and the output.
#[derive(Clone, Debug, PartialEq)]
pub struct Concat {
    pub(super) inputs: usize,
    pub(super) axis: isize,
}

impl Gathers for Concat {
    fn result(&self, inputs: &[Arg]) -> Result<(DType, Shape)> {
        let first =
            inputs.first().ok_or_else(|| OpError::misuse(self.name(), "it needs at least one input"))?;
        let axis = self.axis.position(shape_of(first).len())?;
        let mut joined: Shape = shape_of(first).iter().copied().collect();
        joined[axis] = 0;
        for input in inputs {
            OpError::check_dtype(self.name(), "an input", first.dtype(), input.dtype())?;
            let mut expected = joined.clone();
            expected[axis] = shape_of(input).get(axis).copied().unwrap_or(1);
            LayoutError::check_shape(&expected, shape_of(input))?;
            joined[axis] = joined[axis].saturating_add(expected[axis]);
        }
        // It refuses more elements than can be counted.
        Layout::contiguous(&joined)?;
        Ok((first.dtype(), joined))
    }
}

// SAFETY: it copies each input to a part of the output that has its shape, and those parts make up the output.
unsafe impl Family for Concat {
    fn name(&self) -> &str {
        "concat"
    }

    fn record(&self, operands: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        let (inputs, outputs) = operands.split_at(operands.len().min(self.inputs));
        let (dtype, shape) = self.result(inputs)?;
        let axis = self.axis.position(shape.len())?;
        check_outputs(self.name(), inputs, outputs, &[(dtype, shape)])?;
        let mut start = 0;
        for input in inputs {
            let end = start + shape_of(input)[axis];
            let part =
                Placed::of(&outputs[0], Role::Write)?.change(|layout| layout.slice(axis, start..end))?;
            copy::op().record(&copies([input].into_iter().chain(&part.stand_in())), recorder)?;
            start = end;
        }
        Ok(Precision::of(dtype.compute()))
    }
}
