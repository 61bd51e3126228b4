//! Lists of arguments, and how a job holds them in one.

use smallvec::SmallVec;

use crate::family::{Recorded, copies};
use crate::{Arg, Complex32, Complex64, Input, OpError, Output, Result, Tensor, View, bf16, e4m3, e5m2, f16};

/// One argument of an op on lists.
#[derive(Debug)]
pub enum List<'a> {
    /// A tensor or a view for each time that the op runs. All such lists are equally long.
    Each(Vec<Arg<'a>>),
    /// The same for all.
    Shared(Arg<'a>),
}

/// What an op on lists can read as `T`s: a slice, an array or a `Vec` of tensors or of inputs, or one input for all.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a list of `{T}` inputs nor one of them",
    note = "pass `&Vec<Tensor<{T}>>`, `&[Tensor<{T}>]` or a `Vec` of views; or for all, `&Tensor<{T}>` or a plain `{T}`"
)]
pub trait Inputs<'a, T> {
    #[allow(missing_docs)]
    fn into_list(self) -> List<'a>;
}

/// What it can write `T`s to: a mutable slice, array or `Vec` of tensors, or a `Vec` or an array of outputs.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of `{T}` outputs",
    note = "pass `&mut Vec<Tensor<{T}>>`, `&mut [Tensor<{T}>]` or a `Vec` of mutable views"
)]
pub trait Outputs<'a, T> {
    #[allow(missing_docs)]
    fn into_list(self) -> List<'a>;
}

macro_rules! lists {
    ($([$($generics:tt)*] $trait:ident for $type:ty;)*) => {$(
        impl<'a, T, $($generics)*> $trait<'a, T> for $type {
            fn into_list(self) -> List<'a> {
                List::Each(self.into_iter().map(Into::into).collect())
            }
        }
    )*};
}

lists! {
    [] Inputs for &'a [Tensor<T>];
    [] Inputs for &'a Vec<Tensor<T>>;
    [const N: usize] Inputs for &'a [Tensor<T>; N];
    [I: Input<'a, T>] Inputs for Vec<I>;
    [I: Input<'a, T>, const N: usize] Inputs for [I; N];
    [] Outputs for &'a mut [Tensor<T>];
    [] Outputs for &'a mut Vec<Tensor<T>>;
    [const N: usize] Outputs for &'a mut [Tensor<T>; N];
    [O: Output<'a, T>] Outputs for Vec<O>;
    [O: Output<'a, T>, const N: usize] Outputs for [O; N];
}

impl<'a, T> Inputs<'a, T> for &'a Tensor<T> {
    fn into_list(self) -> List<'a> {
        List::Shared(self.into())
    }
}

impl<'a, T> Inputs<'a, T> for View<'a, T> {
    fn into_list(self) -> List<'a> {
        List::Shared(self.into())
    }
}

macro_rules! numbers {
    ($($plain:ty => $element:ty),*) => {$(
        impl<'a> Inputs<'a, $element> for $plain {
            fn into_list(self) -> List<'a> {
                List::Shared(self.into())
            }
        }
    )*};
}

numbers! {
    bool => bool, i8 => i8, i16 => i16, i32 => i32, i64 => i64, u8 => u8, u16 => u16, u32 => u32, u64 => u64,
    e4m3 => e4m3, e5m2 => e5m2, f16 => f16, bf16 => bf16, f32 => f32, f64 => f64, Complex32 => Complex32, Complex64 => Complex64,
    f32 => e4m3, f32 => e5m2, f32 => f16, f32 => bf16
}

/// The length of each list of a job, or `None` where one argument is shared. Its operands are those, list by list.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lists(SmallVec<[Option<usize>; 8]>);

impl Lists {
    pub fn flatten(lists: Vec<List>) -> (Lists, Vec<Arg>) {
        let mut lengths = SmallVec::new();
        let mut operands = vec![];
        for list in lists {
            match list {
                List::Each(args) => {
                    lengths.push(Some(args.len()));
                    operands.extend(args);
                }
                List::Shared(arg) => {
                    lengths.push(None);
                    operands.push(arg);
                }
            }
        }
        (Lists(lengths), operands)
    }

    /// For each argument, whether it is a list.
    pub fn are_listed(&self) -> impl Iterator<Item = bool> {
        self.0.iter().map(Option::is_some)
    }

    /// For each argument, how many operands it has.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|length| length.unwrap_or(1))
    }

    /// How long the lists are.
    pub fn entries(&self, call: &str, operands: &[Arg]) -> Result<usize> {
        OpError::check_arity(call, self.lengths().sum(), operands.len())?;
        let mut lengths = self.0.iter().flatten();
        let first =
            *lengths.next().ok_or_else(|| OpError::misuse(call, "none of its arguments is a list"))?;
        match lengths.find(|&&length| length != first) {
            Some(other) => {
                Err(OpError::misuse(call, format!("one list has {first} tensors, and another {other}"))
                    .into())
            }
            None => Ok(first),
        }
    }

    /// The op's arguments for one entry of the lists.
    pub fn arguments<'s, 'a>(
        &self,
        operands: &'s [Arg<'a>],
        entry: usize,
    ) -> impl Iterator<Item = &'s Arg<'a>> {
        let mut start = 0;
        self.0.iter().map(move |length| {
            let position = start + length.map_or(0, |_| entry);
            start += length.unwrap_or(1);
            &operands[position]
        })
    }

    /// The same, side by side.
    pub fn entry<'a>(&self, operands: &[Arg<'a>], entry: usize) -> Recorded<'a> {
        copies(self.arguments(operands, entry))
    }
}
