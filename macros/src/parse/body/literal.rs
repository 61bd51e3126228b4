//! Literals, variables and constants.

use std::f64::consts;

use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::op::signature::Type;
use kernsmith_codegen::op::tree::{Literal, Node, NodeId};
use kernsmith_codegen::value::{Limit, overflows};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprPath, Ident, Lit};

use super::{Both, Translator};
use crate::parse::{Scalar, refuse};

/// Constants of a type parameter that are literals, so that they keep the precision that it computes in.
const NAMED_FLOATS: &[(&str, f64)] = &[
    ("INFINITY", f64::INFINITY),
    ("NEG_INFINITY", f64::NEG_INFINITY),
    ("NAN", f64::NAN),
    ("PI", consts::PI),
    ("TAU", consts::TAU),
    ("E", consts::E),
    ("LN_2", consts::LN_2),
    ("LN_10", consts::LN_10),
    ("SQRT_2", consts::SQRT_2),
    ("FRAC_1_SQRT_2", consts::FRAC_1_SQRT_2),
    ("FRAC_2_SQRT_PI", consts::FRAC_2_SQRT_PI),
];

pub(super) fn number_value(written: &Lit, negated: bool) -> syn::Result<Literal> {
    let signed = |digits: &str| format!("{}{digits}", if negated { "-" } else { "" });
    let float = |digits: String| {
        Some(Literal::Float {
            single: digits.parse::<f32>().ok()?.to_bits(),
            double: digits.parse::<f64>().ok()?.to_bits(),
        })
    };
    let literal = match written {
        Lit::Float(number) => float(signed(number.base10_digits())),
        Lit::Int(number) if number.suffix().contains('f') => float(signed(number.base10_digits())),
        Lit::Int(number) => signed(number.base10_digits()).parse().ok().map(Literal::Integer),
        _ => None,
    };
    literal.map_or_else(|| refuse(written, "ops compute on numbers and bools; write one of those"), Ok)
}

impl Translator<'_> {
    pub(super) fn boolean(&mut self, value: bool) -> NodeId {
        let literal = self.function.push(Node::Literal(Literal::Integer(value.into())));
        self.function.push(Node::Ascribe(literal, Type::Known(DType::Bool)))
    }

    /// A literal, with a minus before it if `negated`.
    pub(super) fn literal(&mut self, written: &Lit, negated: bool) -> syn::Result<Both> {
        let span = written.span();
        if let Lit::Bool(value) = written {
            let support = self.support(span);
            return Ok(Both {
                node: self.boolean(value.value),
                rust: quote_spanned!(span=> #support::Value::new(#value)),
            });
        }
        let literal = number_value(written, negated)?;
        let suffix = match written.suffix() {
            "" => None,
            suffix => Some(
                self.context.generics.scalar(&syn::parse2(Ident::new(suffix, span).into_token_stream())?)?,
            ),
        };
        self.number(literal, suffix, span)
    }

    /// A number of the `stated` type, or else of the type that its surroundings give it.
    pub(super) fn number(
        &mut self,
        literal: Literal,
        stated: Option<Scalar>,
        span: Span,
    ) -> syn::Result<Both> {
        let mut node = self.function.push(Node::Literal(literal));
        let inferred = self.types.as_ref().and_then(|types| types.of_node(node).first().copied());
        if let (Literal::Integer(value), Some(dtype)) = (literal, inferred)
            && dtype != DType::Bool
            && overflows(value, dtype)
        {
            return Err(syn::Error::new(
                span,
                format!("{value} is out of range for `{dtype}`; use a wider type, or cast with `as`"),
            ));
        }
        let ty = match (stated, inferred) {
            (Some(stated), _) => {
                node = self.function.push(Node::Ascribe(node, stated.ty));
                stated.rust
            }
            (None, Some(DType::I32)) => quote_spanned!(span=> i32),
            (None, Some(DType::F64)) => quote_spanned!(span=> f64),
            (None, _) => quote_spanned!(span=> _),
        };
        let support = self.support(span);
        let rust = match literal {
            Literal::Integer(value) => quote_spanned!(span=> #support::Value::<#ty>::integer::<{ #value }>()),
            Literal::Float { single, double } => {
                quote_spanned!(span=> #support::Value::<#ty>::float(#single, #double))
            }
        };
        Ok(Both { node, rust })
    }

    pub(super) fn path(&mut self, expression: &Expr, path: &ExprPath) -> syn::Result<Both> {
        if self.reference(expression).is_some() {
            return refuse(
                path,
                format!("this is a reference; write `*{}` for its value", path.to_token_stream()),
            );
        }
        self.check_is_number(expression)?;
        if let Some(local) = self.local(expression) {
            return Ok(self.read_local(local, path));
        }
        match self.owner(&path.path) {
            Some((owner, name)) if !matches!(owner.ty, Type::Known(_)) => self.generic_constant(owner, name),
            _ => Ok(self.constant(path.to_token_stream())),
        }
    }

    /// The scalar type and the member that a path such as `T::MAX` names.
    pub(super) fn owner<'p>(&self, path: &'p syn::Path) -> Option<(Scalar, &'p Ident)> {
        let segments = path.segments.iter().take(path.segments.len() - 1).cloned().collect();
        let owner =
            self.context.generics.named(&syn::Path { leading_colon: path.leading_colon, segments })?;
        Some((owner, &path.segments.last()?.ident))
    }

    fn generic_constant(&mut self, owner: Scalar, name: &Ident) -> syn::Result<Both> {
        let span = name.span();
        let text = name.to_string();
        if let Some(&(_, value)) = NAMED_FLOATS.iter().find(|(known, _)| *known == text) {
            return self.number(Literal::float(value), Some(owner), span);
        }
        let Some(limit) = Limit::named(&text) else {
            let floats: Vec<&str> = NAMED_FLOATS.iter().map(|(name, _)| *name).collect();
            return refuse(
                name,
                format!(
                    "write a literal, or one of MIN, MAX, MIN_POSITIVE, EPSILON, BITS, {}",
                    floats.join(", ")
                ),
            );
        };
        let support = self.support(span);
        let ty = &owner.rust;
        let function = Ident::new(&format!("limit_{}", text.to_lowercase()), span);
        Ok(self
            .both(Node::Limit(limit, owner.ty), quote_spanned!(span=> #support::Value::<#ty>::#function())))
    }

    /// A const parameter, or an expression that rustc evaluates outside the body.
    pub(super) fn constant(&mut self, expression: TokenStream) -> Both {
        let span = expression.span();
        let support = self.support(expression.span());
        let lifted = quote_spanned!(span=> #support::lift(#expression));
        if let Some(position) =
            syn::parse2(expression).ok().and_then(|name| self.context.generics.const_position(&name))
        {
            return self.both(Node::ConstGeneric(position), lifted);
        }
        self.constants.push(self.hoisted(lifted.clone()));
        self.both(Node::Constant(self.constants.len() - 1), lifted)
    }
}
