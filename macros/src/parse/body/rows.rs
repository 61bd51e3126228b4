//! What only a row op has.
//!
//! A macro cannot tell a row from a number, as it does not know what other ops return. So the tree does not say, and
//! the Rust leaves it to rustc: every call goes through `apply`, which maps over whichever arguments are rows.

use kernsmith_codegen::ir::Sweep;
use kernsmith_codegen::op::tree::{LocalId, Node, NodeId};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprIndex, ExprMethodCall, ExprUnary, Ident, UnOp};

use super::call::ungrouped;
use super::{Both, Translator};
use crate::parse::refuse;

/// The methods that are ops of kernsmith's own.
#[rustfmt::skip]
const LIBRARY: &[&str] = &[
    "sum", "prod", "mean", "var", "max", "min", "argmax", "argmin", "any", "all", "logsumexp", "cumsum", "cumprod",
];

pub(super) const ALONG_A_ROW: &str = "a loop in a row op is unrolled, so its ends are literals or constants; along a row \
     write arithmetic, `fold` or `scan`, and put any other loop in an elementwise op";

impl Translator<'_> {
    /// A row is not `Copy` to rustc, and is to an author.
    pub(super) fn read_local(&mut self, local: LocalId, place: &impl ToTokens) -> Both {
        let rust = match self.context.is_rowwise {
            true => quote_spanned!(place.span()=> ::core::clone::Clone::clone(&#place)),
            false => place.to_token_stream(),
        };
        self.both(Node::Local(local), rust)
    }

    /// Rust that calls `function`, and in a row op does so for each element of any row that stands for a number.
    pub(super) fn applied(
        &self,
        function: TokenStream,
        arguments: &[TokenStream],
        span: Span,
    ) -> TokenStream {
        self.mapped(|arguments| quote_spanned!(span=> #function(#(#arguments),*)), arguments, span)
    }

    /// The same, where `call` writes the call.
    pub(super) fn mapped(
        &self,
        call: impl FnOnce(&[TokenStream]) -> TokenStream,
        arguments: &[TokenStream],
        span: Span,
    ) -> TokenStream {
        if !self.context.is_rowwise {
            return call(arguments);
        }
        let name = |(position, argument): (usize, &TokenStream)| {
            Ident::new(&format!("argument{position}"), Span::mixed_site().located_at(argument.span()))
        };
        let names: Vec<TokenStream> =
            arguments.iter().enumerate().map(name).map(Ident::into_token_stream).collect();
        let list = |items: &[TokenStream]| {
            items.iter().rfold(quote_spanned!(span=> ()), |rest, item| quote_spanned!(span=> (#item, #rest)))
        };
        let [pattern, arguments] = [&names[..], arguments].map(list);
        let support = self.support(span);
        let call = call(&names);
        quote_spanned!(span=> #support::apply(|#pattern| #call, #arguments))
    }

    /// The call, if it is of a method that only rows have.
    pub(super) fn row_method(&mut self, call: &ExprMethodCall) -> Option<syn::Result<Both>> {
        let name = call.method.to_string();
        let sweep = Sweep::NAMES.iter().find(|(known, _)| *known == name).map(|&(_, sweep)| sweep);
        let is_pairwise = ["max", "min"].contains(&&name[..]) && !call.args.is_empty();
        let is_plain = ["len", "positions"].contains(&&name[..]) || LIBRARY.contains(&&name[..]);
        if is_pairwise || sweep.is_none() && !is_plain {
            return None;
        }
        Some(match sweep {
            _ if !self.context.is_rowwise => {
                refuse(&call.method, format!("`{name}` works along a row; make the parameter a `Row<T>`"))
            }
            Some(sweep) => self.sweep(call, sweep),
            None if call.args.is_empty() => self.plain_method(call),
            None => refuse(
                &call.args,
                format!("`{name}` takes no arguments; the caller chooses the axes, by `over`"),
            ),
        })
    }

    fn plain_method(&mut self, call: &ExprMethodCall) -> syn::Result<Both> {
        let method = &call.method;
        let span = method.span();
        let support = self.support(span);
        let receiver = self.receiver(&call.receiver)?;
        let Both { node: row, rust } = self.row(receiver, span);
        Ok(match &method.to_string()[..] {
            "len" => self.both(Node::Length(row), quote_spanned!(span=> #support::length(#rust))),
            "positions" => self.both(Node::Positions(row), quote_spanned!(span=> #support::positions(#rust))),
            _ => {
                let (callee, function) =
                    self.callee(syn::parse2(quote_spanned!(span=> #support::methods::#method))?)?;
                self.both(Node::Call(callee, vec![row]), quote_spanned!(span=> #function(#rust)))
            }
        })
    }

    fn sweep(&mut self, call: &ExprMethodCall, sweep: Sweep) -> syn::Result<Both> {
        let method = &call.method;
        let advice =
            format!("write `{method}(identity, op)`, where `op` names an `#[op]` that combines two states");
        let [identity, combine] = Vec::from_iter(&call.args)[..] else { return refuse(method, advice) };
        let combine = ungrouped(combine);
        let Expr::Path(combine) = combine else { return refuse(combine, advice) };

        let Both { node: rows, rust: rows_rust } = self.receiver(&call.receiver)?;
        let Both { node: identity, rust: identity_rust } = self.expression(identity)?;
        let (combine, function) = self.callee(combine.path.clone())?;
        let span = method.span();
        let support = self.support(span);
        let rust = match sweep {
            // On plain numbers a row is one piece.
            Sweep::Fold | Sweep::PartialFold => {
                quote_spanned!(span=> #support::fold(#rows_rust, #identity_rust, #function))
            }
            Sweep::Merge => quote_spanned!(span=> #support::merge(#rows_rust, #identity_rust, #function)),
            Sweep::Scan { exclusive, reversed } => {
                quote_spanned!(span=> #support::scan(#rows_rust, #identity_rust, #function, #exclusive, #reversed))
            }
        };
        Ok(self.both(Node::Sweep { sweep, rows, identity, combine }, rust))
    }

    pub(super) fn element(&mut self, element: &ExprIndex) -> syn::Result<Both> {
        if let Expr::Range(range) = &*element.index {
            return refuse(
                range,
                "a row has no slices; pass a view of each part, or `select` by `positions()`",
            );
        }
        if let Expr::Unary(negative @ ExprUnary { op: UnOp::Neg(_), expr, .. }) = &*element.index
            && let Expr::Lit(_) = **expr
        {
            return refuse(
                negative,
                "an index counts from the start; for the last element write `x[x.len() - 1]`",
            );
        }
        let span = element.index.span();
        let receiver = self.receiver(&element.expr)?;
        let Both { node: row, rust: row_rust } = self.row(receiver, element.expr.span());
        let Both { node: index, rust: index_rust } = self.expression(&element.index)?;
        let support = self.support(span);
        Ok(self.both(
            Node::Element { row, index },
            quote_spanned!(span=> #support::element(#row_rust, #index_rust)),
        ))
    }

    /// The same value, which rustc refuses unless it is a row.
    fn row(&self, Both { node, rust }: Both, span: Span) -> Both {
        let support = self.support(span);
        Both { node, rust: quote_spanned!(span=> #support::IsRow::row(#rust)) }
    }

    /// One end of a loop's range.
    pub(super) fn loop_end(&mut self, end: &Expr) -> syn::Result<Both> {
        let translated = self.expression(end)?;
        if self.context.is_rowwise && !self.is_constant(translated.node) {
            return refuse(end, ALONG_A_ROW);
        }
        Ok(translated)
    }

    fn is_constant(&self, node: NodeId) -> bool {
        match self.function.nodes[node] {
            Node::Literal(_) | Node::Constant(_) | Node::ConstGeneric(_) | Node::Limit(..) => true,
            Node::Ascribe(value, _) => self.is_constant(value),
            Node::Size { table, .. } => matches!(self.function.nodes[table], Node::Array { .. }),
            _ => false,
        }
    }
}
