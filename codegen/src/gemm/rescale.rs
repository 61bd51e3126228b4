//! The step that multiplies a product by its alphas, and by the scales that do not change along K.

use smallvec::SmallVec;

use super::epilogue::Builder;
use super::instance::{Argument, Instance};
use super::matrix::ScaleArrays;
use super::operands::Factor;
use super::{Code, Field, Format, Matrix, Part, Scaling};
use crate::dtype::DType;
use crate::kernel::{Parameter, TypeLayout};
use crate::op::OpError;
use crate::parameters;

/// Each operand may have scales for its rows, and a tensor scale for them too.
const FIELDS_OF_OPERAND: usize = 2;

parameters! {
    /// Of rescale.cuh: what stands for a field that is absent.
    struct One { unused: u64 }
}

/// Of `Rescale` in rescale.cuh.
fn layout(arguments: &[Argument]) -> TypeLayout {
    let members = arguments.iter().filter_map(|argument| match *argument {
        Argument::Count(scalars) => Some(TypeLayout::array(Factor::type_layout(), scalars.max(1))),
        Argument::Field { .. } => Some(Field::type_layout()),
        Argument::Name(_) => Some(One::type_layout()),
        _ => None,
    });
    TypeLayout::of_members(["scalars", "row0", "row1", "column0", "column1"].into_iter().zip(members))
}

/// Whether its values, before this step, can be anywhere in the range of `f32`.
fn is_wide(format: Format) -> bool {
    matches!(format.code, Code::BF16 | Code::F32)
        || format.code.is_for_weights()
        || format.scaling == Scaling::Mx
        || format.scaling.is_stepped()
}

impl Builder<'_, '_> {
    pub fn rescale(&mut self, a: &Matrix, b: &Matrix) -> Result<(), OpError> {
        if self.is_double() {
            return self.multiply_doubles("scale", Part::Alpha);
        }
        let mut scalars = SmallVec::<[Factor; 4]>::new();
        for alpha in self.operands.all(Part::Alpha) {
            scalars.push(alpha.factor(self.items())?);
        }
        scalars.extend([a, b].iter().filter_map(|matrix| matrix.tensor_scale).filter(|scale| !scale.by_row));
        if scalars.is_empty() && a.row_factors().chain(b.row_factors()).next().is_none() {
            return Ok(());
        }

        let is_wide = is_wide(a.format) || is_wide(b.format);
        let mut step = Instance::variable("scale", "Rescale", layout)
            .of([Argument::Count(scalars.len()), Argument::Flag(is_wide)]);
        // C++ has no empty arrays.
        if scalars.is_empty() {
            scalars.push(Factor::ONE);
        }
        scalars.iter().for_each(|scalar| step.push_member(scalar));
        for (matrix, by_row) in [(a, true), (b, false)] {
            let mut factors = matrix.row_factors();
            for _ in 0..FIELDS_OF_OPERAND {
                if let Some(ScaleArrays { address, item_stride }) = factors.next() {
                    let strides = [item_stride as i64, by_row.into(), (!by_row).into()];
                    let field = Field { dtype: DType::F32, address, strides };
                    step.arguments.push(Argument::field(&field, by_row, self.columns));
                    step.push_member(&field);
                } else {
                    step.arguments.push(Argument::Name("One"));
                    step.push_member(&One { unused: 0 });
                }
            }
        }
        self.push(step);
        Ok(())
    }
}
