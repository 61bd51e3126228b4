//! Finds cuSOLVER, and binds its calls with the signatures and constants of cusolverDn.h.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::OnceLock;

use kernsmith_runtime::bindings;
use kernsmith_runtime::nvidia::{Search, SharedLibrary, number_in_name};

use crate::{DType, Error, Result};

static SEARCH: Search = Search {
    name: "cuSOLVER",
    pattern: if cfg!(windows) { "cusolver64_1[12].dll" } else { "libcusolver.so.1[12]*" },
    cuda_major,
    remedy: "Install it with CUDA, or from pip: `nvidia-cusolver` for CUDA 13, `nvidia-cusolver-cu12` for CUDA 12. \
             QR, least squares and whatever else `Route::Generated` takes work without it.",
};
const SONAMES: &[&str] = match cfg!(windows) {
    true => &["cusolver64_12.dll", "cusolver64_11.dll"],
    false => &["libcusolver.so.12", "libcusolver.so.11"],
};

/// Its own major version is one behind CUDA's.
fn cuda_major(file: &Path) -> Option<u32> {
    number_in_name(file).map(|major| major + 1)
}

pub(super) type Handle = *mut c_void;
pub(super) type Code = c_int;
type Params = *mut c_void;
type DataType = c_int;
/// On the device.
type Address = u64;

pub(super) const REAL_32: DataType = 0;
pub(super) const REAL_64: DataType = 1;
pub(super) const COMPLEX_32: DataType = 4;
pub(super) const COMPLEX_64: DataType = 5;
pub(super) const FILL_LOWER: c_int = 0;
pub(super) const FILL_UPPER: c_int = 1;
pub(super) const OP_NONE: c_int = 0;
pub(super) const OP_TRANSPOSE: c_int = 1;
pub(super) const OP_ADJOINT: c_int = 2;
pub(super) const SIDE_LEFT: c_int = 0;

/// `cusolverStatus_t`, from 1.
const FAILURES: [&str; 9] = [
    "NOT_INITIALIZED",
    "ALLOC_FAILED",
    "INVALID_VALUE",
    "ARCH_MISMATCH",
    "MAPPING_ERROR",
    "EXECUTION_FAILED",
    "INTERNAL_ERROR",
    "MATRIX_TYPE_NOT_SUPPORTED",
    "NOT_SUPPORTED",
];

bindings! {
    /// The 64-bit calls, which take the dtype as a value. A routine's last five arguments are its workspaces on the
    /// device and on the host, each with its size, and `info`.
    pub(super) struct Generic {
        create = "cusolverDnCreate" => fn(*mut Handle) -> Code;
        destroy = "cusolverDnDestroy" => fn(Handle) -> Code;
        create_params = "cusolverDnCreateParams" => fn(*mut Params) -> Code;
        destroy_params = "cusolverDnDestroyParams" => fn(Params) -> Code;
        set_stream = "cusolverDnSetStream" => fn(Handle, *mut c_void) -> Code;
        geqrf_size = "cusolverDnXgeqrf_bufferSize" => fn(
            Handle, Params, i64, i64, DataType, Address, i64, DataType, Address, DataType,
            *mut usize, *mut usize,
        ) -> Code;
        geqrf = "cusolverDnXgeqrf" => fn(
            Handle, Params, i64, i64, DataType, Address, i64, DataType, Address, DataType,
            Address, usize, *mut c_void, usize, Address,
        ) -> Code;
        getrf_size = "cusolverDnXgetrf_bufferSize" => fn(
            Handle, Params, i64, i64, DataType, Address, i64, DataType,
            *mut usize, *mut usize,
        ) -> Code;
        getrf = "cusolverDnXgetrf" => fn(
            Handle, Params, i64, i64, DataType, Address, i64, Address, DataType,
            Address, usize, *mut c_void, usize, Address,
        ) -> Code;
        getrs = "cusolverDnXgetrs" => fn(
            Handle, Params, c_int, i64, i64, DataType, Address, i64, Address, DataType, Address, i64, Address,
        ) -> Code;
        potrf_size = "cusolverDnXpotrf_bufferSize" => fn(
            Handle, Params, c_int, i64, DataType, Address, i64, DataType,
            *mut usize, *mut usize,
        ) -> Code;
        potrf = "cusolverDnXpotrf" => fn(
            Handle, Params, c_int, i64, DataType, Address, i64, DataType,
            Address, usize, *mut c_void, usize, Address,
        ) -> Code;
        potrs = "cusolverDnXpotrs" => fn(
            Handle, Params, c_int, i64, i64, DataType, Address, i64, DataType, Address, i64, Address,
        ) -> Code;
        gesvd_size = "cusolverDnXgesvd_bufferSize" => fn(
            Handle, Params, i8, i8, i64, i64, DataType, Address, i64, DataType, Address,
            DataType, Address, i64, DataType, Address, i64, DataType,
            *mut usize, *mut usize,
        ) -> Code;
        gesvd = "cusolverDnXgesvd" => fn(
            Handle, Params, i8, i8, i64, i64, DataType, Address, i64, DataType, Address,
            DataType, Address, i64, DataType, Address, i64, DataType,
            Address, usize, *mut c_void, usize, Address,
        ) -> Code;
        syevd_size = "cusolverDnXsyevd_bufferSize" => fn(
            Handle, Params, c_int, c_int, i64, DataType, Address, i64, DataType, Address, DataType,
            *mut usize, *mut usize,
        ) -> Code;
        syevd = "cusolverDnXsyevd" => fn(
            Handle, Params, c_int, c_int, i64, DataType, Address, i64, DataType, Address, DataType,
            Address, usize, *mut c_void, usize, Address,
        ) -> Code;
    }
}

bindings! {
    /// The calls for Q, which have a name for each dtype. A routine's last three arguments are its workspace, the
    /// elements in that, and `info`.
    pub(super) struct Typed(prefix: &str) {
        orgqr_size = format!("cusolverDn{prefix}gqr_bufferSize") => fn(
            Handle, c_int, c_int, c_int, Address, c_int, Address,
            *mut c_int,
        ) -> Code;
        orgqr = format!("cusolverDn{prefix}gqr") => fn(
            Handle, c_int, c_int, c_int, Address, c_int, Address,
            Address, c_int, Address,
        ) -> Code;
        ormqr_size = format!("cusolverDn{prefix}mqr_bufferSize") => fn(
            Handle, c_int, c_int, c_int, c_int, c_int, Address, c_int, Address, Address, c_int,
            *mut c_int,
        ) -> Code;
        ormqr = format!("cusolverDn{prefix}mqr") => fn(
            Handle, c_int, c_int, c_int, c_int, c_int, Address, c_int, Address, Address, c_int,
            Address, c_int, Address,
        ) -> Code;
    }
}

pub(super) struct Calls {
    pub generic: Generic,
    f32: Typed,
    f64: Typed,
    c32: Typed,
    c64: Typed,
}

impl Calls {
    pub fn get() -> Result<&'static Calls> {
        static LOADED: OnceLock<Result<Calls, Vec<String>>> = OnceLock::new();
        let loaded = LOADED.get_or_init(|| SEARCH.load("KERNSMITH_CUSOLVER", SONAMES, Calls::bind));
        loaded.as_ref().map_err(|tried| SEARCH.missing(tried.clone()))
    }

    fn bind(library: &SharedLibrary) -> Result<Calls, String> {
        // SAFETY: a library that has these names is cuSOLVER.
        unsafe {
            Ok(Calls {
                generic: Generic::bind(library)?,
                f32: Typed::bind(library, "Sor")?,
                f64: Typed::bind(library, "Dor")?,
                c32: Typed::bind(library, "Cun")?,
                c64: Typed::bind(library, "Zun")?,
            })
        }
    }

    pub fn typed(&self, dtype: DType) -> &Typed {
        match dtype {
            DType::F32 => &self.f32,
            DType::C32 => &self.c32,
            DType::C64 => &self.c64,
            _ => &self.f64,
        }
    }
}

pub(super) fn check(code: Code) -> Result<()> {
    let Some(position) = (code as usize).checked_sub(1) else { return Ok(()) };
    let name = FAILURES.get(position).map_or(code.to_string(), |name| format!("CUSOLVER_STATUS_{name}"));
    Err(Error::library("cuSOLVER", format!("it returned {name}")))
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_library_that_lacks_a_call_is_refused_by_that_name() {
    // SAFETY: it is C's own.
    let library = unsafe { SharedLibrary::open(Path::new("libm.so.6")) }.unwrap();
    assert_eq!(Calls::bind(&library).err().unwrap(), "it has no cusolverDnCreate");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_name_tells_which_cuda_it_needs() {
        let names = ["libcusolver.so.11.7.5.82", "libcusolver.so.12", "cusolver64_12.dll", "libcusolver.so"];
        assert_eq!(names.map(|name| cuda_major(Path::new(name))), [Some(12), Some(13), Some(13), None]);
    }
}
