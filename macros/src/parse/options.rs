//! Reads what stands in `#[op(...)]`.

use kernsmith_codegen::op::signature::{Role, Signature, SlotSet, Type};
use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{Ident, Path};

use super::{Parameter, refuse};

#[derive(Default)]
pub struct Options {
    /// `backward = op`
    pub backward: Option<Path>,
    /// `gradients(a, b)`
    gradients: Vec<Ident>,
}

impl Options {
    pub fn parse(arguments: TokenStream) -> syn::Result<Options> {
        let mut options = Options::default();
        let parser = syn::meta::parser(|option| {
            if option.path.is_ident("backward") && options.backward.is_none() {
                options.backward = Some(option.value()?.call(Path::parse_mod_style)?);
                Ok(())
            } else if option.path.is_ident("gradients") {
                option.parse_nested_meta(|name| {
                    name.path.require_ident().map(|name| options.gradients.push(name.clone()))
                })
            } else {
                Err(option.error("`#[op]` takes one `backward = another_op`, and `gradients(a, b)`"))
            }
        });
        parser.parse2(arguments)?;
        Ok(options)
    }

    /// The parameters that `backward` gives gradients for. Unless they are listed, they are the floats of a generic type,
    /// or else all the floats.
    pub fn gradients(&self, signature: &Signature, parameters: &[Parameter]) -> syn::Result<SlotSet> {
        let gives_floats = signature.outputs().any(|(_, ty)| signature.may_be_inexact(ty));
        let is_eligible = |parameter: &Parameter| {
            let is_given = parameter.role != Role::Index && parameter.field.is_none();
            let can_be_returned = self.backward.is_none() || parameter.table_rank().is_none();
            gives_floats
                && is_given
                && can_be_returned
                && signature.may_be_inexact(parameter.shaped.scalar.ty)
        };
        let is_named = |parameter: &Parameter, name: &Ident| name.unraw() == parameter.binding.ident.unraw();
        for name in &self.gradients {
            if !parameters.iter().any(|parameter| is_named(parameter, name) && is_eligible(parameter)) {
                return refuse(name, "this is no parameter that can have a gradient");
            }
        }

        let is_generic = |parameter: &Parameter| !matches!(parameter.shaped.scalar.ty, Type::Known(_));
        let has_generic = parameters.iter().any(|parameter| is_eligible(parameter) && is_generic(parameter));
        let is_chosen = |parameter: &Parameter| match self.gradients[..] {
            [] => is_eligible(parameter) && is_generic(parameter) == has_generic,
            _ => self.gradients.iter().any(|name| is_named(parameter, name)),
        };
        let chosen: SlotSet = parameters.iter().map(is_chosen).collect();
        match &self.backward {
            Some(backward) if chosen.is_empty() => {
                refuse(backward, "only an op from floats to floats has a derivative")
            }
            _ => Ok(chosen),
        }
    }
}
