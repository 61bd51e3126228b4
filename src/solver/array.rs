use std::sync::Arc;

use kernsmith_codegen::layout::Shape;

use crate::{Complex32, Complex64, Element, Inexact, Layout, LayoutError, Result, Tensor, View};

/// `f32`, `f64`, `Complex32` and `Complex64`: what a [`Solver`](super::Solver) computes in.
pub trait Field: Inexact + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! fields {
    ($($type:ty),*) => {$(
        impl sealed::Sealed for $type {}
        impl Field for $type {}
    )*};
}

fields!(f32, f64, Complex32, Complex64);

/// A vector, a matrix or a batch that a request or an answer owns, in the host's memory or on a device.
///
/// It never changes, so clones are cheap and share the elements; a request that has the only
/// clone of column-major matrices reuses their memory. Answers are on the device if `b`
/// was, or `a` if the request has no `b`, and otherwise in the host's memory.
#[derive(Clone, Debug)]
pub struct Array<T> {
    pub(super) storage: Storage<T>,
    shape: Shape,
    /// Whether the last two axes lie the other way round.
    is_column_major: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Storage<T> {
    Host(Arc<Vec<T>>),
    Device(Arc<Tensor>),
}

impl<T: Element> Array<T> {
    /// Elements in row-major order.
    pub fn new(elements: Vec<T>, shape: impl AsRef<[usize]>) -> Result<Array<T>> {
        let shape = shape.as_ref();
        if Layout::contiguous(shape)?.len() != elements.len() {
            return Err(LayoutError::wrong_length(shape, elements.len()).into());
        }
        Ok(Array::from_parts(Storage::Host(elements.into()), shape, false))
    }

    /// The shape must have no more axes than a layout can, and as many elements as the storage.
    pub(super) fn from_parts(storage: Storage<T>, shape: &[usize], is_column_major: bool) -> Array<T> {
        Array { storage, shape: shape.iter().copied().collect(), is_column_major }
    }

    /// Keeps a tensor's elements on its device, or copies them out.
    pub(super) fn from_tensor(
        tensor: Tensor,
        shape: &[usize],
        is_column_major: bool,
        keeps: bool,
    ) -> Result<Array<T>> {
        let storage =
            if keeps { Storage::Device(tensor.into()) } else { Storage::Host(tensor.elements()?.into()) };
        Ok(Array::from_parts(storage, shape, is_column_major))
    }

    /// Each matrix transposed, with no copy. So `Array::new(elements, [columns, rows])?.transposed()` takes
    /// column-major elements.
    pub fn transposed(mut self) -> Array<T> {
        if let [.., rows, columns] = &mut self.shape[..] {
            std::mem::swap(rows, columns);
            self.is_column_major ^= true;
        }
        self
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements in row-major order. If they are on a device, it blocks while it copies them out.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let stored = match &self.storage {
            Storage::Host(elements) => &**elements,
            Storage::Device(tensor) => &tensor.elements()?,
        };
        match (self.is_column_major, &self.shape[..]) {
            (true, &[.., rows, columns]) if !stored.is_empty() => {
                let row = |matrix: usize, i| (0..columns).map(move |j| stored[matrix + j * rows + i]);
                let matrices = (0..stored.len()).step_by(rows * columns);
                Ok(matrices.flat_map(|matrix| (0..rows).flat_map(move |i| row(matrix, i))).collect())
            }
            _ => Ok(stored.clone()),
        }
    }

    /// The elements, if they are on a device.
    pub fn view(&self) -> Option<View<'_, T>> {
        let Storage::Device(tensor) = &self.storage else { return None };
        tensor.view().with_layout(self.layout().ok()?).and_then(View::typed).ok()
    }

    pub(super) fn layout(&self) -> Result<Layout> {
        let mut axes: Vec<usize> = (0..self.shape.len()).collect();
        if let ([.., rows, columns], true) = (&mut axes[..], self.is_column_major) {
            std::mem::swap(rows, columns);
        }
        let stored: Vec<usize> = axes.iter().map(|&axis| self.shape[axis]).collect();
        Ok(Layout::contiguous(stored)?.permute(axes)?)
    }

    pub(super) fn is_on_device(&self) -> bool {
        matches!(self.storage, Storage::Device(_))
    }
}

/// A vector.
impl<T: Element> From<Vec<T>> for Array<T> {
    fn from(elements: Vec<T>) -> Array<T> {
        let shape = [elements.len()];
        Array::from_parts(Storage::Host(elements.into()), &shape, false)
    }
}

impl<T: Element> From<Tensor<T>> for Array<T> {
    fn from(tensor: Tensor<T>) -> Array<T> {
        let shape = tensor.shape().to_vec();
        Array::from_parts(Storage::Device(tensor.into_dyn().into()), &shape, false)
    }
}

impl<T: Element> From<&Array<T>> for Array<T> {
    fn from(array: &Array<T>) -> Array<T> {
        array.clone()
    }
}
