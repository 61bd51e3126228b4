//! What a kernel needs to know of an op to load its operands and store its results.

use crate::ir::{Body, Function, Module, Operation, Primitive, Statement};

/// Whether the op can tell one NaN from another, so that loads and stores must keep their bits.
pub fn sees_nan_bits(module: &Module) -> bool {
    module.functions.iter().any(|function| {
        let mut operations = function.expressions.iter().map(|expression| &expression.operation);
        matches!(function.body, Body::Cuda { .. })
            || operations.any(|operation| {
                matches!(operation, Operation::Intrinsic { intrinsic, .. } if intrinsic.sees_nan_bits())
            })
    })
}

/// For each function, whether it [`is_total`].
pub fn total_functions(module: &Module) -> Vec<bool> {
    let mut are_total: Vec<bool> = vec![];
    for function in &module.functions {
        are_total.push(is_total(function, &are_total));
    }
    are_total
}

/// Whether it can be run on any arguments at no risk, as it has no loop, no C++ and no index to report.
/// `are_total` says the same of its callees.
pub fn is_total(function: &Function, are_total: &[bool]) -> bool {
    let in_expressions = function.expressions.iter().all(|expression| match expression.operation {
        Operation::Call { callee, .. } => are_total[callee.0],
        Operation::Lookup { table, .. } => {
            matches!(function[table].operation, Operation::Array { alarm: None, .. })
        }
        _ => true,
    });
    let in_statements = function.statements().all(|statement| match statement {
        Statement::Call { callee, .. } => are_total[callee.0],
        Statement::For { .. } | Statement::Row { primitive: Primitive::Element, .. } => false,
        _ => true,
    });
    in_expressions && in_statements && matches!(function.body, Body::Statements(_))
}

/// The position of the parameter that the op returns untouched, if that is all it does.
///
/// Ask before [`widen`](super::widen), after which a conversion from `f16` to `f32` looks the same.
pub fn copied_parameter(module: &Module) -> Option<usize> {
    let function = module.main()?;
    if let Body::Statements(statements) = &function.body
        && let [Statement::Return(values)] = &statements[..]
        && let [value] = values[..]
        && let Operation::Variable(variable) = function[value].operation
    {
        return function.parameters.iter().position(|parameter| parameter.variable == variable);
    }
    None
}
