//! Prints a row op's graph as the body of the kernel in `rows/entry.cu.tera`.
//!
//! For slot n, `xn` is its operand at this row, `loadedn` a tile of it, and `storedn` the tile that is written.

use std::collections::HashSet;

use super::INDENT;
use super::function::Printer;
use crate::ir::graph::{Action, Combiner, Exchange, Graph, Stage, StepId, ValueId};
use crate::ir::{ExpressionId, Function, FunctionId, Operation, Sweep, Variable, VariableId};
use crate::op::Program;
use crate::op::signature::SlotSet;

/// How the results are written.
#[derive(Clone, Copy)]
pub(crate) struct Ending {
    /// Whether the last goes to a sink. Its slot's operand then counts the rows.
    pub has_sink: bool,
    /// Whether a row may end early, and be followed by zeros.
    pub is_masked: bool,
    /// Those that are added to `sumsn`.
    pub summed: SlotSet,
}

pub(crate) struct RowBody<'a> {
    program: &'a Program,
    graph: &'a Graph,
    /// The values that have an array, as they outlast their stage.
    kept: HashSet<ValueId>,
    /// A variable for each value, whose name is the C++ that stands for it.
    places: Function,
}

impl<'a> RowBody<'a> {
    pub fn new(program: &'a Program, graph: &'a Graph) -> RowBody<'a> {
        let kept: HashSet<ValueId> =
            graph.stages.iter().flat_map(|stage| &stage.kept).map(|&(value, _)| value).collect();
        let mut places = Function::empty();
        for (n, value) in graph.values.iter().enumerate() {
            let name = match graph.action(ValueId(n)) {
                Action::Operand(slot) if !program.slots[slot].form.is_number() => {
                    format!("x{slot}.data.value")
                }
                _ if kept.contains(&ValueId(n)) => format!("v{n}[e]"),
                _ => format!("v{n}"),
            };
            places.variables.push(Variable::number(name, value.dtype, false));
            match graph.action(ValueId(n)) {
                Action::Constant(constant, _) => places.push(value.dtype, Operation::Constant(constant.0)),
                _ => places.push(value.dtype, Operation::Variable(VariableId(n))),
            };
        }
        for (number, exchange) in graph.exchanges().enumerate() {
            let element = if exchange.sweep.is_scan() { "[e]" } else { "" };
            for ValueId(n) in exchange.values(graph) {
                places.variables[n].name = format!("state{number}{element}.v{n}");
            }
        }
        RowBody { program, graph, kept, places }
    }

    /// A struct for the state of each exchange.
    pub fn states(&self) -> Vec<String> {
        self.graph.exchanges().enumerate().map(|(number, exchange)| self.state(number, exchange)).collect()
    }

    pub fn lines(&mut self, ending: Ending) -> Vec<String> {
        let graph = self.graph;
        let mut lines = vec![];
        let mut exchanged = 0;
        // Prefetching a later row slows a kernel that only reads, or that quantises.
        let stores_a_row =
            !ending.has_sink && graph.outputs.iter().any(|&(slot, _)| self.program.is_row(slot));
        for (number, stage) in graph.stages.iter().enumerate() {
            // These come first, so that they are on their way while any scalar is waited for.
            lines.extend(
                stage.loads.iter().map(|slot| format!("const auto loaded{slot} = tile.load(x{slot});")),
            );
            if number == 0 && !ending.summed.is_empty() {
                let all = graph.stages.iter().flat_map(|stage| stage.loads.iter().chain(&stage.streams));
                lines.extend(
                    all.map(|slot| format!("tile.prefetch_row(team.row + teams, outer, operand{slot});")),
                );
            } else if number == 0 && stores_a_row {
                lines.extend(
                    stage
                        .loads
                        .iter()
                        .map(|slot| format!("tile.prefetch_ahead(team, outer, operand{slot});")),
                );
            }
            if number == 0 && ending.summed.is_empty() {
                let later = graph.stages.iter().flat_map(|stage| &stage.streams);
                lines.extend(later.map(|slot| format!("tile.prefetch(operand{slot}, x{slot});")));
            }
            lines.extend(
                stage.streams.iter().map(|slot| format!("auto loaded{slot} = tile.stream(x{slot});")),
            );
            lines.extend(stage.once.iter().flat_map(|&step| self.step(step)));
            if stage.exchanges.is_empty() {
                lines.extend(self.last_stage(stage, ending));
            } else {
                lines.extend(self.stage(stage, exchanged));
            }
            exchanged += stage.exchanges.len();
        }
        lines
    }

    fn state(&self, number: usize, exchange: &Exchange) -> String {
        let name = format!("State{number}");
        let member = |value: ValueId| format!("{INDENT}{} v{};\n", self.graph[value].dtype, value.0);
        let members: String = exchange.values(self.graph).map(member).collect();
        let combination = |&step: &StepId| {
            let step = &self.graph.steps[step];
            let of = |state: &str| Vec::from_iter(step.outputs().map(|ValueId(n)| format!("{state}.v{n}")));
            let statement = match step.action {
                Action::Sweep(_, Combiner::Function(callee)) => {
                    self.call(callee, [of("a"), of("b")].concat(), of("both"))
                }
                _ => format!("{} = rows::unite({}, {});", of("both")[0], of("a")[0], of("b")[0]),
            };
            format!("{INDENT}{INDENT}{statement}\n")
        };
        let combinations: String = exchange.steps.iter().map(combination).collect();
        format!(
            "struct {name} {{\n{members}\n  static KS_FN {name} combine({name} a, {name} b) {{\n    {name} both;\n\
             {combinations}    return both;\n  }}\n}};\n"
        )
    }

    /// Its exchanges are numbered from `first`.
    fn stage(&mut self, stage: &Stage, first: usize) -> Vec<String> {
        let kept = stage
            .kept
            .iter()
            .map(|&(value, _)| format!("{} v{}[RowTile::SIZE];", self.graph[value].dtype, value.0));
        let mut before: Vec<String> = kept.collect();
        let mut each: Vec<String> = stage.each.iter().flat_map(|&step| self.step(step)).collect();
        let mut after = vec![];
        for (n, exchange) in (first..).zip(&stage.exchanges) {
            let (mut own, mut identity) = (vec![], vec![]);
            for &step in &exchange.steps {
                let inputs = &self.graph.steps[step].inputs;
                let (of_element, of_identity) = inputs.split_at(inputs.len() / 2);
                own.extend(self.values(of_element));
                identity.extend(self.values(of_identity));
            }
            let own = own.join(", ");
            before.push(format!("const State{n} identity{n}{{{}}};", identity.join(", ")));
            if let Sweep::Fold | Sweep::PartialFold = exchange.sweep {
                before.push(format!("State{n} state{n} = identity{n};"));
                each.push(format!("if (is_present) state{n} = State{n}::combine(state{n}, {{{own}}});"));
            }
            let round = format!("{}, state{n}, identity{n}", self.graph.rounds_before(n));
            match exchange.sweep {
                Sweep::Fold => after.push(format!("if (!team.fold({round})) return;")),
                Sweep::PartialFold => after.push(format!("state{n} = team.fold_piece(state{n});")),
                Sweep::Merge => {
                    before.push(format!("State{n} state{n}{{{own}}};"));
                    after.push(format!("if (!team.merge({round})) return;"));
                }
                Sweep::Scan { exclusive, reversed } => {
                    before.push(format!("State{n} state{n}[RowTile::SIZE];"));
                    each.push(format!("state{n}[e] = is_present ? State{n}{{{own}}} : identity{n};"));
                    after.push(format!("if (!tile.scan<{exclusive}, {reversed}>(team, {round})) return;"));
                }
            }
        }
        [before, for_each_element(stage, each), after, vec![String::new()]].concat()
    }

    fn last_stage(&mut self, stage: &Stage, Ending { has_sink, is_masked, summed }: Ending) -> Vec<String> {
        let program = self.program;
        let mut before = vec![];
        let mut each: Vec<String> = stage.each.iter().flat_map(|&step| self.step(step)).collect();
        let mut after = vec![];
        let mut scalars = vec![];
        for &(slot, value) in &self.graph.outputs {
            let dtype = program.slots[slot].dtype;
            let stored = program.narrow(dtype, &self.value(value));
            if !program.is_row(slot) {
                scalars.push(format!("{INDENT}x{slot}.data[0] = {stored};"));
                continue;
            }
            if summed.contains(slot) {
                each.push(format!("if (is_present) sums{slot}.add(e, {stored});"));
                continue;
            }
            let is_sunk = has_sink && slot == program.slots.len() - 1;
            let storage = dtype.storage_name();
            before.push(format!("RowTile::Of<{storage}> stored{slot};"));
            each.push(match is_sunk || is_masked {
                true => format!("stored{slot}[e] = is_present ? {stored} : {storage}{{}};"),
                false => format!("stored{slot}[e] = {stored};"),
            });
            if is_sunk {
                // It may end the pass, and a row that is updated must be written only once.
                let round = self.graph.rounds();
                after.insert(
                    0,
                    format!("if (!sink.take(team, tile, {round}, x{slot}.data[0], stored{slot})) return;"),
                );
            } else {
                after.push(format!("tile.store(x{slot}, stored{slot});"));
            }
        }
        let last = match scalars.is_empty() {
            true => vec![],
            false => {
                [vec!["if (team.finish() && is_real) {".to_owned()], scalars, vec!["}".to_owned()]].concat()
            }
        };
        [before, for_each_element(stage, each), after, last].concat()
    }

    fn step(&mut self, id: StepId) -> Vec<String> {
        let step = &self.graph.steps[id];
        let inputs = self.values(&step.inputs);
        let operands: Vec<ExpressionId> = step.inputs.iter().map(|input| ExpressionId(input.0)).collect();
        let Some(output) = step.outputs().next() else {
            return vec![format!("if (reports && {}) bad_index.raise({});", inputs[0], inputs[1])];
        };
        let value = match step.action {
            // These are named where they are used, or have been dealt with.
            Action::Constant(..) | Action::Sweep(..) | Action::Element | Action::Alarm => return vec![],
            Action::Operand(slot) if !self.program.slots[slot].form.is_number() => return vec![],
            Action::Array(array) => {
                let table =
                    self.operation(output, Operation::Array { array, alarm: operands.first().copied() });
                return vec![format!("const auto {} = {table};", self.value(output))];
            }
            Action::Size(axis) => self.operation(output, Operation::Size { table: operands[0], axis }),
            Action::Lookup => {
                let lookup = Operation::Lookup { table: operands[1], indices: operands[2..].to_vec() };
                let element = self.operation(output, lookup);
                format!("{} ? {element} : {}{{}}", self.guard(id), self.graph[output].dtype)
            }
            Action::Call(callee) => return self.guarded_call(callee, id),
            Action::Operand(slot) if self.graph[output].varies => {
                self.program.widen(&format!("loaded{slot}[e]"))
            }
            Action::Operand(slot) => self.program.widen(&format!("x{slot}.data[0]")),
            Action::IsReal => "is_real".to_owned(),
            Action::Length => "length".to_owned(),
            Action::Position => "tile.position(e)".to_owned(),
            Action::Fetch(slot) => {
                let fetched = self.program.widen(&format!("tile.fetch(x{slot}, {})", inputs[1]));
                format!("{} ? {fetched} : {}{{}}", inputs[0], self.graph[output].dtype)
            }
            Action::Cast(to) => self.operation(output, Operation::Cast { to, operand: operands[0] }),
            Action::Intrinsic(intrinsic, own) => {
                self.operation(output, Operation::Intrinsic { intrinsic, own, operands })
            }
            Action::Select => self.operation(
                output,
                Operation::Select { condition: operands[0], then: operands[1], otherwise: operands[2] },
            ),
        };
        vec![self.define(output, "const ", &value)]
    }

    /// Whether a step that takes a guard is to run.
    fn guard(&self, id: StepId) -> String {
        let inputs = &self.graph.steps[id].inputs;
        let is_for_each = inputs.iter().any(|&input| self.graph[input].varies);
        format!("{}{}", self.value(inputs[0]), if is_for_each { " && is_present" } else { "" })
    }

    fn guarded_call(&self, callee: FunctionId, id: StepId) -> Vec<String> {
        let step = &self.graph.steps[id];
        let mut outputs = step.outputs();
        let mut lines = vec![];
        let mut arguments = self.values(&step.inputs[1..]);
        for (argument, parameter) in arguments.iter_mut().zip(&self.graph.module[callee].parameters) {
            if parameter.by_reference
                && let Some(copy) = outputs.next()
            {
                lines.push(self.define(copy, "", argument));
                *argument = self.value(copy);
            }
        }
        let results: Vec<ValueId> = outputs.collect();
        let is_certain = self.graph.integer(step.inputs[0]) == Some(1);
        if let ([result], true) = (&results[..], is_certain) {
            let call = format!("{}({})", self.graph.module[callee].name, arguments.join(", "));
            lines.push(self.define(*result, "const ", &call));
            return lines;
        }
        lines.extend(results.iter().map(|&result| self.define(result, "", "{}")));
        let call = self.call(callee, arguments, self.values(&results));
        lines.push(if is_certain { call } else { format!("if ({}) {call}", self.guard(id)) });
        lines
    }

    fn call(&self, callee: FunctionId, arguments: Vec<String>, results: Vec<String>) -> String {
        let name = &self.graph.module[callee].name;
        match &results[..] {
            [only] => format!("{only} = {name}({});", arguments.join(", ")),
            _ => format!("{name}({});", [arguments, results].concat().join(", ")),
        }
    }

    fn define(&self, value: ValueId, qualifier: &str, initial: &str) -> String {
        let place = self.value(value);
        match self.kept.contains(&value) {
            true => format!("{place} = {initial};"),
            false => format!("{qualifier}{} {place} = {initial};", self.graph[value].dtype),
        }
    }

    fn operation(&mut self, value: ValueId, operation: Operation) -> String {
        let id = self.places.push(self.graph[value].dtype, operation);
        Printer { module: &self.graph.module, function: &self.places }.expression(id)
    }

    fn value(&self, value: ValueId) -> String {
        Printer { module: &self.graph.module, function: &self.places }.expression(ExpressionId(value.0))
    }

    fn values(&self, values: &[ValueId]) -> Vec<String> {
        values.iter().map(|&value| self.value(value)).collect()
    }
}

fn for_each_element(stage: &Stage, lines: Vec<String>) -> Vec<String> {
    if lines.is_empty() {
        return lines;
    }
    let streams: String = stage.streams.iter().map(|slot| format!(", loaded{slot}")).collect();
    let indented = lines.into_iter().map(|line| format!("{INDENT}{line}"));
    ["tile.each([&]([[maybe_unused]] int e, [[maybe_unused]] bool is_present) {".to_owned()]
        .into_iter()
        .chain(indented)
        .chain([format!("}}{streams});")])
        .collect()
}
