//! What a product multiplies in, and what its epilogue computes in.

use super::{Code, Matrix, Operands, Scaling};
use crate::dtype::DType;
use crate::op::OpError;

/// No sum of this many products of `i8`s can pass `i32`.
pub const MAX_I8_TERMS: usize = i32::MAX as usize / (128 * 128);

/// It follows from the two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// FP8, f16 or bf16, which hold all codes of 16 bits and fewer.
    Narrow,
    /// One operand or both are `f32`.
    F32,
    /// Both are, and may be rounded to TF32.
    Tf32,
    #[allow(missing_docs)]
    F64,
    #[allow(missing_docs)]
    I8,
}

impl Arithmetic {
    /// Refuses operands that do not pair.
    pub(super) fn of(operands: &Operands, a: &Matrix, b: &Matrix) -> Result<Arithmetic, OpError> {
        let refusal = |rule: &str| Err(OpError::misuse(operands.call, rule));
        match [a.format.code, b.format.code] {
            [Code::I32, _] | [_, Code::I32] => {
                refusal("i32 can be a result, but not an operand; cast it to f64")
            }
            [Code::F64, Code::F64] => Ok(Arithmetic::F64),
            [Code::F64, _] | [_, Code::F64] => refusal("f64 pairs only with f64; cast one"),
            [Code::I8, Code::I8] if a.shape[2] > MAX_I8_TERMS => refusal(&format!(
                "K is {}, and a sum of over {MAX_I8_TERMS} products of i8s could pass i32",
                a.shape[2]
            )),
            [Code::I8, Code::I8] => Ok(Arithmetic::I8),
            [Code::I8, _] | [_, Code::I8] => refusal(
                "i8 pairs only with i8; cast or quantise the other, or use a format such as int8-row-f32",
            ),
            [Code::F16, Code::BF16] | [Code::BF16, Code::F16] => refusal("f16 and bf16 do not mix; cast one"),
            [Code::F32, Code::F32] if operands.allows_tf32 => Ok(Arithmetic::Tf32),
            [Code::F32, _] | [_, Code::F32] => Ok(Arithmetic::F32),
            _ => Ok(Arithmetic::Narrow),
        }
    }

    /// What the epilogue computes in. It refuses an output that these operands cannot have.
    pub(super) fn value(
        self,
        operands: &Operands,
        matrices @ [_, _, d]: [&Matrix; 3],
    ) -> Result<DType, OpError> {
        let code = d.format.code;
        operands.require(
            !code.is_for_weights() && code != Code::I8,
            "a product cannot write narrow integers or an author's blocks; `quantize` its result",
        )?;
        let is_double = match self {
            Arithmetic::F64 => true,
            Arithmetic::I8 => matches!(code, Code::I32 | Code::F64),
            _ => false,
        };
        operands.require(code != Code::I32 || self == Arithmetic::I8, "only a product of i8s writes i32")?;
        operands.require(code != Code::F64 || is_double, "only a product of f64s or of i8s writes f64")?;
        if !is_double {
            return Ok(DType::F32);
        }
        let is_plain =
            |matrix: &&Matrix| matrix.format.scaling == Scaling::None && matrix.tensor_scale.is_none();
        operands.require(
            matrices.iter().all(is_plain) && code.bits() >= 16,
            "a product in f64, or into i32, has no scales and no FP8; use `alpha`, or an output of f32 or 16 bits",
        )?;
        Ok(DType::F64)
    }
}
