//! Writes a row op's entry point.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::json;

use super::rules::{MAX_WARPS, SHORT_ROW_WARPS, Scope, cell_bytes, needs_two_blocks};
use super::{Division, Rows, Shares, Variant};
use crate::emit::{Ending, RowBody};
use crate::kernel::{Parameter, Source, Spec, WARP_SIZE, render};
use crate::layout::{Access, Constants, Index};
use crate::op::{OpError, identifier};

/// What the steps that a graph adds to an op may need.
const HEADERS: [&str; 3] = ["prelude/cast.cuh", "prelude/integer.cuh", "rows/tile.cuh"];

/// One launch of a row op's kernel.
pub struct RowKernel<'a> {
    pub(super) rows: &'a Rows<'a>,
    pub(super) workspace: u64,
    pub(super) shares: &'a [u64],
    pub(super) pass: usize,
}

impl Rows<'_> {
    fn operand_variables(&self) -> Vec<serde_json::Value> {
        let Rows { operands, variant, .. } = self;
        let variables = operands.iter().zip(&variant.accesses).enumerate().map(|(n, (operand, access))| {
            let slot = operand.slot();
            json!({
                "declaration": access.declaration(&slot, "Inner"),
                "assertions": self.nested().layout(&slot, *access).assertions(&format!("X{n}")),
            })
        });
        variables.collect()
    }
}

impl Spec for RowKernel<'_> {
    const FAMILY: &'static str = "rows";

    fn render(&self) -> Result<Source, OpError> {
        let Rows { call, graph, operands, inner, outer, variant, .. } = self.rows;
        let Variant { scope, across, index, width, count, accesses } = variant;
        let program = call.program;

        let mut headers = program.headers.clone();
        headers.extend(operands.iter().map(|operand| operand.dtype.header()));
        headers.extend(HEADERS.into_iter().chain(call.sink.map(|sink| sink.header())));
        headers.extend((!call.summed.is_empty()).then_some("rows/sums.cuh"));
        let summed =
            call.summed.iter().map(|slot| json!({ "slot": slot, "type": program.slots[slot].dtype }));
        let (scope, warps) = match scope {
            Scope::Warp => ("Scope::WARP", SHORT_ROW_WARPS),
            Scope::Block => ("Scope::BLOCK", MAX_WARPS),
            Scope::Cluster => ("CLUSTER_OR_GRID", MAX_WARPS),
            Scope::Grid => ("Scope::GRID", MAX_WARPS),
        };

        let blocks = if needs_two_blocks(call, graph, variant) { ", 2" } else { "" };
        let mut body = RowBody::new(program, graph);
        let entry = format!("rows_{}", identifier(&program.name));
        let variables = json!({
            "entry": entry,
            "headers": headers,
            "functions": program.functions,
            "states": body.states(),
            "body": body.lines(Ending { has_sink: call.sink.is_some(), is_masked: call.lengths.is_some(), summed: call.summed }),
            "summed": summed.collect::<Vec<_>>(),
            "shares_assertions": Shares::assertions("Shares"),
            "rounds": graph.rounds(),
            "index": index.name(),
            "inner_rank": inner.axes.len(),
            "outer_rank": outer.axes.len(),
            "inner_assertions": index.space_layout(inner.axes.len()).assertions("Inner"),
            "outer_assertions": Index::I64.space_layout(outer.axes.len()).assertions("Outer"),
            "division_assertions": Division::assertions("Division"),
            "operands": self.rows.operand_variables(),
            "constants": self.rows.nested().constant_statements("operand", accesses.len()),
            "sink": call.sink.map_or(String::new(), |sink| sink.definition()),
            "scope": scope,
            "across": across,
            "cell_bytes": cell_bytes(graph),
            "width": width,
            "count": count,
            "bounds": format!("{}{blocks}", warps * WARP_SIZE),
            "masked": call.lengths.is_some(),
            "lengths": accesses.len() - 1,
            "checks_indices": graph.indices().next().is_some(),
        });
        Ok(Source::new(entry, render(Self::FAMILY, kernsmith_templates::ROWS, &variables)?, vec![]))
    }
}

impl Hash for RowKernel<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Rows { call, inner, outer, variant, .. } = self.rows;
        (call.program.digest, variant, call.summed, call.lengths.map(|lengths| lengths.dtype)).hash(state);
        state.write(&[inner.axes.len() as u8, outer.axes.len() as u8, call.sink.is_some().into()]);
        if let Some(sink) = call.sink {
            sink.hash_type(state);
        }
        Constants(&[inner, outer]).hash(state);
    }
}

impl fmt::Display for RowKernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rows { call, inner, outer, variant, .. } = self.rows;
        let Variant { scope, across, index, width, count, accesses } = variant;
        write!(f, "{}:{}", call.program, format!("{scope:?}").to_lowercase())?;
        if *across {
            f.write_str("-across")?;
        }
        if let Some(lengths) = call.lengths {
            write!(f, ".lengths({})", lengths.dtype)?;
        }
        if !call.summed.is_empty() {
            f.write_str(&format!(".summing{:?}", Vec::from_iter(call.summed.iter())).replace(' ', ""))?;
        }
        if let Some(sink) = call.sink {
            write!(f, ".{sink}")?;
        }
        write!(f, ".r{}+{}.{}.v{width}x{count}", inner.axes.len(), outer.axes.len(), index.name())?;
        write!(f, ".{}{}", Access::list(accesses), Constants(&[inner, outer]).label())
    }
}
