//! A reduction's one or two launches.
//!
//! With too few outputs to occupy the device, the first launch folds slices of the reduced axes into a
//! workspace, and the second folds those. No atomics are involved, so the order never varies.

use arrayvec::ArrayVec;
use kernsmith_codegen::layout::{Shape, broadcast_shape};
use kernsmith_codegen::op::Program;
use kernsmith_codegen::reduce::{MAX_COMPONENTS, Reducer, Reduction};
use kernsmith_codegen::wgsl;
use smallvec::SmallVec;

use super::call::Call;
use super::combine::Promotion;
use super::steps::Steps;
use crate::family::{
    Family, Operand, Place, Planned, Recorder, Role, Specializing, check_apart, check_output,
};
use crate::many::Entries;
use crate::ops::operands::{Slots, bind, common_shape};
use crate::{Arg, DType, Layout, LayoutError, Limits, OpError, Precision, Result};

// SAFETY: a kernel visits only elements of the checked layouts and of the workspace, and one thread writes each output.
unsafe impl Family for Call {
    const READS_NUMBERS: bool = false;

    fn name(&self) -> &str {
        self.combine.name()
    }

    fn record(&self, operands: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        let (outputs, inputs) = self.split(operands)?;
        let prepared = Prepared::new(self, inputs)?;
        outputs.iter().try_for_each(|out| check_output(self.name(), "out", out))?;
        let read = inputs.iter().map(|input| (input, input.operand("an input", Role::Read)));
        check_apart(read.chain(outputs.iter().map(|out| (out, out.operand("out", Role::Write)))), false)?;
        prepared.record(inputs, outputs, recorder)?;
        Ok(prepared.precision())
    }

    fn specializing(&self, _: &[Arg], _: Limits) -> Specializing {
        Specializing::WhenFixed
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

    fn settled_size(&self, _: usize) -> usize {
        Reduction::SETTLED_SIZE
    }
}

impl Call {
    /// The outputs, and the inputs.
    fn split<'s, 'a>(&self, operands: &'s [Arg<'a>]) -> Result<(&'s [Arg<'a>], &'s [Arg<'a>]), OpError> {
        let arguments = || self.map.as_ref().map_or(1, |map| map.parameters().count());
        let inputs = self.lists.as_ref().map_or_else(arguments, |lists| lists.lengths().sum());
        let (inputs, outputs) = operands.split_at(inputs.min(operands.len()));
        if outputs.len() != self.combine.results {
            let reason =
                format!("it has {} results, and is given {} outputs", self.combine.results, outputs.len());
            return Err(OpError::misuse(self.name(), reason));
        }
        Ok((outputs, inputs))
    }
}

/// A reduction whose dtypes and shapes have been checked.
pub(super) struct Prepared<'d> {
    pub call: &'d Call,
    pub steps: Steps<'d>,
    /// Lists count as one axis.
    pub shape: Shape,
    /// The reduced axes, as bits.
    pub folded: u8,
}

impl<'d> Prepared<'d> {
    pub fn new(call: &'d Call, args: &[Arg]) -> Result<Prepared<'d>> {
        let Call { map, combine: rule, axes, repeated, ddof, .. } = call;
        let name = rule.name();
        if let Some(option) = repeated {
            return Err(OpError::repeated(name, option).into());
        }
        if ddof.is_some() && (rule.lift.is_none() || rule.promotion != Promotion::Mean) {
            return Err(OpError::misuse(name, "only a variance has `ddof`").into());
        }
        if let Some(lists) = &call.lists {
            return Prepared::of_lists(call, lists, args);
        }
        let steps = Steps::new(map.as_ref(), rule, args)?;

        let shape = match steps.map {
            Some(map) => common_shape(map, args)?,
            None => broadcast_shape(args.iter().filter_map(Arg::layout))?,
        };
        let folded = axes.as_ref().map_or(Ok(u8::MAX), |axes| axes.bits(shape.len()))?;
        if rule.needs_elements && (0..shape.len()).any(|axis| folded >> axis & 1 == 1 && shape[axis] == 0) {
            return Err(LayoutError::empty_reduction(name).into());
        }
        Ok(Prepared { call, steps, shape, folded })
    }

    pub fn name(&self) -> &str {
        self.call.combine.name()
    }

    fn is_like(&self, other: &Prepared) -> bool {
        self.steps.digests() == other.steps.digests()
            && self.shape == other.shape
            && self.folded_axes().eq(other.folded_axes())
    }

    pub fn result_dtypes(&self) -> &[DType] {
        &self.steps.results
    }

    pub fn result_shape(&self) -> Shape {
        let sizes = (0..self.shape.len()).map(|axis| {
            if self.is_folded(axis) { self.call.keep_dims.then_some(1) } else { Some(self.shape[axis]) }
        });
        sizes.flatten().collect()
    }

    fn precision(&self) -> Precision {
        let accumulator = self.steps.combine.slots[0].dtype.compute();
        Precision::of(self.steps.map.map_or(accumulator, Program::compute_dtype)).accumulating_in(accumulator)
    }

    fn folded_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.len()).filter(|&axis| self.is_folded(axis))
    }

    fn is_folded(&self, axis: usize) -> bool {
        self.folded >> axis & 1 == 1
    }

    /// An output's address, and its layout with the input's rank.
    fn check_output(&self, out: &Arg, dtype: DType) -> Result<(u64, Layout)> {
        let Place::Memory { address, layout } = out.place() else {
            return Err(OpError::misuse(self.name(), "its output must be in memory").into());
        };
        let stays_narrow =
            self.call.combine.promotion == Promotion::Total && out.dtype() == self.steps.element;
        if !stays_narrow {
            OpError::check_dtype(self.name(), "out", dtype, out.dtype())?;
        }
        LayoutError::check_shape(&self.result_shape(), layout.shape())?;
        let dropped = if self.call.keep_dims { 0 } else { self.folded };
        Ok((address, layout.spread(self.shape.len(), dropped)))
    }

    fn record(&self, args: &[Arg], outs: &[Arg], recorder: &mut Recorder) -> Result<()> {
        let places = outs.iter().zip(self.result_dtypes()).map(|(out, &dtype)| self.check_output(out, dtype));
        let places = places.collect::<Result<SmallVec<[_; 2]>>>()?;
        let outputs = outs.iter().zip(&places).map(|(out, (address, layout))| Operand {
            name: "out",
            dtype: out.dtype(),
            role: Role::Write,
            place: Place::Memory { address: *address, layout },
        });
        let outputs: SmallVec<[Operand; 2]> = outputs.collect();

        let count: usize = self.folded_axes().map(|axis| self.shape[axis]).product();
        let reducer = self.steps.reducer(count.saturating_sub(self.call.ddof.unwrap_or(0)) as f64);
        if let (Some(map), Some(lists)) = (&self.call.map, &self.call.lists) {
            return super::lists::record(
                reducer,
                &Entries::new(map, lists, args, false)?,
                &outputs,
                recorder,
            );
        }

        let mut inputs = Slots::new();
        match self.steps.map {
            Some(map) => bind(map, args, self.shape.len(), &mut inputs)?,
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
                place: Place::Index { axes: self.folded, first: 0 },
            });
        }
        launch(reducer, &inputs, &self.shape, self.folded, &outputs, recorder)
    }
}

/// Folds checked operands of this shape over some axes. The outputs have its rank.
pub(crate) fn launch(
    reducer: Reducer,
    inputs: &[Operand],
    shape: &Shape,
    folded: u8,
    outputs: &[Operand],
    recorder: &mut Recorder,
) -> Result<()> {
    if recorder.is_for_webgpu() {
        return wgsl::reduce(recorder, reducer, &[(inputs, shape)], folded, outputs);
    }
    let direct: Slots = inputs.iter().copied().chain(outputs.iter().copied()).collect();
    let whole = Reduction::new(reducer, &direct, shape, folded);
    let slices = whole.slices();
    if slices == 1 {
        return whole.with_kernel(1, |kernel| recorder.launch(kernel));
    }

    // A slice's results are contiguous, and the slices are stacked along the first reduced axis.
    let slice = Layout::contiguous(outputs[0].layout().map_or(&[][..], Layout::shape))?;
    let mut stacked: Shape = slice.shape().iter().copied().collect();
    let mut strides = SmallVec::<[isize; 8]>::from(slice.strides());
    let stacking = folded.trailing_zeros() as usize;
    stacked[stacking] = slices;
    strides[stacking] = slice.len() as isize;
    let stack = Layout::new(&stacked, strides, 0)?;
    let allocate = |dtype: DType| (dtype.compute(), recorder.allocate(stack.len() * dtype.compute().size()));
    let rooms: ArrayVec<(DType, u64), MAX_COMPONENTS> = reducer.state().map(allocate).collect();
    let partials = |role, layout| {
        rooms.iter().map(move |&(dtype, address)| Operand {
            name: "workspace",
            dtype,
            role,
            place: Place::Memory { address, layout },
        })
    };
    let first: Slots = inputs.iter().copied().chain(partials(Role::Write, &slice)).collect();
    let second: Slots = partials(Role::Read, &stack).chain(outputs.iter().copied()).collect();
    let first = Reduction::new(Reducer { finish: None, ..reducer }, &first, shape, folded);
    let second = Reduction::new(Reducer { map: None, lift: None, ..reducer }, &second, &stacked, folded);
    first.with_kernel(slices, |kernel| recorder.launch(kernel))?;
    second.with_kernel(1, |kernel| recorder.launch(kernel))
}
