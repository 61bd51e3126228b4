//! The macros of [kernsmith](https://docs.rs/kernsmith), which re-exports and documents them.
//!
//! `parse` reads a declaration and refuses what the language lacks; `generate` writes the launchers.

mod generate;
mod parse;

use proc_macro::TokenStream;
use proc_macro_crate::{FoundCrate, crate_name};
use quote::format_ident;

#[allow(missing_docs)]
#[proc_macro_attribute]
pub fn op(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let krate = library();
    let op = parse::op(arguments.into(), item.into(), &krate);
    op.and_then(|op| generate::op(&op, &krate)).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[allow(missing_docs)]
#[proc_macro]
pub fn kernel(input: TokenStream) -> TokenStream {
    let kernels = parse::kernels(input.into());
    let krate = library();
    let generated =
        kernels.map(|kernels| kernels.iter().map(|kernel| generate::kernel(kernel, &krate)).collect());
    generated.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The name that the calling crate knows kernsmith by.
fn library() -> syn::Ident {
    match crate_name("kernsmith") {
        Ok(FoundCrate::Name(name)) => format_ident!("{name}"),
        _ => format_ident!("kernsmith"),
    }
}
