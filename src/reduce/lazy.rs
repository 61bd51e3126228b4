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
    /// Only a reduction takes lists. To anything else they are the wrong number of arguments.
    pub(super) lists: Option<Box<Lists>>,
    element: PhantomData<T>,
}

/// The results of `op`, which must be `T`s, for the macro's launchers.
pub fn lazy<'a, T>(op: Op, args: impl IntoIterator<Item = Arg<'a>>) -> Lazy<'a, T> {
    Lazy { op: Some(op), args: args.into_iter().collect(), lists: None, element: PhantomData }
}

impl<'a, T> From<Many<'a, T>> for Lazy<'a, T> {
    fn from(many: Many<'a, T>) -> Self {
        let (lists, args) = Lists::flatten(many.lists);
        Lazy { op: Some(many.op), args: args.into(), lists: Some(Box::new(lists)), element: PhantomData }
    }
}

macro_rules! plain_inputs {
    ($(impl<$($generic:ident)?> $source:ty => $element:ty;)*) => {$(
        impl<'a, $($generic)?> From<$source> for Lazy<'a, $element> {
            fn from(source: $source) -> Self {
                Lazy { op: None, args: Args::from_iter([source.into()]), lists: None, element: PhantomData }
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
