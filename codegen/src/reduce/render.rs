//! Writes a reduction's entry point.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::json;

use super::reducer::component;
use super::{Reducer, Reduction, Variant};
use crate::dtype::names;
use crate::kernel::{Source, Spec, extend, render};
use crate::layout::{Access, Constants, Operand};
use crate::op::{OpError, identifier};

/// One reduction kernel.
pub struct ReductionKernel<'a> {
    pub(super) reduction: &'a Reduction<'a>,
    pub(super) slices: usize,
    pub(super) constants: Constants<'a>,
}

impl ReductionKernel<'_> {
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
        let (kept, kept_type) = if *folds_inner { ("outer", "Outer") } else { ("inner", "Inner") };

        let inputs = inputs.iter().map(Operand::slot).zip(accesses).enumerate().map(|(n, (slot, access))| {
            let layout = self.reduction.nested().layout(&slot, *access);
            json!({
                "storage": slot.storage(),
                "declaration": access.declaration(&slot, "Inner"),
                "assertions": layout.assertions(&format!("X{n}")),
            })
        });
        let result = |n: usize| match finish {
            Some(_) => format!("result{n}"),
            None => component(reducer.state().count() - outputs.len() + n),
        };
        let outputs = outputs.iter().map(Operand::slot).enumerate().map(|(n, slot)| {
            let layout = Access::Strided.layout(&slot, *index, self.reduction.kept().axes.len());
            json!({
                "storage": slot.dtype.storage_name(),
                "declaration": Access::Strided.declaration(&slot, kept_type),
                "assertions": layout.assertions(&format!("Y{n}")),
                "result": result(n),
            })
        });
        let mut headers = reducer.headers();
        headers.extend(operands.iter().map(|operand| operand.dtype.header()).chain(["reduce/fold.cuh"]));

        let entry = format!("reduce_{}", identifier(&combine.name));
        let mut variables = json!({
            "entry": entry,
            "headers": headers,
            "finish_statements": self.finish_statements(),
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
        extend(&mut variables, reducer.variables());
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
        let ops = reducer.label();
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
