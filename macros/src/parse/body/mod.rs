//! Translates an op's body two ways at once, so that they cannot drift apart: into codegen's tree, and into
//! Rust over `Value`s. The Rust keeps the author's spans, so rustc's errors land on the author's tokens.

mod call;
mod expression;
mod literal;
mod matching;
mod results;
mod rows;
mod statement;
mod table;

use std::cell::RefCell;
use std::collections::HashMap;

use kernsmith_codegen::ir::Intrinsic;
use kernsmith_codegen::op::infer::{Environment, Types};
use kernsmith_codegen::op::signature::Role;
use kernsmith_codegen::op::tree::{Function, LocalId, Node, NodeId};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Ident};

use super::{Body, Generics, Parameter, Shaped, refuse};

pub struct Context<'a> {
    pub krate: &'a Ident,
    pub name: &'a Ident,
    pub generics: &'a Generics,
    pub parameters: &'a [Parameter],
    pub results: &'a [Shaped],
    pub is_unsafe: bool,
    pub is_rowwise: bool,
}

/// `function` has the signature and the parameters' names.
pub fn translate(
    block: &syn::Block,
    function: &Function,
    context: &Context,
) -> syn::Result<(Function, Body)> {
    let pass = |types| {
        let names = context.parameters.iter().map(|parameter| parameter.binding.ident.clone());
        let mut scope: Vec<(Ident, LocalId)> = names.zip(0..).collect();
        // A struct's name stands for its first field.
        scope.dedup_by(|(later, _), (earlier, _)| later == earlier);
        let mut translator = Translator {
            context,
            function: function.clone(),
            types,
            scope,
            items: vec![],
            callees: vec![],
            constants: vec![],
            arrays: vec![],
            checks_indices: false,
            callees_check: vec![],
            hygiene_checks: RefCell::default(),
            results: HashMap::new(),
        };
        translator.note_results_of(block);
        let extent = translator.keep_extent();
        let block = translator.block(block)?.rust;
        let Translator { function, callees, constants, arrays, checks_indices, callees_check, .. } =
            translator;
        let mut checks = translator.hygiene_checks.into_inner();
        checks.extend(extent);
        let block = if checks.is_empty() { block } else { quote!({ #checks #block }) };
        let body = Body::Rust { block, callees, constants, arrays, checks_indices, callees_check };
        Ok::<_, syn::Error>((function, body))
    };
    // rustc lets a bare literal fall back to i32 or f64, but not a `Value`. The first pass finds which must.
    let (untyped, _) = pass(None)?;
    pass(Some(Types::infer(&untyped, &Environment::default())))
}

/// Refuses a `#[cfg]` on part of a body. A macro cannot evaluate it, and that part would always run.
fn refuse_cfg(part: &impl ToTokens) -> syn::Result<()> {
    let leading =
        |input: ParseStream| Ok((input.call(Attribute::parse_outer)?, input.parse::<TokenStream>()?));
    let (attributes, _) = leading.parse2(part.to_token_stream())?;
    let is_cfg =
        |attribute: &&Attribute| ["cfg", "cfg_attr"].iter().any(|name| attribute.path().is_ident(name));
    attributes.iter().find(is_cfg).map_or(Ok(()), |attribute| {
        refuse(attribute, "`#[cfg]` has no effect inside an op; write `if const { cfg!(...) }`")
    })
}

/// One expression, both ways.
struct Both {
    node: NodeId,
    rust: TokenStream,
}

struct Translator<'a> {
    context: &'a Context<'a>,
    function: Function,
    /// What the first pass has learnt.
    types: Option<Types>,
    /// The visible variables, innermost last.
    scope: Vec<(Ident, LocalId)>,
    /// The `const` and `use` items of each enclosing block.
    items: Vec<TokenStream>,
    callees: Vec<TokenStream>,
    constants: Vec<TokenStream>,
    arrays: Vec<TokenStream>,
    checks_indices: bool,
    callees_check: Vec<TokenStream>,
    /// Statements that compile only if rustc takes each name for the variable that the tree does.
    hygiene_checks: RefCell<TokenStream>,
    /// The expressions that a row op returns, each with the position of its result.
    results: HashMap<*const syn::Expr, usize>,
}

impl Translator<'_> {
    fn both(&mut self, node: Node, rust: TokenStream) -> Both {
        Both { node: self.function.push(node), rust }
    }

    /// The path of the support module, for errors at `span`.
    fn support(&self, span: Span) -> TokenStream {
        let mut krate = self.context.krate.clone();
        krate.set_span(span);
        quote_spanned!(span=> ::#krate::__private)
    }

    fn declare(&mut self, name: &Ident) -> LocalId {
        let local = self.hidden_local(&name.unraw().to_string());
        self.scope.push((name.clone(), local));
        local
    }

    /// A variable that the body cannot name.
    fn hidden_local(&mut self, name: &str) -> LocalId {
        self.function.locals.push(name.to_owned());
        self.function.locals.len() - 1
    }

    fn local(&self, expression: &syn::Expr) -> Option<LocalId> {
        match expression {
            syn::Expr::Path(path) => {
                let name = path.path.get_ident()?;
                self.check_hygiene(name);
                self.variable(name)
            }
            syn::Expr::Group(group) => self.local(&group.expr),
            _ => None,
        }
    }

    /// To rustc, a `macro_rules!` macro's variable does not hide its caller's. Only spelling can be compared here.
    fn check_hygiene(&self, name: &Ident) {
        let mut alike = self.scope.iter().rev().filter(|(known, _)| known.unraw() == name.unraw());
        if let (Some((innermost, _)), Some(_)) = (alike.next(), alike.next()) {
            // Each keeps its span, and so its hygiene. The spelling is for rustc's message.
            let spelling = format!("{}_is_hidden_by_a_macros_variable_of_that_name", name.unraw());
            let [declared, used] = [innermost, name].map(|ident| Ident::new(&spelling, ident.span()));
            self.hygiene_checks
                .borrow_mut()
                .extend(quote!({ #[allow(non_snake_case)] let #declared = (); #used };));
        }
    }

    fn variable(&self, name: &Ident) -> Option<LocalId> {
        self.scope.iter().rfind(|(known, _)| known.unraw() == name.unraw()).map(|(_, local)| *local)
    }

    /// The parameter that an expression names, if it is of the kind that is wanted.
    fn parameter(&self, expression: &syn::Expr, is_wanted: fn(&Parameter) -> bool) -> Option<LocalId> {
        self.local(expression).filter(|&local| self.context.parameters.get(local).is_some_and(is_wanted))
    }

    /// The `&mut` parameter that an expression names.
    fn reference(&self, expression: &syn::Expr) -> Option<LocalId> {
        self.parameter(expression, |parameter| parameter.role == Role::Update)
    }

    /// An expression that means outside the body what it means here.
    fn hoisted(&self, expression: TokenStream) -> TokenStream {
        self.items.iter().rev().fold(expression, |inner, items| quote!({ #items #inner }))
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[NodeId]) -> NodeId {
        self.function.push(Node::Intrinsic(intrinsic, arguments.to_vec()))
    }

    /// `left && right`, or `left || right` if the value that decides is true.
    fn short_circuit(&mut self, left: NodeId, right: NodeId, decides: bool) -> NodeId {
        let decided = self.boolean(decides);
        let (then, otherwise) = if decides { (decided, right) } else { (right, decided) };
        self.function.push(Node::If { condition: left, then, otherwise: Some(otherwise) })
    }
}
