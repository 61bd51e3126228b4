//! Calls that map over rows. The types of a call's arguments decide whether it does, and what it gives.

use super::Value;
use super::row::{Extent, Row};
use crate::Element;

/// Calls `function` once, or else for each element if a row is given where it takes a number.
pub fn apply<Parameters, Results, Arguments>(
    function: impl Fn(Parameters) -> Results,
    arguments: Arguments,
) -> <Arguments::Calls as Gives<Results>>::Output
where
    Arguments: Pass<Parameters, Calls: Gives<Results>>,
{
    Arguments::Calls::call(arguments.extent(), |position| function(arguments.pass(position)))
}

/// How often a function is called, as its arguments decide.
pub trait Calls {
    /// For these arguments and some others.
    type With<Other: Calls>: Calls;
    type WithWholeRow: Calls;
    type WithEachElement: Calls;
}

/// With numbers alone.
pub struct Once;
/// Once, as it takes a row.
pub struct OnWholeRows;
pub struct ForEachElement;
/// It takes a row, and is given another in place of a number.
pub struct Never;

impl Calls for Once {
    type With<Other: Calls> = Other;
    type WithWholeRow = OnWholeRows;
    type WithEachElement = ForEachElement;
}

impl Calls for OnWholeRows {
    type With<Other: Calls> = Other::WithWholeRow;
    type WithWholeRow = OnWholeRows;
    type WithEachElement = Never;
}

impl Calls for ForEachElement {
    type With<Other: Calls> = Other::WithEachElement;
    type WithWholeRow = Never;
    type WithEachElement = ForEachElement;
}

impl Calls for Never {
    type With<Other: Calls> = Never;
    type WithWholeRow = Never;
    type WithEachElement = Never;
}

/// An argument for a parameter of type `P`, or a tuple of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is given where `{P}` is needed",
    note = "dtypes must match, or be cast with `as`; and one number is not a row"
)]
pub trait Pass<P> {
    type Calls: Calls;
    /// That of the rows that are mapped over.
    fn extent(&self) -> Option<&Extent>;
    fn pass(&self, position: usize) -> P;
}

impl<T: Element> Pass<Value<T>> for Value<T> {
    type Calls = Once;
    fn extent(&self) -> Option<&Extent> {
        None
    }
    fn pass(&self, _: usize) -> Value<T> {
        *self
    }
}

impl<T: Element> Pass<Row<T>> for Row<T> {
    type Calls = OnWholeRows;
    fn extent(&self) -> Option<&Extent> {
        None
    }
    fn pass(&self, _: usize) -> Row<T> {
        self.clone()
    }
}

impl<T: Element> Pass<Value<T>> for Row<T> {
    type Calls = ForEachElement;
    fn extent(&self) -> Option<&Extent> {
        Some(&self.extent)
    }
    fn pass(&self, position: usize) -> Value<T> {
        self.values[position]
    }
}

/// What some calls of a function that returns `R` come to.
#[diagnostic::on_unimplemented(
    message = "a row is given where this row op takes one number",
    note = "pass a scalar, or a reduction such as `x.mean()`"
)]
pub trait Gives<R> {
    type Output;
    fn call(extent: Option<&Extent>, function: impl Fn(usize) -> R) -> Self::Output;
}

impl<R> Gives<R> for Once {
    type Output = R;
    fn call(_: Option<&Extent>, function: impl Fn(usize) -> R) -> R {
        function(0)
    }
}

impl<R> Gives<R> for OnWholeRows {
    type Output = R;
    fn call(_: Option<&Extent>, function: impl Fn(usize) -> R) -> R {
        function(0)
    }
}

impl<R: Numbers> Gives<R> for ForEachElement {
    type Output = R::Rows;
    fn call(extent: Option<&Extent>, function: impl Fn(usize) -> R) -> R::Rows {
        let extent = extent.expect("only a row is passed for each element");
        R::gather(extent, (0..extent.length).map(function))
    }
}

/// A number, or a tuple of them.
#[diagnostic::on_unimplemented(
    message = "this must be a number or a tuple of at most 8, and it is `{Self}`",
    note = "an identity has no rows in it"
)]
pub trait Numbers: Copy {
    type Rows;
    fn gather(extent: &Extent, elements: impl Iterator<Item = Self>) -> Self::Rows;
}

impl<T: Element> Numbers for Value<T> {
    type Rows = Row<T>;
    fn gather(extent: &Extent, elements: impl Iterator<Item = Self>) -> Row<T> {
        extent.gather(elements)
    }
}

impl Pass<()> for () {
    type Calls = Once;
    fn extent(&self) -> Option<&Extent> {
        None
    }
    fn pass(&self, _: usize) {}
}

macro_rules! calls_for {
    () => { Once };
    ($argument:ident $parameter:ident $($rest:ident)*) => {
        <<$argument as Pass<$parameter>>::Calls as Calls>::With<calls_for!($($rest)*)>
    };
}

macro_rules! tuples {
    ($(($($field:tt $argument:ident $parameter:ident),*);)*) => {$(
        impl<$($parameter, $argument: Pass<$parameter>),*> Pass<($($parameter,)*)> for ($($argument,)*) {
            type Calls = calls_for!($($argument $parameter)*);
            fn extent(&self) -> Option<&Extent> {
                None$(.or(self.$field.extent()))*
            }
            fn pass(&self, position: usize) -> ($($parameter,)*) {
                ($(self.$field.pass(position),)*)
            }
        }

        impl<$($argument: Numbers),*> Numbers for ($($argument,)*) {
            type Rows = ($($argument::Rows,)*);
            fn gather(extent: &Extent, elements: impl Iterator<Item = Self>) -> Self::Rows {
                let elements: Vec<Self> = elements.collect();
                ($($argument::gather(extent, elements.iter().map(|fields| fields.$field)),)*)
            }
        }
    )*};
}

tuples! {
    (0 A P, 1 B Q);
    (0 A P, 1 B Q, 2 C R);
    (0 A P, 1 B Q, 2 C R, 3 D S);
    (0 A P, 1 B Q, 2 C R, 3 D S, 4 E T);
    (0 A P, 1 B Q, 2 C R, 3 D S, 4 E T, 5 F U);
    (0 A P, 1 B Q, 2 C R, 3 D S, 4 E T, 5 F U, 6 G V);
    (0 A P, 1 B Q, 2 C R, 3 D S, 4 E T, 5 F U, 6 G V, 7 H W);
}
