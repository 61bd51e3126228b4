//! Writes the entry point of a sort's kernel.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::json;

use super::{Algorithm, Pass, SortKernel, Variant};
use crate::dtype::names;
use crate::kernel::{Parameter, Source, Spec, WARP_SIZE, render};
use crate::layout::{Access, Index, Operand};
use crate::op::OpError;

impl SortKernel<'_> {
    fn accesses(&self) -> impl Iterator<Item = Access> + Clone {
        let access = |(position, operand): (usize, &Operand)| match operand.layout() {
            _ if operand.is_uniform() => Access::Uniform,
            Some(_) if self.inner.is_dense(position) => Access::Dense,
            _ => Access::Strided,
        };
        self.operands.iter().enumerate().map(access)
    }

    fn algorithm_name(&self) -> String {
        format!("{:?}", self.variant.algorithm).to_lowercase()
    }
}

impl Spec for SortKernel<'_> {
    const FAMILY: &'static str = "sort";

    fn render(&self) -> Result<Source, OpError> {
        let SortKernel { lines, operands, inner, outer, .. } = self;
        let Variant { algorithm, warps, items, index } = self.variant;
        let threads = warps * WARP_SIZE;
        let (header, step) = match algorithm {
            Algorithm::Counting => ("sort/counting.cuh", format!("Counting<{threads}>")),
            Algorithm::Select => ("sort/select.cuh", format!("Select<{warps}, {items}>")),
            radix => ("sort/radix.cuh", format!("{radix:?}<{warps}, {items}>")),
        };
        let declarations =
            operands.iter().map(Operand::slot).zip(self.accesses()).enumerate().map(|(n, (slot, access))| {
                json!({
                    "declaration": access.declaration(&slot, "Inner"),
                    "assertions": self.nested().layout(&slot, access).assertions(&format!("X{n}")),
                })
            });
        let written = lines.outputs.iter().zip(["value", "position"]).filter(|(output, _)| output.is_some());
        let first_output = lines.inputs.len() + usize::from(lines.positions.is_some());
        let outputs = written
            .zip(first_output..)
            .map(|((_, name), operand)| json!({ "name": name, "operand": operand }));

        let entry = format!("sort_{}", self.algorithm_name());
        let variables = json!({
            "entry": entry,
            "headers": [lines.value_dtype().header(), header],
            "key": lines.key.map_or(String::new(), |key| key.definition("key")),
            "index": index.name(),
            "inner_rank": inner.axes.len(),
            "outer_rank": outer.axes.len(),
            "inner_assertions": index.space_layout(inner.axes.len()).assertions("Inner"),
            "outer_assertions": Index::I64.space_layout(outer.axes.len()).assertions("Outer"),
            "pass_assertions": Pass::assertions("Pass"),
            "operands": declarations.collect::<Vec<_>>(),
            "inputs": lines.inputs.len(),
            "positions": lines.positions.map(|_| lines.inputs.len()),
            "outputs": outputs.collect::<Vec<_>>(),
            "value": lines.value_dtype().storage_name(),
            "position": lines.position_dtype.name(),
            "threads": threads,
            "step": step,
        });
        Ok(Source::new(entry, render(Self::FAMILY, kernsmith_templates::SORT, &variables)?, vec![]))
    }
}

impl Hash for SortKernel<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let SortKernel { lines, operands, inner, outer, variant, .. } = self;
        (lines.key, lines.position_dtype, variant, inner.axes.len(), outer.axes.len()).hash(state);
        (lines.positions.is_some(), lines.outputs.map(|output| output.is_some())).hash(state);
        operands
            .iter()
            .zip(self.accesses())
            .for_each(|(operand, access)| (operand.dtype, access).hash(state));
    }
}

impl fmt::Display for SortKernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SortKernel { lines, operands, inner, outer, .. } = self;
        let Variant { warps, items, index, .. } = self.variant;
        f.write_str(&self.algorithm_name())?;
        if let Some(key) = lines.key {
            write!(f, "({})", key.short_label())?;
        }
        let read =
            names(operands.iter().filter(|operand| !operand.role.writes()).map(|operand| operand.dtype), ",");
        let written = lines.outputs.map(|output| output.map_or("_", |output| output.dtype.name())).join(",");
        write!(
            f,
            ":{read}>{written}:r{}+{}.{}.{}",
            inner.axes.len(),
            outer.axes.len(),
            index.name(),
            lines.position_dtype
        )?;
        write!(f, ".t{}x{items}.{}", warps * WARP_SIZE, Access::list(&self.accesses().collect::<Vec<_>>()))
    }
}
