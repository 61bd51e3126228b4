//! What an op is given.

use candle_core::{Tensor, Var};
use kernsmith::Scalar;

/// A tensor, or a plain number. A number takes the dtype that the op needs there.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Operand {
    Tensor(Tensor),
    Number(Scalar),
}

impl Operand {
    pub(crate) fn tensor(&self) -> Option<&Tensor> {
        if let Operand::Tensor(tensor) = self { Some(tensor) } else { None }
    }
}

impl From<&Tensor> for Operand {
    fn from(tensor: &Tensor) -> Operand {
        Operand::Tensor(tensor.clone())
    }
}

impl From<&Var> for Operand {
    fn from(variable: &Var) -> Operand {
        variable.as_tensor().into()
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl From<$number> for Operand {
            fn from(number: $number) -> Operand {
                Operand::Number(number.into())
            }
        }
    )*};
}

numbers!(bool u8 u32 u64 i32 i64 f32 f64);

/// A tuple of up to 12 `&Tensor`s, `&Var`s and numbers, or a `Vec` of any number of [`Operand`]s.
pub trait Operands {
    /// In order.
    fn into_vec(self) -> Vec<Operand>;
}

impl Operands for Vec<Operand> {
    fn into_vec(self) -> Vec<Operand> {
        self
    }
}

impl Operands for () {
    fn into_vec(self) -> Vec<Operand> {
        vec![]
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Into<Operand>, $($rest: Into<Operand>),*> Operands for ($first, $($rest),*) {
            #[allow(non_snake_case)]
            fn into_vec(self) -> Vec<Operand> {
                let ($first, $($rest),*) = self;
                vec![$first.into(), $($rest.into()),*]
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
