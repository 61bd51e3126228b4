//! Quantising, matrix products and their epilogues.

#[cfg(feature = "nccl")]
mod distributed;
mod epilogues;
mod kernels;
mod oracle;
mod products;
mod quantizing;
mod refusals;
