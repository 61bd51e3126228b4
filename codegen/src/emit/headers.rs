//! Finds the parts of the prelude that a module needs.

use std::collections::BTreeSet;

use super::spelling::Spelling;
use crate::ir::{Body, Module, Operation};

const TABLES: &str = "layout/table.cuh";

/// The headers for the module's functions, and for its operands in memory, so it must not have been widened.
pub(crate) fn headers(module: &Module) -> BTreeSet<&'static str> {
    let mut headers = BTreeSet::new();
    if let Some(main) = module.main() {
        headers.extend(main.parameters.iter().map(|parameter| main[parameter.variable].dtype.header()));
        headers.extend(main.results.iter().map(|dtype| dtype.header()));
    }
    for function in &module.functions {
        if let Body::Cuda { .. } = function.body {
            headers.insert("prelude/scalars.cuh");
        }
        if function.variables.iter().any(|variable| !variable.form.is_number()) {
            headers.insert(TABLES);
        }
        for expression in &function.expressions {
            headers.insert(expression.dtype.header());
            headers.extend(operation_header(&expression.operation));
        }
    }
    headers
}

fn operation_header(operation: &Operation) -> Option<&'static str> {
    match *operation {
        Operation::Array { .. } => Some(TABLES),
        Operation::Cast { .. } => Some("prelude/cast.cuh"),
        Operation::Intrinsic { intrinsic, own, .. } => match Spelling::of(intrinsic, own) {
            Spelling::Function { header, .. } => Some(header),
            Spelling::Infix(_) | Spelling::Negation => None,
        },
        _ => None,
    }
}
