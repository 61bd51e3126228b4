//! The operators and methods of the op language.
//!
//! Each has two definitions under its name, which tests hold together: a function in the prelude's
//! `integer`, `real` or `complex` namespace, and a method of kernsmith's `Value`.

use serde::{Deserialize, Serialize};

use self::Term::{AnyInteger, Bits, Own, Real};
use crate::dtype::DType;

/// The type of an intrinsic's operand or result, in terms of the dtype that the intrinsic belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Term {
    Own,
    Known(DType),
    /// The dtype of its real part.
    Real,
    /// The unsigned integer of its width.
    Bits,
    /// As for a shift's count.
    AnyInteger,
}

const BOOL: Term = Term::Known(DType::Bool);
const I32: Term = Term::Known(DType::I32);
const U32: Term = Term::Known(DType::U32);

macro_rules! intrinsics {
    ($($operands:tt -> $result:ident { $($variant:ident $name:ident,)* })*) => {
        /// An operator or a method.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[allow(missing_docs)]
        pub enum Intrinsic {
            $($($variant,)*)*
        }

        impl Intrinsic {
            /// Every intrinsic.
            pub const ALL: &'static [Intrinsic] = &[$($(Intrinsic::$variant,)*)*];

            /// Its name in an op's body and in the prelude.
            pub fn name(self) -> &'static str {
                match self { $($(Intrinsic::$variant => stringify!($name),)*)* }
            }

            pub(crate) fn operands(self) -> &'static [Term] {
                match self { $($(Intrinsic::$variant)|* => &$operands,)* }
            }

            pub(crate) fn result(self) -> Term {
                match self { $($(Intrinsic::$variant)|* => $result,)* }
            }
        }
    };
}

intrinsics! {
    [Own] -> Own {
        Neg neg, BitNot bit_not, Abs abs, Signum signum, Recip recip, Conj conj, Floor floor,
        Ceil ceil, Trunc trunc, Round round, RoundTiesEven round_ties_even, Fract fract,
        Sqrt sqrt, Rsqrt rsqrt, Cbrt cbrt, Exp exp, Exp2 exp2, ExpM1 exp_m1, Ln ln, Log2 log2, Log10 log10,
        Ln1p ln_1p, Sin sin, Cos cos, Tan tan, Asin asin, Acos acos, Atan atan, Sinh sinh,
        Cosh cosh, Tanh tanh, Asinh asinh, Acosh acosh, Atanh atanh, Erf erf, Erfc erfc,
        ToDegrees to_degrees, ToRadians to_radians, SwapBytes swap_bytes,
        ReverseBits reverse_bits,
    }
    [Own, Own] -> Own {
        Add add, Sub sub, Mul mul, Div div, Rem rem, BitAnd bit_and, BitOr bit_or,
        BitXor bit_xor, Min min, Max max, Power power, Log log, Atan2 atan2, Hypot hypot,
        Copysign copysign, Nextafter nextafter, RemEuclid rem_euclid, DivEuclid div_euclid,
        DivCeil div_ceil, SaturatingAdd saturating_add, SaturatingSub saturating_sub,
        SaturatingMul saturating_mul,
    }
    [Own, Own, Own] -> Own { Clamp clamp, MulAdd mul_add, }
    [Own] -> BOOL {
        IsNan is_nan, IsInfinite is_infinite, IsFinite is_finite,
        IsSignNegative is_sign_negative, IsSignPositive is_sign_positive,
        IsNegative is_negative, IsPositive is_positive, IsPowerOfTwo is_power_of_two,
    }
    [Own, Own] -> BOOL { Eq eq, Ne ne, Lt lt, Le le, Gt gt, Ge ge, }
    [Own] -> U32 {
        CountOnes count_ones, CountZeros count_zeros, LeadingZeros leading_zeros,
        TrailingZeros trailing_zeros, Ilog2 ilog2,
    }
    [Own, U32] -> Own {
        Pow pow, RotateLeft rotate_left, RotateRight rotate_right, WrappingShl wrapping_shl,
        WrappingShr wrapping_shr,
    }
    [Own, I32] -> Own { Powi powi, }
    [Own, AnyInteger] -> Own { Shl shl, Shr shr, }
    [Own] -> Real { Re re, Im im, Norm norm, NormSqr norm_sqr, Arg arg, }
    [Real, Real] -> Own { FromParts from_parts, }
    [Own] -> Bits { ToBits to_bits, }
    [Bits] -> Own { FromBits from_bits, }
    [Own, Own] -> Bits { AbsDiff abs_diff, }
}

/// Rust's names for what the language's operators already do.
const ALIASES: &[(&str, Intrinsic)] = &[
    ("powf", Intrinsic::Power),
    ("wrapping_add", Intrinsic::Add),
    ("wrapping_sub", Intrinsic::Sub),
    ("wrapping_mul", Intrinsic::Mul),
    ("wrapping_div", Intrinsic::Div),
    ("wrapping_rem", Intrinsic::Rem),
    ("wrapping_neg", Intrinsic::Neg),
    ("wrapping_abs", Intrinsic::Abs),
    ("wrapping_pow", Intrinsic::Pow),
];

impl Intrinsic {
    /// The intrinsic that an op's body calls `name`.
    pub fn named(name: &str) -> Option<Intrinsic> {
        let own_names = Self::ALL.iter().map(|&intrinsic| (intrinsic.name(), intrinsic));
        let mut names = own_names.chain(ALIASES.iter().copied());
        names.find(|&(known, _)| known == name).map(|(_, intrinsic)| intrinsic)
    }

    /// Whether it is called on a value, and not on a type.
    pub fn is_method(self) -> bool {
        self.operands().first() == Some(&Own)
    }

    /// Whether it is a method that takes more values, all of its own dtype.
    pub fn takes_likes(self) -> bool {
        self.operands().len() > 1 && self.operands().iter().all(|&term| term == Own)
    }

    /// Whether it works on the stored type's encoding, and not on the computed value.
    pub(crate) fn needs_storage_type(self) -> bool {
        matches!(self, Self::Nextafter | Self::ToBits | Self::FromBits)
    }

    /// Whether it can tell one NaN from another.
    pub(crate) fn sees_nan_bits(self) -> bool {
        matches!(
            self,
            Self::Copysign | Self::IsSignNegative | Self::IsSignPositive | Self::ToBits | Self::FromBits
        )
    }
}
