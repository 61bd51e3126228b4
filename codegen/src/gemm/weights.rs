//! A matrix as weights.cuh reads it.

use super::instance::Argument;
use super::members::Scales;
use super::{Code, Format, Matrix, Offset, Scaling};
use crate::kernel::{Address, Alarm};
use crate::op::OpError;
use crate::parameters;

parameters! {
    /// Of weights.cuh. Its strides count bytes.
    pub(super) struct Operand {
        data: Address,
        item_stride: i64,
        row_stride: i64,
        scales: Scales,
        columns: u32,
        alarm: Option<Alarm>,
    }
}

impl Operand {
    pub fn of(matrix: &Matrix) -> Operand {
        let [item_stride, row_stride, _] = matrix.values.byte_strides();
        Operand {
            data: Address(matrix.values.address),
            item_stride,
            row_stride,
            scales: Scales::of(matrix),
            columns: matrix.shape[2] as u32,
            alarm: matrix.format.code.custom().map(|blocks| blocks.alarm()),
        }
    }
}

/// The C++ type of an operand in this format, whose scales are those that change along K.
pub(super) fn operand_declaration(format: Format) -> String {
    match format.code.is_for_weights() {
        true => declaration_loading(format, 1),
        false => format!("Floats<{}, {}>", format.code.name(), Argument::Scaling(format.scaling)),
    }
}

/// That of weights whose scales are decoded with their codes, and loaded for this many groups together.
pub(super) fn declaration_loading(Format { code, scaling }: Format, together: usize) -> String {
    let scales = match scaling {
        Scaling::Groups(grouping) => {
            let offset = match grouping.offset() {
                Offset::None => "NONE",
                Offset::ZeroPoint => "ZERO_POINT",
                Offset::Minimum => "MINIMUM",
            };
            format!(
                "GroupScales<{}, {}, Offset::{offset}, {together}>",
                scaling.dtype().storage_name(),
                grouping.size()
            )
        }
        Scaling::SuperBlocks => "SuperBlockScales".to_owned(),
        Scaling::SignedSuperBlocks => "SignedSuperBlockScales".to_owned(),
        _ => format!("TiledScales<{}>", Argument::Scaling(scaling)),
    };
    match code {
        Code::Custom(_) => "Blocks<Decoder>".to_owned(),
        _ if code.is_integer() => format!("Weights<Int<{}>, {scales}>", code.bits()),
        _ => format!("Weights<{}, {scales}>", code.name()),
    }
}

/// What must stand before that declaration, outside any namespace.
pub(super) fn decoder(format: Format) -> Result<String, OpError> {
    format.code.custom().map_or(Ok(String::new()), |blocks| blocks.definition())
}
