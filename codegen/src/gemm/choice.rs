//! Which kernel makes a product, and what that multiplies in.

use std::fmt;

use super::direct::DirectTile;
use super::hopper::Tile;
use super::mixed::MixedTile;
use super::portable::Blocking;
use super::{Arithmetic, Code, Constants, Format, Gating, Product, Scaling};
use crate::dtype::DType;
use crate::kernel::Target;
use crate::op::OpError;

/// Up to this many rows, decoding weights in registers beats expanding them in memory for wgmma.
const FEW_ROWS: usize = 128;
/// Above this many rows, decoding B once into 16 bits takes less time than decoding it for each tile.
const MOST_MIXED_ROWS: usize = 4096;
/// Groups never expand more quantised weights than this, which take 1 GiB, and no product splits more. A model's
/// experts would take many times that.
const MOST_EXPANDED_WEIGHTS: usize = 1 << 29;

/// A kernel and its tiles. It serves any M.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Choice {
    Portable(Blocking),
    Hopper(Tile),
    Mixed(MixedTile),
    Direct(DirectTile),
    /// The second makes it from the parts of its `f32`s, unless those are unusual.
    Split(DirectTile, Tile),
}

impl Choice {
    /// The rows that its kernel makes at once.
    pub(super) fn slab_height(self) -> usize {
        match self {
            Choice::Portable(blocking) => blocking.slab_height(),
            Choice::Hopper(tile) => tile.slab_height(),
            Choice::Mixed(tile) => tile.slab_height(),
            Choice::Direct(tile) | Choice::Split(tile, _) => tile.slab_height(),
        }
    }

    /// The type of its sums.
    pub fn accumulator(self, product: &Product) -> DType {
        match self {
            Choice::Direct(tile) => tile.sum,
            _ if product.arithmetic == Arithmetic::I8 => DType::I32,
            _ => DType::F32,
        }
    }
}

impl Product<'_> {
    /// The 16-bit type that holds both operands, with their tiled scales multiplied in. If an f16 operand
    /// meets MX scales, none does, and this is the type that it is split into.
    pub(super) fn half(&self) -> Code {
        let any = |holds: fn(&Format) -> bool| self.formats().iter().any(holds);
        let needs_range = any(|format| match format.code {
            Code::BF16 | Code::Custom(_) => true,
            code if code.is_integer() => matches!(format.scaling.dtype(), DType::BF16 | DType::F32),
            _ => format.scaling == Scaling::Mx,
        });
        // FP4 decodes faster to bf16, and FP8 to f16.
        if needs_range || !any(|format| format.code == Code::F16 || format.code.is_fp8()) {
            Code::BF16
        } else {
            Code::F16
        }
    }

    /// What wgmma multiplies, for A and for B.
    pub(super) fn wgmma_codes(&self) -> [Code; 2] {
        let is_fp8 = self.formats().iter().all(|format| format.code.is_fp8() && !format.scaling.is_tiled());
        if is_fp8 || self.arithmetic != Arithmetic::Narrow {
            self.formats().map(|format| format.code)
        } else {
            [self.half(); 2]
        }
    }

    /// The kernel that the rules choose, which is the portable one if `portable`.
    pub fn choose(&self, target: Target, portable: bool) -> Result<Choice, OpError> {
        if target.capability().is_some_and(|capability| capability < 80) {
            return Err(OpError::misuse("matmul", format!("it needs sm_80 or later, not {target}")));
        }
        let for_hopper = target == Target::HOPPER && !portable;
        if self.arithmetic != Arithmetic::Narrow {
            return Ok(self.choose_unrounded(for_hopper));
        }
        let expands = self.wgmma_codes() != self.formats().map(|format| format.code);
        let splits =
            self.half() == Code::BF16 && self.formats().iter().any(|format| format.code == Code::F16);
        let is_vast =
            self.groups.is_some() && self.has_vast_weights() && self.wgmma_codes()[1] != self.b.format.code;
        let decodes_in_registers = expands && self.planned_rows() <= FEW_ROWS || is_vast;
        let suits_hopper = self.suits_wgmma() && !splits && !decodes_in_registers;
        let expanding_pays = suits_hopper && self.planned_rows() > MOST_MIXED_ROWS;
        if let Some(tile) =
            (for_hopper && !splits && !expanding_pays).then(|| MixedTile::choose(self)).flatten()
        {
            return Ok(Choice::Mixed(tile));
        }
        Ok(match for_hopper && suits_hopper {
            true => Choice::Hopper(Tile::choose(self)),
            false => Choice::Portable(Blocking::choose(self, for_hopper)),
        })
    }

    /// The same for `f32`, `f64` and `i8`.
    fn choose_unrounded(&self, for_hopper: bool) -> Choice {
        let direct = DirectTile::choose(self, for_hopper);
        match self.arithmetic {
            _ if !for_hopper || !self.suits_wgmma() => Choice::Direct(direct),
            Arithmetic::Tf32 | Arithmetic::I8 => Choice::Hopper(Tile::choose(self)),
            Arithmetic::F32 if self.pays_to_split() && !self.has_vast_weights() => {
                Tile::for_parts(&self.of_parts(|_| 0))
                    .map_or(Choice::Direct(direct), |tile| Choice::Split(direct, tile))
            }
            _ => Choice::Direct(direct),
        }
    }

    fn has_vast_weights(&self) -> bool {
        let weights = self.b.shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        self.b.format.code.bits() < 16 && weights > MOST_EXPANDED_WEIGHTS
    }

    fn suits_wgmma(&self) -> bool {
        // wgmma's columns take their scales 8 at a time.
        let straddles = self.gating == Some(Gating::Halves) && !self.d.shape[2].is_multiple_of(8);
        self.a.shape[2] > 0 && !straddles
    }

    /// The wgmma kernels that a plan or a job may have chosen for any M that rounds up as this one does.
    pub fn other_forms(mut self) -> impl Iterator<Item = Choice> {
        let most = self.planned_rows();
        let own =
            [Constants::ALL, Constants::BOTH, Constants::NONE].map(|constants| (constants, self.rows.len()));
        let has_others = self.groups.is_none();
        let others = (most / 2 + 1..=most).rev().step_by(self.close_step()).filter(move |_| has_others);
        own.into_iter().chain(others.map(|rows| (Constants::ALL, rows))).map(move |(constants, rows)| {
            self.constants = constants;
            self.rows = 0..rows;
            Choice::Hopper(Tile::choose(&self))
        })
    }

    /// `choice`, and then other tiles for the same kernel that are worth timing.
    pub fn candidates(&self, choice: Choice) -> Vec<Choice> {
        let rivals: Vec<Choice> = match choice {
            Choice::Portable(blocking) => blocking.candidates(self).map(Choice::Portable).collect(),
            Choice::Hopper(_) => Tile::candidates(self).map(Choice::Hopper).collect(),
            Choice::Mixed(_) => MixedTile::candidates(self).map(Choice::Mixed).collect(),
            Choice::Direct(tile) => tile.candidates(self).map(Choice::Direct).collect(),
            Choice::Split(..) => vec![],
        };
        [choice].into_iter().chain(rivals.into_iter().filter(|rival| *rival != choice)).collect()
    }

    /// The type that holds both operands.
    pub(super) fn math(&self) -> DType {
        match self.arithmetic {
            Arithmetic::Narrow => self.half().dtype(),
            Arithmetic::F32 | Arithmetic::Tf32 => DType::F32,
            Arithmetic::F64 => DType::F64,
            Arithmetic::I8 => DType::I8,
        }
    }

    /// The type that a kernel multiplies in.
    pub fn math_of(&self, choice: Choice) -> DType {
        if let Choice::Hopper(_) = choice { self.wgmma_codes()[0].dtype() } else { self.math() }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Choice::Portable(blocking) => blocking.fmt(f),
            Choice::Hopper(tile) => tile.fmt(f),
            Choice::Mixed(tile) => tile.fmt(f),
            Choice::Direct(tile) | Choice::Split(tile, _) => tile.fmt(f),
        }
    }
}
