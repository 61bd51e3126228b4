//! Calls that may take several kernels: expressions with row ops, sorts or takes, and derivatives.

mod basics;
mod kernel;
mod run;

use kernsmith_codegen::layout::{Shape, broadcast, broadcasts_to};
use kernsmith_codegen::op::signature::{Role, SlotSet};
use kernsmith_codegen::op::{self, Derivative};
use kernsmith_codegen::rows::Frame;
use kernsmith_codegen::schedule::{ArrayId, Kernel, Schedule, Step, Use};
use kernsmith_codegen::text;
pub(crate) use run::record;

use crate::ops::Results;
use crate::ops::operands::{check_operand_count, shape_of};
use crate::rows::{self, Options};
use crate::{Arg, DType, Error, Op, OpError, Result};

/// What the op gives for these inputs.
pub(crate) fn results(op: &Op, inputs: &[Arg]) -> Result<Results> {
    let (schedule, results) = schedule(op, inputs)?;
    Ok(results.into_iter().map(|result| (schedule[result].dtype, schedule[result].shape.clone())).collect())
}

/// The steps of a call, and its results. The first arrays are the inputs.
fn schedule<'a>(op: &'a Op, inputs: &[Arg]) -> Result<(Schedule<'a>, Vec<ArrayId>)> {
    check_operand_count(op.name(), inputs.len())?;
    let mut schedule = Schedule::new(basics::all());
    let mut add = |input: &Arg| schedule.add_array(input.dtype(), shape_of(input).iter().copied().collect());
    let mut arguments: Vec<ArrayId> = inputs.iter().map(&mut add).collect();
    let lengths = arguments.pop_if(|_| op.1.has_lengths);
    let plain = inputs.iter().map(|input| input.layout().is_none() && input.dtype() == DType::F32).collect();

    let mut scheduler = Scheduler { schedule, options: &op.1, lengths, plain };
    let results = scheduler.call(&op.0, &arguments)?;
    scheduler.schedule.keep_only(&results);
    Ok((scheduler.schedule, results))
}

struct Scheduler<'a> {
    schedule: Schedule<'a>,
    options: &'a Options,
    lengths: Option<ArrayId>,
    /// The inputs that are plain `f32`s.
    plain: SlotSet,
}

impl<'a> Scheduler<'a> {
    /// Adds an op's steps. It gives the new value of each `&mut` parameter, and then the results.
    fn call(&mut self, op: &'a op::Op, arguments: &[ArrayId]) -> Result<Vec<ArrayId>> {
        match op.as_derivative() {
            Some(derivative) => self.derivative(op.name(), derivative, arguments),
            None if op.is_text() && op.is_rowwise() => text::schedule(&mut self.schedule, op, arguments),
            None => self.kernel(op, arguments),
        }
    }

    fn dtypes(&self, arrays: &[ArrayId]) -> Vec<DType> {
        arrays.iter().map(|&array| self.schedule[array].dtype).collect()
    }

    fn derivative(
        &mut self,
        name: &str,
        derivative: &'a Derivative,
        arguments: &[ArrayId],
    ) -> Result<Vec<ArrayId>> {
        let (own, given) = arguments.split_at(derivative.of.signature().arguments().count());
        let dtypes = derivative.result_dtypes(&self.dtypes(own))?;
        let start = self.schedule.steps.len();
        let outputs = self.call(&derivative.of, own)?;

        let positions = derivative.match_seeds(&self.dtypes(&outputs), &self.dtypes(given))?;
        let seeds =
            outputs.into_iter().zip(positions).filter_map(|(output, own)| Some((output, given[own?])));
        let seeds: Vec<(ArrayId, ArrayId)> = seeds.collect();
        for &(output, gradient) in &seeds {
            let [expected, found] = [output, gradient].map(|array| &self.schedule[array].shape);
            if !broadcasts_to(found, expected) {
                let rule = format!("must broadcast to that result's shape, {expected:?}; it is {found:?}");
                return Err(OpError::bad_operand(name, "a result's gradient", rule).into());
            }
        }
        let wanted = derivative.wanted_arguments().map(|argument| own[argument]);
        let wanted: Vec<(ArrayId, DType)> = wanted.zip(dtypes).collect();
        Ok(self.schedule.gradients(start, &seeds, &wanted)?)
    }

    /// For an op that is one program.
    fn kernel(&mut self, op: &'a op::Op, arguments: &[ArrayId]) -> Result<Vec<ArrayId>> {
        let plain = arguments.iter().map(|argument| self.plain.contains(argument.0)).collect();
        let program = op.any_program(&self.dtypes(arguments), plain, &[])?;
        let slots = (0..program.slots.len()).filter(|&slot| program.slots[slot].role != Role::Index);
        let given: Vec<(usize, ArrayId)> = slots.zip(arguments.iter().copied()).collect();
        let shapes = |are_rows: bool| {
            let numbers = given.iter().filter(|&&(slot, _)| program.slots[slot].form.is_number());
            let those = numbers.filter(move |&&(slot, _)| program.is_row(slot) == are_rows);
            those.map(|&(_, array)| &self.schedule[array].shape[..])
        };
        let frame = match program.is_rowwise() {
            true => {
                Frame::new(shapes(true), shapes(false), |rank| self.options.axes(rank).map_err(Error::from))?
            }
            false => Frame::elementwise(&broadcast(shapes(true))?),
        };
        for lengths in self.lengths.iter().map(|&lengths| &self.schedule[lengths]) {
            rows::check_lengths(op.name(), lengths.dtype, &lengths.shape, &frame)?;
        }

        let framed = |(slot, array)| Use { array, framing: Kernel::framing_of(program, slot) };
        let mut outputs = vec![];
        for slot in program.written_slots() {
            let shape: Shape = frame.shape_of(program.is_row(slot));
            outputs.push(framed((slot, self.schedule.add_array(program.slots[slot].dtype, shape))));
        }
        let results = outputs.iter().map(|output| output.array).collect();
        let kernel = Kernel::new(program, frame, given.into_iter().map(framed).collect(), outputs);
        self.schedule.steps.push(Step::Kernel(Kernel { lengths: self.lengths, ..kernel }));
        Ok(results)
    }
}
