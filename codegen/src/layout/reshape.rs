//! Another shape for the same elements, with no copy.

use super::{Layout, LayoutError, MAX_RANK};

/// Axes that run on from each other, as one.
struct Run {
    size: usize,
    stride: isize,
}

impl Layout {
    /// The same elements, in row-major order, in another shape and with no axis fixed.
    ///
    /// As in NumPy, any axis can be split, and axes can be joined if each one's stride is the next one's times that
    /// one's size.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Layout, LayoutError> {
        let dense = Layout::contiguous(shape)?;
        let shape = dense.shape();
        if dense.len() != self.len() {
            return Err(LayoutError::wrong_length(shape, self.len()));
        }
        if self.is_contiguous() {
            return Layout::new(shape, dense.strides(), self.offset());
        }

        let old_axes = self.shape().iter().zip(self.strides()).rev().filter(|(size, _)| **size != 1);
        let mut old_axes = old_axes.map(|(&size, &stride)| Run { size, stride });
        // What the new axes have not yet taken of the old ones that have been reached.
        let mut left = Run { size: 1, stride: 0 };
        let mut strides = [0; MAX_RANK];
        for (axis, &size) in shape.iter().enumerate().rev() {
            while !left.size.is_multiple_of(size) {
                left =
                    old_axes.next().and_then(|outer| left.joined(outer)).ok_or(LayoutError::NotContiguous)?;
            }
            strides[axis] = left.stride;
            left = Run { size: left.size / size, stride: left.stride * size as isize };
        }
        Layout::new(shape, &strides[..shape.len()], self.offset())
    }
}

impl Run {
    fn joined(&self, outer: Run) -> Option<Run> {
        if self.size == 1 {
            return Some(outer);
        }
        let runs_on = outer.stride == self.stride * self.size as isize;
        runs_on.then_some(Run { size: self.size * outer.size, stride: self.stride })
    }
}
