//! Kernels from a user's own template, as `kernel!` declares them.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::{Map, Value, json};

use crate::dtype::{DType, names};
use crate::kernel::{Header, Source, Spec, render};
use crate::op::signature::Type;
use crate::op::{OpError, identifier};
use crate::value::Exact;

/// How an argument reaches the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// `T`
    Value,
    /// `&[T]`, as `const T*`.
    Read,
    /// `&mut [T]`, as `T*`.
    Write,
}

/// What `kernel!` knows about a kernel.
#[allow(missing_docs)]
pub struct Template {
    pub name: &'static str,
    pub generics: &'static [&'static str],
    pub const_generics: &'static [(&'static str, DType)],
    pub parameters: &'static [(&'static str, Type, Passing)],
    /// The path and text of the file that defines the kernel, then of the files that it includes.
    pub files: &'static [(&'static str, &'static str)],
}

/// A template with its generics given.
#[allow(missing_docs)]
pub struct Kernel<'a> {
    pub template: &'static Template,
    pub types: &'a [DType],
    pub consts: &'a [i128],
}

impl Kernel<'_> {
    fn const_values(&self) -> impl Iterator<Item = (&'static str, DType, i128)> {
        self.template
            .const_generics
            .iter()
            .zip(self.consts)
            .map(|(&(name, dtype), &value)| (name, dtype, value))
    }

    /// A file as a header under its bare name. Its messages and line numbers keep the author's path.
    fn header(&self, path: &str, text: &str) -> Result<Header, OpError> {
        let text = text.trim_start_matches('\u{feff}');
        let text = if path.ends_with(".tera") {
            render(path, text, &self.tera_variables())?
        } else {
            text.to_owned()
        };
        let text = format!("#line 1 \"{}\"\n{text}\n", path.replace('\\', "/").replace('"', "\\\""));
        Ok(Header { name: bare_name(path).to_owned().into(), text: text.into() })
    }

    fn tera_variables(&self) -> Value {
        let types = self
            .template
            .generics
            .iter()
            .zip(self.types)
            .map(|(&name, dtype)| (name, json!(format!("ks::{dtype}"))));
        let consts = self.const_values().map(|(name, dtype, value)| match dtype {
            DType::Bool => (name, json!(value != 0)),
            _ => (name, json!(value)),
        });
        types.chain(consts).map(|(name, value)| (name.to_owned(), value)).collect::<Map<_, _>>().into()
    }
}

fn bare_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

impl Spec for Kernel<'_> {
    const FAMILY: &'static str = "kernel";

    fn render(&self) -> Result<Source, OpError> {
        let Template { name, parameters, files, .. } = *self.template;
        let incomplete = || OpError::misuse(name, "its declaration is incomplete");
        let (path, _) = files.first().ok_or_else(incomplete)?;
        let parameter = |&(_, ty, passing): &(&str, Type, Passing)| {
            let dtype = ty.resolve(self.types).ok_or_else(incomplete)?;
            Ok(match passing {
                Passing::Value => format!("{dtype}"),
                Passing::Read => format!("const {dtype}*"),
                Passing::Write => format!("{dtype}*"),
            })
        };
        let consts = self.const_values().map(|(_, dtype, value)| Exact::Integer(value).to_cpp(dtype));
        let arguments: Vec<String> = self.types.iter().map(DType::to_string).chain(consts).collect();
        // Tera has already put a `.tera` file's generics in.
        let generic = !arguments.is_empty() && !path.ends_with(".tera");

        let entry = format!("kernel_{}", identifier(name));
        let variables = json!({
            "entry": entry,
            "file": bare_name(path),
            "function": if generic { format!("{name}<{}>", arguments.join(", ")) } else { name.to_owned() },
            "parameters": parameters.iter().map(parameter).collect::<Result<Vec<_>, OpError>>()?,
        });
        let headers = files.iter().map(|(path, text)| self.header(path, text)).collect::<Result<_, _>>()?;
        Ok(Source::new(entry, render(Self::FAMILY, kernsmith_templates::CUSTOM, &variables)?, headers))
    }
}

impl Hash for Kernel<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (std::ptr::from_ref(self.template), self.types, self.consts).hash(state);
    }
}

impl fmt::Display for Kernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digest =
            blake3::hash(format!("{:?}{:?}", self.template.files, self.template.parameters).as_bytes());
        let consts: Vec<String> =
            self.const_values().map(|(name, _, value)| format!("{name}={value}")).collect();
        let dtypes = names(self.types.iter().copied(), ",");
        write!(f, "{}#{}:{dtypes}:{}", self.template.name, &digest.to_hex()[..8], consts.join(","))
    }
}
