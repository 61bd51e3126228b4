//! Writes an op's typed `backward`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use super::op::{Operand, Writer, numbered};
use super::own_variable;
use crate::parse::Shaped;

impl Writer<'_> {
    /// An op that takes or gives no float has none.
    pub fn backward(&self) -> TokenStream {
        let krate = self.krate;
        let signature = &self.op.function.signature;
        let wanted: Vec<usize> = signature.gradients.iter().collect();
        if wanted.is_empty() {
            return TokenStream::new();
        }
        let slots: Vec<&Shaped> =
            self.op.parameters.iter().map(|own| &own.shaped).chain(&self.op.results).collect();
        let seeded = signature.outputs().filter(|&(_, ty)| signature.may_be_inexact(ty));
        let seeded: Vec<&TokenStream> = seeded.map(|(slot, _)| &slots[slot].scalar.rust).collect();

        let mut operands = self.operands_for(&self.op.results, false);
        operands.extend(numbered("d_out", seeded.len()).into_iter().zip(seeded).map(|(name, ty)| Operand {
            values: vec![quote!(::#krate::InputOr::into_arg(#name))],
            name,
            ty: quote!(impl ::#krate::InputOr<'a, #ty, f32>),
        }));
        let called = own_variable("called");
        let (tensors, statements) =
            self.typed_results(wanted.iter().map(|&slot| slots[slot]), quote!(#called));
        // A safe op must not reach C++ through its derivative, and naming that here makes rustc check it.
        let consts = self.op.generics.consts.iter().map(|(parameter, _)| &parameter.ident);
        let own = self.op.backward.as_ref().filter(|_| !self.op.is_unsafe);
        let check = own.map(|path| quote_spanned!(path.span()=> let _ = || #path::op::<#(#consts),*>();));

        let function =
            self.launcher(quote!(backward), operands, quote!(::#krate::Result<#tensors>), |op, arguments| {
                quote! {
                    #check
                    let #called = ::#krate::__private::backward(#op, &[#(#wanted),*])?.call(&mut #arguments);
                    #statements
                }
            });
        let names: Vec<String> =
            wanted.iter().map(|&slot| format!("`{}`", signature.parameters[slot].name)).collect();
        let doc = format!(
            "From the arguments and then the results' gradients, gives the gradient of {}.",
            names.join(", ")
        );
        quote!(#[doc = #doc] #function)
    }
}
