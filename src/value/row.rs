//! A row on plain numbers, and calls that map over rows.

use std::cell::Cell;
use std::rc::Rc;

use kernsmith_codegen::rows::INDEX_RULE;

use super::Value;
use crate::{Element, Integer, LayoutError, OpError, Result};

/// The elements along some axes of an operand, as a parameter or a result of an [`op`](macro@crate::op).
///
/// It exists only inside an op's body, where it is copied as a number is. [`rows`](crate::rows) lists its methods.
#[derive(Clone)]
pub struct Row<T: Element> {
    values: Rc<[Value<T>]>,
    extent: Extent,
}

/// What all the rows of one call share.
#[derive(Clone)]
pub struct Extent {
    pub(super) length: usize,
    first_bad_index: Rc<Cell<Option<i128>>>,
}

impl Extent {
    /// For slices of these lengths, each with whether it is written. One that is only read may have one element.
    pub fn new(slices: &[(usize, bool)]) -> Result<Extent> {
        let length = slices.iter().map(|&(length, _)| length).find(|&length| length != 1).unwrap_or(1);
        for &(own, _) in slices.iter().filter(|&&(own, is_written)| is_written || own != 1) {
            LayoutError::check_shape(&[length], &[own])?;
        }
        Ok(Extent { length, first_bad_index: Rc::default() })
    }

    pub fn row<T: Element>(&self, elements: &[T]) -> Row<T> {
        Value::gather(self, elements.iter().cycle().take(self.length).map(|&element| Value::new(element)))
    }

    pub fn check_indices(&self, op: &str) -> Result<()> {
        let Some(index) = self.first_bad_index.get() else { return Ok(()) };
        Err(OpError::bad_operand(
            op,
            "row[index]",
            format!("is at {index} of {}, and {INDEX_RULE}", self.length),
        )
        .into())
    }
}

#[doc(hidden)]
impl<T: Element> Row<T> {
    pub fn get(&self) -> Vec<T> {
        self.values.iter().map(|value| value.get()).collect()
    }
}

#[diagnostic::on_unimplemented(
    message = "this needs a row, and `{Self}` is not one",
    note = "a reduction gives one number; only a `Row<T>`, or arithmetic on one, has elements"
)]
pub trait IsRow {
    type Element: Element;
    fn row(self) -> Row<Self::Element>;
}

impl<T: Element> IsRow for Row<T> {
    type Element = T;
    fn row(self) -> Row<T> {
        self
    }
}

#[diagnostic::on_unimplemented(
    message = "a condition is one bool, and this is `{Self}`",
    note = "to choose for each element write `select(condition, a, b)`, and `&` or `|` for `&&` or `||`",
    note = "to choose for the whole row write `condition.any()` or `condition.all()`"
)]
pub trait Condition {
    fn holds(self) -> bool;
}

impl Condition for Value<bool> {
    fn holds(self) -> bool {
        self.get()
    }
}

#[diagnostic::on_unimplemented(
    message = "an index is one integer, and this is `{Self}`",
    note = "write `row[i]` with a parameter, a literal or a reduction such as `argmax()`"
)]
pub trait Index {
    fn index(self) -> i128;
}

impl<T: Integer> Index for Value<T> {
    fn index(self) -> i128 {
        self.int()
    }
}

/// A value for a result, or for a `&mut` parameter, of type `Declared`.
#[diagnostic::on_unimplemented(
    message = "this is `{Self}`, where the op's signature has `{Declared}`",
    note = "to make one number of a row, write `.sum()`, `.max()`, `[i]` or the like; or declare a `Row<T>`",
    note = "to change the dtype, cast with `as`"
)]
pub trait Fills<Declared> {
    fn fill(self, extent: &Extent) -> Declared;
}

impl<T: Element> Fills<Value<T>> for Value<T> {
    fn fill(self, _: &Extent) -> Value<T> {
        self
    }
}

impl<T: Element> Fills<Row<T>> for Row<T> {
    fn fill(self, _: &Extent) -> Row<T> {
        self
    }
}

impl<T: Element> Fills<Row<T>> for Value<T> {
    fn fill(self, extent: &Extent) -> Row<T> {
        Value::gather(extent, std::iter::repeat_n(self, extent.length))
    }
}

pub fn extent<T: Element>(row: &Row<T>) -> Extent {
    row.extent.clone()
}

pub fn length<T: Element>(row: Row<T>) -> Value<u64> {
    Value::new(row.extent.length as u64)
}

pub fn positions<T: Element>(row: Row<T>) -> Row<u64> {
    Value::gather(&row.extent, (0..row.extent.length as u64).map(Value::new))
}

pub fn element<T: Element>(row: Row<T>, index: impl Index) -> Value<T> {
    let index = index.index();
    let found = usize::try_from(index).ok().and_then(|position| row.values.get(position));
    found.copied().unwrap_or_else(|| {
        row.extent.first_bad_index.update(|first| first.or(Some(index)));
        Value::from_int(0)
    })
}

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
        Row { values: elements.collect(), extent: extent.clone() }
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
