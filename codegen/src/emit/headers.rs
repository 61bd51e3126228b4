//! Finds the parts of the prelude that a module needs.

use std::collections::BTreeSet;

use super::spelling::Spelling;
use crate::ir::{Body, Module, Operation};

const TABLES: &str = "layout/table.cuh";

/// The headers for the module's functions.
pub(crate) fn headers(module: &Module) -> BTreeSet<&'static str> {
    let mut headers = BTreeSet::new();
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
            // In a widened module only these name a narrow float.
            if let Operation::Cast { to: named, .. } | Operation::Intrinsic { own: named, .. } =
                expression.operation
            {
                headers.insert(named.header());
            }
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
