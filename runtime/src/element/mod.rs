//! The Rust types that tensors hold.

mod convert;
mod scalar;

use std::fmt::Debug;

pub use convert::Convert;
use kernsmith_codegen::dtype::DType;
pub use scalar::Scalar;

/// A type that a tensor can hold. As a bound on an op's type parameter, it admits every dtype.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a dtype",
    note = "the dtypes are bool, i8 to i64, u8 to u64, f16, bf16, f32, f64, e4m3, e5m2, Complex32 and Complex64"
)]
pub trait Element: Convert + Copy + Debug + PartialEq + Send + Sync + 'static {
    /// The same type as a value.
    const DTYPE: DType;
}

/// The element type of a tensor or a view whose dtype is known only at run time.
#[derive(Clone, Copy, Debug)]
pub enum Dyn {}

macro_rules! elements {
    ($($dtype:ident: $type:ty),*) => {
        $(impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        })*

        /// Runs `visitor` with the Rust type of `dtype`.
        fn visit<V: Visitor>(dtype: DType, visitor: V) -> V::Output {
            match dtype {
                $(DType::$dtype => visitor.visit::<$type>(),)*
                _ => unreachable!("every dtype is listed"),
            }
        }
    };
}

trait Visitor {
    type Output;
    fn visit<T: Element>(self) -> Self::Output;
}

elements!(
    Bool: bool, I8: i8, I16: i16, I32: i32, I64: i64, U8: u8, U16: u16, U32: u32, U64: u64,
    E4M3: float8::F8E4M3, E5M2: float8::F8E5M2, F16: half::f16, BF16: half::bf16, F32: f32, F64: f64,
    C32: num_complex::Complex32, C64: num_complex::Complex64
);

/// The memory of some elements.
pub(crate) fn bytes_of<T: Element>(elements: &[T]) -> &[u8] {
    // SAFETY: no element type has padding, so every byte is initialised.
    unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) }
}
