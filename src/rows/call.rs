//! The way of a call of a declared row op: settle the dtypes and the frame, check the operands, launch.

use kernsmith_codegen::dtype::Kind;
use kernsmith_codegen::layout::broadcasts_to;
use kernsmith_codegen::op::signature::SlotSet;
use kernsmith_codegen::op::{Program, Slot};
use kernsmith_codegen::rows::{Frame, RowCall, Rows, Sink};
use kernsmith_codegen::wgsl;
use smallvec::SmallVec;

use super::LENGTHS;
use crate::family::{Operands, Recorder, Role, check_apart, check_output};
use crate::ops::Results;
use crate::ops::operands::{placed, shape_of};
use crate::{Arg, DType, Layout, LayoutError, Op, OpError, Precision, Result};

/// A call whose dtypes and shapes have been checked.
pub struct Checked<'a> {
    op: &'a Op,
    program: &'a Program,
    frame: Frame,
    /// For each slot that has one, and then for the lengths.
    given: SmallVec<[Given<'a>; 8]>,
}

#[derive(Clone, Copy)]
struct Given<'a> {
    arg: &'a Arg<'a>,
    name: &'a str,
    role: Role,
    is_row: bool,
    is_table: bool,
}

impl<'a> Checked<'a> {
    /// There is an input for each of the op's arguments, and an output for each result or for none.
    pub fn new(op: &'a Op, inputs: &'a [Arg<'a>], outputs: &'a [Arg<'a>]) -> Result<Checked<'a>> {
        let (arguments, lengths) = inputs.split_at(inputs.len() - usize::from(op.1.has_lengths));
        let program = op.program_for(arguments, outputs)?;

        let slots = program.slots.iter().enumerate().filter(|(_, slot)| slot.role != Role::Index);
        let given = slots.zip(arguments.iter().chain(outputs)).map(
            |((position, Slot { name, role, form, .. }), arg)| Given {
                arg,
                name,
                role: *role,
                is_row: program.is_row(position),
                is_table: !form.is_number(),
            },
        );
        let mut given: SmallVec<[Given; 8]> = given.collect();

        let shapes = |are_rows: bool| {
            let inputs = given.iter().filter(|given| given.role != Role::Write && !given.is_table);
            inputs.filter(move |given| given.is_row == are_rows).map(|given| shape_of(given.arg))
        };
        let frame = Frame::new(shapes(true), shapes(false), |rank| op.1.axes(rank))?;
        for written in given.iter().filter(|given| given.role.writes()) {
            check_output(op.name(), written.name, written.arg)?;
            LayoutError::check_shape(&frame.shape_of(written.is_row), shape_of(written.arg))?;
        }
        for arg in lengths {
            check_lengths(op.name(), arg.dtype(), shape_of(arg), &frame)?;
            given.push(Given { arg, name: LENGTHS, role: Role::Read, is_row: false, is_table: false });
        }
        Ok(Checked { op, program, frame, given })
    }

    pub fn results(&self) -> Results {
        let results = self.program.slots.iter().enumerate().filter(|(_, slot)| slot.role == Role::Write);
        results
            .map(|(position, slot)| (slot.dtype, self.frame.shape_of(self.program.is_row(position))))
            .collect()
    }

    /// Whether the op's last result is a row along the last axis.
    #[cfg(feature = "gemm")]
    pub fn can_feed_sink(&self) -> bool {
        let Checked { program, frame, .. } = self;
        let is_along_last =
            frame.axes.checked_ilog2().is_some_and(|last| last as usize + 1 == frame.shape.len());
        is_along_last
            && frame.axes.is_power_of_two()
            && program.is_row(program.slots.len() - 1)
            && program.slots.len() <= kernsmith_codegen::rows::MAX_ROW_SLOTS
    }

    /// Each result has an output, or else there is one and it goes to the `sink`.
    pub fn record(&self, sink: Option<&dyn Sink>, recorder: &mut Recorder) -> Result<Precision> {
        let Checked { op, program, frame, given } = self;
        let place = |given: &Given| {
            let layout = given.arg.layout().filter(|_| !given.is_table)?;
            Some(frame.place(layout, given.is_row))
        };
        let mut layouts = SmallVec::<[Option<Layout>; 8]>::new();
        layouts.extend(given.iter().map(place));
        let mut arguments = given
            .iter()
            .zip(&layouts)
            .map(|(given, layout)| placed(given.arg, given.name, given.role, layout));

        let mut operands = Operands::new();
        let slots = program.slots.iter().enumerate().take(program.slots.len() - usize::from(sink.is_some()));
        for (position, slot) in slots {
            let argument = if slot.role == Role::Index { None } else { arguments.next() };
            let counted = if program.is_row(position) { u8::MAX } else { !frame.axes };
            operands.push(program.operand(
                position,
                argument.map(|own| own.place),
                counted,
                frame.shape.len(),
            )?);
        }
        let lengths = arguments.next();
        // Only with the frame's axes can it be told whether an input is exactly an output.
        let supplied = operands.iter().filter(|operand| operand.role != Role::Index).chain(&lengths);
        check_apart(given.iter().map(|given| given.arg).zip(supplied.copied()), true)?;
        launch(
            RowCall {
                op: &op.0,
                program,
                frame,
                operands: &operands,
                lengths,
                sink,
                summed: SlotSet::default(),
            },
            recorder,
        )
        .map(|(precision, _)| precision)
    }
}

pub(crate) fn check_lengths(op: &str, dtype: DType, shape: &[usize], frame: &Frame) -> Result<(), OpError> {
    let rest = frame.rest();
    let rule = match Kind::of(dtype) {
        // Lengths that added rows would be a slip, such as a last axis of size 1.
        Kind::Signed | Kind::Unsigned if broadcasts_to(shape, &rest) => return Ok(()),
        Kind::Signed | Kind::Unsigned => {
            format!("must broadcast to {rest:?}, which has a place for each row; it is {shape:?}")
        }
        _ => format!("must hold integers, not {dtype}"),
    };
    Err(OpError::bad_operand(op, LENGTHS, rule))
}

/// For each result that is summed, it gives a temporary with a row for each share of that sum.
pub(crate) fn launch(call: RowCall, recorder: &mut Recorder) -> Result<(Precision, Vec<Arg<'static>>)> {
    let (math, accumulator) = call.dtypes()?;
    let precision = Precision { accumulator, ..Precision::of(math) };
    if recorder.is_for_webgpu() {
        return wgsl::rows(recorder, call).map(|()| (precision, vec![]));
    }
    Rows::with(call, recorder.limits(), |rows| {
        let workspace = match rows.workspace_bytes() {
            0 => 0,
            bytes => recorder.allocate(bytes),
        };
        let mut shares = vec![];
        let mut addresses = vec![];
        for slot in call.summed.iter() {
            let dtype = call.program.slots[slot].dtype;
            let layout = Layout::contiguous([rows.shares(), call.frame.length()])?;
            let address = recorder.allocate(layout.len() * dtype.size());
            shares.push(Arg::described(dtype, layout).stand_in(address));
            addresses.push(address);
        }
        for kernel in rows.launches(workspace, &addresses) {
            if rows.is_empty() { recorder.list(&kernel)? } else { recorder.launch(&kernel)? }
        }
        Ok((precision, shares))
    })
}
