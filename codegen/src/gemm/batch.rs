//! A batch of several axes, which the kernels see as one.
//!
//! They find A and B through a table of the axes, so those are read where they lie. Any other operand must have one
//! stride from each item to the next, and passes through the workspace if it has not.

use arrayvec::ArrayVec;

use super::matrix::ScaleArrays;
use super::product::Window;
use super::{Matrix, Operands, Part, Scaling, Side};
use crate::dtype::DType;
use crate::layout::{Layout, MAX_RANK, Operand, Place, Shape, broadcast, broadcasts_to};
use crate::op::OpError;
use crate::parameters;

const MAX_AXES: usize = MAX_RANK - 2;

parameters! {
    /// Of order.cuh.
    pub(super) struct Batches { first: u32, rows: u32, m: u32, items: u32, axes: [BatchAxis; MAX_AXES], rank: u32 }

    #[derive(Clone, Copy, Default)]
    struct BatchAxis { size: u32, a_items: u32, b_items: u32 }
}

/// A buffer's address, and some elements in it.
pub type Elements = (u64, Layout);

/// Elements that move to or from the workspace.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Transfer {
    pub dtype: DType,
    pub from: Elements,
    pub to: Elements,
}

#[derive(Clone)]
pub(super) struct Batch {
    pub shape: Shape,
    inputs: [Input; 2],
    pub before: Vec<Transfer>,
    pub after: Vec<Transfer>,
}

/// A or B.
#[derive(Clone)]
struct Input {
    /// With all the batch's axes, of which some may have size 1.
    given: Elements,
    /// Whether no one stride leads through its items.
    is_scattered: bool,
    /// How many items a step along each axis passes.
    steps: Shape,
}

/// The steps of items that lie in row-major order.
fn dense_steps(sizes: &[usize]) -> Shape {
    let step = |axis: usize| if sizes[axis] == 1 { 0 } else { sizes[axis + 1..].iter().product() };
    (0..sizes.len()).map(step).collect()
}

fn greatest_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_divisor(b, a % b) }
}

/// The same elements with axes of size 1 in front.
fn with_rank(layout: &Layout, rank: usize) -> Layout {
    layout.spread(rank, ((1u16 << (rank - layout.shape().len())) - 1) as u8)
}

/// One axis in place of the first `count`, if they have one stride.
pub(super) fn merged(layout: &Layout, count: usize) -> Option<Layout> {
    let (outer, inner) = layout.shape().split_at(count);
    let shape: Shape = [outer.iter().product()].iter().chain(inner).copied().collect();
    layout.reshape(shape).ok()
}

/// Whether a matrix's batch has several axes, and no one stride leads through them.
pub fn has_scattered_batch(layout: &Layout) -> bool {
    layout.shape().len() > 3 && merged(layout, layout.shape().len() - 2).is_none()
}

impl Input {
    fn sizes(&self) -> &[usize] {
        &self.given.1.shape()[..self.steps.len()]
    }

    /// Along the batch, with 0 for an axis that is never followed.
    fn strides(&self) -> impl Iterator<Item = isize> {
        self.sizes()
            .iter()
            .zip(self.given.1.strides())
            .map(|(&size, &stride)| if size > 1 { stride } else { 0 })
    }

    /// Its items as one axis. If they are scattered, each starts at some multiple of that stride.
    fn flattened(&self) -> Result<Layout, OpError> {
        let (_, layout) = &self.given;
        let rank = self.steps.len();
        let unit = self.strides().map(isize::unsigned_abs).fold(0, greatest_divisor);
        let shape = [self.sizes().iter().product(), layout.shape()[rank], layout.shape()[rank + 1]];
        let strides = [unit as isize, layout.strides()[rank], layout.strides()[rank + 1]];
        merged(layout, rank).map_or_else(|| Layout::new(shape, strides, layout.offset()), Ok).map_err(refusal)
    }
}

fn refusal(error: impl ToString) -> OpError {
    OpError::misuse("matmul", error.to_string())
}

impl Batch {
    /// There is none unless a matrix has over three axes.
    pub fn of(operands: &Operands) -> Result<Option<Batch>, OpError> {
        let matrix = |side| match operands.get(Part::Values(side))?.operand.place {
            Place::Memory { address, layout } if layout.shape().len() >= 2 => Some((address, layout)),
            _ => None,
        };
        let (Some(a), Some(b)) = (matrix(Side::A), matrix(Side::B)) else { return Ok(None) };
        let [of_a, of_b] = [a, b].map(|(_, layout)| &layout.shape()[..layout.shape().len() - 2]);
        if of_a.len().max(of_b.len()) <= 1 {
            if let Some((_, out)) = matrix(Side::D).filter(|(_, out)| out.shape().len() > 3) {
                let rule = format!("is {:?}, which has more batch axes than `a` and `b`", out.shape());
                return Err(OpError::bad_operand(operands.call, "out", rule));
            }
            return Ok(None);
        }
        operands.require(
            operands.get(Part::Offsets).or(operands.get(Part::Picks)).is_none(),
            "rows that are grouped or gathered have no batch axes, and `b` then has one",
        )?;
        let shape = broadcast([of_a, of_b]).map_err(|_| {
            let rule = format!("has the batch {of_b:?} and `a` has {of_a:?}, which do not broadcast");
            OpError::bad_operand(operands.call, "b", rule)
        })?;
        let inputs = [a, b].map(|(address, layout)| {
            let layout = with_rank(layout, shape.len() + 2);
            let steps = dense_steps(&layout.shape()[..shape.len()]);
            Input { given: (address, layout), is_scattered: merged(&layout, shape.len()).is_none(), steps }
        });
        Ok(Some(Batch { shape, inputs, before: vec![], after: vec![] }))
    }

    /// Lends `then` the operands with one batch axis. `tables` says which of an op's operands are those, and `allocate`
    /// gives the address of some bytes of workspace.
    pub fn flatten<R, A: FnMut(usize) -> u64>(
        mut self,
        operands: &Operands,
        mut tables: impl Iterator<Item = bool>,
        mut allocate: A,
        then: impl FnOnce(&Operands, Batch, A) -> Result<R, OpError>,
    ) -> Result<R, OpError> {
        let accumulates = operands.get(Part::Accumulation).is_some();
        let mut flattened = Vec::with_capacity(operands.parts.len());
        for (part, operand) in operands.parts.iter().zip(operands.operands) {
            let mut stage = |own_axes, is_read| self.flatten_one(operand, own_axes, is_read, &mut allocate);
            flattened.push(match part {
                Part::Values(Side::D) => stage(2, accumulates)?,
                Part::Values(side) => {
                    let input = &self.inputs[*side as usize];
                    Some((input.given.0, input.flattened()?))
                }
                Part::Extra if tables.next() == Some(true) => None,
                // A mask's rows may be longer than what is written of them.
                Part::C | Part::Extra | Part::AuxIn | Part::MaskIn | Part::MaskOut => stage(2, true)?,
                Part::AuxOut => stage(2, false)?,
                Part::Bias => stage(1, true)?,
                Part::BiasGradient => stage(1, false)?,
                Part::Alpha | Part::Beta | Part::CScale | Part::AuxScale | Part::DScale => {
                    let is_one = operand.layout().is_none_or(|layout| layout.len() == 1);
                    if is_one { None } else { stage(0, true)? }
                }
                _ => None,
            });
        }
        let mut all: Vec<Operand> = operands.operands.to_vec();
        for (operand, flat) in all.iter_mut().zip(&flattened) {
            if let Some((address, layout)) = flat {
                operand.place = Place::Memory { address: *address, layout };
            }
        }
        let shape = self.shape.clone();
        then(&Operands { operands: &all, batch: Some(&shape), ..*operands }, self, allocate)
    }

    /// For an operand whose last `own_axes` are not the batch's. It stays as it is if it has no others, and is only read.
    fn flatten_one(
        &mut self,
        operand: &Operand,
        own_axes: usize,
        is_read: bool,
        allocate: impl FnOnce(usize) -> u64,
    ) -> Result<Option<Elements>, OpError> {
        let Place::Memory { address, layout } = operand.place else { return Ok(None) };
        let writes = operand.role.writes();
        let (outer, own) = layout.shape().split_at(layout.shape().len().saturating_sub(own_axes));
        if outer.is_empty() && !writes {
            return Ok(None);
        }
        if if writes { outer != &self.shape[..] } else { !broadcasts_to(outer, &self.shape) } {
            let verb = if writes { "have" } else { "broadcast to" };
            let rule = format!("must {verb} the batch {:?}, and it is {:?}", self.shape, layout.shape());
            return Err(OpError::bad_operand("matmul", operand.name, rule));
        }
        let whole: Shape = self.shape.iter().chain(own).copied().collect();
        let given = (address, layout.expand(&whole).map_err(refusal)?);
        // A factor has no stride of its own.
        if let Some(layout) =
            merged(&given.1, self.shape.len()).filter(|flat| own_axes > 0 || flat.is_contiguous())
        {
            return Ok(Some((address, layout)));
        }
        let dtype = operand.dtype;
        let room = (
            allocate(given.1.len().saturating_mul(dtype.size())),
            Layout::contiguous(&whole).map_err(refusal)?,
        );
        self.before.extend(is_read.then_some(Transfer { dtype, from: given, to: room }));
        self.after.extend(writes.then_some(Transfer { dtype, from: room, to: given }));
        Ok(merged(&room.1, self.shape.len()).map(|layout| (room.0, layout)))
    }

    /// The epilogue looks up scales by the output's item, so those of an operand that is broadcast are spread out.
    pub fn spread_scales(
        &mut self,
        side: Side,
        matrix: &mut Matrix,
        mut allocate: impl FnMut(usize) -> u64,
    ) -> Result<(), OpError> {
        let sizes: Shape = self.inputs[side as usize].sizes().iter().copied().collect();
        let mut spread = |address: &mut u64, each: usize| {
            if each == 0 || sizes == self.shape {
                return Ok(());
            }
            let [own, whole] =
                [&sizes, &self.shape].map(|batch| batch.iter().copied().chain([each]).collect::<Shape>());
            let from = (*address, Layout::contiguous(own)?.expand(&whole)?);
            *address = allocate(from.1.len().saturating_mul(size_of::<f32>()));
            self.before.push(Transfer {
                dtype: DType::F32,
                from,
                to: (*address, Layout::contiguous(whole)?),
            });
            Ok::<_, crate::layout::LayoutError>(())
        };
        if matrix.format.scaling == Scaling::Row {
            let ScaleArrays { address, item_stride } = &mut matrix.scales;
            spread(address, *item_stride).map_err(refusal)?;
        }
        let tensor_scale = matrix.tensor_scale.as_mut();
        tensor_scale
            .map_or(Ok(()), |scale| spread(&mut scale.address, scale.item_stride as usize))
            .map_err(refusal)
    }

    /// Settles where an operand's items are, if they are scattered. They stay if the kernel `reads_in_place` and can
    /// count to each, and are copied if not.
    pub fn locate(
        &mut self,
        side: Side,
        matrix: &mut Matrix,
        reads_in_place: bool,
        allocate: impl FnOnce(usize) -> u64,
    ) -> Result<(), OpError> {
        let input = &mut self.inputs[side as usize];
        if !std::mem::take(&mut input.is_scattered) {
            return Ok(());
        }
        let unit = matrix.values.strides[0] as isize;
        let steps: Option<Shape> =
            input.strides().map(|stride| stride.checked_div(unit)?.try_into().ok()).collect();
        let last = |steps: &Shape| {
            steps.iter().zip(input.sizes()).map(|(step, size)| step * (size - 1)).sum::<usize>()
        };
        if let Some(steps) = steps.filter(|steps| reads_in_place && last(steps) < i32::MAX as usize) {
            matrix.shape[0] = last(&steps) + 1;
            input.steps = steps;
            return Ok(());
        }
        *matrix = matrix.relocated(matrix.format.code, allocate);
        let (address, room) = matrix.values.layout(matrix.stored_shape()).map_err(refusal)?;
        let to = (address, room.reshape(input.given.1.shape()).map_err(refusal)?);
        self.before.push(Transfer { dtype: matrix.values.dtype, from: input.given, to });
        Ok(())
    }

    /// Whether an operand is neither one item for all, nor one for each in the output's order.
    pub fn needs_table(&self) -> bool {
        let in_order = dense_steps(&self.shape);
        self.inputs.iter().any(|input| input.steps != in_order && input.sizes().iter().any(|&size| size > 1))
    }

    pub fn table(&self, Window { first, rows, m, items }: Window) -> Batches {
        let [a, b] = &self.inputs;
        let axis = |axis: usize| BatchAxis {
            size: self.shape[axis] as u32,
            a_items: a.steps[axis] as u32,
            b_items: b.steps[axis] as u32,
        };
        let used: ArrayVec<BatchAxis, MAX_AXES> = (0..self.shape.len()).rev().map(axis).collect();
        let axes = std::array::from_fn(|position| used.get(position).copied().unwrap_or_default());
        Batches { first, rows, m, items, axes, rank: used.len() as u32 }
    }
}
