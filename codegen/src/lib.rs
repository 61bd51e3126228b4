//! Decides which kernel serves a call, and writes its text.
//!
//! Everything here is pure: no CUDA, no files, no global state. This crate is internal to
//! [kernsmith](https://docs.rs/kernsmith), and only what that crate re-exports is stable.

pub mod custom;
pub mod dtype;
pub mod elementwise;
mod emit;
#[cfg(feature = "gemm")]
pub mod gemm;
pub mod index;
pub mod ir;
pub mod kernel;
pub mod layout;
#[cfg(feature = "linalg")]
pub mod linalg;
pub mod many;
pub mod memo;
pub mod op;
pub mod reduce;
pub mod rows;
pub mod schedule;
pub mod sort;
pub mod text;
pub mod value;
pub mod wgsl;

/// The conversions that `#[serde(into = "String", try_from = "String")]` needs, by `Display` and `FromStr`.
macro_rules! serialised_as_text {
    ($type:ty) => {
        #[doc(hidden)]
        impl From<$type> for String {
            fn from(value: $type) -> String {
                value.to_string()
            }
        }

        #[doc(hidden)]
        impl TryFrom<String> for $type {
            type Error = $crate::op::OpError;

            fn try_from(name: String) -> Result<$type, Self::Error> {
                name.parse()
            }
        }
    };
}
use serialised_as_text;
