//! The intrinsics of integers and bools.

use kernsmith_codegen::dtype::Kind;

use super::{Value, methods};
use crate::{Bitwise, Element, Integer};

impl<T: Element> Value<T> {
    const BITS: u32 = 8 * T::DTYPE.size() as u32;

    /// The two's complement pattern, at the top of a word.
    fn high_bits(self) -> u64 {
        (self.int() as u64) << (u64::BITS - Self::BITS)
    }

    fn low_bits(self) -> u64 {
        self.high_bits() >> (u64::BITS - Self::BITS)
    }
}

methods! { Bitwise:
    fn bit_and(self, other: Self) -> Self { Self::from_int(self.int() & other.int()) }
    fn bit_or(self, other: Self) -> Self { Self::from_int(self.int() | other.int()) }
    fn bit_xor(self, other: Self) -> Self { Self::from_int(self.int() ^ other.int()) }
    fn bit_not(self) -> Self { Self::from_int(self.int() ^ if Self::KIND == Kind::Bool { 1 } else { -1 }) }
}

methods! { Integer:
    fn pow(self, exponent: Value<u32>) -> Self { self.raised(exponent.0.into()) }
    fn is_negative(self) -> Value<bool> { Value(self.int() < 0) }
    fn is_positive(self) -> Value<bool> { Value(self.int() > 0) }
    fn is_power_of_two(self) -> Value<bool> { Value(self.int().count_ones() == 1) }
    fn ilog2(self) -> Value<u32> { Value(self.int().checked_ilog2().unwrap_or(0)) }
    fn abs_diff(self, other: Self) -> Value<T::Bits> { Value::from_int((self.int() - other.int()).abs()) }

    fn saturating_add(self, other: Self) -> Self { Self::saturated(self.int() + other.int()) }
    fn saturating_sub(self, other: Self) -> Self { Self::saturated(self.int() - other.int()) }
    fn saturating_mul(self, other: Self) -> Self { Self::saturated(self.int().saturating_mul(other.int())) }

    fn count_ones(self) -> Value<u32> { Value(self.low_bits().count_ones()) }
    fn count_zeros(self) -> Value<u32> { self.bit_not().count_ones() }
    fn leading_zeros(self) -> Value<u32> { Value(self.high_bits().leading_zeros().min(Self::BITS)) }
    fn trailing_zeros(self) -> Value<u32> { Value(self.low_bits().trailing_zeros().min(Self::BITS)) }
    fn reverse_bits(self) -> Self { Self::from_int(self.high_bits().reverse_bits().into()) }
    fn swap_bytes(self) -> Self { Self::from_int(self.high_bits().swap_bytes().into()) }

    fn wrapping_shl(self, count: Value<u32>) -> Self { self.shl(Value::<u32>(count.0 % Self::BITS)) }
    fn wrapping_shr(self, count: Value<u32>) -> Self { self.shr(Value::<u32>(count.0 % Self::BITS)) }
    fn rotate_right(self, count: Value<u32>) -> Self { self.rotate_left(count.neg()) }

    fn rotate_left(self, count: Value<u32>) -> Self {
        let shifted = u128::from(self.low_bits()) << (count.0 % Self::BITS);
        Self::from_int((shifted | shifted >> Self::BITS) as i128)
    }

    fn div_ceil(self, other: Self) -> Self {
        let rounded_down = self.rem(other).int().signum() * other.int().signum() > 0;
        self.div(other).add(Self::from_int(rounded_down.into()))
    }

    fn range(start: Self, end: Self, inclusive: bool, reversed: bool) -> impl Iterator<Item = Self> {
        let start = start.int();
        let end = end.int() + i128::from(inclusive);
        (start..end).map(move |n| Self::from_int(if reversed { start + end - 1 - n } else { n }))
    }
}

impl<T: Element> Value<T> {
    pub fn shl<Count: Integer>(self, count: Value<Count>) -> Self
    where
        T: Integer,
    {
        Self::from_int(self.int() << count.low_bits().min(Self::BITS.into()))
    }

    pub fn shr<Count: Integer>(self, count: Value<Count>) -> Self
    where
        T: Integer,
    {
        Self::from_int(self.int() >> count.low_bits().min(Self::BITS.into()))
    }

    fn saturated(exact: i128) -> Self
    where
        T: Integer,
    {
        Self::from_int(exact.clamp(Self::limit_min().int(), Self::limit_max().int()))
    }
}
