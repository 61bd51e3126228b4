//! A crate that forbids much, and gives the prelude's names other meanings.

#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, missing_debug_implementations, unused, unused_qualifications, unused_results)]
#![deny(rust_2018_idioms, trivial_casts, trivial_numeric_casts, unused_lifetimes)]

/// The ops.
pub mod ops {
    #![no_implicit_prelude]

    use ::kernsmith::{Float, op};

    /// Not the usual one.
    #[derive(Debug)]
    pub struct Result;

    /// Has most of the language in it.
    #[op]
    #[inline]
    pub fn decay<T: Float, const STEPS: u32>(value: &mut T, rate: T, #[index] position: u64) -> (T, bool) {
        let before = *value;
        for _ in 0..STEPS {
            *value *= match position {
                0 => 1.0,
                n if n > 9 => return (before, false),
                _ => ::kernsmith::catalog::relu(rate),
            };
        }
        (before, *value < before && (rate > 0.0 || rate.is_nan()))
    }

    /// Takes nothing.
    #[op]
    pub fn one() -> f32 {
        1.0
    }

    /// Returns nothing.
    #[op]
    pub fn clear(value: &mut u8) {
        *value = 0;
    }

    #[op]
    #[cfg(any())]
    fn absent(x: f32) -> f32 {
        nowhere(x)
    }
}

#[test]
fn its_ops_compile_and_run() {
    let mut value = 8f32;
    assert_eq!(ops::decay::scalar::<_, 2>(&mut value, 0.5, 1), (8.0, true));
    assert_eq!(value, 2.0);
}
