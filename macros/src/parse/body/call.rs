//! Calls of methods and of other ops.

use kernsmith_codegen::ir::Intrinsic;
use kernsmith_codegen::op::tree::{Callee, Node};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, GenericArgument, Ident, PathArguments, Type};

use super::{Both, Translator};
use crate::parse::{Scalar, refuse};

/// Without the invisible brackets that `macro_rules!` puts around what it is given.
pub(super) fn ungrouped(mut expression: &Expr) -> &Expr {
    while let Expr::Group(group) = expression {
        expression = &group.expr;
    }
    expression
}

impl Translator<'_> {
    /// An expression that may also be a `&mut` parameter without its `*`.
    pub(super) fn receiver(&mut self, expression: &Expr) -> syn::Result<Both> {
        match self.reference(expression) {
            Some(local) => Ok(self.read_local(local, &quote_spanned!(expression.span()=> *#expression))),
            None => self.expression(expression),
        }
    }

    pub(super) fn method(&mut self, call: &ExprMethodCall) -> syn::Result<Both> {
        if let Some(turbofish) = &call.turbofish {
            return refuse(turbofish, "no method of an op is generic; remove this");
        }
        if let Some(size) = self.table_size(call) {
            return Ok(size);
        }
        if let Some(method) = self.row_method(call) {
            return method;
        }
        let intrinsic = intrinsic_named(&call.method, true)?;
        let mut operands = vec![self.receiver(&call.receiver)?];
        for argument in &call.args {
            operands.push(self.expression(argument)?);
        }
        Ok(self.on_value(intrinsic, &call.method, operands))
    }

    /// An intrinsic that was `written` as a method of its first operand.
    pub(super) fn on_value(&mut self, intrinsic: Intrinsic, written: &Ident, operands: Vec<Both>) -> Both {
        if self.context.is_rowwise {
            return self.operator(intrinsic, written, &operands);
        }
        let name = Ident::new(intrinsic.name(), written.span());
        let (nodes, rust): (Vec<_>, Vec<_>) = operands.into_iter().map(|both| (both.node, both.rust)).unzip();
        let rust = self.checked_alike(intrinsic, &rust, |checked| {
            let (receiver, arguments) = checked.split_at(1);
            quote_spanned!(name.span()=> (#(#receiver)*).#name(#(#arguments),*))
        });
        Both { node: self.intrinsic(intrinsic, &nodes), rust }
    }

    pub(super) fn call(&mut self, call: &ExprCall) -> syn::Result<Both> {
        let function = ungrouped(&call.func);
        match function {
            Expr::Path(path) if path.qself.is_none() => match self.owner(&path.path) {
                Some((owner, name)) => self.associated(call, owner, name),
                None => self.other_op(call, path.path.clone()),
            },
            _ => refuse(function, "only another `#[op]` can be called; name it by its path"),
        }
    }

    /// `f32::exp(x)`, `T::from_bits(bits)` or `Complex32::new(re, im)`.
    fn associated(&mut self, call: &ExprCall, owner: Scalar, name: &Ident) -> syn::Result<Both> {
        if name == "unrounded" {
            return self.unrounded(call, owner, name);
        }
        let intrinsic = if name == "new" { Intrinsic::FromParts } else { intrinsic_named(name, false)? };
        let name = Ident::new(intrinsic.name(), name.span());
        let (mut nodes, arguments) = self.expressions(&call.args)?;
        let is_method = intrinsic.is_method();
        if let Some(receiver) = nodes.first_mut().filter(|_| is_method) {
            *receiver = self.function.push(Node::Ascribe(*receiver, owner.ty));
        }
        let mut node = self.intrinsic(intrinsic, &nodes);
        if !is_method {
            node = self.function.push(Node::Ascribe(node, owner.ty));
        }
        let support = self.support(name.span());
        let ty = owner.rust;
        let function = quote_spanned!(name.span()=> #support::Value::<#ty>::#name);
        Ok(Both { node, rust: self.applied(function, &arguments, name.span()) })
    }

    fn unrounded(&mut self, call: &ExprCall, to: Scalar, name: &Ident) -> syn::Result<Both> {
        let [value] = Vec::from_iter(&call.args)[..] else {
            return refuse(call, "`unrounded` takes the one value to convert");
        };
        let Both { node, rust } = self.converted(value, &to)?;
        let support = self.support(name.span());
        let ty = &to.rust;
        let rust =
            self.applied(quote_spanned!(name.span()=> #support::Value::<#ty>::#name), &[rust], name.span());
        Ok(self.both(Node::Unrounded(node, to.ty), rust))
    }

    /// The op that a path names, and the function that runs it on plain numbers.
    pub(super) fn callee(&mut self, mut path: syn::Path) -> syn::Result<(Callee, TokenStream)> {
        let turbofish =
            path.segments.last_mut().map(|last| std::mem::take(&mut last.arguments)).unwrap_or_default();
        if path.is_ident(self.context.name) {
            return refuse(path, "an op cannot call itself; write a `for` loop");
        }
        let mut types = vec![];
        let mut consts = vec![];
        let mut generics = vec![];
        let written = if let PathArguments::AngleBracketed(list) = turbofish {
            list.args.into_iter().collect()
        } else {
            vec![]
        };
        for argument in written {
            let scalar = if let GenericArgument::Type(ty) = &argument {
                self.context.generics.scalar(ty).ok()
            } else {
                None
            };
            match (&argument, &scalar) {
                (_, Some(scalar)) => types.push(Some(scalar.ty)),
                (GenericArgument::Type(Type::Infer(_)), _) if consts.is_empty() => types.push(None),
                (GenericArgument::Const(Expr::Lit(literal)), _) => {
                    consts.push(self.const_argument(&literal.lit)?)
                }
                (GenericArgument::Const(_) | GenericArgument::Type(Type::Path(_)), _) => {
                    consts.push(self.constant(argument.to_token_stream()).node)
                }
                _ => return refuse(argument, "write a dtype, `_`, or the value of a const parameter"),
            }
            generics.push(scalar.map_or_else(|| argument.to_token_stream(), |scalar| scalar.rust));
        }

        let span = path.span();
        self.callees.push(self.hoisted(quote_spanned!(span=> #path::__definition)));
        self.callees_check.push(self.hoisted(quote_spanned!(span=> #path::__CHECKS_INDICES)));
        let callee = Callee { position: self.callees.len() - 1, types, consts };
        let turbofish = (!generics.is_empty()).then(|| quote!(::<#(#generics),*>));
        Ok((callee, quote_spanned!(span=> #path::__evaluate #turbofish)))
    }

    fn other_op(&mut self, call: &ExprCall, path: syn::Path) -> syn::Result<Both> {
        let span = path.span();
        let (callee, function) = self.callee(path)?;
        let mut lends = false;
        let mut nodes = vec![];
        let mut arguments = vec![];
        for argument in &call.args {
            if let Some(table) = self.lent_table(argument) {
                nodes.push(table.node);
                arguments.push(table.rust);
                continue;
            }
            let Both { node, rust } = match (argument, self.reference(argument)) {
                (_, Some(local)) => self.both(Node::Local(local), argument.to_token_stream()),
                (Expr::Reference(borrow), _)
                    if borrow.mutability.is_some() && self.is_variable(&borrow.expr) =>
                {
                    Both { node: self.expression(&borrow.expr)?.node, rust: borrow.to_token_stream() }
                }
                _ => self.expression(argument)?,
            };
            lends |= matches!(argument, Expr::Reference(_)) || self.reference(argument).is_some();
            nodes.push(node);
            arguments.push(rust);
        }
        // A variable cannot be lent once for each element.
        let rust = match lends {
            true => quote_spanned!(span=> #function(#(#arguments),*)),
            false => self.applied(function, &arguments, span),
        };
        Ok(self.both(Node::Call(callee, nodes), rust))
    }

    /// Its type is the callee's business, so it must not be held to the range of an i32.
    fn const_argument(&mut self, literal: &syn::Lit) -> syn::Result<usize> {
        let types = self.types.take();
        let node = self.literal(literal, false).map(|both| both.node);
        self.types = types;
        node
    }

    fn is_variable(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr, .. }) => {
                self.reference(expr).is_some()
            }
            _ => self.local(expression).is_some(),
        }
    }
}

/// The intrinsic that was written, or advice on what to write.
fn intrinsic_named(written: &Ident, on_a_value: bool) -> syn::Result<Intrinsic> {
    let name = written.to_string();
    if let Some(intrinsic) = Intrinsic::named(&name).filter(|intrinsic| intrinsic.is_method() || !on_a_value)
    {
        return Ok(intrinsic);
    }
    let advice = match name.as_str() {
        "into" | "from" | "try_into" | "try_from" | "to_f32" | "to_f64" | "from_f32" | "from_f64" => {
            "convert with `as`"
        }
        "expm1" => "write `exp_m1`",
        "log1p" => "write `ln_1p`",
        "sin_cos" => "write `(x.sin(), x.cos())`",
        "next_up" | "next_down" => "write `nextafter`, towards an infinity",
        "unsigned_abs" => "write `abs_diff(0)`",
        "variance" => "write `var()`",
        "std" => "write `var().sqrt()`",
        "dot" => "write `(a * b).sum()`",
        "softmax" | "log_softmax" => "call the catalog's op, as in `softmax(x)`",
        "iter" | "into_iter" | "map" | "zip" | "collect" => {
            "arithmetic and calls on a row apply to each element"
        }
        "enumerate" => "write `positions()`",
        "reduce" => "write `fold(identity, op)`",
        "clone" => "values are copied, so remove it",
        _ if name.starts_with("checked_") || name.starts_with("overflowing_") => {
            "operators wrap, and `saturating_add` and its kin saturate"
        }
        _ => "call another `#[op]`, or write it in C++ as `cuda!(\"...\")` in an `unsafe fn`",
    };
    refuse(written, format!("ops have no `{name}`; {advice}"))
}
