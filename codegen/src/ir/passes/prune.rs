//! Drops the functions that an op never reaches.

use crate::ir::{FunctionId, Module};

/// The module with only what its last function calls, and with no author's derivatives.
pub fn prune(mut module: Module) -> Module {
    let count = module.functions.len();
    let mut are_reached: Vec<bool> = (1..=count).map(|number| number == count).collect();
    for (position, function) in module.functions.iter_mut().enumerate().rev() {
        if are_reached[position] {
            function.for_each_callee(&mut |callee| are_reached[callee.0] = true);
        }
    }

    let mut new_ids = vec![];
    for (mut function, is_reached) in std::mem::take(&mut module.functions).into_iter().zip(are_reached) {
        new_ids.push(FunctionId(module.functions.len()));
        if is_reached {
            function.for_each_callee(&mut |callee| *callee = new_ids[callee.0]);
            function.derivative = None;
            module.functions.push(function);
        }
    }
    module
}
