//! `index_copy`, `index_add` and `scatter`.
//!
//! Unless atomics are chosen, the indices are sorted first. Those that are equal then make a run, which one thread
//! combines in order.

use kernsmith_codegen::dtype::Kind;
use kernsmith_codegen::index::{Combine, Picked, Steps, Way, along_shape, taken_shape};
use kernsmith_codegen::layout::Shape;
use kernsmith_codegen::op::COMBINES_NUMBERS;

use super::operands::{Placed, check_indices, launch};
use crate::catalog::add;
use crate::family::{Family, Operand, Place, Recorder, Role, Specializing, check_operands, copies};
use crate::ops::operands::shape_of;
use crate::sort::{self, Gives, Rows};
use crate::{Arg, Axis, DType, Integer, LayoutError, Limits, Op, OpError, Precision, Result, op};

/// The most bytes that one atomic step changes.
const ATOMIC_BYTES: usize = 8;

/// The family of scatters. Its operands are the target, the indices and the source.
#[derive(Clone, Debug, PartialEq)]
pub struct Scatter {
    combining: Combining,
    axis: isize,
    pub(super) is_atomic: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Combining {
    Copy,
    Add,
    With(Box<Op>),
}

/// The position that an index picks, or else `size`.
#[op]
fn position<I: Integer, P: Integer>(index: I, size: u64) -> P {
    let position = if index < 0 { index as u64 + size } else { index as u64 };
    position.min(size) as P
}

/// The operands with one rank, as for `scatter`.
struct Aligned<'a> {
    target: Placed<'a>,
    indices: Placed<'a>,
    source: Placed<'a>,
    /// The target's, but for the number of indices along `axis`.
    shape: Shape,
    axis: usize,
}

impl Scatter {
    pub(crate) fn new(combining: Combining, axis: impl Axis) -> Scatter {
        Scatter { combining, axis: axis.signed(), is_atomic: false }
    }

    fn call_name(&self) -> &'static str {
        match self.combining {
            Combining::Copy => "index_copy",
            Combining::Add => "index_add",
            Combining::With(_) => "scatter",
        }
    }

    fn align<'a>(
        &self,
        [target, indices, source]: &'a [Arg; 3],
        recorder: &mut Recorder,
    ) -> Result<Aligned<'a>> {
        let axis = self.axis.position(shape_of(target).len())?;
        let mut shape: Shape = shape_of(target).iter().copied().collect();
        let target = Placed::of(target, Role::Update)?;
        let indices = Placed::of(indices, Role::Read)?;
        let source = Placed::of(source, Role::Read)?;

        if let Combining::With(_) = self.combining {
            let found = along_shape(&shape, indices.layout.shape(), axis)?;
            shape[axis] = found[axis];
            LayoutError::check_shape(&shape, &found)?;
            let source = source.change(|layout| layout.expand(&shape))?;
            return Ok(Aligned { target, indices, source, shape, axis });
        }
        let taken = taken_shape(&shape, indices.layout.shape(), axis)?;
        shape[axis] = indices.layout.len();
        let source = source.change(|layout| layout.expand(&taken))?.reshape(&shape, recorder)?;
        let indices = indices.reshape(&[shape[axis]], recorder)?;
        let indices = indices.change(|layout| Ok(layout.spread(shape.len(), !(1 << axis))))?;
        Ok(Aligned { target, indices, source, shape, axis })
    }

    fn combine<'o>(&self, op: Option<&'o Op>, [target, _, source]: &[Arg; 3]) -> Result<Option<Combine<'o>>> {
        let Some(op) = op else {
            OpError::check_dtype(self.name(), "source", target.dtype(), source.dtype())?;
            return Ok(None);
        };
        let program = op.fused_program(&[target.stand_in(0), source.stand_in(0)])?;
        if !program.takes_only_numbers() {
            return Err(OpError::misuse(self.name(), COMBINES_NUMBERS).into());
        }
        if !program.slots.iter().map(|slot| slot.role).eq([Role::Read, Role::Read, Role::Write]) {
            return Err(
                OpError::misuse(self.name(), "its op takes two numbers by value, and returns one").into()
            );
        }
        OpError::check_dtype(self.name(), "the op's result", target.dtype(), program.slots[2].dtype)?;
        let is_addition = self.is_atomic && *op == add::op() && source.dtype() == target.dtype();
        Ok(Some(Combine { program, is_addition }))
    }

    fn check_atomic(&self, dtype: DType, combine: Option<Combine>) -> Result<()> {
        let is_word = dtype.size() <= ATOMIC_BYTES && Kind::of(dtype) != Kind::Complex;
        if is_word || combine.is_some_and(|combine| combine.is_addition) {
            return Ok(());
        }
        Err(OpError::misuse(self.name(), format!("atomics can only add {dtype}; leave out `atomic`")).into())
    }
}

/// Records a sort of the positions that `indices` pick along `axis`. Gives them, and where each came from.
fn sort_positions(
    indices: Arg,
    axis: usize,
    size: usize,
    recorder: &mut Recorder,
) -> Result<[Arg<'static>; 2]> {
    let dtype = if u32::try_from(size).is_ok() { DType::U32 } else { DType::U64 };
    let sorted =
        [recorder.temporary(dtype, shape_of(&indices))?, recorder.temporary(DType::I64, shape_of(&indices))?];
    let mut call = sort::Call::new("scatter", Gives::Both);
    call.key = Some(position::op().with_types([indices.dtype(), dtype])?);
    call.rows = Rows::Along(axis.signed());
    call.bits = Some(size.max(1).ilog2() as usize + 1);
    call.record(&copies([&indices, &Arg::from(size as u64), &sorted[0], &sorted[1]]), recorder)?;
    Ok(sorted)
}

// SAFETY: the kernels check each position against the axis before they write. Two threads reach one element of the
// target only by atomics, as equal positions are sorted together, and the target overlaps nothing else.
unsafe impl Family for Scatter {
    fn name(&self) -> &str {
        self.call_name()
    }

    fn record(&self, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        check_operands(
            self.name(),
            args,
            &[("target", Role::Update), ("indices", Role::Read), ("source", Role::Read)],
        )?;
        let args: &[Arg; 3] =
            args.first_chunk().ok_or_else(|| OpError::misuse(self.name(), "it takes three operands"))?;
        check_indices(self.name(), &args[1])?;
        let addition = add::op();
        let op = match &self.combining {
            Combining::Copy => None,
            Combining::Add => Some(&addition),
            Combining::With(op) => Some(&**op),
        };
        let combine = self.combine(op, args)?;
        let dtype = args[0].dtype();
        if self.is_atomic {
            self.check_atomic(dtype, combine)?;
        }

        let Aligned { target, indices, source, shape, axis } = self.align(args, recorder)?;
        let size = target.layout.shape()[axis];
        let (target, stride) = target.collapse(axis)?;
        let picked = Picked::new(self.call_name(), size, stride);
        let may_repeat = shape[axis] > 1 && !shape.contains(&0);
        let precision = Precision::of(dtype.compute());
        // WebGPU has no atomics on floats, and the sorted order is among those that atomics may take.
        let is_atomic = self.is_atomic && !recorder.is_for_webgpu();
        let Some(unsorted) = indices.stand_in().filter(|_| may_repeat && !is_atomic) else {
            let way = if is_atomic { Way::Atomic(combine) } else { Way::Direct(combine) };
            launch(way, picked, &[target.operand(), source.operand(), indices.operand()], &shape, recorder)?;
            return Ok(Precision { repeatable: !is_atomic, ..precision });
        };

        let [positions, order] = sort_positions(unsorted, axis, size, recorder)?;
        let (positions, of_sorted) = Placed::of(&positions, Role::Read)?.collapse(axis)?;
        let (order, _) = Placed::of(&order, Role::Read)?.collapse(axis)?;
        let (source, of_source) = source.collapse(axis)?;
        let (indices, of_indices) = indices.collapse(axis)?;
        let steps = Steps { count: shape[axis] as i64, of_source, of_indices, of_sorted };
        let counter = Operand {
            name: "",
            dtype: DType::U64,
            role: Role::Index,
            place: Place::Index { axes: 1 << axis, first: 0 },
        };
        let operands = [
            target.operand(),
            source.operand(),
            indices.operand(),
            positions.operand(),
            order.operand(),
            counter,
        ];
        launch(Way::Sorted(combine, steps), picked, &operands, &shape, recorder)?;
        Ok(precision)
    }

    fn specializing(&self, _: &[Arg], _: Limits) -> Specializing {
        Specializing::WhenFixed
    }
}
