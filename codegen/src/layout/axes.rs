//! Axes as callers name them: from the start, or from the end with a negative number.

use arrayvec::ArrayVec;

use super::{LayoutError, MAX_RANK};

/// An axis. 0 is the first, and -1 the last.
pub trait Axis: Copy {
    #[doc(hidden)]
    fn signed(self) -> isize;

    /// Its position among `rank` axes.
    fn position(self, rank: usize) -> Result<usize, LayoutError> {
        let axis = self.signed();
        let distance = axis.unsigned_abs();
        match axis {
            0.. if distance < rank => Ok(distance),
            0.. => Err(LayoutError::NoSuchAxis { axis: distance, rank }),
            _ => rank.checked_sub(distance).ok_or(LayoutError::NoSuchAxisFromEnd { axis, rank }),
        }
    }
}

macro_rules! axis_types {
    ($($type:ty),*) => {$(
        impl Axis for $type {
            fn signed(self) -> isize {
                self.try_into().unwrap_or(isize::MAX)
            }
        }
    )*};
}

axis_types!(usize, isize, i32);

/// A list of axes: an array, a slice or a `Vec` of `usize`s, or an array or a slice of `i32`s, as `[0, -1]` is.
///
/// `Number` only tells those apart, and is always inferred.
pub trait Axes<Number> {
    #[doc(hidden)]
    fn list(self) -> AxisList;
}

impl<List: AsRef<[usize]>> Axes<usize> for List {
    fn list(self) -> AxisList {
        AxisList::of(self.as_ref())
    }
}

impl Axes<i32> for &[i32] {
    fn list(self) -> AxisList {
        AxisList::of(self)
    }
}

// With no length of 0 among these, `[]` needs no type.
macro_rules! signed_arrays {
    ($($length:literal)*) => {$(
        impl Axes<i32> for [i32; $length] {
            fn list(self) -> AxisList {
                AxisList::of(&self)
            }
        }
    )*};
}

signed_arrays!(1 2 3 4 5 6 7 8);

/// Axes whose rank is not known yet. It has room for one too many, which is then sure to be refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AxisList(ArrayVec<isize, { MAX_RANK + 1 }>);

impl AxisList {
    #[allow(missing_docs)]
    pub fn of(axes: &[impl Axis]) -> AxisList {
        AxisList(axes.iter().map(|axis| axis.signed()).take(MAX_RANK + 1).collect())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Each one's position among `rank` axes. None may be named twice.
    pub fn positions(&self, rank: usize) -> Result<ArrayVec<usize, MAX_RANK>, LayoutError> {
        let mut positions = ArrayVec::new();
        for axis in &self.0 {
            let position = axis.position(rank)?;
            if positions.contains(&position) {
                return Err(LayoutError::RepeatedAxis { axis: position });
            }
            positions.push(position);
        }
        Ok(positions)
    }

    /// The same as bits.
    pub fn bits(&self, rank: usize) -> Result<u8, LayoutError> {
        Ok(self.positions(rank)?.iter().map(|position| 1 << position).sum())
    }
}
