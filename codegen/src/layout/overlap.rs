//! Keeps threads from racing on one element. The tests are cheap, so they refuse what *might* overlap.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::{Layout, LayoutError, MAX_OPERANDS, MAX_RANK, Operand, Place, Table};
use crate::op::signature::Role;

/// Refuses a layout in which two indices might name one element.
pub fn check_writable(layout: &Layout) -> Result<(), LayoutError> {
    if layout.is_empty() || never_repeats(layout, None) {
        return Ok(());
    }
    Err(LayoutError::SelfOverlap { shape: layout.shape().to_vec(), strides: layout.strides().to_vec() })
}

/// Refuses an output that might share memory with another operand. With `in_place`, an output may be
/// exactly an input, element for element.
#[inline]
pub fn check_disjoint(operands: &[Operand], in_place: bool) -> Result<(), LayoutError> {
    if operands.len() > MAX_OPERANDS {
        return check_long_list(operands, in_place);
    }
    for (position, output) in operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
        let written = bytes(output);
        for (other_position, other) in operands.iter().enumerate() {
            if other_position != position && spans_meet(&written, &bytes(other)) {
                check_meeting(output, other, in_place)?;
            }
        }
    }
    Ok(())
}

#[cold]
fn check_long_list(operands: &[Operand], in_place: bool) -> Result<(), LayoutError> {
    let spans = operands.iter().map(|operand| (bytes(operand), operand.role.writes()));
    meeting_pairs(spans).try_for_each(|[a, b]| {
        check_meeting(&operands[a], &operands[b], in_place)?;
        check_meeting(&operands[b], &operands[a], in_place)
    })
}

/// Whether two spans of addresses have one in common.
#[inline]
pub fn spans_meet(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// Their spans meet, but their elements may not.
#[cold]
fn check_meeting(output: &Operand, other: &Operand, in_place: bool) -> Result<(), LayoutError> {
    let may_coincide = in_place && other.role == Role::Read && !other.is_uniform();
    if output.role.writes() && collide(output, other, may_coincide) {
        return Err(LayoutError::Overlap { output: output.name.to_owned(), other: other.name.to_owned() });
    }
    Ok(())
}

/// The positions of every two spans that meet, if one is written. It sorts them, so a long list takes little time.
pub fn meeting_pairs(spans: impl Iterator<Item = (Range<u64>, bool)>) -> impl Iterator<Item = [usize; 2]> {
    let mut spans: Vec<_> = spans.enumerate().filter(|(_, (span, _))| !span.is_empty()).collect();
    spans.sort_unstable_by_key(|(_, (span, _))| span.start);
    // The ends and positions of the earlier spans that may still meet one: those that are read, and those that are written.
    let mut open: [Vec<(u64, usize)>; 2] = Default::default();
    spans.into_iter().flat_map(move |(position, (span, is_written))| {
        let mut pairs = vec![];
        for earlier in &mut open[usize::from(!is_written)..] {
            earlier.retain(|&(end, _)| end > span.start);
            pairs.extend(earlier.iter().map(|&(_, other)| [other, position]));
        }
        open[usize::from(is_written)].push((span.end, position));
        pairs
    })
}

/// The addresses from its lowest element to its highest.
#[inline]
fn bytes(operand: &Operand) -> Range<u64> {
    let Some((start, layout)) = memory(operand) else { return 0..0 };
    let address = |position: usize| start.wrapping_add((position * operand.dtype.size()) as u64);
    address(layout.span().start)..address(layout.span().end)
}

/// Where its buffer starts, and where its elements lie in that.
#[inline]
fn memory<'a>(operand: &Operand<'a>) -> Option<(u64, &'a Layout)> {
    match operand.place {
        Place::Memory { address, layout } | Place::Table(Table { address, layout, .. }) => {
            Some((address, layout))
        }
        _ => None,
    }
}

fn collide(a: &Operand, b: &Operand, may_coincide: bool) -> bool {
    let (Some((a_start, a_layout)), Some((b_start, b_layout))) = (memory(a), memory(b)) else { return false };
    let at = |start: u64, operand: &Operand, position: usize| {
        start.wrapping_add((position * operand.dtype.size()) as u64)
    };
    if take_turns([(a, a_layout), (b, b_layout)]) {
        return false;
    }
    let size = a.dtype.size() as u64;
    let distance = at(a_start, a, a_layout.offset()).abs_diff(at(b_start, b, b_layout.offset()));
    if a.dtype.size() != b.dtype.size()
        || distance % size != 0
        || !moving_axes(a_layout).eq(moving_axes(b_layout))
    {
        return true;
    }
    // Two views of one pattern are a single view with one more axis, of size 2.
    if distance == 0 { !may_coincide } else { !never_repeats(a_layout, Some((distance / size) as usize)) }
}

/// Whether there is a period, such as a row, of which each operand keeps to a stretch of its own.
fn take_turns(operands: [(&Operand, &Layout); 2]) -> bool {
    // Each axis's step and reach, in bytes.
    let axes = |(operand, layout): (&Operand, &Layout)| -> ArrayVec<(u64, u64), MAX_RANK> {
        let step = |stride: isize| (stride.unsigned_abs() * operand.dtype.size()) as u64;
        moving_axes(layout)
            .map(|(_, size, stride)| (step(stride), step(stride) * (size as u64 - 1)))
            .collect()
    };
    let mut steps: ArrayVec<u64, { 2 * MAX_RANK }> =
        operands.into_iter().flat_map(axes).map(|(step, _)| step).collect();
    steps.sort_unstable_by(|a, b| b.cmp(a));
    let mut periods = steps.into_iter().filter(|&step| step > 0).scan(0, |period, step| {
        *period = greatest_common_divisor(*period, step);
        Some(*period)
    });
    periods.any(|period| {
        let [(a_start, a_length), (b_start, b_length)] = operands.map(|placed @ (operand, _)| {
            let within = axes(placed).into_iter().filter(|(step, _)| step % period != 0);
            (
                bytes(operand).start % period,
                within.map(|(_, reach)| reach).sum::<u64>() + operand.dtype.size() as u64,
            )
        });
        let gap = (b_start + period - a_start) % period;
        a_length <= gap && gap + b_length <= period
    })
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// `(position from the end, size, stride)` of each axis longer than 1.
fn moving_axes(layout: &Layout) -> impl Iterator<Item = (usize, usize, isize)> {
    let axes = layout.shape().iter().zip(layout.strides()).rev().enumerate();
    axes.map(|(position, (&size, &stride))| (position, size, stride)).filter(|&(_, size, _)| size > 1)
}

/// Whether each stride, from the smallest up, steps over all that the smaller ones reach.
fn never_repeats(layout: &Layout, twin_at: Option<usize>) -> bool {
    let axes = moving_axes(layout).map(|(_, size, stride)| (stride.unsigned_abs(), size));
    let mut axes: ArrayVec<(usize, usize), { MAX_RANK + 1 }> =
        axes.chain(twin_at.map(|distance| (distance, 2))).collect();
    axes.sort_unstable();
    axes.iter()
        .try_fold(0, |reached, &(stride, size)| (stride > reached).then(|| reached + stride * (size - 1)))
        .is_some()
}
