//! Writes the forms of an op.

use kernsmith_codegen::op::signature::{Role, Type};
use proc_macro2::TokenStream;
use quote::quote;
use syn::Ident;
use syn::ext::IdentExt;

use super::generics::Forms;
use super::{declare, own_variable};
use crate::parse::{Body, Op, Parameter, Scalar, Shaped};

pub fn op(op: &Op, krate: &Ident) -> syn::Result<TokenStream> {
    let visibility = &op.visibility;
    let unsafety = op.is_unsafe.then(|| quote!(unsafe));
    let writer = Writer {
        op,
        krate,
        generics: Forms::of(&op.generics, krate),
        head: quote!(#visibility #unsafety fn),
    };
    let members = [
        writer.writing(),
        writer.assign(),
        writer.plan(),
        writer.lazy(),
        writer.many(),
        writer.dynamic(),
        writer.backward(),
        writer.scalar(),
    ];
    let members = members
        .into_iter()
        .chain([writer.checks_indices(), writer.evaluate(), writer.definition()?])
        .collect();
    Ok(declare(&op.attributes, visibility, &op.name, writer.allocating(), members))
}

pub(super) struct Writer<'a> {
    pub op: &'a Op,
    pub krate: &'a Ident,
    pub generics: Forms,
    /// `pub unsafe fn`
    pub head: TokenStream,
}

/// A parameter of a launcher.
pub(super) struct Operand {
    pub name: Ident,
    pub ty: TokenStream,
    /// An expression for each of the op's arguments that it gives.
    pub values: Vec<TokenStream>,
}

impl Operand {
    fn converted(name: Ident, ty: TokenStream) -> Operand {
        Operand { values: vec![quote!(::core::convert::Into::into(#name))], name, ty }
    }
}

/// A single item as itself, and any other number as a tuple.
pub(super) fn one_or_tuple(items: impl IntoIterator<Item = TokenStream>) -> TokenStream {
    match &items.into_iter().collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        several => quote!((#(#several),*)),
    }
}

/// Names for this many variables.
pub(super) fn numbered(name: &str, count: usize) -> Vec<Ident> {
    match count {
        1 => vec![own_variable(name)],
        _ => (0..count).map(|position| own_variable(&format!("{name}{position}"))).collect(),
    }
}

impl Writer<'_> {
    /// The parameters as the author wrote them, where a struct is one.
    pub fn written_parameters(&self) -> impl Iterator<Item = &Parameter> {
        let parameters = self.op.parameters.chunk_by(|a, b| a.binding.ident == b.binding.ident);
        parameters.map(|fields| &fields[0])
    }

    /// What a launch takes. `outputs` are the types of the operands that will follow.
    fn operands(&self, outputs: &[Shaped]) -> Vec<Operand> {
        self.operands_for(outputs, true)
    }

    /// The same. Unless the launch `updates` them, `&mut` parameters are inputs.
    pub fn operands_for(&self, outputs: &[Shaped], updates: bool) -> Vec<Operand> {
        let krate = self.krate;
        let launched: Vec<&Parameter> =
            self.written_parameters().filter(|parameter| parameter.role != Role::Index).collect();
        let types =
            launched.iter().map(|parameter| &parameter.shaped).chain(outputs).map(|shaped| shaped.scalar.ty);
        let operand = |(position, parameter): (usize, &&Parameter)| {
            let name = parameter.binding.ident.clone();
            let Scalar { ty, rust } = &parameter.shaped.scalar;
            let is_alone =
                matches!(ty, Type::Generic(_)) && types.clone().filter(|other| other == ty).count() == 1;
            if parameter.field.is_some() {
                return Operand { values: self.fields_of(&name), name, ty: rust.clone() };
            }
            if updates && parameter.role.writes() {
                return self.output(name, rust);
            }
            if is_alone || parameter.table_rank().is_some() {
                return Operand::converted(name, quote!(impl ::#krate::Input<'a, #rust>));
            }
            let is_first =
                matches!(ty, Type::Generic(_)) && !types.clone().take(position).any(|earlier| earlier == *ty);
            let plain = if is_first { quote!(f64) } else { quote!(f32) };
            let values = vec![quote!(::#krate::InputOr::into_arg(#name))];
            Operand { name, ty: quote!(impl ::#krate::InputOr<'a, #rust, #plain>), values }
        };
        launched.iter().enumerate().map(operand).collect()
    }

    fn output(&self, name: Ident, element: &TokenStream) -> Operand {
        let krate = self.krate;
        Operand::converted(name, quote!(impl ::#krate::Output<'a, #element>))
    }

    pub fn result_names(&self) -> Vec<Ident> {
        numbered("out", self.op.results.len())
    }

    /// A function over `operands`. `body` gets expressions for the op and for the array of arguments.
    pub fn launcher(
        &self,
        name: TokenStream,
        operands: Vec<Operand>,
        returned: TokenStream,
        body: impl FnOnce(TokenStream, TokenStream) -> TokenStream,
    ) -> TokenStream {
        let (Writer { krate, head, .. }, Forms { parameters, dtypes, const_values, .. }) =
            (self, &self.generics);
        let op = &self.op.name;
        let op = quote!(::#krate::__private::op(#op::__definition(), #dtypes, #const_values));
        let values = operands.iter().flat_map(|operand| &operand.values);
        let body = body(op, quote!([#(::core::convert::identity::<::#krate::Arg<'a>>(#values)),*]));
        let inputs = operands.iter().map(|Operand { name, ty, .. }| quote!(#name: #ty));
        quote!(#head #name<'a, #parameters>(#(#inputs),*) -> #returned { #body })
    }

    /// The fields that the op reads of a struct, as arguments.
    pub fn fields_of(&self, name: &Ident) -> Vec<TokenStream> {
        let krate = self.krate;
        let named = self.op.parameters.iter().filter(|parameter| parameter.binding.ident == *name);
        let fields = named.filter_map(|parameter| parameter.field.as_ref());
        fields
            .map(|field| quote!(::#krate::Arg::from(::#krate::__private::Constant::element(#name.#field))))
            .collect()
    }

    pub fn is_rowwise(&self) -> bool {
        !self.op.function.signature.rows.is_empty()
    }

    /// The type of some results, and statements that give them from a `Result<Vec<Tensor>>`.
    pub fn typed_results<'s>(
        &self,
        types: impl IntoIterator<Item = &'s Shaped>,
        untyped: TokenStream,
    ) -> (TokenStream, TokenStream) {
        let krate = self.krate;
        let types: Vec<&TokenStream> = types.into_iter().map(|result| &result.scalar.rust).collect();
        let results = numbered("out", types.len());
        let tensors = one_or_tuple(types.iter().map(|ty| quote!(::#krate::Tensor<#ty>)));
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
        let (tensors, statements) = self.typed_results(&self.op.results, quote!(#called));
        self.launcher(
            quote!(#name),
            self.operands(&[]),
            quote!(::#krate::Result<#tensors>),
            |op, arguments| {
                quote! {
                    let #called = #op.call(&mut #arguments);
                    #statements
                }
            },
        )
    }

    fn writing(&self) -> TokenStream {
        let krate = self.krate;
        let results = self.result_names().into_iter().zip(&self.op.results);
        let mut operands = self.operands(&self.op.results);
        operands.extend(results.map(|(name, result)| self.output(name, &result.scalar.rust)));
        let function = self.launcher(
            quote!(into),
            operands,
            quote!(::#krate::Result<()>),
            |op, arguments| quote!(#op.run(&mut #arguments)),
        );
        quote!(#[doc = "Writes the results to the last arguments, and allocates nothing."] #function)
    }

    fn assign(&self) -> TokenStream {
        let (krate, mut operands) = (self.krate, self.operands(&[]));
        let first = self.op.parameters.iter().find(|parameter| parameter.role != Role::Index);
        let (Some(first), [result]) = (first.filter(|first| first.role == Role::Read), &self.op.results[..])
        else {
            return TokenStream::new();
        };
        if first.shaped.row.is_some() != result.row.is_some()
            || first.field.is_some()
            || first.table_rank().is_some()
        {
            return TokenStream::new();
        }
        let own = &first.shaped.scalar.rust;
        let result = (result.scalar.ty != first.shaped.scalar.ty).then_some(&result.scalar.rust).into_iter();
        let target = quote!(impl ::#krate::Output<'a, #own> #(+ ::#krate::Output<'a, #result>)*);
        operands[0] = Operand::converted(first.binding.ident.clone(), target);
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
            self.operands(&[]),
            returned,
            |op, arguments| quote!(#op.plan(&#arguments)),
        );
        quote!(#[doc = "Checks the operands and chooses the kernel, but neither compiles nor launches it."] #function)
    }

    fn lazy_rows(&self) -> TokenStream {
        let krate = self.krate;
        let called = own_variable("called");
        let (tensors, statements) = self.typed_results(&self.op.results, quote!(#called));
        let returned = quote!(::#krate::rows::Lazy<'a, #tensors>);
        let function = self.launcher(quote!(lazy), self.operands(&[]), returned, |op, arguments| {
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
            self.operands(&[]),
            returned,
            |op, arguments| quote!(::#krate::__private::lazy(#op, #arguments)),
        );
        quote!(#[doc = "The results as the input of a reduction or of `quantize`, which computes them as it goes."] #function)
    }

    /// A row op has no such form.
    fn many(&self) -> TokenStream {
        if self.is_rowwise() {
            return TokenStream::new();
        }
        let Writer { krate, head, .. } = self;
        let Forms { parameters, dtypes, const_values, .. } = &self.generics;
        let mut inputs = vec![];
        let mut lists = vec![];
        for parameter in self.written_parameters().filter(|parameter| parameter.role != Role::Index) {
            let name = &parameter.binding.ident;
            let ty = &parameter.shaped.scalar.rust;
            if parameter.field.is_some() {
                inputs.push(quote!(#name: #ty));
                lists.extend(
                    self.fields_of(name).iter().map(|field| quote!(::#krate::many::List::Shared(#field))),
                );
                continue;
            }
            let bound = if parameter.role.writes() { quote!(Outputs) } else { quote!(Inputs) };
            inputs.push(quote!(#name: impl ::#krate::many::#bound<'a, #ty>));
            lists.push(quote!(::#krate::many::#bound::into_list(#name)));
        }
        let results = one_or_tuple(self.op.results.iter().map(|result| result.scalar.rust.clone()));
        quote! {
            /// The op on each tensor of some lists, in one launch, or as the input of a reduction over them all.
            #head many<'a, #parameters>(#(#inputs),*) -> ::#krate::many::Many<'a, #results> {
                ::#krate::__private::many(::#krate::__private::op(Self::__definition(), #dtypes, #const_values), [#(#lists),*])
            }
        }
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
        let [callees, constants, arrays]: [&[TokenStream]; 3] = match &self.op.body {
            Body::Rust { callees, constants, arrays, .. } => [callees, constants, arrays],
            Body::Cuda(_) => [&[]; 3],
        };
        let support = quote!(::#krate::__private);
        let fields = self.op.parameters.iter().enumerate().filter_map(|(position, parameter)| {
            let field = parameter.field.as_ref()?;
            let owner = &parameter.shaped.scalar.rust;
            Some(quote!((#position, #support::field_dtype(|owner: &#owner| owner.#field))))
        });
        let backward = match &self.op.backward {
            Some(path) => quote!(::core::option::Option::Some(#path::__definition)),
            None => quote!(::core::option::Option::None),
        };
        let mut definition = quote! {
            #support::Definition::declared(#support::Declaration {
                name: #name,
                module: ::core::module_path!(),
                function: #function,
                callees: &[#(#callees),*],
                constants: ::std::vec![#(#support::Value::constant(#constants)),*],
                arrays: ::std::vec![#(#arrays),*],
                fields: ::std::vec![#(#fields),*],
                backward: #backward,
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
