//! Puts every value in the type that it is computed in.

use crate::ir::{Body, Expression, ExpressionId, Function, Module, Operation};

/// Replaces narrow floats by `f32`, which leaves no [`Operation::Retype`].
///
/// They are then named only by the casts that round to them, and by the intrinsics that work on their encoding.
pub fn widen(mut module: Module) -> Module {
    module.functions.iter_mut().for_each(widen_function);
    module
}

fn widen_function(function: &mut Function) {
    let numbers = function.variables.iter_mut().filter(|variable| variable.form.is_number());
    for dtype in numbers.map(|variable| &mut variable.dtype).chain(&mut function.results) {
        *dtype = dtype.compute();
    }

    let mut new_ids: Vec<ExpressionId> = vec![];
    for Expression { dtype, mut operation } in std::mem::take(&mut function.expressions) {
        operation.for_each_operand(&mut |operand| *operand = new_ids[operand.0]);
        if let Operation::Intrinsic { intrinsic, own, .. } = &mut operation
            && !intrinsic.needs_storage_type()
        {
            *own = own.compute();
        }
        new_ids.push(match operation {
            Operation::Retype(operand) => operand,
            _ => function.push(dtype.compute(), operation),
        });
    }

    match &mut function.body {
        Body::Statements(statements) => {
            for statement in statements {
                statement.for_each_operand(&mut |operand| *operand = new_ids[operand.0]);
            }
        }
        Body::Cuda { types, .. } => types.iter_mut().for_each(|(_, dtype)| *dtype = dtype.compute()),
    }
}
