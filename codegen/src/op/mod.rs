//! The op language.
//!
//! A macro cannot see types, so `#[op]` hands over an untyped [`tree`]. At an op's first use with some
//! dtypes, [`infer`] types the tree and `lower` turns it into the [IR](crate::ir), which a [`Program`] holds.

mod bind;
mod definition;
mod derivative;
mod error;
mod handle;
pub mod infer;
mod lower;
mod program;
pub mod signature;
pub mod tree;
mod unify;

pub(crate) use definition::Specialize;
pub use definition::{Declaration, Definition, MAX_GENERICS};
pub use derivative::Derivative;
pub(crate) use derivative::Request;
pub use error::OpError;
pub use handle::Op;
pub(crate) use lower::Unit;
pub(crate) use program::identifier;
pub use program::{Program, Slot};

/// Why an op is refused for combining states.
pub const COMBINES_NUMBERS: &str =
    "an op that combines two states takes no table, and indexes a constant array only by literals";
