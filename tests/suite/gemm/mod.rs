//! Quantising, matrix products and their epilogues.

mod batches;
#[cfg(feature = "checkpoint")]
mod checkpoints;
mod composing;
#[cfg(feature = "nccl")]
mod distributed;
mod epilogues;
mod gating;
mod kernels;
mod measuring;
mod oracle;
mod products;
mod quantizing;
mod ranges;
mod reference;
mod refusals;
mod routing;
mod sizes;
mod unrounded;
mod weights;
