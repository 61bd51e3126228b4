//! The kinds of call.

use kernsmith_codegen::gemm::{Part, Side};

use super::Scaling;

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
}
