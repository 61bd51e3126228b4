//! Loading a cubin, and launching it.

use std::ffi::{CString, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;

use arrayvec::ArrayVec;
use cudarc::driver::result;
use cudarc::driver::sys::{self, CUdevice_attribute, CUfunction_attribute, CUstream};
use kernsmith_codegen::kernel::{Geometry, MAX_PARAMETERS, Parameters};

use super::calls::{LaunchAttribute, LaunchConfig};
use super::{Gpu, failed_to};
use crate::{Error, Result};

/// Clusters and overlapping launches begin with this compute capability.
const HOPPER: u32 = 90;
/// From this version of CUDA on, a graph can hold a launch that overlaps the one before.
const CAPTURES_OVERLAPS: (u32, u32) = (12, 3);

/// A loaded kernel. Its module is never unloaded before its context, since a graph may still refer to it.
pub(super) struct Function {
    handle: sys::CUfunction,
    /// The dynamic shared memory that it may have, once it has opted in to all there is.
    shared_limit: OnceLock<usize>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Function {}
// SAFETY: the same.
unsafe impl Sync for Function {}

impl Gpu {
    pub(super) fn load_function(&self, cubin: &[u8], entry: &str) -> Result<Function> {
        let _relaxed = self.relax()?;
        let entry = CString::new(entry).map_err(|_| Error::unsupported("a kernel's name holds a NUL"))?;
        // SAFETY: the context is current, and the cubin is NVRTC's own or has passed its checksum.
        let handle = unsafe {
            result::module::load_data(cubin.as_ptr().cast())
                .and_then(|module| result::module::get_function(module, entry))
        };
        Ok(Function { handle: handle.map_err(failed_to("load a kernel"))?, shared_limit: OnceLock::new() })
    }

    /// Queues a kernel on `stream`, with no regard to other streams.
    ///
    /// # Safety
    /// As for [`crate::launch::launch`], which has checked the geometry. The context must be current.
    #[inline]
    pub(super) unsafe fn enqueue(
        &self,
        stream: CUstream,
        function: &Function,
        geometry: &Geometry,
        parameters: &Parameters,
    ) -> Result<()> {
        if geometry.shared_bytes > 0 {
            self.allow_shared(function, geometry.shared_bytes)?;
        }
        let mut slots = [MaybeUninit::uninit(); MAX_PARAMETERS];
        for (slot, pointer) in slots.iter_mut().zip(parameters.pointers()) {
            slot.write(pointer);
        }
        let pointers: *mut *mut c_void = slots.as_mut_ptr().cast();
        let grid @ [gx, gy, gz] = geometry.grid.map(|size| size as u32);
        let block @ [bx, by, bz] = geometry.block.map(|size| size as u32);
        let shared_bytes = geometry.shared_bytes as u32;
        let handle = function.handle;
        let extra = ptr::null_mut();

        let status = if geometry.cluster == [1; 3] && !geometry.overlaps_previous {
            // SAFETY: the caller vouches for the kernel, and the driver copies the parameters before it returns.
            unsafe {
                sys::cuLaunchKernel(handle, gx, gy, gz, bx, by, bz, shared_bytes, stream, pointers, extra)
            }
        } else {
            let attributes = self.attributes(geometry)?;
            let config = LaunchConfig {
                grid,
                block,
                shared_bytes,
                stream,
                attributes: attributes.as_ptr(),
                attribute_count: attributes.len() as u32,
            };
            // SAFETY: the same.
            unsafe { (self.hardware.calls.launch)(&config, handle, pointers, extra) }
        };
        status.result().map_err(failed_to("launch a kernel"))
    }

    fn attributes(&self, geometry: &Geometry) -> Result<ArrayVec<LaunchAttribute, 2>> {
        let mut attributes = ArrayVec::new();
        let is_hopper = self.hardware.limits.target.capability() >= Some(HOPPER);
        if geometry.cluster != [1; 3] {
            if !is_hopper {
                return Err(Error::unsupported(format!(
                    "clusters need sm_90 or later, and this GPU is {}",
                    self.hardware.limits.target
                )));
            }
            let cluster = geometry.cluster.map(|size| size as u32);
            attributes.push(LaunchAttribute::new(LaunchAttribute::CLUSTER_DIMENSION, &cluster));
        }
        if geometry.overlaps_previous
            && is_hopper
            && self.hardware.started.driver.cuda_version >= CAPTURES_OVERLAPS
        {
            attributes.push(LaunchAttribute::new(LaunchAttribute::PROGRAMMATIC_STREAM_SERIALIZATION, &[1]));
        }
        Ok(attributes)
    }

    fn allow_shared(&self, function: &Function, bytes: usize) -> Result<()> {
        let limit = match function.shared_limit.get() {
            Some(limit) => *limit,
            None => {
                let limit =
                    self.opt_in_to_shared(function).map_err(failed_to("raise a kernel's shared memory"))?;
                *function.shared_limit.get_or_init(|| limit)
            }
        };
        crate::backend::check_shared_bytes(bytes, limit)
    }

    fn opt_in_to_shared(&self, function: &Function) -> Result<usize, cudarc::driver::DriverError> {
        use CUfunction_attribute::{
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
        };
        let total = self
            .context()
            .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        // SAFETY: the function is loaded in the current context.
        unsafe {
            let limit = total
                - result::function::get_function_attribute(
                    function.handle,
                    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                )?;
            result::function::set_function_attribute(
                function.handle,
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                limit,
            )?;
            Ok(limit as usize)
        }
    }
}
