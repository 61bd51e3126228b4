//! A product and the options of its epilogue.

use kernsmith_codegen::gemm::{Activation, Part, Side, output_shape};

use super::call::Mistake;
use super::task::Task;
use super::{Format, Gating, Job, Matrix, Quantized};
use crate::family::uninitialized;
use crate::{Arg, DType, Input, Op, Output, Result, Tensor};

/// `a` times `b` transposed, for `[M, K]` and `[N, K]`. Any axes in front are a batch, and broadcast as in NumPy.
///
/// They hold `f32`, `bf16`, `f16` or any quantised format, in any pairing but `bf16` with `f16`; or both hold `f64`, or
/// both `i8`. One that the kernel cannot fetch where it lies is first copied to the workspace.
pub fn matmul<'a>(a: impl Into<Matrix<'a>>, b: impl Into<Matrix<'a>>) -> Matmul<'a> {
    let job = Job::of(Task::Product).with_matrix(Side::A, a.into());
    Matmul(job.with_matrix(Side::B, b.into()))
}

/// A product that has not run yet. It computes in `f32`, or in `f64` if its operands are that or its output is `i32`:
///
/// 1. `x = alpha * a bᵀ + beta * c_scale * c + bias`
/// 2. `aux = aux_scale * x`, and `aux_amax = max |x|`
/// 3. `y = activation(x)`, for each activation in the order in which they were named
/// 4. `amax = max |y|`, and `bias_gradient` is the sum of `y`'s rows
/// 5. `out = d_scale * y`, quantised if the output has scales
///
/// Alphas, terms and activations may be repeated, and all count. Any other option may be given once. Options may come in
/// any order, except that `add` or `accumulate` after an activation is an error, as it would read as a residual.
///
/// Each factor is a number, or a tensor of that type on the device with one element or with one for each item.
#[derive(Debug)]
#[must_use = "a product does nothing until it is run"]
pub struct Matmul<'a>(Job<'a>);

impl<'a> Matmul<'a> {
    fn with(self, part: Part, arg: impl Into<Arg<'a>>) -> Self {
        Matmul(self.0.with(part, arg))
    }

    /// Refuses `method` after an activation, where it would read as a later step than it is.
    fn before_activations(mut self, method: &'static str) -> Self {
        if !self.0.family.activations.is_empty() {
            self.0.family.mistake.get_or_insert(Mistake::AfterActivation(method));
        }
        self
    }

    /// The next activation joins the two sides, so it must be the first.
    fn with_gating(self, method: &'static str, gating: Gating) -> Self {
        let mut call = self.before_activations(method);
        call.0.family.gating = Some(gating);
        call
    }

    fn activated(mut self, activation: Activation) -> Self {
        self.0.family.activations.push(activation);
        self
    }

    /// Gives each item of `b`, `[E, N, K]`, its own rows of `a` and of the output, as a mixture of experts needs.
    ///
    /// `offsets` are E + 1 `i32`s or `u32`s on the device, and item `e` has the rows `offsets[e]..offsets[e + 1]`,
    /// which may be none. They are never read back, so a captured graph follows them as they change. One that is
    /// negative, past M or below the one before is an [`Error::BadIndex`](crate::Error::BadIndex) from a later call or wait.
    ///
    /// Rows in no group are not written, and in a new output they are zero. An output whose scale is measured is written
    /// whole, with zeros there. With no rows at all, neither is a tensor scale.
    /// Factors, the bias and an op's operands may have an axis of E items in front.
    pub fn grouped(self, offsets: impl Into<Arg<'a>>) -> Self {
        self.with(Part::Offsets, offsets)
    }

    /// Takes row `rows[i]` of `a` as row `i`, so M is the length of these `i32`s or `u32`s on the device.
    ///
    /// -1 gives a row of zeros, as padding. Any other index outside `a` is an [`Error::BadIndex`](crate::Error::BadIndex)
    /// from a later call or wait. The picked rows pass through the workspace.
    pub fn gather(self, rows: impl Into<Arg<'a>>) -> Self {
        self.with(Part::Picks, rows)
    }

    /// Multiplies the product.
    pub fn alpha(self, alpha: impl Into<Arg<'a>>) -> Self {
        self.with(Part::Alpha, alpha)
    }

    /// Adds `beta` times floats that broadcast to the output. If `beta` is 0 they are not read.
    pub fn add(self, beta: impl Into<Arg<'a>>, c: impl Into<Arg<'a>>) -> Self {
        self.before_activations("add").with(Part::Beta, beta).with(Part::C, c)
    }

    /// Does [`Matmul::add`] with the output as `c`. The output must have no scales.
    pub fn accumulate(self, beta: impl Into<Arg<'a>>) -> Self {
        self.before_activations("accumulate").with(Part::Accumulation, beta)
    }

    /// Multiplies `c`, as its scale if it is FP8. There must be just one `c`.
    pub fn c_scale(self, scale: impl Into<Arg<'a>>) -> Self {
        self.with(Part::CScale, scale)
    }

    /// Adds floats of `[N]`, or with batch axes in front, to every row.
    pub fn bias(self, bias: impl Into<Arg<'a>>) -> Self {
        self.with(Part::Bias, bias)
    }

    /// Also writes the first activation's input, to floats of the output's shape.
    pub fn aux(self, aux: impl Into<Arg<'a>>) -> Self {
        self.with(Part::AuxOut, aux)
    }

    /// Multiplies what [`Matmul::aux`] writes.
    pub fn aux_scale(self, scale: impl Into<Arg<'a>>) -> Self {
        self.with(Part::AuxScale, scale)
    }

    /// Writes the greatest magnitude of the first activation's input, over the whole batch, or NaN if there is one.
    pub fn aux_amax(self, amax: impl Into<Arg<'a>>) -> Self {
        self.with(Part::AuxAmax, amax)
    }

    /// Activates by ReLU.
    pub fn relu(self) -> Self {
        self.activated(Activation::Relu)
    }

    /// With one [`Matmul::relu`], also writes which of its inputs were positive: column `j` is bit `j % 8` of its row's
    /// byte `j / 8`. Rows may be longer than that needs.
    pub fn mask(self, mask: impl Output<'a, u8>) -> Self {
        self.with(Part::MaskOut, mask)
    }

    /// Activates by GELU in its `tanh` form, as cuBLASLt does. For the exact one, [`apply`](Matmul::apply) the
    /// catalog's.
    pub fn gelu(self) -> Self {
        self.activated(Activation::Gelu)
    }

    /// Activates by ReLU's derivative: zero where the [`mask`](Matmul::mask) is not set.
    pub fn drelu(self, mask: impl Input<'a, u8>) -> Self {
        self.activated(Activation::ReluGradient).with(Part::MaskIn, mask)
    }

    /// Activates by multiplying with GELU's derivative at `aux`, which has the output's shape and no scale.
    pub fn dgelu(self, aux: impl Into<Arg<'a>>) -> Self {
        self.activated(Activation::GeluGradient).with(Part::AuxIn, aux)
    }

    /// Activates by any op of one result. Its first argument is `x` in the type of the epilogue, or as an `i32` if that is the output's, and `operands` are the rest, in order.
    /// In a text op a variable named `x` is that, wherever it stands.
    ///
    /// They are numbers, or broadcast to the output: `[N]` by column, `[M, 1]` by row, `[M, N]` by element. A
    /// generic op sees narrower floats as that type too.
    pub fn apply(mut self, op: Op, operands: impl IntoIterator<Item = Arg<'a>>) -> Self {
        self.0.family.ops.push(op.0);
        let before = self.0.operands.len();
        let call = operands.into_iter().fold(self, |call, operand| call.with(Part::Extra, operand));
        let count = call.0.operands.len() - before;
        call.activated(Activation::Op { operands: count })
    }

    /// Activates by `silu(gate) * up`, where `b` holds the weights of both. The output has half of its N columns.
    ///
    /// The bias, `c` and `aux` have all N, in the order of `b`'s rows. Other activations may follow, but none may come before.
    pub fn swiglu(self, gating: Gating) -> Self {
        self.with_gating("swiglu", gating).activated(Activation::Swiglu)
    }

    /// Does [`Matmul::swiglu`] with any op in its place. Its arguments named `gate` and `up` are those, or else its
    /// first two are. `operands` are the rest, as for [`Matmul::apply`].
    pub fn gated(self, gating: Gating, op: Op, operands: impl IntoIterator<Item = Arg<'a>>) -> Self {
        self.with_gating("gated", gating).apply(op, operands)
    }

    /// Writes the greatest magnitude before `d_scale`, over the whole batch, or NaN if there is one.
    pub fn amax(self, amax: impl Into<Arg<'a>>) -> Self {
        self.with(Part::Amax, amax)
    }

    /// Writes the sum of the rows after the activation, to floats of `[N]`, with the batch's axes in front.
    pub fn bias_gradient(self, gradient: impl Into<Arg<'a>>) -> Self {
        self.with(Part::BiasGradient, gradient)
    }

    /// Writes the sum of each row of `a`, to the shape of `a` without K. It is cuBLASLt's `BGRADB`.
    ///
    /// A layer's weight gradient is `dyᵀ x`, and with `dyᵀ` as `a` this is its bias gradient. The sums are of the
    /// operand's values, under its scales, and no step of the epilogue touches them.
    pub fn bias_gradient_a(self, gradient: impl Into<Arg<'a>>) -> Self {
        self.with(Part::RowSums(Side::A), gradient)
    }

    /// Does [`Matmul::bias_gradient_a`] for `b`. It is cuBLASLt's `BGRADA`, as its A is `b`.
    pub fn bias_gradient_b(self, gradient: impl Into<Arg<'a>>) -> Self {
        self.with(Part::RowSums(Side::B), gradient)
    }

    /// Lets two `f32` operands be rounded to TF32, which has 11 bits, where that is faster: on sm_90.
    pub fn tf32(mut self) -> Self {
        self.0.family.allows_tf32 = true;
        self
    }

    /// Multiplies the result before it is stored. An output's scalar or tensor scale is set to its reciprocal,
    /// which spares measuring one, and values that are too large for it saturate. An output with 1x128 or MX scales takes none.
    pub fn d_scale(self, scale: impl Into<Arg<'a>>) -> Self {
        self.with(Part::DScale, scale)
    }

    /// Uses the portable kernel on Hopper too, to test what other GPUs run.
    pub fn portable(mut self) -> Self {
        self.0.family.portable = true;
        self
    }

    /// Names the output: floats, `i32` from `i8`s, FP8 with a scalar scale, or FP8 or FP4 with 1x128, MX or NVFP4 scales.
    pub fn to(self, out: impl Into<Matrix<'a>>) -> Job<'a> {
        self.0.with_matrix(Side::D, out.into())
    }

    /// That of its result.
    pub fn shape(&self) -> Result<Vec<usize>> {
        Ok(self.0.with_operands(output_shape)?.to_vec())
    }

    /// Runs it, into a new tensor of floats, or of `i32` if the operands are `i8`.
    pub fn run(self, dtype: DType) -> Result<Tensor> {
        let device = self.0.device()?;
        let shape = self.0.with_operands(output_shape)?;
        let mut out = match self.0.has(Part::Offsets) || self.0.has(Part::Accumulation) {
            true => device.zeros_of(dtype, shape)?,
            // SAFETY: the job writes every element without reading it, or fails and the tensor is dropped.
            false => unsafe { uninitialized(device, dtype, &shape)? },
        };
        self.to(&mut out).run()?;
        Ok(out)
    }

    /// Runs it, into a new quantised matrix that is ready to be the next product's operand.
    ///
    /// A scalar scale or NVFP4's tensor scale is measured, as [`quantize`](super::quantize) does it, so the result passes
    /// through the workspace as `f32`. With a [`d_scale`](Matmul::d_scale) the product's own kernel writes the codes.
    pub fn run_quantized(self, format: Format) -> Result<Quantized> {
        let device = self.0.device()?;
        let shape = self.0.with_operands(output_shape)?;
        let mut out = match self.0.has(Part::Offsets) {
            true => Quantized::zeros(device, format, shape)?,
            // SAFETY: the job writes every part, or fails and they are dropped.
            false => unsafe { Quantized::uninitialized(device, format, &shape)? },
        };
        self.to(&mut out).run()?;
        Ok(out)
    }
}
