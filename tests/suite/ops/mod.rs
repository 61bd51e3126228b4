//! What ops compute: the catalog, conversions, the op language and text expressions.

mod arithmetic;
mod catalog;
mod cells;
mod complex;
mod conversions;
mod intrinsics;
mod ir;
mod language;
mod literals;
mod noise;
pub mod oracle;
mod promotion;
mod random;
mod text;
mod validation;
