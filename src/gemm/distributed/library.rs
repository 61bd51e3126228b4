//! The calls into NCCL, with the signatures of nccl.h.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use kernsmith_runtime::bindings;
use kernsmith_runtime::nvidia::{Search, SharedLibrary};

use crate::{Error, Result};

const SONAME: &str = "libnccl.so.2";
static SEARCH: Search = Search {
    name: "NCCL",
    pattern: SONAME,
    cuda_major,
    remedy: "Install NCCL 2.17 or later. pip has `nvidia-nccl-cu13` for CUDA 13, and `nvidia-nccl-cu12` for CUDA 12.",
};
/// The file is hundreds of megabytes, but its strings come before its kernels.
const STRINGS_BYTES: u64 = 16 << 20;
/// 2.17 brought the limit on its blocks.
const MIN_VERSION: c_int = 21700;

pub(super) type Handle = *mut c_void;
pub(super) type Status = c_int;
type Stream = *mut c_void;

pub(super) const SUCCESS: Status = 0;
const REMOTE_ERROR: Status = 6;
pub(super) const IN_PROGRESS: Status = 7;
pub(super) const SUM: c_int = 0;
pub(super) const UINT8: c_int = 1;
pub(super) const INT32: c_int = 2;
pub(super) const FLOAT32: c_int = 7;
pub(super) const FLOAT64: c_int = 8;
pub(super) const BFLOAT16: c_int = 9;

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct RawId(pub [u8; 128]);

/// `ncclConfig_t` as the oldest version has it. Later ones go by its size, and give the rest their defaults.
#[repr(C)]
pub(super) struct NcclConfig {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
    cluster_size: c_int,
    min_blocks: c_int,
    max_blocks: c_int,
    network: *const c_char,
}

impl NcclConfig {
    /// No call blocks, so that each can be given up on.
    pub fn nonblocking(max_blocks: c_int) -> NcclConfig {
        NcclConfig {
            size: size_of::<NcclConfig>(),
            magic: 0xcafe_beef,
            version: MIN_VERSION as c_uint,
            blocking: 0,
            // The spared multiprocessors may be too scattered to hold a cluster.
            cluster_size: 0,
            min_blocks: 1,
            max_blocks,
            network: std::ptr::null(),
        }
    }
}

bindings! {
    pub(super) struct NcclLibrary {
        version = "ncclGetVersion" => fn(*mut c_int) -> Status;
        describe = "ncclGetErrorString" => fn(Status) -> *const c_char;
        last_error = "ncclGetLastError" => fn(Handle) -> *const c_char;
        unique_id = "ncclGetUniqueId" => fn(*mut RawId) -> Status;
        create = "ncclCommInitRankConfig" => fn(*mut Handle, c_int, RawId, c_int, *mut NcclConfig) -> Status;
        state = "ncclCommGetAsyncError" => fn(Handle, *mut Status) -> Status;
        count = "ncclCommCount" => fn(Handle, *mut c_int) -> Status;
        rank = "ncclCommUserRank" => fn(Handle, *mut c_int) -> Status;
        finalize = "ncclCommFinalize" => fn(Handle) -> Status;
        destroy = "ncclCommDestroy" => fn(Handle) -> Status;
        abort = "ncclCommAbort" => fn(Handle) -> Status;
        group_start = "ncclGroupStart" => fn() -> Status;
        group_end = "ncclGroupEnd" => fn() -> Status;
        send = "ncclSend" => fn(u64, usize, c_int, c_int, Handle, Stream) -> Status;
        receive = "ncclRecv" => fn(u64, usize, c_int, c_int, Handle, Stream) -> Status;
        all_reduce = "ncclAllReduce" => fn(u64, u64, usize, c_int, c_int, Handle, Stream) -> Status;
    }
}

/// Builds for all versions of CUDA have one name. Only the banner within tells, as in `2.27.3+cuda12.9`.
fn cuda_major(file: &Path) -> Option<u32> {
    let mut bytes = vec![];
    File::open(file).ok()?.take(STRINGS_BYTES).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    text.split("+cuda").skip(1).find_map(|after| after.split_once('.')?.0.parse().ok())
}

impl NcclLibrary {
    pub fn get() -> Result<&'static NcclLibrary> {
        static LOADED: OnceLock<Result<NcclLibrary, Vec<String>>> = OnceLock::new();
        let loaded = LOADED.get_or_init(|| SEARCH.load("KERNSMITH_NCCL", &[SONAME], NcclLibrary::accept));
        loaded.as_ref().map_err(|tried| SEARCH.missing(tried.clone()))
    }

    fn accept(opened: &SharedLibrary) -> Result<NcclLibrary, String> {
        let mut version = 0;
        // SAFETY: a library that has these names is NCCL, and the pointer is to a local.
        unsafe {
            let library = NcclLibrary::bind(opened)?;
            (library.version)(&mut version);
            if version >= MIN_VERSION { Ok(library) } else { Err(format!("its version is {version}")) }
        }
    }

    /// A call that is still in progress has not failed.
    pub fn check(&self, status: Status) -> Result<()> {
        if matches!(status, SUCCESS | IN_PROGRESS) {
            return Ok(());
        }
        // SAFETY: both return static C strings, and the second ignores its argument.
        let [kind, detail] = unsafe {
            [(self.describe)(status), (self.last_error)(std::ptr::null_mut())]
                .map(|text| CStr::from_ptr(text))
        };
        let message =
            [kind, detail].map(CStr::to_string_lossy).join("; ").trim_end_matches([';', ' ']).to_owned();
        Err(if status == REMOTE_ERROR {
            Error::unreachable(message)
        } else {
            Error::library("NCCL", message)
        })
    }
}

#[test]
fn the_banner_tells_which_cuda_a_build_is_for() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (contents, major) in
        [(&b"\xff%s+cuda%d\0NCCL version 2.28.3+cuda13.0\0"[..], Some(13)), (b"\x7fELF", None)]
    {
        std::fs::write(&file, contents).unwrap();
        assert_eq!(cuda_major(file.path()), major);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_banner_tells_which_cuda_it_needs() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(cuda_major(file.path()), None);
        std::fs::write(&file, b"\x7fELF\xff\0%s+cuda%s\0NCCL version 2.27.3+cuda12.9\0").unwrap();
        assert_eq!(cuda_major(file.path()), Some(12));
    }
}
