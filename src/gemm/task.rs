//! The launches that each kind of job is made of.

use kernsmith_codegen::gemm::{self, Choice, Conversion, Field, Operands, Part, Product, Side};

use super::Scaling;
use crate::sequence::{Memory, Sequence};
use crate::{DType, Layout, Op, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task {
    Product,
    Quantize { floor: bool },
    Dequantize,
    MoveScales { scaling: Scaling, shape: [usize; 2], packs: bool },
}

#[derive(Clone, Debug)]
pub(super) enum Activation {
    Identity,
    Relu,
    Gelu,
    ReluGradient,
    GeluGradient,
    Op(Op),
}

impl Activation {
    pub fn borrowed(&self) -> gemm::Activation<'_> {
        match self {
            Activation::Identity => gemm::Activation::Identity,
            Activation::Relu => gemm::Activation::Relu,
            Activation::Gelu => gemm::Activation::Gelu,
            Activation::ReluGradient => gemm::Activation::ReluGradient,
            Activation::GeluGradient => gemm::Activation::GeluGradient,
            Activation::Op(op) => gemm::Activation::Op(&op.0),
        }
    }
}

impl Task {
    pub fn name(self) -> &'static str {
        match self {
            Task::Product => "matmul",
            Task::Quantize { .. } => "quantize",
            Task::Dequantize => "dequantize",
            Task::MoveScales { packs: true, .. } => "pack_scales",
            Task::MoveScales { packs: false, .. } => "unpack_scales",
        }
    }

    /// What errors call an operand, which is its name in the call's signature.
    pub fn name_of(self, part: Part) -> &'static str {
        match (self, part) {
            (Task::Quantize { .. }, Part::Values(Side::A)) => "x",
            (Task::Dequantize, Part::Values(Side::A)) => "matrix",
            (Task::Dequantize, Part::Scales(Side::A)) => "matrix.scales",
            (Task::Dequantize, Part::TensorScale(Side::A)) => "matrix.tensor_scale",
            (Task::MoveScales { packs, .. }, Part::Scales(side)) if packs == (side == Side::A) => "plain",
            (Task::MoveScales { .. }, Part::Scales(_)) => "packed",
            _ => part.name(),
        }
    }

    /// Checks the operands, and gives `sequence` the launches. A product must have its `choice`.
    pub fn describe(
        self,
        operands: &Operands,
        activation: &Activation,
        choice: Option<Choice>,
        sequence: &mut Sequence,
    ) -> Result<()> {
        match (self, choice) {
            (Task::Product, Some(choice)) => {
                let product =
                    Product::new(operands, activation.borrowed(), |bytes| sequence.allocate(bytes))?;
                multiply(product, choice, sequence)
            }
            (Task::Product, None) => unreachable!("a product's kernel is chosen before it is described"),
            (Task::Quantize { floor }, _) => {
                let launches = Conversion::quantize(operands, floor, |bytes| sequence.allocate(bytes))?;
                launches.iter().try_for_each(|launch| sequence.launch(launch))
            }
            (Task::Dequantize, _) => sequence.launch(&Conversion::dequantize(operands)?),
            (Task::MoveScales { scaling, shape, packs }, _) => {
                sequence.launch(&Conversion::move_scales(operands, scaling, shape, packs)?)
            }
        }
    }
}

fn memory(field: &Field, shape: [usize; 3]) -> Result<Memory> {
    let (address, layout) = field.layout(shape)?;
    Ok((field.dtype, address, layout))
}

fn multiply(mut product: Product, choice: Choice, sequence: &mut Sequence) -> Result<()> {
    for &(address, bytes) in product.cleared() {
        sequence.clear(&(DType::U32, address, Layout::contiguous([bytes / 4])?))?;
    }
    if !product.d.shape.contains(&0) {
        product
            .expand(choice, |bytes| sequence.allocate(bytes))
            .iter()
            .try_for_each(|launch| sequence.launch(launch))?;
        for matrix in [&mut product.a, &mut product.b].into_iter().filter(|matrix| !matrix.is_aligned()) {
            let (aligned, shape) = (
                matrix.relocated(matrix.format.code(), |bytes| sequence.allocate(bytes)),
                matrix.stored_shape(),
            );
            sequence.copy(&memory(&matrix.values, shape)?, &memory(&aligned.values, shape)?)?;
            *matrix = aligned;
        }
        sequence.launch(&product.kernel(choice, sequence.multiprocessors()))?;
    }
    if let Some((sums, gradient)) = product.bias_gradient() {
        let [items, m, n] = product.d.shape;
        let sums = (DType::F32, sums, Layout::contiguous([items, m.div_ceil(16), n])?);
        sequence.sum(&sums, 1, &memory(&gradient, [items, 1, n])?)?;
    }
    Ok(())
}
