//! An op's body on plain numbers.
//!
//! In the Rust that `#[op]` writes, every scalar is a [`Value`]. Its methods are the language's intrinsics,
//! and their bounds are what rustc checks a body against. They are total, where Rust's own operators panic.
//!
//! Each works on exact values and then rounds or wraps to the compute type. For f32 that means going through
//! f64, which gives the correctly rounded result for arithmetic and `sqrt`.

#![allow(missing_docs, clippy::should_implement_trait, clippy::wrong_self_convention)]

mod complex;
mod float;
mod integer;
pub mod mapping;
mod number;
pub mod row;
pub mod sweep;
pub mod table;

use kernsmith_codegen::value::{Exact, Limit, overflows};
use kernsmith_runtime::element::Convert;

use crate::{Complex32, Complex64, DType, Element, Float, Inexact, Number, Real, bf16, e4m3, e5m2, f16};

/// A `T` while an op works on it, held in the type that `T` computes in.
#[derive(Clone, Copy)]
pub struct Value<T: Element>(T::Compute);

impl<T: Element> Value<T> {
    pub fn new(stored: T) -> Self {
        Value(stored.into_compute_type())
    }

    pub fn get(self) -> T {
        T::from_compute_type(self.0)
    }

    pub fn cast<U: Element>(self) -> Value<U> {
        Value::new(U::from_exact_value(self.into_exact_value()))
    }

    pub fn unrounded<U: Element>(value: Value<U>) -> Self {
        Self::of(value.into_exact_value())
    }

    pub fn constant(self) -> (DType, Exact) {
        (T::DTYPE, self.into_exact_value())
    }

    /// `scalar` cannot fail, so it does not compile for a `T` that a launch would refuse. rustc names both generics.
    pub fn integer<const LITERAL: i128>() -> Self
    where
        T: Number,
    {
        const { assert!(!overflows(LITERAL, T::DTYPE), "a literal of the op is out of range for this dtype") };
        Self::of(Exact::Integer(LITERAL))
    }

    pub fn float(single: u32, double: u64) -> Self
    where
        T: Inexact,
    {
        let is_double = matches!(T::DTYPE, DType::F64 | DType::C64);
        Self::of(Exact::Float(if is_double { f64::from_bits(double) } else { f32::from_bits(single).into() }))
    }

    fn into_exact_value(self) -> Exact {
        self.0.into_exact_value()
    }

    fn of(exact: Exact) -> Self {
        Value(Convert::from_exact_value(exact))
    }
}

/// Defines methods that each need a bound on `T`, so that rustc's error is the bound's own.
macro_rules! methods {
    ($bound:path: $(fn $name:ident($($parameters:tt)*) -> $result:ty $body:block)*) => {
        impl<T: $crate::Element> $crate::value::Value<T> {
            $(pub fn $name($($parameters)*) -> $result where T: $bound $body)*
        }
    };
}
use methods;

methods! { Real:
    fn limit_min() -> Self { Self::of(Limit::Min.of(T::DTYPE)) }
    fn limit_max() -> Self { Self::of(Limit::Max.of(T::DTYPE)) }
    fn limit_bits() -> Value<u32> { Value::of(Limit::Bits.of(T::DTYPE)) }
}

methods! { Float:
    fn limit_min_positive() -> Self { Self::of(Limit::MinPositive.of(T::DTYPE)) }
    fn limit_epsilon() -> Self { Self::of(Limit::Epsilon.of(T::DTYPE)) }
}

/// A Rust constant that a body may name.
#[diagnostic::on_unimplemented(
    message = "an op cannot use a constant of type `{Self}`",
    note = "an array can be indexed, looped over, or lent to a table as `&NAME`; of a struct, name one field"
)]
pub trait Constant {
    type Element: Element;
    fn element(self) -> Self::Element;
}

pub fn lift<C: Constant>(constant: C) -> Value<C::Element> {
    Value::new(constant.element())
}

/// The dtype of the field that `read` gives.
pub fn field_dtype<S, C: Constant>(_read: fn(&S) -> C) -> DType {
    C::Element::DTYPE
}

#[diagnostic::on_unimplemented(
    message = "this takes two numbers of one dtype, and they are `{A}` and `{B}`",
    label = "this is `{B}`",
    note = "convert one with `as {A}`, or by `{A}::unrounded(..)` to keep the digits that a narrow float would lose"
)]
pub trait Alike<A: Element, B: Element> {
    fn same(operand: Value<B>) -> Value<A>;
}

impl<T: Element> Alike<T, T> for () {
    fn same(operand: Value<T>) -> Value<T> {
        operand
    }
}

/// Two operands that must have one dtype. rustc knows both when it reaches `second`, and so gives `Alike`'s message.
pub struct Pair<A: Element, B: Element>(pub Value<A>, pub Value<B>);

impl<A: Element, B: Element> Pair<A, B> {
    pub fn second(self) -> Value<A>
    where
        (): Alike<A, B>,
    {
        <()>::same(self.1)
    }
}

macro_rules! constants {
    ($($type:ty),*; $($pointer_sized:ty => $fixed:ty),*) => {
        $(impl Constant for $type {
            type Element = $type;
            fn element(self) -> $type {
                self
            }
        })*
        $(impl Constant for $pointer_sized {
            type Element = $fixed;
            fn element(self) -> $fixed {
                self as $fixed
            }
        })*
    };
}

constants!(bool, i8, i16, i32, i64, u8, u16, u32, u64, e4m3, e5m2, f16, bf16, f32, f64, Complex32, Complex64; usize => u64, isize => i64);

/// What a `match` sees of a value.
#[diagnostic::on_unimplemented(
    message = "a `match` takes numbers, and this is `{Self}`",
    note = "to match each element of a row, put the `match` in an elementwise op and call that"
)]
pub trait Plain {
    type Plain;
    fn plain(self) -> Self::Plain;
}

impl<T: Element> Plain for Value<T> {
    type Plain = T::Compute;
    fn plain(self) -> T::Compute {
        self.0
    }
}

macro_rules! plain_tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: Plain, $($rest: Plain),*> Plain for ($first, $($rest),*) {
            type Plain = ($first::Plain, $($rest::Plain),*);
            fn plain(self) -> Self::Plain {
                let ($first, $($rest),*) = self;
                ($first.plain(), $($rest.plain()),*)
            }
        }
        plain_tuples!($($rest)*);
    };
}

plain_tuples!(A B C D E F G H);
