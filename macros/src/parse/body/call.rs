//! Calls of methods and of other ops.

use kernsmith_codegen::ir::Intrinsic;
use kernsmith_codegen::op::tree::Node;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, GenericArgument, Ident, PathArguments, Type};

use super::{Both, Translator};
use crate::parse::{Scalar, refuse};

impl Translator<'_> {
    /// An expression that may also be a `&mut` parameter without its `*`.
    pub(super) fn receiver(&mut self, expression: &Expr) -> syn::Result<Both> {
        match self.reference(expression) {
            Some(local) => Ok(self.both(Node::Local(local), expression.to_token_stream())),
            None => self.expression(expression),
        }
    }

    pub(super) fn method(&mut self, call: &ExprMethodCall) -> syn::Result<Both> {
        let intrinsic = intrinsic_named(&call.method, true)?;
        let name = Ident::new(intrinsic.name(), call.method.span());
        let receiver = self.receiver(&call.receiver)?;
        if let Some(turbofish) = &call.turbofish {
            return refuse(turbofish, "no method of an op is generic; remove this");
        }
        let (mut nodes, arguments) = self.expressions(&call.args)?;
        nodes.insert(0, receiver.node);
        let receiver = receiver.rust;
        Ok(Both {
            node: self.intrinsic(intrinsic, &nodes),
            rust: quote_spanned!(name.span()=> (#receiver).#name(#(#arguments),*)),
        })
    }

    pub(super) fn call(&mut self, call: &ExprCall) -> syn::Result<Both> {
        let mut function = &*call.func;
        while let Expr::Group(group) = function {
            function = &group.expr;
        }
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
        Ok(Both { node, rust: quote_spanned!(name.span()=> #support::Value::<#ty>::#name(#(#arguments),*)) })
    }

    fn other_op(&mut self, call: &ExprCall, mut path: syn::Path) -> syn::Result<Both> {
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

        let argument = |argument: &Expr| match argument {
            Expr::Reference(borrow) if borrow.mutability.is_some() && self.is_variable(&borrow.expr) => {
                Ok((self.expression(&borrow.expr)?.node, borrow.to_token_stream()))
            }
            _ => self.receiver(argument).map(|both| (both.node, both.rust)),
        };
        let (arguments, rust): (Vec<_>, Vec<_>) =
            call.args.iter().map(argument).collect::<syn::Result<_>>()?;
        let span = path.span();
        self.callees.push(self.hoisted(quote_spanned!(span=> #path::__definition)));
        let node = Node::Call { callee: self.callees.len() - 1, types, consts, arguments };
        let turbofish = (!generics.is_empty()).then(|| quote!(::<#(#generics),*>));
        Ok(self.both(node, quote_spanned!(span=> #path::__evaluate #turbofish(#(#rust),*))))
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
        "rsqrt" => "write `sqrt().recip()`",
        "sin_cos" => "write `(x.sin(), x.cos())`",
        "next_up" | "next_down" => "write `nextafter`, towards an infinity",
        "unsigned_abs" => "write `abs_diff(0)`",
        "clone" => "values are copied, so remove it",
        _ if name.starts_with("checked_") || name.starts_with("overflowing_") => {
            "operators wrap, and `saturating_add` and its kin saturate"
        }
        _ => "call another `#[op]`, or write it in C++ as `cuda!(\"...\")` in an `unsafe fn`",
    };
    refuse(written, format!("ops have no `{name}`; {advice}"))
}
