//! The op language.
//!
//! A macro cannot see types, so `#[op]` hands over an untyped [`tree`]. At an op's first use with some
//! dtypes, [`infer`] types the tree and `emit` writes it as C++: a [`Program`].

mod definition;
pub(crate) mod emit;
mod error;
pub mod infer;
pub mod intrinsic;
mod program;
pub mod signature;
pub mod tree;

pub use definition::{Declaration, Definition, MAX_GENERICS, Op};
pub use error::OpError;
pub(crate) use program::identifier;
pub use program::{Program, Slot};
