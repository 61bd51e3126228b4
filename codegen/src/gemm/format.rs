//! How a matrix is stored.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use super::scaling::INTEGER_UNIT;
use super::{Code, Grouping, Offset, Scaling};
use crate::op::OpError;

/// The second plane of a row's integers is padded to this many bytes, so that every row starts at a multiple.
const PLANE_ALIGNMENT: usize = 16;

/// A [`Code`] and a [`Scaling`].
///
/// It prints and parses as the lower-case name of its constant, such as `fp8-block128` or `nvfp4`, or else as
/// code and scaling, such as `e5m2-row` or `int4-g64-bf16-zp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub(super) code: Code,
    pub(super) scaling: Scaling,
}

macro_rules! named_formats {
    ($($(#[$doc:meta])* $constant:ident = $name:literal, $code:ident, $scaling:expr;)*) => {
        impl Format {
            $($(#[$doc])* pub const $constant: Format = Format { code: Code::$code, scaling: $scaling };)*

            const NAMED: &'static [(&'static str, Format)] = &[$(($name, Format::$constant)),*];
        }
    };
}

named_formats! {
    /// e4m3 with one scale.
    FP8 = "fp8", E4M3, Scaling::Scalar;
    /// e4m3 with a scale for each row.
    FP8_ROW = "fp8-row", E4M3, Scaling::Row;
    /// e4m3 with a scale for each 128 of a row, as DeepSeek's activations have.
    FP8_VEC128 = "fp8-vec128", E4M3, Scaling::Vec128;
    /// e4m3 with a scale for each 128 by 128, as DeepSeek's weights have.
    FP8_BLOCK128 = "fp8-block128", E4M3, Scaling::Block128;
    /// e4m3 with a power of two for each 32 of a row.
    MXFP8 = "mxfp8", E4M3, Scaling::Mx;
    /// e2m1 with a power of two for each 32 of a row.
    MXFP4 = "mxfp4", E2M1, Scaling::Mx;
    /// e2m1 with an e4m3 scale for each 16 of a row, under one `f32` scale.
    NVFP4 = "nvfp4", E2M1, Scaling::Nv;
    /// `i8` with a scale for each row, for products in integers.
    I8_ROW = "i8-row", I8, Scaling::Row;
    /// 4-bit integers with an f16 scale for each 128 of a row.
    INT4 = "int4", Int4, groups(128, Offset::None);
    /// The same with a zero point for each.
    INT4_ZP = "int4-zp", Int4, groups(128, Offset::ZeroPoint);
    /// 8-bit integers with an f16 scale for each 128 of a row.
    INT8 = "int8", Int8, groups(128, Offset::None);
    /// The same with a zero point for each.
    INT8_ZP = "int8-zp", Int8, groups(128, Offset::ZeroPoint);
    /// The weights of GGUF's type of this name. `Checkpoint` takes its blocks apart.
    Q4_0 = "q4_0", Int4, groups(32, Offset::None);
    /// The same.
    Q4_1 = "q4_1", Int4, groups(32, Offset::Minimum);
    /// The same.
    Q5_0 = "q5_0", Int5, groups(32, Offset::None);
    /// The same.
    Q5_1 = "q5_1", Int5, groups(32, Offset::Minimum);
    /// The same.
    Q8_0 = "q8_0", Int8, groups(32, Offset::None);
    /// The same.
    Q4_K = "q4_k", Int4, Scaling::SuperBlocks;
    /// The same.
    Q5_K = "q5_k", Int5, Scaling::SuperBlocks;
    /// The same.
    Q6_K = "q6_k", Int6, Scaling::SignedSuperBlocks;
}

const fn groups(size: u32, offset: Offset) -> Scaling {
    Scaling::Groups(Grouping::of(size, offset))
}

impl Format {
    /// FP8 and FP4 may take cuBLASLt's scales, and only FP4 takes [`Scaling::Nv`]. Integers must have groups or
    /// super-blocks.
    pub fn new(code: Code, scaling: Scaling) -> Result<Format, OpError> {
        let format = Format { code, scaling };
        let rule = match scaling {
            Scaling::Nv if code != Code::E2M1 => "only e2m1 takes NVFP4's scales",
            _ if scaling.is_row_major() != code.is_integer() => {
                "integers, and they alone, have groups or super-blocks"
            }
            Scaling::SuperBlocks if !matches!(code, Code::Int4 | Code::Int5) => {
                "only Q4_K and Q5_K have these scales"
            }
            Scaling::SignedSuperBlocks if code != Code::Int6 => "only Q6_K has these scales",
            _ if scaling != Scaling::None && code.custom().is_some() => {
                "an author's blocks hold their own scales"
            }
            _ if code == Code::I8 && !matches!(scaling, Scaling::None | Scaling::Row) => {
                "i8 takes only row scales"
            }
            _ if scaling != Scaling::None && code.bits() > 8 => "only FP8, FP4 and integers take scales",
            _ => return Ok(format),
        };
        Err(OpError::misuse(&format.to_string(), rule))
    }

    /// What the elements are stored as.
    pub fn code(self) -> Code {
        self.code
    }

    /// Which of them share a scale.
    pub fn scaling(self) -> Scaling {
        self.scaling
    }

    /// The number of columns that a row must have a multiple of.
    pub fn column_unit(self) -> usize {
        match (self.code, self.scaling) {
            (Code::Custom(blocks), _) => blocks.length(),
            (_, Scaling::Groups(_)) => INTEGER_UNIT,
            (code, scaling) if code.is_integer() => scaling.block().unwrap_or(INTEGER_UNIT),
            (code, _) => code.per_element(),
        }
    }

    /// The elements of [`Code::dtype`] that hold a row of this many columns, which are rounded up to the unit.
    pub fn stored_columns(self, columns: usize) -> usize {
        let units = columns.div_ceil(self.column_unit());
        let [low, high] = self.planes_of_unit().map(|elements| units.saturating_mul(elements));
        low.saturating_add(high.div_ceil(PLANE_ALIGNMENT).saturating_mul(PLANE_ALIGNMENT))
    }

    /// The most columns that this many elements hold.
    pub fn columns(self, stored: usize) -> usize {
        let [low, high] = self.planes_of_unit();
        let too_long =
            |&units: &usize| self.stored_columns(units.saturating_mul(self.column_unit())) > stored;
        let units = (0..=stored / (low + high)).rev().find(|units| high == 0 || !too_long(units));
        units.unwrap_or(0).saturating_mul(self.column_unit())
    }

    /// Where some whole units of a row of this many columns are, in each of its planes.
    #[doc(hidden)]
    pub fn planes(self, columns: usize, range: Range<usize>) -> [Range<usize>; 2] {
        let [low, high] = self.planes_of_unit();
        let [first, end, all] = [range.start, range.end, columns].map(|at| at / self.column_unit());
        [first * low..end * low, all * low + first * high..all * low + end * high]
    }

    /// The elements that a unit of columns has in each plane.
    fn planes_of_unit(self) -> [usize; 2] {
        if let Code::Custom(blocks) = self.code {
            return [blocks.bytes(), 0];
        }
        let high = self.code.high_bits();
        [self.code.bits() - high, high].map(|bits| self.column_unit() * bits / (8 * self.code.dtype().size()))
    }

    /// The codes with no scales.
    #[doc(hidden)]
    pub fn plain(code: Code) -> Format {
        Format { code, scaling: Scaling::None }
    }

    fn spelled_out(self) -> String {
        match self.scaling {
            Scaling::None => self.code.name().to_owned(),
            scaling => format!("{}-{scaling}", self.code.name()),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Format::NAMED.iter().find(|(_, format)| format == self) {
            Some((name, _)) => f.pad(name),
            None => f.pad(&self.spelled_out()),
        }
    }
}

impl FromStr for Format {
    type Err = OpError;

    fn from_str(name: &str) -> Result<Format, OpError> {
        if let Some(&(_, format)) = Format::NAMED.iter().find(|(known, _)| *known == name) {
            return Ok(format);
        }
        let mut numbers = Code::NUMBERS
            .into_iter()
            .flat_map(|code| Scaling::OF_FLOATS.map(|scaling| Format { code, scaling }));
        if let Some(Format { code, scaling }) = numbers.find(|format| format.spelled_out() == name) {
            return Format::new(code, scaling);
        }
        let integers = name.split_once('-').and_then(|(code, grouping)| {
            Some((Code::INTEGERS.into_iter().find(|known| known.name() == code)?, Grouping::parse(grouping)?))
        });
        if let Some((code, grouping)) = integers {
            return Format::new(code, Scaling::Groups(grouping?));
        }
        let names = Format::NAMED.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        let reason = format!(
            "no such format; write {names}, or a code and a scaling such as e5m2-row or int4-g64-bf16-zp"
        );
        Err(OpError::misuse(name, reason))
    }
}
