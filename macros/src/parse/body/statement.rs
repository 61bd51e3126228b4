//! Blocks, bindings, assignments and loops.

use kernsmith_codegen::op::tree::{Node, NodeId, Pattern};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Block, Expr, ExprAssign, ExprForLoop, ExprRange, Item, ItemConst, Local, Pat, PatIdent, RangeLimits,
    Stmt, Type, UnOp,
};

use super::rows::ALONG_A_ROW;
use super::{Both, Translator, refuse_cfg};
use crate::parse::refuse;

impl Translator<'_> {
    pub(super) fn block(&mut self, block: &Block) -> syn::Result<Both> {
        let visible = self.scope.len();
        let mut items = TokenStream::new();
        for statement in &block.stmts {
            match statement {
                Stmt::Item(Item::Const(ItemConst { ident, .. }))
                    if self.variable(ident).or(self.context.generics.const_position(ident)).is_some() =>
                {
                    return refuse(ident, "this constant hides a variable or a parameter; rename it");
                }
                Stmt::Item(item @ (Item::Const(_) | Item::Use(_))) => item.to_tokens(&mut items),
                Stmt::Item(Item::Fn(helper)) => {
                    return refuse(
                        &helper.sig,
                        "an op can call only other ops; move this outside, and mark it `#[op]`",
                    );
                }
                Stmt::Item(item) => {
                    return refuse(
                        item,
                        "only `const` and `use` items can be inside an op; move this outside",
                    );
                }
                _ => {}
            }
        }
        self.items.push(items.clone());

        let mut statements = vec![];
        let mut tail = None;
        let mut rust = items;
        for statement in &block.stmts {
            let (translated, semicolon) = match statement {
                Stmt::Item(_) => continue,
                Stmt::Local(binding) => (self.binding(binding)?, Some(binding.semi_token)),
                Stmt::Expr(expression, semicolon) => (self.expression(expression)?, *semicolon),
                Stmt::Macro(invocation) => {
                    (self.expression(&syn::parse2(invocation.mac.to_token_stream())?)?, None)
                }
            };
            statements.extend(tail.take());
            if semicolon.is_some() {
                statements.push(translated.node)
            } else {
                tail = Some(translated.node)
            }
            rust.extend([translated.rust, semicolon.to_token_stream()]);
        }
        self.items.pop();
        self.scope.truncate(visible);
        Ok(self.both(Node::Block { statements, tail }, quote_spanned!(block.brace_token.span=> { #rust })))
    }

    fn binding(&mut self, binding: &Local) -> syn::Result<Both> {
        refuse_cfg(binding)?;
        if let Some((keyword, _)) = binding.init.as_ref().and_then(|init| init.diverge.as_ref()) {
            return refuse(keyword, "ops have no `let ... else`; write a `match`");
        }
        let (values, value_rust) = self.expressions(binding.init.as_ref().map(|init| &*init.expr))?;
        let (written, annotation) = match &binding.pat {
            Pat::Type(typed) => (&*typed.pat, Some(&*typed.ty)),
            untyped => (untyped, None),
        };
        let pattern = self.pattern(written)?;
        if values.is_empty() && !matches!(pattern, Pattern::Local(_)) {
            return refuse(written, "declare each variable with a `let` of its own");
        }
        // Without a value, the annotation is about the variable itself.
        let subject = match (values.first(), &pattern) {
            (None, Pattern::Local(local)) => self.function.push(Node::Local(*local)),
            _ => values[0],
        };
        let annotation = annotation.map(|ty| self.annotate(subject, ty)).transpose()?.map(|ty| quote!(: #ty));
        let keyword = binding.let_token;
        Ok(self.both(
            Node::Let(pattern, values.first().copied()),
            quote!(#keyword #written #annotation #(= #value_rust)*),
        ))
    }

    /// Tells inference a node's type, with nodes that nothing evaluates, and returns the type over `Value`s.
    fn annotate(&mut self, node: NodeId, ty: &Type) -> syn::Result<TokenStream> {
        match ty {
            Type::Infer(_) => Ok(ty.to_token_stream()),
            Type::Tuple(tuple) => {
                let field = |(position, ty)| {
                    let field = self.function.push(Node::Field(node, position));
                    self.annotate(field, ty)
                };
                let fields = tuple.elems.iter().enumerate().map(field).collect::<syn::Result<Vec<_>>>()?;
                Ok(quote_spanned!(ty.span()=> (#(#fields,)*)))
            }
            _ => {
                let shaped = self.context.generics.shaped(ty)?;
                self.function.push(Node::Ascribe(node, shaped.scalar.ty));
                Ok(shaped.held(&self.support(ty.span())))
            }
        }
    }

    /// Declares the variables of a pattern that always matches.
    pub(super) fn pattern(&mut self, pattern: &Pat) -> syn::Result<Pattern> {
        match pattern {
            Pat::Wild(_) => Ok(Pattern::Ignore),
            Pat::Ident(PatIdent { by_ref: None, subpat: None, ident, .. }) => {
                Ok(Pattern::Local(self.declare(ident)))
            }
            Pat::Paren(paren) => self.pattern(&paren.pat),
            Pat::Tuple(tuple) => tuple
                .elems
                .iter()
                .map(|field| self.pattern(field))
                .collect::<syn::Result<_>>()
                .map(Pattern::Tuple),
            _ => refuse(pattern, "write a name, `_`, or a tuple of those"),
        }
    }

    pub(super) fn assignment(&mut self, assignment: &ExprAssign) -> syn::Result<Both> {
        let value = self.expression(&assignment.right)?;
        self.assign(&assignment.left, value)
    }

    pub(super) fn assign(&mut self, target: &Expr, mut value: Both) -> syn::Result<Both> {
        let place = self.place(target)?;
        if let (Pattern::Local(local), true) = (&place, self.context.is_rowwise)
            && let Some(parameter) = self.context.parameters.get(*local)
        {
            value = self.filling(&parameter.shaped, value, target.span());
        }
        let Both { node, rust } = value;
        Ok(self.both(Node::Assign(place, node), quote_spanned!(target.span()=> #target = #rust)))
    }

    fn place(&self, target: &Expr) -> syn::Result<Pattern> {
        let local = match target {
            Expr::Infer(_) => return Ok(Pattern::Ignore),
            Expr::Tuple(tuple) => {
                return tuple
                    .elems
                    .iter()
                    .map(|field| self.place(field))
                    .collect::<syn::Result<_>>()
                    .map(Pattern::Tuple);
            }
            Expr::Index(_) if self.context.is_rowwise => {
                return refuse(
                    target,
                    "a row is assigned whole; write `x = select(x.positions() == i, value, x)`",
                );
            }
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => self.reference(&unary.expr),
            _ if self.check_is_number(target).is_err() => None,
            _ => self.local(target).filter(|_| self.reference(target).is_none()),
        };
        local.map_or_else(
            || refuse(target, "assign to a whole variable, or to `*name` for a `&mut` parameter"),
            |local| Ok(Pattern::Local(local)),
        )
    }

    pub(super) fn repeat(&mut self, repeat: &ExprForLoop) -> syn::Result<Both> {
        let mut range = &*repeat.expr;
        let mut reversed = false;
        let (start, end, inclusive) = loop {
            range = match range {
                Expr::Range(ExprRange { start: Some(start), end: Some(end), limits, .. }) => {
                    break (
                        self.loop_end(start)?,
                        self.loop_end(end)?,
                        matches!(limits, RangeLimits::Closed(_)),
                    );
                }
                Expr::Paren(paren) => &paren.expr,
                Expr::Group(group) => &group.expr,
                Expr::MethodCall(call) if call.method == "rev" && call.args.is_empty() => {
                    reversed = !reversed;
                    &call.receiver
                }
                Expr::MethodCall(call)
                    if ["iter", "into_iter", "copied"].iter().any(|name| call.method == name) =>
                {
                    &call.receiver
                }
                _ if self.is_table(range) => return self.repeat_over(repeat, range, reversed),
                _ if self.context.is_rowwise && !matches!(range, Expr::Range(_)) => {
                    return refuse(range, ALONG_A_ROW);
                }
                _ => {
                    return refuse(
                        range,
                        "loop over `a..b`, `a..=b` or a table, perhaps with `.rev()`; for a step, multiply the counter",
                    );
                }
            };
        };
        let visible = self.scope.len();
        let counter = self.pattern(&repeat.pat)?;
        let body = self.block(&repeat.body)?;
        self.scope.truncate(visible);

        let node =
            Node::For { counter, start: start.node, end: end.node, inclusive, reversed, body: body.node };
        let span = range.span();
        let pattern = &repeat.pat;
        let start = start.rust;
        let end = end.rust;
        let body = body.rust;
        let support = self.support(span);
        Ok(self.both(node, quote_spanned!(span=> for #pattern in #support::Value::range(#start, #end, #inclusive, #reversed) #body)))
    }
}
