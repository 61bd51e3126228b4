//! A product whose operands have been checked, and the sizes that its kernel is chosen for.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::batch::Batch;
use super::epilogue::Epilogue;
use super::inputs::{Inputs, output_shape};
use super::routing::{Gather, Groups};
use super::{
    Arithmetic, Code, Constants, Conversion, Field, Format, Gating, Matrix, Operands, Part, Scaling, Side,
    user_op,
};
use crate::dtype::DType;
use crate::kernel::{Limits, Target};
use crate::op::{Op, OpError, Program};
use crate::parameters;

/// Every tile that stores itself whole, and every cluster of those, has a height that divides this.
pub const ROW_UNIT: usize = 512;

parameters! {
    /// Of order.cuh.
    pub(super) struct Window { pub first: u32, pub rows: u32, pub m: u32, pub items: u32 }
}

/// `D = epilogue(A Bᵀ)`. A and B have only the scales that change along K; the epilogue has the rest.
#[derive(Clone)]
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
    pub(super) gather: Option<Gather>,
    pub(super) batch: Option<Box<Batch>>,
    pub(super) arithmetic: Arithmetic,
    /// The address of the word that says which kernel makes it, once it has been split.
    pub(super) unusual: Option<u64>,
    pub(super) epilogue: Epilogue<'a>,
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
        allocate: impl FnMut(usize) -> u64,
    ) -> Result<Product<'a>, OpError> {
        let Some(batch) = Batch::of(operands)? else {
            return Product::of_one_batch_axis(operands, ops, None, allocate);
        };
        let product =
            batch.flatten(operands, user_op::tables(operands, ops), allocate, |flat, batch, allocate| {
                Product::of_one_batch_axis(flat, ops, Some(Box::new(batch)), allocate)
            })?;
        Ok(Product { constants: Constants::fixed_in(operands), ..product })
    }

    fn of_one_batch_axis(
        operands: &Operands,
        ops: &'a [Op],
        mut batch: Option<Box<Batch>>,
        mut allocate: impl FnMut(usize) -> u64,
    ) -> Result<Product<'a>, OpError> {
        let Inputs { mut a, mut b, arithmetic, gather, groups, shape } = Inputs::new(operands)?;
        let mut d = Matrix::new(operands, Side::D)?;
        let value = arithmetic.value(operands, [&a, &b, &d])?;
        if d.shape != shape {
            let rule = format!(
                "holds {} codes, where {} are needed",
                operands.shown(d.given_shape()),
                operands.shown(&output_shape(operands)?)
            );
            return Err(OpError::bad_operand(operands.call, "out", rule));
        }
        let groups = groups.map(|groups| groups.with_room(&mut allocate));
        let gather = gather.map(|gather| gather.with_room(&mut a, &mut allocate));
        if let Some(batch) = &mut batch {
            batch.spread_scales(Side::A, &mut a, &mut allocate)?;
            batch.spread_scales(Side::B, &mut b, &mut allocate)?;
        }
        let measured = to_be_measured(operands, &d);
        if measured.is_some() {
            d = d.with_scales_if(|_| false).relocated(Code::F32, &mut allocate);
        }
        let mut epilogue = Epilogue::new(operands, [&a, &b, &d], value, groups.is_some(), ops, allocate)?;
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
            batch,
            arithmetic,
            unusual: None,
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

    /// The caller's ops in order, each with the position of the argument that the product fills.
    pub(crate) fn user_ops(&self) -> impl Iterator<Item = (&'a Program, usize)> {
        self.epilogue.ops.iter().map(|op| (op.program, op.own))
    }

    /// What its epilogue computes in.
    pub fn value(&self) -> DType {
        self.epilogue.value
    }

    pub(super) fn formats(&self) -> [Format; 2] {
        [self.a.format, self.b.format]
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
        self.planned_rows_in_steps((self.planned_rows() / 8).max(16))
    }

    /// The same in eight, for a kernel that is meant for one M.
    pub(super) fn closely_planned_rows(&self) -> usize {
        self.planned_rows_in_steps(self.close_step())
    }

    pub(super) fn close_step(&self) -> usize {
        (self.planned_rows() / 16).max(64).min(self.planned_rows())
    }

    fn planned_rows_in_steps(&self, step: usize) -> usize {
        let coarse = self.planned_rows();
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

    /// What must run after its kernel has made every row. `allocate` gives the address of some bytes of workspace.
    pub fn quantizing(&self, allocate: impl FnOnce(usize) -> u64) -> ArrayVec<Conversion, 2> {
        self.measured.map(|out| Conversion::encode(&self.d, &out, None, false, allocate)).unwrap_or_default()
    }
}
