//! Records one kernel of a schedule, with the sums of its outputs that are smaller than its frame.

use kernsmith_codegen::layout::Shape;
use kernsmith_codegen::op::Program;
use kernsmith_codegen::op::signature::SlotSet;
use kernsmith_codegen::reduce::Reducer;
use kernsmith_codegen::rows::{Frame, RowCall};
use kernsmith_codegen::schedule::{Framing, Kernel, Use};

use super::basics::{total, totals};
use super::run::Arrays;
use crate::catalog::add;
use crate::family::{Family, Operand, Operands, Place, Recorder, Role, check_apart, copies};
use crate::ops::operands::{placed, shape_of};
use crate::rows::{self, LENGTHS};
use crate::{Arg, DType, Layout, Op, Precision, Result, elementwise, reduce};

pub(super) struct Launch<'s, 'a> {
    op: &'s Op,
    kernel: &'s Kernel<'s>,
    /// For each slot, unless the kernel supplies it itself.
    slots: Vec<Option<Framed<'s, 'a>>>,
    lengths: Option<Framed<'s, 'a>>,
    /// The outputs that get a sum.
    summed: SlotSet,
}

/// An argument, and its layout with all of the frame's axes. A table and a plain number have none.
struct Framed<'s, 'a> {
    arg: &'s Arg<'a>,
    layout: Option<Layout>,
}

impl<'s, 'a> Launch<'s, 'a> {
    pub fn new(op: &'s Op, kernel: &'s Kernel<'s>, arrays: &Arrays<'s, 'a>) -> Result<Launch<'s, 'a>> {
        let framed = |Use { array, framing }: Use, is_number: bool| -> Result<Framed> {
            let arg = arrays.get(array);
            let layout =
                arg.layout().filter(|_| is_number).map(|layout| framing.place(&kernel.frame, layout));
            Ok(Framed { arg, layout: layout.transpose()? })
        };
        let mut uses = kernel.inputs.iter().chain(&kernel.outputs).copied();
        let mut slots = vec![];
        let mut summed = SlotSet::default();
        for (position, slot) in kernel.program.slots.iter().enumerate() {
            let own = if slot.role == Role::Index { None } else { uses.next() };
            if own.is_some_and(|own| {
                slot.role.writes() && kernel.broadcasts(position, shape_of(arrays.get(own.array)))
            }) {
                summed.insert(position);
            }
            slots.push(own.map(|own| framed(own, slot.form.is_number())).transpose()?);
        }
        let lengths = kernel.lengths.map(|array| framed(Use { array, framing: Framing::Reduced }, true));
        Ok(Launch { op, kernel, slots, lengths: lengths.transpose()?, summed })
    }

    pub fn record(&self, recorder: &mut Recorder) -> Result<Precision> {
        let Kernel { program, frame, .. } = self.kernel;
        let operands = self.operands()?;
        let lengths = self.lengths.as_ref().map(|own| placed(own.arg, LENGTHS, Role::Read, &own.layout));
        let given =
            self.slots.iter().zip(&operands).filter_map(|(own, &operand)| Some((own.as_ref()?.arg, operand)));
        // A sum is written while other threads still read.
        check_apart(
            given.chain(self.lengths.iter().map(|own| own.arg).zip(lengths)),
            self.summed.is_empty(),
        )?;

        if program.is_rowwise() {
            return self.record_rows(&operands, lengths, recorder);
        }
        match operands.split_last() {
            Some((&out, inputs)) if !self.summed.is_empty() => {
                sum(Some(program), inputs, &frame.shape, out, recorder)?
            }
            _ => elementwise::launch(program, &operands, &frame.shape, recorder)?,
        }
        Ok(Precision::of(program.compute_dtype()))
    }

    fn operands(&self) -> Result<Operands<'_>> {
        let Kernel { program, frame, hidden_axes, .. } = self.kernel;
        let known_axes = u8::MAX.unbounded_shl(*hidden_axes as u32);
        let mut operands = Operands::new();
        for (position, own) in self.slots.iter().enumerate() {
            let counted = if program.is_row(position) { known_axes } else { known_axes & !frame.axes };
            let place = own.as_ref().map(|own| placed(own.arg, "", Role::Read, &own.layout).place);
            let operand = program.operand(position, place, counted, frame.shape.len())?;
            // A sum is rounded after the op has given its terms.
            operands.push(Operand {
                dtype: own.as_ref().map_or(operand.dtype, |own| own.arg.dtype()),
                ..operand
            });
        }
        Ok(operands)
    }

    /// A row that all the rows share is added up by the kernel itself. Any other sum has its terms stored first.
    fn record_rows(
        &self,
        operands: &[Operand],
        lengths: Option<Operand>,
        recorder: &mut Recorder,
    ) -> Result<Precision> {
        let Kernel { program, frame, .. } = self.kernel;
        let can_sum_rows = !recorder.is_for_webgpu() && !frame.shape.contains(&0);
        let mut in_kernel = SlotSet::default();
        let mut as_rows = vec![];
        let mut stored = vec![];
        for slot in self.summed.iter() {
            let is_row = program.is_row(slot);
            if let Some(out) = as_one_row(operands[slot], frame).filter(|_| is_row && can_sum_rows) {
                in_kernel.insert(slot);
                as_rows.push(out);
            } else {
                let shape = if is_row { frame.shape.clone() } else { frame.rest_in_place() };
                stored.push((slot, recorder.temporary(program.slots[slot].dtype, &shape)?, shape));
            }
        }

        let mut launched: Operands = operands.iter().copied().collect();
        for slot in in_kernel.iter() {
            launched[slot] = Operand {
                name: "",
                dtype: DType::U64,
                role: Role::Index,
                place: Place::Index { axes: 0, first: 0 },
            };
        }
        for (slot, terms, _) in &stored {
            launched[*slot] = terms.operand("terms", Role::Write);
        }
        let call = RowCall {
            op: &self.op.0,
            program,
            frame,
            operands: &launched,
            lengths,
            sink: None,
            summed: in_kernel,
        };
        let (precision, shares) = rows::launch(call, recorder)?;

        for (shares, outs) in shares.chunks(2).zip(as_rows.chunks(2)) {
            let adding = if shares.len() == 1 { total::op() } else { totals::op() };
            adding.over([0]).record(&copies(shares.iter().chain(outs)), recorder)?;
        }
        for (slot, terms, shape) in &stored {
            sum(None, &[terms.operand("terms", Role::Read)], shape, operands[*slot], recorder)?;
        }
        Ok(precision)
    }
}

/// An output with one axis, if it has all of a row's elements and no more.
fn as_one_row(out: Operand, frame: &Frame) -> Option<Arg<'static>> {
    let Place::Memory { address, layout } = out.place else { return None };
    let is_one_row =
        |(axis, &size): (usize, &usize)| size == if frame.runs_along(axis) { frame.shape[axis] } else { 1 };
    let flat = layout
        .reshape([frame.length()])
        .ok()
        .filter(|_| layout.shape().iter().enumerate().all(is_one_row))?;
    Some(Arg::described(out.dtype, flat).stand_in(address))
}

/// Adds up an input, or what `map` makes of some, over the axes of `shape` that `out` has only one place on.
fn sum(
    map: Option<&Program>,
    inputs: &[Operand],
    shape: &Shape,
    out: Operand,
    recorder: &mut Recorder,
) -> Result<()> {
    let kept = out.layout().map_or(&[][..], Layout::shape);
    let folded = (0..shape.len()).filter(|&axis| kept[axis] != shape[axis]).map(|axis| 1 << axis).sum();
    let addition = add::op();
    let zero = [[0; _]];
    let reducer = Reducer { map, ..Reducer::plain(addition.program(&[out.dtype.compute(); 2])?, &zero) };
    reduce::passes::launch(reducer, inputs, shape, folded, &[out], recorder)
}
