//! What ops compute: the catalog, conversions, the op language and text expressions.

mod arithmetic;
mod catalog;
mod cells;
mod conversions;
mod intrinsics;
mod language;
pub mod oracle;
mod promotion;
mod random;
mod text;
mod validation;
