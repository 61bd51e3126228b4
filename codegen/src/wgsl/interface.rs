//! What a shader is given: its parameters, as the uniform struct `p`, and the buffers that those point into.
//!
//! `p` starts with a [`Header`] and its [`Window`]s, which is all that the back end reads of it.

use std::fmt::Write;

use crate::kernel::{Address, IndexCheck, Limits, Parameter, Parameters};
use crate::op::OpError;
use crate::parameters;

/// WebGPU promises a shader 8 buffers, and one is for reporting a bad index.
pub const MEMORY_BINDINGS: usize = 7;
/// If there are more windows than bindings, the back end copies the rest into one buffer, which it binds here.
pub const SHARED_BINDING: usize = MEMORY_BINDINGS - 1;
/// A binding starts at a multiple of this, and so some way before its window.
pub const BINDING_ALIGNMENT: usize = 256;

const MAX_GROUPS_OF_AXIS: usize = 65535;
/// A shader counts in 32 bits, and its grid may overshoot.
pub(super) const MAX_COUNT: usize = 1 << 30;
pub(super) const WORD: usize = size_of::<u32>();
/// The words that one load or store can take.
pub(super) const QUAD_WORDS: usize = 4;
pub(super) const QUAD: usize = QUAD_WORDS * WORD;

parameters! {
    /// The start of a shader's parameters.
    #[allow(missing_docs)]
    pub struct Header { pub padding: u32, pub groups: u32, pub groups_across: u32, pub windows: u32 }

    /// The memory of one operand. The back end replaces the address by its offset in the binding.
    #[derive(Clone, Copy)]
    #[allow(missing_docs)]
    pub struct Window { pub address: Address, pub bytes: u32, pub binding: u16, pub is_written: u16 }
}

impl Window {
    /// Those of a shader's parameters, each with its offset there.
    pub fn all_in(parameters: &[u8]) -> impl Iterator<Item = (usize, Window)> {
        const SIZE: usize = 4 * WORD;
        let (members, _) = parameters.as_chunks::<SIZE>();
        let count = members.first().map_or(0, |&header| u128::from_le_bytes(header) >> 96);
        members.iter().enumerate().skip(1).take(count as usize).map(|(position, &bytes)| {
            let bits = u128::from_le_bytes(bytes);
            let window = Window {
                address: Address(bits as u64),
                bytes: (bits >> 64) as u32,
                binding: (bits >> 96) as u16,
                is_written: (bits >> 112) as u16,
            };
            (position * SIZE, window)
        })
    }
}

/// What a shader does to some memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Usage {
    Read,
    Written,
    /// Threads share its words.
    Atomic,
}

#[derive(Clone)]
struct Memory {
    name: String,
    address: u64,
    bytes: usize,
    usage: Usage,
    is_in_quads: bool,
}

#[derive(Clone, Copy)]
enum Vector<'a> {
    Alarm(IndexCheck),
    /// An operand's own bytes, which a plan can replace.
    Number(&'a [u8; 16]),
    Words([u32; 4]),
}

/// The members of `p`, by their names.
#[derive(Clone, Default)]
pub(super) struct Interface<'a> {
    memories: Vec<Memory>,
    vectors: Vec<(String, Vector<'a>)>,
    /// Each with its type and its bits.
    scalars: Vec<(String, &'static str, u32)>,
}

/// The workgroups along x and y.
pub(super) fn grid(groups: usize) -> [usize; 2] {
    let down = groups.div_ceil(MAX_GROUPS_OF_AXIS);
    [groups.div_ceil(down.max(1)), down]
}

#[cfg(feature = "linalg")]
impl Interface<'_> {
    pub fn float(&mut self, name: &str, value: f32) {
        self.scalars.push((name.to_owned(), "f32", value.to_bits()));
    }

    pub fn integer(&mut self, name: &str, value: i32) {
        self.scalars.push((name.to_owned(), "i32", value as u32));
    }

    /// The same, unless there is one of this name to give the value to.
    pub fn set_integer(&mut self, name: &str, value: i32) {
        match self.scalars.iter_mut().rev().find(|(own, ..)| own == name) {
            Some((.., bits)) => *bits = value as u32,
            None => self.integer(name, value),
        }
    }
}

impl<'a> Interface<'a> {
    /// Adds `{name}_window`, whose `x` is where it starts in its binding, in bytes.
    pub fn window(&mut self, name: &str, address: u64, bytes: usize, usage: Usage) {
        self.memories.push(Memory { name: name.to_owned(), address, bytes, usage, is_in_quads: false });
    }

    /// The same for memory that is an array of `vec4u`. It must have a binding of its own.
    pub fn window_of_quads(&mut self, name: &str, address: u64, bytes: usize, usage: Usage) {
        self.memories.push(Memory { name: name.to_owned(), address, bytes, usage, is_in_quads: true });
    }

    /// Adds `{name}_alarm`, whose `z` is the check that `raise` takes.
    pub fn alarm(&mut self, name: &str, check: IndexCheck) {
        self.vectors.push((format!("{name}_alarm"), Vector::Alarm(check)));
    }

    pub fn number(&mut self, name: &str, bytes: &'a [u8; 16]) {
        self.vectors.push((name.to_owned(), Vector::Number(bytes)));
    }

    pub fn vector(&mut self, name: &str, words: [u32; 4]) {
        self.vectors.push((name.to_owned(), Vector::Words(words)));
    }

    /// The low 128 bits of anything that is no operand.
    pub fn bits(&mut self, name: &str, bits: u128) {
        self.vector(name, std::array::from_fn(|word| (bits >> (32 * word)) as u32));
    }

    pub fn word(&mut self, name: &str, value: usize) {
        self.scalars.push((name.to_owned(), "u32", value as u32));
    }

    /// The binding of a window, and whether its words are atomic.
    pub fn binding_of(&self, name: &str) -> (usize, bool) {
        let position = self.memories.iter().position(|memory| memory.name == name);
        let binding = position.map_or(0, |position| self.bindings()[position]);
        (binding, self.is_atomic(binding))
    }

    /// Outputs have bindings of their own if they all can. Copying only some back could undo the others' writes.
    fn bindings(&self) -> Vec<usize> {
        if self.memories.len() <= MEMORY_BINDINGS {
            return (0..self.memories.len()).collect();
        }
        let outputs = self.memories.iter().filter(|memory| memory.usage != Usage::Read).count();
        let direct_outputs = if outputs <= SHARED_BINDING { outputs } else { 0 };
        let mut of_outputs = 0..direct_outputs;
        let mut of_inputs = direct_outputs..SHARED_BINDING;
        let take =
            |memory: &Memory| if memory.usage == Usage::Read { of_inputs.next() } else { of_outputs.next() };
        self.memories.iter().map(take).map(|own| own.unwrap_or(SHARED_BINDING)).collect()
    }

    fn bound_at(&self, binding: usize) -> impl Iterator<Item = &Memory> {
        self.memories
            .iter()
            .zip(self.bindings())
            .filter(move |&(_, own)| own == binding)
            .map(|(memory, _)| memory)
    }

    fn is_atomic(&self, binding: usize) -> bool {
        self.bound_at(binding).any(|memory| memory.usage == Usage::Atomic)
    }

    /// Refuses memory that is too large to be bound.
    pub fn check(&self, limits: Limits) -> Result<(), OpError> {
        let mut sizes = [0usize; MEMORY_BINDINGS];
        for (memory, binding) in self.memories.iter().zip(self.bindings()) {
            sizes[binding] = sizes[binding].saturating_add(memory.bytes);
        }
        match sizes.into_iter().find(|&bytes| bytes > limits.binding_bytes) {
            None => Ok(()),
            Some(bytes) => Err(OpError::unsupported(format!(
                "a shader of this call must reach {bytes} bytes at once, and this WebGPU device binds {}",
                limits.binding_bytes
            ))),
        }
    }

    pub fn declarations(&self) -> String {
        let windows = self.memories.iter().map(|memory| (format!("{}_window", memory.name), "vec4u"));
        let vectors = self.vectors.iter().map(|(name, _)| (name.clone(), "vec4u"));
        let scalars = self.scalars.iter().map(|(name, ty, _)| (name.clone(), *ty));
        let header = ["padding", "groups", "groups_across", "windows"].map(|name| (name.to_owned(), "u32"));
        let mut text = "struct Parameters {\n".to_owned();
        for (name, ty) in header.into_iter().chain(windows).chain(vectors).chain(scalars) {
            _ = writeln!(text, "    {name}: {ty},");
        }
        text += "}\n@group(0) @binding(0)\nvar<uniform> p: Parameters;\n";
        text += "struct Report { is_claimed: atomic<u32>, check: u32, index: vec2u }\n";
        text += "@group(0) @binding(1)\nvar<storage, read_write> report: Report;\n";
        for binding in 0..MEMORY_BINDINGS {
            let is_in_quads = self.bound_at(binding).any(|memory| memory.is_in_quads);
            let word = if self.is_atomic(binding) { "atomic<u32>" } else { "u32" };
            let word = if is_in_quads { "vec4u" } else { word };
            _ = writeln!(text, "@group(0) @binding({})", binding + 2);
            _ = writeln!(text, "var<storage, read_write> memory{binding}: array<{word}>;");
        }
        text
    }

    pub fn put(&self, groups: usize, parameters: &mut Parameters) {
        parameters.push(&Header {
            padding: 0,
            groups: groups as u32,
            groups_across: grid(groups)[0] as u32,
            windows: self.memories.len() as u32,
        });
        for (memory, binding) in self.memories.iter().zip(self.bindings()) {
            let window = Window {
                address: Address(memory.address),
                bytes: memory.bytes as u32,
                binding: binding as u16,
                is_written: (memory.usage != Usage::Read).into(),
            };
            window.write(parameters);
        }
        for (_, vector) in &self.vectors {
            match *vector {
                Vector::Alarm(check) => parameters.put_alarm(check),
                Vector::Number(bytes) => parameters.put_number(bytes, bytes.len()),
                Vector::Words(words) => words.write(parameters),
            }
        }
        self.scalars.iter().for_each(|(_, _, bits)| bits.write(parameters));
    }
}
