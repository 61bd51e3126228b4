//! Writes the launcher of a kernel.

use kernsmith_codegen::custom::Passing;
use kernsmith_codegen::op::signature::Type;
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;
use syn::ext::IdentExt;

use super::generics::{Forms, dtype};
use super::{declare, own_variable};
use crate::parse::Kernel;

pub fn kernel(kernel: &Kernel, krate: &Ident) -> TokenStream {
    let Kernel { attributes, visibility, name, .. } = kernel;
    let Forms { parameters, dtypes, const_values, .. } = Forms::of(&kernel.generics, krate);
    let (support, launch) = (quote!(::#krate::__private), own_variable("launch"));
    let names: Vec<&Ident> = kernel.parameters.iter().map(|(name, ..)| name).collect();
    let types = kernel.parameters.iter().map(|(_, scalar, passing)| match (passing, &scalar.rust) {
        (Passing::Value, ty) => quote!(#ty),
        (Passing::Read, ty) => quote!(impl ::#krate::Input<'a, #ty>),
        (Passing::Write, ty) => quote!(impl ::#krate::Output<'a, #ty>),
    });
    let specialized =
        quote!(#support::Kernel { template: #name::__template(), types: #dtypes, consts: #const_values });
    let template = template(kernel, krate);

    let function = quote! {
        #[allow(clippy::undocumented_unsafe_blocks)]
        #visibility unsafe fn #name<'a, #parameters>(#launch: ::#krate::Launch, #(#names: #types),*) -> ::#krate::Result<()> {
            unsafe { #support::launch(&#specialized, #launch, &mut [#(::core::convert::Into::<::#krate::Arg<'a>>::into(#names)),*]) }
        }
    };
    let members = quote! {
        /// The kernel for these generics, to inspect, warm or bundle.
        #visibility fn sku<#parameters>(target: ::#krate::Target) -> ::#krate::Result<::#krate::Sku> {
            ::core::result::Result::Ok(::#krate::Sku::new(&#specialized, target)?)
        }

        fn __template() -> &'static #support::Template {
            static TEMPLATE: #support::Template = #template;
            &TEMPLATE
        }
    };
    declare(attributes, visibility, name, function, members)
}

fn template(kernel: &Kernel, krate: &Ident) -> TokenStream {
    let (support, text) = (quote!(::#krate::__private), |name: &Ident| name.unraw().to_string());
    let name = text(&kernel.name);
    let generics = kernel.generics.types.iter().map(|(parameter, _)| text(&parameter.ident));
    let (consts, const_dtypes): (Vec<_>, Vec<_>) = kernel
        .generics
        .consts
        .iter()
        .map(|(parameter, of)| (text(&parameter.ident), dtype(*of, krate)))
        .unzip();
    let parameters = kernel.parameters.iter().map(|(name, scalar, passing)| {
        let (variant, fields) = match scalar.ty {
            Type::Known(known) => (quote!(Known), dtype(known, krate)),
            Type::Generic(position) => (quote!(Generic), quote!(#position)),
            Type::Derived(projection, position) => {
                let projection = format_ident!("{projection:?}");
                (quote!(Derived), quote!(#support::Projection::#projection, #position))
            }
        };
        let (name, passing) = (text(name), format_ident!("{passing:?}"));
        quote!((#name, #support::Type::#variant(#fields), #support::Passing::#passing))
    });
    // `include_str!` looks beside the file that its span is in, and makes cargo watch what it finds.
    let files =
        kernel.files.iter().map(|path| quote_spanned!(path.span()=> (#path, ::core::include_str!(#path))));
    quote! {
        #support::Template {
            name: #name,
            generics: &[#(#generics),*],
            const_generics: &[#((#consts, #const_dtypes)),*],
            parameters: &[#(#parameters),*],
            files: &[#(#files),*],
        }
    }
}
