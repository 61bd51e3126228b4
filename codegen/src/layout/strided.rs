use std::fmt;
use std::ops::{Bound, Range, RangeBounds};

use super::{Axes, Axis, LayoutError, MAX_RANK};

/// Counts and spans stay below this, so that their bytes and sums fit an `isize`.
const MAX_ELEMENTS: usize = isize::MAX as usize >> 5;

/// A shape, with signed strides and an offset that place it in a buffer. All count elements.
///
/// The element at `index` is at `offset + index[0] * strides[0] + index[1] * strides[1] + ...`.
#[derive(Clone, Copy, Eq)]
pub struct Layout {
    rank: u8,
    /// A bit for each axis whose size is a constant of the kernel.
    fixed: u8,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
    offset: usize,
    /// The lowest position reached, and one past the highest; equal if there are no elements.
    reach: (usize, usize),
}

/// Every planned call does this for each operand, so it looks only at the axes that there are.
impl PartialEq for Layout {
    #[inline]
    fn eq(&self, other: &Layout) -> bool {
        let is_alike =
            |axis: usize| (self.shape[axis], self.strides[axis]) == (other.shape[axis], other.strides[axis]);
        (self.rank, self.fixed, self.offset) == (other.rank, other.fixed, other.offset)
            && (0..self.rank.into()).all(is_alike)
    }
}

impl Layout {
    /// Any strides, zero and negative ones too.
    pub fn new(
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
        offset: usize,
    ) -> Result<Layout, LayoutError> {
        let shape = shape.as_ref();
        let strides = strides.as_ref();
        check_shape(shape)?;
        if strides.len() != shape.len() {
            return Err(LayoutError::RankMismatch { rank: shape.len(), found: strides.len() });
        }
        let mut layout = Layout {
            rank: shape.len() as u8,
            fixed: 0,
            shape: [1; _],
            strides: [0; _],
            offset: 0,
            reach: (0, 0),
        };
        layout.shape[..shape.len()].copy_from_slice(shape);
        layout.strides[..shape.len()].copy_from_slice(strides);
        if layout.is_empty() {
            return Ok(layout);
        }
        let extents = shape.iter().zip(strides).map(|(&size, &stride)| (size as i128 - 1) * stride as i128);
        let (lowest, highest) = extents.fold((offset as i128, offset as i128), |(low, high), extent| {
            (low + extent.min(0), high + extent.max(0))
        });
        if highest.max(-lowest) >= MAX_ELEMENTS as i128 {
            return Err(LayoutError::TooLarge { shape: shape.to_vec() });
        }
        if lowest < 0 {
            return Err(LayoutError::BeforeStart { elements: -lowest as usize });
        }
        Ok(Layout { offset, reach: (lowest as usize, highest as usize + 1), ..layout })
    }

    /// Row-major order from the buffer's start.
    pub fn contiguous(shape: impl AsRef<[usize]>) -> Result<Layout, LayoutError> {
        let shape = shape.as_ref();
        check_shape(shape)?;
        let mut strides = [1; MAX_RANK];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
        }
        Layout::new(shape, &strides[..shape.len()], 0)
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank.into()]
    }

    /// The step between neighbours along each axis.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank.into()]
    }

    /// The position of the element whose index is all zeros.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether some axis has size zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// The part of the buffer from the lowest element to the highest.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        self.reach.0..self.reach.1
    }

    /// Whether the elements follow each other in row-major order.
    pub fn is_contiguous(&self) -> bool {
        let mut axes = self.shape().iter().zip(self.strides()).rev().filter(|(size, _)| **size != 1);
        self.is_empty()
            || axes
                .try_fold(1, |run, (&size, &stride)| (stride == run).then(|| run * size as isize))
                .is_some()
    }

    /// Axis `n` of the result is axis `order[n]` of this one.
    pub fn permute<N>(&self, order: impl Axes<N>) -> Result<Layout, LayoutError> {
        let order = order.list();
        let rank = self.shape().len();
        if order.len() != rank {
            return Err(LayoutError::RankMismatch { rank, found: order.len() });
        }
        let mut permuted = Layout { fixed: 0, ..*self };
        for (to, from) in order.positions(rank)?.into_iter().enumerate() {
            permuted.take_axis(to, self, from);
        }
        Ok(permuted)
    }

    /// Swaps two axes.
    pub fn transpose(&self, first: impl Axis, second: impl Axis) -> Result<Layout, LayoutError> {
        let rank = self.shape().len();
        let mut order: [usize; MAX_RANK] = std::array::from_fn(|axis| axis);
        order.swap(first.position(rank)?, second.position(rank)?);
        self.permute(&order[..rank])
    }

    /// Adds an axis of size 1, which is at `axis` in the result.
    pub fn unsqueeze(&self, axis: impl Axis) -> Result<Layout, LayoutError> {
        let rank = self.shape().len() + 1;
        if rank > MAX_RANK {
            return Err(LayoutError::RankTooHigh { rank });
        }
        Ok(self.spread(rank, 1 << axis.position(rank)?))
    }

    /// Drops an axis of size 1.
    pub fn squeeze(&self, axis: impl Axis) -> Result<Layout, LayoutError> {
        let (axis, size) = self.find(axis)?;
        if size != 1 {
            return Err(LayoutError::NotSqueezable { axis, size });
        }
        let mut squeezed = Layout { rank: self.rank - 1, fixed: 0, shape: [1; _], strides: [0; _], ..*self };
        for (to, from) in (0..self.shape().len()).filter(|&from| from != axis).enumerate() {
            squeezed.take_axis(to, self, from);
        }
        Ok(squeezed)
    }

    /// Broadcasts to `shape`: an axis of size 1, or a missing one in front, repeats its element.
    pub fn expand(&self, shape: impl AsRef<[usize]>) -> Result<Layout, LayoutError> {
        let shape = shape.as_ref();
        check_shape(shape)?;
        if !super::broadcasts_to(self.shape(), shape) {
            return Err(LayoutError::Broadcast { left: self.shape().to_vec(), right: shape.to_vec() });
        }
        let mut spread = self.spread(shape.len(), 0);
        for (axis, &size) in shape.iter().enumerate() {
            if spread.shape[axis] != size {
                spread.strides[axis] = 0;
                spread.fixed &= !(1 << axis);
            }
        }
        Ok(Layout { fixed: spread.fixed, ..Layout::new(shape, spread.strides(), self.offset)? })
    }

    /// Keeps the part of an axis that is in `range`.
    pub fn slice(&self, axis: impl Axis, range: impl RangeBounds<usize>) -> Result<Layout, LayoutError> {
        let (axis, size) = self.find(axis)?;
        let position = |bound: Bound<&usize>, included: usize, open: usize| match bound {
            Bound::Included(&at) => at.saturating_add(included),
            Bound::Excluded(&at) => at.saturating_add(1 - included),
            Bound::Unbounded => open,
        };
        let start = position(range.start_bound(), 0, 0);
        let end = position(range.end_bound(), 1, size);
        if start > end || end > size {
            return Err(LayoutError::BadSlice { start, end, size });
        }
        self.resample(axis, start, end - start, 1)
    }

    /// Keeps every `step`th element of an axis. A negative step starts from the end, as `[::-1]` does.
    pub fn step(&self, axis: impl Axis, step: isize) -> Result<Layout, LayoutError> {
        let (axis, size) = self.find(axis)?;
        if step == 0 {
            return Err(LayoutError::ZeroStep);
        }
        self.resample(
            axis,
            if step < 0 { size.saturating_sub(1) } else { 0 },
            size.div_ceil(step.unsigned_abs()),
            step,
        )
    }

    /// Makes the sizes of these axes constants of any kernel that the layout is passed to, and with them
    /// the strides that they determine. Each new size then costs a compile.
    pub fn fix<N>(&self, axes: impl Axes<N>) -> Result<Layout, LayoutError> {
        Ok(Layout { fixed: self.fixed | axes.list().bits(self.shape().len())?, ..*self })
    }

    /// Whether any axis is [fixed](Layout::fix).
    #[inline]
    pub fn has_fixed_axes(&self) -> bool {
        self.fixed != 0
    }

    /// The same elements, with all axes fixed or with none.
    #[doc(hidden)]
    pub fn with_fixed_axes(&self, are_fixed: bool) -> Layout {
        Layout { fixed: if are_fixed { ((1u16 << self.rank) - 1) as u8 } else { 0 }, ..*self }
    }

    /// The same elements with `rank` axes. Its own go, last to last, to those that are not in `gaps`, which must leave
    /// room for them. The others have size 1.
    #[doc(hidden)]
    pub fn spread(&self, rank: usize, gaps: u8) -> Layout {
        let mut spread = Layout { rank: rank as u8, fixed: 0, shape: [1; _], strides: [0; _], ..*self };
        let places = (0..rank).rev().filter(|axis| gaps >> axis & 1 == 0);
        for (to, from) in places.zip((0..self.shape().len()).rev()) {
            spread.take_axis(to, self, from);
        }
        spread
    }

    #[inline]
    pub(crate) fn is_fixed(&self, axis: usize) -> bool {
        self.fixed >> axis & 1 == 1
    }

    /// Whether it is `count` elements in row-major order, with no axis fixed.
    #[inline]
    pub(crate) fn is_flat(&self, count: usize) -> bool {
        self.fixed == 0
            && self.span().len() == count
            && (self.rank == 1 && self.strides[0] == 1 || self.is_contiguous())
    }

    /// An axis's position and size.
    fn find(&self, axis: impl Axis) -> Result<(usize, usize), LayoutError> {
        let position = axis.position(self.shape().len())?;
        Ok((position, self.shape[position]))
    }

    fn take_axis(&mut self, to: usize, other: &Layout, from: usize) {
        self.shape[to] = other.shape[from];
        self.strides[to] = other.strides[from];
        self.fixed |= u8::from(other.is_fixed(from)) << to;
    }

    fn resample(&self, axis: usize, first: usize, size: usize, step: isize) -> Result<Layout, LayoutError> {
        let mut changed = *self;
        changed.shape[axis] = size;
        // These can wrap only where the result has no second element to step to, or no element at all.
        changed.strides[axis] = self.strides[axis].wrapping_mul(if size > 1 { step } else { 1 });
        let offset = self.offset.wrapping_add_signed(self.strides[axis].wrapping_mul(first as isize));
        Ok(Layout { fixed: self.fixed, ..Layout::new(changed.shape(), changed.strides(), offset)? })
    }
}

pub(super) fn check_shape(shape: &[usize]) -> Result<(), LayoutError> {
    if shape.len() > MAX_RANK {
        return Err(LayoutError::RankTooHigh { rank: shape.len() });
    }
    match shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1))) {
        Some(count) if count < MAX_ELEMENTS => Ok(()),
        _ => Err(LayoutError::TooLarge { shape: shape.to_vec() }),
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Layout");
        fields
            .field("shape", &self.shape())
            .field("strides", &self.strides())
            .field("offset", &self.offset)
            .finish()
    }
}
