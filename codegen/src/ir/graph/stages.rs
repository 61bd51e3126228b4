//! Cuts a graph into stages, and decides what a thread keeps from one to the next.

use super::{Action, Graph, StepId, ValueId};
use crate::ir::Sweep;
use crate::kernel::TypeLayout;

/// Folds share an exchange while their states fit this many bytes, which bounds the shared memory.
const MERGED_BYTES: usize = 32;

/// One visit to each element of the row, and the exchanges between threads that follow it.
#[derive(Clone, Debug, Default)]
pub struct Stage {
    /// The steps that run first, once for the row.
    pub once: Vec<StepId>,
    /// The slots whose rows are loaded now. They stay in registers as they are stored.
    pub loads: Vec<usize>,
    /// The slots whose rows only this stage needs, when it is not the first. They are loaded a vector at a time, as
    /// the registers are taken by what earlier stages have kept.
    pub streams: Vec<usize>,
    /// The steps that run for each element.
    pub each: Vec<StepId>,
    /// The values of those that a later stage needs. Each comes with the last such stage.
    pub kept: Vec<(ValueId, usize)>,
    #[allow(missing_docs)]
    pub exchanges: Vec<Exchange>,
}

/// One scan, or some other sweeps of one kind that share their shuffles and their barrier.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Exchange {
    pub sweep: Sweep,
    pub steps: Vec<StepId>,
}

impl Exchange {
    /// The members of its state.
    pub fn values(&self, graph: &Graph) -> impl Iterator<Item = ValueId> {
        self.steps.iter().flat_map(|&step| graph.steps[step].outputs())
    }

    /// The size of its state, as a C++ struct.
    pub fn bytes(&self, graph: &Graph) -> usize {
        let dtypes = self.values(graph).map(|value| graph[value].dtype);
        TypeLayout::of_members(
            dtypes.map(|dtype| ("", TypeLayout::opaque(dtype.size(), dtype.real_part().size()))),
        )
        .size()
    }
}

/// A step on elements runs in the first stage that needs it, and any other in the first that can.
pub(super) fn cut(graph: &Graph) -> Vec<Stage> {
    let alarms = graph.steps.iter().filter(|step| step.action == Action::Alarm);
    let ends = graph.outputs.iter().map(|(_, value)| value).chain(alarms.flat_map(|step| &step.inputs));
    let last = ends.map(|&value| graph[value].stage).max().unwrap_or(0);
    let mut stages = vec![Stage::default(); last + 1];

    // For each value, the stages that use it. Users come later in the graph, so it is walked backwards.
    let mut uses: Vec<Vec<usize>> = vec![vec![]; graph.values.len()];
    graph.outputs.iter().for_each(|(_, value)| uses[value.0].push(last));
    for (id, step) in graph.steps.iter().enumerate().rev() {
        let mut needed: Vec<usize> = step.outputs().flat_map(|value| uses[value.0].clone()).collect();
        needed.sort_unstable();
        needed.dedup();
        if needed.is_empty() && step.action != Action::Alarm {
            continue;
        }
        let earliest = step.inputs.iter().map(|&input| graph[input].stage).max().unwrap_or(0);
        let runs_in = match step.action {
            Action::Sweep(sweep, _) => {
                join(&mut stages[earliest].exchanges, Exchange { sweep, steps: vec![id] }, graph);
                earliest
            }
            _ if !step.outputs().any(|value| graph[value].varies) => {
                stages[earliest].once.push(id);
                earliest
            }
            // These cost less to make again than to keep.
            Action::Operand(_) | Action::Position => {
                needed.iter().for_each(|&stage| stages[stage].each.push(id));
                match (step.action, &needed[..]) {
                    (Action::Operand(slot), &[only]) if only > 0 => stages[only].streams.push(slot),
                    (Action::Operand(slot), _) => stages[needed[0]].loads.push(slot),
                    _ => {}
                }
                needed[0]
            }
            _ => {
                let first = needed[0];
                let last_uses =
                    step.outputs().filter_map(|value| Some((value, *uses[value.0].iter().max()?)));
                stages[first].kept.extend(last_uses.filter(|&(_, last_use)| last_use > first));
                stages[first].each.push(id);
                first
            }
        };
        step.inputs.iter().for_each(|input| uses[input.0].push(runs_in));
    }

    for stage in &mut stages {
        stage.once.reverse();
        stage.loads.reverse();
        stage.streams.reverse();
        stage.each.reverse();
    }
    stages
}

fn join(exchanges: &mut Vec<Exchange>, new: Exchange, graph: &Graph) {
    for known in exchanges.iter_mut().filter(|known| known.sweep == new.sweep && !new.sweep.is_scan()) {
        let merged = Exchange { sweep: new.sweep, steps: [&new.steps[..], &known.steps].concat() };
        if merged.bytes(graph) <= MERGED_BYTES {
            *known = merged;
            return;
        }
    }
    exchanges.insert(0, new);
}
