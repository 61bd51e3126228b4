//! Records a schedule, step by step.

use kernsmith_codegen::schedule::{Array, ArrayId, Step};

use super::kernel::Launch;
use crate::catalog::{add, fill};
use crate::family::{Family, Recorder, Role, check_apart, check_output, copies};
use crate::index::{self, Combining, Scatter, Take};
use crate::ops::operands::shape_of;
use crate::sort::{self, Gives, Rows};
use crate::{Arg, Axis, DType, LayoutError, Op, OpError, Precision, Result, Scalar};

pub(crate) fn record(op: &Op, inputs: &[Arg], outputs: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
    let (schedule, results) = super::schedule(op, inputs)?;
    let number = |array: &Array| Some(Scalar::from(array.number?).cast(array.dtype).into());
    let mut args: Vec<Option<Arg>> = schedule.arrays.iter().map(number).collect();
    args.iter_mut().zip(inputs).for_each(|(arg, input)| *arg = Some(input.read_only()));
    for (output, &result) in outputs.iter().zip(&results) {
        OpError::check_dtype(op.name(), "out", schedule[result].dtype, output.dtype())?;
        check_output(op.name(), "out", output)?;
        LayoutError::check_shape(&schedule[result].shape, shape_of(output))?;
        // SAFETY: it is only recorded with.
        args[result.0] = Some(unsafe { output.duplicate() });
    }
    // A later kernel may read what an earlier one has overwritten. A single one checks for itself.
    if schedule.steps.len() > 1 {
        let read = inputs.iter().zip(op.parameters()).map(|(arg, name)| (arg, arg.operand(name, Role::Read)));
        check_apart(read.chain(outputs.iter().map(|arg| (arg, arg.operand("out", Role::Write)))), false)?;
    }

    let mut precision = Precision::of(DType::Bool);
    for step in &schedule.steps {
        if let Step::Reshape { source, result } = *step {
            let source = args[source.0].as_ref();
            args[result.0] = source
                .map(|source| index::reshaped(source, &schedule[result].shape, recorder))
                .transpose()?;
            continue;
        }
        for output in step.outputs() {
            if args[output.0].is_none() {
                args[output.0] = Some(recorder.temporary(schedule[output].dtype, &schedule[output].shape)?);
            }
        }
        let own = record_step(op, step, &Arrays(&args), recorder)?;
        precision = Precision { accumulator: own.accumulator.or(precision.accumulator), ..own };
    }
    Ok(precision)
}

/// Where each array of a schedule is, once it has a place.
pub(super) struct Arrays<'s, 'a>(&'s [Option<Arg<'a>>]);

impl<'s, 'a> Arrays<'s, 'a> {
    pub fn get(&self, array: ArrayId) -> &'s Arg<'a> {
        self.0[array.0].as_ref().expect("a step comes after those that write its inputs")
    }
}

fn record_step(op: &Op, step: &Step, arrays: &Arrays, recorder: &mut Recorder) -> Result<Precision> {
    let args = |ids: &[ArrayId]| copies(ids.iter().map(|&id| arrays.get(id)));
    match *step {
        Step::Kernel(ref kernel) => Launch::new(op, kernel, arrays)?.record(recorder),
        Step::Sort { gives_positions, axis, source, result } => {
            let mut call = match gives_positions {
                true => sort::Call::new("argsort", Gives::Positions),
                false => sort::Call::new("sort", Gives::Values),
            };
            call.rows = axis.map_or(Rows::Flattened, |axis| Rows::Along(axis.signed()));
            call.record(&args(&[source, result]), recorder)
        }
        Step::Take { is_along, axis, source, indices, result } => {
            Take { is_along, axis: axis.map(Axis::signed) }
                .record(&args(&[source, indices, result]), recorder)
        }
        Step::Scatter { is_along, axis, ref terms, result } => {
            let target = arrays.get(result);
            let zero = Arg::from(Scalar::from(0u8).cast(target.dtype()));
            let mut precision = fill::op().record(&copies([&zero, target]), recorder)?;
            let scatter =
                Scatter::new(if is_along { Combining::With(add::op().into()) } else { Combining::Add }, axis);
            for &[indices, values] in terms {
                precision = scatter.record(&args(&[result, indices, values]), recorder)?;
            }
            Ok(precision)
        }
        Step::Reshape { .. } => Ok(Precision::of(DType::Bool)),
    }
}
