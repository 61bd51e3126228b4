//! Quantising, dequantising, and moving scales between layouts.

use kernsmith_codegen::gemm::{Part, Side};

use super::fused::{Quantizable, result_of};
use super::matrix::shape_in_codes;
use super::task::Task;
use super::{Format, Job, Matrix, Quantized, Scaling};
use crate::family::{launch_device, uninitialized};
use crate::{Arg, DType, Input, Op, Result, Tensor};

/// Quantises a matrix of `f32`, `bf16` or `f16`, or a batch of them, with blocks along its rows.
///
/// Each code is the nearest to the value over its scale, ties to even. Padding among the scales is zeroed.
///
/// | scaling | a block's scale, where `amax` is its greatest magnitude and `top` the greatest code |
/// |---|---|
/// | those of `f32` | `amax / top`, and at least 2^-126 |
/// | MX | `amax / top` rounded up to a power of two; but see [`Quantize::ocp_floor`] |
/// | NVFP4 | `amax / (6 t)` rounded to the nearest e4m3, where the tensor scale `t` is the matrix's finite `amax / 2688` |
/// | groups of integers | `amax / top`, or with an offset the group's range over the greatest code, rounded up to its dtype |
///
/// A row or a block that holds NaN or infinity gets the scale NaN. A scalar scale is that of the finite values, and
/// the others get FP8's NaN code; FP4 has none, so there the scale is NaN. A finite value never gets a code that would
/// be infinite if it were dequantised to the same dtype.
///
/// Given an op's `lazy` form, it quantises the op's result as that would be stored. One kernel does both unless
/// a scale depends on other rows, as with BLOCK128 or a tensor scale that is measured. That also needs a multiple of
/// 8 columns, and a row op that is declared and runs along the last axis.
pub fn quantize<'a>(x: impl Quantizable<'a>) -> Quantize<'a> {
    let job = Job::of(Task::Quantize { floor: false });
    match x.into_parts() {
        (None, matrix) => Quantize {
            job: matrix.into_iter().fold(job, |job, x| job.with(Part::Values(Side::A), x)),
            source: None,
        },
        (Some(op), args) => Quantize { job, source: Some((op, args)) },
    }
}

/// A matrix that is about to be quantised.
#[derive(Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Quantize<'a> {
    job: Job<'a>,
    /// The op that gives the matrix, and its arguments.
    source: Option<(Op, Vec<Arg<'a>>)>,
}

impl<'a> Quantize<'a> {
    /// Takes MX scales by the OCP's rule, `2^(floor(log2 amax) - floor(log2 top))`. Values above `top` then clip.
    pub fn ocp_floor(mut self) -> Self {
        self.job.family.task = Task::Quantize { floor: true };
        self
    }

    /// Uses this scalar scale, or this tensor scale for NVFP4, which spares a pass over the matrix to find one.
    /// Values that are too large for it saturate.
    ///
    /// FP4 under a given scalar scale could not show a NaN, and is refused.
    pub fn tensor_scale(self, scale: impl Input<'a, f32>) -> Self {
        Quantize { job: self.job.with(Part::StaticScale, scale), ..self }
    }

    /// Names the output. An NVFP4 output must have a place for its tensor scale, unless that was given.
    pub fn to(self, out: impl Into<Matrix<'a>>) -> Job<'a> {
        let mut job = self.job.with_matrix(Side::D, out.into());
        if let Some((op, args)) = self.source {
            job.family.source = Some(Box::new(op));
            job.operands.extend(args);
        }
        job
    }

    /// Runs it, into new tensors.
    pub fn run(self, format: Format) -> Result<Quantized> {
        let (device, shape) = match &self.source {
            Some((op, args)) => (launch_device(op.name(), args)?, result_of(op, args)?.1),
            None => (self.job.device()?, self.job.shape_of(Side::A).iter().copied().collect()),
        };
        // SAFETY: the job writes every part, or fails and they are dropped.
        let mut out = unsafe { Quantized::uninitialized(device, format, &shape)? };
        self.to(&mut out).run()?;
        Ok(out)
    }
}

/// Multiplies a matrix's codes by their scales, into `f32`, `bf16` or `f16`.
pub fn dequantize<'a>(matrix: impl Into<Matrix<'a>>) -> Dequantize<'a> {
    Dequantize(Job::of(Task::Dequantize).with_matrix(Side::A, matrix.into()))
}

/// A matrix that is about to be dequantised.
#[derive(Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Dequantize<'a>(Job<'a>);

impl<'a> Dequantize<'a> {
    /// Takes only these rows, as an embedding does. They are integers of any dtype on the device, with one axis.
    ///
    /// A row of -1 is padding, and gives zeros. Any other outside the matrix is a bad index.
    pub fn gather(self, rows: impl Into<Arg<'a>>) -> Self {
        Dequantize(self.0.with(Part::Picks, rows))
    }

    /// Names the output.
    pub fn to(self, out: impl Into<Arg<'a>>) -> Job<'a> {
        self.0.with(Part::Values(Side::D), out)
    }

    /// Runs it, into a new tensor.
    pub fn run(self, dtype: DType) -> Result<Tensor> {
        let mut shape = shape_in_codes(self.0.family.formats[Side::A as usize], self.0.shape_of(Side::A));
        if let ([.., rows, _], &[picked]) = (&mut shape[..], self.0.shape_of_part(Part::Picks)) {
            *rows = picked;
        }
        // SAFETY: the job writes every element, or fails and the tensor is dropped.
        let mut out = unsafe { uninitialized(self.0.device()?, dtype, &shape)? };
        self.to(&mut out).run()?;
        Ok(out)
    }
}

/// Moves the scales of `[rows, columns]` matrices into cuBLASLt's layout, and zeroes its padding.
///
/// `plain` has [`Scaling::plain_shape`], perhaps after a batch axis, in any layout.
pub fn pack_scales<'a>(
    scaling: Scaling,
    shape: [usize; 2],
    plain: impl Into<Arg<'a>>,
    packed: impl Into<Arg<'a>>,
) -> Job<'a> {
    Job::of(Task::MoveScales { scaling, shape, packs: true })
        .with(Part::Scales(Side::A), plain)
        .with(Part::Scales(Side::D), packed)
}

/// The reverse of [`pack_scales`].
pub fn unpack_scales<'a>(
    scaling: Scaling,
    shape: [usize; 2],
    packed: impl Into<Arg<'a>>,
    plain: impl Into<Arg<'a>>,
) -> Job<'a> {
    Job::of(Task::MoveScales { scaling, shape, packs: false })
        .with(Part::Scales(Side::A), packed)
        .with(Part::Scales(Side::D), plain)
}
