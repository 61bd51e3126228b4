//! Linear algebra in `f32`. A workgroup takes a strip of 16 columns, and none waits for another.

mod arrays;
mod lstsq;
mod qr;
pub mod sparse;

pub use lstsq::{LeastSquares, least_squares};
pub use qr::{extract, factor, reflect};

use super::shader::THREADS;
use crate::dtype::DType;
use crate::kernel::{Limits, WARP_SIZE};
use crate::linalg::sparse::Height;
use crate::op::OpError;

/// The threads that a tall strip is worth, and the workgroup memory that they need.
const TALL_THREADS: usize = 512;
const TALL_SHARED_BYTES: usize = 32 << 10;
/// How many strips one dispatch takes a workgroup through. A driver ends one that runs for seconds.
const STEPS_AT_ONCE: usize = 16;

/// Refuses the dtypes that have no shaders.
pub fn check_dtype(dtype: DType) -> Result<(), OpError> {
    if dtype == DType::F32 {
        return Ok(());
    }
    Err(OpError::unsupported(format!("linear algebra on WebGPU is in f32, not {dtype}")))
}

fn threads_for(height: Height, limits: Limits) -> usize {
    let has_room = limits.block_threads >= TALL_THREADS && limits.shared_bytes >= TALL_SHARED_BYTES;
    match height {
        Height::Short => WARP_SIZE,
        Height::Tall if has_room => TALL_THREADS,
        _ => THREADS,
    }
}
