//! The structs of `templates/gemm/` that many others have as members. The headers explain their fields.

use super::operands::Factor;
use super::{Field, Matrix};
use crate::kernel::{Address, passed_as};
use crate::layout::Index;
use crate::parameters;

parameters! {
    /// A struct that has none.
    pub(super) struct NoMembers {}

    /// Of scales.cuh.
    pub(super) struct Scales { data: Address, item_stride: i64, lines: u32, blocks: u32 }

    /// `Factor` of scales.cuh.
    struct FactorMembers { address: Address, item_stride: u32, value: f32 }

    /// `Field` of strip.cuh. Its strides count elements.
    struct FieldMembers { data: Address, item_stride: i64, row_stride: i64, column_stride: i64 }

    /// `Axis<u32>` of layout/space.cuh.
    pub(super) struct Axis { size: u32, multiplier: u32, shift: u32 }

    /// Of convert.cuh. Its strides count bytes.
    pub(super) struct Rows {
        data: Address,
        item_stride: i64,
        row_stride: i64,
        column_stride: i64,
        rows: u32,
        columns: u32,
    }
}

passed_as!(Factor => FactorMembers, |factor| FactorMembers {
    address: Address(factor.address),
    item_stride: factor.item_stride,
    value: factor.value,
});

passed_as!(Field => FieldMembers, |field| {
    let [item_stride, row_stride, column_stride] = field.strides;
    FieldMembers { data: Address(field.address), item_stride, row_stride, column_stride }
});

impl Axis {
    pub fn new(size: usize) -> Axis {
        let [size, multiplier, shift] = Index::I32.axis_fields(size).map(|field| field as u32);
        Axis { size, multiplier, shift }
    }
}

impl Scales {
    pub fn of(matrix: &Matrix) -> Scales {
        let [lines, blocks] = matrix.format.scaling.plain_shape(matrix.shape[1], matrix.shape[2]);
        Scales {
            data: Address(matrix.scales.address),
            item_stride: matrix.scales.item_stride as i64,
            lines: lines as u32,
            blocks: blocks as u32,
        }
    }
}

impl Rows {
    pub fn of(matrix: &Matrix) -> Rows {
        let [item_stride, row_stride, column_stride] = matrix.values.byte_strides();
        let [_, rows, columns] = matrix.shape.map(|size| size as u32);
        Rows { data: Address(matrix.values.address), item_stride, row_stride, column_stride, rows, columns }
    }
}
