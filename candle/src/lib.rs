//! [kernsmith]'s ops on [candle](candle_core)'s tensors: on the CPU or CUDA, in any layout, with no copy, and with autograd.
//!
//! ```
//! use candle_core::{Device, Var};
//! use kernsmith::{Float, op};
//! use kernsmith_candle::ApplyOp;
//!
//! #[op]
//! fn swiglu<T: Float>(gate: T, up: T) -> T {
//!     kernsmith::catalog::silu(gate) * up
//! }
//!
//! let gate = Var::new(&[0f32, 30.0], &Device::Cpu)?;
//! let y = gate.apply_op(&swiglu::op(), (2.0,))?;
//! let gradients = y.sum_all()?.backward()?;
//! assert_eq!(gradients.get(&gate).unwrap().to_vec1::<f32>()?, [1.0, 2.0]);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! `docs/candle.md` in the repository is the reference.

#[cfg(doctest)]
#[doc = include_str!("../../docs/candle.md")]
mod manual {}

mod apply;
mod attention;
mod autograd;
mod functions;
mod linear;
mod memory;
mod operand;

pub use apply::{ApplyOp, apply};
pub use attention::{AttentionOptions, attention};
pub use functions::{
    argsort, cross_entropy, cumsum, layer_norm, log_softmax, rms_norm, softmax, sort, top_k,
};
pub use linear::QuantizedLinear;
pub use memory::device_of;
pub use operand::{Operand, Operands};

/// Gives kernsmith's error as candle's.
trait Wrap<T> {
    fn wrap(self) -> candle_core::Result<T>;
}

impl<T> Wrap<T> for kernsmith::Result<T> {
    fn wrap(self) -> candle_core::Result<T> {
        self.map_err(candle_core::Error::wrap)
    }
}
