//! Weights whose codes are floats, and so lie already as the kernels read them.

use super::projection::{Tensors, Weight};
use super::tensor::{CheckedTensor, MatrixShape};
use crate::gemm::{Code, Format, Scaling};
use crate::{DType, Result};

/// The last axis of gpt-oss's weights: a block of 32 FP4 values.
const GPT_OSS_BLOCK_BYTES: usize = 16;

fn code_of(values: &CheckedTensor) -> Result<Code> {
    Code::of(values.dtype)
        .filter(|code| code.is_within_f32())
        .ok_or_else(|| values.refusal("does not hold floats"))
}

pub(super) fn plain<'a>(tensors: &Tensors<'a, '_>) -> Result<Weight<'a>> {
    let values = tensors.values()?;
    Ok(Weight::new(
        Format::plain(code_of(&values)?),
        values.matrix_shape(|stored| stored)?,
        values.bytes,
        vec![],
    ))
}

pub(super) fn fp4<'a>(tensors: &Tensors<'a, '_>, format: Format) -> Result<Weight<'a>> {
    let values = tensors.values()?;
    let shape = match (tensors.convention.is_gpt_oss, values.shape) {
        (false, _) => values.matrix_shape(|stored| format.columns(stored))?,
        (true, &[ref experts @ .., rows, blocks, GPT_OSS_BLOCK_BYTES]) if experts.len() <= 1 => {
            let columns = format.columns(blocks.saturating_mul(GPT_OSS_BLOCK_BYTES));
            values.checked(MatrixShape { experts: experts.first().copied(), rows, columns })?
        }
        (true, _) => return Err(values.misshapen("[experts, rows, blocks, 16]")),
    };
    let blocks = format.scaling().plain_shape(shape.rows, shape.columns);
    Ok(Weight::new(format, shape, values.bytes, tensors.scales()?.shaped(&shape.around(&blocks))?.bytes))
}

/// The shape of the scales tells which weights share each.
pub(super) fn fp8<'a>(tensors: &Tensors<'a, '_>) -> Result<Weight<'a>> {
    let values = tensors.values()?;
    let shape = values.matrix_shape(|stored| stored)?;
    let scales = tensors.scales()?;
    let [down, across] = Scaling::Block128.plain_shape(shape.rows, shape.columns);
    let is = |each: &[usize]| scales.shape == shape.around(each);
    // ModelOpt leaves an axis of size 1 where each block's rows and columns were.
    let scaling = if is(&[down, across]) || is(&[down, 1, across, 1]) {
        Scaling::Block128
    } else if scales.dtype == DType::U8 && is(&Scaling::Mx.plain_shape(shape.rows, shape.columns)) {
        Scaling::Mx
    } else if is(&[]) || is(&[1]) || is(&[1, 1]) {
        Scaling::Scalar
    } else if is(&[shape.rows]) || is(&[shape.rows, 1]) {
        Scaling::Row
    } else {
        let blocks = shape.around(&[down, across]);
        return Err(scales.misshapen(&format!(
            "the shape {blocks:?}, or a scale for each matrix, each row, or each 32 as ue8m0"
        )));
    };
    let format = Format::new(code_of(&values)?, scaling)?;
    Ok(match scaling {
        Scaling::Mx => Weight::new(format, shape, values.bytes, scales.bytes),
        _ => Weight::new(
            format,
            shape,
            values.bytes,
            scales.floats().flat_map(f32::to_ne_bytes).collect::<Vec<_>>(),
        ),
    })
}
