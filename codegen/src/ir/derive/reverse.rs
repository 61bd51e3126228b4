//! Reverse mode: takes gradients through a graph, from its last step to its first.

use super::Deriver;
use super::rules::{entry_position, partial};
use super::symbol::Symbol;
use crate::dtype::DType;
use crate::ir::graph::{Action, Combiner, Step};
use crate::ir::{FunctionId, OwnDerivative, Sweep};
use crate::op::OpError;

/// The gradient that an output is given.
pub(super) struct Seed<'g> {
    pub output: Symbol<'g>,
    pub gradient: Symbol<'g>,
    pub is_row: bool,
}

/// What one place that reads a table adds to its gradient.
pub(super) struct Lookup<'g> {
    pub position: Symbol<'g>,
    pub gradient: Symbol<'g>,
    pub is_row: bool,
}

/// A gradient, or some of its terms.
#[derive(Clone, Copy)]
struct Adjoint<'g> {
    value: Symbol<'g>,
    /// Whether it may be zero for coming from a branch that is not taken, where a derivative can be infinite or NaN.
    may_be_masked: bool,
}

/// What is known of one value's gradient.
#[derive(Clone, Copy, Default)]
struct Terms<'g> {
    /// Whether the value depends on a source.
    is_active: bool,
    own: Option<Adjoint<'g>>,
    /// What each element of the row gives a scalar that they all use.
    of_elements: Option<Adjoint<'g>>,
}

/// One pass.
pub(super) struct Reverse<'r, 'a, 'g> {
    deriver: &'r mut Deriver<'a>,
    /// For each value that the graph had at the start.
    terms: Vec<Terms<'g>>,
    /// If the source is a table, the position of the entry whose gradient it takes from loops.
    probe: Option<Symbol<'g>>,
    pub lookups: Vec<Lookup<'g>>,
}

impl<'r, 'a, 'g> Reverse<'r, 'a, 'g> {
    /// Takes the seeds back as far as the `sources`, which are operands.
    pub fn run(
        deriver: &'r mut Deriver<'a>,
        sources: &[Symbol<'g>],
        seeds: impl Iterator<Item = Seed<'g>>,
        probe: Option<Symbol<'g>>,
    ) -> Result<Self, OpError> {
        let any = sources[0];
        let steps = any.builder.borrow().graph.steps.clone();
        let terms = vec![Terms::default(); any.builder.borrow().graph.values.len()];
        let mut reverse = Reverse { deriver, terms, probe, lookups: vec![] };
        sources.iter().for_each(|source| reverse.terms[source.id.0].is_active = true);
        steps.iter().for_each(|step| reverse.activate(any, step));

        for Seed { output, gradient, is_row } in seeds {
            reverse.add(output, Adjoint { value: gradient, may_be_masked: false }, is_row);
        }
        for step in steps.iter().rev().filter(|step| !step.inputs.is_empty()) {
            let inputs: Vec<Symbol> = step.inputs.iter().map(|&input| any.beside(input)).collect();
            let outputs: Vec<Symbol> = step.outputs().map(|output| any.beside(output)).collect();
            reverse.step(step.action, &inputs, &outputs)?;
        }
        Ok(reverse)
    }

    /// A source's gradient, if any reaches it.
    pub fn total(&mut self, source: Symbol<'g>) -> Result<Option<Symbol<'g>>, OpError> {
        Ok(self.adjoint(source)?.map(|adjoint| adjoint.value))
    }

    fn activate(&mut self, any: Symbol, step: &Step) {
        let is_detached = matches!(step.action, Action::Call(callee) if self.deriver.is_detached(callee));
        if !is_detached && step.inputs.iter().any(|input| self.terms[input.0].is_active) {
            for output in step.outputs() {
                self.terms[output.0].is_active = any.beside(output).dtype().is_inexact();
            }
        }
    }

    fn is_active(&self, value: Symbol) -> bool {
        self.terms[value.id.0].is_active
    }

    /// Adds a term to a value's gradient, once or for each element.
    fn add(&mut self, to: Symbol<'g>, term: Adjoint<'g>, is_for_each: bool) {
        let terms = &mut self.terms[to.id.0];
        if terms.is_active {
            let sum = if is_for_each && !to.varies() { &mut terms.of_elements } else { &mut terms.own };
            *sum = Some(sum.map_or(term, |earlier| earlier.plus(term)));
        }
    }

    /// A value's whole gradient, once all its users have been passed.
    fn adjoint(&mut self, value: Symbol<'g>) -> Result<Option<Adjoint<'g>>, OpError> {
        let Terms { own, of_elements, .. } = self.terms[value.id.0];
        let Some(of_elements) = of_elements else { return Ok(own) };
        let summed = Adjoint { value: self.deriver.sum(Sweep::Fold, of_elements.value)?, ..of_elements };
        Ok(Some(own.map_or(summed, |own| own.plus(summed))))
    }

    fn step(&mut self, action: Action, inputs: &[Symbol<'g>], outputs: &[Symbol<'g>]) -> Result<(), OpError> {
        let adjoints = outputs.iter().map(|&output| self.adjoint(output)).collect::<Result<Vec<_>, _>>()?;
        let Some(&first) = adjoints.iter().flatten().next() else { return Ok(()) };
        let may_be_masked = adjoints.iter().flatten().any(|adjoint| adjoint.may_be_masked);
        let gradients: Vec<Option<Symbol>> =
            adjoints.iter().map(|adjoint| Some(adjoint.as_ref()?.value)).collect();
        let is_for_each = outputs[0].varies();
        let masked = |value| Adjoint { value, may_be_masked: true };

        match action {
            Action::Call(callee) => match self.deriver.module[callee].derivative.clone() {
                Some(own) => self.own_derivative(callee, &own, inputs, outputs, &gradients, may_be_masked)?,
                None => self.by_tangents(callee, inputs, &gradients, is_for_each)?,
            },
            Action::Sweep(sweep, Combiner::Function(combine)) => {
                let is_addition = self.deriver.is_addition(combine)?;
                let of_states = match is_addition {
                    true => self.deriver.through_sum(sweep, &gradients)?,
                    false => self.deriver.through_sweep(sweep, combine, inputs, &gradients)?,
                };
                for (&state, value) in inputs.iter().zip(of_states) {
                    if let Some(value) = value {
                        self.add(
                            state,
                            Adjoint { value, may_be_masked: may_be_masked || !is_addition },
                            true,
                        );
                    }
                }
            }
            Action::Element => {
                let [guard, row, index] = [inputs[0], inputs[1], inputs[2]];
                let is_picked =
                    row.step(Action::Position, &[], &[DType::U64])[0].equals(index.cast(DType::U64));
                self.add(row, masked(first.value.only_if(guard & is_picked)), true);
            }
            Action::Lookup => self.lookups.push(Lookup {
                position: entry_position(inputs[1], &inputs[2..]).only_if(inputs[0]),
                gradient: first.value,
                is_row: is_for_each,
            }),
            _ => {
                for (position, &input) in inputs.iter().enumerate() {
                    if self.is_active(input)
                        && let Some(partial) = partial(action, inputs, outputs[0], position)
                    {
                        let value = partial.adjoint().apply(first.value, may_be_masked, input.dtype());
                        let may_be_masked = may_be_masked || partial.is_gated();
                        self.add(input, Adjoint { value, may_be_masked }, is_for_each);
                    }
                }
            }
        }
        Ok(())
    }

    /// Through a call of a function whose author gave its derivative. The `inputs` are a guard and the arguments.
    fn own_derivative(
        &mut self,
        callee: FunctionId,
        own: &OwnDerivative,
        inputs: &[Symbol<'g>],
        outputs: &[Symbol<'g>],
        gradients: &[Option<Symbol<'g>>],
        may_be_masked: bool,
    ) -> Result<(), OpError> {
        let (&guard, arguments) = (&inputs[0], &inputs[1..]);
        let are_active: Vec<bool> = arguments.iter().map(|&argument| self.is_active(argument)).collect();
        self.deriver.check_covers(callee, &are_active)?;
        let is_rowwise = self.deriver.module[callee].is_rowwise;
        let given: Vec<Symbol> = gradients.iter().flatten().copied().collect();
        let terms = self.deriver.call_own(callee, guard, arguments, outputs, gradients)?;

        for ((&argument, port), term) in arguments.iter().zip(&own.inputs).zip(terms) {
            let Some(mut value) = term.filter(|_| self.is_active(argument)) else { continue };
            if is_rowwise {
                value = value.only_if(guard);
            } else if may_be_masked {
                value = value.vanishing_with(&given);
            }
            let is_for_each = if is_rowwise { port.is_row } else { outputs[0].varies() };
            self.add(argument, Adjoint { value, may_be_masked: true }, is_for_each);
        }
        Ok(())
    }

    /// Through a call that was not written out, by running it forward once for each way that an argument can change.
    fn by_tangents(
        &mut self,
        callee: FunctionId,
        inputs: &[Symbol<'g>],
        gradients: &[Option<Symbol<'g>>],
        is_for_each: bool,
    ) -> Result<(), OpError> {
        let (&guard, arguments) = (&inputs[0], &inputs[1..]);
        for (position, &argument) in arguments.iter().enumerate() {
            let function = &self.deriver.module[callee];
            let is_table = !function[function.parameters[position].variable].form.is_number();
            if !self.is_active(argument) || (is_table && self.probe.is_none()) {
                continue;
            }
            let mut parts = vec![];
            for unit in argument.units() {
                let change = Vec::from_iter(self.probe.filter(|_| is_table).into_iter().chain([unit]));
                let tangents = self.deriver.call_tangent(callee, guard, arguments, position, &change)?;
                let pairs =
                    gradients.iter().zip(tangents).filter_map(|(gradient, tangent)| gradient.zip(tangent));
                parts.push(inner_product(pairs, unit.parts()[0]));
            }
            self.add(
                argument,
                Adjoint { value: argument.with_parts(&parts), may_be_masked: true },
                is_for_each,
            );
        }
        Ok(())
    }
}

impl<'g> Adjoint<'g> {
    fn plus(self, other: Adjoint<'g>) -> Adjoint<'g> {
        Adjoint { value: self.value + other.value, may_be_masked: self.may_be_masked || other.may_be_masked }
    }
}

/// The sum of the pairs' products, as vectors of real numbers, in the dtype of `like`. A zero that is first in its pair wins.
pub(super) fn inner_product<'g>(
    pairs: impl Iterator<Item = (Symbol<'g>, Symbol<'g>)>,
    like: Symbol<'g>,
) -> Symbol<'g> {
    let parts = pairs.flat_map(|(first, second)| first.parts().into_iter().zip(second.parts()));
    let products = parts.map(|(first, second)| (first * second).vanishing_with(&[first]).cast(like.dtype()));
    products.reduce(|sum, product| sum + product).unwrap_or(like.constant(0.0))
}
