use std::marker::PhantomData;

use smallvec::SmallVec;

use crate::many::{Lists, Many};
use crate::{Arg, Dyn, Op, Tensor, View, ViewMut};

pub(crate) type Args<'a> = SmallVec<[Arg<'a>; 4]>;

/// The `T`s that a reduction folds: those of a tensor or a view, or the results of an op's `lazy` form.
#[derive(Debug)]
#[must_use = "nothing is computed until a reduction runs"]
pub struct Lazy<'a, T = Dyn> {
    pub(crate) op: Option<Op>,
    pub(crate) args: Args<'a>,
    element: PhantomData<T>,
}

/// The results of `op`, which must be `T`s, for the macro's launchers.
pub fn lazy<'a, T>(op: Op, args: impl IntoIterator<Item = Arg<'a>>) -> Lazy<'a, T> {
    Lazy { op: Some(op), args: args.into_iter().collect(), element: PhantomData }
}

/// What a reduction takes: whatever gives a [`Lazy`], or an op on [lists of tensors](crate::many).
#[diagnostic::on_unimplemented(
    message = "a reduction cannot take `{Self}`",
    note = "pass a `&Tensor`, a view, or the `lazy` or `many` form of an elementwise op"
)]
pub trait Reducible<'a, T> {
    #[doc(hidden)]
    fn into_source(self) -> Source<'a, T>;
}

/// Elements, and the lists that their arguments make up.
#[derive(Debug)]
pub struct Source<'a, T>(pub(super) Lazy<'a, T>, pub(super) Option<Box<Lists>>);

impl<'a, T, L: Into<Lazy<'a, T>>> Reducible<'a, T> for L {
    fn into_source(self) -> Source<'a, T> {
        Source(self.into(), None)
    }
}

impl<'a, T> Reducible<'a, T> for Many<'a, T> {
    fn into_source(self) -> Source<'a, T> {
        let (lists, args) = Lists::flatten(self.lists);
        Source(lazy(self.op, args), Some(Box::new(lists)))
    }
}

macro_rules! plain_inputs {
    ($(impl<$($generic:ident)?> $source:ty => $element:ty;)*) => {$(
        impl<'a, $($generic)?> From<$source> for Lazy<'a, $element> {
            fn from(source: $source) -> Self {
                Lazy { op: None, args: Args::from_iter([source.into()]), element: PhantomData }
            }
        }
    )*};
}

plain_inputs! {
    impl<T> &'a Tensor<T> => T;
    impl<T> View<'a, T> => T;
    impl<T> &'a View<'a, T> => T;
    impl<T> &'a ViewMut<'a, T> => T;
    impl<> Arg<'a> => Dyn;
}
