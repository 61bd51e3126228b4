//! Folds and scans on plain numbers. They combine in pairs, so a long row is as accurate as in a kernel.

use super::Value;
use super::mapping::{ForEachElement, Numbers, Pass};
use super::row::Extent;
use crate::Element;

/// An op that takes the fields of two states, and returns one.
#[diagnostic::on_unimplemented(
    message = "this op does not combine two states of `{State}`",
    note = "it must take the fields of one state and then those of another, by value, and return a state"
)]
pub trait Combine<State> {
    fn combine(&self, a: State, b: State) -> State;
}

impl<T: Element, Op: Fn(Value<T>, Value<T>) -> Value<T>> Combine<Value<T>> for Op {
    fn combine(&self, a: Value<T>, b: Value<T>) -> Value<T> {
        self(a, b)
    }
}

macro_rules! tuple_states {
    ($(($($field:tt $type:ident),*);)*) => {$(
        impl<$($type: Element,)* Op> Combine<($(Value<$type>,)*)> for Op
        where
            Op: Fn($(Value<$type>,)* $(Value<$type>,)*) -> ($(Value<$type>,)*),
        {
            fn combine(&self, a: ($(Value<$type>,)*), b: ($(Value<$type>,)*)) -> ($(Value<$type>,)*) {
                self($(a.$field,)* $(b.$field,)*)
            }
        }
    )*};
}

tuple_states! {
    (0 A, 1 B);
    (0 A, 1 B, 2 C);
    (0 A, 1 B, 2 C, 3 D);
    (0 A, 1 B, 2 C, 3 D, 4 E);
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F);
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G);
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H);
}

#[diagnostic::on_unimplemented(
    message = "there is no row here to fold or scan",
    note = "call it on a row, or on a tuple that has one"
)]
pub trait HasRow {}
impl HasRow for ForEachElement {}

fn states<State, Rows: Pass<State, Calls: HasRow>>(rows: &Rows) -> (&Extent, Vec<State>) {
    let extent = rows.extent().expect("there is a row among them");
    (extent, (0..extent.length).map(|position| rows.pass(position)).collect())
}

pub fn fold<State: Numbers>(
    rows: impl Pass<State, Calls: HasRow>,
    identity: State,
    op: impl Combine<State>,
) -> State {
    let (_, mut states) = states(&rows);
    while states.len() > 1 {
        states = in_pairs(&states, &|a, b| op.combine(a, b));
    }
    states.pop().map_or(identity, |total| op.combine(identity, total))
}

pub fn merge<State: Numbers>(only: State, _identity: State, _op: impl Combine<State>) -> State {
    only
}

pub fn scan<State: Numbers>(
    rows: impl Pass<State, Calls: HasRow>,
    identity: State,
    op: impl Combine<State>,
    exclusive: bool,
    reversed: bool,
) -> State::Rows {
    let (extent, mut states) = states(&rows);
    if reversed {
        states.reverse();
    }
    states.insert(0, identity);
    let mut scanned = prefixes(&states, &|a, b| if reversed { op.combine(b, a) } else { op.combine(a, b) });
    scanned.remove(if exclusive { extent.length } else { 0 });
    if reversed {
        scanned.reverse();
    }
    State::gather(extent, scanned.into_iter())
}

/// An odd one at the end stays as it is.
fn in_pairs<State: Copy>(states: &[State], combine: &impl Fn(State, State) -> State) -> Vec<State> {
    states.chunks(2).filter_map(|pair| pair.iter().copied().reduce(combine)).collect()
}

/// An inclusive scan, by Brent and Kung's method.
fn prefixes<State: Copy>(states: &[State], combine: &impl Fn(State, State) -> State) -> Vec<State> {
    if states.len() <= 1 {
        return states.to_vec();
    }
    let of_pairs = prefixes(&in_pairs(states, combine), combine);
    let prefix = |position: usize| match position {
        0 => states[0],
        _ if position % 2 == 1 => of_pairs[position / 2],
        _ => combine(of_pairs[position / 2 - 1], states[position]),
    };
    (0..states.len()).map(prefix).collect()
}
