//! The threads that share a fold or a scan, and the states that they exchange. `state.wgsl.tera` is the shader's side.

use serde_json::{Value, json};

use super::interface::{Interface, WORD};
use super::ops::{code_type, swizzle, value_type, words_of};
use crate::dtype::DType;
use crate::kernel::Limits;

/// How a workgroup is divided. Both numbers are powers of two.
#[derive(Clone, Copy)]
pub(super) struct Teams {
    pub threads: usize,
    pub members: usize,
    /// Whether neighbouring threads are of different teams.
    pub are_interleaved: bool,
}

impl Teams {
    /// The most threads, up to those `wanted`, that each have room for a state of this many words.
    pub fn most_threads(wanted: usize, state_words: usize, limits: Limits) -> usize {
        let with_room = limits.shared_bytes / (WORD * state_words.max(1));
        1 << wanted.min(limits.block_threads).min(with_room).max(1).ilog2()
    }

    pub fn count(&self) -> usize {
        self.threads / self.members
    }

    pub fn add_to(&self, interface: &mut Interface) {
        let shifts =
            if self.are_interleaved { [self.count(), 1] } else { [1, self.members] }.map(usize::ilog2);
        interface.word("members", self.members);
        interface.word("teams", self.count());
        interface.word("member_shift", shifts[0] as usize);
        interface.word("team_shift", shifts[1] as usize);
    }
}

/// What a fold or a scan carries along.
pub(super) struct State {
    /// No narrow floats.
    pub parts: Vec<DType>,
    /// The body of the function of two states, `a` and `b`.
    pub combination: Vec<String>,
    pub is_reversed: bool,
}

pub(super) fn state_words(parts: impl IntoIterator<Item = DType>) -> usize {
    parts.into_iter().map(words_of).sum()
}

pub(super) fn state_variables(states: &[State]) -> Value {
    let describe = |State { parts, combination, is_reversed }: &State| {
        let part = |(position, &dtype): (usize, &DType)| {
            json!({
                "dtype": dtype,
                "type": value_type(dtype),
                "code": code_type(dtype),
                "swizzle": swizzle(dtype),
                "words": words_of(dtype),
                "first": state_words(parts[..position].iter().copied()),
            })
        };
        let parts: Vec<Value> = parts.iter().enumerate().map(part).collect();
        json!({ "parts": parts, "combination": combination, "is_reversed": is_reversed })
    };
    json!({
        "states": states.iter().map(describe).collect::<Vec<_>>(),
        "cell_words": states.iter().map(|state| state_words(state.parts.iter().copied())).fold(1, usize::max),
    })
}
