//! Matrices with their scales, borrowed and owned.

use kernsmith_codegen::gemm;

use super::{Format, Scaling};
use crate::{Arg, DType, Device, Layout, OpError, Result, Tensor};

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
    /// Whether it was given a second tensor scale, which any call that takes it refuses.
    pub(super) repeats_tensor_scale: bool,
}

impl<'a> Matrix<'a> {
    /// Quantised values and their scales, such as the buffers that cuBLASLt takes.
    ///
    /// `values` has [`Code::dtype`](super::Code::dtype), so FP4 has half as many columns. `scales` are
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

    /// Stands for a contiguous matrix of `shape` elements that does not exist, to plan with no device.
    pub fn described(format: Format, shape: impl AsRef<[usize]>) -> Result<Matrix<'static>> {
        let Parts { values, scales, tensor_scale } = parts(format, shape.as_ref(), |dtype, shape| {
            Ok(Arg::described(dtype, Layout::contiguous(shape)?))
        })?;
        Ok(Matrix { format: Some(format), scales, tensor_scale, ..Matrix::from(values) })
    }
}

impl<'a, A: Into<Arg<'a>>> From<A> for Matrix<'a> {
    fn from(values: A) -> Matrix<'a> {
        Matrix {
            format: None,
            values: values.into(),
            scales: None,
            tensor_scale: None,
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
    /// The scales, with one axis, in cuBLASLt's layout.
    pub scales: Tensor,
    /// NVFP4's `f32` for each batch entry, or [for each row](Matrix::tensor_scale).
    pub tensor_scale: Option<Tensor>,
}

impl Quantized {
    /// Takes parts that were stored or made elsewhere. Each call that uses it checks them.
    pub fn from_parts(
        format: Format,
        values: Tensor,
        scales: Tensor,
        tensor_scale: Option<Tensor>,
    ) -> Quantized {
        Quantized { format, values, scales, tensor_scale }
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
                Ok(Quantized { format, values, scales, tensor_scale })
            }
            _ => {
                Err(OpError::misuse(&format.to_string(), "it has no scales, so a plain tensor holds it")
                    .into())
            }
        }
    }

    /// The shape in elements, which for FP4 has twice the columns of `values`.
    pub fn shape(&self) -> Vec<usize> {
        shape_in_codes(Some(self.format), self.values.shape())
    }
}

impl<'a> From<&'a Quantized> for Matrix<'a> {
    fn from(Quantized { format, values, scales, tensor_scale }: &'a Quantized) -> Matrix<'a> {
        Matrix { tensor_scale: tensor_scale.as_ref().map(Arg::from), ..Matrix::new(*format, values, scales) }
    }
}

impl<'a> From<&'a mut Quantized> for Matrix<'a> {
    fn from(Quantized { format, values, scales, tensor_scale }: &'a mut Quantized) -> Matrix<'a> {
        Matrix { tensor_scale: tensor_scale.as_mut().map(Arg::from), ..Matrix::new(*format, values, scales) }
    }
}

pub(super) fn shape_in_codes(format: Option<Format>, of_values: &[usize]) -> Vec<usize> {
    let mut shape = of_values.to_vec();
    if let (Some(columns), Some(format)) = (shape.last_mut(), format) {
        *columns *= format.code().per_element();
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
    let [items, rows, columns] = match *shape {
        [rows, columns] => [1, rows, columns],
        [items, rows, columns] => [items, rows, columns],
        _ => return Err(refusal("a matrix has 2 axes, or 3 with a batch").into()),
    };
    gemm::Matrix::check_size([items, rows, columns])
        .map_err(|rule| OpError::bad_operand(&format.to_string(), "the matrix", rule))?;
    if !columns.is_multiple_of(code.per_element()) {
        return Err(refusal("a byte holds two codes, so rows must have an even length").into());
    }
    let stored_shape = [items, rows, columns / code.per_element()];
    let missing_axes = stored_shape.len() - shape.len();
    let values = make(code.dtype(), &stored_shape[missing_axes..])?;
    let make_scales = || make(scaling.dtype(), &[items * scaling.count(rows, columns)]);
    let scales = (scaling != Scaling::None).then(make_scales).transpose()?;
    let tensor_scale = (scaling == Scaling::Nv).then(|| make(DType::F32, &[items])).transpose()?;
    Ok(Parts { values, scales, tensor_scale })
}
