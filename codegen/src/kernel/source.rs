//! A kernel's text, with every header that it reaches.

use std::borrow::Cow;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::op::OpError;

/// What each built-in header includes. Reading through them would be half of the time that a kernel takes to render.
static INCLUDED: [OnceLock<Vec<&str>>; kernsmith_templates::HEADERS.len()] = [const { OnceLock::new() }; _];

/// A file that a kernel includes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Header {
    pub name: Cow<'static, str>,
    pub text: Cow<'static, str>,
}

/// All the text that decides a kernel. A kernel in C++ has the same for every target.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Source {
    /// The name of the `__global__` function.
    pub entry: String,
    pub text: String,
    pub headers: Vec<Header>,
}

impl Source {
    /// The kernel `entry` of `text`, which declares it with `KS_ENTRY` in the namespace `ks`.
    ///
    /// The text may include the caller's `own` headers and the built-in ones, which this gathers.
    pub fn new(entry: String, text: String, own: Vec<Header>) -> Source {
        let mut source = Source { entry, text, headers: own };
        let texts = source.headers.iter().map(|header| &header.text[..]).chain([&source.text[..]]);
        let mut wanted: Vec<String> = texts.flat_map(included_names).map(str::to_owned).collect();
        wanted.push(Source::HOST_ENTRY.to_owned());
        while let Some(wanted_name) = wanted.pop() {
            let built_in = kernsmith_templates::HEADERS
                .iter()
                .zip(&INCLUDED)
                .find(|((name, _), _)| *name == wanted_name);
            if let Some((&(name, text), included)) =
                built_in.filter(|_| source.headers.iter().all(|known| known.name != wanted_name))
            {
                source.headers.push(Header { name: name.into(), text: text.into() });
                let included = included.get_or_init(|| included_names(text).collect());
                wanted.extend(included.iter().map(|&name| name.to_owned()));
            }
        }
        source
    }

    /// The header that the host device appends to the text.
    #[doc(hidden)]
    pub const HOST_ENTRY: &'static str = "prelude/host/entry.cuh";

    /// Whether it uses instructions that only sm_90 has, and so is compiled as `sm_90a`.
    #[doc(hidden)]
    pub fn needs_hopper(&self) -> bool {
        self.includes("prelude/hopper.cuh")
    }

    /// Whether a division of `f32`s may be off by 2 ulp.
    #[doc(hidden)]
    pub fn divides_quickly(&self) -> bool {
        self.includes("prelude/quick_division.cuh")
    }

    /// Whether it may have barriers or shuffles, so that its threads are coroutines on the host.
    #[doc(hidden)]
    pub fn is_cooperative(&self) -> bool {
        self.includes("prelude/host/cooperative.cuh")
    }

    /// Whether it is a shader for WebGPU. It is then its header followed by its text.
    #[doc(hidden)]
    pub fn is_wgsl(&self) -> bool {
        self.includes(crate::wgsl::PRELUDE)
    }

    pub(super) fn includes(&self, name: &str) -> bool {
        self.headers.iter().any(|header| header.name == name)
    }

    /// Hashes all of it.
    #[doc(hidden)]
    pub fn digest(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        let headers = self.headers.iter().flat_map(|header| [&header.name[..], &header.text[..]]);
        for part in [&self.entry[..], &self.text[..]].into_iter().chain(headers) {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
        }
        hasher.finalize()
    }
}

fn included_names(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| line.trim_start().strip_prefix("#include")?.split('"').nth(1))
}

/// Adds to a template's variables, which are an object.
pub(crate) fn extend(variables: &mut Value, more: Value) {
    if let (Value::Object(variables), Value::Object(more)) = (variables, more) {
        variables.extend(more);
    }
}

/// Renders a [Tera](https://keats.github.io/tera/) template. An error calls it by `name`.
pub fn render(name: &str, template: &str, variables: &impl Serialize) -> Result<String, OpError> {
    let rendered = tera::Context::from_serialize(variables)
        .and_then(|context| tera::Tera::one_off(template, &context, false));
    rendered.map_err(|error| OpError::Template { name: name.to_owned(), message: error.to_string() })
}
