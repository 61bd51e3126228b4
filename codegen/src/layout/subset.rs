//! Keeps a view within the one that it came from.

use arrayvec::ArrayVec;

use super::{Layout, LayoutError, MAX_RANK};

/// Refuses an `inner` layout unless each element that it reaches is shown to be one of `outer`'s.
///
/// That is exact if `outer` has no gaps. If it has, each axis of `inner` must move along its axes without wrapping.
#[inline]
pub fn check_within(inner: &Layout, outer: &Layout) -> Result<(), LayoutError> {
    let is_in_span = outer.span().start <= inner.span().start && inner.span().end <= outer.span().end;
    if inner.is_empty() || (is_in_span && (outer.is_contiguous() || avoids_gaps(inner, outer))) {
        return Ok(());
    }
    Err(outside(inner))
}

#[cold]
fn outside(layout: &Layout) -> LayoutError {
    LayoutError::OutsideView {
        shape: layout.shape().to_vec(),
        strides: layout.strides().to_vec(),
        offset: layout.offset(),
    }
}

/// An axis that goes upwards from a layout's lowest element.
#[derive(Clone, Copy)]
struct Axis {
    stride: usize,
    /// The steps from its first element to its last.
    steps: usize,
}

type Axes = ArrayVec<Axis, MAX_RANK>;

/// Writes `inner`'s start and strides as mixed-radix numbers, with a digit for each axis of `outer`. If the digits
/// can be summed with no carry, every element of `inner` has an index in `outer`.
fn avoids_gaps(inner: &Layout, outer: &Layout) -> bool {
    let mut room = merged(rising_axes(outer));
    let start = Axis { stride: inner.span().start - outer.span().start, steps: 1 };
    rising_axes(inner).into_iter().chain([start]).all(|Axis { stride: mut rest, steps }| {
        for radix in room.iter_mut().rev() {
            let digit = (rest / radix.stride).min(radix.steps / steps);
            rest -= digit * radix.stride;
            radix.steps -= digit * steps;
        }
        rest == 0
    })
}

/// The axes that lead to other elements, from the shortest stride up.
fn rising_axes(layout: &Layout) -> Axes {
    let axes = layout.shape().iter().zip(layout.strides());
    let moving = axes.filter(|&(&size, &stride)| size > 1 && stride != 0);
    let mut axes: Axes =
        moving.map(|(size, stride)| Axis { stride: stride.unsigned_abs(), steps: size - 1 }).collect();
    axes.sort_unstable_by_key(|axis| axis.stride);
    axes
}

/// Joins the axes that run on from each other or overlap, as rows and sliding windows do.
fn merged(axes: Axes) -> Axes {
    let mut merged = Axes::new();
    for axis in axes {
        match merged.last_mut() {
            Some(run)
                if axis.stride.is_multiple_of(run.stride) && axis.stride / run.stride <= run.steps + 1 =>
            {
                run.steps += axis.stride / run.stride * axis.steps;
            }
            _ => merged.push(axis),
        }
    }
    merged
}
