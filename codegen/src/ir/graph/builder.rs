//! Adds steps to a graph, each only once.

use std::collections::HashMap;

use super::{Action, Constant, Graph, Step, StepId, Value, ValueId};
use crate::dtype::{DType, Kind};
use crate::ir::{Intrinsic, Module, Sweep};
use crate::op::signature::SlotSet;
use crate::value::Exact;

pub(in crate::ir) struct Builder {
    pub graph: Graph,
    rows: SlotSet,
    known: HashMap<(Action, Vec<ValueId>), StepId>,
}

impl Builder {
    pub fn new(rows: SlotSet) -> Builder {
        let graph = Graph {
            module: Module::default(),
            steps: vec![],
            values: vec![],
            outputs: vec![],
            stages: vec![],
        };
        Builder { graph, rows, known: HashMap::new() }
    }

    /// A step that gives values of these dtypes.
    pub fn step(&mut self, action: Action, inputs: &[ValueId], dtypes: &[DType]) -> Vec<ValueId> {
        let graph = &mut self.graph;
        let step = *self.known.entry((action, inputs.to_vec())).or_insert(graph.steps.len());
        if step == graph.steps.len() {
            let latest = inputs.iter().map(|&input| graph[input].stage).max().unwrap_or(0);
            let (varies, stage) = match action {
                Action::Operand(slot) => (self.rows.contains(slot), 0),
                Action::Position => (true, 0),
                Action::Element => (false, latest),
                Action::Sweep(sweep, _) => (sweep.is_scan(), latest + 1),
                _ => (inputs.iter().any(|&input| graph[input].varies), latest),
            };
            let is_partial = match action {
                Action::Sweep(sweep, _) => sweep == Sweep::PartialFold,
                _ => inputs.iter().any(|&input| graph[input].is_partial),
            };
            let first = graph.values.len();
            graph.values.extend(dtypes.iter().map(|&dtype| Value { dtype, step, varies, is_partial, stage }));
            graph.steps.push(Step { action, inputs: inputs.to_vec(), values: first..graph.values.len() });
        }
        graph.steps[step].outputs().collect()
    }

    /// A step that gives one value.
    pub fn value(&mut self, action: Action, inputs: &[ValueId], dtype: DType) -> ValueId {
        self.step(action, inputs, &[dtype])[0]
    }

    pub fn constant(&mut self, value: Exact, dtype: DType) -> ValueId {
        self.value(Action::Constant(Constant(value), dtype), &[], dtype)
    }

    pub fn zero(&mut self, dtype: DType) -> ValueId {
        self.constant(Exact::Integer(0).converted(dtype), dtype)
    }

    pub fn boolean(&mut self, value: bool) -> ValueId {
        self.constant(Exact::Integer(value.into()), DType::Bool)
    }

    /// Between integer dtypes.
    pub fn convert(&mut self, value: ValueId, to: DType) -> ValueId {
        debug_assert!(to.kind() < Kind::Float);
        if self.graph[value].dtype == to { value } else { self.value(Action::Cast(to), &[value], to) }
    }

    pub fn compare(&mut self, comparison: Intrinsic, a: ValueId, b: ValueId) -> ValueId {
        self.value(Action::Intrinsic(comparison, self.graph[a].dtype), &[a, b], DType::Bool)
    }

    pub fn select(&mut self, condition: ValueId, then: ValueId, otherwise: ValueId) -> ValueId {
        let dtype = self.graph[then].dtype;
        let [if_true, if_false] = [then, otherwise].map(|value| self.graph.integer(value));
        match self.graph.integer(condition) {
            Some(0) => otherwise,
            Some(_) => then,
            None if then == otherwise => then,
            None if dtype == DType::Bool && (if_true, if_false) == (Some(1), Some(0)) => condition,
            None => self.value(Action::Select, &[condition, then, otherwise], dtype),
        }
    }

    pub fn and(&mut self, a: ValueId, b: ValueId) -> ValueId {
        let never = self.boolean(false);
        self.select(a, b, never)
    }

    pub fn or(&mut self, a: ValueId, b: ValueId) -> ValueId {
        let always = self.boolean(true);
        self.select(a, always, b)
    }

    pub fn not(&mut self, a: ValueId) -> ValueId {
        let [never, always] = [false, true].map(|value| self.boolean(value));
        self.select(a, never, always)
    }
}
