//! Which codes share a scale, and where the scales lie.

use std::fmt;

use super::matrix::MAX_SIDE;
use crate::dtype::DType;
use crate::op::OpError;

/// The weights of a super-block of GGUF's K-quants.
const SUPER_BLOCK: usize = 256;
/// The integer codes that fill whole words of both their planes. Groups and rows are made of these.
pub(super) const INTEGER_UNIT: usize = 32;

/// Which codes share a scale that multiplies them. The scales of FP8 and FP4 lie as cuBLASLt has them, and those of
/// integers in row-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scaling {
    /// There are no scales.
    None,
    /// One `f32` for the matrix: `SCALAR_32F`.
    Scalar,
    /// One `f32` for each row: `OUTER_VEC_32F`.
    Row,
    /// One `f32` for each 128 of a row: `VEC128_32F`.
    Vec128,
    /// One `f32` for each 128 by 128: `BLK128x128_32F`.
    Block128,
    /// One ue8m0 for each 32 of a row, in tiles: `VEC32_UE8M0`.
    Mx,
    /// One ue4m3 for each 16 of a row, in tiles, and perhaps an `f32` for the matrix: `VEC16_UE4M3`.
    Nv,
    /// One float for each group of a row's integers, and perhaps an offset.
    Groups(Grouping),
    /// Those of GGUF's Q4_K and Q5_K: 16 bytes for each 256 of a row, with a scale and a minimum for each 32.
    SuperBlocks,
    /// Those of GGUF's Q6_K: 20 bytes for each 256 of a row, with a scale for each 16.
    SignedSuperBlocks,
}

/// What moves a group's integer codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Offset {
    /// A weight is `scale * (code - middle)`, where the middle code is 8 for 4 bits and 128 for 8.
    None,
    /// A weight is `scale * (code - zero)`. The zero point has the dtype of the scale, and is rounded to a whole number.
    ZeroPoint,
    /// A weight is `scale * code + minimum`.
    Minimum,
}

/// How the integers of a row are grouped. Each group has a scale, followed by its [`Offset`] if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grouping {
    size: u32,
    dtype: DType,
    offset: Offset,
    is_reordered: bool,
}

impl Grouping {
    /// The size of a group that is always a whole row.
    pub const WHOLE_ROW: usize = MAX_SIDE;

    /// `size` is a multiple of 32, and a row's last group may be shorter. `dtype` is f16, bf16 or f32.
    pub fn new(size: usize, dtype: DType, offset: Offset) -> Result<Grouping, OpError> {
        let rule = match dtype {
            _ if size == 0 || size > Grouping::WHOLE_ROW || !size.is_multiple_of(INTEGER_UNIT) => {
                format!("a group has a multiple of {INTEGER_UNIT} weights, up to 2^27, not {size}")
            }
            DType::F16 | DType::BF16 | DType::F32 => {
                return Ok(Grouping { dtype, ..Grouping::of(size as u32, offset) });
            }
            _ => format!("a scale is f16, bf16 or f32, not {dtype}"),
        };
        Err(OpError::misuse("a format of integers", rule))
    }

    /// The weights of a group.
    pub fn size(self) -> usize {
        self.size as usize
    }

    /// What moves its codes.
    pub fn offset(self) -> Offset {
        self.offset
    }

    /// Whether the columns are stored in an order of their own, as GPTQ's act-order needs.
    pub fn is_reordered(self) -> bool {
        self.is_reordered
    }

    #[doc(hidden)]
    pub fn reordered(self) -> Grouping {
        Grouping { is_reordered: true, ..self }
    }

    /// With f16 scales.
    pub(super) const fn of(size: u32, offset: Offset) -> Grouping {
        Grouping { size, dtype: DType::F16, offset, is_reordered: false }
    }

    /// The reverse of `Display`.
    pub(super) fn parse(name: &str) -> Option<Result<Grouping, OpError>> {
        let mut words = name.split('-').peekable();
        let size = match words.next()? {
            "row" => Grouping::WHOLE_ROW,
            word => word.strip_prefix('g')?.parse().ok()?,
        };
        let dtype = words.next_if(|word| word.parse::<DType>().is_ok()).and_then(|word| word.parse().ok());
        let offset = match words.next() {
            None => Offset::None,
            Some("zp") => Offset::ZeroPoint,
            Some("min") => Offset::Minimum,
            Some(_) => return None,
        };
        words.next().is_none().then(|| Grouping::new(size, dtype.unwrap_or(DType::F16), offset))
    }
}

/// Such as `g128`, or `row-bf16-zp`.
impl fmt::Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.size() {
            Grouping::WHOLE_ROW => f.write_str("row")?,
            size => write!(f, "g{size}")?,
        }
        let words = [
            (self.dtype != DType::F16).then(|| self.dtype.name()),
            (self.offset == Offset::ZeroPoint).then_some("zp"),
            (self.offset == Offset::Minimum).then_some("min"),
            self.is_reordered.then_some("reordered"),
        ];
        words.into_iter().flatten().try_for_each(|word| write!(f, "-{word}"))
    }
}

impl Scaling {
    pub(super) const OF_FLOATS: [Scaling; 7] = {
        use Scaling::*;
        [None, Scalar, Row, Vec128, Block128, Mx, Nv]
    };

    /// The dtype of the tensor that holds the scales.
    pub const fn dtype(self) -> DType {
        match self {
            Scaling::Mx | Scaling::SuperBlocks | Scaling::SignedSuperBlocks => DType::U8,
            Scaling::Groups(grouping) => grouping.dtype,
            Scaling::Nv => DType::E4M3,
            _ => DType::F32,
        }
    }

    /// The shape of a matrix's scales in plain row-major order.
    pub fn plain_shape(self, rows: usize, columns: usize) -> [usize; 2] {
        match (self, self.block()) {
            (Scaling::Block128, Some(block)) => [rows.div_ceil(block), columns.div_ceil(block)],
            (_, Some(block)) => [rows, columns.div_ceil(block) * self.elements_of_block()],
            (Scaling::Row, _) => [rows, 1],
            (Scaling::Scalar, _) => [1, 1],
            _ => [0, 0],
        }
    }

    /// How many scales a matrix has in cuBLASLt's layout, padding included. It saturates.
    pub fn count(self, rows: usize, columns: usize) -> usize {
        let [lines, blocks] = self.plain_shape(rows, columns);
        let padded = |size: usize, unit: usize| size.div_ceil(unit).saturating_mul(unit);
        let lines = if self.is_tiled() { padded(lines, 128) } else { lines };
        lines.saturating_mul(if self.is_tiled() || self == Scaling::Block128 {
            padded(blocks, 4)
        } else {
            blocks
        })
    }

    /// Where the scale at `[line, block]` of the plain form is in cuBLASLt's layout, for a matrix of this shape.
    #[doc(hidden)]
    pub fn position(self, [rows, columns]: [usize; 2], line: usize, block: usize) -> usize {
        let padded_blocks = self.plain_shape(rows, columns)[1].next_multiple_of(4);
        match self {
            Scaling::Mx | Scaling::Nv => {
                line / 128 * 128 * padded_blocks
                    + block / 4 * 512
                    + line % 32 * 16
                    + line / 32 % 4 * 4
                    + block % 4
            }
            Scaling::Block128 => line * padded_blocks + block,
            _ if self.is_row_major() => line * self.plain_shape(rows, columns)[1] + block,
            _ => line + block * rows,
        }
    }

    /// The codes of a row that share a scale, if scales change along it.
    #[doc(hidden)]
    pub fn block(self) -> Option<usize> {
        match self {
            Scaling::Vec128 | Scaling::Block128 => Some(128),
            Scaling::Mx => Some(32),
            Scaling::Nv => Some(16),
            Scaling::Groups(grouping) => Some(grouping.size()),
            Scaling::SuperBlocks | Scaling::SignedSuperBlocks => Some(SUPER_BLOCK),
            _ => None,
        }
    }

    /// The elements of the tensor of scales that each block has.
    fn elements_of_block(self) -> usize {
        match self {
            Scaling::Groups(grouping) if grouping.offset != Offset::None => 2,
            Scaling::SuperBlocks => 16,
            Scaling::SignedSuperBlocks => 20,
            _ => 1,
        }
    }

    /// Whether it is for integers, and so its scales lie in their plain shape.
    #[doc(hidden)]
    pub fn is_row_major(self) -> bool {
        matches!(self, Scaling::Groups(_) | Scaling::SuperBlocks | Scaling::SignedSuperBlocks)
    }

    #[doc(hidden)]
    pub fn is_reordered(self) -> bool {
        matches!(self, Scaling::Groups(grouping) if grouping.is_reordered)
    }

    /// Whether its scales are bytes, which a product multiplies into the codes.
    pub(super) fn is_tiled(self) -> bool {
        matches!(self, Scaling::Mx | Scaling::Nv)
    }

    /// Whether its scales are `f32`s that change along K, which a product multiplies its partial sums by.
    pub(super) fn is_stepped(self) -> bool {
        matches!(self, Scaling::Vec128 | Scaling::Block128)
    }
}

/// As a format's name has it.
impl fmt::Display for Scaling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Scaling::None => "none",
            Scaling::Scalar => "scalar",
            Scaling::Row => "row",
            Scaling::Vec128 => "vec128",
            Scaling::Block128 => "block128",
            Scaling::Mx => "mx",
            Scaling::Nv => "nv",
            Scaling::Groups(grouping) => return grouping.fmt(f),
            Scaling::SuperBlocks | Scaling::SignedSuperBlocks => "k",
        })
    }
}
