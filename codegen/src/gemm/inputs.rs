//! The two matrices of a product, checked against each other, and the shape of what they make.

use super::batch::Batch;
use super::routing::{Gather, Groups};
use super::{Arithmetic, Code, Format, Matrix, Operands, Part, Scaling, Side};
use crate::layout::Shape;
use crate::op::OpError;

pub(super) struct Inputs {
    /// With the rows that are gathered, if any are.
    pub a: Matrix,
    pub b: Matrix,
    pub arithmetic: Arithmetic,
    pub gather: Option<Gather>,
    pub groups: Option<Groups>,
    /// Of the output.
    pub shape: [usize; 3],
}

/// The shape of the output of a call, whose two inputs it checks.
pub fn output_shape(operands: &Operands) -> Result<Shape, OpError> {
    if let Some(batch) = Batch::of(operands)? {
        // Only the two inputs matter, so any other operand can pass for a table.
        return batch.flatten(operands, std::iter::repeat(true), |_| 0, |flat, _, _| output_shape(flat));
    }
    let Inputs { a, b, groups, shape, .. } = Inputs::new(operands)?;
    if let Some(batch) = operands.batch {
        return Ok(batch.iter().chain(&shape[1..]).copied().collect());
    }
    let is_batched = (a.batched || b.batched) && groups.is_none();
    Ok(shape[usize::from(!is_batched)..].iter().copied().collect())
}

impl Inputs {
    pub fn new(operands: &Operands) -> Result<Inputs, OpError> {
        let mut a = input(operands, Side::A)?;
        let b = input(operands, Side::B)?;
        let own_items = if a.shape[0] == 1 { b.shape[0] } else { a.shape[0] };
        let items = operands.batch.map_or(own_items, |axes| axes.iter().product());
        let b_refusal = |rule| Err(OpError::bad_operand(operands.call, "b", rule));
        if a.shape[2] != b.shape[2] || operands.batch.is_none() && ![1, items].contains(&b.shape[0]) {
            return b_refusal(format!(
                "is {} and `a` is {}; they must be [N, K] and [M, K], in one batch",
                operands.shown(b.given_shape()),
                operands.shown(a.given_shape())
            ));
        }
        let arithmetic = Arithmetic::of(operands, &a, &b)?;
        operands.require(
            b.column_order.is_none() || a.format.code.bits() >= 16,
            "`b` has its columns reordered, as GPTQ's act-order has, so `a` must be f32, bf16 or f16",
        )?;
        if !b.shape[1].is_multiple_of(operands.sides()) {
            return b_refusal(format!("has {} rows, which gate and up cannot share equally", b.shape[1]));
        }
        let gather = Gather::new(operands, &mut a)?;
        let groups = Groups::new(operands, &a, &b)?;
        let shape = [if groups.is_some() { 1 } else { items }, a.shape[1], b.shape[1] / operands.sides()];
        Matrix::check_size(shape).map_err(|rule| OpError::bad_operand(operands.call, "out", rule))?;
        Ok(Inputs { a, b, arithmetic, gather, groups, shape })
    }
}

fn input(operands: &Operands, side: Side) -> Result<Matrix, OpError> {
    let refusal = |part: Part, rule| Err(OpError::bad_operand(operands.call, part.name(), rule));
    let values = Part::Values(side);
    let matrix = Matrix::new(operands, side)?;
    let format @ Format { code, scaling } = matrix.format;
    if !matrix.runs_along_rows() && (code == Code::E2M1 || scaling.is_tiled() || scaling == Scaling::Vec128) {
        return refusal(
            values,
            format!("is {format}, whose blocks run along K, so it must be contiguous along K"),
        );
    }
    if scaling == Scaling::Vec128 && !matrix.shape.contains(&0) && !matrix.scales.address.is_multiple_of(16) {
        return refusal(Part::Scales(side), "must start at a multiple of 16 bytes".to_owned());
    }
    Ok(matrix)
}
