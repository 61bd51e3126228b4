//! Makes a kernel's operand for each slot of a program.

use super::signature::Form;
use super::{Definition, OpError, Program, Slot};
use crate::layout::{Axis, Operand, Place, Table};

impl Program {
    /// Has errors name the op and its parameters. Only a declared op's names last long enough.
    pub(super) fn name_checks(&mut self, definition: &'static Definition) {
        self.checks.iter_mut().for_each(|check| check.op = &definition.name);
        for (check, parameter) in self.checks.iter_mut().zip(&definition.function.signature.parameters) {
            check.operand = &parameter.name;
        }
    }

    /// The operand for a slot.
    ///
    /// It has an `argument` unless the kernel supplies it itself. An `#[index]` counts through `axes`, as bits,
    /// of `rank`.
    #[inline]
    pub fn operand<'a>(
        &'a self,
        position: usize,
        argument: Option<Place<'a>>,
        axes: u8,
        rank: usize,
    ) -> Result<Operand<'a>, OpError> {
        let Slot { name, dtype, role, form } = &self.slots[position];
        let place = match form {
            Form::Element => argument.unwrap_or(Place::Index { axes, first: 0 }),
            Form::Coordinate(axis) => {
                Place::Index { axes: 1 << self.find_axis(position, *axis, axes, rank)?, first: 0 }
            }
            Form::Table(rank) => Place::Table(self.table(position, *rank, argument)?),
            Form::Alarm => Place::Alarm(&self.checks[position]),
        };
        Ok(Operand { name, dtype: *dtype, role: *role, place })
    }

    fn find_axis(&self, position: usize, axis: i8, axes: u8, rank: usize) -> Result<usize, OpError> {
        let counted: Vec<usize> = (0..rank).filter(|own| axes >> own & 1 == 1).collect();
        let found = isize::from(axis).position(counted.len());
        let rule = |error| format!("is an `#[index({axis})]`, but {error}");
        Ok(counted[found
            .map_err(|error| OpError::bad_operand(&self.name, &self.slots[position].name, rule(error)))?])
    }

    fn table<'a>(
        &'a self,
        position: usize,
        rank: u8,
        place: Option<Place<'a>>,
    ) -> Result<Table<'a>, OpError> {
        match place {
            Some(Place::Memory { address, layout }) if layout.shape().len() == usize::from(rank) => {
                Ok(Table { address, layout, check: &self.checks[position] })
            }
            _ => {
                let axes = if rank == 1 { "axis" } else { "axes" };
                let rule = format!("is a table, so it must be a tensor or a view with {rank} {axes}");
                Err(OpError::bad_operand(&self.name, &self.slots[position].name, rule))
            }
        }
    }
}
