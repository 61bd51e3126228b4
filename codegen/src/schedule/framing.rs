//! How a kernel sees an array.

use crate::layout::{Layout, LayoutError};
use crate::rows::Frame;

/// How an array's axes meet those of a kernel's frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Framing {
    /// Last to last, as in broadcasting.
    Aligned,
    /// It lacks the row's axes.
    Reduced,
    /// Its one axis runs through them all.
    Flattened,
}

impl Framing {
    /// The layout with all of the frame's axes.
    pub fn place(self, frame: &Frame, layout: &Layout) -> Result<Layout, LayoutError> {
        if let (Framing::Flattened, &[step], 2..) = (self, layout.strides(), layout.len()) {
            let dense = Layout::contiguous(&frame.shape)?;
            let strides: Vec<isize> =
                dense.strides().iter().map(|stride| stride.wrapping_mul(step)).collect();
            return Layout::new(&frame.shape, strides, layout.offset());
        }
        Ok(frame.place(layout, self != Framing::Reduced))
    }
}
