//! Products of `f32`s on wgmma, by way of the bf16 parts of split.cuh.

use super::block_format::OCTET;
use super::instance::{Argument, Instance};
use super::members::Rows;
use super::weights::Operand;
use super::{Arithmetic, Code, Constants, Conversion, Format, Matrix, Product, Scaling};
use crate::kernel::Address;
use crate::parameters;

/// As parts.cuh has them.
const PARTS: usize = 3;
const SPLIT_K: usize = 64;
/// With a shorter side, splitting takes longer than it saves, and with a shorter K it would add to the error.
const LEAST_SIDE: usize = 256;
/// With fewer multiply-adds, so do its launches.
const LEAST_WORK: usize = 1 << 31;

parameters! {
    struct Split { source: Operand, parts: Rows, items: u32, is_unusual: Address }
}

impl<'a> Product<'a> {
    pub(super) fn pays_to_split(&self) -> bool {
        let sides = [self.planned_rows(), self.b.shape[1], self.b.shape[2]];
        let work = sides.into_iter().fold(self.planned_items(), usize::saturating_mul);
        // Scales of blocks would not follow a chunk of A's rows.
        let is_plain = self.a.format.code.bits() >= 16;
        is_plain && work >= LEAST_WORK && sides.iter().all(|&side| side >= LEAST_SIDE)
    }

    /// The product of its operands' parts. From here on, one of the two is made, as the word at `unusual` says.
    /// `allocate` gives the address of some bytes of workspace.
    pub fn split(&mut self, unusual: u64, allocate: impl FnMut(usize) -> u64) -> Product<'a> {
        self.unusual = Some(unusual);
        self.of_parts(allocate)
    }

    pub(super) fn of_parts(&self, mut allocate: impl FnMut(usize) -> u64) -> Product<'a> {
        let mut parts = self.clone();
        for matrix in [&mut parts.a, &mut parts.b] {
            if matrix.format.scaling == Scaling::None {
                matrix.shape[0] = matrix.distinct_items();
            }
            matrix.format = Format::plain(Code::BF16);
            matrix.shape[2] = matrix.shape[2].next_multiple_of(SPLIT_K) * PARTS;
            matrix.column_order = None;
            *matrix = matrix.relocated(Code::BF16, &mut allocate);
        }
        parts.arithmetic = Arithmetic::Narrow;
        parts.constants = Constants::NONE;
        parts.gather = None;
        parts
    }
}

impl Conversion {
    /// Writes a matrix's parts, and sets the word at `unusual` if they cannot stand for it.
    pub fn split(from: &Matrix, parts: &Matrix, unusual: u64) -> Conversion {
        let members = Split {
            source: Operand::of(from),
            parts: Rows::of(parts),
            items: parts.shape[0] as u32,
            is_unusual: Address(unusual),
        };
        let kernel = Instance::new("split", "Split", members).of([Argument::Weights(from.format)]);
        Conversion::by_pieces("split", kernel, parts, OCTET * PARTS)
    }
}
