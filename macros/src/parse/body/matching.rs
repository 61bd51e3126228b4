//! `match`. The tree gets a chain of `if`s. rustc gets a real `match` on plain numbers, and so proves
//! that it is exhaustive, which lets the chain take its last arm untested.

use kernsmith_codegen::ir::Intrinsic;
use kernsmith_codegen::op::tree::{LocalId, Node, NodeId, Pattern};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{ExprMatch, Ident, Index, Pat, PatIdent, RangeLimits};

use super::{Both, Translator, refuse_cfg};
use crate::parse::refuse;

/// A part of the value that is matched.
#[derive(Clone)]
struct Subject {
    local: LocalId,
    fields: Vec<usize>,
}

/// The `let`s that give an arm its variables.
#[derive(Default)]
struct Bindings {
    nodes: Vec<NodeId>,
    rust: TokenStream,
}

/// A pattern's test, unless it always matches, and the pattern without its bindings.
type Test = (Option<NodeId>, TokenStream);

fn subject_name() -> Ident {
    Ident::new("subject", Span::mixed_site())
}

impl Translator<'_> {
    pub(super) fn matching(&mut self, matching: &ExprMatch) -> syn::Result<Both> {
        let value = self.expression(&matching.expr)?;
        let subject = Subject { local: self.hidden_local("subject"), fields: vec![] };
        let keep = self.function.push(Node::Let(Pattern::Local(subject.local), Some(value.node)));

        let mut arms = vec![];
        let mut rust = vec![];
        for arm in &matching.arms {
            refuse_cfg(arm)?;
            let visible = self.scope.len();
            let mut bindings = Bindings::default();
            let (pattern, guard) = if let Pat::Guard(guarded) = &arm.pat {
                (&*guarded.pat, Some(&guarded.guard))
            } else {
                (&arm.pat, None)
            };
            let (test, pattern) = self.test(pattern, &subject, &mut bindings)?;
            let guard = guard.map(|guard| self.condition(guard)).transpose()?;
            let body = self.expression(&arm.body)?;
            self.scope.truncate(visible);

            let condition = self.all(test.into_iter().chain(guard.as_ref().map(|guard| guard.node)));
            let lets = &bindings.rust;
            let guard = guard.map(|guard| guard.rust).into_iter();
            let result = body.rust;
            // rustc suggests a missing arm after the last one's end.
            let end = arm.body.to_token_stream().into_iter().last().map_or(arm.span(), |token| token.span());
            // A variable may be used by only one of the guard and the body.
            rust.push(quote_spanned!(end=> #[allow(unused_variables, unused_mut)] #pattern #(if { #lets #guard })* => { #lets #result }));
            arms.push((bindings.nodes, condition, body.node));
        }
        let chain = arms.into_iter().rev().fold(None, |otherwise, (statements, condition, then)| {
            let tail = match (condition, otherwise) {
                (Some(condition), Some(_)) => self.function.push(Node::If { condition, then, otherwise }),
                _ => then,
            };
            Some(self.function.push(Node::Block { statements, tail: Some(tail) }))
        });

        let span = matching.expr.span();
        let name = subject_name();
        let value = value.rust;
        let support = self.support(span);
        let rust = quote_spanned!(span=> match #value { #name => match #support::Plain::plain(#name) { #(#rust)* } });
        Ok(self.both(Node::Block { statements: vec![keep], tail: chain }, rust))
    }

    fn test(&mut self, pattern: &Pat, subject: &Subject, bindings: &mut Bindings) -> syn::Result<Test> {
        let written = pattern.to_token_stream();
        match pattern {
            Pat::Wild(_) => Ok((None, written)),
            Pat::Paren(paren) => {
                self.test(&paren.pat, subject, bindings).map(|(test, inner)| (test, quote!((#inner))))
            }
            Pat::Ident(binding @ PatIdent { by_ref: None, ident, .. })
                if !ident.to_string().starts_with(char::is_uppercase) || self.variable(ident).is_some() =>
            {
                self.bind(binding, subject, bindings);
                binding.subpat.as_ref().map_or(Ok((None, quote_spanned!(ident.span()=> _))), |(_, inner)| {
                    self.test(inner, subject, bindings)
                })
            }
            Pat::Lit(_) | Pat::Path(_) | Pat::Ident(PatIdent { by_ref: None, subpat: None, .. }) => {
                Ok((Some(self.compare(Intrinsic::Eq, subject, &syn::parse2(written.clone())?)?), written))
            }
            Pat::Range(range) => {
                let below = if matches!(range.limits, RangeLimits::Closed(_)) {
                    Intrinsic::Le
                } else {
                    Intrinsic::Lt
                };
                let bounds = range
                    .start
                    .iter()
                    .map(|start| (Intrinsic::Ge, start))
                    .chain(range.end.iter().map(|end| (below, end)));
                let tests = bounds
                    .map(|(comparison, bound)| self.compare(comparison, subject, bound))
                    .collect::<syn::Result<Vec<_>>>()?;
                Ok((self.all(tests), written))
            }
            Pat::Tuple(tuple) => {
                let field = |(position, field)| {
                    self.test(
                        field,
                        &Subject { fields: [&subject.fields[..], &[position]].concat(), ..*subject },
                        bindings,
                    )
                };
                let (tests, fields): (Vec<_>, Vec<_>) =
                    tuple.elems.iter().enumerate().map(field).collect::<syn::Result<_>>()?;
                Ok((self.all(tests.into_iter().flatten()), quote_spanned!(tuple.span()=> (#(#fields,)*))))
            }
            Pat::Or(alternatives) => {
                let mut own = Bindings::default();
                let cases = alternatives.cases.iter().map(|case| self.test(case, subject, &mut own));
                let (tests, cases): (Vec<_>, Vec<_>) = cases.collect::<syn::Result<_>>()?;
                if !own.nodes.is_empty() {
                    return refuse(
                        pattern,
                        "bind outside the alternatives, as in `n @ (1 | 2)`, or write an arm for each",
                    );
                }
                let tests = tests.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default();
                Ok((
                    tests.into_iter().reduce(|left, right| self.short_circuit(left, right, true)),
                    quote!(#(#cases)|*),
                ))
            }
            _ => refuse(pattern, "match on literals, constants, ranges, names, `_`, and tuples of those"),
        }
    }

    fn bind(&mut self, binding: &PatIdent, subject: &Subject, bindings: &mut Bindings) {
        let value = self.read(subject);
        let local = self.declare(&binding.ident);
        bindings.nodes.push(self.function.push(Node::Let(Pattern::Local(local), Some(value))));
        let PatIdent { mutability, ident, .. } = binding;
        let name = subject_name();
        let fields = subject.fields.iter().map(|&field| Index::from(field));
        bindings.rust.extend(quote!(let #mutability #ident = #name #(.#fields)*;));
    }

    fn read(&mut self, subject: &Subject) -> NodeId {
        let whole = self.function.push(Node::Local(subject.local));
        subject.fields.iter().fold(whole, |tuple, &field| self.function.push(Node::Field(tuple, field)))
    }

    fn compare(
        &mut self,
        comparison: Intrinsic,
        subject: &Subject,
        bound: &syn::Expr,
    ) -> syn::Result<NodeId> {
        let operands = [self.read(subject), self.expression(bound)?.node];
        Ok(self.intrinsic(comparison, &operands))
    }

    fn all(&mut self, tests: impl IntoIterator<Item = NodeId>) -> Option<NodeId> {
        tests.into_iter().reduce(|left, right| self.short_circuit(left, right, false))
    }
}
