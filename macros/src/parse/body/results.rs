//! What a row op returns and stores. There a number fills a row, and rustc's error for anything else has advice.

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use syn::spanned::Spanned;
use syn::{Block, Expr, Ident, Stmt};

use super::{Both, Translator};
use crate::parse::Shaped;

fn extent_name() -> Ident {
    Ident::new("extent", Span::mixed_site())
}

impl Translator<'_> {
    /// A statement for the start of the body, where no parameter is hidden yet.
    pub(super) fn keep_extent(&self) -> Option<TokenStream> {
        let row =
            &self.context.parameters.iter().find(|parameter| parameter.shaped.row.is_some())?.binding.ident;
        let support = self.support(row.span());
        let extent = extent_name();
        Some(quote_spanned!(row.span()=> #[allow(unused_variables)] let #extent = #support::extent(&#row);))
    }

    /// Notes the expressions whose values a row op returns, if it returns this block's.
    pub(super) fn note_results_of(&mut self, block: &Block) {
        if let Some(Stmt::Expr(tail, None)) = block.stmts.last() {
            self.note_results(tail);
        }
    }

    pub(super) fn note_results(&mut self, returned: &Expr) {
        match returned {
            _ if !self.context.is_rowwise => {}
            Expr::If(branch) => {
                self.note_results_of(&branch.then_branch);
                branch.else_branch.iter().for_each(|(_, otherwise)| self.note_results(otherwise));
            }
            Expr::Match(matching) => matching.arms.iter().for_each(|arm| self.note_results(&arm.body)),
            Expr::Block(block) => self.note_results_of(&block.block),
            Expr::Unsafe(block) => self.note_results_of(&block.block),
            Expr::Group(group) => self.note_results(&group.expr),
            Expr::Paren(paren) => self.note_results(&paren.expr),
            Expr::Return(_) | Expr::ForLoop(_) => {}
            Expr::Tuple(tuple) if tuple.elems.len() == self.context.results.len() => {
                self.results.extend(tuple.elems.iter().map(std::ptr::from_ref).zip(0..))
            }
            _ if self.context.results.len() == 1 => _ = self.results.insert(returned, 0),
            _ => {}
        }
    }

    /// The same value, as the result that it was noted to be, if any.
    pub(super) fn as_result(&self, expression: &Expr, value: Both) -> Both {
        match self.results.get(&std::ptr::from_ref(expression)) {
            Some(&position) => self.filling(&self.context.results[position], value, expression.span()),
            None => value,
        }
    }

    pub(super) fn filling(&self, declared: &Shaped, Both { node, rust }: Both, span: Span) -> Both {
        let support = self.support(span);
        let declared = declared.held(&support);
        let extent = extent_name();
        Both { node, rust: quote_spanned!(span=> #support::Fills::<#declared>::fill(#rust, &#extent)) }
    }
}
