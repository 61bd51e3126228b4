//! The two matrices of a product, checked against each other, and the shape of what they make.

use arrayvec::ArrayVec;

use super::routing::{Gather, Groups};
use super::{Code, Format, Matrix, Operands, Part, Scaling, Side};
use crate::dtype::DType;
use crate::op::OpError;

pub(super) struct Inputs {
    /// With the rows that are gathered, if any are.
    pub a: Matrix,
    pub b: Matrix,
    pub gather: Option<Gather>,
    pub groups: Option<Groups>,
    /// Of the output.
    pub shape: [usize; 3],
}

/// The shape of the output of a call, whose two inputs it checks.
pub fn output_shape(operands: &Operands) -> Result<ArrayVec<usize, 3>, OpError> {
    let Inputs { a, b, groups, shape, .. } = Inputs::new(operands)?;
    let is_batched = (a.batched || b.batched) && groups.is_none();
    Ok(shape[usize::from(!is_batched)..].iter().copied().collect())
}

impl Inputs {
    pub fn new(operands: &Operands) -> Result<Inputs, OpError> {
        let mut a = input(operands, Side::A)?;
        let b = input(operands, Side::B)?;
        let items = if a.shape[0] == 1 { b.shape[0] } else { a.shape[0] };
        let b_refusal = |rule| Err(OpError::bad_operand(operands.call, "b", rule));
        if a.shape[2] != b.shape[2] || ![1, items].contains(&b.shape[0]) {
            return b_refusal(format!(
                "is {:?} and `a` is {:?}; they must be [N, K] and [M, K], in one batch",
                b.given_shape(),
                a.given_shape()
            ));
        }
        let codes = [a.format.code, b.format.code];
        operands.require(
            !(codes.contains(&Code::F16) && codes.contains(&Code::BF16)),
            "f16 and bf16 do not mix; cast one",
        )?;
        operands.require(
            b.column_order.is_none() || a.format.code.bits() == 16,
            "`b` has its columns reordered, as GPTQ's act-order has, so `a` must be bf16 or f16",
        )?;
        if !b.shape[1].is_multiple_of(operands.sides()) {
            return b_refusal(format!("has {} rows, which gate and up cannot share equally", b.shape[1]));
        }
        let gather = Gather::new(operands, &mut a)?;
        let groups = Groups::new(operands, &a, &b)?;
        let shape = [if groups.is_some() { 1 } else { items }, a.shape[1], b.shape[1] / operands.sides()];
        Matrix::check_size(shape).map_err(|rule| OpError::bad_operand(operands.call, "out", rule))?;
        Ok(Inputs { a, b, gather, groups, shape })
    }
}

fn input(operands: &Operands, side: Side) -> Result<Matrix, OpError> {
    let refusal = |part: Part, rule| Err(OpError::bad_operand(operands.call, part.name(), rule));
    let values = Part::Values(side);
    if let Some(dtype @ (DType::F32 | DType::F64)) = operands.get(values).map(|given| given.operand.dtype) {
        return refusal(
            values,
            format!("is {dtype}; quantise it, cast it to bf16, or use cuBLAS for full precision"),
        );
    }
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
