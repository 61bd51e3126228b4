use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::layout::{Axes, Axis, Layout, LayoutError, check_within, check_writable};
use kernsmith_codegen::op::OpError;

use super::Region;
use crate::element::{Dyn, Element};
use crate::{Device, Result};

/// Borrowed elements on a device, in any [`Layout`].
///
/// `View` without a type has a dtype that is known only at run time.
pub struct View<'a, T = Dyn> {
    pub(super) region: Region<'a>,
    pub(super) layout: Layout,
    pub(super) dtype: DType,
    pub(super) element: PhantomData<T>,
}

/// Exclusively borrowed elements on a device, in any [`Layout`] that cannot name an element twice.
pub struct ViewMut<'a, T = Dyn>(pub(super) View<'a, T>);

impl<'a, T> View<'a, T> {
    /// Some or all of its elements in another layout, which counts from the buffer's start.
    #[inline]
    pub fn with_layout(self, layout: Layout) -> Result<Self> {
        LayoutError::check_length(layout.span().end, self.region.bytes / self.dtype.size())?;
        check_within(&layout, &self.layout)?;
        Ok(View { layout, ..self })
    }

    /// `change` must pick among the layout's elements, each at most once, so nothing is checked again.
    fn change(self, change: impl FnOnce(&Layout) -> Result<Layout, LayoutError>) -> Result<Self> {
        Ok(View { layout: change(&self.layout)?, ..self })
    }

    /// Broadcasts to `shape`: an axis of size 1, or a missing one in front, repeats its element.
    pub fn expand(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(View { layout: self.layout.expand(shape)?, ..self })
    }

    /// Forgets the element type, and keeps it as a dtype.
    pub fn into_dyn(self) -> View<'a> {
        self.relabel()
    }

    #[inline]
    pub(super) fn relabel<U>(self) -> View<'a, U> {
        View { region: self.region, layout: self.layout, dtype: self.dtype, element: PhantomData }
    }

    pub(super) fn inner(&self) -> &Self {
        self
    }
}

impl<'a> View<'a> {
    /// Recovers the element type, which must be the view's dtype.
    pub fn typed<T: Element>(self) -> Result<View<'a, T>> {
        OpError::check_dtype("typed", "self", T::DTYPE, self.dtype)?;
        Ok(self.relabel())
    }
}

impl<'a, T> ViewMut<'a, T> {
    /// The caller must have the view's elements exclusively, each named once.
    pub(crate) fn vouched(view: View<'a, T>) -> Self {
        ViewMut(view)
    }

    /// Some or all of its elements in another layout, which counts from the buffer's start.
    #[inline]
    pub fn with_layout(self, layout: Layout) -> Result<Self> {
        check_writable(&layout)?;
        self.0.with_layout(layout).map(ViewMut)
    }

    fn change(self, change: impl FnOnce(&Layout) -> Result<Layout, LayoutError>) -> Result<Self> {
        self.0.change(change).map(ViewMut)
    }

    /// Forgets the element type, and keeps it as a dtype.
    pub fn into_dyn(self) -> ViewMut<'a> {
        ViewMut(self.0.relabel())
    }

    /// The parts of an axis before `position` and from there on, which can be written at once.
    pub fn split_at_mut(self, axis: impl Axis, position: usize) -> Result<(Self, Self)> {
        Ok((ViewMut(self.0.slice(axis, ..position)?), ViewMut(self.0.slice(axis, position..)?)))
    }

    /// Lends it for reading.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        self.0
    }

    /// Lends it for writing.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut(self.0)
    }

    pub(super) fn inner(&self) -> &View<'a, T> {
        &self.0
    }
}

impl<'a> ViewMut<'a> {
    /// Recovers the element type, which must be the view's dtype.
    pub fn typed<T: Element>(self) -> Result<ViewMut<'a, T>> {
        self.0.typed().map(ViewMut)
    }
}

macro_rules! shared_methods {
    ($view:ident) => {
        impl<'a, T> $view<'a, T> {
            /// Where the elements lie in the buffer.
            pub fn layout(&self) -> &Layout {
                &self.inner().layout
            }

            /// The size of each axis.
            pub fn shape(&self) -> &[usize] {
                self.layout().shape()
            }

            /// The type of the elements.
            pub fn dtype(&self) -> DType {
                self.inner().dtype
            }

            /// The device that holds the buffer.
            pub fn device(&self) -> &'a Device {
                self.inner().region.device
            }

            /// The address of the buffer's start, for calls to other libraries.
            pub fn buffer_address(&self) -> u64 {
                self.inner().region.address
            }

            /// Reorders the axes: see [`Layout::permute`].
            pub fn permute<N>(self, order: impl Axes<N>) -> Result<Self> {
                self.change(|layout| layout.permute(order))
            }

            /// Swaps two axes.
            pub fn transpose(self, first: impl Axis, second: impl Axis) -> Result<Self> {
                self.change(|layout| layout.transpose(first, second))
            }

            /// Adds an axis of size 1, which is at `axis` in the result.
            pub fn unsqueeze(self, axis: impl Axis) -> Result<Self> {
                self.change(|layout| layout.unsqueeze(axis))
            }

            /// Drops an axis of size 1.
            pub fn squeeze(self, axis: impl Axis) -> Result<Self> {
                self.change(|layout| layout.squeeze(axis))
            }

            /// Keeps a range of one axis.
            pub fn slice(self, axis: impl Axis, range: impl RangeBounds<usize>) -> Result<Self> {
                self.change(|layout| layout.slice(axis, range))
            }

            /// Keeps every `step`th element of one axis. A step of -1 reverses it.
            pub fn step(self, axis: impl Axis, step: isize) -> Result<Self> {
                self.change(|layout| layout.step(axis, step))
            }

            /// The same elements in another shape, if that needs no copy: see [`Layout::reshape`].
            pub fn reshape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
                self.change(|layout| layout.reshape(shape))
            }

            /// Specialises kernels to the sizes of these axes: see [`Layout::fix`].
            pub fn fix<N>(self, axes: impl Axes<N>) -> Result<Self> {
                self.change(|layout| layout.fix(axes))
            }
        }

        impl<T> fmt::Debug for $view<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({} {:?} on {})", stringify!($view), self.dtype(), self.layout(), self.device())
            }
        }
    };
}

shared_methods!(View);
shared_methods!(ViewMut);

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}
