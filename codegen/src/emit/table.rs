//! Prints what a module's tables need before its functions.

use crate::ir::{Array, Module};
use crate::layout::{Layout, Table};
use crate::op::signature::Form;

const VALUES_OF_A_LINE: usize = 8;

/// For each constant array its elements and a function that makes a table of them, and the layout of each table
/// that the op is given.
pub(super) fn definitions(module: &Module) -> String {
    let mut text: String = module.arrays.iter().enumerate().map(array).collect();
    for variable in module.main().iter().flat_map(|main| &main.variables) {
        if let Form::Table(rank) = variable.form {
            text += &Table::type_layout(rank).assertions(&variable.form.storage(variable.dtype));
            text += "\n";
        }
    }
    text
}

fn array((number, Array { dtype, shape, values }): (usize, &Array)) -> String {
    let literals: Vec<String> = values.iter().map(|value| value.to_literal(*dtype)).collect();
    let lines: String =
        literals.chunks(VALUES_OF_A_LINE).map(|line| format!("  {},\n", line.join(", "))).collect();
    // C++ has no empty array.
    let length = values.len().max(1);
    let table = Form::Table(shape.len() as u8).storage(*dtype);
    let strides = Layout::contiguous(shape).map_or(vec![], |layout| layout.strides().to_vec());
    let [shape, strides] =
        [format!("{shape:?}"), format!("{strides:?}")].map(|list| list.replace('[', "{").replace(']', "}"));
    format!(
        "static __device__ const {dtype} elements{number}[{length}] = {{\n{lines}}};\n\
         KS_FN {table} array{number}(Alarm alarm) {{ return {{elements{number}, {shape}, {strides}, alarm}}; }}\n"
    )
}
