//! Matrices with their scales, borrowed and owned.

use kernsmith_codegen::gemm;

use super::{BlockFormat, Code, Format, Scaling};
use crate::{Arg, DType, Device, Layout, Op, OpError, Result, Tensor};

/// A borrowed matrix `[rows, columns]`, or a batch of them, with its scales.
///
/// A reference to a [`Quantized`] converts to one, and so does any tensor or view of floats. Where it is
/// written, all its parts must be borrowed mutably.
#[derive(Debug)]
pub struct Matrix<'a> {
    pub(super) format: Option<Format>,
    pub(super) values: Arg<'a>,
    pub(super) scales: Option<Arg<'a>>,
    pub(super) tensor_scale: Option<Arg<'a>>,
    pub(super) column_order: Option<Arg<'a>>,
    /// Whether it was given a second tensor scale, which any call that takes it refuses.
    pub(super) repeats_tensor_scale: bool,
}

impl<'a> Matrix<'a> {
    /// Quantised values and their scales, such as the buffers that cuBLASLt takes.
    ///
    /// `values` has [`Code::dtype`](super::Code::dtype), and [`Format::stored_columns`] in a row. `scales` are
    /// contiguous, [`Scaling::count`] of [`Scaling::dtype`] for each batch entry or for all. `u8` can stand for any
    /// one-byte dtype, and a plain `f32` for a scalar scale.
    pub fn new(format: Format, values: impl Into<Arg<'a>>, scales: impl Into<Arg<'a>>) -> Matrix<'a> {
        Matrix { format: Some(format), scales: Some(scales.into()), ..Matrix::from(values) }
    }

    /// Adds an `f32` that multiplies the whole matrix, as NVFP4 has: a number, or a tensor with one element or
    /// with one for each batch entry. An operand that was merged from several may have one for each row, as `[rows, 1]`
    /// or `[batch, rows, 1]`.
    ///
    /// A matrix has only one, so a call refuses one that had its own already. Use [`alpha`](super::Matmul::alpha) for more.
    #[must_use]
    pub fn tensor_scale(self, scale: impl Into<Arg<'a>>) -> Matrix<'a> {
        // A described one only stood for this.
        let had_one = self.tensor_scale.as_ref().is_some_and(|known| !known.is_described());
        let repeats_tensor_scale = self.repeats_tensor_scale || had_one;
        Matrix { tensor_scale: Some(scale.into()), repeats_tensor_scale, ..self }
    }

    /// The shape in elements, which has more columns than the values if those are packed.
    pub fn shape(&self) -> Vec<usize> {
        shape_in_codes(self.format, self.values.layout().map_or(&[], Layout::shape))
    }

    /// Stands for a contiguous matrix of `shape` elements that does not exist, to plan with no device.
    pub fn described(format: Format, shape: impl AsRef<[usize]>) -> Result<Matrix<'static>> {
        let Parts { values, scales, tensor_scale } = parts(format, shape.as_ref(), |dtype, shape| {
            Ok(Arg::described(dtype, Layout::contiguous(shape)?))
        })?;
        let columns = &shape.as_ref()[shape.as_ref().len() - 1..];
        let column_order = match format.scaling().is_reordered() {
            true => Some(Arg::described(DType::U32, Layout::contiguous(columns)?)),
            false => None,
        };
        Ok(Matrix { format: Some(format), scales, tensor_scale, column_order, ..Matrix::from(values) })
    }
}

impl<'a, A: Into<Arg<'a>>> From<A> for Matrix<'a> {
    fn from(values: A) -> Matrix<'a> {
        Matrix {
            format: None,
            values: values.into(),
            scales: None,
            tensor_scale: None,
            column_order: None,
            repeats_tensor_scale: false,
        }
    }
}

/// A quantised matrix, or a batch of them, and the owner of its parts.
#[derive(Debug)]
#[non_exhaustive]
pub struct Quantized {
    /// How it is stored.
    pub format: Format,
    /// The quantised values, in row-major order.
    pub values: Tensor,
    /// The scales, with one axis: in cuBLASLt's layout for FP8 and FP4, row-major for integers, and empty for the rest.
    pub scales: Tensor,
    /// NVFP4's `f32` for each batch entry, or [for each row](Matrix::tensor_scale).
    pub tensor_scale: Option<Tensor>,
    /// The true column of each that is stored, if the format is reordered. Kernels trust it to be a permutation.
    pub(super) column_order: Option<Tensor<u32>>,
}

impl Quantized {
    /// Takes parts that were stored or made elsewhere. Each call that uses it checks them.
    pub fn from_parts(
        format: Format,
        values: Tensor,
        scales: Tensor,
        tensor_scale: Option<Tensor>,
    ) -> Quantized {
        Quantized { format, values, scales, tensor_scale, column_order: None }
    }

    /// Takes the bytes of [an author's format](super::block_format), as `[rows, bytes]` or with a batch axis.
    pub fn from_blocks(format: Format, blocks: Tensor<u8>) -> Result<Quantized> {
        if !matches!(format.code(), Code::Custom(_)) {
            return Err(OpError::misuse("from_blocks", format!("{format} is not from `block_format`")).into());
        }
        let scales = blocks.device().zeros_of(format.scaling().dtype(), [0])?;
        Ok(Quantized::from_parts(format, blocks.into_dyn(), scales, None))
    }

    /// The dtype and the shape of its values, its scales and its tensor scale, as far as the format has those.
    pub fn describe_parts(format: Format, shape: impl AsRef<[usize]>) -> Result<Vec<(DType, Vec<usize>)>> {
        let Parts { values, scales, tensor_scale } =
            parts(format, shape.as_ref(), |dtype, own| Ok((dtype, own.to_vec())))?;
        Ok([values].into_iter().chain(scales).chain(tensor_scale).collect())
    }

    /// Room for `shape` elements and their scales, all zero.
    pub fn zeros(device: &Device, format: Format, shape: impl AsRef<[usize]>) -> Result<Quantized> {
        Quantized::made(format, shape.as_ref(), |dtype, shape| device.zeros_of(dtype, shape))
    }

    /// # Safety
    /// Every part must be written before it is read.
    pub(super) unsafe fn uninitialized(
        device: &Device,
        format: Format,
        shape: &[usize],
    ) -> Result<Quantized> {
        Quantized::made(format, shape, |dtype, part| match shape.contains(&0) {
            // No kernel runs, and there may be scales all the same.
            true => device.zeros_of(dtype, part),
            // SAFETY: the caller writes it first.
            false => unsafe { crate::family::uninitialized(device, dtype, part) },
        })
    }

    fn made(
        format: Format,
        shape: &[usize],
        make: impl Fn(DType, &[usize]) -> Result<Tensor>,
    ) -> Result<Quantized> {
        match parts(format, shape, make)? {
            Parts { values, scales: Some(scales), tensor_scale } => {
                Ok(Quantized::from_parts(format, values, scales, tensor_scale))
            }
            Parts { values, .. } if format.code().is_for_weights() => {
                Quantized::from_blocks(format, values.typed()?)
            }
            _ => {
                Err(OpError::misuse(&format.to_string(), "it has no scales, so a plain tensor holds it")
                    .into())
            }
        }
    }

    /// The shape in elements, which has more columns than `values` if those are packed.
    pub fn shape(&self) -> Vec<usize> {
        shape_in_codes(Some(self.format), self.values.shape())
    }
}

impl<'a> From<&'a Quantized> for Matrix<'a> {
    fn from(Quantized { format, values, scales, tensor_scale, column_order }: &'a Quantized) -> Matrix<'a> {
        Matrix {
            tensor_scale: tensor_scale.as_ref().map(Arg::from),
            column_order: column_order.as_ref().map(Arg::from),
            ..Matrix::new(*format, values, scales)
        }
    }
}

impl<'a> From<&'a mut Quantized> for Matrix<'a> {
    fn from(
        Quantized { format, values, scales, tensor_scale, column_order }: &'a mut Quantized,
    ) -> Matrix<'a> {
        Matrix {
            tensor_scale: tensor_scale.as_mut().map(Arg::from),
            column_order: column_order.as_ref().map(Arg::from),
            ..Matrix::new(*format, values, scales)
        }
    }
}

/// A format of your own, whose rows are blocks of `length` weights in `bytes` bytes each.
///
/// `decode` is an `#[op]` of the form `fn(block: &[u8], position: u32) -> f32`, which gives one weight of a block. It
/// is compiled into the kernels that multiply and dequantise. `length` is a multiple of 8.
pub fn block_format(decode: Op, length: usize, bytes: usize) -> Result<Format> {
    Ok(BlockFormat::define(&decode.0, length, bytes)?)
}

pub(super) fn shape_in_codes(format: Option<Format>, of_values: &[usize]) -> Vec<usize> {
    let mut shape = of_values.to_vec();
    if let (Some(columns), Some(format)) = (shape.last_mut(), format) {
        *columns = format.columns(*columns);
    }
    shape
}

struct Parts<T> {
    values: T,
    scales: Option<T>,
    tensor_scale: Option<T>,
}

/// Has `make` make the parts of a matrix, from their dtypes and shapes.
fn parts<T>(
    format: Format,
    shape: &[usize],
    make: impl Fn(DType, &[usize]) -> Result<T>,
) -> Result<Parts<T>> {
    let code = format.code();
    let scaling = format.scaling();
    let refusal =
        |rule: &str| OpError::misuse(&format.to_string(), format!("{rule}, and the shape is {shape:?}"));
    let [ref batch @ .., rows, columns] = *shape else {
        return Err(refusal("a matrix has 2 axes, or more with a batch").into());
    };
    let items = batch.iter().fold(1, |items: usize, &size| items.saturating_mul(size));
    gemm::Matrix::check_size([items, rows, columns])
        .map_err(|rule| OpError::bad_operand(&format.to_string(), "the matrix", rule))?;
    match format.column_unit() {
        unit if columns.is_multiple_of(unit) => {}
        2 => return Err(refusal("a byte holds two codes, so rows must have an even length").into()),
        unit => return Err(refusal(&format!("rows must have a multiple of {unit} columns")).into()),
    }
    let values = make(code.dtype(), &[batch, &[rows, format.stored_columns(columns)]].concat())?;
    let make_scales = || make(scaling.dtype(), &[items * scaling.count(rows, columns)]);
    let scales = (scaling != Scaling::None).then(make_scales).transpose()?;
    let tensor_scale = (scaling == Scaling::Nv).then(|| make(DType::F32, &[items])).transpose()?;
    Ok(Parts { values, scales, tensor_scale })
}
