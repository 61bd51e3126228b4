//! Operators, casts and branches.

use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::ir::Intrinsic;
use kernsmith_codegen::op::signature::Type;
use kernsmith_codegen::op::tree::{Node, Pattern};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    BinOp, Expr, ExprBinary, ExprCast, ExprField, ExprIf, ExprLit, ExprUnary, Ident, Lit, Member, UnOp,
};

use super::literal::number_value;
use super::{Both, Translator, refuse_cfg};
use crate::parse::{Scalar, refuse};

impl Translator<'_> {
    pub(super) fn expression(&mut self, expression: &Expr) -> syn::Result<Both> {
        refuse_cfg(expression)?;
        let value = self.by_kind(expression)?;
        Ok(self.as_result(expression, value))
    }

    fn by_kind(&mut self, expression: &Expr) -> syn::Result<Both> {
        match expression {
            Expr::Lit(literal) => self.literal(&literal.lit, false),
            Expr::Path(path) => self.path(expression, path),
            Expr::Const(block) => Ok(self.constant(block.to_token_stream())),
            Expr::Group(group) => self.expression(&group.expr),
            Expr::Paren(paren) => self.expression(&paren.expr),
            Expr::Tuple(tuple) => {
                let (nodes, rust) = self.expressions(&tuple.elems)?;
                Ok(self.both(Node::Tuple(nodes), quote_spanned!(tuple.span()=> (#(#rust,)*))))
            }
            Expr::Field(field) => self.field(field),
            Expr::Unary(unary) => self.unary(unary),
            Expr::Binary(binary) => self.binary(binary),
            Expr::Cast(cast) => self.cast(cast),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method(call),
            Expr::Index(index) => match self.lookup(expression) {
                Some(element) => element,
                None if self.context.is_rowwise => self.element(index),
                None => refuse(expression, "only a table, a constant array or a `Row<T>` can be indexed"),
            },
            Expr::If(branch) => self.branch(branch),
            Expr::Match(matching) => self.matching(matching),
            Expr::Block(block) if block.label.is_none() => self.block(&block.block),
            Expr::Unsafe(block) if self.context.is_unsafe => self.block(&block.block),
            Expr::Assign(assignment) => self.assignment(assignment),
            Expr::ForLoop(repeat) if repeat.label.is_none() => self.repeat(repeat),
            Expr::Break(jump) if jump.label.is_none() && jump.expr.is_none() => {
                Ok(self.both(Node::Break, jump.to_token_stream()))
            }
            Expr::Continue(jump) if jump.label.is_none() => {
                Ok(self.both(Node::Continue, jump.to_token_stream()))
            }
            Expr::Return(leave) => {
                let keyword = leave.return_token;
                leave.expr.iter().for_each(|returned| self.note_results(returned));
                let (nodes, rust) = self.expressions(leave.expr.as_deref())?;
                Ok(self.both(Node::Return(nodes.first().copied()), quote!(#keyword #(#rust)*)))
            }
            other => refuse_expression(other),
        }
    }

    pub(super) fn expressions<'e>(
        &mut self,
        all: impl IntoIterator<Item = &'e Expr>,
    ) -> syn::Result<(Vec<usize>, Vec<TokenStream>)> {
        all.into_iter()
            .map(|expression| self.expression(expression).map(|both| (both.node, both.rust)))
            .collect()
    }

    /// An expression whose Rust is a plain `bool`.
    pub(super) fn condition(&mut self, expression: &Expr) -> syn::Result<Both> {
        let Both { node, rust } = self.expression(expression)?;
        let support = self.support(expression.span());
        let rust = match self.context.is_rowwise {
            true => quote_spanned!(expression.span()=> #support::Condition::holds(#rust)),
            false => quote_spanned!(expression.span()=> #support::Value::<bool>::get(#rust)),
        };
        Ok(Both { node, rust })
    }

    /// An intrinsic, called as a function so that rustc does not look among other types' methods.
    pub(super) fn operator(
        &mut self,
        intrinsic: Intrinsic,
        operator: &dyn Spanned,
        operands: &[Both],
    ) -> Both {
        let span = operator.span();
        let rust: Vec<_> = operands.iter().map(|operand| operand.rust.clone()).collect();
        let support = self.support(span);
        let function = Ident::new(intrinsic.name(), span);
        let node =
            self.intrinsic(intrinsic, &operands.iter().map(|operand| operand.node).collect::<Vec<_>>());
        let function = |arguments: &[TokenStream]| {
            self.checked_alike(
                intrinsic,
                arguments,
                |checked| quote_spanned!(span=> #support::Value::#function(#(#checked),*)),
            )
        };
        Both { node, rust: self.mapped(function, &rust, span) }
    }

    /// An intrinsic's `call`, with a clear error for any operand that must have the first one's dtype and has not.
    pub(super) fn checked_alike(
        &self,
        intrinsic: Intrinsic,
        operands: &[TokenStream],
        call: impl FnOnce(&[TokenStream]) -> TokenStream,
    ) -> TokenStream {
        if operands.len() < 2 || !intrinsic.takes_likes() {
            return call(operands);
        }
        let name = |(position, operand): (usize, &TokenStream)| {
            Ident::new(&format!("operand{position}"), Span::mixed_site().located_at(operand.span()))
        };
        let names: Vec<Ident> = operands.iter().enumerate().map(name).collect();
        let first = &names[0];
        let others = names.iter().zip(operands).skip(1).map(|(name, operand)| {
            let support = self.support(operand.span());
            quote_spanned!(operand.span()=> #support::Pair(#first, #name).second())
        });
        let call = call(&Vec::from_iter([first.to_token_stream()].into_iter().chain(others)));
        quote_spanned!(call.span()=> ::core::convert::identity(match (#(#operands),*) { (#(#names),*) => #call }))
    }

    fn field(&mut self, field: &ExprField) -> syn::Result<Both> {
        if let Member::Named(name) = &field.member
            && let Some(value) = self.struct_field(field, name)
        {
            return Ok(value);
        }
        match &field.member {
            Member::Unnamed(index) => {
                let Both { node, rust } = self.expression(&field.base)?;
                Ok(self.both(
                    Node::Field(node, index.index as usize),
                    quote_spanned!(field.span()=> (#rust).#index),
                ))
            }
            Member::Named(part) if part == "re" || part == "im" => {
                let base = self.receiver(&field.base)?;
                let intrinsic = if part == "re" { Intrinsic::Re } else { Intrinsic::Im };
                Ok(self.on_value(intrinsic, part, vec![base]))
            }
            Member::Named(name) => refuse(
                name,
                "a number's only fields are `re` and `im`; a struct must be a parameter or a constant",
            ),
        }
    }

    fn unary(&mut self, unary: &ExprUnary) -> syn::Result<Both> {
        let intrinsic = match (&unary.op, &*unary.expr) {
            (UnOp::Neg(_), Expr::Lit(ExprLit { lit: number @ (Lit::Int(_) | Lit::Float(_)), .. })) => {
                return self.literal(number, true);
            }
            (UnOp::Neg(_), _) => Intrinsic::Neg,
            (UnOp::Not(_), _) => Intrinsic::BitNot,
            (_, operand) => {
                return match self.reference(operand) {
                    Some(local) => Ok(self.read_local(local, unary)),
                    None => refuse(unary, "only a `&mut` parameter is a reference; remove the `*`"),
                };
            }
        };
        let operand = self.expression(&unary.expr)?;
        Ok(self.operator(intrinsic, &unary.op, &[operand]))
    }

    fn binary(&mut self, binary: &ExprBinary) -> syn::Result<Both> {
        let ExprBinary { left, op, right, .. } = binary;
        if let BinOp::And(_) | BinOp::Or(_) = op {
            let Both { node: left_node, rust: left } = self.condition(left)?;
            let Both { node: right_node, rust: right } = self.condition(right)?;
            let support = self.support(op.span());
            let node = self.short_circuit(left_node, right_node, matches!(op, BinOp::Or(_)));
            return Ok(Both {
                node,
                rust: quote_spanned!(op.span()=> #support::Value::new(#left #op #right)),
            });
        }
        let Some((intrinsic, assigns)) = binary_operator(&op.to_token_stream().to_string()) else {
            return refuse(op, "ops do not have this operator");
        };
        let first = self.expression(left)?;
        let second = self.expression(right)?;
        if !assigns {
            return Ok(self.operator(intrinsic, op, &[first, second]));
        }
        // Rust evaluates the right side first, which shows when that side changes the left.
        let local = self.hidden_local("right");
        let held = Ident::new("right", Span::mixed_site().located_at(right.span()));
        let keep = self.function.push(Node::Let(Pattern::Local(local), Some(second.node)));
        let kept = self.both(Node::Local(local), held.to_token_stream());
        let value = self.operator(intrinsic, op, &[first, kept]);
        let Both { node, rust } = self.assign(left, value)?;
        let second = second.rust;
        Ok(self.both(
            Node::Block { statements: vec![keep, node], tail: None },
            quote!({ let #held = #second; #rust }),
        ))
    }

    fn cast(&mut self, cast: &ExprCast) -> syn::Result<Both> {
        let to = self.context.generics.scalar(&cast.ty)?;
        let span = cast.as_token.span;
        let Both { node, rust } = self.converted(&cast.expr, &to)?;
        let support = self.support(span);
        let ty = &to.rust;
        let rust = self.applied(quote_spanned!(span=> #support::Value::cast::<#ty>), &[rust], span);
        Ok(self.both(Node::Cast(node, to.ty), rust))
    }

    /// A value that is about to be converted.
    pub(super) fn converted(&mut self, value: &Expr, to: &Scalar) -> syn::Result<Both> {
        Ok(match written_literal(value) {
            // rustc gives a bare literal the type that it is cast to: it need not fit an i32, and it rounds once.
            Some((number, negated)) if number.suffix().is_empty() => {
                let stated = match (number, to.ty) {
                    (Lit::Int(_), _) if negated => Scalar { ty: Type::Known(DType::I64), rust: quote!(i64) },
                    (Lit::Int(_), _) => Scalar { ty: Type::Known(DType::U64), rust: quote!(u64) },
                    (_, Type::Known(DType::F32)) => to.clone(),
                    _ => Scalar { ty: Type::Known(DType::F64), rust: quote!(f64) },
                };
                self.number(number_value(number, negated)?, Some(stated), number.span())?
            }
            _ => self.expression(value)?,
        })
    }

    fn branch(&mut self, branch: &ExprIf) -> syn::Result<Both> {
        let condition = self.condition(&branch.cond)?;
        let then = self.block(&branch.then_branch)?;
        let (otherwise, otherwise_rust) =
            self.expressions(branch.else_branch.as_ref().map(|(_, otherwise)| &**otherwise))?;
        let node =
            Node::If { condition: condition.node, then: then.node, otherwise: otherwise.first().copied() };
        let keyword = branch.if_token;
        let condition = condition.rust;
        let then = then.rust;
        Ok(self.both(node, quote!(#keyword #condition #then #(else #otherwise_rust)*)))
    }
}

/// The number that an expression is, and whether a minus comes before it.
fn written_literal(expression: &Expr) -> Option<(&Lit, bool)> {
    match expression {
        Expr::Lit(ExprLit { lit: number @ (Lit::Int(_) | Lit::Float(_)), .. }) => Some((number, false)),
        Expr::Paren(paren) => written_literal(&paren.expr),
        Expr::Group(group) => written_literal(&group.expr),
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => {
            written_literal(expr).map(|(number, negated)| (number, !negated))
        }
        _ => None,
    }
}

/// The intrinsic for an operator, and whether the operator also assigns.
fn binary_operator(operator: &str) -> Option<(Intrinsic, bool)> {
    use Intrinsic::*;
    #[rustfmt::skip]
    const OPERATORS: &[(&str, Intrinsic)] = &[
        ("==", Eq), ("!=", Ne), ("<", Lt), ("<=", Le), (">", Gt), (">=", Ge),
        ("+", Add), ("-", Sub), ("*", Mul), ("/", Div), ("%", Rem),
        ("&", BitAnd), ("|", BitOr), ("^", BitXor), ("<<", Shl), (">>", Shr),
    ];
    let find =
        |operator: &str| OPERATORS.iter().find(|(known, _)| *known == operator).map(|(_, found)| *found);
    match find(operator) {
        Some(intrinsic) => Some((intrinsic, false)),
        None => Some((find(operator.strip_suffix('=')?)?, true)),
    }
}

fn refuse_expression(expression: &Expr) -> syn::Result<Both> {
    const BOUNDED: &str = "a loop in an op must be bounded; write `for _ in 0..limit` and `break` from it";
    const LABELS: &str = "ops have no labels, and `break` gives no value; set a variable, or `return`";
    match expression {
        Expr::While(repeat) => refuse(repeat.while_token, BOUNDED),
        Expr::Loop(repeat) => refuse(repeat.loop_token, BOUNDED),
        Expr::ForLoop(repeat) => refuse(&repeat.label, LABELS),
        Expr::Block(block) => refuse(&block.label, LABELS),
        Expr::Break(_) | Expr::Continue(_) => refuse(expression, LABELS),
        Expr::Let(_) => refuse(expression, "ops have no `if let`; write a `match`"),
        Expr::Closure(_) => refuse(expression, "ops have no closures; declare another `#[op]` and call it"),
        Expr::Macro(_) => refuse(
            expression,
            "a macro cannot run in a kernel; write its code out, or make `cuda!(\"...\")` the whole body of an `unsafe fn`",
        ),
        Expr::Unsafe(block) => {
            refuse(block.unsafe_token, "an op that calls an unsafe op is itself unsafe; write `unsafe fn`")
        }
        Expr::Array(_) | Expr::Repeat(_) => {
            refuse(expression, "a variable cannot hold an array; use a tuple, or index a `const` array")
        }
        Expr::Reference(_) => {
            refuse(expression, "ops pass values; remove the `&`, or pass `&mut` straight to another op")
        }
        Expr::Struct(_) => {
            refuse(expression, "an op cannot make a struct; use a tuple, or `Complex32::new(re, im)`")
        }
        Expr::Range(_) => {
            refuse(expression, "a range belongs in a `for` or a `match`; write `low <= x && x < high`")
        }
        Expr::Try(_) => refuse(expression, "nothing in an op can fail; remove the `?`"),
        _ => {
            refuse(expression, "ops do not have this; write it in C++, as `cuda!(\"...\")` in an `unsafe fn`")
        }
    }
}
