//! How a shader reaches a space's operands: its parameters, and the variables of `operands.wgsl.tera`.

use std::fmt;

use kernsmith_templates::wgsl;
use serde_json::{Value, json};

use super::{Member, Source, Space};
use crate::kernel::{extend, render};
use crate::layout::Table;
use crate::op::OpError;
use crate::op::signature::Role;
use crate::wgsl::interface::{Interface, MEMORY_BINDINGS, QUAD, QUAD_WORDS, Usage, WORD};
use crate::wgsl::ops::{code_type, swizzle, value_type, words_of};
use crate::wgsl::shader::check_count;

/// Which neighbouring elements a thread takes together.
#[derive(Clone, Copy)]
pub struct Lanes {
    /// The walk that they lie along.
    pub walk: &'static str,
    pub count: usize,
    /// Whether they may run past the end of that walk's first axis.
    pub is_ragged: bool,
    /// Whether they are stored together too.
    pub are_stored: bool,
    /// The words that they fill of the narrowest operand: one, or a quad.
    pub words: usize,
}

impl Lanes {
    pub fn single(walk: &'static str) -> Lanes {
        Lanes { walk, count: 1, is_ragged: false, are_stored: false, words: 1 }
    }

    /// Enough to fill a word of each of some `members`.
    pub fn filling(space: &Space, members: &[Member], walk: &'static str) -> Lanes {
        let count =
            members.iter().filter(|member| member.is_in_memory()).map(Member::per_word).max().unwrap_or(1);
        let is_ragged = space.axes_of(walk).take(1).any(|axis| !space.axes[axis].size.is_multiple_of(count));
        Lanes { walk, count, is_ragged, are_stored: true, words: 1 }
    }

    /// Four times as many, to fill a quad, if the walk has whole quads.
    pub fn widened(self, space: &Space) -> Option<Lanes> {
        let wide = Lanes { count: self.count * QUAD_WORDS, words: QUAD_WORDS, ..self };
        let size = space.axes[space.axes_of(self.walk).next()?].size;
        (size > 0 && size.is_multiple_of(wide.count)).then_some(wide)
    }

    /// Whether they take a member by quads, or one element of it, or need no memory for it.
    pub fn suit(&self, space: &Space, member: &Member) -> bool {
        !member.is_in_memory() || self.stay(space, member) || self.fill(space, member, QUAD)
    }

    fn stay(&self, space: &Space, member: &Member) -> bool {
        space.axes_of(self.walk).next().is_some_and(|axis| member.strides[axis] == 0)
    }

    /// Whether they are always whole, aligned pieces of a member, of this many bytes.
    fn fill(&self, space: &Space, member: &Member, bytes: usize) -> bool {
        let Source::Memory(start) = member.source else { return false };
        let per_piece = bytes / member.dtype.size();
        let lanes_axis = space.axes_of(self.walk).next();
        let keeps_alignment = |(axis, &stride): (usize, &i64)| match lanes_axis == Some(axis) {
            true => stride == 1,
            false => stride % per_piece as i64 == 0 || space.axes[axis].size == 1,
        };
        member.dtype.size() <= WORD
            && self.count.is_multiple_of(per_piece)
            && !self.is_ragged
            && (self.are_stored || !member.role.writes())
            && start.is_multiple_of(bytes as u64)
            && member.strides.iter().enumerate().all(keeps_alignment)
    }
}

/// A space as one shader sees it. It displays as all that the shader's text takes from it.
pub struct Access<'s, 'a> {
    space: &'s Space<'a>,
    pub lanes: Lanes,
    /// Whether narrow floats are converted with their NaNs' bits.
    pub keeps_nan_bits: bool,
    /// The shader adds its own members to it.
    pub interface: Interface<'a>,
}

/// What a place in an operand counts, in bytes, and how many of those an element has.
fn units(member: &Member) -> (usize, usize) {
    match member.source {
        Source::Counter(_) => (1, 1),
        _ => (member.dtype.size().min(WORD), words_of(member.dtype)),
    }
}

impl<'s, 'a> Access<'s, 'a> {
    pub fn new(space: &'s Space<'a>, lanes: Lanes) -> Result<Access<'s, 'a>, OpError> {
        let mut access = Access { space, lanes, keeps_nan_bits: false, interface: Interface::default() };
        for (position, member) in space.members.iter().enumerate() {
            access.add_member(&format!("x{position}"), member)?;
        }
        for walk in access.walks() {
            check_count(space.count(walk))?;
            access.interface.word(&format!("{walk}_count"), space.count(walk));
            for (number, axis) in space.axes_of(walk).enumerate() {
                access.interface.word(&format!("{walk}_size{number}"), space.axes[axis].size.max(1));
                for (position, member) in space.members.iter().enumerate().filter(|(_, member)| moves(member))
                {
                    let stride = member.strides[axis].wrapping_mul(units(member).1 as i64);
                    access.interface.word(&format!("x{position}_{walk}{number}"), stride as usize);
                }
            }
        }
        Ok(access)
    }

    fn add_member(&mut self, name: &str, member: &Member<'a>) -> Result<(), OpError> {
        let size = member.dtype.size();
        let (before, reach) = self.space.reach(member, |_| true);
        let (start, before, reach) = match member.source {
            Source::Memory(start) => (start, before, reach),
            Source::Empty => (0, 0, 0),
            Source::Table(table) => self.add_table(name, table, member)?,
            Source::Number(bytes) => {
                self.interface.number(name, bytes);
                return Ok(());
            }
            Source::Counter(first) => {
                return check_count(reach).map(|()| self.interface.bits(name, first.into()));
            }
            Source::Alarm(check) => {
                self.interface.alarm(name, check);
                return Ok(());
            }
        };
        let usage = match member.role.writes() {
            false => Usage::Read,
            true if member.per_word() == 1 || self.is_packed(member) => Usage::Written,
            true => Usage::Atomic,
        };
        let add = if self.is_in_quads(member) { Interface::window_of_quads } else { Interface::window };
        let first = start.wrapping_sub((before * size) as u64);
        add(&mut self.interface, name, first, reach.saturating_mul(size), usage);
        self.interface.word(&format!("{name}_first"), before * units(member).1);
        Ok(())
    }

    /// Gives the address of its first element, how many lie before that, and how many it spans.
    fn add_table(
        &mut self,
        name: &str,
        table: Table,
        member: &Member,
    ) -> Result<(u64, usize, usize), OpError> {
        let Table { address, layout, check } = table;
        layout.shape().iter().try_for_each(|&size| check_count(size))?;
        let size = |axis: usize| layout.shape().get(axis).map_or(0, |&size| size as u32);
        let stride = |axis: usize| layout.strides().get(axis).map_or(0, |&stride| stride as u32);
        self.interface.alarm(name, *check);
        self.interface.vector(&format!("{name}_shape"), std::array::from_fn(size));
        let strides = std::array::from_fn(|axis| stride(axis).wrapping_mul(units(member).1 as u32));
        self.interface.vector(&format!("{name}_strides"), strides);
        let start = address.wrapping_add((layout.offset() * member.dtype.size()) as u64);
        Ok((start, layout.offset().saturating_sub(layout.span().start), layout.span().len()))
    }

    fn walks(&self) -> Vec<&'static str> {
        let mut walks: Vec<&str> = self.space.axes.iter().map(|axis| axis.walk).collect();
        walks.sort_unstable();
        walks.dedup();
        walks
    }

    /// Whether a thread's lanes are always whole words of it.
    fn is_packed(&self, member: &Member) -> bool {
        member.per_word() > 1 && self.lanes.fill(self.space, member, WORD)
    }

    fn is_in_quads(&self, member: &Member) -> bool {
        let has_binding = self.space.members.len() <= MEMORY_BINDINGS;
        self.lanes.words == QUAD_WORDS && has_binding && self.lanes.fill(self.space, member, QUAD)
    }

    /// Whether all of a quad's lanes are one element of it.
    fn is_still(&self, member: &Member) -> bool {
        self.lanes.words == QUAD_WORDS && member.is_in_memory() && self.lanes.stay(self.space, member)
    }

    fn operand_variables(&self, position: usize, member: &Member) -> Value {
        let dtype = member.dtype;
        let (binding, is_atomic) = self.interface.binding_of(&format!("x{position}"));
        let is_exact = self.keeps_nan_bits && dtype != dtype.compute();
        let (decode, encode) = if is_exact { ("from_bits", "to_bits") } else { ("decode", "encode") };
        let ty = match member.source {
            Source::Table(_) => "Table",
            Source::Alarm(_) => "u32",
            _ => value_type(dtype),
        };
        json!({
            "n": position,
            "kind": kind(member),
            "dtype": dtype,
            "compute": dtype.compute(),
            "type": ty,
            "code": code_type(dtype),
            "swizzle": swizzle(dtype),
            "decode": format!("{decode}_{dtype}"),
            "encode": format!("{encode}_{dtype}"),
            "bits": 8 * dtype.size(),
            "words": words_of(dtype),
            "per_word": member.per_word(),
            "unit": units(member).0,
            "binding": binding,
            "is_atomic": is_atomic,
            "is_packed": self.is_packed(member),
            "is_in_quads": self.is_in_quads(member),
            "is_still": self.is_still(member),
            "is_number": !matches!(member.source, Source::Table(_) | Source::Alarm(_)),
            "moves": moves(member),
            "reads": member.role != Role::Write,
        })
    }

    /// Renders the functions that reach the operands, and then some `templates`, which have their variables too.
    pub fn render(&self, templates: &[&str], mut variables: Value) -> Result<String, OpError> {
        let members = self.space.members.iter().enumerate();
        let walk = |name: &str| json!({ "name": name, "rank": self.space.axes_of(name).count() });
        let own = json!({
            "operands": members.map(|(position, member)| self.operand_variables(position, member)).collect::<Vec<_>>(),
            "walks": self.walks().into_iter().map(walk).collect::<Vec<_>>(),
            "vector": self.lanes.walk,
            "lanes": self.lanes.count,
            "is_ragged": self.lanes.is_ragged,
        });
        extend(&mut variables, own);
        let rendered =
            [wgsl::OPERANDS].iter().chain(templates).map(|template| render("a shader", template, &variables));
        Ok(rendered.collect::<Result<Vec<_>, _>>()?.join("\n"))
    }
}

fn moves(member: &Member) -> bool {
    member.is_in_memory() || matches!(member.source, Source::Counter(_))
}

fn kind(member: &Member) -> &'static str {
    match member.source {
        Source::Memory(_) | Source::Empty => "memory",
        Source::Number(_) => "number",
        Source::Counter(_) => "counter",
        Source::Table(_) => "table",
        Source::Alarm(_) => "alarm",
    }
}

impl fmt::Display for Access<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, member) in self.space.members.iter().enumerate() {
            let kind = if self.is_packed(member) { "packed" } else { kind(member) };
            let kind = if self.is_in_quads(member) { "quads" } else { kind };
            let kind = if self.is_still(member) { "still" } else { kind };
            write!(f, "{}{}-{kind}", if position == 0 { "" } else { "+" }, member.dtype)?;
        }
        for walk in self.walks() {
            write!(f, ".{walk}{}", self.space.axes_of(walk).count())?;
        }
        let Lanes { walk, count, is_ragged, .. } = self.lanes;
        write!(f, ".v{count}-{walk}{}", if is_ragged { "-ragged" } else { "" })
    }
}
