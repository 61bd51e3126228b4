//! The operands of a call, by the part that each plays.

use std::fmt::Display;

use super::{Activation, Code, Field, Format};
use crate::dtype::DType;
use crate::layout::{Layout, Operand, Place};
use crate::op::OpError;

/// One of a call's matrices. A conversion reads `A` and writes `D`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Side {
    A,
    B,
    D,
}

/// Where gate and up are among the rows of a merged weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Gating {
    /// All the gates come first, and then all the ups.
    Halves,
    /// Each gate is followed by its up, as in gpt-oss.
    Interleaved,
}

impl Gating {
    pub(super) fn name(self) -> &'static str {
        if self == Gating::Halves { "halves" } else { "interleaved" }
    }
}

/// What an operand is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Part {
    Values(Side),
    Scales(Side),
    TensorScale(Side),
    ColumnOrder(Side),
    Alpha,
    /// The factor of the `C` that has as many before it.
    Beta,
    C,
    /// The factor of the output's own values, which are added.
    Accumulation,
    CScale,
    Bias,
    MaskIn,
    MaskOut,
    AuxIn,
    AuxOut,
    AuxScale,
    AuxAmax,
    Amax,
    DScale,
    BiasGradient,
    /// The sums of the rows of A or of B.
    RowSums(Side),
    /// An operand of one of the caller's ops.
    Extra,
    /// Matrices `[count, M, N]` that are added to the product.
    Partial,
    /// Where each group's rows start, and where the last one's end.
    Offsets,
    /// The rows of A that are gathered, or that are dequantised.
    Picks,
    /// The tensor scale to quantise under.
    StaticScale,
}

impl Part {
    /// What errors call it.
    pub fn name(self) -> &'static str {
        match self {
            Part::Values(side) => ["a", "b", "out"][side as usize],
            Part::Scales(side) => ["a.scales", "b.scales", "out.scales"][side as usize],
            Part::TensorScale(side) => {
                ["a.tensor_scale", "b.tensor_scale", "out.tensor_scale"][side as usize]
            }
            Part::ColumnOrder(_) => "the order of columns",
            Part::Alpha => "alpha",
            Part::Beta | Part::Accumulation => "beta",
            Part::C => "c",
            Part::CScale => "c_scale",
            Part::Bias => "bias",
            Part::MaskIn | Part::MaskOut => "mask",
            Part::AuxIn | Part::AuxOut => "aux",
            Part::AuxScale => "aux_scale",
            Part::AuxAmax => "aux_amax",
            Part::Amax => "amax",
            Part::DScale => "d_scale",
            Part::BiasGradient => "bias_gradient",
            Part::RowSums(Side::A) => "bias_gradient_a",
            Part::RowSums(_) => "bias_gradient_b",
            Part::Extra => "an operand of the op",
            Part::Partial => "the partial sums",
            Part::Offsets => "offsets",
            Part::Picks => "rows",
            Part::StaticScale => "tensor_scale",
        }
    }

    /// Whether a call may have several, which all count.
    pub fn repeats(self) -> bool {
        use Part::*;
        matches!(self, Alpha | Beta | C | Accumulation | Bias | MaskIn | AuxIn | Extra | Partial)
    }

    /// Whether a kernel stores to it.
    pub fn is_written(self) -> bool {
        use Part::*;
        matches!(self, Values(Side::D) | Scales(Side::D) | TensorScale(Side::D))
            || matches!(self, MaskOut | AuxOut | AuxAmax | Amax | BiasGradient | RowSums(_))
    }
}

/// A call's operands, before they are checked.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    /// What errors call the call.
    pub call: &'static str,
    #[allow(missing_docs)]
    pub parts: &'a [Part],
    /// One for each of `parts`.
    pub operands: &'a [Operand<'a>],
    /// For each side, unless its dtype tells.
    pub formats: [Option<Format>; 3],
    #[allow(missing_docs)]
    pub gating: Option<Gating>,
    /// In the order in which they are applied. If there is a `gating`, the first joins the two sides.
    pub activations: &'a [Activation],
    /// Whether `f32`s may be rounded to TF32.
    pub allows_tf32: bool,
    /// The axes that each operand's one batch axis stands for, if there were several.
    pub batch: Option<&'a [usize]>,
}

/// A number for each item of a batch: in memory if it has an address, or else a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Factor {
    pub address: u64,
    pub item_stride: u32,
    pub value: f32,
    /// Whether each row has its own.
    pub by_row: bool,
}

impl Factor {
    pub const ONE: Factor = Factor { address: 0, item_stride: 0, value: 1.0, by_row: false };
}

impl<'a> Operands<'a> {
    pub(super) fn all(&self, wanted: Part) -> impl Iterator<Item = Given<'a>> + use<'a> {
        let call = self.call;
        let found = self.parts.iter().zip(self.operands).filter(move |(part, _)| **part == wanted);
        found.map(move |(_, operand)| Given { call, operand })
    }

    pub(super) fn get(&self, part: Part) -> Option<Given<'a>> {
        self.all(part).next()
    }

    /// How many columns of the product make one of the output.
    pub(super) fn sides(&self) -> usize {
        1 + usize::from(self.gating.is_some())
    }

    pub(super) fn factor(&self, part: Part, items: usize) -> Result<Option<Factor>, OpError> {
        self.get(part).map(|given| given.factor(items)).transpose()
    }

    /// A shape for an error. A batch that had several axes is checked by then, and no longer has its own shape.
    pub(super) fn shown(&self, shape: &[usize]) -> String {
        match (self.batch, shape) {
            (Some(_), [.., rows, columns]) => format!("[.., {rows}, {columns}]"),
            _ => format!("{shape:?}"),
        }
    }

    /// Refuses a combination of operands.
    pub(super) fn require(&self, holds: bool, rule: &str) -> Result<(), OpError> {
        if holds { Ok(()) } else { Err(OpError::misuse(self.call, rule)) }
    }
}

/// An operand that can refuse itself.
#[derive(Clone, Copy)]
pub(super) struct Given<'a> {
    call: &'static str,
    pub operand: &'a Operand<'a>,
}

impl<'a> Given<'a> {
    pub fn refusal(&self, rule: impl Display) -> OpError {
        OpError::bad_operand(self.call, self.operand.name, rule.to_string())
    }

    pub fn layout(&self) -> Result<&'a Layout, OpError> {
        self.operand.layout().ok_or_else(|| self.refusal("must be a tensor, not a number"))
    }

    pub fn check_dtype(&self, dtype: DType) -> Result<(), OpError> {
        // Bytes stand for any one-byte type, as buffers from other libraries often have them.
        let as_bytes = self.operand.dtype == DType::U8 && dtype.size() == 1;
        if as_bytes {
            Ok(())
        } else {
            OpError::check_dtype(self.call, self.operand.name, dtype, self.operand.dtype)
        }
    }

    /// The code of an operand that must hold floats.
    pub fn float_code(&self) -> Result<Code, OpError> {
        let dtype = self.operand.dtype;
        Code::of(dtype)
            .filter(|code| code.is_within_f32())
            .ok_or_else(|| self.refusal(format_args!("is {dtype}, where f32, bf16, f16 or FP8 is needed")))
    }

    /// The address and the length of contiguous elements.
    pub fn flat(&self, dtype: DType) -> Result<(u64, usize), OpError> {
        self.check_dtype(dtype)?;
        let layout = self.layout()?;
        if !layout.is_contiguous() {
            return Err(self.refusal("must be contiguous"));
        }
        Ok((self.operand.start(0), layout.len()))
    }

    /// The address of exactly `count` contiguous elements.
    pub fn exactly(&self, dtype: DType, count: usize) -> Result<u64, OpError> {
        match self.flat(dtype)? {
            (address, found) if found == count => Ok(address),
            (_, found) => Err(self.refusal(format_args!("must have {count} elements, not {found}"))),
        }
    }

    /// Its value, if it is a plain `f32`, `f64` or `i32`.
    pub fn number(&self) -> Option<f64> {
        let Place::Value(bytes) = self.operand.place else { return None };
        match self.operand.dtype {
            DType::F32 => Some(f32::from_ne_bytes(*bytes.first_chunk()?).into()),
            DType::F64 => Some(f64::from_ne_bytes(*bytes.first_chunk()?)),
            DType::I32 => Some(i32::from_ne_bytes(*bytes.first_chunk()?).into()),
            _ => None,
        }
    }

    pub fn factor(&self, items: usize) -> Result<Factor, OpError> {
        if let Some(number) = self.number() {
            let value = number as f32;
            if value.is_finite() != number.is_finite() || (value == 0.0) != (number == 0.0) {
                return Err(self.refusal(format_args!("is {number:e}, which f32 does not hold")));
            }
            return Ok(Factor { value, ..Factor::ONE });
        }
        self.check_dtype(DType::F32)?;
        let shared = self.layout()?.len() == 1 && (items == 1 || !self.operand.role.writes());
        let address = self.exactly(DType::F32, if shared { 1 } else { items })?;
        Ok(Factor { address, item_stride: u32::from(!shared), ..Factor::ONE })
    }

    /// A factor, or one for each row if it is read and has a column's shape.
    pub fn tensor_scale(&self, [items, rows, _]: [usize; 3]) -> Result<Factor, OpError> {
        let shape = self.operand.layout().map_or(&[][..], Layout::shape);
        if rows == 1 || !shape.ends_with(&[rows, 1]) || self.operand.role.writes() {
            return self.factor(items);
        }
        let shared = items == 1 || shape.len() == 2;
        let address = self.exactly(DType::F32, if shared { rows } else { items * rows })?;
        Ok(Factor { address, item_stride: if shared { 0 } else { rows as u32 }, value: 1.0, by_row: true })
    }

    /// The operand spread over `[items, rows, columns]` by NumPy's rule. One that is written must fill that.
    pub fn field(&self, shape: [usize; 3]) -> Result<Field, OpError> {
        self.spread(shape, !self.operand.role.writes())
    }

    /// The same for an operand that must fill the shape even if it is only read.
    pub fn whole_field(&self, shape: [usize; 3]) -> Result<Field, OpError> {
        self.spread(shape, false)
    }

    fn spread(&self, shape: [usize; 3], broadcasts: bool) -> Result<Field, OpError> {
        let layout = self.layout()?;
        let size =
            |axis: usize| (axis + layout.shape().len()).checked_sub(3).map_or(1, |own| layout.shape()[own]);
        let fits = |axis: usize| size(axis) == shape[axis] || size(axis) == 1 && broadcasts;
        if layout.shape().len() > 3 || !(0..3).all(fits) {
            let verb = if broadcasts { "broadcast to" } else { "have the shape" };
            let wanted = &shape[usize::from(shape[0] == 1)..];
            return Err(self.refusal(format_args!("must {verb} {wanted:?}, and it is {:?}", layout.shape())));
        }
        let strides = [0, 1, 2].map(|axis| self.operand.along(&shape, axis).0);
        Ok(Field { dtype: self.operand.dtype, address: self.operand.start(0), strides })
    }
}
