//! Writes the forms of an op that run on plain numbers.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;

use super::generics::Forms;
use super::op::{Writer, one_or_tuple};
use super::own_variable;
use crate::parse::{Body, Shaped};

impl Writer<'_> {
    /// An unsafe op has no such form, as it may reach C++ text.
    pub fn scalar(&self) -> TokenStream {
        if self.op.is_unsafe {
            return TokenStream::new();
        }
        let Writer { krate, head, .. } = self;
        let Forms { parameters, arguments: generics, .. } = &self.generics;
        let support = quote!(::#krate::__private);
        let extent = own_variable("extent");
        let hold = |shaped: &Shaped, given: TokenStream| match shaped.row {
            Some(_) => quote!(#extent.row(&#given)),
            None => quote!(#support::Value::new(#given)),
        };
        let mut inputs = vec![];
        let mut rows = vec![];
        let mut arguments = vec![];
        let mut before = vec![];
        let mut after = vec![];
        for (position, parameter) in self.written_parameters().enumerate() {
            let name = &parameter.binding.ident;
            let shaped = &parameter.shaped;
            let ty = &shaped.scalar.rust;
            if let Some(rank) = parameter.table_rank() {
                let nested = (0..rank).fold(quote!(#ty), |inner, _| quote!(&[#inner]));
                inputs.push(quote!(#name: #nested));
                arguments.push(quote!(#support::table::<#ty, #rank>(&#name)));
                continue;
            }
            if parameter.field.is_some() {
                inputs.push(quote!(#name: #ty));
                arguments.push(quote!(#name));
                continue;
            }
            let held = own_variable(&format!("held{position}"));
            let is_written = parameter.role.writes();
            rows.extend(shaped.row.as_ref().map(|_| quote!((#name.len(), #is_written))));
            inputs.push(match (is_written, &shaped.row) {
                (true, Some(_)) => quote!(#name: &mut [#ty]),
                (true, None) => quote!(#name: &mut #ty),
                (false, Some(_)) => quote!(#name: &[#ty]),
                (false, None) => quote!(#name: #ty),
            });
            if is_written {
                let value = hold(shaped, quote!(*#name));
                before.push(quote!(let mut #held = #value;));
                arguments.push(quote!(&mut #held));
                after.push(match shaped.row {
                    Some(_) => quote!(#name.copy_from_slice(&#held.get());),
                    None => quote!(*#name = #held.get();),
                });
            } else {
                arguments.push(hold(shaped, quote!(#name)));
            }
        }
        let results = self.result_names();
        let computed = one_or_tuple(results.iter().map(|name| quote!(#name)));
        let rounded = one_or_tuple(results.iter().map(|name| quote!(#name.get())));
        let returned = one_or_tuple(self.op.results.iter().map(|Shaped { scalar, row }| {
            let ty = &scalar.rust;
            if row.is_some() { quote!(::std::vec::Vec<#ty>) } else { quote!(#ty) }
        }));
        let name = self.op.name.unraw().to_string();
        if self.is_rowwise() {
            before.insert(0, quote!(let #extent = #support::Extent::new(&[#(#rows),*])?;));
            after.insert(0, quote!(#extent.check_indices(#name)?;));
        }
        let evaluated = quote!(Self::__evaluate::<#generics>(#(#arguments),*));
        let (returned, body) = if self.can_fail() {
            let body = quote! {
                let #computed = #support::checking_indices(#name, || #evaluated)?;
                #(#after)*
                ::core::result::Result::Ok(#rounded)
            };
            (quote!(::#krate::Result<#returned>), body)
        } else if self.callees_check().is_empty() {
            (returned, quote!(let #computed = #evaluated; #(#after)* #rounded))
        } else {
            // A macro cannot see into the callees, so rustc chooses the type.
            let op = &self.op.name;
            let checks = quote!(<#support::Checks<{ #op::__CHECKS_INDICES }> as #support::Checking>);
            let outcome = own_variable("outcome");
            let body = quote! {
                let #outcome = #checks::run(#name, || #evaluated);
                #checks::map(#outcome, |#computed| { #(#after)* #rounded })
            };
            (quote!(#checks::Outcome<#returned>), body)
        };
        quote! {
            /// The same body on plain numbers. It gives a `Result` if it, or an op that it calls, takes rows or an index.
            #[allow(clippy::unused_unit, clippy::let_unit_value, clippy::type_complexity)]
            #head scalar<#parameters>(#(#inputs),*) -> #returned {
                #(#before)*
                #body
            }
        }
    }

    /// Whether its own body can meet rows of different lengths, or a bad index.
    fn can_fail(&self) -> bool {
        self.is_rowwise()
            || self.op.parameters.iter().any(|parameter| parameter.table_rank().is_some())
            || matches!(self.op.body, Body::Rust { checks_indices: true, .. })
    }

    fn callees_check(&self) -> &[TokenStream] {
        if let Body::Rust { callees_check, .. } = &self.op.body { callees_check } else { &[] }
    }

    /// Tells the ops that call this one whether their `scalar` can fail.
    pub fn checks_indices(&self) -> TokenStream {
        let visibility = &self.op.visibility;
        let can_fail = self.can_fail();
        let callees = self.callees_check();
        quote! {
            #[doc(hidden)]
            #[allow(unused, clippy::all, clippy::pedantic, clippy::restriction)]
            #visibility const __CHECKS_INDICES: bool = #can_fail #(|| #callees)*;
        }
    }

    /// What `scalar` and other ops' bodies call.
    pub fn evaluate(&self) -> TokenStream {
        let Writer { krate, head, .. } = self;
        let Forms { parameters, .. } = &self.generics;
        let support = quote!(::#krate::__private);
        let inputs = self.written_parameters().map(|parameter| {
            let binding = &parameter.binding;
            let reference = parameter.role.writes().then(|| quote!(&mut));
            let ty = parameter.held(&support);
            quote!(#binding: #reference #ty)
        });
        let returned = one_or_tuple(self.op.results.iter().map(|result| result.held(&support)));
        let (block, unused) = match &self.op.body {
            Body::Rust { block, .. } => (block.clone(), None),
            // Only unsafe ops can call this, and they have no `scalar` to start from.
            Body::Cuda(_) => (quote!({ ::core::unreachable!() }), Some(quote!(#[allow(unused_variables)]))),
        };
        quote! {
            #[doc(hidden)]
            #[allow(unused_parens, unused_braces, unsafe_op_in_unsafe_fn, clippy::all, clippy::pedantic, clippy::nursery)]
            #unused
            #head __evaluate<#parameters>(#(#inputs),*) -> #returned #block
        }
    }
}
