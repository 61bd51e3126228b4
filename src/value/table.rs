//! A table on plain numbers.

use std::cell::Cell;

use kernsmith_codegen::ir::Array;
use kernsmith_codegen::layout;

use super::Value;
use super::mapping::{Once, Pass};
use super::row::{Extent, Index};
use crate::{Element, OpError, Result};

thread_local! {
    /// The first bad index of the call on plain numbers that this thread is in.
    static BAD_INDEX: Cell<Option<i128>> = const { Cell::new(None) };
}

/// Nested slices or arrays of `T`s.
#[diagnostic::on_unimplemented(
    message = "an op cannot index `{Self}` like this",
    note = "it takes an array of up to 4 axes with an index for each, and its elements must have a dtype, as `u32` has and `usize` has not"
)]
pub trait Nested<T, const RANK: usize> {
    fn element(&self, indices: &[i128]) -> Result<T, i128>;
    /// Those of later axes are the first entry's.
    fn size(&self, axis: usize) -> usize;
    fn flatten(&self, elements: &mut Vec<T>);
}

pub trait Sequence {
    type Item;
    fn items(&self) -> &[Self::Item];

    fn item(&self, index: i128) -> Result<&Self::Item, i128> {
        usize::try_from(index).ok().and_then(|position| self.items().get(position)).ok_or(index)
    }
}

impl<E, const LENGTH: usize> Sequence for [E; LENGTH] {
    type Item = E;
    fn items(&self) -> &[E] {
        self
    }
}

impl<E> Sequence for [E] {
    type Item = E;
    fn items(&self) -> &[E] {
        self
    }
}

impl<S: Sequence + ?Sized> Sequence for &S {
    type Item = S::Item;
    fn items(&self) -> &[S::Item] {
        S::items(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element, S: Sequence<Item = T>> Nested<T, 1> for S {
    fn element(&self, indices: &[i128]) -> Result<T, i128> {
        self.item(indices[0]).copied()
    }

    fn size(&self, _: usize) -> usize {
        self.items().len()
    }

    fn flatten(&self, elements: &mut Vec<T>) {
        elements.extend(self.items());
    }
}

macro_rules! nestings {
    ($($rank:literal of $inner:literal),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T, S: Sequence<Item: Nested<T, $inner>>> Nested<T, $rank> for S {
            fn element(&self, indices: &[i128]) -> Result<T, i128> {
                self.item(indices[0])?.element(&indices[1..])
            }

            fn size(&self, axis: usize) -> usize {
                let items = self.items();
                axis.checked_sub(1).map_or(items.len(), |axis| items.first().map_or(0, |first| first.size(axis)))
            }

            fn flatten(&self, elements: &mut Vec<T>) {
                let is_like_first = |item: &&S::Item| item.size(0) == Nested::<T, $rank>::size(self, 1);
                self.items().iter().take_while(is_like_first).for_each(|item| item.flatten(elements));
            }
        }
    )*};
}

nestings!(2 of 1, 3 of 2, 4 of 3);

#[derive(Clone, Copy)]
pub struct Table<'t, T: Element, const RANK: usize>(&'t dyn Nested<T, RANK>);

pub fn table<T: Element, const RANK: usize>(nested: &impl Nested<T, RANK>) -> Table<'_, T, RANK> {
    Table(nested)
}

impl<'t, T: Element, const RANK: usize> Table<'t, T, RANK> {
    pub fn get(self, indices: [i128; RANK]) -> Value<T> {
        self.0.element(&indices).map(Value::new).unwrap_or_else(|index| {
            BAD_INDEX.set(BAD_INDEX.get().or(Some(index)));
            Value::from_int(0)
        })
    }

    pub fn size<const AXIS: usize>(self) -> Value<u64> {
        const { assert!(AXIS < RANK, "an element of a table has no `len`") };
        Value::new(self.0.size(AXIS) as u64)
    }

    /// Rows of different lengths leave it with too few values.
    pub fn constant(self) -> Array {
        let mut elements = vec![];
        self.0.flatten(&mut elements);
        let values = elements.into_iter().map(|element| Value::new(element).constant().1).collect();
        Array { dtype: T::DTYPE, shape: (0..RANK).map(|axis| self.0.size(axis)).collect(), values }
    }
}

pub fn entries<T: Element>(table: Table<'_, T, 1>, reversed: bool) -> impl Iterator<Item = Value<T>> {
    let length = table.0.size(0) as i128;
    (0..length).map(move |n| table.get([if reversed { length - 1 - n } else { n }]))
}

pub fn position(index: impl Index) -> i128 {
    index.index()
}

impl<'t, T: Element, const RANK: usize> Pass<Table<'t, T, RANK>> for Table<'t, T, RANK> {
    type Calls = Once;
    fn extent(&self) -> Option<&Extent> {
        None
    }
    fn pass(&self, _: usize) -> Self {
        *self
    }
}

/// Runs the body of `op`, and refuses it if an index into a table was bad.
pub fn checking_indices<R>(op: &str, body: impl FnOnce() -> R) -> Result<R> {
    BAD_INDEX.set(None);
    let result = body();
    let Some(index) = BAD_INDEX.take() else { return Ok(result) };
    Err(OpError::bad_operand(op, "table[index]", format!("is at {index}, and {}", layout::Table::RULE))
        .into())
}

/// Whether an op's callees can meet a bad index.
pub struct Checks<const INDICES: bool>;

/// Gives an op's `scalar` a `Result` only if it needs one.
pub trait Checking {
    type Outcome<R>;
    fn run<R>(op: &str, body: impl FnOnce() -> R) -> Self::Outcome<R>;
    fn map<R, S>(outcome: Self::Outcome<R>, finish: impl FnOnce(R) -> S) -> Self::Outcome<S>;
}

impl Checking for Checks<true> {
    type Outcome<R> = Result<R>;

    fn run<R>(op: &str, body: impl FnOnce() -> R) -> Result<R> {
        checking_indices(op, body)
    }

    fn map<R, S>(outcome: Result<R>, finish: impl FnOnce(R) -> S) -> Result<S> {
        outcome.map(finish)
    }
}

impl Checking for Checks<false> {
    type Outcome<R> = R;

    fn run<R>(_: &str, body: impl FnOnce() -> R) -> R {
        body()
    }

    fn map<R, S>(outcome: R, finish: impl FnOnce(R) -> S) -> S {
        finish(outcome)
    }
}
