//! The launches that each kind of job is made of.

use kernsmith_codegen::gemm::{Choice, Conversion, Operands, Part, Product, Side};
use kernsmith_codegen::op::Op;

use super::Scaling;
use super::multiply::{Chunks, multiply};
use crate::Result;
use crate::sequence::Sequence;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task {
    Product,
    Quantize { floor: bool },
    Dequantize,
    MoveScales { scaling: Scaling, shape: [usize; 2], packs: bool },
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
        ops: &[Op],
        choice: Option<Choice>,
        chunks: Chunks,
        sequence: &mut Sequence,
    ) -> Result<()> {
        match (self, choice) {
            (Task::Product, Some(choice)) => {
                let product = Product::new(operands, ops, |bytes| sequence.allocate(bytes))?;
                multiply(product, choice, chunks, sequence)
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
