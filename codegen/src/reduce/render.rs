//! Writes a reduction's entry point.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::json;

use super::{Reducer, Reduction, Variant};
use crate::dtype::names;
use crate::kernel::{Source, Spec, render};
use crate::layout::{Access, Constants, Operand};
use crate::op::{OpError, Slot, identifier};

/// One reduction kernel.
pub struct ReductionKernel<'a> {
    pub(super) reduction: &'a Reduction<'a>,
    pub(super) slices: usize,
    pub(super) constants: Constants<'a>,
}

fn component(n: usize) -> String {
    format!("state.s{n}")
}

impl ReductionKernel<'_> {
    /// The statements that make a state from one element of each input.
    fn map_statements(&self) -> Vec<String> {
        let Reducer { map, lift, .. } = self.reduction.reducer;
        let components: Vec<String> = (0..self.reduction.reducer.state().count()).map(component).collect();
        let mut statements = vec![];
        let mut values = components.clone();
        if let Some(lift) = lift {
            values = (0..lift.arguments().count()).map(|n| format!("value{n}")).collect();
            let declared = lift.arguments().zip(&values);
            statements.extend(declared.map(|(slot, value)| format!("{} {value};", slot.dtype.compute())));
        }

        let mut unset = values.iter().cloned();
        let mut used = 0;
        if let Some(map) = map {
            let results = map.results().count();
            used = map.slots.len() - results;
            let arguments = (0..used).map(|n| map.widen(&format!("x{n}")));
            statements.push(
                map.call_in("mapping", &arguments.chain(unset.by_ref().take(results)).collect::<Vec<_>>()),
            );
        }
        statements.extend(unset.zip(used..).map(|(value, n)| format!("{value} = widen(x{n});")));
        statements.extend(lift.map(|lift| lift.call_in("lifting", &[values, components].concat())));
        statements
    }

    /// The statements that make `result0` onwards from the last state.
    fn finish_statements(&self) -> Vec<String> {
        let reducer = self.reduction.reducer;
        let Some((finish, _)) = reducer.finish else { return vec![] };
        let results: Vec<String> = (0..finish.results().count()).map(|n| format!("result{n}")).collect();
        let declared =
            finish.results().zip(&results).map(|(slot, name)| format!("{} {name};", slot.dtype.compute()));
        let arguments = (0..reducer.state().count()).map(component).chain(["divisor".to_owned()]);
        declared
            .chain([finish.call_in("finishing", &arguments.chain(results.clone()).collect::<Vec<_>>())])
            .collect()
    }
}

impl Spec for ReductionKernel<'_> {
    const FAMILY: &'static str = "reduce";

    fn render(&self) -> Result<Source, OpError> {
        let Reduction { reducer, operands, inner, outer, variant, .. } = self.reduction;
        let Variant { folds_inner, index, width, ragged, threads, unroll, accesses } = variant;
        let Reducer { combine, finish, .. } = reducer;
        let (inputs, outputs) = operands.split_at(accesses.len());
        let state: Vec<_> = reducer.state().map(|dtype| dtype.compute()).collect();
        let (kept, kept_type) = if *folds_inner { ("outer", "Outer") } else { ("inner", "Inner") };

        let slot = |operand: &Operand| Slot { name: String::new(), dtype: operand.dtype, role: operand.role };
        let inputs = inputs.iter().map(slot).zip(accesses).enumerate().map(|(n, (slot, access))| {
            let layout = self.reduction.nested().layout(&slot, *access);
            json!({
                "storage": slot.dtype.storage_name(),
                "declaration": access.declaration(&slot, "Inner"),
                "assertions": layout.assertions(&format!("X{n}")),
            })
        });
        let result = |n: usize| match finish {
            Some(_) => format!("result{n}"),
            None => component(state.len() - outputs.len() + n),
        };
        let outputs = outputs.iter().map(slot).enumerate().map(|(n, slot)| {
            let layout = Access::Strided.layout(&slot, *index, self.reduction.kept().axes.len());
            json!({
                "storage": slot.dtype.storage_name(),
                "declaration": Access::Strided.declaration(&slot, kept_type),
                "assertions": layout.assertions(&format!("Y{n}")),
                "result": result(n),
            })
        });
        let places = ["a", "b", "state"].map(|name| (0..state.len()).map(move |n| format!("{name}.s{n}")));
        let mut headers: BTreeSet<&str> =
            reducer.programs().into_iter().flatten().flat_map(|op| op.headers.iter().copied()).collect();
        headers.extend(operands.iter().map(|operand| operand.dtype.header()).chain(["reduce/fold.cuh"]));

        let namespaces = ["mapping", "lifting", "combining", "finishing"].into_iter().zip(reducer.programs());
        let namespaces =
            namespaces.filter_map(|(name, op)| Some(json!({ "name": name, "functions": op?.functions })));

        let entry = format!("reduce_{}", identifier(&combine.name));
        let variables = json!({
            "entry": entry,
            "headers": headers,
            "namespaces": namespaces.collect::<Vec<_>>(),
            "map_statements": self.map_statements(),
            "finish_statements": self.finish_statements(),
            "combine_statement": combine.call_in("combining", &places.into_iter().flatten().collect::<Vec<_>>()),
            "state": state,
            "identity": state.iter().map(|dtype| dtype.storage_name()).collect::<Vec<_>>(),
            "operands": inputs.collect::<Vec<_>>(),
            "outputs": outputs.collect::<Vec<_>>(),
            "index": index.name(),
            "inner_rank": inner.axes.len(),
            "outer_rank": outer.axes.len(),
            "inner_assertions": index.space_layout(inner.axes.len()).assertions("Inner"),
            "outer_assertions": index.space_layout(outer.axes.len()).assertions("Outer"),
            "kept": kept,
            "threads": threads,
            "fold": format!("Fold<Reducer, {threads}, {width}, {unroll}, {ragged}, {folds_inner}>"),
            "constants": self.reduction.nested().constant_statements("x", accesses.len()),
        });
        Ok(Source::new(entry, render(Self::FAMILY, kernsmith_templates::REDUCE, &variables)?, vec![]))
    }
}

impl Hash for ReductionKernel<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Reduction { reducer, operands, inner, outer, variant, .. } = self.reduction;
        (reducer.programs(), variant).hash(state);
        state.write(&[inner.axes.len() as u8, outer.axes.len() as u8, operands.len() as u8]);
        operands.iter().for_each(|operand| state.write(&[operand.dtype as u8, operand.role as u8]));
        self.constants.hash(state);
    }
}

impl fmt::Display for ReductionKernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Reduction { reducer, operands, inner, outer, variant, .. } = self.reduction;
        let Variant { folds_inner, index, width, ragged, threads, unroll, accesses } = variant;
        // The outermost op comes first.
        let ops = reducer.programs().into_iter().flatten().map(|op| op.short_label().to_owned());
        let ops = ops.reduce(|inner, outer| format!("{outer}({inner})")).unwrap_or_default();
        let (inputs, outputs) = operands.split_at(accesses.len());
        let [inputs, outputs] =
            [inputs, outputs].map(|operands| names(operands.iter().map(|operand| operand.dtype), ","));
        let walk = format!(
            "{}{}",
            if *folds_inner { "along" } else { "across" },
            if *ragged { "-ragged" } else { "" }
        );
        write!(f, "{ops}:{inputs}>{outputs}:{walk}.r{}+{}", inner.axes.len(), outer.axes.len())?;
        write!(
            f,
            ".{}.v{width}.t{threads}x{unroll}.{}{}",
            index.name(),
            Access::list(accesses),
            self.constants.label()
        )
    }
}
