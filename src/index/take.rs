//! `take` and `take_along_axis`.

use kernsmith_codegen::index::{Picked, Way, along_shape, taken_shape};
use kernsmith_codegen::layout::Shape;

use super::Gathers;
use super::operands::{Placed, check_indices, launch};
use crate::family::{Family, Recorder, Role, Specializing, check_outputs};
use crate::ops::operands::shape_of;
use crate::{Arg, Axis, DType, Limits, OpError, Precision, Result};

/// The family of takes. Its operands are the source, the indices and the output.
#[derive(Clone, Debug, PartialEq)]
pub struct Take {
    pub(crate) is_along: bool,
    /// With none, the source is flattened.
    pub(crate) axis: Option<isize>,
}

impl Take {
    fn call_name(&self) -> &'static str {
        if self.is_along { "take_along_axis" } else { "take" }
    }

    /// The shape that the source is taken to have, and the axis of that.
    fn source_shape(&self, source: &Arg) -> Result<(Shape, usize)> {
        let shape = shape_of(source);
        match self.axis {
            Some(axis) => Ok((shape.iter().copied().collect(), axis.position(shape.len())?)),
            None => Ok((Shape::from_iter([shape.iter().product()]), 0)),
        }
    }
}

impl Gathers for Take {
    fn result(&self, inputs: &[Arg]) -> Result<(DType, Shape)> {
        OpError::check_arity(self.name(), 2, inputs.len())?;
        check_indices(self.name(), &inputs[1])?;
        let (source, axis) = self.source_shape(&inputs[0])?;
        let rule = if self.is_along { along_shape } else { taken_shape };
        Ok((inputs[0].dtype(), rule(&source, shape_of(&inputs[1]), axis)?))
    }
}

// SAFETY: the kernel checks each index against the axis before it reads, and writes each element of the output once.
unsafe impl Family for Take {
    const READS_NUMBERS: bool = false;

    fn name(&self) -> &str {
        self.call_name()
    }

    fn record(&self, operands: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        let (inputs, outputs) = operands.split_at(operands.len().min(2));
        let (dtype, shape) = self.result(inputs)?;
        check_outputs(self.name(), inputs, outputs, &[(dtype, shape.clone())])?;

        let (source_shape, axis) = self.source_shape(&inputs[0])?;
        let (mut source, stride) =
            Placed::of(&inputs[0], Role::Read)?.reshape(&source_shape, recorder)?.collapse(axis)?;
        let mut indices = Placed::of(&inputs[1], Role::Read)?;
        if !self.is_along {
            let own_axes: u8 = (axis..axis + indices.layout.shape().len()).map(|own| 1 << own).sum();
            source = source.change(|layout| Ok(layout.squeeze(axis)?.spread(shape.len(), own_axes)))?;
            indices = indices.change(|layout| Ok(layout.spread(shape.len(), !own_axes)))?;
        }
        let operands = [outputs[0].operand("out", Role::Write), source.operand(), indices.operand()];
        let picked = Picked::new(self.call_name(), source_shape[axis], stride);
        launch(Way::Take, picked, &operands, &shape, recorder)?;
        Ok(Precision::of(dtype.compute()))
    }

    fn specializing(&self, _: &[Arg], _: Limits) -> Specializing {
        Specializing::WhenFixed
    }
}
