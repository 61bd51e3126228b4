use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Source, Target};
use crate::op::OpError;

/// A family's description of one kernel, cheap enough to make on every call.
///
/// Its `Hash` is its key in the memory cache, so it must write everything that `render` depends on.
/// It displays as the part of the SKU's name between the family and the target.
pub trait Spec: Hash + fmt::Display {
    /// The family's name.
    const FAMILY: &'static str;

    /// Writes the kernel.
    fn render(&self) -> Result<Source, OpError>;

    /// Its key among the kernels of all families. Two crates may give theirs one name, but not one `render`.
    #[doc(hidden)]
    #[inline]
    fn key(&self) -> impl Hash {
        (Self::render as *const (), self)
    }
}

/// One kernel: a family, an op, dtypes, a variant and a target.
///
/// It prints as its name, such as `elementwise:add:f16,f16>f16:flat.r1.i32.v8.t256x1.dense+dense+dense:sm_90`.
/// It shares the kernel's text, so it can be compiled, inspected or bundled by itself, also after it has been
/// serialised; but to keep one for a later release, save it in a `Record`. Cloning and hashing it are cheap.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sku {
    name: Arc<str>,
    target: Target,
    source: Arc<Source>,
}

impl Sku {
    /// What the kernel is compiled for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The same kernel for another target.
    pub fn for_target(&self, target: Target) -> Sku {
        Sku { target, ..self.clone() }
    }

    /// Whether it can be compiled for `target`. Kernels that use tensor cores need a GPU that has their instructions,
    /// and WebGPU has kernels of its own.
    pub fn suits(&self, target: Target) -> bool {
        match target.capability() {
            _ if self.source.is_wgsl() || target == Target::WEBGPU => {
                self.source.is_wgsl() && target == Target::WEBGPU
            }
            _ if self.source.needs_hopper() => target == Target::HOPPER,
            Some(..80) => !self.source.includes("gemm/mma.cuh"),
            _ => true,
        }
    }

    /// The generated text: the op, and the entry point that instantiates a kernel's template.
    pub fn source(&self) -> &str {
        &self.source.text
    }

    /// The name and text of each header that the source may include.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.source.headers.iter().map(|header| (&header.name[..], &header.text[..]))
    }
}

#[doc(hidden)]
impl Sku {
    pub fn new<S: Spec>(spec: &S, target: Target) -> Result<Sku, OpError> {
        let sku = Sku::from_parts(&format!("{}:{spec}", S::FAMILY), target, spec.render()?);
        sku.check_language().map(|()| sku)
    }

    /// Refuses C++ for WebGPU, and WGSL for anything else.
    pub fn check_language(&self) -> Result<(), OpError> {
        if self.source.is_wgsl() == (self.target == Target::WEBGPU) {
            return Ok(());
        }
        let language = if self.source.is_wgsl() { "WGSL" } else { "CUDA C++" };
        Err(OpError::unsupported(format!("{} is in {language}, which {} cannot run", self.name, self.target)))
    }

    pub fn from_parts(name: &str, target: Target, source: Source) -> Sku {
        Sku { name: name.into(), target, source: Arc::new(source) }
    }

    pub fn name_without_target(&self) -> &str {
        &self.name
    }

    pub fn full_source(&self) -> &Source {
        &self.source
    }
}

impl Hash for Sku {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, self.target).hash(state);
    }
}

impl fmt::Display for Sku {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.target)
    }
}

impl fmt::Debug for Sku {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sku({self})")
    }
}
