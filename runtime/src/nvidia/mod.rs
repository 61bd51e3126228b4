//! NVIDIA's libraries, which are found and bound at run time.
//!
//! cudarc's bindings open a library by its bare name, panic at a missing symbol, and follow the nvcc that was on PATH
//! at build time. So NVRTC, cuSOLVER, NCCL and the driver's newer calls are bound by [`bindings!`](crate::bindings).

mod folders;
mod search;
mod shared_library;

pub use folders::set_python_sites;
pub(crate) use folders::{literal, matching, usual_folders};
pub use search::{Search, number_in_name};
pub use shared_library::SharedLibrary;
pub(crate) use shared_library::loader_message;
