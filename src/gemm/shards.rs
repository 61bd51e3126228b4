//! Cutting a quantised matrix into parts, and putting those together.

use std::ops::Range;

use crate::gemm::{Format, Grouping, Quantized, Scaling, pack_scales, unpack_scales};
use crate::{DType, OpError, Result, Tensor, View, ViewMut, catalog};

/// An axis of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Axis {
    /// M of a GEMM's first operand, or N of its second.
    Rows,
    /// K of either operand, or N of the output.
    Columns,
}

/// Cuts a matrix, or each of a batch, into equal parts. Each has a copy of its quantised values, and scales in its own
/// layout.
///
/// A cut through a block that shares a scale is refused. A scale of the whole matrix or of a whole row is repeated.
///
/// A weight in [halves](crate::gemm::Gating::Halves) must not be cut along its rows, as that parts the gates from their
/// ups. Cut the two projections, and [`join`] each rank's pair.
pub fn split(matrix: &Quantized, axis: Axis, parts: usize) -> Result<Vec<Quantized>> {
    let whole = MatrixShape::of("split", matrix)?;
    let scales = plain_scales(matrix)?;
    let length = whole.along(axis);
    if parts == 0 || !length.is_multiple_of(parts) || parts > length.max(1) {
        return Err(OpError::misuse(
            "split",
            format!("{length} {} are not {parts} equal parts", axis.name()),
        )
        .into());
    }
    let each = length / parts;
    if parts > 1 {
        check_cut("split", matrix.format, axis, each)?;
    }
    (0..parts).map(|number| cut(matrix, &scales, axis, number * each..(number + 1) * each)).collect()
}

impl Quantized {
    /// A copy of some rows, of each matrix if it is a batch. Under 128x128 scales they must start at a multiple of 128.
    ///
    /// To look rows up by their numbers, as an embedding does, see [`gather`](super::Dequantize::gather).
    pub fn slice_rows(&self, rows: Range<usize>) -> Result<Quantized> {
        let length = MatrixShape::of("slice_rows", self)?.along(Axis::Rows);
        if rows.start > rows.end || rows.end > length {
            return Err(OpError::misuse("slice_rows", format!("{rows:?} is not within {length} rows")).into());
        }
        check_cut("slice_rows", self.format, Axis::Rows, rows.start)?;
        cut(self, &plain_scales(self)?, Axis::Rows, rows)
    }
}

/// `scales` are the matrix's, in their plain shape.
fn cut(matrix: &Quantized, scales: &Tensor, axis: Axis, range: Range<usize>) -> Result<Quantized> {
    let format = matrix.format;
    let whole = MatrixShape(matrix.shape());
    let shape = whole.with(axis, range.len());
    let position = whole.position(axis);
    let mut values = matrix.values.device().zeros_of(matrix.values.dtype(), shape.of_values(format))?;
    let planes = whole.values_in(format, axis, range.clone());
    for (from, to) in planes.into_iter().zip(shape.values_in(format, axis, 0..range.len())) {
        copy(matrix.values.view().slice(position, from)?, values.view_mut().slice(position, to)?)?;
    }
    let scales = scales.view().slice(position, whole.scales_in(format.scaling(), axis, range.clone()))?;
    let tensor_scale =
        matrix.tensor_scale.as_ref().map(|scale| match axis == Axis::Rows && is_by_row(scale, &whole) {
            true => copied(scale.view().slice(scale.shape().len() - 2, range)?),
            false => copied(scale.view()),
        });
    assemble(matrix, values, scales, tensor_scale.transpose()?, shape)
}

/// The reverse of [`split`]. The parts may differ in length, but each except the last must be whole blocks.
///
/// Scales that the parts would share must be the same in all; it waits for the device to see that they are.
/// Along the rows, tensor scales may differ, and each row then keeps its own.
pub fn join(parts: &[Quantized], axis: Axis) -> Result<Quantized> {
    let refusal = |reason: String| Err(OpError::misuse("join", reason).into());
    let Some(first) = parts.first() else { return refusal("there are no parts".to_owned()) };
    let format = first.format;
    let device = first.values.device();
    let shapes = parts.iter().map(|part| MatrixShape::of("join", part)).collect::<Result<Vec<_>>>()?;
    let whole = shapes[0].with(axis, shapes.iter().map(|shape| shape.along(axis)).sum());
    let shares_scales = spans(format.scaling(), axis);
    let shared = |part: &Quantized| -> Result<_> {
        let scales = shares_scales.then_some(&part.scales);
        let order = part.column_order.iter().map(Tensor::to_bytes);
        scales
            .into_iter()
            .chain(&part.tensor_scale)
            .map(Tensor::to_bytes)
            .chain(order)
            .collect::<Result<Vec<_>>>()
    };
    let mut keeps_rows_scales = false;
    if axis == Axis::Rows && !shares_scales && parts.iter().all(|part| part.tensor_scale.is_some()) {
        for (part, shape) in parts.iter().zip(&shapes) {
            keeps_rows_scales |= shared(part)? != shared(first)?
                || part.tensor_scale.iter().any(|scale| is_by_row(scale, shape));
        }
    }
    let mut tensor_scale = match keeps_rows_scales {
        true => Some(device.zeros_of(DType::F32, whole.with(Axis::Columns, 1).0)?),
        false => first.tensor_scale.as_ref().map(|scale| copied(scale.view())).transpose()?,
    };

    let mut values = device.zeros_of(first.values.dtype(), whole.of_values(format))?;
    let mut scales = device.zeros_of(format.scaling().dtype(), whole.of_scales(format.scaling()))?;
    let mut start = 0;
    for (number, (part, shape)) in parts.iter().zip(&shapes).enumerate() {
        if part.format != format || shape.with(axis, 0) != whole.with(axis, 0) {
            let found = part.format;
            let expected = &shapes[0].0;
            return refusal(format!(
                "part {number} is {found} {:?}, and the first is {format} {expected:?}",
                shape.0
            ));
        }
        if !keeps_rows_scales && shared(part)? != shared(first)? {
            return refusal(format!(
                "part {number} differs from the first in a scale that they would share, or in its order of columns"
            ));
        }
        check_cut("join", format, axis, start)?;
        let range = start..start + shape.along(axis);
        let position = whole.position(axis);
        if let (true, Some(own), Some(all)) = (keeps_rows_scales, &part.tensor_scale, &mut tensor_scale) {
            copy(for_each_row(own, shape)?, all.view_mut().slice(position, range.clone())?)?;
        }
        let planes = shape.values_in(format, axis, 0..range.len());
        for (from, to) in planes.into_iter().zip(whole.values_in(format, axis, range.clone())) {
            copy(part.values.view().slice(position, from)?, values.view_mut().slice(position, to)?)?;
        }
        let scale_range = whole.scales_in(format.scaling(), axis, range);
        copy(plain_scales(part)?.view(), scales.view_mut().slice(position, scale_range)?)?;
        start += shape.along(axis);
    }
    assemble(first, values, scales.view(), tensor_scale, whole)
}

/// Whether one scale serves the whole of an axis.
fn spans(scaling: Scaling, axis: Axis) -> bool {
    let is_by_row = scaling == Scaling::Row || scaling.block() == Some(Grouping::WHOLE_ROW);
    scaling == Scaling::Scalar || is_by_row && axis == Axis::Columns
}

fn is_by_row(tensor_scale: &Tensor, shape: &MatrixShape) -> bool {
    shape.along(Axis::Rows) != 1 && tensor_scale.shape().ends_with(&[shape.along(Axis::Rows), 1])
}

/// A tensor scale, in a shape that broadcasts to one for each row of a matrix.
fn for_each_row<'a>(tensor_scale: &'a Tensor, shape: &MatrixShape) -> Result<View<'a>> {
    let view = tensor_scale.view();
    match shape.0.len() {
        _ if is_by_row(tensor_scale, shape) => Ok(view),
        2 => view.reshape([1, 1]),
        _ => view.reshape([view.layout().len(), 1, 1]),
    }
}

/// Refuses a cut after this many rows or columns, if that is within a block of scales or of codes.
pub(super) fn check_cut(call: &str, format: Format, axis: Axis, at: usize) -> Result<(), OpError> {
    let scaling = format.scaling();
    let unit = match axis {
        Axis::Rows if scaling == Scaling::Block128 => 128,
        Axis::Rows => 1,
        Axis::Columns if scaling.is_reordered() && at > 0 => {
            return Err(OpError::misuse(
                call,
                format!("{format} keeps its columns in an order of its own, so only its rows can be parted"),
            ));
        }
        Axis::Columns => scaling.block().filter(|_| !spans(scaling, axis)).unwrap_or(format.column_unit()),
    };
    if at.is_multiple_of(unit) {
        return Ok(());
    }
    let name = axis.name();
    Err(OpError::misuse(
        call,
        format!("a part of {at} {name} would cut a block: {format} keeps {unit} {name} together"),
    ))
}

impl Axis {
    fn name(self) -> &'static str {
        if self == Axis::Rows { "rows" } else { "columns" }
    }
}

/// A matrix's shape in elements, with its batch axis if it has one.
#[derive(Clone, PartialEq)]
struct MatrixShape(Vec<usize>);

impl MatrixShape {
    fn of(call: &str, matrix: &Quantized) -> Result<MatrixShape> {
        match matrix.shape() {
            shape if matches!(shape.len(), 2 | 3) => Ok(MatrixShape(shape)),
            shape => {
                Err(OpError::misuse(call, format!("a matrix has 2 axes, or 3 with a batch, not {shape:?}"))
                    .into())
            }
        }
    }

    fn position(&self, axis: Axis) -> usize {
        self.0.len() - 2 + axis as usize
    }

    fn along(&self, axis: Axis) -> usize {
        self.0[self.position(axis)]
    }

    fn with(&self, axis: Axis, length: usize) -> MatrixShape {
        let mut changed = self.clone();
        changed.0[self.position(axis)] = length;
        changed
    }

    fn rows_and_columns(&self) -> [usize; 2] {
        [Axis::Rows, Axis::Columns].map(|axis| self.along(axis))
    }

    fn of_scales(&self, scaling: Scaling) -> Vec<usize> {
        let [rows, columns] = self.rows_and_columns();
        [&self.0[..self.0.len() - 2], &scaling.plain_shape(rows, columns)].concat()
    }

    fn of_values(&self, format: Format) -> Vec<usize> {
        self.with(Axis::Columns, format.stored_columns(self.along(Axis::Columns))).0
    }

    /// Where some rows or columns are among the stored values. Columns are in each plane.
    fn values_in(&self, format: Format, axis: Axis, range: Range<usize>) -> Vec<Range<usize>> {
        match axis {
            Axis::Rows => vec![range],
            Axis::Columns => format.planes(self.along(axis), range).into(),
        }
    }

    /// Where they are among the plain scales.
    fn scales_in(&self, scaling: Scaling, axis: Axis, range: Range<usize>) -> Range<usize> {
        let up_to = |end: usize| self.with(axis, end).of_scales(scaling)[self.position(axis)];
        if spans(scaling, axis) { 0..up_to(range.end) } else { up_to(range.start)..up_to(range.end) }
    }
}

/// Whether the scales lie in their plain shape, if there are any.
fn is_plain(scaling: Scaling) -> bool {
    scaling.is_row_major() || scaling == Scaling::None
}

fn plain_scales(matrix: &Quantized) -> Result<Tensor> {
    let scaling = matrix.format.scaling();
    let shape = MatrixShape(matrix.shape());
    if is_plain(scaling) {
        return copied(matrix.scales.view().reshape(shape.of_scales(scaling))?);
    }
    let mut plain = matrix.values.device().zeros_of(scaling.dtype(), shape.of_scales(scaling))?;
    unpack_scales(scaling, shape.rows_and_columns(), &matrix.scales, &mut plain).run()?;
    Ok(plain)
}

/// A matrix with the format and the order of columns of `model`.
fn assemble(
    model: &Quantized,
    values: Tensor,
    plain: View,
    tensor_scale: Option<Tensor>,
    shape: MatrixShape,
) -> Result<Quantized> {
    let scaling = model.format.scaling();
    let [rows, columns] = shape.rows_and_columns();
    let items: usize = shape.0.iter().rev().skip(2).product();
    let mut scales = values.device().zeros_of(scaling.dtype(), [items * scaling.count(rows, columns)])?;
    match is_plain(scaling) {
        true => copy(plain, scales.view_mut().reshape(shape.of_scales(scaling))?)?,
        false => pack_scales(scaling, [rows, columns], plain, &mut scales).run()?,
    }
    let order = model.column_order.as_ref().map(|order| copied(order.view().into_dyn())?.typed());
    Ok(Quantized {
        column_order: order.transpose()?,
        ..Quantized::from_parts(model.format, values, scales, tensor_scale)
    })
}

fn copy(from: View, to: ViewMut) -> Result<()> {
    catalog::copy::op().run(&mut [from.into(), to.into()])
}

fn copied(from: View) -> Result<Tensor> {
    let mut to = from.device().zeros_of(from.dtype(), from.shape())?;
    copy(from, to.view_mut()).map(|()| to)
}
