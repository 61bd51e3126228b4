//! Quantising, matrix products and their epilogues.

#[cfg(feature = "checkpoint")]
mod checkpoints;
#[cfg(feature = "nccl")]
mod distributed;
mod epilogues;
mod gating;
mod kernels;
mod oracle;
mod products;
mod quantizing;
mod refusals;
mod routing;
mod sizes;
