//! A row on plain numbers.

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
    pub(super) values: Rc<[Value<T>]>,
    pub(super) extent: Extent,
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
        self.gather(elements.iter().cycle().take(self.length).map(|&element| Value::new(element)))
    }

    pub(super) fn gather<T: Element>(&self, values: impl Iterator<Item = Value<T>>) -> Row<T> {
        Row { values: values.collect(), extent: self.clone() }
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
        extent.gather(std::iter::repeat_n(self, extent.length))
    }
}

pub fn extent<T: Element>(row: &Row<T>) -> Extent {
    row.extent.clone()
}

pub fn length<T: Element>(row: Row<T>) -> Value<u64> {
    Value::new(row.extent.length as u64)
}

pub fn positions<T: Element>(row: Row<T>) -> Row<u64> {
    row.extent.gather((0..row.extent.length as u64).map(Value::new))
}

pub fn element<T: Element>(row: Row<T>, index: impl Index) -> Value<T> {
    let index = index.index();
    let found = usize::try_from(index).ok().and_then(|position| row.values.get(position));
    found.copied().unwrap_or_else(|| {
        row.extent.first_bad_index.update(|first| first.or(Some(index)));
        Value::from_int(0)
    })
}
