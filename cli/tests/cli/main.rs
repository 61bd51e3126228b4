//! The `kernsmith` program, run as real processes on the host device.
#![cfg(target_os = "linux")]

mod bundle;
mod cache;
mod commands;
mod files;
mod gemm;
mod inspect;
mod libraries;
mod linalg;
mod mtx;
mod npy;
mod processes;
mod quantize;
mod run;
mod setup;
mod support;
