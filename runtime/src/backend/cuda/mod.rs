//! The CUDA device: a thin layer over cudarc's driver bindings.

mod calls;
mod capture;
mod driver;
mod function;
mod gpu;
mod interop;
mod memory;
mod ordering;
mod queue;
mod tensor_map;

use cudarc::driver::DriverError;
pub use driver::Driver;
pub(crate) use gpu::Gpu;

use crate::Error;

/// Turns the driver's error into ours, saying what was being done.
#[doc(hidden)]
pub fn failed_to(action: &'static str) -> impl FnOnce(DriverError) -> Error {
    move |error| failure(action, error)
}

#[cold]
fn failure(action: &'static str, error: DriverError) -> Error {
    let description =
        error.error_string().map(|text| text.to_string_lossy().into_owned()).unwrap_or_default();
    Error::Cuda { action, code: error.0 as u32, message: format!("{description} ({:?})", error.0) }
}
