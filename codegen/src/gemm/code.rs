//! What a matrix's elements are stored as.

use super::BlockFormat;
use crate::dtype::DType;

/// What each element of a matrix is stored as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Code {
    /// FP4. A `u8` holds two, the first in its low half.
    E2M1,
    /// FP8 with 4 exponent bits.
    E4M3,
    /// FP8 with 5 exponent bits.
    E5M2,
    /// IEEE half precision.
    F16,
    /// bfloat16.
    BF16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// `i8`. Unlike [`Code::Int8`], it is a signed number as it stands, and is multiplied as an integer.
    I8,
    /// `i32`, which a product of [`Code::I8`]s can write.
    I32,
    /// An unsigned integer of 4 bits. `docs/weights.md` says how the integers are packed.
    Int4,
    /// The same of 5 bits.
    Int5,
    /// The same of 6 bits.
    Int6,
    /// The same of 8 bits.
    Int8,
    /// Part of a block that an author's op decodes.
    Custom(&'static BlockFormat),
}

impl Code {
    /// Those that are numbers as they stand. All but the first are dtypes.
    pub(super) const NUMBERS: [Code; 9] = [
        Code::E2M1,
        Code::E4M3,
        Code::E5M2,
        Code::F16,
        Code::BF16,
        Code::F32,
        Code::F64,
        Code::I8,
        Code::I32,
    ];
    pub(super) const INTEGERS: [Code; 4] = [Code::Int4, Code::Int5, Code::Int6, Code::Int8];

    /// The dtype of the tensor that holds the codes.
    pub const fn dtype(self) -> DType {
        match self {
            Code::E4M3 => DType::E4M3,
            Code::E5M2 => DType::E5M2,
            Code::F16 => DType::F16,
            Code::BF16 => DType::BF16,
            Code::F32 => DType::F32,
            Code::F64 => DType::F64,
            Code::I8 => DType::I8,
            Code::I32 => DType::I32,
            _ => DType::U8,
        }
    }

    /// How many whole codes an element of that tensor holds, or 1 if it holds no more than one.
    /// [`Format::stored_columns`](super::Format::stored_columns) gives the length of a row in any format.
    pub const fn per_element(self) -> usize {
        if matches!(self, Code::E2M1 | Code::Int4) { 2 } else { 1 }
    }

    /// The bits of a code. An author's format counts as its bytes.
    #[doc(hidden)]
    pub const fn bits(self) -> usize {
        match self {
            Code::E2M1 | Code::Int4 => 4,
            Code::Int5 => 5,
            Code::Int6 => 6,
            _ => 8 * self.dtype().size(),
        }
    }

    /// How many of those are in a second plane, after the low 4 bits of all the row's codes.
    #[doc(hidden)]
    pub const fn high_bits(self) -> usize {
        self.bits() % 4
    }

    pub(super) fn is_fp8(self) -> bool {
        matches!(self, Code::E4M3 | Code::E5M2)
    }

    /// Whether it is `f32`, or a narrower float.
    #[doc(hidden)]
    pub fn is_within_f32(self) -> bool {
        matches!(self, Code::E2M1 | Code::E4M3 | Code::E5M2 | Code::F16 | Code::BF16 | Code::F32)
    }

    pub(super) fn is_integer(self) -> bool {
        matches!(self, Code::Int4 | Code::Int5 | Code::Int6 | Code::Int8)
    }

    /// Whether only weights.cuh can read it, and no product can write it.
    #[doc(hidden)]
    pub fn is_for_weights(self) -> bool {
        self.is_integer() || self.custom().is_some()
    }

    pub(super) fn custom(self) -> Option<&'static BlockFormat> {
        if let Code::Custom(blocks) = self { Some(blocks) } else { None }
    }

    /// A number's is also its C++ type.
    pub(super) fn name(self) -> &'static str {
        match self {
            Code::E2M1 => "e2m1",
            Code::Int4 => "int4",
            Code::Int5 => "int5",
            Code::Int6 => "int6",
            Code::Int8 => "int8",
            Code::Custom(blocks) => blocks.name(),
            _ => self.dtype().name(),
        }
    }

    /// The code that a tensor of this dtype holds, if the dtype tells.
    #[doc(hidden)]
    pub fn of(dtype: DType) -> Option<Code> {
        Code::NUMBERS[1..].iter().copied().find(|code| code.dtype() == dtype)
    }
}
