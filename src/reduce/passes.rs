//! A reduction's one or two launches.
//!
//! With too few outputs to occupy the device, the first launch folds slices of the reduced axes into a
//! workspace, and the second folds those. No atomics are involved, so the order never varies.

use arrayvec::ArrayVec;
use kernsmith_codegen::layout::{Shape, axis_set, broadcast_shape};
use kernsmith_codegen::op::Program;
use kernsmith_codegen::reduce::{Reducer, Reduction};
use smallvec::SmallVec;

use super::call::Call;
use super::total::total_dtype;
use crate::elementwise::operands::{Slots, bind, check_operand_count, dtypes};
use crate::family::{Family, Operand, Place, Planned, Recorder, Role, check_apart, check_output};
use crate::{Arg, DType, Layout, LayoutError, Limits, OpError, Precision, Result, Scalar};

// SAFETY: a kernel visits only elements of the checked layouts and of the workspace, and one thread writes each output.
unsafe impl Family for Call {
    const READS_NUMBERS: bool = false;

    fn name(&self) -> &str {
        self.combine.name()
    }

    fn record(&self, operands: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        let (out, inputs) = self.split(operands)?;
        let prepared = Prepared::new(self, inputs)?;
        check_output(self.name(), "out", out)?;
        let read = inputs.iter().map(|input| (input, input.operand("an input", Role::Read)));
        check_apart(read.chain([(out, out.operand("out", Role::Write))]), false)?;
        prepared.record(inputs, out, recorder)?;
        Ok(prepared.precision())
    }

    fn follow(&mut self, operands: &[Arg], _: Limits, planned: &Planned<Self>) -> Result<()> {
        let (_, inputs) = self.split(operands)?;
        let (_, planned_inputs) = self.split(&planned.operands)?;
        let has_dtypes = inputs.iter().map(Arg::dtype).eq(planned_inputs.iter().map(Arg::dtype));
        if Prepared::new(self, inputs)?.is_like(&Prepared::new(&planned.family, planned_inputs)?)
            && has_dtypes
        {
            return Ok(());
        }
        let reason = "the plan is for another op, other axes, or another dtype or shape";
        Err(OpError::misuse(self.name(), reason).into())
    }

    fn settled_size(_: usize) -> usize {
        Reduction::SETTLED_SIZE
    }
}

impl Call {
    /// The output, and the inputs.
    fn split<'s, 'a>(&self, operands: &'s [Arg<'a>]) -> Result<(&'s Arg<'a>, &'s [Arg<'a>]), OpError> {
        operands.split_last().ok_or_else(|| OpError::misuse(self.name(), "it has no output"))
    }
}

/// A reduction whose dtypes and shapes have been checked.
pub(super) struct Prepared<'d> {
    call: &'d Call,
    map: Option<&'d Program>,
    combine: &'d Program,
    /// The dtype of what is folded.
    element: DType,
    identity: ArrayVec<[u8; 16], 2>,
    shape: Shape,
    /// The reduced axes, as bits.
    folded: u8,
}

impl<'d> Prepared<'d> {
    pub fn new(call: &'d Call, args: &[Arg]) -> Result<Prepared<'d>> {
        let Call { map, combine: rule, axes, repeated, .. } = call;
        let name = rule.name();
        if let Some(option) = repeated {
            return Err(OpError::repeated(name, option).into());
        }
        let inputs = dtypes(name, args)?;
        let map = map.as_ref().map(|map| map.0.program(&inputs, &[])).transpose()?;
        let element = match map {
            Some(map) if map.slots.iter().filter(|slot| slot.role.writes()).count() == 1 => {
                map.results().next().map(|slot| slot.dtype)
            }
            Some(_) => None,
            None => inputs.first().copied().filter(|_| inputs.len() == 1),
        };
        let element = element.ok_or_else(|| {
            OpError::misuse(name, "it folds one tensor, or an op with one result and no `&mut` parameter")
        })?;
        // The index and two partial results may join the map's operands.
        check_operand_count(name, map.map_or(0, |map| map.slots.len()) + 2)?;

        let dtype = if rule.widens { total_dtype(element) } else { element };
        let state = if rule.finds_position { &[dtype, DType::U64][..] } else { &[dtype] };
        let combine = rule.program(state)?;
        if combine.slots.len() != 3 * state.len()
            || combine.results().count() != state.len()
            || combine.slots.iter().any(|slot| slot.role == Role::Update)
        {
            return Err(OpError::misuse(
                name,
                "an op to fold with takes two elements by value, and returns one",
            )
            .into());
        }
        // Wrapped, it would be another number, which could change the result.
        if let Some(value) = rule.identity.integer() {
            OpError::check_range(value, dtype)?;
        }
        // No infinity casts to false, which is the least bool.
        let is_least_bool =
            dtype == DType::Bool && rule.needs_elements && rule.identity.cast(DType::U8).bytes()[0] == 0;
        let identity = [
            if is_least_bool { false.into() } else { rule.identity.cast(dtype.compute()) },
            Scalar::from(u64::MAX),
        ];

        let shape = broadcast_shape(args.iter().filter_map(Arg::layout))?;
        let folded = axes.as_ref().map_or(Ok(u8::MAX), |axes| axis_set(axes, shape.len()))?;
        if rule.needs_elements && (0..shape.len()).any(|axis| folded >> axis & 1 == 1 && shape[axis] == 0) {
            return Err(LayoutError::empty_reduction(name).into());
        }
        let identity = identity.iter().take(state.len()).map(|scalar| *scalar.bytes()).collect();
        Ok(Prepared { call, map, combine, element, identity, shape, folded })
    }

    pub fn name(&self) -> &str {
        self.call.combine.name()
    }

    fn is_like(&self, other: &Prepared) -> bool {
        self.map.map(|map| map.digest) == other.map.map(|map| map.digest)
            && self.combine.digest == other.combine.digest
            && self.shape == other.shape
            && self.folded_axes().eq(other.folded_axes())
    }

    pub fn result_dtype(&self) -> DType {
        if self.call.combine.finds_position { DType::I64 } else { self.combine.slots[0].dtype }
    }

    pub fn result_shape(&self) -> Shape {
        let sizes = (0..self.shape.len()).map(|axis| {
            if self.is_folded(axis) { self.call.keep_dims.then_some(1) } else { Some(self.shape[axis]) }
        });
        sizes.flatten().collect()
    }

    fn precision(&self) -> Precision {
        let accumulator = self.combine.slots[0].dtype.compute();
        Precision::of(self.map.map_or(accumulator, Program::compute_dtype)).accumulating_in(accumulator)
    }

    fn folded_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.len()).filter(|&axis| self.is_folded(axis))
    }

    fn is_folded(&self, axis: usize) -> bool {
        self.folded >> axis & 1 == 1
    }

    /// A layout of the result's shape, with the input's rank.
    fn unsqueezed(&self, result: &Layout) -> Result<Layout> {
        let mut axes = result.shape().iter().copied().zip(result.strides().iter().copied());
        let dropped = |axis| self.is_folded(axis) && !self.call.keep_dims;
        let axes =
            (0..self.shape.len()).filter_map(|axis| if dropped(axis) { Some((1, 0)) } else { axes.next() });
        let (shape, strides): (SmallVec<[usize; 8]>, SmallVec<[isize; 8]>) = axes.unzip();
        Ok(Layout::new(shape, strides, result.offset())?)
    }

    fn record(&self, args: &[Arg], out: &Arg, recorder: &mut Recorder) -> Result<()> {
        let Place::Memory { address, layout } = out.place() else {
            return Err(OpError::misuse(self.name(), "its output must be in memory").into());
        };
        let stays_narrow = self.call.combine.widens && out.dtype() == self.element;
        if !stays_narrow {
            OpError::check_dtype(self.name(), "out", self.result_dtype(), out.dtype())?;
        }
        LayoutError::check_shape(&self.result_shape(), layout.shape())?;
        let layout = self.unsqueezed(layout)?;
        let output = Operand {
            name: "out",
            dtype: out.dtype(),
            role: Role::Write,
            place: Place::Memory { address, layout: &layout },
        };

        let mut inputs = Slots::new();
        match self.map {
            Some(map) => bind(&map.slots, args, &mut inputs),
            None => inputs.push(Operand {
                name: "input",
                dtype: args[0].dtype(),
                role: Role::Read,
                place: args[0].place(),
            }),
        }
        if self.call.combine.finds_position {
            inputs.push(Operand {
                name: "position",
                dtype: DType::U64,
                role: Role::Index,
                place: Place::Index { axes: self.folded },
            });
        }
        let reducer = Reducer { map: self.map, combine: self.combine, identity: &self.identity };
        let direct: Slots = inputs.iter().copied().chain([output]).collect();
        let whole = Reduction::new(reducer, &direct, &self.shape, self.folded);
        let slices = whole.slices();
        if slices == 1 {
            return whole.with_kernel(1, |kernel| recorder.launch(kernel));
        }

        // A slice's results are contiguous, and the slices are stacked along the first reduced axis.
        let slice = Layout::contiguous(layout.shape())?;
        let mut shape: Shape = slice.shape().iter().copied().collect();
        let mut strides = SmallVec::<[isize; 8]>::from(slice.strides());
        let stacking = self.folded.trailing_zeros() as usize;
        shape[stacking] = slices;
        strides[stacking] = slice.len() as isize;
        let stack = Layout::new(&shape, strides, 0)?;
        let allocate =
            |dtype: DType| (dtype.compute(), recorder.allocate(stack.len() * dtype.compute().size()));
        let rooms: ArrayVec<(DType, u64), 2> = reducer.state().map(allocate).collect();
        let partials = |role, layout| {
            rooms.iter().map(move |&(dtype, address)| Operand {
                name: "workspace",
                dtype,
                role,
                place: Place::Memory { address, layout },
            })
        };
        let first: Slots = inputs.iter().copied().chain(partials(Role::Write, &slice)).collect();
        let second: Slots = partials(Role::Read, &stack).chain([output]).collect();
        let first = Reduction::new(reducer, &first, &self.shape, self.folded);
        let second = Reduction::new(Reducer { map: None, ..reducer }, &second, &shape, self.folded);
        first.with_kernel(slices, |kernel| recorder.launch(kernel))?;
        second.with_kernel(1, |kernel| recorder.launch(kernel))
    }
}
