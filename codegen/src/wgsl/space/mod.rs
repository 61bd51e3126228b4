//! A shader's operands, and the walks by which its threads move through them. `operands.wgsl.tera` is its side.
//!
//! A walk is a named list of axes, fastest first. `along_{walk}(at, n)` moves every operand to its nth place.

mod access;
mod pieces;

pub(super) use access::{Access, Lanes};

use super::interface::WORD;
use crate::dtype::DType;
use crate::kernel::IndexCheck;
use crate::layout::{Operand, Place, Table, Walk};
use crate::op::signature::Role;

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// The address of the element where the walks start.
    Memory(u64),
    /// Memory that has no elements.
    Empty,
    Number(&'a [u8; 16]),
    /// Its value where the walks start.
    Counter(u64),
    Table(Table<'a>),
    Alarm(IndexCheck),
}

/// An operand.
#[derive(Clone)]
pub(super) struct Member<'a> {
    pub dtype: DType,
    pub role: Role,
    pub source: Source<'a>,
    /// In elements, for each axis of the space.
    pub strides: Vec<i64>,
    /// How many neighbouring elements it has at each place.
    width: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub walk: &'static str,
    pub size: usize,
}

#[derive(Clone)]
pub(super) struct Space<'a> {
    pub members: Vec<Member<'a>>,
    pub axes: Vec<Axis>,
}

impl Member<'_> {
    fn advance(&mut self, elements: i64) {
        match &mut self.source {
            Source::Memory(address) => {
                *address = address.wrapping_add_signed(elements * self.dtype.size() as i64)
            }
            Source::Counter(first) => *first = first.wrapping_add_signed(elements),
            _ => {}
        }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.source, Source::Memory(_) | Source::Empty)
    }

    /// How many of its elements share a word.
    pub fn per_word(&self) -> usize {
        (WORD / self.dtype.size()).max(1)
    }
}

impl<'a> Space<'a> {
    /// One with no walks yet.
    pub fn new(operands: &[Operand<'a>]) -> Space<'a> {
        let member = |operand: &Operand<'a>| {
            let source = match operand.place {
                Place::Memory { layout, .. } if layout.is_empty() => Source::Empty,
                Place::Memory { .. } => Source::Memory(operand.start(0)),
                Place::Value(bytes) => Source::Number(bytes),
                Place::Index { first, .. } => Source::Counter(first),
                Place::Table(table) => Source::Table(table),
                Place::Alarm(check) => Source::Alarm(*check),
            };
            Member { dtype: operand.dtype, role: operand.role, source, strides: vec![], width: 1 }
        };
        Space { members: operands.iter().map(member).collect(), axes: vec![] }
    }

    /// Adds the `axes` of `shape` as a walk over the `operands` that it was made of. They come in the order in which
    /// they lie in the `leader`'s memory, or with none in row-major order.
    pub fn cover(
        &mut self,
        name: &'static str,
        operands: &[Operand],
        shape: &[usize],
        axes: u8,
        leader: Option<usize>,
    ) {
        let counter = Operand {
            name: "",
            dtype: DType::U64,
            role: Role::Index,
            place: Place::Index { axes, first: 0 },
        };
        let led: Vec<Operand> = operands.iter().copied().chain(leader.is_none().then_some(counter)).collect();
        let mut walk = Walk::default();
        walk.cover(shape, axes, &led, leader.unwrap_or(operands.len()));
        self.axes.extend(walk.sizes().map(|size| Axis { walk: name, size }));
        for (position, member) in self.members.iter_mut().enumerate() {
            member.strides.extend(walk.strides(position));
            member.advance(Walk::moved(&[&walk], position));
        }
    }

    /// Makes `name` a walk of one axis, along which only the members of `strides` move.
    pub fn set_walk(&mut self, name: &'static str, size: usize, strides: &[(usize, i64)]) {
        for (position, member) in self.members.iter_mut().enumerate() {
            let mut axes = self.axes.iter();
            member.strides.retain(|_| axes.next().is_some_and(|axis| axis.walk != name));
            member.strides.push(
                strides.iter().find(|&&(moving, _)| moving == position).map_or(0, |&(_, stride)| stride),
            );
        }
        self.axes.retain(|axis| axis.walk != name);
        self.axes.push(Axis { walk: name, size });
    }

    /// Records of `width` words, one after another along some `walks`, of which the first is the fastest. `allocate` is
    /// asked for their bytes.
    pub fn scratch(&self, width: usize, walks: &[&str], allocate: impl FnOnce(usize) -> u64) -> Member<'a> {
        let mut strides = vec![0; self.axes.len()];
        let mut words = width;
        for axis in walks.iter().flat_map(|walk| self.axes_of(walk)) {
            strides[axis] = words as i64;
            words = words.saturating_mul(self.axes[axis].size);
        }
        let source =
            if words == 0 { Source::Empty } else { Source::Memory(allocate(words.saturating_mul(WORD))) };
        Member { dtype: DType::U32, role: Role::Update, source, strides, width }
    }

    /// The positions of a walk's axes.
    pub fn axes_of(&self, walk: &str) -> impl Iterator<Item = usize> {
        (0..self.axes.len()).filter(move |&axis| self.axes[axis].walk == walk)
    }

    /// How many places a walk has.
    pub fn count(&self, walk: &str) -> usize {
        self.axes_of(walk).map(|axis| self.axes[axis].size).fold(1, usize::saturating_mul)
    }

    /// The axis along which a member's elements lie closest, if it moves at all.
    pub fn densest_axis(&self, member: usize) -> Option<usize> {
        let strides = &self.members[member].strides;
        let moving = (0..self.axes.len()).filter(|&axis| self.axes[axis].size > 1 && strides[axis] != 0);
        moving.min_by_key(|&axis| strides[axis].unsigned_abs())
    }

    /// The part of it that has only some places of one axis.
    pub fn slice(&self, axis: usize, places: std::ops::Range<usize>) -> Space<'a> {
        let mut part = self.clone();
        part.axes[axis].size = places.len();
        part.members.iter_mut().for_each(|member| member.advance(member.strides[axis] * places.start as i64));
        part
    }

    /// How many elements a member reaches before its start, and how many in all, along the axes that count.
    fn reach(&self, member: &Member, counts: impl Fn(&Axis) -> bool) -> (usize, usize) {
        let mut before = 0;
        let mut all = member.width;
        for (axis, &stride) in self.axes.iter().zip(&member.strides).filter(|(axis, _)| counts(axis)) {
            let extent = axis.size.saturating_sub(1).saturating_mul(stride.unsigned_abs() as usize);
            before += if stride < 0 { extent } else { 0 };
            all = all.saturating_add(extent);
        }
        (before, all)
    }
}

/// The operand with the most memory, whose order a walk should follow.
pub(super) fn largest(operands: &[Operand]) -> usize {
    (0..operands.len()).rev().max_by_key(|&position| operands[position].distinct_bytes()).unwrap_or(0)
}
