//! Prints the IR as C++, for a namespace inside `ks`. Nothing here can fail.
//!
//! A function returns a single result, and takes references for several.

mod expression;
mod function;
mod headers;
mod literal;
mod rows;
mod spelling;
mod table;

use self::function::Printer;
pub(crate) use self::headers::headers;
pub(crate) use self::rows::{Ending, RowBody};
use crate::ir::{Function, Module};

const INDENT: &str = "  ";

/// The definitions of a widened module's functions, but for those that work on rows. `inlined` has an entry for each.
pub(crate) fn functions(module: &Module, inlined: &[bool]) -> String {
    let definition = |(function, &is_inlined): (&Function, &bool)| {
        let qualifier = if is_inlined { "KS_FN" } else { "KS_CALLED" };
        format!("{qualifier} {}", Printer { module, function }.definition())
    };
    let functions = module.functions.iter().zip(inlined).filter(|(function, _)| !function.is_rowwise);
    table::definitions(module) + &functions.map(definition).collect::<String>()
}
