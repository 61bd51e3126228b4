//! The step that multiplies a product by its alphas, and by the scales that do not change along K.

use smallvec::SmallVec;

use super::epilogue::Builder;
use super::instance::{Argument, Instance};
use super::operands::Factor;
use super::{Code, Field, Format, Matrix, Part, Scaling};
use crate::dtype::DType;
use crate::op::OpError;

/// Each operand may have scales for its rows, and a tensor scale for them too.
const FIELDS_OF_OPERAND: usize = 2;

/// Whether its values, before this step, can be anywhere in the range of `f32`.
fn is_wide(format: Format) -> bool {
    format.code == Code::BF16 || format.scaling == Scaling::Mx || format.scaling.is_stepped()
}

impl Builder<'_, '_> {
    pub fn rescale(&mut self, a: &Matrix, b: &Matrix) -> Result<(), OpError> {
        let mut scalars = SmallVec::<[Factor; 4]>::new();
        for alpha in self.operands.all(Part::Alpha) {
            scalars.push(alpha.factor(self.items())?);
        }
        scalars.extend([a, b].iter().filter_map(|matrix| matrix.tensor_scale).filter(|scale| !scale.by_row));
        if scalars.is_empty() && a.row_factors().chain(b.row_factors()).next().is_none() {
            return Ok(());
        }

        let mut step = Instance::new("scale", "Rescale")
            .argument(Argument::Count(scalars.len()))
            .argument(Argument::Flag(is_wide(a.format) || is_wide(b.format)));
        // C++ has no empty arrays.
        for position in 0..scalars.len().max(1) {
            step = step.factor(scalars.get(position).copied());
        }
        for (matrix, by_row) in [(a, true), (b, false)] {
            let mut factors = matrix.row_factors();
            for _ in 0..FIELDS_OF_OPERAND {
                step = match factors.next() {
                    Some((address, item_stride)) => {
                        let strides = [item_stride as i64, by_row.into(), (!by_row).into()];
                        step.field(&Field { dtype: DType::F32, address, strides }, by_row, self.columns)
                    }
                    None => step.argument(Argument::Name("One")).words([0]),
                };
            }
        }
        self.push(step);
        Ok(())
    }
}
