//! Turns an op's tree into the IR, for given type and const parameters. Every error in a body is raised here.

mod builder;
mod constant;
mod control;
mod node;
mod own_derivative;
mod table;
mod unit;

use std::collections::HashMap;

use self::node::Lowering;
use self::own_derivative::Awaited;
pub(crate) use self::unit::Unit;
use super::derivative::Lineage;
use super::program::{Origin, identifier};
use super::signature::{Form, Role, SlotSet};
use super::{Definition, OpError, Program, Slot};
use crate::dtype::DType;
use crate::ir::{FunctionId, Module};
use crate::layout::MAX_OPERANDS;

impl Definition {
    /// The op for these type and const arguments. `plain` has the arguments that are plain `f32`s.
    pub(crate) fn program(
        &self,
        types: &[DType],
        consts: &[i128],
        plain: SlotSet,
    ) -> Result<Program, OpError> {
        Unit::of(self, types, consts)?.program(self.module, self.in_catalog(), plain)
    }
}

impl Unit<'_> {
    /// A `well_known` op can be told from its name, so its label needs no digest.
    pub fn program(&self, module_path: &str, well_known: bool, plain: SlotSet) -> Result<Program, OpError> {
        let mut slots = self.slots()?;
        for (position, slot) in slots.iter_mut().filter(|slot| slot.role != Role::Index).enumerate() {
            if plain.contains(position) && slot.role == Role::Read && slot.form.is_number() {
                slot.dtype = slot.dtype.compute();
            }
        }
        let mut instances = Instances::default();
        let main = instances.define(self)?;
        let mut rows = self.function.signature.rows;
        if instances.module[main].takes_alarm() {
            let position = self.function.signature.parameters.len();
            let name = "a constant array".to_owned();
            slots.insert(position, Slot { name, dtype: DType::U64, role: Role::Index, form: Form::Alarm });
            rows = rows.with_gap_at(position);
        }
        if slots.len() > MAX_OPERANDS {
            return Err(OpError::too_many_operands(self.name));
        }
        let Unit { name, types, consts, .. } = *self;
        let origin = Origin { name, module_path, types, consts, well_known };
        Program::new(instances.module, slots, rows, origin, Lineage::Lowered(instances.ledger))
    }
}

/// The address of a function's tree, with its type and const arguments.
type Instance = (usize, Vec<DType>, Vec<i128>);

/// The functions that have been lowered so far.
#[derive(Default)]
struct Instances {
    module: Module,
    ledger: Ledger,
    call_stack: Vec<usize>,
}

/// What it takes to go on lowering into a module.
#[derive(Clone, Debug, Default)]
pub(super) struct Ledger {
    ids: HashMap<Instance, FunctionId>,
    awaited: Vec<Awaited>,
}

impl Instances {
    /// Adds the function, after its callees, unless it is there already.
    fn define(&mut self, unit: &Unit) -> Result<FunctionId, OpError> {
        let address = std::ptr::from_ref(unit.function).addr();
        let instance = (address, unit.types.to_vec(), unit.consts.to_vec());
        if let Some(&id) = self.ledger.ids.get(&instance) {
            return Ok(id);
        }
        if self.call_stack.contains(&address) {
            return Err(OpError::misuse(unit.name, "ops cannot be recursive; use a `for` loop"));
        }
        self.call_stack.push(address);
        let mut function = Lowering::function(self, unit)?;
        self.call_stack.pop();

        let id = FunctionId(self.module.functions.len());
        function.name = format!("{}_op{}", identifier(unit.name), id.0);
        self.module.functions.push(function);
        self.ledger.ids.insert(instance, id);
        self.ledger.awaited.extend(Awaited::of(unit, id));
        Ok(id)
    }
}
