//! Generic parameters, and the scalar types that a declaration may name.

use kernsmith_codegen::dtype::{DType, DTypes};
use kernsmith_codegen::op::MAX_GENERICS;
use kernsmith_codegen::op::signature::{Projection, Type};
use kernsmith_codegen::value::integer_range;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    ConstParam, GenericArgument, GenericParam, Ident, PathArguments, PathSegment, TypeParam, TypeParamBound,
};

use super::refuse;

/// A scalar type, as codegen and as rustc see it.
#[derive(Clone)]
pub struct Scalar {
    pub ty: Type,
    pub rust: TokenStream,
}

/// A scalar type, or a `Row` of one.
#[derive(Clone)]
pub struct Shaped {
    pub scalar: Scalar,
    /// `Row`, by the path that was written.
    pub row: Option<syn::Path>,
}

impl Shaped {
    /// The type that a body on plain numbers holds it in.
    pub fn held(&self, support: &TokenStream) -> TokenStream {
        let scalar = &self.scalar.rust;
        match &self.row {
            Some(row) => quote_spanned!(scalar.span()=> #row<#scalar>),
            None => quote_spanned!(scalar.span()=> #support::Value<#scalar>),
        }
    }
}

#[derive(Default)]
pub struct Generics {
    pub types: Vec<(TypeParam, DTypes)>,
    pub consts: Vec<(ConstParam, DType)>,
}

impl Generics {
    pub fn parse(written: &syn::Generics) -> syn::Result<Generics> {
        if let Some(clause) = &written.where_clause {
            return refuse(clause, "write the bound beside its parameter, as in `<T: Float>`");
        }
        let mut generics = Generics::default();
        for parameter in &written.params {
            let is_const = matches!(parameter, GenericParam::Const(_));
            let earlier = if is_const { generics.consts.len() } else { generics.types.len() };
            match parameter {
                _ if earlier == MAX_GENERICS => {
                    return refuse(
                        parameter,
                        format!("the limit is {MAX_GENERICS} type and {MAX_GENERICS} const parameters"),
                    );
                }
                GenericParam::Lifetime(_) => {
                    return refuse(parameter, "no lifetime is needed here; remove it");
                }
                GenericParam::Type(_) if !generics.consts.is_empty() => {
                    return refuse(parameter, "put type parameters before const parameters");
                }
                GenericParam::Type(parameter) => {
                    let dtypes = parameter
                        .bounds
                        .iter()
                        .try_fold(DTypes::all(), |all, bound| admitted(bound).map(|these| all.and(these)))?;
                    generics.types.push((parameter.clone(), dtypes));
                }
                GenericParam::Const(parameter) => match generics.scalar(&parameter.ty)?.ty {
                    Type::Known(dtype) if integer_range(dtype).is_some() => {
                        generics.consts.push((parameter.clone(), dtype))
                    }
                    _ => return refuse(&parameter.ty, "a const parameter is an integer or a bool"),
                },
            }
        }
        Ok(generics)
    }

    pub fn const_position(&self, name: &Ident) -> Option<usize> {
        self.consts.iter().position(|(parameter, _)| parameter.ident == *name)
    }

    /// The type, which must be a scalar type or `Row<T>`.
    pub fn shaped(&self, written: &syn::Type) -> syn::Result<Shaped> {
        let mut row = match written {
            syn::Type::Group(group) => return self.shaped(&group.elem),
            syn::Type::Slice(_) | syn::Type::Array(_) => {
                return refuse(
                    written,
                    "an op takes and gives no array; write `Row<T>` for the elements along an axis, or `&[T]` to read by index",
                );
            }
            syn::Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == "Row") => {
                path.path.clone()
            }
            _ => return Ok(Shaped { scalar: self.scalar(written)?, row: None }),
        };
        let arguments = row.segments.last_mut().map(|last| std::mem::take(&mut last.arguments));
        if let Some(PathArguments::AngleBracketed(list)) = arguments
            && let [GenericArgument::Type(element)] = Vec::from_iter(&list.args)[..]
        {
            return Ok(Shaped { scalar: self.scalar(element)?, row: Some(row) });
        }
        refuse(written, "give the row the type of its elements, as in `Row<f32>`")
    }

    /// The type, which must be a dtype or a type parameter.
    pub fn scalar(&self, written: &syn::Type) -> syn::Result<Scalar> {
        let found = match written {
            syn::Type::Group(group) => return self.scalar(&group.elem),
            syn::Type::Paren(paren) => return self.scalar(&paren.elem),
            syn::Type::Path(path) if path.qself.is_none() => self.named(&path.path),
            _ => None,
        };
        let advice = "write a type parameter, bool, i8 to i64, u8 to u64, f16, bf16, f32, f64, e4m3, e5m2, Complex32 or Complex64";
        found.map_or_else(|| refuse(written, format!("this is not a dtype's own name; {advice}")), Ok)
    }

    /// The scalar type that a path names, if any.
    pub fn named(&self, path: &syn::Path) -> Option<Scalar> {
        let generic = |segment: &PathSegment| {
            self.types.iter().position(|(parameter, _)| parameter.ident == segment.ident)
        };
        let last = path.segments.last()?;
        let rust = path.to_token_stream();
        let ty = match (generic(path.segments.first()?), path.segments.len(), last.ident.to_string().as_str())
        {
            (Some(position), 1, _) => Type::Generic(position),
            (Some(position), 2, name) => Type::Derived(Projection::named(name)?, position),
            (Some(_), ..) => return None,
            // A kernel counts in 64 bits.
            (None, _, "usize") => {
                return Some(Scalar { ty: Type::Known(DType::U64), rust: quote_spanned!(path.span()=> u64) });
            }
            (None, _, "isize") => {
                return Some(Scalar { ty: Type::Known(DType::I64), rust: quote_spanned!(path.span()=> i64) });
            }
            (None, ..) => {
                Type::Known(dtype_named(&last.to_token_stream().to_string().replace([' ', ':'], ""))?)
            }
        };
        Some(Scalar { ty, rust })
    }
}

fn dtype_named(name: &str) -> Option<DType> {
    match name {
        "Complex32" | "Complex<f32>" => Some(DType::C32),
        "Complex64" | "Complex<f64>" => Some(DType::C64),
        "F8E4M3" => Some(DType::E4M3),
        "F8E5M2" => Some(DType::E5M2),
        _ => DType::ALL.iter().copied().find(|dtype| dtype.name() == name),
    }
}

fn admitted(bound: &TypeParamBound) -> syn::Result<DTypes> {
    let name = if let TypeParamBound::Trait(bound) = bound { bound.path.segments.last() } else { None };
    name.and_then(|name| DTypes::bound(&name.ident.to_string())).ok_or_else(|| {
        let bounds: Vec<&str> = DTypes::BOUNDS.iter().map(|(name, _)| *name).collect();
        syn::Error::new_spanned(bound, format!("a bound chooses dtypes; write one of {}", bounds.join(", ")))
    })
}
