//! Quantising, matrix products and their epilogues.

mod epilogues;
mod kernels;
mod oracle;
mod products;
mod quantizing;
mod refusals;
