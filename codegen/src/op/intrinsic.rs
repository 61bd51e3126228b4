//! The operators and methods of the op language.
//!
//! Each has two definitions under its name, which tests hold together: a function in the prelude's
//! `integer`, `real` or `complex` namespace, and a method of kernsmith's `Value`.

use super::signature::Projection;
use crate::dtype::DType;

/// The type of an intrinsic's argument or result, in terms of the type that it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Term {
    Own,
    Known(DType),
    Derived(Projection),
    /// Any integer type, as for a shift's count.
    Free,
}

/// An operator or a method.
#[derive(Clone, Copy, Debug)]
pub struct Intrinsic {
    /// The function in the prelude.
    pub(crate) function: &'static str,
    pub(crate) arguments: &'static [Term],
    pub(crate) result: Term,
}

const BOOL: Term = Term::Known(DType::Bool);
const U32: Term = Term::Known(DType::U32);
const REAL: Term = Term::Derived(Projection::Real);
const BITS: Term = Term::Derived(Projection::Bits);
use Term::{Free, Own};

#[rustfmt::skip]
const TABLE: &[(&[Term], Term, &str)] = &[
    (&[Own], Own, "neg bit_not abs signum recip conj floor ceil trunc round round_ties_even fract sqrt cbrt \
        exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc \
        to_degrees to_radians swap_bytes reverse_bits"),
    (&[Own, Own], Own, "add sub mul div rem bit_and bit_or bit_xor min max power log atan2 hypot copysign nextafter \
        rem_euclid div_euclid div_ceil saturating_add saturating_sub saturating_mul"),
    (&[Own, Own, Own], Own, "clamp mul_add"),
    (&[Own], BOOL, "is_nan is_infinite is_finite is_sign_negative is_sign_positive is_negative is_positive \
        is_power_of_two"),
    (&[Own, Own], BOOL, "eq ne lt le gt ge"),
    (&[Own], U32, "count_ones count_zeros leading_zeros trailing_zeros ilog2"),
    (&[Own, U32], Own, "pow rotate_left rotate_right wrapping_shl wrapping_shr"),
    (&[Own, Term::Known(DType::I32)], Own, "powi"),
    (&[Own, Free], Own, "shl shr"),
    (&[Own], REAL, "re im norm norm_sqr arg"),
    (&[REAL, REAL], Own, "from_parts"),
    (&[Own], BITS, "to_bits"),
    (&[BITS], Own, "from_bits"),
    (&[Own, Own], BITS, "abs_diff"),
];

/// Rust's names for what the language's operators already do.
const ALIASES: &[(&str, &str)] = &[
    ("powf", "power"),
    ("wrapping_add", "add"),
    ("wrapping_sub", "sub"),
    ("wrapping_mul", "mul"),
    ("wrapping_div", "div"),
    ("wrapping_rem", "rem"),
    ("wrapping_neg", "neg"),
    ("wrapping_abs", "abs"),
    ("wrapping_pow", "pow"),
];

impl Intrinsic {
    /// The intrinsic that an op's body calls `name`.
    pub fn named(name: &str) -> Option<Intrinsic> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, meaning)| meaning);
        Self::all().find(|intrinsic| intrinsic.function == name)
    }

    /// Every intrinsic.
    pub fn all() -> impl Iterator<Item = Intrinsic> {
        TABLE.iter().flat_map(|&(arguments, result, names)| {
            names.split_whitespace().map(move |function| Intrinsic { function, arguments, result })
        })
    }

    /// Its own name, which an alias is not.
    pub fn name(self) -> &'static str {
        self.function
    }

    /// Whether it is called on a value, and not on a type.
    pub fn is_method(self) -> bool {
        self.arguments.first() == Some(&Own)
    }

    /// The C++ operator that means the same for floats and complex numbers.
    pub(crate) fn infix(self) -> Option<&'static str> {
        const INFIX: &[(&str, &str)] = &[
            ("add", "+"),
            ("sub", "-"),
            ("mul", "*"),
            ("div", "/"),
            ("eq", "=="),
            ("ne", "!="),
            ("lt", "<"),
            ("le", "<="),
            ("gt", ">"),
            ("ge", ">="),
        ];
        INFIX.iter().find(|(name, _)| *name == self.function).map(|(_, operator)| *operator)
    }

    /// Whether it works on the stored type's codes, and not on the computed value.
    pub(crate) fn needs_storage_type(self) -> bool {
        matches!(self.function, "nextafter" | "to_bits" | "from_bits")
    }

    /// Whether it can tell one NaN from another.
    pub(crate) fn sees_nan_bits(self) -> bool {
        matches!(
            self.function,
            "copysign" | "is_sign_negative" | "is_sign_positive" | "to_bits" | "from_bits"
        )
    }
}
