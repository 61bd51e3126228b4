//! Tables, constant arrays and structs: what a body looks into, and cannot hold in a variable.

use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::op::signature::Type;
use kernsmith_codegen::op::tree::{Literal, Node, NodeId, Pattern};
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprField, ExprForLoop, ExprMethodCall, Ident};

use super::call::ungrouped;
use super::rows::ALONG_A_ROW;
use super::{Both, Translator};
use crate::parse::refuse;

/// What `a[i][j]` indexes, and its indices in order.
fn unindexed(mut expression: &Expr) -> (&Expr, Vec<&Expr>) {
    let mut indices = vec![];
    while let Expr::Index(indexing) = ungrouped(expression) {
        indices.insert(0, &*indexing.index);
        expression = &indexing.expr;
    }
    (ungrouped(expression), indices)
}

impl Translator<'_> {
    /// Whether rustc evaluates it outside the body.
    fn names_constant(&self, expression: &Expr) -> bool {
        match ungrouped(expression) {
            Expr::Path(_) => self.local(expression).is_none(),
            Expr::Field(field) => self.names_constant(&field.base),
            Expr::Const(_) => true,
            Expr::Array(array) => !self.mentions_variable(array.to_token_stream()),
            _ => false,
        }
    }

    fn mentions_variable(&self, tokens: TokenStream) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Ident(name) => self.variable(&name).is_some(),
            TokenTree::Group(group) => self.mentions_variable(group.stream()),
            _ => false,
        })
    }

    fn table_rank(&self, expression: &Expr) -> Option<usize> {
        self.context.parameters.get(self.local(expression)?)?.table_rank()
    }

    pub(super) fn is_table(&self, expression: &Expr) -> bool {
        self.table_rank(expression).is_some() || self.names_constant(expression)
    }

    /// Refuses a parameter that is no number, where one is needed.
    pub(super) fn check_is_number(&self, expression: &Expr) -> syn::Result<()> {
        let name = expression.to_token_stream();
        if self.table_rank(expression).is_some() {
            return refuse(
                expression,
                format!("this is a table; write `{name}[i]` or `{name}.len()`, or pass it to another op"),
            );
        }
        match self.parameter(expression, |parameter| parameter.field.is_some()) {
            Some(_) => refuse(
                expression,
                format!("this is a struct, and an op holds only numbers; name a field, as in `{name}.field`"),
            ),
            None => Ok(()),
        }
    }

    /// A table parameter or a constant array. `is_checked` says whether an index into it may be bad.
    fn table(&mut self, expression: &Expr, is_checked: bool) -> Both {
        if let Some(local) = self.local(expression) {
            return self.both(Node::Local(local), expression.to_token_stream());
        }
        let support = self.support(expression.span());
        let rust = quote_spanned!(expression.span()=> #support::table(&const { #expression }));
        self.arrays.push(self.hoisted(quote_spanned!(expression.span()=> #rust.constant())));
        self.checks_indices |= is_checked;
        self.both(Node::Array { position: self.arrays.len() - 1, is_checked }, rust)
    }

    /// An argument of a call, if it is a table parameter or `&ARRAY`.
    pub(super) fn lent_table(&mut self, argument: &Expr) -> Option<Both> {
        match ungrouped(argument) {
            Expr::Reference(borrow) if borrow.mutability.is_none() && self.is_table(&borrow.expr) => {
                Some(self.table(&borrow.expr, true))
            }
            _ => self.table_rank(argument).map(|_| self.table(argument, true)),
        }
    }

    /// `a[i]`, if `a` is a table.
    pub(super) fn lookup(&mut self, expression: &Expr) -> Option<syn::Result<Both>> {
        let (whole, indices) = unindexed(expression);
        if !self.is_table(whole) {
            return None;
        }
        let is_literal = |index: &&Expr| matches!(ungrouped(index), Expr::Lit(_));
        Some(match self.table_rank(whole) {
            Some(rank) if rank != indices.len() => refuse(
                expression,
                format!("this table takes {rank} indices at once, each in its own brackets"),
            ),
            // rustc checks these.
            None if indices.iter().all(is_literal) => {
                Ok(self.constant(quote_spanned!(expression.span()=> const { #expression })))
            }
            _ => self.checked_lookup(whole, indices, expression.span()),
        })
    }

    fn checked_lookup(&mut self, whole: &Expr, indices: Vec<&Expr>, span: Span) -> syn::Result<Both> {
        let Both { node: table, rust: table_rust } = self.table(whole, true);
        let name = |(position, index): (usize, &&Expr)| {
            Ident::new(&format!("index{position}"), Span::mixed_site().located_at(index.span()))
        };
        let names: Vec<Ident> = indices.iter().enumerate().map(name).collect();
        let (indices, arguments) = self.expressions(indices)?;
        let support = self.support(span);
        let function = quote_spanned! {span=>
            (|#(#names: #support::Value<_>),*| #table_rust.get([#(#support::position(#names)),*]))
        };
        let rust = self.applied(function, &arguments, span);
        Ok(self.both(Node::Lookup { table, indices }, rust))
    }

    /// `table.len()`, or `table[i].len()` for the next axis.
    pub(super) fn table_size(&mut self, call: &ExprMethodCall) -> Option<Both> {
        let (whole, indices) = unindexed(&call.receiver);
        if call.method != "len" || !call.args.is_empty() || !self.is_table(whole) {
            return None;
        }
        let Both { node: table, rust } = self.table(whole, false);
        let axis = indices.len();
        Some(
            self.both(Node::Size { table, axis }, quote_spanned!(call.method.span()=> #rust.size::<#axis>())),
        )
    }

    /// A loop over the elements of a table that has one axis.
    pub(super) fn repeat_over(
        &mut self,
        repeat: &ExprForLoop,
        whole: &Expr,
        reversed: bool,
    ) -> syn::Result<Both> {
        if self.context.is_rowwise && self.table_rank(whole).is_some() {
            return refuse(whole, ALONG_A_ROW);
        }
        let Both { node: table, rust: table_rust } = self.table(whole, false);
        let start = self.zero();
        let end = self.function.push(Node::Size { table, axis: 0 });
        let counter = self.hidden_local("position");
        let index = self.function.push(Node::Local(counter));
        let element = self.function.push(Node::Lookup { table, indices: vec![index] });

        let visible = self.scope.len();
        let pattern = self.pattern(&repeat.pat)?;
        let binding = self.function.push(Node::Let(pattern, Some(element)));
        let Both { node: body, rust: body_rust } = self.block(&repeat.body)?;
        self.scope.truncate(visible);

        let body = self.function.push(Node::Block { statements: vec![binding, body], tail: None });
        let node =
            Node::For { counter: Pattern::Local(counter), start, end, inclusive: false, reversed, body };
        let pattern = &repeat.pat;
        let support = self.support(whole.span());
        Ok(self.both(node, quote_spanned!(whole.span()=> for #pattern in #support::entries(#table_rust, #reversed) #body_rust)))
    }

    fn zero(&mut self) -> NodeId {
        let literal = self.function.push(Node::Literal(Literal::Integer(0)));
        self.function.push(Node::Ascribe(literal, Type::Known(DType::U64)))
    }

    /// `a.name`, if `a` is a parameter that is a struct, or a constant.
    pub(super) fn struct_field(&mut self, field: &ExprField, name: &Ident) -> Option<Both> {
        if self.names_constant(&field.base) {
            return Some(self.constant(field.to_token_stream()));
        }
        let first = self.parameter(&field.base, |parameter| parameter.field.is_some())?;
        let mut fields = self.context.parameters[first..].iter();
        let local = first + fields.position(|parameter| parameter.field.as_ref() == Some(name))?;
        let support = self.support(field.span());
        let rust: TokenStream = quote_spanned!(field.span()=> #support::lift(#field));
        Some(self.both(Node::Local(local), rust))
    }
}
