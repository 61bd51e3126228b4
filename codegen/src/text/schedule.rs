//! Cuts an expression that calls row ops or routines into kernels.
//!
//! A kernel makes every call along its own frame, with all the arithmetic around them. Any other call is made first,
//! by a kernel of its own, into a temporary.

use super::lower::{self, Part};
use super::shapes::{Along, Framing, Shapes};
use super::{Expression, Routine, Term, Whole};
use crate::dtype::DType;
use crate::layout::{LayoutError, Shape};
use crate::op::signature::SlotSet;
use crate::op::{Op, OpError, Program};
use crate::rows::Frame;

/// The kernels that compute an expression for some dtypes and shapes.
#[allow(missing_docs)]
pub struct Schedule<'a> {
    pub steps: Vec<Step<'a>>,
    pub temporaries: Vec<(DType, Shape)>,
    pub results: Vec<(DType, Shape)>,
}

#[allow(missing_docs)]
pub enum Step<'a> {
    Kernel(Kernel<'a>),
    /// A routine, with its arguments and then its result.
    Whole(Whole, Vec<Origin>),
}

/// An op's kernel.
pub struct Kernel<'a> {
    #[allow(missing_docs)]
    pub program: &'a Program,
    /// An elementwise kernel has none.
    pub frame: Option<Frame>,
    /// One for each slot. The last is written.
    pub operands: Vec<(Origin, Framing)>,
}

/// An array, by its position among its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Origin {
    Argument(usize),
    Temporary(usize),
    Result(usize),
}

impl<'a> Schedule<'a> {
    /// For an expression, with a dtype and a shape for each of its variables.
    pub fn new<E>(op: &'a Op, dtypes: &[DType], shapes: &[&[usize]]) -> Result<Schedule<'a>, E>
    where
        E: From<OpError> + From<LayoutError>,
    {
        let expression: &Expression =
            op.definition().expression().ok_or_else(|| OpError::misuse(op.name(), "it is no expression"))?;
        OpError::check_arity(op.name(), expression.variables.len(), dtypes.len())?;
        let mut inferred = Shapes { expression, variables: shapes, calls: vec![], wholes: vec![] };
        let result_shapes = expression.results.iter().map(|term| inferred.visit(term));
        let result_shapes = result_shapes.collect::<Result<Vec<Shape>, E>>()?;

        let schedule = Schedule { steps: vec![], temporaries: vec![], results: vec![] };
        let mut scheduler = Scheduler {
            label: op.name(),
            expression,
            dtypes,
            shapes,
            calls: &inferred.calls,
            wholes: &inferred.wholes,
            schedule,
        };
        for (term, shape) in expression.results.iter().zip(result_shapes) {
            scheduler.step(term, shape, Destination::Result)?;
        }
        Ok(scheduler.schedule)
    }
}

struct Scheduler<'a, 's> {
    label: &'s str,
    expression: &'a Expression,
    dtypes: &'s [DType],
    shapes: &'s [&'s [usize]],
    calls: &'s [Along],
    wholes: &'s [(Vec<Shape>, Shape)],
    schedule: Schedule<'a>,
}

/// A kernel whose inputs are being found.
struct Draft<'s> {
    frame: Option<&'s Frame>,
    inputs: Vec<Input>,
    /// What tells it from other kernels for the same term: the calls of row ops that it makes, and each use of an input.
    fused: Vec<usize>,
    uses: Vec<usize>,
}

#[derive(PartialEq, Hash)]
struct Input {
    origin: Origin,
    framing: Framing,
    dtype: DType,
    is_row: bool,
}

/// Where a term's value is put.
#[derive(Clone, Copy, PartialEq)]
enum Destination {
    Result,
    Temporary,
    /// A temporary of the dtype that it is computed in.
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
    fn step(
        &mut self,
        term: &Term,
        shape: Shape,
        destination: Destination,
    ) -> Result<(Origin, DType), OpError> {
        if let Term::Whole { call, arguments } = term {
            return self.whole(*call, arguments, destination);
        }
        let fusion = self.find_frame(term, &shape);
        let (framing, is_row) = fusion.map_or((Framing::Aligned, false), |(_, way)| way);
        let mut draft =
            Draft { frame: fusion.map(|(frame, _)| frame), inputs: vec![], fused: vec![], uses: vec![] };
        let own = self.rewrite(term, Context { framing, is_in_row_argument: false }, &mut draft)?;

        let Draft { frame, inputs, fused, uses } = draft;
        let rows: SlotSet = inputs.iter().map(|input| input.is_row).chain([is_row]).collect();
        let is_unrounded = destination == Destination::Unrounded;
        let lower = || {
            let variables: Vec<String> = inputs.iter().map(|input| self.name_of(input.origin)).collect();
            let dtypes: Vec<DType> = inputs.iter().map(|input| input.dtype).collect();
            let part = Part { variables: &variables, dtypes: &dtypes, results: &[own], rows, is_unrounded };
            lower::program(self.expression, self.label, &part)
        };
        let key = (std::ptr::from_ref(term), self.dtypes, &inputs, fused, uses, rows, is_unrounded);
        let (program, dtype) = self.expression.steps.get_or_try(&key, lower)?;

        let origin = self.add_array(destination, program.slots[program.slots.len() - 1].dtype, shape);
        let operands = inputs.iter().map(|input| (input.origin, input.framing)).chain([(origin, framing)]);
        self.schedule.steps.push(Step::Kernel(Kernel {
            program,
            frame: frame.cloned(),
            operands: operands.collect(),
        }));
        Ok((origin, *dtype))
    }

    /// The same for a call of a routine. That only moves values, so its arguments are stored in their own dtypes.
    fn whole(
        &mut self,
        call: usize,
        arguments: &[Term],
        destination: Destination,
    ) -> Result<(Origin, DType), OpError> {
        let whole = self.expression.wholes[call];
        let (shapes, shape) = &self.wholes[call];
        let mut operands = vec![];
        for (argument, shape) in arguments.iter().zip(shapes) {
            operands.push(match *argument {
                Term::Variable(position) => (Origin::Argument(position), self.dtypes[position]),
                _ => self.step(argument, shape.clone(), Destination::Temporary)?,
            });
        }
        let dtype = if whole.routine == Routine::Argsort { DType::I64 } else { operands[0].1 };
        let origin = self.add_array(destination, dtype, shape.clone());
        self.schedule
            .steps
            .push(Step::Whole(whole, operands.iter().map(|&(origin, _)| origin).chain([origin]).collect()));
        Ok((origin, dtype))
    }

    fn add_array(&mut self, destination: Destination, dtype: DType, shape: Shape) -> Origin {
        let Schedule { temporaries, results, .. } = &mut self.schedule;
        if destination == Destination::Result {
            results.push((dtype, shape));
            return Origin::Result(results.len() - 1);
        }
        temporaries.push((dtype, shape));
        Origin::Temporary(temporaries.len() - 1)
    }

    fn name_of(&self, origin: Origin) -> String {
        match origin {
            Origin::Argument(position) => self.expression.variables[position].clone(),
            _ => "temporary".to_owned(),
        }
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
            Term::Variable(n) => draft.input(Origin::Argument(n), self.dtypes[n], self.shapes[n], context),
            Term::Cast(dtype, ref operand) => {
                Term::Cast(dtype, Box::new(self.rewrite(operand, context, draft)?))
            }
            Term::Unrounded(dtype, ref operand) => {
                Term::Unrounded(dtype, Box::new(self.rewrite(operand, context, draft)?))
            }
            Term::Whole { call, ref arguments } => {
                let (origin, dtype) = self.whole(call, arguments, Destination::Temporary)?;
                draft.input(origin, dtype, &self.wholes[call].1, context)
            }
            Term::Call { along: Some(along), .. }
                if !draft.frame.is_some_and(|frame| self.calls[along].fits(frame, context.framing)) =>
            {
                let shape = &self.calls[along].result;
                let (origin, dtype) = self.step(term, shape.clone(), Destination::Unrounded)?;
                let stored = draft.input(origin, dtype.compute(), shape, context);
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
    fn input(&mut self, origin: Origin, dtype: DType, shape: &[usize], context: Context) -> Term {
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
        let input = Input { origin, framing, dtype, is_row };
        let position = self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        });
        self.uses.push(position);
        Term::Variable(position)
    }
}
