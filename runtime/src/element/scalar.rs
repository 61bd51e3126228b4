use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::value::Exact;

use super::{Element, Visitor, bytes_of, visit};

/// A plain number whose dtype is known only at run time. A kernel gets it by value.
#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    dtype: DType,
    value: Exact,
    bytes: [u8; 16],
}

impl Scalar {
    /// Its dtype.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The nearest value of another dtype, as `as` gives it in an op.
    pub fn cast(self, dtype: DType) -> Scalar {
        struct Nearest(Exact);
        impl Visitor for Nearest {
            type Output = Scalar;
            fn visit<T: Element>(self) -> Scalar {
                T::from_exact_value(self.0).into()
            }
        }
        visit(dtype, Nearest(self.value))
    }

    /// From one element's bytes. A bool's must be 0 or 1.
    pub(crate) fn from_bytes(dtype: DType, bytes: &[u8]) -> Scalar {
        struct Read<'a>(&'a [u8]);
        impl Visitor for Read<'_> {
            type Output = Scalar;
            fn visit<T: Element>(self) -> Scalar {
                assert!(self.0.len() == size_of::<T>() && (T::DTYPE != DType::Bool || self.0[0] <= 1));
                // SAFETY: that many bytes are there, and they are a value of `T`.
                unsafe { self.0.as_ptr().cast::<T>().read_unaligned() }.into()
            }
        }
        visit(dtype, Read(bytes))
    }

    pub(crate) fn exact(&self) -> Exact {
        self.value
    }

    #[doc(hidden)]
    pub fn integer(&self) -> Option<i128> {
        if let Exact::Integer(value) = self.value { Some(value) } else { None }
    }

    #[doc(hidden)]
    pub fn bytes(&self) -> &[u8; 16] {
        &self.bytes
    }
}

/// Scalars are equal if they have one dtype and the same bits.
impl PartialEq for Scalar {
    fn eq(&self, other: &Scalar) -> bool {
        self.dtype == other.dtype && self.bytes == other.bytes
    }
}

impl<T: Element> From<T> for Scalar {
    #[inline]
    fn from(number: T) -> Scalar {
        let mut bytes = [0; 16];
        bytes[..size_of::<T>()].copy_from_slice(bytes_of(&[number]));
        Scalar { dtype: T::DTYPE, value: number.into_exact_value(), bytes }
    }
}
