//! The driver's calls that cudarc binds only for some versions of CUDA, with the types of cuda.h.

use std::ffi::{c_int, c_uint, c_void};

use cudarc::driver::sys::{CUevent, CUfunction, CUresult, CUstream};
use kernsmith_codegen::kernel::TENSOR_MAP_BYTES;

use crate::bindings;
use crate::nvidia::SharedLibrary;

/// All that is called through cudarc, which would panic at one that is missing.
const THROUGH_CUDARC: &[&str] = &[
    "cuDeviceGet",
    "cuDevicePrimaryCtxRetain",
    "cuStreamCreate",
    "cuCtxGetCurrent",
    "cuCtxSetCurrent",
    "cuCtxSynchronize",
    "cuDeviceGetAttribute",
    "cuDeviceGetMemPool",
    "cuDeviceGetName",
    "cuDevicePrimaryCtxRelease_v2",
    "cuDeviceTotalMem_v2",
    "cuEventCreate",
    "cuEventDestroy_v2",
    "cuEventQuery",
    "cuEventRecord",
    "cuEventSynchronize",
    "cuFuncGetAttribute",
    "cuFuncSetAttribute",
    "cuGetErrorString",
    "cuGraphDestroy",
    "cuGraphExecDestroy",
    "cuGraphInstantiateWithFlags",
    "cuGraphLaunch",
    "cuLaunchKernel",
    "cuMemAlloc_v2",
    "cuMemAllocAsync",
    "cuMemFree_v2",
    "cuMemFreeAsync",
    "cuMemGetInfo_v2",
    "cuMemHostAlloc",
    "cuMemHostGetDevicePointer_v2",
    "cuMemPoolGetAttribute",
    "cuMemcpyDtoHAsync_v2",
    "cuMemcpyHtoDAsync_v2",
    "cuMemsetD8Async",
    "cuModuleGetFunction",
    "cuModuleLoadData",
    "cuStreamBeginCapture_v2",
    "cuStreamCreateWithPriority",
    "cuStreamDestroy_v2",
    "cuStreamEndCapture",
    "cuStreamIsCapturing",
    "cuStreamSynchronize",
    "cuStreamWaitEvent",
    "cuThreadExchangeStreamCaptureMode",
];

/// `CUlaunchAttribute`. Its value is a union, of which only members of up to three words are used.
#[repr(C, align(8))]
pub(super) struct LaunchAttribute {
    id: c_uint,
    _padding: c_uint,
    value: [c_uint; 16],
}

impl LaunchAttribute {
    pub const CLUSTER_DIMENSION: c_uint = 4;
    pub const PROGRAMMATIC_STREAM_SERIALIZATION: c_uint = 6;

    #[inline]
    pub fn new(id: c_uint, words: &[c_uint]) -> LaunchAttribute {
        let mut value = [0; _];
        value[..words.len()].copy_from_slice(words);
        LaunchAttribute { id, _padding: 0, value }
    }
}

/// `CUlaunchConfig`
#[repr(C)]
pub(super) struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: CUstream,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

/// `CUtensorMap`
#[repr(C, align(128))]
pub(super) struct EncodedTensorMap(pub [u8; TENSOR_MAP_BYTES]);

bindings! {
    pub(super) struct Calls {
        launch = "cuLaunchKernelEx"
            => fn(*const LaunchConfig, CUfunction, *mut *mut c_void, *mut *mut c_void) -> CUresult;
        elapsed_time = "cuEventElapsedTime" => fn(*mut f32, CUevent, CUevent) -> CUresult;
        encode_tensor_map = "cuTensorMapEncodeTiled" => fn(
            *mut EncodedTensorMap, c_int, u32, u64, *const u64, *const u64, *const u32, *const u32,
            c_int, c_int, c_int, c_int,
        ) -> CUresult;
    }
}

impl Calls {
    /// The error names the first symbol that is missing.
    ///
    /// # Safety
    /// The library must be the driver.
    pub unsafe fn of(driver: &SharedLibrary) -> Result<Calls, String> {
        driver.require(THROUGH_CUDARC)?;
        // SAFETY: the caller vouches for it.
        unsafe { Calls::bind(driver) }
    }
}
