//! Generic parameters, in the forms that launchers need them.

use kernsmith_codegen::dtype::DType;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::Ident;

use crate::parse::Generics;

pub struct Forms {
    /// `T: Float, const N: usize,`
    pub parameters: TokenStream,
    /// `const N: usize,`
    pub const_parameters: TokenStream,
    /// `T, N,`
    pub arguments: TokenStream,
    /// `&[T::DTYPE]`
    pub dtypes: TokenStream,
    /// `&[N as i128]`
    pub const_values: TokenStream,
}

impl Forms {
    pub fn of(generics: &Generics, krate: &Ident) -> Forms {
        let types: Vec<&Ident> = generics.types.iter().map(|(parameter, _)| &parameter.ident).collect();
        let bounds = generics.types.iter().map(|(parameter, _)| match &parameter.bounds {
            bounds if bounds.is_empty() => quote!(::#krate::Element),
            bounds => quote!(#bounds),
        });
        let (consts, const_types): (Vec<_>, Vec<_>) =
            generics.consts.iter().map(|(parameter, _)| (&parameter.ident, &parameter.ty)).unzip();
        let const_parameters = quote!(#(const #consts: #const_types,)*);
        Forms {
            parameters: quote!(#(#types: #bounds,)* #const_parameters),
            const_parameters,
            arguments: quote!(#(#types,)* #(#consts,)*),
            dtypes: quote!(&[#(<#types as ::#krate::Element>::DTYPE),*]),
            const_values: quote!(&[#(#consts as i128),*]),
        }
    }
}

pub fn dtype(dtype: DType, krate: &Ident) -> TokenStream {
    let variant = format_ident!("{dtype:?}");
    quote!(::#krate::DType::#variant)
}
