//! Keeps threads from racing on one element. The tests are cheap, so they refuse what *might* overlap.

use arrayvec::ArrayVec;

use super::{Layout, LayoutError, MAX_RANK, Operand, Place};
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
    for (position, output) in operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
        for (_, other) in operands.iter().enumerate().filter(|(other, _)| *other != position) {
            if collide(output, other, in_place && other.role == Role::Read) {
                return Err(LayoutError::Overlap {
                    output: output.name.to_owned(),
                    other: other.name.to_owned(),
                });
            }
        }
    }
    Ok(())
}

#[inline]
fn collide(a: &Operand, b: &Operand, may_coincide: bool) -> bool {
    let (
        Place::Memory { address: a_start, layout: a_layout },
        Place::Memory { address: b_start, layout: b_layout },
    ) = (a.place, b.place)
    else {
        return false;
    };
    let at = |start: u64, operand: &Operand, position: usize| {
        start.wrapping_add((position * operand.dtype.size()) as u64)
    };
    let a_span = a_layout.span();
    let b_span = b_layout.span();
    let latest_start = at(a_start, a, a_span.start).max(at(b_start, b, b_span.start));
    if latest_start >= at(a_start, a, a_span.end).min(at(b_start, b, b_span.end)) {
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
