//! The caller's op, as a step of an epilogue.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use serde_json::{Value, json};
use smallvec::SmallVec;

use super::epilogue::Builder;
use super::instance::{Argument, Instance};
use super::members::NoMembers;
use super::operands::Given;
use super::{Activation, Field, Operands, Part};
use crate::dtype::{DType, Kind};
use crate::kernel::{Alarm, Parameter, TypeLayout};
use crate::layout::{Place, Table};
use crate::op::signature::{Form, Role};
use crate::op::{Op, OpError, Program, Slot};
use crate::parameters;

pub(super) const USER_OP: &str = "op";

parameters! {
    /// Of strip.cuh.
    struct Position { item_rows: u64 }
}

/// Of the struct that product.cu.tera writes for an op. Its members' types are the step's arguments.
fn layout(arguments: &[Argument]) -> TypeLayout {
    let members = arguments.iter().map(|argument| match *argument {
        Argument::Field { .. } => Field::type_layout(),
        Argument::Constant(_, Form::Table(rank)) => {
            TypeLayout::of_members([("value", Table::type_layout(rank))])
        }
        Argument::Constant(_, Form::Alarm) => TypeLayout::of_members([("value", Alarm::type_layout())]),
        Argument::Constant(dtype, _) => {
            TypeLayout::of_members([("value", TypeLayout::opaque(dtype.size(), u64::ALIGNMENT))])
        }
        Argument::Position => Position::type_layout(),
        _ => NoMembers::type_layout(),
    });
    TypeLayout::of_members((1..).map(|number| format!("x{number}")).zip(members))
}

/// An op that a step calls.
#[derive(Clone)]
pub(super) struct UserOp<'a> {
    pub program: &'a Program,
    /// Which of its arguments is the strip's own value: x, or the gate.
    pub own: usize,
}

/// Which of an op's arguments the product fills: x, or else gate and up.
///
/// An expression's arguments are in the order of their first use, which says nothing of their meaning, so names
/// decide. Whatever has no name takes the first argument that is left.
fn bind_product(op: &Op, is_gate: bool) -> (usize, Option<usize>) {
    let named = |name: &str| op.signature().arguments().position(|parameter| parameter.name == name);
    if let Some(derivative) = op.as_derivative().filter(|_| !is_gate) {
        // In a backward pass, a product is the gradient of what came before it.
        return (derivative.of.signature().arguments().count(), None);
    }
    if !is_gate {
        // A function's x may well be an operand, as in atan2(y, x).
        return (named("x").filter(|_| op.is_text()).unwrap_or(0), None);
    }
    let first_but = |taken: Option<usize>| usize::from(taken == Some(0));
    let up = named("up");
    let gate = named("gate").unwrap_or(first_but(up));
    (gate, Some(up.unwrap_or(first_but(Some(gate)))))
}

/// Whether each of the extra operands of these ops is a table.
pub(super) fn tables<'o>(operands: &Operands<'o>, ops: &'o [Op]) -> impl Iterator<Item = bool> + use<'o> {
    let is_gated = operands.gating.is_some();
    let calls = operands
        .activations
        .iter()
        .enumerate()
        .filter(|(_, activation)| matches!(activation, Activation::Op { .. }));
    calls.zip(ops).flat_map(move |((number, _), op)| {
        let (own, partner) = bind_product(op, is_gated && number == 0);
        let extras = op
            .signature()
            .arguments()
            .enumerate()
            .filter(move |&(position, _)| position != own && Some(position) != partner);
        extras.map(|(_, parameter)| !parameter.broadcasts())
    })
}

impl<'a> Builder<'_, 'a> {
    /// `extras` are the positions of its operands among those of all the ops.
    pub fn user_op(&mut self, op: &'a Op, extras: Range<usize>, is_gate: bool) -> Result<Instance, OpError> {
        let operands = self.operands;
        let extras = || operands.all(Part::Extra).skip(extras.start).take(extras.len());
        let (own, partner) = bind_product(op, is_gate);
        let count = 1 + usize::from(is_gate) + extras().count();
        let names = |name| op.signature().arguments().any(|parameter| parameter.name == name);
        operands.require(
            !(is_gate && op.is_text() && count > 2 && names("gate") != names("up")),
            "an expression with operands must name both `gate` and `up`, or neither",
        )?;
        let program = |value: DType, seen: &dyn Fn(DType) -> DType| {
            let mut extras = extras().map(|extra| extra.operand.dtype);
            let is_table =
                |position| op.signature().arguments().nth(position).is_some_and(|own| !own.broadcasts());
            let dtype = |position| match position == own || Some(position) == partner {
                true => value,
                // Only too few operands run out, and the op refuses those.
                false if is_table(position) => extras.next().unwrap_or(value),
                false => extras.next().map_or(value, seen),
            };
            op.program(&(0..count).map(dtype).collect::<SmallVec<[DType; 8]>>(), &[])
        };
        let value = self.epilogue.value;
        // A generic op meets the product's floats, so its narrower operands come to it as those too.
        let widened = |dtype: DType| if dtype.compute() == DType::F32 { value } else { dtype };
        let of_floats = || program(value, &widened).or_else(|_| program(value, &|dtype| dtype));
        let of_integers = self.is_integer.then(|| program(DType::I32, &|dtype| dtype).ok()).flatten();
        let program = of_integers.map_or_else(of_floats, Ok)?;
        let is_usable = program.slots.iter().filter(|slot| slot.role.writes()).count() == 1
            && program.results().count() == 1
            && program.slots.iter().all(|slot| slot.dtype.kind() != Kind::Complex);
        operands
            .require(is_usable, "an epilogue op has one result, no `&mut` parameter and nothing complex")?;

        let mut step = Instance::variable(USER_OP, "UserOp", layout);
        let mut extras = extras();
        let mut positions = 0..;
        for (number, slot) in program.slots.iter().enumerate().filter(|(_, slot)| slot.role != Role::Write) {
            let position = if slot.role == Role::Index { None } else { positions.next() };
            if position == Some(own) || position.is_some() && position == partner {
                operands.require(
                    slot.form.is_number(),
                    "an epilogue op takes the product as a number, not a table",
                )?;
                if position == partner {
                    step.arguments.push(Argument::Partner);
                    step.push_member(&NoMembers {});
                }
                continue;
            }
            let extra = position.and_then(|_| extras.next());
            let argument = extra.map(|extra| extra.operand.place);
            let operand = program.operand(number, argument, u8::MAX, self.rank)?;
            self.push_operand(&mut step, slot, operand.place, extra)?;
        }
        self.epilogue.ops.push(UserOp { program, own });
        Ok(step)
    }

    /// `given` is the caller's operand, unless the kernel supplies the slot.
    fn push_operand(
        &self,
        step: &mut Instance,
        slot: &Slot,
        place: Place,
        given: Option<Given>,
    ) -> Result<(), OpError> {
        let dtype = given.map_or(slot.dtype, |given| given.operand.dtype);
        let constant = Argument::Constant(dtype, slot.form);
        let argument = match (place, given) {
            (Place::Index { axes, .. }, _) if slot.form != Form::Element => {
                step.push_member(&NoMembers {});
                let from_end = self.rank - axes.trailing_zeros() as usize;
                self.operands.require(
                    from_end <= 2 || self.rank == self.shape.len(),
                    "an epilogue op has no `#[index]` along one of several batch axes; pass those positions as an operand",
                )?;
                Argument::Coordinate((self.shape.len() - from_end) as u8)
            }
            (Place::Memory { .. }, Some(given)) => {
                let (field, field_type) = self.broadcast(given)?;
                step.push_member(&field);
                field_type
            }
            (Place::Index { .. } | Place::Memory { .. }, _) => {
                let [items, m, _] = self.shape;
                step.push_member(&Position { item_rows: if items == 1 { 0 } else { m as u64 } });
                Argument::Position
            }
            (Place::Value(bytes), _) => {
                // A number of any dtype fills a word.
                step.push_member(&u64::from_ne_bytes(std::array::from_fn(|byte| bytes[byte])));
                constant
            }
            (Place::Table(table), _) => {
                step.push_table(&table, dtype);
                constant
            }
            (Place::Alarm(check), _) => {
                step.push_member(&Alarm(*check));
                constant
            }
        };
        step.arguments.push(argument);
        Ok(())
    }
}

impl UserOp<'_> {
    /// What the template needs to write it as `step`. `number` tells it from the epilogue's other ops.
    pub fn variables(&self, number: usize, step: &Instance, value: DType) -> Value {
        let program = self.program;
        let fields = step.arguments.iter().map(|argument| {
            let storage = match *argument {
                Argument::Field { dtype, .. } => Form::Element.storage(dtype),
                Argument::Constant(dtype, form) => form.storage(dtype),
                Argument::Partner => Form::Element.storage(value),
                _ => Form::Element.storage(DType::U64),
            };
            json!({ "storage": storage, "declaration": argument.to_string() })
        });
        let mut numbers = 1..;
        let mut arguments = 0..;
        let partner = step.arguments.iter().position(|argument| matches!(argument, Argument::Partner));
        // An integer product has been through f64 by now.
        let of_product = |slot: &Slot, name: String| {
            if slot.dtype == DType::I32 { format!("gemm::nearest<i32>({name})") } else { name }
        };
        let places = program.slots.iter().map(|slot| match slot.role {
            Role::Write => "y".to_owned(),
            Role::Read if arguments.next() == Some(self.own) => of_product(slot, "x0".to_owned()),
            _ => match numbers.next().unwrap_or_default() {
                number if partner == Some(number - 1) => of_product(slot, format!("x{number}")),
                number => program.widen(&format!("x{number}")),
            },
        });
        json!({
            "number": number,
            "map": if program.takes_only_numbers() { "map" } else { "map_inside" },
            "functions": program.functions,
            "fields": fields.collect::<Vec<_>>(),
            "result": program.results().next().map(|result| result.dtype.compute()),
            "call": program.call(&places.collect::<Vec<_>>()),
        })
    }
}

impl Hash for UserOp<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.program.digest, self.own).hash(state);
    }
}
