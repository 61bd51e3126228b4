//! Element types, and the sets of them that an op's bounds stand for.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::op::OpError;
use crate::serialised_as_text;

/// The families of dtypes, in the order in which they promote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Complex,
}

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $kind:ident, $size:literal;)*) => {
        /// The type of a tensor's elements.
        ///
        /// It is serialised as its name. Its discriminant is not stable, as a new dtype may come before it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* $variant,)*
        }

        impl DType {
            /// Every dtype, each before those that it promotes to.
            pub const ALL: &'static [DType] = &[$(DType::$variant),*];

            /// The name that text expressions and the command line use, such as `bf16`.
            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name),* }
            }

            /// The bytes of one element.
            #[inline]
            pub const fn size(self) -> usize {
                const SIZES: &[u8] = &[$($size),*];
                SIZES[self as usize] as usize
            }
        }

        impl Kind {
            /// The family of `dtype`.
            pub const fn of(dtype: DType) -> Kind {
                match dtype { $(DType::$variant => Kind::$kind),* }
            }
        }
    };
}

// Promotion takes the first dtype that fits, so each comes before those that can hold it.
dtypes! {
    /// `bool`, one byte each.
    Bool = "bool", Bool, 1;
    /// `i8`
    I8 = "i8", Signed, 1;
    /// `u8`
    U8 = "u8", Unsigned, 1;
    /// `i16`
    I16 = "i16", Signed, 2;
    /// `u16`
    U16 = "u16", Unsigned, 2;
    /// `i32`
    I32 = "i32", Signed, 4;
    /// `u32`
    U32 = "u32", Unsigned, 4;
    /// `i64`
    I64 = "i64", Signed, 8;
    /// `u64`
    U64 = "u64", Unsigned, 8;
    /// FP8 with 4 exponent bits and no infinity.
    E4M3 = "e4m3", Float, 1;
    /// FP8 with 5 exponent bits.
    E5M2 = "e5m2", Float, 1;
    /// IEEE half precision.
    F16 = "f16", Float, 2;
    /// bfloat16.
    BF16 = "bf16", Float, 2;
    /// `f32`
    F32 = "f32", Float, 4;
    /// `f64`
    F64 = "f64", Float, 8;
    /// Two `f32`: NumPy's `complex64`.
    C32 = "c32", Complex, 8;
    /// Two `f64`: NumPy's `complex128`.
    C64 = "c64", Complex, 16;
}

impl DType {
    /// The dtype that arithmetic on this one is done in: `f32` for narrower floats, else itself.
    #[doc(hidden)]
    pub const fn compute(self) -> DType {
        if matches!(Kind::of(self), Kind::Float) && self.size() < 4 { DType::F32 } else { self }
    }

    pub(crate) fn kind(self) -> Kind {
        Kind::of(self)
    }

    /// Whether it is a float or complex, and so can have a gradient.
    pub fn is_inexact(self) -> bool {
        self.kind() >= Kind::Float
    }

    #[doc(hidden)]
    pub fn real_part(self) -> DType {
        match self {
            DType::C32 => DType::F32,
            DType::C64 => DType::F64,
            real => real,
        }
    }

    pub(crate) fn bits(self) -> DType {
        match self.size() {
            1 => DType::U8,
            2 => DType::U16,
            4 => DType::U32,
            _ => DType::U64,
        }
    }

    /// The C++ type of an element in memory, in the prelude's namespace `ks`.
    pub fn storage_name(self) -> &'static str {
        if self == DType::Bool { "Flag" } else { self.name() }
    }

    /// The part of the prelude that defines the C++ type.
    pub(crate) fn header(self) -> &'static str {
        match self.kind() {
            Kind::Complex => "prelude/complex.cuh",
            _ if self.compute() != self => "prelude/narrow.cuh",
            _ => "prelude/core.cuh",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = OpError;

    /// Takes a dtype's own name, or NumPy's for it.
    fn from_str(name: &str) -> Result<DType, OpError> {
        let numpy_name = |dtype: DType| match (dtype, dtype.kind(), 8 * dtype.size()) {
            (DType::BF16, ..) => "bfloat16".to_owned(),
            (DType::E4M3, ..) => "float8_e4m3fn".to_owned(),
            (DType::E5M2, ..) => "float8_e5m2".to_owned(),
            (_, Kind::Bool, _) => "bool".to_owned(),
            (_, Kind::Unsigned, bits) => format!("uint{bits}"),
            (_, Kind::Signed, bits) => format!("int{bits}"),
            (_, Kind::Float, bits) => format!("float{bits}"),
            (_, Kind::Complex, bits) => format!("complex{bits}"),
        };
        let found = DType::ALL.iter().find(|&&dtype| dtype.name() == name || numpy_name(dtype) == name);
        found.copied().ok_or_else(|| OpError::UnknownDType { name: name.to_owned() })
    }
}

serialised_as_text!(DType);

/// A set of dtypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DTypes(u32);

impl DTypes {
    /// The traits that may bound an op's type parameter, and the families that each admits.
    pub const BOUNDS: &'static [(&'static str, &'static [Kind])] = {
        use Kind::*;
        &[
            ("Element", &[Bool, Unsigned, Signed, Float, Complex]),
            ("Number", &[Unsigned, Signed, Float, Complex]),
            ("Ordered", &[Bool, Unsigned, Signed, Float]),
            ("Real", &[Unsigned, Signed, Float]),
            ("Inexact", &[Float, Complex]),
            ("Float", &[Float]),
            ("Bitwise", &[Bool, Unsigned, Signed]),
            ("Integer", &[Unsigned, Signed]),
        ]
    };

    /// Every dtype.
    pub fn all() -> DTypes {
        DType::ALL.iter().copied().collect()
    }

    /// The dtypes that satisfy the trait of this name.
    pub fn bound(name: &str) -> Option<DTypes> {
        let (_, kinds) = Self::BOUNDS.iter().find(|(bound, _)| *bound == name)?;
        Some(Self::all().iter().filter(|dtype| kinds.contains(&dtype.kind())).collect())
    }

    /// The dtypes in both sets.
    pub fn and(self, other: DTypes) -> DTypes {
        DTypes(self.0 & other.0)
    }

    /// Whether `dtype` is in the set.
    pub fn contains(self, dtype: DType) -> bool {
        self.0 >> dtype as u32 & 1 == 1
    }

    /// The members, in the order of promotion.
    pub fn iter(self) -> impl Iterator<Item = DType> {
        DType::ALL.iter().copied().filter(move |&dtype| self.contains(dtype))
    }
}

impl FromIterator<DType> for DTypes {
    fn from_iter<I: IntoIterator<Item = DType>>(dtypes: I) -> DTypes {
        DTypes(dtypes.into_iter().fold(0, |set, dtype| set | 1 << dtype as u32))
    }
}

pub(crate) fn names(dtypes: impl IntoIterator<Item = DType>, separator: &str) -> String {
    dtypes.into_iter().map(DType::name).collect::<Vec<_>>().join(separator)
}
