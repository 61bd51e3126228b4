//! Writes the forms of an op.

use kernsmith_codegen::op::signature::Role;
use proc_macro2::TokenStream;
use quote::quote;
use syn::Ident;
use syn::ext::IdentExt;

use super::generics::Forms;
use super::{declare, own_variable};
use crate::parse::{Body, Op};

pub fn op(op: &Op, krate: &Ident) -> syn::Result<TokenStream> {
    let visibility = &op.visibility;
    let unsafety = op.is_unsafe.then(|| quote!(unsafe));
    let writer = Writer {
        op,
        krate,
        generics: Forms::of(&op.generics, krate),
        head: quote!(#visibility #unsafety fn),
    };
    let members =
        [writer.writing(), writer.assign(), writer.plan(), writer.lazy(), writer.dynamic(), writer.scalar()];
    let members = members.into_iter().chain([writer.evaluate(), writer.definition()?]).collect();
    Ok(declare(&op.attributes, visibility, &op.name, writer.allocating(), members))
}

pub(super) struct Writer<'a> {
    pub op: &'a Op,
    pub krate: &'a Ident,
    pub generics: Forms,
    /// `pub unsafe fn`
    pub head: TokenStream,
}

/// A single item as itself, and any other number as a tuple.
pub(super) fn one_or_tuple(items: impl IntoIterator<Item = TokenStream>) -> TokenStream {
    match &items.into_iter().collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        several => quote!((#(#several),*)),
    }
}

impl Writer<'_> {
    /// The name and type of each argument that a launch takes.
    fn operands(&self) -> Vec<(Ident, TokenStream)> {
        let krate = self.krate;
        let launched = self.op.parameters.iter().filter(|parameter| parameter.role != Role::Index);
        let operand = launched.map(|parameter| {
            let (role, ty) = (
                if parameter.role.writes() { quote!(Output) } else { quote!(Input) },
                &parameter.shaped.scalar.rust,
            );
            (parameter.binding.ident.clone(), quote!(impl ::#krate::#role<'a, #ty>))
        });
        operand.collect()
    }

    pub fn result_names(&self) -> Vec<Ident> {
        match self.op.results.len() {
            1 => vec![own_variable("out")],
            count => (0..count).map(|position| own_variable(&format!("out{position}"))).collect(),
        }
    }

    /// A function over `operands`. `body` gets expressions for the op and for the array of arguments.
    fn launcher(
        &self,
        name: TokenStream,
        operands: Vec<(Ident, TokenStream)>,
        returned: TokenStream,
        body: impl FnOnce(TokenStream, TokenStream) -> TokenStream,
    ) -> TokenStream {
        let (Writer { krate, head, .. }, Forms { parameters, dtypes, const_values, .. }) =
            (self, &self.generics);
        let ((names, types), op): ((Vec<_>, Vec<_>), _) = (operands.into_iter().unzip(), &self.op.name);
        let op = quote!(::#krate::__private::op(#op::__definition(), #dtypes, #const_values));
        let body = body(op, quote!([#(::core::convert::Into::<::#krate::Arg<'a>>::into(#names)),*]));
        quote!(#head #name<'a, #parameters>(#(#names: #types),*) -> #returned { #body })
    }

    pub fn is_rowwise(&self) -> bool {
        !self.op.function.signature.rows.is_empty()
    }

    /// The type of all the results, and statements that give them from a `Result<Vec<Tensor>>`.
    fn typed_results(&self, untyped: TokenStream) -> (TokenStream, TokenStream) {
        let krate = self.krate;
        let results = self.result_names();
        let types = self.op.results.iter().map(|result| &result.scalar.rust);
        let tensors = one_or_tuple(types.map(|ty| quote!(::#krate::Tensor<#ty>)));
        let typed = one_or_tuple(results.iter().map(|result| quote!(#result.typed()?)));
        let statements = quote! {
            let [#(#results),*] = ::#krate::__private::counted(#untyped)?;
            ::core::result::Result::Ok(#typed)
        };
        (tensors, statements)
    }

    fn allocating(&self) -> TokenStream {
        let krate = self.krate;
        let name = &self.op.name;
        let called = own_variable("called");
        let (tensors, statements) = self.typed_results(quote!(#called));
        self.launcher(quote!(#name), self.operands(), quote!(::#krate::Result<#tensors>), |op, arguments| {
            quote! {
                let #called = #op.call(&mut #arguments);
                #statements
            }
        })
    }

    fn writing(&self) -> TokenStream {
        let krate = self.krate;
        let outputs = self
            .op
            .results
            .iter()
            .map(|result| &result.scalar.rust)
            .map(|ty| quote!(impl ::#krate::Output<'a, #ty>));
        let operands =
            self.operands().into_iter().chain(self.result_names().into_iter().zip(outputs)).collect();
        let function = self.launcher(
            quote!(into),
            operands,
            quote!(::#krate::Result<()>),
            |op, arguments| quote!(#op.run(&mut #arguments)),
        );
        quote!(#[doc = "Writes the results to the last arguments, and allocates nothing."] #function)
    }

    fn assign(&self) -> TokenStream {
        let (krate, mut operands) = (self.krate, self.operands());
        let first = self.op.parameters.iter().find(|parameter| parameter.role != Role::Index);
        let (Some(first), [result]) = (first.filter(|first| first.role == Role::Read), &self.op.results[..])
        else {
            return TokenStream::new();
        };
        if first.shaped.row.is_some() != result.row.is_some() {
            return TokenStream::new();
        }
        let own = &first.shaped.scalar.rust;
        let result = (result.scalar.ty != first.shaped.scalar.ty).then_some(&result.scalar.rust).into_iter();
        operands[0].1 = quote!(impl ::#krate::Output<'a, #own> #(+ ::#krate::Output<'a, #result>)*);
        let function = self.launcher(
            quote!(assign),
            operands,
            quote!(::#krate::Result<()>),
            |op, arguments| quote!(#op.assign(&mut #arguments)),
        );
        quote!(#[doc = "Overwrites the first operand with the result."] #function)
    }

    fn plan(&self) -> TokenStream {
        let krate = self.krate;
        let returned = quote!(::#krate::Result<::#krate::Plan>);
        let function = self.launcher(
            quote!(plan),
            self.operands(),
            returned,
            |op, arguments| quote!(#op.plan(&#arguments)),
        );
        quote!(#[doc = "Checks the operands and chooses the kernel, but neither compiles nor launches it."] #function)
    }

    fn lazy_rows(&self) -> TokenStream {
        let krate = self.krate;
        let called = own_variable("called");
        let (tensors, statements) = self.typed_results(quote!(#called));
        let returned = quote!(::#krate::rows::Lazy<'a, #tensors>);
        let function = self.launcher(quote!(lazy), self.operands(), returned, |op, arguments| {
            quote!(::#krate::__private::lazy_rows(#op, #arguments, |#called| { #statements }))
        });
        quote!(#[doc = "The call before it runs: to choose its axes, to give it lengths, or to quantise its result."] #function)
    }

    fn lazy(&self) -> TokenStream {
        if self.is_rowwise() {
            return self.lazy_rows();
        }
        let krate = self.krate;
        if self.op.parameters.iter().any(|parameter| parameter.role.writes()) {
            return TokenStream::new();
        }
        let result = one_or_tuple(self.op.results.iter().map(|result| result.scalar.rust.clone()));
        let returned = quote!(::#krate::reduce::Lazy<'a, #result>);
        let function = self.launcher(
            quote!(lazy),
            self.operands(),
            returned,
            |op, arguments| quote!(::#krate::__private::lazy(#op, #arguments)),
        );
        quote!(#[doc = "The results as the input of a reduction or of `quantize`, which computes them as it goes."] #function)
    }

    fn dynamic(&self) -> TokenStream {
        let (Writer { krate, head, .. }, Forms { const_parameters, const_values, .. }) =
            (self, &self.generics);
        quote! {
            /// The op as a value: for dtypes known only at run time, for expressions, and to fold with.
            #head op<#const_parameters>() -> ::#krate::Op {
                ::#krate::__private::op(Self::__definition(), &[], #const_values)
            }
        }
    }

    fn definition(&self) -> syn::Result<TokenStream> {
        let Writer { krate, .. } = self;
        let visibility = &self.op.visibility;
        let name = self.op.name.unraw().to_string();
        let function = serde_json::to_string(&self.op.function)
            .map_err(|error| syn::Error::new(self.op.name.span(), error))?;
        let (callees, constants) = match &self.op.body {
            Body::Rust { callees, constants, .. } => (&callees[..], &constants[..]),
            Body::Cuda(_) => (&[][..], &[][..]),
        };
        let support = quote!(::#krate::__private);
        let mut definition = quote! {
            #support::Definition::declared(#support::Declaration {
                name: #name,
                module: ::core::module_path!(),
                function: #function,
                callees: &[#(#callees),*],
                constants: ::std::vec![#(#support::Value::constant(#constants)),*],
            })
        };
        if let Body::Cuda(text) = &self.op.body {
            // Every way to launch it is an `unsafe fn`.
            definition = quote!(unsafe { #definition.with_cuda_body(#text) });
        }
        Ok(quote! {
            #[doc(hidden)]
            #[allow(unused, clippy::all, clippy::pedantic, clippy::restriction)]
            #visibility fn __definition() -> &'static #support::Definition {
                static __DEFINITION: ::std::sync::LazyLock<#support::Definition> = ::std::sync::LazyLock::new(|| #definition);
                &__DEFINITION
            }
        })
    }
}
