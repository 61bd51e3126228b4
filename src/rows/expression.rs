//! Runs an expression that calls row ops, sorts or takes, kernel by kernel.

use kernsmith_codegen::rows::RowCall;
use kernsmith_codegen::text::{Framing, Kernel, Origin, Routine, Schedule, Step, Whole};

use super::call::launch;
use crate::family::{Family, Operands, Recorder, Role, check_apart, check_output, copies};
use crate::index::Take;
use crate::ops::Results;
use crate::ops::operands::{dtypes, placed, shape_of};
use crate::sort::{self, Gives, Rows};
use crate::{Arg, DType, Layout, LayoutError, Op, OpError, Precision, Result, elementwise};

fn schedule<'a>(op: &'a Op, inputs: &[Arg]) -> Result<Schedule<'a>> {
    let shapes: Vec<&[usize]> = inputs.iter().map(shape_of).collect();
    Schedule::new(&op.0, &dtypes(op.name(), inputs)?, &shapes)
}

pub fn results(op: &Op, inputs: &[Arg]) -> Result<Results> {
    Ok(schedule(op, inputs)?.results.into())
}

pub fn record(op: &Op, inputs: &[Arg], outputs: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
    let Schedule { steps, temporaries, results } = schedule(op, inputs)?;
    for (output, (dtype, shape)) in outputs.iter().zip(&results) {
        OpError::check_dtype(op.name(), "out", *dtype, output.dtype())?;
        check_output(op.name(), "out", output)?;
        LayoutError::check_shape(shape, shape_of(output))?;
    }
    // A later kernel may read what an earlier one has overwritten. A single one checks for itself.
    if steps.len() > 1 {
        let read = inputs.iter().zip(op.parameters()).map(|(arg, name)| (arg, arg.operand(name, Role::Read)));
        check_apart(read.chain(outputs.iter().map(|arg| (arg, arg.operand("out", Role::Write)))), false)?;
    }

    let temporaries = temporaries.iter().map(|(dtype, shape)| recorder.temporary(*dtype, shape));
    let temporaries = temporaries.collect::<Result<Vec<Arg>>>()?;
    let mut precision = Precision::of(DType::Bool);
    for step in &steps {
        let arg = |origin: &Origin| match *origin {
            Origin::Argument(position) => &inputs[position],
            Origin::Temporary(position) => &temporaries[position],
            Origin::Result(position) => &outputs[position],
        };
        let own = match step {
            Step::Kernel(kernel) => {
                let args: Vec<&Arg> = kernel.operands.iter().map(|(origin, _)| arg(origin)).collect();
                record_kernel(op, kernel, &args, recorder)?
            }
            Step::Whole(whole, operands) => {
                record_whole(*whole, &copies(operands.iter().map(arg)), recorder)?
            }
        };
        precision = Precision { accumulator: own.accumulator.or(precision.accumulator), ..own };
    }
    Ok(precision)
}

fn record_whole(Whole { routine, axis }: Whole, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
    let mut call = match routine {
        Routine::Sort => sort::Call::new("sort", Gives::Values),
        Routine::Argsort => sort::Call::new("argsort", Gives::Positions),
        _ => return Take { is_along: routine == Routine::TakeAlongAxis, axis }.record(args, recorder),
    };
    call.rows = axis.map_or(Rows::Flattened, Rows::Along);
    call.record(args, recorder)
}

fn record_kernel(op: &Op, kernel: &Kernel, args: &[&Arg], recorder: &mut Recorder) -> Result<Precision> {
    let Kernel { program, frame, operands } = kernel;
    let place = |(arg, (_, framing)): (&&Arg, &(Origin, Framing))| match (frame, arg.layout()) {
        (Some(frame), Some(layout)) => framing.place(frame, layout).map(Some),
        _ => Ok(None),
    };
    let layouts = args.iter().zip(operands).map(place).collect::<Result<Vec<Option<Layout>>, _>>()?;
    let slots = program.slots.iter().zip(args).zip(&layouts);
    let operands: Operands =
        slots.map(|((slot, arg), layout)| placed(arg, &slot.name, slot.role, layout)).collect();
    check_apart(args.iter().copied().zip(operands.iter().copied()), true)?;

    if let Some(frame) = frame {
        return launch(
            RowCall { op: &op.0, program, frame, operands: &operands, lengths: None, sink: None },
            recorder,
        );
    }
    let shape = args.last().map_or(&[][..], |result| shape_of(result));
    elementwise::launch(program, &operands, shape, recorder)?;
    Ok(Precision::of(program.compute_dtype()))
}
