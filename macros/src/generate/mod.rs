//! Writes the launchers.
//!
//! Beside each function goes an empty enum of the same name, which holds its other forms. Unlike a module,
//! an enum works inside a function, and follows a `use ... as`.

mod backward;
mod generics;
mod kernel;
mod op;
mod scalar;

pub use kernel::kernel;
pub use op::op;
use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Attribute, Ident, Visibility};

/// A variable that no name of the author's can clash with.
fn own_variable(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// `function` under the author's attributes, and the enum with `members`.
fn declare(
    attributes: &[Attribute],
    visibility: &Visibility,
    name: &Ident,
    function: TokenStream,
    members: TokenStream,
) -> TokenStream {
    // Lint levels and conditions are about all the parts.
    let is_shared = |attribute: &&Attribute| {
        ["cfg", "allow", "warn", "deny"].iter().any(|name| attribute.path().is_ident(name))
    };
    let shared: Vec<&Attribute> = attributes.iter().filter(is_shared).collect();
    let summary = format!("The other forms of [`{name}()`].");
    quote! {
        #(#attributes)*
        #[allow(dead_code, deprecated, clippy::too_many_arguments, clippy::extra_unused_lifetimes)]
        #function

        #(#shared)*
        #[doc = #summary]
        #[allow(dead_code, non_camel_case_types)]
        #[derive(Debug)]
        #visibility enum #name {}

        #(#shared)*
        #[allow(dead_code, clippy::too_many_arguments, clippy::extra_unused_lifetimes, clippy::missing_safety_doc)]
        impl #name {
            #members
        }
    }
}
