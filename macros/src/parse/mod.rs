//! Reads declarations. Every refusal points at the offending token and says what to write instead.

mod body;
mod generics;
mod kernel;
mod op;
mod options;
mod parameter;

pub use generics::{Generics, Scalar, Shaped};
pub use kernel::{Kernel, kernels};
pub use op::{Body, Op, op};
pub use parameter::Parameter;

/// An error at `tokens`.
fn refuse<T>(tokens: impl quote::ToTokens, message: impl std::fmt::Display) -> syn::Result<T> {
    Err(syn::Error::new_spanned(tokens, message))
}
