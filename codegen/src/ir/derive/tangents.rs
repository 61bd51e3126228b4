//! The functions that forward mode calls, and calls of authors' own derivatives.
//!
//! A tangent is how fast a value changes. A tangent function takes another's arguments, and then the tangent of each that
//! is active. It gives the same results, and then the tangents of those that are floats. A table's tangent is two numbers:
//! the position of the one entry that changes, and that entry's tangent.

use super::reverse::inner_product;
use super::rules::{entry_position, partial};
use super::symbol::Symbol;
use super::{Deriver, Input};
use crate::dtype::DType;
use crate::ir::graph::Action;
use crate::ir::{Body, FunctionId, Operation};
use crate::op::OpError;
use crate::op::signature::SlotSet;
use crate::value::Exact;

impl Input {
    /// The parameters for its tangent.
    pub(super) fn tangent(self) -> Vec<Input> {
        match self.form.is_number() {
            true => vec![Input { by_reference: self.by_reference, ..Input::number(self.dtype) }],
            false => vec![Input::number(DType::U64), Input::number(self.dtype.compute())],
        }
    }

    /// A float that is passed by reference may come to depend on any other argument.
    pub(super) fn is_always_active(self) -> bool {
        self.by_reference && self.dtype.is_inexact()
    }
}

fn with_tangents(inputs: &[Input], are_active: &[bool]) -> Vec<Input> {
    let active = inputs.iter().zip(are_active).filter(|&(_, &is_active)| is_active);
    inputs.iter().copied().chain(active.flat_map(|(input, _)| input.tangent())).collect()
}

impl Deriver<'_> {
    /// Whether its author's derivative is always zero, so that nothing before it need have one.
    pub(super) fn is_detached(&self, callee: FunctionId) -> bool {
        let Some(own) = &self.module[callee].derivative else { return false };
        let function = &self.module[own.function];
        let is_zero = |operation: &Operation| {
            matches!(
                operation,
                Operation::Cast { .. } | Operation::Constant(Exact::Integer(0) | Exact::Float(0.0))
            )
        };
        own.inputs.iter().all(|input| input.has_gradient)
            && matches!(function.body, Body::Statements(_))
            && function.expressions.iter().all(|expression| is_zero(&expression.operation))
    }

    /// Refuses an active argument that an author's derivative gives no gradient for.
    pub(super) fn check_covers(&self, callee: FunctionId, are_active: &[bool]) -> Result<(), OpError> {
        let function = &self.module[callee];
        let name = function.op_name();
        let inputs = function.derivative.iter().flat_map(|own| &own.inputs);
        match inputs.zip(are_active).find(|&(input, &is_active)| is_active && !input.has_gradient) {
            Some((input, _)) => Err(self.refusal(format!(
                "the derivative that `{name}` was given has no gradient for `{}`",
                input.name
            ))),
            None => Ok(()),
        }
    }

    /// Calls an author's derivative. It gives a gradient for each argument that has one.
    pub(super) fn call_own<'g>(
        &self,
        callee: FunctionId,
        guard: Symbol<'g>,
        arguments: &[Symbol<'g>],
        outputs: &[Symbol<'g>],
        gradients: &[Option<Symbol<'g>>],
    ) -> Result<Vec<Option<Symbol<'g>>>, OpError> {
        let Some(own) = &self.module[callee].derivative else { return Ok(vec![]) };
        let (written, alarm) = arguments.split_at(own.inputs.len());
        let mut passed = written.to_vec();
        for ((port, output), gradient) in own.outputs.iter().zip(outputs).zip(gradients) {
            passed.extend(port.has_gradient.then(|| gradient.unwrap_or(output.constant(0.0))));
        }
        passed.extend(alarm.iter().filter(|_| self.module[own.function].takes_alarm()));
        let mut results = self.call(own.function, &passed, guard)?.into_iter();
        Ok(own.inputs.iter().map(|port| port.has_gradient.then(|| results.next()).flatten()).collect())
    }

    /// The tangent of each float output of a call, where only the argument at `position` has one.
    pub(super) fn call_tangent<'g>(
        &mut self,
        callee: FunctionId,
        guard: Symbol<'g>,
        arguments: &[Symbol<'g>],
        position: usize,
        tangent: &[Symbol<'g>],
    ) -> Result<Vec<Option<Symbol<'g>>>, OpError> {
        let inputs = Input::all_of(&self.module[callee]);
        let mut passed = arguments.to_vec();
        let mut are_active = vec![];
        for (own, (input, argument)) in inputs.iter().zip(arguments).enumerate() {
            are_active.push(own == position || input.is_always_active());
            if own == position {
                passed.extend(tangent);
            } else if input.is_always_active() {
                passed.push(argument.constant(0.0));
            }
        }
        let function = self.tangent_function(callee, &are_active)?;
        let all = self.call(function, &passed, guard)?;

        // The parameters by reference come first: the values, and then their tangents.
        let updated = inputs.iter().filter(|input| input.by_reference).count();
        let updated_floats = inputs.iter().filter(|input| input.is_always_active()).count();
        let of_results = updated + updated_floats + self.module[callee].results.len();
        let mut tangents = all[updated..][..updated_floats].iter().chain(&all[of_results..]).copied();
        let outputs = self.module[callee].outputs();
        Ok(outputs.into_iter().map(|dtype| dtype.is_inexact().then(|| tangents.next()).flatten()).collect())
    }

    pub(super) fn tangent_function(
        &mut self,
        primal: FunctionId,
        are_active: &[bool],
    ) -> Result<FunctionId, OpError> {
        self.once(format!("tangent {primal:?} {are_active:?}"), |deriver| {
            let function = &deriver.module[primal];
            let name = function.op_name();
            match (&function.derivative, &function.body) {
                (Some(_), _) => deriver.tangent_by_own(primal, are_active),
                (None, Body::Statements(_)) => deriver.forward(primal, are_active),
                (None, Body::Cuda { .. }) => Err(deriver.refusal(format!(
                    "`{name}` is in C++, so it needs a derivative of its own; write `#[op(backward = ...)]`"
                ))),
            }
        })
    }

    /// A gradient of 1 for one output gives that output's row of the Jacobian.
    fn tangent_by_own(&mut self, primal: FunctionId, are_active: &[bool]) -> Result<FunctionId, OpError> {
        self.check_covers(primal, are_active)?;
        let name = format!("{}_tangent", self.module[primal].op_name());
        let inputs = Input::all_of(&self.module[primal]);
        let updated = inputs.iter().filter(|input| input.by_reference).count();
        self.define(&name, &with_tangents(&inputs, are_active), SlotSet::default(), |deriver, operands| {
            let (arguments, tangents) = operands.split_at(inputs.len());
            let always = operands[0].boolean(true);
            let outputs = deriver.call(primal, arguments, always)?;
            let mut of_outputs = [vec![], vec![]];
            for (position, &output) in outputs.iter().enumerate().filter(|(_, own)| own.dtype().is_inexact())
            {
                let mut parts = vec![];
                for unit in output.units() {
                    let gradients =
                        Vec::from_iter((0..outputs.len()).map(|own| (own == position).then_some(unit)));
                    let row = deriver.call_own(primal, always, arguments, &outputs, &gradients)?;
                    let active = row
                        .into_iter()
                        .zip(are_active)
                        .filter_map(|(entry, &is_active)| entry.filter(|_| is_active));
                    parts.push(inner_product(tangents.iter().copied().zip(active), unit.parts()[0]));
                }
                of_outputs[usize::from(position >= updated)].push(output.with_parts(&parts));
            }
            Ok([&outputs[..updated], &of_outputs[0], &outputs[updated..], &of_outputs[1]].concat())
        })
    }

    /// The tangent function of a cast, an intrinsic or a lookup, whose result has this dtype.
    pub(super) fn tangent_of_step(
        &mut self,
        action: Action,
        inputs: &[Input],
        dtype: DType,
        are_active: &[bool],
    ) -> Result<FunctionId, OpError> {
        self.once(format!("tangent {action:?} {inputs:?} {are_active:?}"), |deriver| {
            deriver.define(
                "tangent",
                &with_tangents(inputs, are_active),
                SlotSet::default(),
                |_, operands| {
                    let (arguments, tangents) = operands.split_at(inputs.len());
                    let any = operands[0];
                    if action == Action::Lookup {
                        let entry =
                            any.step(action, &[&[any.boolean(true)], arguments].concat(), &[dtype])[0];
                        let is_probed = entry_position(arguments[0], &arguments[1..]).equals(tangents[0]);
                        return Ok(vec![entry, tangents[1].only_if(is_probed)]);
                    }
                    let result = any.step(action, arguments, &[dtype])[0];
                    let active = (0..inputs.len()).filter(|&position| are_active[position]).zip(tangents);
                    let terms = active.filter_map(|(position, &tangent)| {
                        Some(partial(action, arguments, result, position)?.apply(tangent, true, dtype))
                    });
                    Ok(vec![result, terms.reduce(|sum, term| sum + term).unwrap_or(result.constant(0.0))])
                },
            )
        })
    }
}
