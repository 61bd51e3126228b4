//! Derivatives: a function of an op's arguments and its results' gradients, which gives its arguments' gradients.
//!
//! The op is traced into a graph, and gradients flow through that from its end, in `reverse`. A function with a loop that
//! cannot be unrolled stays one step, and is derived in `forward` mode, which needs no tape. Both use the one table of `rules`.

mod forward;
mod reverse;
mod rules;
mod sweeps;
mod symbol;
mod tangents;

use std::cell::RefCell;
use std::collections::HashMap;

use self::reverse::{Reverse, Seed};
use self::symbol::Symbol;
use super::graph::{Action, Builder, Tracer, ValueId};
use super::{Function, FunctionId, Module, Parameter, passes};
use crate::dtype::DType;
use crate::op::OpError;
use crate::op::signature::{Form, SlotSet};

/// What a derivative gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// The gradient of each of the parameters at these positions.
    Numbers(Vec<usize>),
    /// For one of the places that read a table: the row-major position of the entry, and that entry's gradient.
    #[allow(missing_docs)]
    Lookup { table: usize, number: usize },
    /// The gradient that loops give one entry of a table. That entry's position is a further, last argument.
    #[allow(missing_docs)]
    Entry { table: usize },
}

/// A module whose last function is a derivative.
pub struct Derived {
    /// It still has the functions that a further derivative may need.
    pub module: Module,
    /// For each result, whether it is a row.
    pub are_rows: Vec<bool>,
}

/// Derives the function `main` of a widened module, whose slots have `rows` among them.
///
/// The derivative takes that one's parameters, all by value, and then a gradient for each output that `is_seeded`.
/// There is none if the `target` is a use of a table that the function does not make.
pub fn derive(
    name: &str,
    module: Module,
    main: FunctionId,
    rows: SlotSet,
    is_seeded: &[bool],
    target: &Target,
) -> Result<Option<Derived>, OpError> {
    let are_total = passes::total_functions(&module);
    let mut deriver = Deriver { name, module, are_total, known: HashMap::new() };
    let derived = deriver.derive(main, rows, is_seeded, target)?;
    Ok(derived.map(|(_, are_rows)| Derived { module: deriver.module, are_rows }))
}

/// Adds functions to a module.
struct Deriver<'a> {
    name: &'a str,
    module: Module,
    are_total: Vec<bool>,
    /// The helpers that it has made, by what they are for.
    known: HashMap<String, FunctionId>,
}

/// A parameter of a new function.
#[derive(Clone, Copy, Debug)]
struct Input {
    dtype: DType,
    form: Form,
    by_reference: bool,
}

impl Input {
    fn number(dtype: DType) -> Input {
        Input { dtype, form: Form::Element, by_reference: false }
    }

    fn all_of(function: &Function) -> Vec<Input> {
        let input = |&Parameter { variable, by_reference }: &Parameter| Input {
            dtype: function[variable].dtype,
            form: function[variable].form,
            by_reference,
        };
        function.parameters.iter().map(input).collect()
    }
}

impl Deriver<'_> {
    /// Gives the new function, and which of its results are rows.
    fn derive(
        &mut self,
        primal: FunctionId,
        rows: SlotSet,
        is_seeded: &[bool],
        target: &Target,
    ) -> Result<Option<(FunctionId, Vec<bool>)>, OpError> {
        let function = &self.module[primal];
        let name = format!("{}_backward", function.op_name());
        let mut inputs = Input::all_of(function);
        let arity = inputs.len();
        let updated = (0..arity).filter(|&slot| inputs[slot].by_reference);
        let written: Vec<usize> = updated.chain(arity..arity + function.results.len()).collect();
        let seeded: Vec<usize> = (0..written.len()).filter(|&output| is_seeded[output]).collect();

        inputs.iter_mut().for_each(|input| input.by_reference = false);
        let output_dtypes = function.outputs();
        inputs.extend(seeded.iter().map(|&output| Input::number(output_dtypes[output])));
        inputs.extend(matches!(target, Target::Entry { .. }).then_some(Input::number(DType::U64)));
        let slots = (0..arity).chain(seeded.iter().map(|&output| written[output]));
        let input_rows = slots.map(|slot| rows.contains(slot)).collect();

        let mut are_rows = vec![];
        let derived = self.define(&name, &inputs, input_rows, |deriver, operands| {
            let (arguments, gradients) = operands.split_at(arity);
            let outputs = deriver.call(primal, arguments, operands[0].boolean(true))?;
            let seeds = seeded.iter().zip(gradients).map(|(&output, &gradient)| Seed {
                output: outputs[output],
                gradient,
                is_row: rows.contains(written[output]),
            });
            let results = match *target {
                Target::Numbers(ref slots) => {
                    let sources: Vec<Symbol> = slots.iter().map(|&slot| arguments[slot]).collect();
                    let mut reverse = Reverse::run(deriver, &sources, seeds, None)?;
                    let mut results = vec![];
                    for source in sources {
                        results
                            .push((reverse.total(source)?.unwrap_or(source.constant(0.0)), source.varies()));
                    }
                    results
                }
                Target::Lookup { table, number } => {
                    let reverse = Reverse::run(deriver, &[arguments[table]], seeds, None)?;
                    let lookup = reverse.lookups.get(number);
                    lookup.map_or(vec![], |own| vec![(own.position, own.is_row), (own.gradient, own.is_row)])
                }
                Target::Entry { table } => {
                    let mut reverse =
                        Reverse::run(deriver, &[arguments[table]], seeds, operands.last().copied())?;
                    Vec::from_iter(reverse.total(arguments[table])?.map(|gradient| (gradient, false)))
                }
            };
            are_rows.extend(results.iter().map(|&(_, is_row)| is_row));
            Ok(results.into_iter().map(|(result, _)| result).collect())
        })?;
        Ok((!are_rows.is_empty()).then_some((derived, are_rows)))
    }

    /// Adds a function. `body` gives the last value of each parameter by reference, and then the results.
    fn define(
        &mut self,
        name: &str,
        inputs: &[Input],
        rows: SlotSet,
        body: impl for<'g> FnOnce(&mut Self, &[Symbol<'g>]) -> Result<Vec<Symbol<'g>>, OpError>,
    ) -> Result<FunctionId, OpError> {
        let builder = RefCell::new(Builder::new(rows));
        let outputs: Vec<ValueId> =
            body(self, &operands(&builder, inputs))?.iter().map(|output| output.id).collect();

        let mut function = Function { is_rowwise: !rows.is_empty(), ..Function::empty() };
        for &Input { dtype, form, by_reference } in inputs {
            let variable = function.add_variable(dtype, form, by_reference);
            function.parameters.push(Parameter { variable, by_reference });
        }
        builder.borrow().graph.fill_in(&mut function, &outputs, &self.module, &self.are_total);
        Ok(self.push(name, function))
    }

    fn push(&mut self, name: &str, function: Function) -> FunctionId {
        let id = FunctionId(self.module.functions.len());
        self.are_total.push(passes::is_total(&function, &self.are_total));
        self.module.functions.push(Function { name: format!("{name}_op{}", id.0), ..function });
        id
    }

    /// The function that `make` adds, unless one has been added under this `key`.
    fn once(
        &mut self,
        key: String,
        make: impl FnOnce(&mut Self) -> Result<FunctionId, OpError>,
    ) -> Result<FunctionId, OpError> {
        if let Some(&known) = self.known.get(&key) {
            return Ok(known);
        }
        let made = make(self)?;
        self.known.insert(key, made);
        Ok(made)
    }

    /// Traces a call. It gives the last value of each parameter by reference, and then the results.
    fn call<'g>(
        &self,
        callee: FunctionId,
        arguments: &[Symbol<'g>],
        guard: Symbol<'g>,
    ) -> Result<Vec<Symbol<'g>>, OpError> {
        let arguments: Vec<ValueId> = arguments.iter().map(|argument| argument.id).collect();
        let builder = &mut guard.builder.borrow_mut();
        let mut tracer = Tracer::deriving(self.name, &self.module, &self.are_total, builder);
        let outputs = tracer.call(callee, &arguments, guard.id)?;
        Ok(outputs.into_iter().map(|output| guard.beside(output)).collect())
    }

    fn refusal(&self, reason: String) -> OpError {
        OpError::misuse(self.name, reason)
    }
}

/// The parameters of a new graph.
fn operands<'g>(builder: &'g RefCell<Builder>, inputs: &[Input]) -> Vec<Symbol<'g>> {
    let operand = |(slot, input): (usize, &Input)| {
        let id = builder.borrow_mut().value(Action::Operand(slot), &[], input.dtype);
        Symbol { builder, id }
    };
    inputs.iter().enumerate().map(operand).collect()
}
