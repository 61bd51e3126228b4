//! Prints a row op's graph as the body of `rows.wgsl.tera`.
//!
//! Value n is `vn`, and exchange k has `statek`. Within a visit to an element, `e` is its number in the thread.

use std::collections::HashSet;
use std::fmt;

use crate::dtype::DType;
use crate::ir::graph::{Action, Combiner, Exchange, Graph, Stage, Step, StepId, ValueId};
use crate::ir::{FunctionId, Sweep};
use crate::op::signature::Role;
use crate::rows::RowCall;
use crate::wgsl::ops::{Printer, Scope, literal, value_type, zero};
use crate::wgsl::team::State;

/// A visit to each element is written out while that makes no more lines than this, so that arrays stay in registers.
const MOST_UNROLLED_LINES: usize = 1024;

/// What a dispatch does of the op.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// All of it, on whole rows. The others work on parts, and take the earlier rounds' states from memory.
    Whole,
    /// It stops at this exchange, and saves each part's state.
    Save(usize),
    /// It writes the results that are rows.
    Rows,
    /// It writes the other results.
    Scalars,
}

pub struct Body<'a> {
    call: RowCall<'a>,
    graph: &'a Graph,
    scope: Scope<'a>,
    /// The values that have an array, as they outlast their stage.
    kept: HashSet<ValueId>,
    /// The WGSL that stands for each value.
    places: Vec<String>,
}

/// The lines of one pass.
struct Writer<'a> {
    body: &'a Body<'a>,
    pass: Pass,
    vectors: usize,
    lanes: usize,
    lines: Vec<String>,
}

impl<'a> Body<'a> {
    pub fn new(call: RowCall<'a>, graph: &'a Graph, scope: Scope<'a>) -> Body<'a> {
        let kept: HashSet<ValueId> =
            graph.stages.iter().flat_map(|stage| &stage.kept).map(|&(value, _)| value).collect();
        let place = |n: usize| match graph.action(ValueId(n)) {
            Action::Constant(constant, _) => literal(constant.0, graph.values[n].dtype),
            Action::Operand(slot) if !call.program.slots[slot].form.is_number() => {
                format!("value{slot}(row)")
            }
            _ if kept.contains(&ValueId(n)) => format!("v{n}[e]"),
            _ => format!("v{n}"),
        };
        let mut places: Vec<String> = (0..graph.values.len()).map(place).collect();
        for (number, exchange) in graph.exchanges().enumerate() {
            let element = if exchange.sweep.is_scan() { "[e]" } else { "" };
            for (part, ValueId(n)) in exchange.values(graph).enumerate() {
                places[n] = format!("state{number}{element}.s{part}");
            }
        }
        Body { call, graph, scope, kept, places }
    }

    /// That of an exchange, as the shader's state `number`.
    pub fn state(&self, number: usize, exchange: &Exchange) -> State {
        let parts: Vec<DType> = exchange.values(self.graph).map(|value| self.graph[value].dtype).collect();
        let mut combination = vec![];
        let mut results: Vec<String> = vec![];
        for &id in &exchange.steps {
            let step = &self.graph.steps[id];
            let own = results.len()..results.len() + step.outputs().len();
            let [a, b] =
                ["a", "b"].map(|state| Vec::from_iter(own.clone().map(|part| format!("{state}.s{part}"))));
            if let Action::Sweep(_, Combiner::Function(callee)) = step.action {
                combination.push(format!("let both{id} = {};", self.invocation(callee, &[a, b].concat())));
                results.extend(returned(&format!("both{id}"), own.len()));
            } else {
                let dtype = parts[own.start];
                results.push(format!("decode_{dtype}(encode_{dtype}({}) | encode_{dtype}({}))", a[0], b[0]));
            }
        }
        combination.push(format!("return State{number}({});", results.join(", ")));
        State {
            parts,
            combination,
            is_reversed: matches!(exchange.sweep, Sweep::Scan { reversed: true, .. }),
        }
    }

    /// For threads that hold this many `vectors` of this many `lanes`.
    pub fn lines(&self, pass: Pass, vectors: usize, lanes: usize) -> Vec<String> {
        let mut writer = Writer { body: self, pass, vectors, lanes, lines: vec![] };
        let mut first = 0;
        for stage in &self.graph.stages {
            writer.stage(stage, first);
            first += stage.exchanges.len();
            if matches!(pass, Pass::Save(last) if last < first) {
                break;
            }
        }
        writer.lines
    }

    fn values(&self, values: &[ValueId]) -> Vec<String> {
        values.iter().map(|value| self.places[value.0].clone()).collect()
    }

    fn invocation(&self, callee: FunctionId, arguments: &[String]) -> String {
        format!("{}({})", self.scope.name_of(&self.graph.module[callee].name), arguments.join(", "))
    }

    fn steps(&self, steps: &[StepId]) -> Vec<String> {
        steps.iter().flat_map(|&step| self.step(step)).collect()
    }

    fn step(&self, id: StepId) -> Vec<String> {
        let step = &self.graph.steps[id];
        let inputs = self.values(&step.inputs);
        let typed: Vec<(String, DType)> =
            inputs.iter().cloned().zip(step.inputs.iter().map(|&input| self.graph[input].dtype)).collect();
        let Some(output) = step.outputs().next() else {
            return vec![format!("if reports && {} {{ raise(p.index_alarm.z, {}); }}", inputs[0], inputs[1])];
        };
        let dtype = self.graph[output].dtype;
        let value = match step.action {
            // These are named where they are used, or have been dealt with.
            Action::Constant(..) | Action::Sweep(..) | Action::Element | Action::Alarm => return vec![],
            Action::Operand(slot) if !self.call.program.slots[slot].form.is_number() => return vec![],
            Action::Call(callee) => return self.guarded_call(callee, id),
            Action::Lookup => {
                return self.guarded(id, output, &Printer::lookup(&inputs[1], &typed[2..], dtype));
            }
            Action::Fetch(slot) => {
                return self.guarded(id, output, &format!("value{slot}(along_inner(row, {}.x))", inputs[1]));
            }
            Action::Operand(slot) if self.graph[output].varies => {
                format!("widen{slot}(loaded{slot}[e / LANES][e % LANES])")
            }
            Action::Operand(slot) => format!("value{slot}(row)"),
            Action::IsReal => "is_real".to_owned(),
            Action::Length => "vec2u(row_length, 0u)".to_owned(),
            Action::Position => "vec2u(element_position(part, e), 0u)".to_owned(),
            Action::Array(array) => Printer::array(self.scope, array, inputs.first().map(String::as_str)),
            Action::Size(axis) => Printer::size(&inputs[0], axis, dtype),
            Action::Cast(to) => Printer::cast(&inputs[0], typed[0].1, to),
            Action::Intrinsic(intrinsic, own) => Printer::intrinsic(intrinsic, own, &typed),
            Action::Select => Printer::select(&inputs[0], &inputs[1], &inputs[2], dtype),
        };
        vec![self.define(output, "let", &value)]
    }

    fn define(&self, value: ValueId, keyword: &str, initial: &str) -> String {
        let place = &self.places[value.0];
        if self.kept.contains(&value) {
            format!("{place} = {initial};")
        } else {
            format!("{keyword} {place} = {initial};")
        }
    }

    /// Whether a step that takes a guard is to run.
    fn guard(&self, id: StepId) -> String {
        let inputs = &self.graph.steps[id].inputs;
        let is_for_each = inputs.iter().any(|&input| self.graph[input].varies);
        format!("{}{}", self.places[inputs[0].0], if is_for_each { " && is_present" } else { "" })
    }

    fn guarded(&self, id: StepId, output: ValueId, value: &str) -> Vec<String> {
        let start = self.define(output, "var", &zero(self.graph[output].dtype));
        vec![start, format!("if {} {{ {} = {value}; }}", self.guard(id), self.places[output.0])]
    }

    fn guarded_call(&self, callee: FunctionId, id: StepId) -> Vec<String> {
        let step = &self.graph.steps[id];
        let mut arguments = self.values(&step.inputs[1..]);
        let mut lines = vec![];
        let mut values = vec![];
        for (argument, parameter) in arguments.iter_mut().zip(&self.graph.module[callee].parameters) {
            if parameter.by_reference {
                let copy = format!("copy{id}_{}", values.len());
                lines.push(format!("var {copy} = {argument};"));
                *argument = format!("&{copy}");
                values.push(copy);
            }
        }
        let results: Vec<DType> =
            step.outputs().skip(values.len()).map(|result| self.graph[result].dtype).collect();
        let mut call = self.invocation(callee, &arguments);
        if !results.is_empty() {
            let ty = match results[..] {
                [only] => value_type(only).to_owned(),
                _ => self.scope.name_of(&self.graph.module[callee].name) + "_results",
            };
            lines.push(format!("var returned{id} = {ty}();"));
            call = format!("returned{id} = {call}");
            values.extend(returned(&format!("returned{id}"), results.len()));
        }
        let is_certain = self.graph.integer(step.inputs[0]) == Some(1);
        lines.push(if is_certain {
            format!("{call};")
        } else {
            format!("if {} {{ {call}; }}", self.guard(id))
        });
        lines.extend(step.outputs().zip(values).map(|(output, value)| self.define(output, "let", &value)));
        lines
    }
}

/// The results of a call, given the name of what it returned.
fn returned(name: &str, count: usize) -> Vec<String> {
    if count == 1 { vec![name.to_owned()] } else { (0..count).map(|n| format!("{name}.r{n}")).collect() }
}

impl Writer<'_> {
    fn size(&self) -> usize {
        self.vectors * self.lanes
    }

    /// The thread's elements of a slot.
    fn fetches(&self, slot: usize) -> String {
        let fetches = (0..self.vectors).map(|vector| format!("fetch{slot}({})", lanes_of(vector)));
        format!("array({})", fetches.collect::<Vec<_>>().join(", "))
    }

    /// Runs some lines for each of the thread's elements. Scalars need no elements, as all their states are saved.
    fn for_each_element(&mut self, is_backwards: bool, lines: &[String]) {
        if lines.is_empty() || self.pass == Pass::Scalars {
            return;
        }
        let size = self.size();
        let ordered = |n: usize| if is_backwards { size - 1 - n } else { n };
        let heads: Vec<String> = match size * lines.len() <= MOST_UNROLLED_LINES {
            true => (0..size).map(|n| format!("{{ const e = {}u;", ordered(n))).collect(),
            false if is_backwards => vec![format!("for (var e = {}u; e < {size}u; e--) {{", size - 1)],
            false => vec![format!("for (var e = 0u; e < {size}u; e++) {{")],
        };
        for head in heads {
            self.lines.push(head);
            self.lines.push("    let is_present = is_real & is_within(part, e, row_length);".to_owned());
            self.lines.extend(lines.iter().map(|line| format!("    {line}")));
            self.lines.push("}".to_owned());
        }
    }

    /// Its exchanges are numbered from `first`.
    fn stage(&mut self, stage: &Stage, first: usize) {
        let body = self.body;
        let size = self.size();
        for slot in stage.loads.iter().chain(&stage.streams) {
            self.lines.push(format!("var loaded{slot} = {};", self.fetches(*slot)));
        }
        self.lines.extend(body.steps(&stage.once));
        for &(value, _) in &stage.kept {
            self.lines.push(format!(
                "var v{}: array<{}, {size}>;",
                value.0,
                value_type(body.graph[value].dtype)
            ));
        }
        let mut each = body.steps(&stage.each);
        if stage.exchanges.is_empty() {
            return self.write_results(each);
        }

        for (n, exchange) in (first..).zip(&stage.exchanges) {
            let halves = exchange.steps.iter().map(|&step| {
                let inputs = &body.graph.steps[step].inputs;
                let (own, identity) = inputs.split_at(inputs.len() / 2);
                (body.values(own).join(", "), body.values(identity).join(", "))
            });
            let (own, identity): (Vec<String>, Vec<String>) = halves.unzip();
            let [own, identity] = [own, identity].map(|parts| format!("State{n}({})", parts.join(", ")));
            self.lines.push(format!("let identity{n} = {identity};"));
            match exchange.sweep {
                Sweep::Fold | Sweep::PartialFold => {
                    self.lines.push(format!("var state{n} = identity{n};"));
                    each.push(format!("if is_present {{ state{n} = combine{n}(state{n}, {own}); }}"));
                }
                Sweep::Merge => self.lines.push(format!("var state{n} = {own};")),
                Sweep::Scan { .. } => {
                    self.lines.push(format!("var state{n}: array<State{n}, {size}>;"));
                    each.push(format!(
                        "if is_present {{ state{n}[e] = {own}; }} else {{ state{n}[e] = identity{n}; }}"
                    ));
                }
            }
        }
        self.for_each_element(false, &each);
        for (n, exchange) in (first..).zip(&stage.exchanges) {
            match exchange.sweep {
                _ if matches!(self.pass, Pass::Save(last) if last < n) => {}
                // Each thread's elements are a piece.
                Sweep::PartialFold => {}
                Sweep::Fold | Sweep::Merge => self.fold(n),
                Sweep::Scan { exclusive, reversed } => self.scan(n, exclusive, reversed),
            }
        }
    }

    /// Where a part's state of an exchange is saved.
    fn saved_at(&self, exchange: usize, part: &str) -> String {
        format!("saved_at(row, {}u, {part})", self.body.graph.rounds_before(exchange))
    }

    fn fold(&mut self, n: usize) {
        if self.pass != Pass::Whole && self.pass != Pass::Save(n) {
            return self
                .lines
                .push(format!("state{n} = saved{n}({});", self.saved_at(n, "p.parts_count - 1u")));
        }
        self.lines.push(format!("state{n} = fold{n}(state{n});"));
        if self.pass == Pass::Save(n) {
            let at = self.saved_at(n, "part");
            self.lines.push(format!("if is_real && member() == 0u {{ set_saved{n}({at}, state{n}); }}"));
        }
    }

    fn scan(&mut self, n: usize, is_exclusive: bool, is_reversed: bool) {
        // How many parts, and how many members of this part, the scan reaches earlier.
        let (parts, members) = match is_reversed {
            true => ("(p.parts_count - 1u - part)", "(p.members - 1u - member())"),
            false => ("part", "member()"),
        };
        self.lines.push(format!("var total{n} = identity{n};"));
        self.for_each_element(is_reversed, &[format!("total{n} = join{n}(total{n}, state{n}[e]);")]);
        self.lines.push(format!("var before{n} = scan{n}(total{n}, {is_reversed});"));
        self.lines.push(format!("if {members} == 0u {{ before{n} = identity{n}; }}"));
        if self.pass == Pass::Save(n) {
            let saving = format!("set_saved{n}({}, join{n}(before{n}, total{n}));", self.saved_at(n, parts));
            return self.lines.push(format!("if is_real && {members} == p.members - 1u {{ {saving} }}"));
        }
        if self.pass != Pass::Whole {
            let earlier = self.saved_at(n, &format!("{parts} - 1u"));
            self.lines
                .push(format!("if {parts} > 0u {{ before{n} = join{n}(saved{n}({earlier}), before{n}); }}"));
        }
        let steps = [
            format!("let through = join{n}(before{n}, state{n}[e]);"),
            format!(
                "state{n}[e] = {};",
                if is_exclusive { format!("before{n}") } else { "through".to_owned() }
            ),
            format!("before{n} = through;"),
        ];
        self.for_each_element(is_reversed, &steps);
    }

    /// The last stage, which has these lines for `each` element.
    fn write_results(&mut self, mut each: Vec<String>) {
        let Body { call, graph, places, .. } = self.body;
        let mut stores = vec![];
        for &(slot, value) in &graph.outputs {
            let code = format!("narrow{slot}({})", places[value.0]);
            if !call.program.is_row(slot) {
                let store = format!("if reports {{ store{slot}(row.x{slot}, {code}); }}");
                stores.extend((self.pass != Pass::Rows).then_some(store));
            } else if self.pass != Pass::Scalars {
                // Where a row ends early, one that is updated stays as it is, and a result has zeros.
                let is_kept = call.lengths.is_some() && call.program.slots[slot].role == Role::Update;
                let start =
                    if is_kept { self.fetches(slot) } else { format!("array<Codes{slot}, VECTORS>()") };
                self.lines.push(format!("var stored{slot} = {start};"));
                let store = format!("stored{slot}[e / LANES][e % LANES] = {code};");
                each.push(if call.lengths.is_some() {
                    format!("if is_present {{ {store} }}")
                } else {
                    store
                });
                stores.extend(
                    (0..self.vectors).map(|v| format!("put{slot}({}, stored{slot}[{v}]);", lanes_of(v))),
                );
            }
        }
        self.for_each_element(false, &each);
        // Other threads read what is not their own element, and it may be written in place.
        let reads_others = |step: &Step| match step.action {
            Action::Operand(slot) => {
                !call.program.is_row(slot) && graph.outputs.iter().any(|&(own, _)| !call.program.is_row(own))
            }
            action => matches!(action, Action::Fetch(_)),
        };
        if graph.steps.iter().any(reads_others) {
            self.lines.push("storageBarrier();".to_owned());
        }
        self.lines.extend(stores);
    }
}

fn lanes_of(vector: usize) -> String {
    format!("lanes_from(row, position(part, {vector}u), is_real)")
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Pass::Whole => f.write_str("whole"),
            Pass::Save(exchange) => write!(f, "save{exchange}"),
            Pass::Rows => f.write_str("rows"),
            Pass::Scalars => f.write_str("scalars"),
        }
    }
}
