//! The arguments of a launch.

use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::layout::{Layout, Operand, Place};
use kernsmith_codegen::op::signature::Role;

use super::{Owner, Region, Tensor, Use, View, ViewMut};
use crate::element::{Dyn, Element, Scalar};
use crate::{Device, Error, Result};

/// What a workspace that is lent must be aligned to.
pub const WORKSPACE_ALIGNMENT: usize = 16;

/// An argument whose dtype is checked at run time. Make one with `.into()`, from anything that is an
/// [`Input`] or an [`Output`], or from a [`Scalar`].
#[derive(Debug)]
pub struct Arg<'a>(Form<'a>);

/// Every call asks for its tag many times, so that is a plain byte.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
enum Form<'a> {
    Read(View<'a>),
    Write(View<'a>),
    Value(Scalar),
    Described { dtype: DType, layout: Layout, address: u64 },
}

impl Arg<'_> {
    /// Stands for an operand in an aligned buffer that does not exist, to plan with no device.
    pub fn described(dtype: DType, layout: Layout) -> Arg<'static> {
        Arg(Form::Described { dtype, layout, address: 0 })
    }

    /// Its dtype.
    #[inline]
    pub fn dtype(&self) -> DType {
        match &self.0 {
            Form::Read(view) | Form::Write(view) => view.dtype,
            Form::Value(scalar) => scalar.dtype(),
            Form::Described { dtype, .. } => *dtype,
        }
    }

    /// Where its elements lie, unless it is a plain number.
    #[inline]
    pub fn layout(&self) -> Option<&Layout> {
        if let Place::Memory { layout, .. } = self.place() { Some(layout) } else { None }
    }

    /// As a family's rules see it, under the name that errors call it by.
    #[inline]
    pub fn operand<'s>(&'s self, name: &'s str, role: Role) -> Operand<'s> {
        Operand { name, dtype: self.dtype(), role, place: self.place() }
    }

    /// The same dtype and layout in a buffer that is only said to be at `address`, or the same number.
    ///
    /// It can be recorded with, and never run with. So a family hands its own operands to another's `record`.
    pub fn stand_in(&self, address: u64) -> Arg<'static> {
        Arg(match self.0 {
            Form::Read(View { dtype, layout, .. })
            | Form::Write(View { dtype, layout, .. })
            | Form::Described { dtype, layout, .. } => Form::Described { dtype, layout, address },
            Form::Value(scalar) => Form::Value(scalar),
        })
    }
}

#[doc(hidden)]
impl<'a> Arg<'a> {
    #[inline]
    pub fn place(&self) -> Place<'_> {
        match &self.0 {
            Form::Read(view) | Form::Write(view) => {
                Place::Memory { address: view.region.address, layout: &view.layout }
            }
            Form::Value(scalar) => Place::Value(scalar.bytes()),
            Form::Described { layout, address, .. } => Place::Memory { address: *address, layout },
        }
    }

    #[inline]
    pub fn number(&self) -> Option<Scalar> {
        if let Form::Value(scalar) = self.0 { Some(scalar) } else { None }
    }

    /// A plain number in this dtype, and anything else as it is.
    pub fn rounded_to(self, dtype: DType) -> Arg<'a> {
        if let Form::Value(scalar) = self.0 { scalar.cast(dtype).into() } else { self }
    }

    /// The same elements, with all axes fixed or with none.
    #[doc(hidden)]
    pub fn with_fixed_axes(mut self, are_fixed: bool) -> Arg<'a> {
        if let Form::Read(View { layout, .. })
        | Form::Write(View { layout, .. })
        | Form::Described { layout, .. } = &mut self.0
        {
            *layout = layout.with_fixed_axes(are_fixed);
        }
        self
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        matches!(self.0, Form::Write(_))
    }

    #[inline]
    pub fn is_described(&self) -> bool {
        matches!(self.0, Form::Described { .. })
    }

    /// The same argument for a shorter time.
    #[inline]
    pub fn reborrow(&mut self) -> Arg<'_> {
        Arg(self.0)
    }

    /// The same argument for a shorter time, and only to be read.
    pub fn read_only(&self) -> Arg<'_> {
        // SAFETY: while it is borrowed, nothing can be launched that writes through the original.
        unsafe { self.alias() }
    }

    /// A second argument just like it.
    ///
    /// # Safety
    /// The copy must never be launched with.
    pub unsafe fn duplicate(&self) -> Arg<'a> {
        Arg(self.0)
    }

    /// A second argument that only reads the same memory.
    ///
    /// # Safety
    /// The two must be used by one launch, which checks how they overlap.
    #[inline]
    pub unsafe fn alias(&self) -> Arg<'a> {
        Arg(if let Form::Write(view) = self.0 { Form::Read(view) } else { self.0 })
    }

    /// The address of a contiguous, writable argument that is at least `needed` bytes long.
    pub fn as_workspace(&self, needed: usize) -> Result<u64> {
        let usable = self.view().filter(|view| self.is_writable() && view.layout.is_contiguous());
        let bytes = self
            .bytes()
            .filter(|bytes| usable.is_some() && bytes.start % WORKSPACE_ALIGNMENT as u64 == 0)
            .unwrap_or(0..0);
        let available = (bytes.end - bytes.start) as usize;
        if available < needed { Err(Error::Workspace { needed, available }) } else { Ok(bytes.start) }
    }

    #[inline]
    fn view(&self) -> Option<&View<'a>> {
        if let Form::Read(view) | Form::Write(view) = &self.0 { Some(view) } else { None }
    }

    #[inline]
    pub(crate) fn region(&self) -> Option<&Region<'a>> {
        self.view().map(|view| &view.region)
    }

    /// The memory of its tensor, if it has one.
    #[inline]
    pub(crate) fn tensor_use(&self) -> Option<Use<'a>> {
        let Owner::Tensor(allocation) = self.region()?.owner else { return None };
        Some((allocation, self.is_writable()))
    }

    /// The addresses from its lowest element to its highest.
    #[inline]
    pub fn bytes(&self) -> Option<std::ops::Range<u64>> {
        let view = self.view()?;
        let address = |position: usize| view.region.address + (position * view.dtype.size()) as u64;
        Some(address(view.layout.span().start)..address(view.layout.span().end))
    }

    /// The same layout, with its lowest element at `address` in a buffer of `device`.
    ///
    /// # Safety
    /// As many bytes as [`Arg::bytes`] has must be there, borrowed exclusively for the result's life, and
    /// used only on the stream of `device`.
    pub(crate) unsafe fn moved_to(&self, device: &'a Device, address: u64) -> Arg<'a> {
        let (Some(&view), Some(bytes)) = (self.view(), self.bytes()) else { return Arg(self.0) };
        let address = view.region.address.wrapping_add(address.wrapping_sub(bytes.start));
        Arg(Form::Write(View {
            region: Region { device, address, owner: Owner::Caller, ..view.region },
            ..view
        }))
    }
}

/// The device that a launch runs on: that of the first output, or else of the first input in memory.
#[inline]
pub fn common_device<'a>(args: &[Arg<'a>]) -> Result<Option<&'a Device>> {
    let devices = || args.iter().filter_map(Arg::region).map(|region| region.device);
    let writer = args.iter().find(|arg| arg.is_writable()).and_then(Arg::region).map(|region| region.device);
    let Some(chosen) = writer.or_else(|| devices().next()) else { return Ok(None) };
    devices().try_for_each(|other| chosen.check_shares_memory_with(other)).map(|()| Some(chosen))
}

/// The device of `args`, if all that are not plain numbers are on that very one, as in most calls.
#[inline]
pub fn sole_device<'a>(args: &[Arg<'a>]) -> Option<&'a Device> {
    let mut sole = None;
    for arg in args {
        match &arg.0 {
            Form::Read(view) | Form::Write(view)
                if sole.get_or_insert(view.region.device).is(view.region.device) => {}
            Form::Value(_) => {}
            _ => return None,
        }
    }
    sole
}

/// What an op can read as `T`s: `&Tensor<T>`, a [`View`], a reference to either kind of view, or a plain `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an input of `{T}`",
    note = "an input is a `&Tensor`, a view or a plain number, and its dtype must match or be cast",
    note = "a tensor is lent, so write `&` before it, also before a call such as `&exp(&x)?`",
    note = "if its dtype is known only at run time, state that with `typed`, or call through `op()`"
)]
pub trait Input<'a, T>: Into<Arg<'a>> + sealed::Holds<T> {}

/// What an op can write `T`s to: `&mut Tensor<T>`, a [`ViewMut`], or a mutable reference to one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an output of `{T}`",
    note = "pass `&mut Tensor<{T}>` or a `ViewMut<{T}>`"
)]
pub trait Output<'a, T>: Into<Arg<'a>> + sealed::Holds<T> {}

mod sealed {
    pub trait Holds<T> {}
}

macro_rules! arguments {
    ($($role:ident $form:ident: $type:ty, $view:expr;)*) => {$(
        impl<'a, T> From<$type> for Arg<'a> {
            #[inline]
            fn from(source: $type) -> Arg<'a> {
                let view: fn($type) -> View<'a, T> = $view;
                Arg(Form::$form(view(source).relabel()))
            }
        }

        #[allow(clippy::extra_unused_lifetimes)]
        impl<'a, T> sealed::Holds<T> for $type {}
        impl<'a, T> $role<'a, T> for $type {}
    )*};
}

arguments! {
    Input Read: &'a Tensor<T>, |tensor| tensor.view();
    Input Read: View<'a, T>, |view| view;
    Input Read: &'a View<'a, T>, |view| *view;
    Input Read: &'a ViewMut<'a, T>, |view| view.view();
    Output Write: &'a mut Tensor<T>, |tensor| tensor.view_mut().0;
    Output Write: ViewMut<'a, T>, |view| view.0;
}

impl<'a, T> From<&'a mut ViewMut<'_, T>> for Arg<'a> {
    #[inline]
    fn from(view: &'a mut ViewMut<'_, T>) -> Arg<'a> {
        view.view_mut().into()
    }
}

impl<T> sealed::Holds<T> for &mut ViewMut<'_, T> {}
impl<'a, T> Output<'a, T> for &'a mut ViewMut<'_, T> {}

// So that a call can be planned on described operands. It checks their dtypes and that an output is writable.
impl sealed::Holds<Dyn> for Arg<'_> {}
#[diagnostic::do_not_recommend]
impl<'a> Input<'a, Dyn> for Arg<'a> {}
#[diagnostic::do_not_recommend]
impl<'a> Output<'a, Dyn> for Arg<'a> {}

impl From<Scalar> for Arg<'_> {
    #[inline]
    fn from(scalar: Scalar) -> Self {
        Arg(Form::Value(scalar))
    }
}

impl<T: Element> From<T> for Arg<'_> {
    #[inline]
    fn from(number: T) -> Self {
        Scalar::from(number).into()
    }
}

impl<T: Element> sealed::Holds<T> for T {}
#[diagnostic::do_not_recommend]
impl<T: Element> Input<'_, T> for T {}

// No tensor meets this bound. Without a rival to the impl above, rustc takes one that lacks its `&` for a number.
impl<T> sealed::Holds<T> for Tensor<T> {}
#[diagnostic::do_not_recommend]
impl<'a, T> Input<'a, T> for Tensor<T> where Tensor<T>: Into<Arg<'a>> {}

/// An [`Input`], or for a float narrower than `f32` a `Plain` number, as in `mul(&halves, 0.5)`. That is taken as an
/// `f32`, and is not rounded further.
///
/// `Plain` is `f64` for the first operand of a type and `f32` for the rest, so that plain numbers alone still settle it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an input of `{T}`",
    note = "an input is a `&Tensor`, a view or a plain number, and its dtype must match or be cast",
    note = "a tensor is lent, so write `&` before it, also before a call such as `&exp(&x)?`",
    note = "if its dtype is known only at run time, state that with `typed`, or call through `op()`"
)]
pub trait InputOr<'a, T, Plain>: Sized {
    /// The argument. A launch checks its dtype.
    fn into_arg(self) -> Arg<'a>;
}

#[diagnostic::do_not_recommend]
impl<'a, T, Plain, I: Input<'a, T>> InputOr<'a, T, Plain> for I {
    #[inline]
    fn into_arg(self) -> Arg<'a> {
        self.into()
    }
}

macro_rules! plain_for_narrow {
    ($($narrow:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a> InputOr<'a, $narrow, f32> for f32 {
            fn into_arg(self) -> Arg<'a> {
                self.into()
            }
        }

        #[diagnostic::do_not_recommend]
        impl<'a> InputOr<'a, $narrow, f64> for f64 {
            fn into_arg(self) -> Arg<'a> {
                (self as f32).into()
            }
        }
    )*};
}

plain_for_narrow!(half::f16, half::bf16, float8::F8E4M3, float8::F8E5M2);
