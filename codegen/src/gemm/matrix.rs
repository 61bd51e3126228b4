//! A matrix whose codes and scales have been checked against each other.

use std::ops::Range;

use super::batch::merged;
use super::hopper::even_part;
use super::operands::{Factor, Given};
use super::{Code, Format, Operands, Part, Scaling, Side};
use crate::dtype::DType;
use crate::kernel::TensorMap;
use crate::layout::{Layout, LayoutError, Place};
use crate::op::OpError;

/// The most items, rows or columns. It keeps the kernels' sums within 32 bits.
pub(super) const MAX_SIDE: usize = 1 << 27;
/// The least that a kernel makes at once. A grid must have room for all of these.
const LEAST_TILE: [usize; 2] = [16, 8];
/// What cp.async and the TMA need of an address and of a stride.
const ALIGNMENT: usize = 16;

/// Elements in memory, as items, rows and columns. An axis of size 1 has stride 0.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Field {
    pub dtype: DType,
    /// Of the first element.
    pub address: u64,
    pub strides: [i64; 3],
}

impl Field {
    /// The start of a buffer that holds these elements, and their layout in it.
    pub fn layout(&self, shape: [usize; 3]) -> Result<(u64, Layout), LayoutError> {
        let behind =
            |axis: usize| shape[axis].saturating_sub(1) * self.strides[axis].min(0).unsigned_abs() as usize;
        let offset = (0..3).map(behind).sum();
        let layout = Layout::new(shape, self.strides.map(|stride| stride as isize), offset)?;
        Ok((self.address - (offset * self.dtype.size()) as u64, layout))
    }

    pub(super) fn byte_strides(&self) -> [i64; 3] {
        self.strides.map(|stride| stride * self.dtype.size() as i64)
    }

    /// Whether every row starts at a multiple of `bytes`.
    pub(super) fn has_rows_at(&self, bytes: usize) -> bool {
        let [item, row, _] = self.byte_strides();
        (self.address | item as u64 | row as u64).is_multiple_of(bytes as u64)
    }
}

/// Where each item's scales are.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ScaleArrays {
    /// Of the first item's, or 0 if there are none.
    pub address: u64,
    /// In scales.
    pub item_stride: usize,
}

/// A batch of matrices, with their scales.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Matrix {
    pub format: Format,
    /// Items, rows, and columns of codes.
    pub shape: [usize; 3],
    /// Whether it was given with a batch axis.
    pub batched: bool,
    pub values: Field,
    pub(super) scales: ScaleArrays,
    /// [`Scaling::Scalar`]'s scale is here too.
    pub(super) tensor_scale: Option<Factor>,
    /// The address of the true column of each that is stored, if they are reordered.
    pub(super) column_order: Option<u64>,
}

impl Matrix {
    /// The format that was given, or else that of the values' dtype.
    pub fn format_of(given: Option<Format>, dtype: DType) -> Option<Format> {
        given.or(Code::of(dtype).map(Format::plain))
    }

    /// Checks one side of a call.
    pub fn new(operands: &Operands, side: Side) -> Result<Matrix, OpError> {
        let values = operands
            .get(Part::Values(side))
            .ok_or_else(|| OpError::misuse(operands.call, "a matrix is missing"))?;
        let dtype = values.operand.dtype;
        let format = Matrix::format_of(operands.formats[side as usize], dtype).ok_or_else(|| {
            values.refusal(format_args!(
                "is {dtype}, and a matrix holds floats or i8, or bytes that `Matrix::new` gave a format"
            ))
        })?;
        values.check_dtype(format.code.dtype())?;
        let given = values.layout()?;
        let Some(batch_axes) = given.shape().len().checked_sub(2) else {
            return Err(values
                .refusal(format_args!("must have 2 axes, or more with a batch; it is {:?}", given.shape())));
        };
        let batched = batch_axes > 0;
        let stored = match *given.shape() {
            [rows, columns] => [1, rows, columns],
            [items, rows, columns] => [items, rows, columns],
            _ => {
                let flat = merged(given, batch_axes).ok_or_else(|| {
                    values.refusal("must have one stride from each item of its batch to the next")
                })?;
                return Matrix::with_values(operands, side, &flat);
            }
        };
        let shape = [stored[0], stored[1], format.columns(stored[2])];
        Matrix::check_size(shape).map_err(|rule| values.refusal(rule))?;
        let field = Field { dtype: format.code.dtype(), ..values.field(stored)? };
        if format.code.is_for_weights() {
            Matrix::check_weights(format, stored, &field).map_err(|rule| values.refusal(rule))?;
        }

        let scales = operands.get(Part::Scales(side));
        let tensor_scale = operands.get(Part::TensorScale(side));
        let (scales, tensor_scale) = match (format.scaling, scales) {
            (Scaling::None, None) => (None, tensor_scale),
            (Scaling::None, Some(scales)) if scales.layout().is_ok_and(Layout::is_empty) => {
                (None, tensor_scale)
            }
            (Scaling::None, Some(scales)) => {
                return Err(scales.refusal(format_args!("are given, and {format} has none")));
            }
            (_, None) => return Err(values.refusal(format_args!("is {format}, so it needs scales"))),
            (Scaling::Scalar, _) if tensor_scale.is_some() => {
                return Err(values.refusal(format_args!("is {format}, whose one scale is its tensor scale")));
            }
            (Scaling::Scalar, scale) => (None, scale),
            (_, scales) => (scales, tensor_scale),
        };
        Ok(Matrix {
            format,
            shape,
            batched,
            values: field,
            scales: scales.map_or(Ok(ScaleArrays::default()), |scales| {
                Matrix::check_scales(scales, format.scaling, shape)
            })?,
            tensor_scale: tensor_scale
                .map(|scale| match format.scaling {
                    Scaling::Scalar => scale.factor(shape[0]),
                    _ => scale.tensor_scale(shape),
                })
                .transpose()?,
            column_order: Matrix::check_order(
                values,
                operands.get(Part::ColumnOrder(side)),
                format,
                shape[2],
            )?,
        })
    }

    /// The same side of the call, if its values had this layout.
    fn with_values(operands: &Operands, side: Side, flat: &Layout) -> Result<Matrix, OpError> {
        let mut all = operands.operands.to_vec();
        for (part, operand) in operands.parts.iter().zip(&mut all) {
            if let (true, Place::Memory { layout, .. }) = (*part == Part::Values(side), &mut operand.place) {
                *layout = flat;
            }
        }
        Matrix::new(&Operands { operands: &all, ..*operands }, side)
    }

    /// The error is the rule that the bytes of integers or of an author's blocks break.
    fn check_weights(
        format: Format,
        stored @ [_, _, bytes]: [usize; 3],
        values: &Field,
    ) -> Result<(), String> {
        let columns = format.columns(bytes);
        if format.stored_columns(columns) != bytes {
            let [shorter, longer] = [columns, columns + 1].map(|columns| format.stored_columns(columns));
            return Err(format!(
                "has rows of {bytes} bytes, and the nearest that {format} has are {shorter} and {longer}"
            ));
        }
        let is_contiguous = values.strides[2] == 1 || bytes == 1;
        if stored.contains(&0)
            || is_contiguous && (format.code.custom().is_some() || values.has_rows_at(ALIGNMENT))
        {
            return Ok(());
        }
        Err(format!(
            "is {format}, so its rows must be contiguous, and those of integers start at multiples of 16 bytes"
        ))
    }

    /// Only a checkpoint makes an order, so it is a permutation.
    fn check_order(
        values: Given,
        order: Option<Given>,
        format: Format,
        columns: usize,
    ) -> Result<Option<u64>, OpError> {
        match (order.map(|order| order.flat(DType::U32)).transpose()?, format.scaling.is_reordered()) {
            (None, false) => Ok(None),
            (Some((address, length)), true) if length == columns => Ok(Some(address)),
            _ => Err(values
                .refusal("has lost or changed its order of columns; pass the `Quantized` as it was loaded")),
        }
    }

    /// The error is the rule that `[items, rows, columns]` breaks.
    pub fn check_size(shape: [usize; 3]) -> Result<(), String> {
        let tiles = || {
            shape[0] as u128 * (shape[1].div_ceil(LEAST_TILE[0]) * shape[2].div_ceil(LEAST_TILE[1])) as u128
        };
        if shape.iter().all(|&size| size <= MAX_SIDE) && tiles() <= i32::MAX as u128 {
            return Ok(());
        }
        Err(format!("is too large at {shape:?}: the limits are 2^27 for an axis and 2^31 tiles of 16 by 8"))
    }

    pub(super) fn check_scales(
        scales: Given,
        scaling: Scaling,
        shape: [usize; 3],
    ) -> Result<ScaleArrays, OpError> {
        let [items, rows, columns] = shape;
        let (address, found) = scales.flat(scaling.dtype())?;
        let each = scaling.count(rows, columns);
        let item_stride = match found {
            _ if found == items * each => each,
            _ if found == each && !scales.operand.role.writes() => 0,
            _ => {
                let needed = items * each;
                let layout = if scaling.is_row_major() { "row-major order" } else { "cuBLASLt's layout" };
                let rule = format!("must be {needed} in {layout} for {rows} by {columns}, not {found}");
                return Err(scales.refusal(rule));
            }
        };
        let alignment = if scaling.is_row_major() { ALIGNMENT } else { size_of::<u32>() };
        if found > 0 && !address.is_multiple_of(alignment as u64) {
            return Err(scales.refusal(format_args!("must start at a multiple of {alignment} bytes")));
        }
        // One item may serve a whole batch.
        Ok(ScaleArrays { address, item_stride: if items == 1 { 0 } else { item_stride } })
    }

    /// The `f32`s that multiply whole rows: its scales, its tensor scale, both or neither.
    pub(super) fn row_factors(&self) -> impl Iterator<Item = ScaleArrays> {
        let tensor_scale = self.tensor_scale.filter(|scale| scale.by_row);
        let scales = (self.format.scaling == Scaling::Row).then_some(self.scales);
        scales.into_iter().chain(
            tensor_scale
                .map(|scale| ScaleArrays { address: scale.address, item_stride: scale.item_stride as usize }),
        )
    }

    /// The shape of the tensor that holds the codes.
    pub fn stored_shape(&self) -> [usize; 3] {
        let [items, rows, columns] = self.shape;
        [items, rows, self.format.stored_columns(columns)]
    }

    /// The shape as it was given.
    pub(super) fn given_shape(&self) -> &[usize] {
        &self.shape[usize::from(!self.batched)..]
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.stored_shape()[2] * self.format.code.dtype().size()
    }

    /// Whether a row's codes follow each other.
    pub(super) fn runs_along_rows(&self) -> bool {
        self.values.strides[2] == 1 || self.stored_shape()[2] <= 1 || self.shape.contains(&0)
    }

    /// Whether the product kernels can fetch it, and the TMA store it, where it lies.
    pub fn is_aligned(&self) -> bool {
        let [item, row, _] = self.values.byte_strides();
        let ascends =
            item >= 0 && (self.shape[1] == 1 || row >= self.row_bytes() as i64) && item.max(row) < 1 << 40;
        self.shape.contains(&0)
            || self.runs_along_rows() && self.values.has_rows_at(self.row_alignment()) && ascends
    }

    /// Its columns as rows, if it has 16-bit codes that run along those and the TMA can fetch them so.
    pub(super) fn turned(&self) -> Option<Matrix> {
        let [items, rows, columns] = self.shape;
        if self.runs_along_rows() || self.format.code.bits() != 16 || rows == 1 {
            return None;
        }
        let [item, row, column] = self.values.strides;
        let values = Field { strides: [item, column, row], ..self.values };
        Some(Matrix { shape: [items, columns, rows], values, ..*self }).filter(Matrix::is_aligned)
    }

    /// What its rows must start at a multiple of. Those of an author's format are no more aligned than their length.
    pub(super) fn row_alignment(&self) -> usize {
        match self.format.code.custom() {
            Some(_) => even_part(self.row_bytes().max(1), ALIGNMENT),
            None => ALIGNMENT,
        }
    }

    /// The items that it has in memory.
    pub(super) fn distinct_items(&self) -> usize {
        if self.values.strides[0] == 0 { 1 } else { self.shape[0] }
    }

    /// Describes its codes, but for a second plane, to the TMA.
    pub(super) fn tensor_map(&self, box_bytes: usize, box_rows: usize) -> TensorMap {
        let code = self.format.code;
        let row_bytes = self.shape[2] * (code.bits() - code.high_bits()) / 8;
        // The stride of an axis of size 1 is never followed, but it must be valid.
        let [item, row, _] = self.values.byte_strides().map(|stride| stride.max(ALIGNMENT as i64) as u64);
        TensorMap {
            address: self.values.address,
            sizes: [row_bytes, self.shape[1], self.distinct_items()].map(|size| size as u64),
            strides: [row, item],
            box_sizes: [box_bytes as u32, box_rows as u32],
            rounds_to_tf32: false,
        }
    }

    /// The same matrix as aligned `code`s, in memory that `allocate` gives for a number of bytes.
    pub fn relocated(&self, code: Code, allocate: impl FnOnce(usize) -> u64) -> Matrix {
        let mut moved = Matrix { format: Format { code, ..self.format }, ..*self };
        let [items, rows, _] = self.shape;
        let row_bytes = moved.row_bytes().next_multiple_of(ALIGNMENT);
        let row = (row_bytes / code.dtype().size()) as i64;
        moved.values = Field {
            dtype: code.dtype(),
            address: allocate(items * rows * row_bytes),
            strides: [if items == 1 { 0 } else { row * rows as i64 }, row, 1],
        };
        moved
    }

    /// Some rows from a multiple of 128 on, to be copied or decoded. Only the scales that are decoded with the
    /// codes follow them.
    pub fn rows(&self, rows: &Range<usize>) -> Matrix {
        let [items, _, columns] = self.shape;
        let mut part = *self;
        let skipped = rows.start as i64 * self.values.byte_strides()[1];
        part.shape = [items, rows.len(), columns];
        part.values.address = self.values.address.wrapping_add_signed(skipped);
        let scaling = self.format.scaling;
        if scaling.is_tiled() || scaling.is_row_major() {
            part.scales.address += (scaling.count(rows.start, columns) * scaling.dtype().size()) as u64;
        }
        part
    }

    /// The same codes, with only the scales that `keeps` accepts and no tensor scale.
    pub(super) fn with_scales_if(&self, keeps: impl FnOnce(Scaling) -> bool) -> Matrix {
        let format = if keeps(self.format.scaling) { self.format } else { Format::plain(self.format.code) };
        Matrix { format, tensor_scale: None, ..*self }
    }

    /// Its scales' address and bytes, if they have padding that a product does not write.
    pub(super) fn padded_scales(&self) -> Option<(u64, usize)> {
        let [items, rows, columns] = self.shape;
        let scaling = self.format.scaling;
        let count = scaling.count(rows, columns);
        let is_padded = count != scaling.plain_shape(rows, columns).iter().product::<usize>();
        is_padded.then_some((self.scales.address, items * count * scaling.dtype().size()))
    }
}
