//! The kernels that take gradients back through one kernel.

use super::gradients::Backward;
use super::{ArrayId, Framing, Kernel, Step, Use};
use crate::dtype::DType;
use crate::ir::derive::Target;
use crate::layout::{Layout, Shape};
use crate::op::signature::Role;
use crate::op::{OpError, Program, Request};
use crate::rows::{Frame, MAX_ROW_SLOTS};

/// A kernel, with the gradients of its outputs.
struct Seeded<'k, 'a> {
    kernel: &'k Kernel<'a>,
    /// For each output.
    dtypes: Vec<Option<DType>>,
    /// The kernel's own, and then those gradients.
    inputs: Vec<Use>,
}

impl<'a> Seeded<'_, 'a> {
    fn program(&self, target: Target, results: &[DType]) -> Result<Option<&'a Program>, OpError> {
        self.kernel.program.derivative(&Request { seeds: &self.dtypes, target, results })
    }

    fn kernel(&self, program: &'a Program, outputs: Vec<Use>) -> Kernel<'a> {
        Kernel { program, inputs: self.inputs.clone(), outputs, ..self.kernel.clone() }
    }
}

impl<'a> Backward<'_, 'a> {
    pub(super) fn kernel(&mut self, kernel: &Kernel<'a>) -> Result<(), OpError> {
        let program = kernel.program;
        let mut seeded = Seeded { kernel, dtypes: vec![], inputs: kernel.inputs.clone() };
        for output in &kernel.outputs {
            let seed = self.seed(output.array)?;
            seeded.dtypes.push(seed.map(|seed| self.schedule[seed].dtype));
            seeded.inputs.extend(seed.map(|array| Use { array, ..*output }));
        }
        if seeded.dtypes.iter().all(Option::is_none) {
            return Ok(());
        }
        let updates_row = |slot: usize| program.slots[slot].role == Role::Update && program.is_row(slot);
        if kernel.lengths.is_some() && program.written_slots().any(updates_row) {
            return Err(OpError::misuse(
                &program.name,
                "with lengths, an op that updates a row has no derivative",
            ));
        }

        let inputs = program.argument_slots().into_iter().zip(kernel.inputs.iter().copied());
        let active = inputs.filter(|(_, input)| self.is_active(input.array));
        let (numbers, tables): (Vec<_>, Vec<_>) =
            active.partition(|&(slot, _)| program.slots[slot].form.is_number());
        // An elementwise sum is a reduction, which computes its one term as it goes.
        let (apart, together): (Vec<_>, Vec<_>) = numbers.into_iter().partition(|&(slot, input)| {
            !program.is_rowwise() && kernel.broadcasts(slot, &self.schedule[input.array].shape)
        });
        let room = MAX_ROW_SLOTS.saturating_sub(program.slots.len() + kernel.outputs.len()).max(1);
        for wanted in together.chunks(room).chain(apart.chunks(1)) {
            self.of_numbers(&seeded, wanted)?;
        }
        for (slot, Use { array, .. }) in tables {
            if !self.schedule[array].shape.contains(&0) {
                self.of_lookups(&seeded, slot, array)?;
                self.of_entries(&seeded, slot, array)?;
            }
        }
        Ok(())
    }

    fn of_numbers(&mut self, seeded: &Seeded<'_, 'a>, wanted: &[(usize, Use)]) -> Result<(), OpError> {
        let mut results = vec![];
        let mut outputs = vec![];
        for &(slot, input) in wanted {
            let dtype = self.term_dtype(input.array);
            let shape = self.schedule[input.array].shape.clone();
            results.push(if seeded.kernel.broadcasts(slot, &shape) { dtype.compute() } else { dtype });
            let term = self.schedule.add_array(dtype, shape);
            self.add(input.array, term);
            outputs.push(Use { array: term, ..input });
        }
        let program =
            seeded.program(Target::Numbers(wanted.iter().map(|&(slot, _)| slot).collect()), &results)?;
        self.schedule.steps.extend(program.map(|program| Step::Kernel(seeded.kernel(program, outputs))));
        Ok(())
    }

    /// Each place that reads the table gives positions and values, which are scattered.
    fn of_lookups(&mut self, seeded: &Seeded<'_, 'a>, slot: usize, table: ArrayId) -> Result<(), OpError> {
        let dtypes = [DType::U64, self.schedule[table].dtype.compute()];
        let mut terms = vec![];
        while let Some(program) =
            seeded.program(Target::Lookup { table: slot, number: terms.len() }, &dtypes)?
        {
            let last = program.slots.len() - 1;
            let shape = seeded.kernel.frame.shape_of(program.is_row(last));
            let arrays = dtypes.map(|dtype| self.schedule.add_array(dtype, shape.clone()));
            let outputs = arrays.map(|array| Use { array, framing: Kernel::framing_of(program, last) });
            self.schedule.steps.push(Step::Kernel(seeded.kernel(program, outputs.into())));
            terms.push(arrays);
        }
        if terms.is_empty() { Ok(()) } else { self.scatter(table, false, None, terms) }
    }

    /// A loop may read any number of entries. So the op runs once for each entry, along a further axis.
    fn of_entries(&mut self, seeded: &Seeded<'_, 'a>, slot: usize, table: ArrayId) -> Result<(), OpError> {
        let dtype = self.schedule[table].dtype.compute();
        let Some(program) = seeded.program(Target::Entry { table: slot }, &[dtype])? else { return Ok(()) };
        let table_shape = self.schedule[table].shape.clone();
        let entries: usize = table_shape.iter().product();
        let Frame { shape, axes } = &seeded.kernel.frame;
        let shape = [&[entries], &shape[..]].concat();
        Layout::contiguous(&shape).map_err(|error| {
            OpError::misuse(
                &program.name,
                format!("a table that a loop reads needs one more axis, and {error}"),
            )
        })?;
        let frame = Frame { shape: shape.into_iter().collect(), axes: axes << 1 };

        let mut column: Shape = frame.rest().iter().map(|_| 1).collect();
        column[0] = entries;
        let positions = Use { array: self.schedule.positions(&column)?, framing: Framing::Reduced };
        let gradient = Use { array: self.schedule.add_array(dtype, column), ..positions };
        let mut kernel = Kernel { frame, ..seeded.kernel(program, vec![gradient]) };
        kernel.inputs.push(positions);
        kernel.hidden_axes += 1;
        self.schedule.steps.push(Step::Kernel(kernel));
        let term = self.schedule.reshaped(gradient.array, &table_shape);
        self.add(table, term);
        Ok(())
    }
}
