//! Reads the declarations of `kernel!`.

use kernsmith_codegen::custom::Passing;
use kernsmith_codegen::kernel::MAX_PARAMETERS;
use proc_macro2::TokenStream;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, FnArg, Ident, LitStr, Pat, ReturnType, Safety, Signature, Token, Type, Visibility};

use super::{Generics, Scalar, refuse};

pub struct Kernel {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub name: Ident,
    pub generics: Generics,
    pub parameters: Vec<(Ident, Scalar, Passing)>,
    pub files: Vec<LitStr>,
}

pub fn kernels(input: TokenStream) -> syn::Result<Vec<Kernel>> {
    let all = |input: ParseStream| Punctuated::<Kernel, Token![;]>::parse_terminated_with(input, kernel);
    Ok(all.parse2(input)?.into_iter().collect())
}

fn kernel(input: ParseStream) -> syn::Result<Kernel> {
    let attributes = input.call(Attribute::parse_outer)?;
    let visibility = input.parse()?;
    let signature = input.parse::<Signature>()?;
    if !matches!(signature.safety, Safety::Unsafe(_)) {
        return refuse(
            signature.fn_token,
            "nothing can check a kernel's C++, so launching it is unsafe; write `unsafe fn`",
        );
    }
    if let ReturnType::Type(..) = signature.output {
        return refuse(signature.output, "a kernel returns nothing; write to a `&mut [T]` parameter");
    }
    if signature.inputs.len() > MAX_PARAMETERS {
        return refuse(signature.inputs, format!("a kernel has at most {MAX_PARAMETERS} parameters"));
    }
    if input.parse::<Option<Token![=]>>()?.is_none() {
        return refuse(signature, "name the kernel's file after its signature, as in `= \"softmax.cuh\";`");
    }
    let files: Vec<LitStr> =
        Punctuated::<_, Token![,]>::parse_separated_nonempty(input)?.into_iter().collect();
    let bare_name = |file: &LitStr| file.value().rsplit(['/', '\\']).next().map(str::to_owned);
    if let Some((_, twin)) = files
        .iter()
        .enumerate()
        .find(|&(n, file)| files[..n].iter().any(|seen| bare_name(seen) == bare_name(file)))
    {
        return refuse(twin, "files are included by their bare names, and another has this one; rename it");
    }
    let generics = Generics::parse(&signature.generics)?;
    let parameters =
        signature.inputs.iter().map(|input| parameter(input, &generics)).collect::<syn::Result<_>>()?;
    Ok(Kernel { attributes, visibility, name: signature.ident, generics, parameters, files })
}

fn parameter(input: &FnArg, generics: &Generics) -> syn::Result<(Ident, Scalar, Passing)> {
    let FnArg::Typed(input) = input else {
        return refuse(input, "a kernel is a free function; remove `self`");
    };
    if let Some(attribute) = input.attrs.first() {
        return refuse(attribute, "a kernel's parameters take no attributes; remove this");
    }
    let Pat::Ident(binding) = &*input.pat else {
        return refuse(&input.pat, "give the parameter a plain name");
    };
    let (written, passing) = match &*input.ty {
        Type::Reference(reference) => match &*reference.elem {
            Type::Slice(slice) => {
                (&*slice.elem, if reference.mutability.is_some() { Passing::Write } else { Passing::Read })
            }
            _ => return refuse(reference, "write `&[T]` for `const T*`, or `&mut [T]` for `T*`"),
        },
        Type::Ptr(pointer) => return refuse(pointer, "write `&[T]` for `const T*`, or `&mut [T]` for `T*`"),
        written => (written, Passing::Value),
    };
    if matches!(written, Type::Path(path) if path.path.is_ident("usize") || path.path.is_ident("isize")) {
        return refuse(written, "say how wide the kernel's parameter is: `u32`, `i32`, `u64` or `i64`");
    }
    Ok((binding.ident.clone(), generics.scalar(written)?, passing))
}
