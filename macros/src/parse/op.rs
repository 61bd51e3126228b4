//! Reads an `#[op]` function.

use kernsmith_codegen::layout::MAX_OPERANDS;
use kernsmith_codegen::op::signature::{self, Role, Signature, SlotSet};
use kernsmith_codegen::op::tree::Function;
use kernsmith_codegen::rows::MAX_ROW_SLOTS;
use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::{Attribute, Expr, Ident, ItemFn, LitStr, ReturnType, Safety, Stmt, Visibility};

use super::options::Options;
use super::{Generics, Parameter, Shaped, body, refuse};

pub struct Op {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub is_unsafe: bool,
    pub name: Ident,
    pub generics: Generics,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Shaped>,
    /// The signature, and the body's tree if it has one.
    pub function: Function,
    pub body: Body,
    /// The op that its author gives as its derivative.
    pub backward: Option<syn::Path>,
}

pub enum Body {
    Rust {
        /// The same body over `Value`s, for rustc to check and for plain numbers to run through.
        block: TokenStream,
        /// Expressions for the definition of each op that it calls, and for each constant that it names.
        callees: Vec<TokenStream>,
        constants: Vec<TokenStream>,
        arrays: Vec<TokenStream>,
        /// Whether it indexes an array by what may be a bad index.
        checks_indices: bool,
        /// A constant for each op that it calls, which says the same of that op.
        callees_check: Vec<TokenStream>,
    },
    Cuda(LitStr),
}

pub fn op(arguments: TokenStream, item: TokenStream, krate: &Ident) -> syn::Result<Op> {
    let options = Options::parse(arguments)?;
    let ItemFn { attrs: attributes, vis: visibility, sig, block, .. } = syn::parse2(item)?;
    if sig.constness.is_some() || sig.asyncness.is_some() || sig.abi.is_some() || sig.variadic.is_some() {
        return refuse(&sig, "an op is a plain `fn`, or an `unsafe fn` if it runs C++ text");
    }
    let generics = Generics::parse(&sig.generics)?;
    let mut parameters = vec![];
    for input in &sig.inputs {
        parameters.extend(Parameter::parse(input, &generics, &block)?);
    }
    let results = match &sig.output {
        ReturnType::Default => vec![],
        ReturnType::Type(_, written) => match &**written {
            syn::Type::Tuple(tuple) if tuple.elems.len() != 1 => {
                tuple.elems.iter().map(|ty| generics.shaped(ty)).collect::<syn::Result<_>>()?
            }
            single => vec![generics.shaped(single)?],
        },
    };
    if results.is_empty() && parameters.iter().all(|parameter| parameter.role != Role::Update) {
        return refuse(&sig.ident, "this op writes nothing; return a value or take a `&mut` parameter");
    }
    let is_rowwise = parameters.iter().any(|parameter| parameter.shaped.row.is_some());
    if !is_rowwise && let Some(row) = results.iter().find_map(|result| result.row.as_ref()) {
        return refuse(row, "a row gets its length from a parameter; take a `Row<T>`, or return a number");
    }
    let limit = if is_rowwise { MAX_ROW_SLOTS } else { MAX_OPERANDS };
    if parameters.len() + results.len() > limit {
        return refuse(
            &sig.inputs,
            format!("an op has at most {limit} parameters and results; split it in two"),
        );
    }

    let mut signature = signature(&generics, &parameters, &results);
    signature.gradients = options.gradients(&signature, &parameters)?;
    let locals = signature.parameters.iter().map(|parameter| parameter.name.clone()).collect();
    let function = Function { signature, locals, nodes: vec![] };
    let is_unsafe = matches!(sig.safety, Safety::Unsafe(_));
    let (function, body) = match cuda_text(&block.stmts)? {
        Some(text) if is_rowwise => {
            return refuse(
                text,
                "C++ text works on one element; put it in an op of its own, and call that here",
            );
        }
        Some(_) if !is_unsafe => {
            return refuse(sig.fn_token, "C++ text cannot be checked; write `unsafe fn`");
        }
        Some(text) => (function, Body::Cuda(text)),
        None => body::translate(
            &block,
            &function,
            &body::Context {
                krate,
                name: &sig.ident,
                generics: &generics,
                parameters: &parameters,
                results: &results,
                is_unsafe,
                is_rowwise,
            },
        )?,
    };
    Ok(Op {
        attributes,
        visibility,
        is_unsafe,
        name: sig.ident,
        generics,
        parameters,
        results,
        function,
        body,
        backward: options.backward,
    })
}

fn signature(generics: &Generics, parameters: &[Parameter], results: &[Shaped]) -> Signature {
    let name = |ident: &Ident| ident.unraw().to_string();
    let parameter = |parameter: &Parameter| signature::Parameter {
        name: parameter.name(),
        ty: parameter.shaped.scalar.ty,
        role: parameter.role,
        form: parameter.form,
    };
    let slots = parameters.iter().map(|parameter| &parameter.shaped).chain(results);
    Signature {
        generics: generics
            .types
            .iter()
            .map(|(parameter, dtypes)| (name(&parameter.ident), *dtypes))
            .collect(),
        const_generics: generics
            .consts
            .iter()
            .map(|(parameter, dtype)| (name(&parameter.ident), *dtype))
            .collect(),
        parameters: parameters.iter().map(parameter).collect(),
        results: results.iter().map(|result| result.scalar.ty).collect(),
        rows: slots.map(|shaped| shaped.row.is_some()).collect(),
        gradients: SlotSet::default(),
    }
}

/// The text, if the whole body is `cuda!("...")`.
fn cuda_text(statements: &[Stmt]) -> syn::Result<Option<LitStr>> {
    let invocation = match statements {
        [Stmt::Macro(statement)] => &statement.mac,
        [Stmt::Expr(Expr::Macro(expression), _)] => &expression.mac,
        _ => return Ok(None),
    };
    invocation.path.is_ident("cuda").then(|| invocation.parse_body()).transpose()
}
