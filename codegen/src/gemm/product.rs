//! A product whose operands have been checked, and the choice of its kernel.

use std::fmt;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::epilogue::Epilogue;
use super::hopper::Tile;
use super::inputs::{Inputs, output_shape};
use super::mixed::MixedTile;
use super::portable::Blocking;
use super::routing::{Gather, Groups};
use super::{Code, Constants, Conversion, Field, Format, Gating, Matrix, Operands, Part, Scaling, Side};
use crate::dtype::DType;
use crate::kernel::{Limits, Target};
use crate::op::{Op, OpError};
use crate::parameters;

/// Every tile that stores itself whole, and every cluster of those, has a height that divides this.
pub const ROW_UNIT: usize = 512;
/// Up to this many rows, decoding weights in registers beats expanding them in memory for wgmma.
const FEW_ROWS: usize = 128;
/// Above this many rows, decoding B once into 16 bits takes less time than decoding it for each tile.
const MOST_MIXED_ROWS: usize = 4096;
/// Groups never expand more weights than this, which take 1 GiB: a model's experts would take many times that.
const MOST_GROUPED_WEIGHTS: usize = 1 << 29;

parameters! {
    /// Of order.cuh.
    pub(super) struct Window { first: u32, rows: u32, m: u32, items: u32 }
}

/// `D = epilogue(A Bᵀ)`. A and B have only the scales that change along K; the epilogue has the rest.
#[allow(missing_docs)]
pub struct Product<'a> {
    pub a: Matrix,
    pub b: Matrix,
    /// What its kernel writes. That is scratch memory if the output's scale must be measured first.
    pub d: Matrix,
    /// The output, if `d` is not.
    measured: Option<Matrix>,
    /// The rows that its kernel makes. Unless that is all, they start and end at [`ROW_UNIT`]s or with the output.
    pub rows: Range<usize>,
    /// The multiprocessors that its kernel leaves free.
    pub spared: usize,
    /// The multiprocessors that the rules choose its kernel for. At first, those of an H100 SXM.
    pub multiprocessors: usize,
    /// The sizes that a wgmma kernel is chosen to have as constants.
    pub constants: Constants,
    pub(super) gating: Option<Gating>,
    pub(super) groups: Option<Groups>,
    /// With the matrix that it fills.
    gather: Option<(Gather, Matrix)>,
    pub(super) epilogue: Epilogue<'a>,
}

/// A kernel and its tiles. It serves any M.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Choice {
    Portable(Blocking),
    Hopper(Tile),
    Mixed(MixedTile),
}

/// The output as it is quantised, if it has a scalar or a tensor scale that no d_scale settles. An output that the
/// epilogue refuses is left to it.
fn to_be_measured(operands: &Operands, d: &Matrix) -> Option<Matrix> {
    let scaling = match d.format.scaling {
        Scaling::None | Scaling::Scalar if d.format.code.is_fp8() => Scaling::Scalar,
        Scaling::Nv => Scaling::Nv,
        _ => return None,
    };
    let has = |part| operands.get(part).is_some();
    let is_measured = d.tensor_scale.is_some() && !has(Part::DScale) && !has(Part::Accumulation);
    is_measured.then_some(Matrix { format: Format { scaling, ..d.format }, ..*d })
}

impl<'a> Product<'a> {
    /// Checks a call, whose activations may call the caller's `ops`. `allocate` gives the address of some bytes of workspace.
    pub fn new(
        operands: &Operands,
        ops: &'a [Op],
        mut allocate: impl FnMut(usize) -> u64,
    ) -> Result<Product<'a>, OpError> {
        let Inputs { mut a, b, gather, groups, shape } = Inputs::new(operands)?;
        let mut d = Matrix::new(operands, Side::D)?;
        operands.require(
            !d.format.code.is_for_weights(),
            "a product cannot write integers or an author's blocks; `quantize` its result",
        )?;
        if d.shape != shape {
            let rule =
                format!("holds {:?} codes, where {:?} are needed", d.given_shape(), output_shape(operands)?);
            return Err(OpError::bad_operand(operands.call, "out", rule));
        }
        let groups = groups.map(|groups| groups.with_room(&mut allocate));
        let gather = gather.map(|gather| {
            Gather::make_room(&mut a, &mut allocate);
            (gather, a)
        });
        let measured = to_be_measured(operands, &d);
        if measured.is_some() {
            d = d.with_scales_if(|_| false).relocated(Code::F32, &mut allocate);
        }
        let mut epilogue = Epilogue::new(operands, [&a, &b, &d], groups.is_some(), ops, allocate)?;
        if measured.is_some() && groups.is_some() {
            // No tile writes the rows that are in no group.
            epilogue.cleared.push((d.values.address, shape[1] * d.values.byte_strides()[1] as usize));
        }
        let [a, b] = [a, b].map(|matrix| matrix.with_scales_if(|scaling| scaling.block().is_some()));
        Ok(Product {
            a,
            b,
            d,
            measured,
            rows: 0..shape[1],
            multiprocessors: Limits::from(Target::HOPPER).multiprocessors,
            spared: 0,
            constants: Constants::fixed_in(operands),
            gating: operands.gating,
            groups,
            gather,
            epilogue,
        })
    }

    /// Whether there is nothing to make.
    pub fn is_empty(&self) -> bool {
        self.d.shape.contains(&0) || self.b.shape[0] == 0
    }

    /// The address and the bytes of all that must be zero before the kernel starts.
    pub fn cleared(&self) -> &[(u64, usize)] {
        &self.epilogue.cleared
    }

    /// If there is a bias gradient: the address of `[items, strips of 16 rows, N]` sums, and where theirs goes.
    pub fn bias_gradient(&self) -> Option<(u64, Field)> {
        self.epilogue.bias_gradient
    }

    pub(super) fn formats(&self) -> [Format; 2] {
        [self.a.format, self.b.format]
    }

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
        if is_fp8 { self.formats().map(|format| format.code) } else { [self.half(); 2] }
    }

    /// How many columns of the product make one of the output.
    pub(super) fn sides(&self) -> usize {
        1 + usize::from(self.gating.is_some())
    }

    /// The narrowest strip that the epilogue can take.
    pub(super) fn least_columns(&self) -> usize {
        self.d.format.scaling.block().unwrap_or(8)
    }

    /// The rows of an item that the rules plan for. Rounding them up keeps the kernels few.
    pub(super) fn planned_rows(&self) -> usize {
        let Some(groups) = self.groups else { return self.rows.len().next_power_of_two().clamp(16, 8192) };
        // Groups differ in size. A low tile costs little more at twice the height, and a second one reads B again.
        let average = self.rows.len().div_ceil(groups.count.max(1)).next_power_of_two();
        (2 * average).min(64).max(average).clamp(16, 8192)
    }

    /// The same in four steps to each doubling, for tiles that come in as many heights.
    pub(super) fn finely_planned_rows(&self) -> usize {
        let coarse = self.planned_rows();
        let step = (coarse / 8).max(16);
        if self.groups.is_some() { coarse } else { self.rows.len().clamp(1, coarse).next_multiple_of(step) }
    }

    /// The items that they plan for.
    pub(super) fn planned_items(&self) -> usize {
        self.groups.map_or(self.d.shape[0], |groups| groups.most_filled()).next_power_of_two()
    }

    /// The most rows of tiles that its kernel can make.
    pub(super) fn slabs(&self, height: usize) -> usize {
        let whole = self.d.shape[0] * self.rows.len().div_ceil(height);
        self.groups.map_or(whole, |groups| groups.most_slabs(height))
    }

    /// The rows that its kernel makes, if it has no groups.
    pub(super) fn window(&self) -> Window {
        let [items, m, _] = self.d.shape.map(|size| size as u32);
        Window { first: self.rows.start as u32, rows: self.rows.len() as u32, m, items }
    }

    /// How many clusters of this many blocks run at once, with a block on each multiprocessor that is not spared.
    pub(super) fn resident_clusters(&self, cluster_size: usize) -> usize {
        (self.multiprocessors.saturating_sub(self.spared) / cluster_size).max(1)
    }

    /// The kernel that the rules choose, which is the portable one if `portable`.
    pub fn choose(&self, target: Target, portable: bool) -> Result<Choice, OpError> {
        if target.capability().is_some_and(|capability| capability < 80) {
            return Err(OpError::misuse("matmul", format!("it needs sm_80 or later, not {target}")));
        }
        let expands = self.wgmma_codes() != self.formats().map(|format| format.code);
        let splits =
            self.half() == Code::BF16 && self.formats().iter().any(|format| format.code == Code::F16);
        // wgmma's columns take their scales 8 at a time.
        let straddles = self.gating == Some(Gating::Halves) && !self.d.shape[2].is_multiple_of(8);
        let weights = self.b.shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        let is_vast = self.groups.is_some()
            && weights > MOST_GROUPED_WEIGHTS
            && self.wgmma_codes()[1] != self.b.format.code;
        let decodes_in_registers = expands && self.planned_rows() <= FEW_ROWS || is_vast;
        let suits_hopper = self.a.shape[2] > 0 && !splits && !straddles && !decodes_in_registers;
        let for_hopper = target == Target::HOPPER && !portable;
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

    /// `choice`, and then other tiles for the same kernel that are worth timing.
    pub fn candidates(&self, choice: Choice) -> Vec<Choice> {
        let rivals: Vec<Choice> = match choice {
            Choice::Portable(blocking) => blocking.candidates(self).map(Choice::Portable).collect(),
            Choice::Hopper(_) => Tile::candidates(self).map(Choice::Hopper).collect(),
            Choice::Mixed(_) => MixedTile::candidates(self).map(Choice::Mixed).collect(),
        };
        [choice].into_iter().chain(rivals.into_iter().filter(|rival| *rival != choice)).collect()
    }

    /// The type that tensor cores multiply in.
    pub fn math(&self, choice: Choice) -> DType {
        if let Choice::Hopper(_) = choice { self.wgmma_codes()[0] } else { self.half() }.dtype()
    }

    /// If the kernel cannot multiply a side's codes, or fetch them where they lie, puts room for others in their
    /// place. It returns what must fill that, for A and for B. `allocate` gives the address of some bytes of workspace.
    pub fn relocate(
        &mut self,
        choice: Choice,
        mut allocate: impl FnMut(usize) -> u64,
    ) -> [Option<Matrix>; 2] {
        let [a_code, b_code] = self.codes_read(choice);
        let b = Product::make_room(&mut self.b, b_code, None, &mut allocate);
        // A follows the order that B has by now.
        [Product::make_room(&mut self.a, a_code, self.b.column_order, &mut allocate), b]
    }

    /// The codes that a kernel reads, for A and for B.
    fn codes_read(&self, choice: Choice) -> [Code; 2] {
        let [a, b] = self.formats().map(|format| format.code);
        match choice {
            Choice::Hopper(_) => self.wgmma_codes(),
            Choice::Portable(_) if !a.is_for_weights() => [a, b],
            Choice::Portable(_) | Choice::Mixed(_) => [self.half(), b],
        }
    }

    /// Gives back the matrix as it was, if it must move to have these codes, this order of columns, or aligned rows.
    fn make_room(
        matrix: &mut Matrix,
        code: Code,
        order: Option<u64>,
        allocate: impl FnOnce(usize) -> u64,
    ) -> Option<Matrix> {
        let given = *matrix;
        if given.format.code != code {
            *matrix = given.with_scales_if(Scaling::is_stepped).relocated(code, allocate);
            matrix.column_order = None;
            return Some(given.with_scales_if(|scaling| !scaling.is_stepped()));
        }
        if given.is_aligned() && order.is_none() {
            return None;
        }
        *matrix = given.relocated(code, allocate);
        matrix.column_order = order.or(given.column_order);
        Some(given)
    }

    /// What must run before its kernel, and before `relocate`'s operands are filled.
    pub fn preparations(&self, choice: Choice) -> impl Iterator<Item = Conversion> + use<> {
        let height = match choice {
            Choice::Portable(blocking) => blocking.slab_height(),
            Choice::Hopper(tile) => tile.slab_height(),
            Choice::Mixed(tile) => tile.slab_height(),
        };
        let gathering = self.gather.map(|(gather, to)| gather.copying(&to));
        self.groups.map(|groups| groups.listing(height)).into_iter().chain(gathering)
    }

    /// What must run after its kernel has made every row. `allocate` gives the address of some bytes of workspace.
    pub fn quantizing(&self, allocate: impl FnOnce(usize) -> u64) -> ArrayVec<Conversion, 2> {
        self.measured.map(|out| Conversion::encode(&self.d, &out, None, false, allocate)).unwrap_or_default()
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Choice::Portable(blocking) => blocking.fmt(f),
            Choice::Hopper(tile) => tile.fmt(f),
            Choice::Mixed(tile) => tile.fmt(f),
        }
    }
}
