//! What an op takes and gives, before its type parameters are known.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::dtype::{DType, DTypes};

/// A scalar type as an op's author wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    /// `f32`
    Known(DType),
    /// `T`, by its position among the type parameters.
    Generic(usize),
    /// `T::Real`
    Derived(Projection, usize),
}

/// A type that follows from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Projection {
    /// The type of a complex number's parts; any other type itself.
    Real,
    /// The unsigned integer of the same width.
    Bits,
}

impl Projection {
    pub(crate) fn apply(self, dtype: DType) -> DType {
        match self {
            Projection::Real => dtype.real_part(),
            Projection::Bits => dtype.bits(),
        }
    }
}

impl Type {
    /// The dtype, given those of the type parameters.
    pub fn resolve(self, generics: &[DType]) -> Option<DType> {
        match self {
            Type::Known(dtype) => Some(dtype),
            Type::Generic(position) => generics.get(position).copied(),
            Type::Derived(projection, position) => generics.get(position).map(|&of| projection.apply(of)),
        }
    }
}

/// What a kernel does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// A plain parameter.
    Read,
    /// A `&mut` parameter.
    Update,
    /// A result.
    Write,
    /// An `#[index]` parameter, which the kernel supplies itself.
    Index,
}

impl Role {
    /// Whether the kernel stores to the operand.
    pub fn writes(self) -> bool {
        matches!(self, Role::Update | Role::Write)
    }
}

/// One parameter of an op.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Parameter {
    pub name: String,
    pub ty: Type,
    pub role: Role,
}

/// The generics, parameters and results of an op.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Signature {
    /// Each type parameter, and the dtypes that its bounds admit.
    pub generics: Vec<(String, DTypes)>,
    pub const_generics: Vec<(String, DType)>,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Type>,
}

impl Signature {
    /// The parameters that a launch needs an argument for.
    pub fn arguments(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.role != Role::Index)
    }
}

/// As in Rust, such as `<T>(a: T, b: T) -> bool`.
impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let generic = |position: usize| self.generics.get(position).map_or("_", |(name, _)| name);
        let name = |ty: &Type| match *ty {
            Type::Known(dtype) => dtype.to_string(),
            Type::Generic(position) => generic(position).to_owned(),
            Type::Derived(projection, position) => format!("{}::{projection:?}", generic(position)),
        };
        if !self.generics.is_empty() {
            write!(f, "<{}>", (0..self.generics.len()).map(generic).collect::<Vec<_>>().join(", "))?;
        }
        let parameter = |p: &Parameter| {
            format!("{}: {}{}", p.name, if p.role.writes() { "&mut " } else { "" }, name(&p.ty))
        };
        write!(f, "({})", self.arguments().map(parameter).collect::<Vec<_>>().join(", "))?;
        match &self.results[..] {
            [] => Ok(()),
            [only] => write!(f, " -> {}", name(only)),
            several => write!(f, " -> ({})", several.iter().map(name).collect::<Vec<_>>().join(", ")),
        }
    }
}
