//! Reads an op's parameters.

use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::op::signature::{Form, MAX_TABLE_RANK, Role, Type};
use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::{Attribute, Block, FnArg, Ident, LitInt, Meta, Pat, PatIdent, Token};

use super::{Generics, Scalar, Shaped, refuse};

/// One that was written, or one field of a struct that was.
pub struct Parameter {
    pub binding: PatIdent,
    /// For a table, its elements' type. For a field, the struct's.
    pub shaped: Shaped,
    pub role: Role,
    pub form: Form,
    pub field: Option<Ident>,
}

impl Parameter {
    /// A struct gives one for each field that the `body` reads, as a macro cannot see its declaration.
    pub fn parse(input: &FnArg, generics: &Generics, body: &Block) -> syn::Result<Vec<Parameter>> {
        let FnArg::Typed(input) = input else {
            return refuse(input, "an op is a free function; remove `self`");
        };
        let Pat::Ident(binding @ PatIdent { by_ref: None, subpat: None, .. }) = &*input.pat else {
            return refuse(&input.pat, "give the parameter a plain name");
        };
        let new =
            |shaped, role, form| Parameter { binding: binding.clone(), shaped, role, form, field: None };
        let parameter = match (ungrouped(&input.ty), &input.attrs[..]) {
            (written, [marker]) if marker.path().is_ident("index") => {
                new(index_type(written, generics)?, Role::Index, index_form(marker)?)
            }
            (_, [.., other]) => return refuse(other, "the only attribute of a parameter is `#[index]`"),
            (syn::Type::Reference(reference), _) if reference.mutability.is_some() => {
                new(generics.shaped(&reference.elem)?, Role::Update, Form::Element)
            }
            (syn::Type::Reference(reference), _) => {
                let (element, rank) = table_type(reference)?;
                new(Shaped { scalar: generics.scalar(element)?, row: None }, Role::Read, Form::Table(rank))
            }
            (written, _) => match generics.shaped(written) {
                Ok(shaped) => new(shaped, Role::Read, Form::Element),
                Err(error) => return fields_of(binding, written, body).ok_or(error),
            },
        };
        Ok(vec![parameter])
    }

    /// What errors call it.
    pub fn name(&self) -> String {
        let own = self.binding.ident.unraw();
        self.field.as_ref().map_or_else(|| own.to_string(), |field| format!("{own}.{}", field.unraw()))
    }

    pub fn table_rank(&self) -> Option<usize> {
        if let Form::Table(rank) = self.form { Some(rank.into()) } else { None }
    }

    /// The type that a body on plain numbers holds it in, or its whole struct.
    pub fn held(&self, support: &TokenStream) -> TokenStream {
        let ty = &self.shaped.scalar.rust;
        match self.table_rank() {
            Some(rank) => quote_spanned!(ty.span()=> #support::Table<'_, #ty, #rank>),
            None if self.field.is_some() => quote!(#ty),
            None => self.shaped.held(support),
        }
    }
}

fn ungrouped(mut written: &syn::Type) -> &syn::Type {
    while let syn::Type::Group(group) = written {
        written = &group.elem;
    }
    written
}

fn index_type(written: &syn::Type, generics: &Generics) -> syn::Result<Shaped> {
    let shaped = generics.shaped(written)?;
    if shaped.row.is_some() {
        return refuse(
            written,
            "here the index is the row's number, a `u64`; along the row, write `x.positions()`",
        );
    }
    if shaped.scalar.ty != Type::Known(DType::U64) {
        return refuse(written, "an element's index is a `u64`");
    }
    Ok(shaped)
}

fn index_form(marker: &Attribute) -> syn::Result<Form> {
    if let Meta::Path(_) = marker.meta {
        return Ok(Form::Element);
    }
    let axis = |input: ParseStream| {
        let sign = if input.parse::<Option<Token![-]>>()?.is_some() { -1 } else { 1 };
        Ok(sign * input.parse::<LitInt>()?.base10_parse::<i8>()?)
    };
    let advice = "write `#[index]`, or for one axis `#[index(0)]`, or `#[index(-1)]` for the last";
    marker.parse_args_with(axis).map(Form::Coordinate).or_else(|_| refuse(marker, advice))
}

/// The elements' type, and how many axes they have.
fn table_type(reference: &syn::TypeReference) -> syn::Result<(&syn::Type, u8)> {
    let mut element = ungrouped(&reference.elem);
    let mut rank = 0;
    while let syn::Type::Slice(slice) = element {
        element = ungrouped(&slice.elem);
        rank += 1;
    }
    match (element, rank) {
        (syn::Type::Array(_), _) => {
            refuse(element, "a table has the size of its tensor; write `[T]` for each axis")
        }
        (syn::Type::Reference(_), _) => refuse(element, "a table of two axes is `&[[T]]`; remove this `&`"),
        (_, 0) => refuse(
            reference,
            "an op takes one element or a `Row<T>` by value; remove the `&`, or write `&[T]` for a table",
        ),
        (_, 1..=MAX_TABLE_RANK) => Ok((element, rank as u8)),
        _ => refuse(reference, format!("a table has at most {MAX_TABLE_RANK} axes")),
    }
}

/// `None` unless the body treats the parameter as a struct.
fn fields_of(binding: &PatIdent, written: &syn::Type, body: &Block) -> Option<Vec<Parameter>> {
    let mut fields = vec![];
    find_fields(&binding.ident, body.to_token_stream(), &mut fields);
    if !matches!(written, syn::Type::Path(_)) || fields.iter().all(|field| field == "re" || field == "im") {
        return None;
    }
    // The definition fills in each one's dtype.
    let scalar = Scalar { ty: Type::Generic(usize::MAX), rust: written.to_token_stream() };
    let parameter = |field| Parameter {
        binding: binding.clone(),
        shaped: Shaped { scalar: scalar.clone(), row: None },
        role: Role::Read,
        form: Form::Element,
        field: Some(field),
    };
    Some(fields.into_iter().map(parameter).collect())
}

/// Adds each `field` of a `name.field` that is no call, once.
fn find_fields(name: &Ident, tokens: TokenStream, fields: &mut Vec<Ident>) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    for start in 0..tokens.len() {
        match &tokens[start..] {
            [TokenTree::Group(group), ..] => find_fields(name, group.stream(), fields),
            [_, _, _, TokenTree::Group(group), ..] if group.delimiter() == Delimiter::Parenthesis => {}
            [TokenTree::Ident(owner), TokenTree::Punct(dot), TokenTree::Ident(field), ..]
                if owner == name
                    && dot.as_char() == '.'
                    && dot.spacing() == Spacing::Alone
                    && !fields.contains(field) =>
            {
                fields.push(field.clone())
            }
            _ => {}
        }
    }
}
