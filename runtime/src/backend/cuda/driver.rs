//! Finds out whether there is a whole driver, before cudarc is asked: cudarc panics if there is none.

use std::ffi::{c_int, c_uint};
use std::path::Path;
use std::sync::OnceLock;

use cudarc::driver::result;
use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
};
use kernsmith_codegen::kernel::Target;

use super::calls::Calls;
use crate::nvidia::SharedLibrary;
use crate::process::Process;
use crate::{Error, Result};

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
const OLDEST_VERSION: c_int = 12000;
const STUB_LIBRARY: c_int = 34;
const NO_DEVICE: c_int = 100;

/// The NVIDIA driver on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Driver {
    /// The newest CUDA version that it supports: major, then minor.
    pub cuda_version: (u32, u32),
    /// How many GPUs it can see.
    pub gpus: usize,
}

/// A driver that has started.
pub(super) struct Started {
    pub driver: Driver,
    /// CUDA does not survive a fork.
    pub process: Process,
    /// Or the symbol that is missing. That matters only once a GPU is used.
    calls: Result<Calls, String>,
}

enum Probe {
    Found(Started),
    Absent(String),
    Broken(String),
}

impl Driver {
    /// The driver, or `None` if there is none. One that is there and does not work is an error.
    pub fn probe() -> Result<Option<Driver>> {
        match probed() {
            Probe::Found(started) => Ok(Some(started.driver.clone())),
            Probe::Absent(_) => Ok(None),
            Probe::Broken(reason) => Err(unavailable(reason)),
        }
    }

    /// The driver and its calls, if GPU `ordinal` exists and can be used.
    pub(super) fn require(ordinal: usize) -> Result<(&'static Started, &'static Calls)> {
        let started = match probed() {
            Probe::Found(started) => started,
            Probe::Absent(reason) | Probe::Broken(reason) => return Err(unavailable(reason)),
        };
        if ordinal >= started.driver.gpus {
            return Err(Error::missing(
                "the GPU",
                vec![format!("cuda:{ordinal}, where the driver sees {} GPUs", started.driver.gpus)],
                "Check CUDA_VISIBLE_DEVICES, or choose another device with KERNSMITH_DEVICE.",
            ));
        }
        started.process.check_owns("CUDA")?;
        Ok((started, started.calls.as_ref().map_err(|reason| unavailable(reason))?))
    }

    /// The architecture of GPU `ordinal`, if there is one. Asking makes no context.
    pub(crate) fn target(ordinal: usize) -> Option<Target> {
        Driver::require(ordinal).ok()?;
        let gpu = result::device::get(ordinal as c_int).ok()?;
        // SAFETY: the driver has just given this handle.
        let attribute = |attribute| unsafe { result::device::get_attribute(gpu, attribute) }.ok();
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Some(Target::sm((10 * major + minor) as u32))
    }
}

fn unavailable(reason: &str) -> Error {
    Error::missing(
        "the NVIDIA driver",
        vec![format!("{LIBRARY}: {reason}")],
        "Install a driver for CUDA 12 or later, or set KERNSMITH_DEVICE=host to run on the CPU.",
    )
}

fn probed() -> &'static Probe {
    static PROBE: OnceLock<Probe> = OnceLock::new();
    PROBE.get_or_init(|| {
        // SAFETY: loading the driver runs only NVIDIA's initialisers.
        match unsafe { SharedLibrary::open(Path::new(LIBRARY)) } {
            Ok(library) => start(&library).unwrap_or_else(Probe::Broken),
            Err(reason) if has_gpu_device_file() => Probe::Broken(reason),
            Err(reason) => Probe::Absent(reason),
        }
    })
}

/// A container may be given the GPU without the driver's library.
fn has_gpu_device_file() -> bool {
    glob::glob("/dev/nvidia[0-9]*").is_ok_and(|mut files| files.next().is_some())
}

fn start(library: &SharedLibrary) -> Result<Probe, String> {
    type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
    let mut version = 0;
    let mut count = 0;
    // SAFETY: these are the signatures of cuda.h, and the pointers are to locals.
    let status = unsafe {
        library.function::<Query>("cuDriverGetVersion")?(&mut version);
        match library.function::<unsafe extern "C" fn(c_uint) -> c_int>("cuInit")?(0) {
            0 => library.function::<Query>("cuDeviceGetCount")?(&mut count),
            failure => failure,
        }
    };
    let cuda_version = (version as u32 / 1000, version as u32 % 1000 / 10);
    Ok(match status {
        STUB_LIBRARY => Probe::Absent("it is the toolkit's stub".to_owned()),
        0 if version < OLDEST_VERSION => {
            Probe::Broken(format!("it supports only CUDA {}.{}", cuda_version.0, cuda_version.1))
        }
        0 | NO_DEVICE => Probe::Found(Started {
            driver: Driver { cuda_version, gpus: count as usize },
            process: Process::current(),
            // SAFETY: it is the driver.
            calls: unsafe { Calls::of(library) },
        }),
        failure => {
            Probe::Broken(format!("it fails to start, with CUDA error {failure}; see what nvidia-smi says"))
        }
    })
}
