//! Cuts an expression that calls row ops or routines into kernels.
//!
//! A kernel makes every call along its own frame, with all the arithmetic around them. Any other call is made first,
//! by a kernel of its own, into a temporary.

use super::lower::{self, Part};
use super::shapes::{Along, Shapes};
use super::{Expression, Routine, Term, Whole};
use crate::dtype::DType;
use crate::layout::{Axis, LayoutError, Shape};
use crate::op::signature::SlotSet;
use crate::op::{Op, OpError};
use crate::rows::Frame;
use crate::schedule::{ArrayId, Framing, Kernel, Schedule, Step, Use};

/// Adds the steps of an expression, with an array for each of its variables. It gives those of the results.
pub fn schedule<'a, E>(
    schedule: &mut Schedule<'a>,
    op: &'a Op,
    arguments: &[ArrayId],
) -> Result<Vec<ArrayId>, E>
where
    E: From<OpError> + From<LayoutError>,
{
    let expression: &Expression =
        op.definition().expression().ok_or_else(|| OpError::misuse(op.name(), "it is no expression"))?;
    OpError::check_arity(op.name(), expression.variables.len(), arguments.len())?;
    let shapes: Vec<&[usize]> = arguments.iter().map(|&argument| &schedule[argument].shape[..]).collect();
    let mut inferred = Shapes { expression, variables: &shapes, calls: vec![], wholes: vec![] };
    let result_shapes = expression.results.iter().map(|term| inferred.visit(term));
    let result_shapes = result_shapes.collect::<Result<Vec<Shape>, E>>()?;
    let Shapes { calls, wholes, .. } = inferred;

    let dtypes = arguments.iter().map(|&argument| schedule[argument].dtype).collect();
    let mut scheduler = Scheduler {
        label: op.name(),
        expression,
        arguments,
        dtypes,
        calls: &calls,
        wholes: &wholes,
        schedule,
    };
    let mut results = vec![];
    for (term, shape) in expression.results.iter().zip(result_shapes) {
        results.push(scheduler.step(term, shape, Storage::Rounded)?.0);
    }
    Ok(results)
}

struct Scheduler<'a, 's> {
    label: &'s str,
    expression: &'a Expression,
    arguments: &'s [ArrayId],
    dtypes: Vec<DType>,
    calls: &'s [Along],
    wholes: &'s [(Vec<Shape>, Shape)],
    schedule: &'s mut Schedule<'a>,
}

/// A kernel whose inputs are being found.
struct Draft<'s> {
    frame: Option<&'s Frame>,
    inputs: Vec<Input>,
    /// What tells it from other kernels for the same term: the calls of row ops that it makes, and each use of an input.
    fused: Vec<usize>,
    uses: Vec<usize>,
}

#[derive(PartialEq)]
struct Input {
    array: ArrayId,
    framing: Framing,
    dtype: DType,
    is_row: bool,
}

/// The dtype that a term's value is stored in.
#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Rounded,
    /// The one that it is computed in.
    Unrounded,
}

/// Where in a kernel a term stands.
#[derive(Clone, Copy)]
struct Context {
    framing: Framing,
    is_in_row_argument: bool,
}

impl<'s> Scheduler<'_, 's> {
    /// Adds the kernels that compute a term of this shape. Returns where it is put, and its dtype.
    fn step(&mut self, term: &Term, shape: Shape, storage: Storage) -> Result<(ArrayId, DType), OpError> {
        if let Term::Whole { call, arguments } = term {
            return self.whole(*call, arguments);
        }
        let fusion = self.find_frame(term, &shape);
        let (framing, is_row) = fusion.map_or((Framing::Aligned, false), |(_, way)| way);
        let mut draft =
            Draft { frame: fusion.map(|(frame, _)| frame), inputs: vec![], fused: vec![], uses: vec![] };
        let own = self.rewrite(term, Context { framing, is_in_row_argument: false }, &mut draft)?;

        let Draft { frame, inputs, fused, uses } = draft;
        let rows: SlotSet = inputs.iter().map(|input| input.is_row).chain([is_row]).collect();
        let is_unrounded = storage == Storage::Unrounded;
        let lower = || {
            let variables: Vec<String> = inputs.iter().map(|input| self.name_of(input.array)).collect();
            let dtypes: Vec<DType> = inputs.iter().map(|input| input.dtype).collect();
            let is_weak = |input: &Input| {
                self.variable_of(input.array).is_some_and(|own| self.expression.weak.contains(own))
            };
            let weak = inputs.iter().map(is_weak).collect();
            let part =
                Part { variables: &variables, dtypes: &dtypes, weak, results: &[own], rows, is_unrounded };
            lower::program(self.expression, self.label, &part)
        };
        let outline = |input: &Input| (self.variable_of(input.array), input.framing, input.dtype);
        let outlines: Vec<_> = inputs.iter().map(outline).collect();
        let key = (std::ptr::from_ref(term), &self.dtypes, outlines, fused, uses, rows, is_unrounded);
        let (program, dtype) = self.expression.steps.get_or_try(&key, lower)?;

        let frame = frame.cloned().unwrap_or_else(|| Frame::elementwise(&shape));
        let array = self.schedule.add_array(program.slots[program.slots.len() - 1].dtype, shape);
        let inputs = inputs.iter().map(|&Input { array, framing, .. }| Use { array, framing }).collect();
        self.schedule.steps.push(Step::Kernel(Kernel::new(
            program,
            frame,
            inputs,
            vec![Use { array, framing }],
        )));
        Ok((array, *dtype))
    }

    /// The same for a call of a routine. That only moves values, so its arguments are stored in their own dtypes.
    fn whole(&mut self, call: usize, arguments: &[Term]) -> Result<(ArrayId, DType), OpError> {
        let Whole { routine, axis } = self.expression.wholes[call];
        let (shapes, shape) = &self.wholes[call];
        let start = self.schedule.steps.len();
        let mut operands = vec![];
        for (argument, shape) in arguments.iter().zip(shapes) {
            operands.push(match *argument {
                Term::Variable(position) if routine != Routine::Grad || !operands.is_empty() => {
                    self.arguments[position]
                }
                _ => self.step(argument, shape.clone(), Storage::Rounded)?.0,
            });
        }

        let source = operands[0];
        let dtype = if routine == Routine::Argsort { DType::I64 } else { self.schedule[source].dtype };
        // The shapes have been checked.
        let axis = axis.and_then(|axis| axis.position(shapes[0].len()).ok());
        let result = match routine {
            Routine::Grad => self.gradient(start, source, operands[1])?,
            _ => self.schedule.add_array(dtype, shape.clone()),
        };
        self.schedule.steps.extend(match routine {
            Routine::Grad => None,
            Routine::Sort | Routine::Argsort => {
                Some(Step::Sort { gives_positions: routine == Routine::Argsort, axis, source, result })
            }
            Routine::Take | Routine::TakeAlongAxis => Some(Step::Take {
                is_along: routine == Routine::TakeAlongAxis,
                axis,
                source,
                indices: operands[1],
                result,
            }),
        });
        Ok((result, self.schedule[result].dtype))
    }

    /// That of the sum of `value`, which the steps from `start` compute.
    fn gradient(&mut self, start: usize, value: ArrayId, variable: ArrayId) -> Result<ArrayId, OpError> {
        let [of_value, dtype] = [value, variable].map(|array| self.schedule[array].dtype);
        for (operand, dtype) in
            [("its expression".to_owned(), of_value), (format!("`{}`", self.name_of(variable)), dtype)]
        {
            if !dtype.is_inexact() {
                return Err(OpError::misuse("grad", format!("{operand} is {dtype}, and must be a float")));
            }
        }
        let one = self.schedule.add_number(1, of_value.compute());
        Ok(self.schedule.gradients(start, &[(value, one)], &[(variable, dtype)])?[0])
    }

    fn variable_of(&self, array: ArrayId) -> Option<usize> {
        self.arguments.iter().position(|&argument| argument == array)
    }

    fn name_of(&self, array: ArrayId) -> String {
        self.variable_of(array)
            .map_or("temporary", |position| &self.expression.variables[position])
            .to_owned()
    }

    /// The frame of the first outermost call whose kernel could write an array of `shape`, and how it would.
    fn find_frame(&self, term: &Term, shape: &[usize]) -> Option<(&'s Frame, (Framing, bool))> {
        match term {
            Term::Variable(_) | Term::Number(_) | Term::Bool(_) | Term::Whole { .. } => None,
            Term::Cast(_, operand) | Term::Unrounded(_, operand) => self.find_frame(operand, shape),
            Term::Call { along: Some(along), .. } => {
                Some((&self.calls[*along].frame, self.calls[*along].can_write(shape)?))
            }
            Term::Call { arguments, .. } => {
                arguments.iter().find_map(|argument| self.find_frame(argument, shape))
            }
        }
    }

    /// The term over the draft's own inputs.
    fn rewrite(&mut self, term: &Term, context: Context, draft: &mut Draft) -> Result<Term, OpError> {
        Ok(match *term {
            Term::Number(number) => Term::Number(number),
            Term::Bool(value) => Term::Bool(value),
            Term::Variable(n) => {
                let array = self.arguments[n];
                draft.input(array, self.dtypes[n], &self.schedule[array].shape, context)
            }
            Term::Cast(dtype, ref operand) => {
                Term::Cast(dtype, Box::new(self.rewrite(operand, context, draft)?))
            }
            Term::Unrounded(dtype, ref operand) => {
                Term::Unrounded(dtype, Box::new(self.rewrite(operand, context, draft)?))
            }
            Term::Whole { call, ref arguments } => {
                let (array, dtype) = self.whole(call, arguments)?;
                draft.input(array, dtype, &self.wholes[call].1, context)
            }
            Term::Call { along: Some(along), .. }
                if !draft.frame.is_some_and(|frame| self.calls[along].fits(frame, context.framing)) =>
            {
                let shape = &self.calls[along].result;
                let (array, dtype) = self.step(term, shape.clone(), Storage::Unrounded)?;
                let stored = draft.input(array, dtype.compute(), shape, context);
                if dtype == dtype.compute() { stored } else { Term::Unrounded(dtype, Box::new(stored)) }
            }
            Term::Call { callee, ref arguments, rule, along } => {
                draft.fused.extend(along);
                let rows = self.expression.callees[callee].signature().rows;
                let mut rewritten = vec![];
                for (slot, argument) in arguments.iter().enumerate() {
                    let context = match along {
                        None => context,
                        Some(_) if rows.contains(slot) => {
                            Context { framing: Framing::Aligned, is_in_row_argument: true }
                        }
                        Some(_) => Context { framing: Framing::Reduced, is_in_row_argument: false },
                    };
                    rewritten.push(self.rewrite(argument, context, draft)?);
                }
                Term::Call { callee, arguments: rewritten, rule, along }
            }
        })
    }
}

impl Draft<'_> {
    fn input(&mut self, array: ArrayId, dtype: DType, shape: &[usize], context: Context) -> Term {
        let Context { framing, is_in_row_argument } = context;
        let is_row = self.frame.is_some_and(|frame| match framing {
            Framing::Reduced => false,
            Framing::Flattened => true,
            // A kernel needs a row, and here none would change along it.
            Framing::Aligned if frame.length() == 1 => is_in_row_argument,
            Framing::Aligned => {
                let mut axes = (0..frame.shape.len()).rev().zip(shape.iter().rev());
                axes.any(|(axis, &size)| frame.runs_along(axis) && size != 1)
            }
        });
        let input = Input { array, framing, dtype, is_row };
        let position = self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        });
        self.uses.push(position);
        Term::Variable(position)
    }
}
