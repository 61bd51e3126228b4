//! An op on lists, without its memory.

use kernsmith_codegen::layout::Shape;
use kernsmith_codegen::many::{Entry, ManyKernel, Work};
use kernsmith_codegen::op::Program;

use super::Lists;
use crate::family::{Family, Operand, Place, Recorder, Role, check_apart};
use crate::ops::operands::{Slots, bind};
use crate::{Arg, DType, Error, Op, OpError, Precision, Result, elementwise};

/// The family of ops on lists. Its operands are the op's arguments and then its outputs, list by list.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub(super) op: Op,
    pub(super) lists: Lists,
}

/// An op's arguments for each entry of some lists, which have been checked.
pub(crate) struct Entries<'a> {
    /// That of all the entries. There is none if there are none.
    pub program: Option<&'a Program>,
    lists: &'a Lists,
    operands: &'a [Arg<'a>],
    shapes: Vec<Shape>,
    /// For each of the program's slots.
    pub is_listed: Vec<bool>,
}

/// One entry's operands, and the shape that they broadcast to.
pub(crate) type Bound<'s> = (Vec<Operand<'s>>, &'s [usize]);

impl<'a> Entries<'a> {
    pub fn new(
        op: &'a Op,
        lists: &'a Lists,
        operands: &'a [Arg<'a>],
        with_outputs: bool,
    ) -> Result<Entries<'a>> {
        op.1.check(op)?;
        let mut first: Option<&Program> = None;
        let mut shapes = vec![];
        for entry in 0..lists.entries(op.name(), operands)? {
            let args = lists.entry(operands, entry);
            let (program, shape) =
                elementwise::check(op, &args, with_outputs).map_err(|error| match error {
                    Error::Layout(cause) => {
                        OpError::misuse(op.name(), format!("at position {entry} of its lists, {cause}"))
                            .into()
                    }
                    other => other,
                })?;
            for (expected, found) in first.get_or_insert(program).slots.iter().zip(&program.slots) {
                OpError::check_dtype(op.name(), &expected.name, expected.dtype, found.dtype)?;
            }
            shapes.push(shape);
        }

        let mut are_listed = lists.are_listed();
        let mut is_listed = vec![];
        for slot in first.iter().flat_map(|program| &program.slots) {
            let given = if slot.role == Role::Index { None } else { are_listed.next() };
            let rule = match given {
                Some(false) if slot.role.writes() => "is written, so it must be a list",
                Some(true) if !slot.form.is_number() => {
                    "is a table, so it must be one for all and not a list"
                }
                _ => {
                    is_listed.push(given == Some(true));
                    continue;
                }
            };
            return Err(OpError::bad_operand(op.name(), &slot.name, rule.to_owned()).into());
        }
        Ok(Entries { program: first, lists, operands, shapes, is_listed })
    }

    /// The entries that have elements. An index counts on from one to the next.
    pub fn bind(&self) -> Result<Vec<Bound<'_>>> {
        let Some(program) = self.program else { return Ok(vec![]) };
        let mut bound = vec![];
        let mut counted = 0u64;
        for (entry, shape) in self.shapes.iter().enumerate() {
            let mut operands = Slots::new();
            bind(program, self.lists.arguments(self.operands, entry), shape.len(), &mut operands)?;
            for operand in &mut operands {
                if let Place::Index { axes: u8::MAX, first } = &mut operand.place {
                    *first = counted;
                }
            }
            counted = counted.wrapping_add(shape.iter().product::<usize>() as u64);
            bound.extend((!shape.contains(&0)).then(|| (operands.to_vec(), &shape[..])));
        }
        Ok(bound)
    }

    /// Those that can share a launch, and those that each need their own.
    pub fn divide<'s>(&self, bound: &'s [Bound<'s>]) -> (Vec<Entry<'s>>, Vec<&'s Bound<'s>>) {
        let mut together = vec![];
        let mut apart = vec![];
        for entry @ (operands, shape) in bound {
            match Entry::new(operands, &self.is_listed, shape) {
                Some(fitting) => together.push(fitting),
                None => apart.push(entry),
            }
        }
        (together, apart)
    }
}

// SAFETY: a kernel visits only the elements of checked operands, each once, and no output overlaps any other operand.
unsafe impl Family for Call {
    const READS_NUMBERS: bool = false;

    fn name(&self) -> &str {
        self.op.name()
    }

    fn record(&self, operands: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        let signature = self.op.0.signature();
        if !signature.results.is_empty() && self.lists.lengths().count() == signature.arguments().count() {
            return Err(OpError::misuse(
                self.name(),
                "on lists it allocates nothing; write `.to(outputs)` for each result",
            )
            .into());
        }
        let entries = Entries::new(&self.op, &self.lists, operands, true)?;
        let Some(program) = entries.program else { return Ok(Precision::of(DType::Bool)) };
        let slots = program.slots.iter().filter(|slot| slot.role != Role::Index);
        let slots =
            slots.zip(self.lists.lengths()).flat_map(|(slot, length)| std::iter::repeat_n(slot, length));
        check_apart(
            operands.iter().zip(slots).map(|(arg, slot)| (arg, arg.operand(&slot.name, slot.role))),
            false,
        )?;

        let bound = entries.bind()?;
        // A shader has too few bindings for a list.
        let (together, apart) =
            if recorder.is_for_webgpu() { (vec![], bound.iter().collect()) } else { entries.divide(&bound) };
        for kernel in ManyKernel::cover(Work::Map(program), &entries.is_listed, &together) {
            recorder.launch(&kernel)?;
        }
        for (operands, shape) in apart {
            elementwise::launch(program, operands, shape, recorder)?;
        }
        Ok(Precision::of(program.compute_dtype()))
    }
}
