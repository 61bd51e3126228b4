//! The calls into NCCL, with the signatures of nccl.h.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::OnceLock;

use kernsmith_runtime::installed_libraries;

use crate::{Error, Result};

const NAME: &str = "libnccl.so.2";
/// 2.17 brought the limit on its blocks.
const OLDEST: c_int = 21700;

pub(super) type Handle = *mut c_void;
pub(super) type Status = c_int;
type Stream = *mut c_void;

pub(super) const SUCCESS: Status = 0;
const REMOTE_ERROR: Status = 6;
pub(super) const IN_PROGRESS: Status = 7;
pub(super) const SUM: c_int = 0;
pub(super) const UINT8: c_int = 1;
pub(super) const FLOAT32: c_int = 7;
pub(super) const BFLOAT16: c_int = 9;

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct RawId(pub [u8; 128]);

/// `ncclConfig_t` as the oldest version has it. Later ones go by its size, and give the rest their defaults.
#[repr(C)]
pub(super) struct Settings {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
    cluster_size: c_int,
    least_blocks: c_int,
    most_blocks: c_int,
    network: *const c_char,
}

impl Settings {
    /// No call blocks, so that each can be given up on.
    pub fn nonblocking(most_blocks: c_int) -> Settings {
        Settings {
            size: size_of::<Settings>(),
            magic: 0xcafe_beef,
            version: OLDEST as c_uint,
            blocking: 0,
            // The spared multiprocessors may be too scattered to hold a cluster.
            cluster_size: 0,
            least_blocks: 1,
            most_blocks,
            network: std::ptr::null(),
        }
    }
}

macro_rules! calls {
    ($($field:ident = $symbol:literal: fn($($parameter:ty),*) -> $result:ty;)*) => {
        /// A loaded NCCL. It is never unloaded, as its threads may outlive a communicator.
        pub(super) struct Library {
            $(pub $field: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Library {
            /// # Safety
            /// The file must be NCCL.
            unsafe fn bind(file: &OsStr) -> Result<Library, libloading::Error> {
                // SAFETY: the caller vouches for the file, and each type is that of nccl.h.
                unsafe {
                    let library = ManuallyDrop::new(libloading::Library::new(file)?);
                    Ok(Library { $($field: *library.get($symbol)?,)* })
                }
            }
        }
    };
}

calls! {
    version = "ncclGetVersion": fn(*mut c_int) -> Status;
    describe = "ncclGetErrorString": fn(Status) -> *const c_char;
    last_error = "ncclGetLastError": fn(Handle) -> *const c_char;
    unique_id = "ncclGetUniqueId": fn(*mut RawId) -> Status;
    create = "ncclCommInitRankConfig": fn(*mut Handle, c_int, RawId, c_int, *mut Settings) -> Status;
    state = "ncclCommGetAsyncError": fn(Handle, *mut Status) -> Status;
    count = "ncclCommCount": fn(Handle, *mut c_int) -> Status;
    rank = "ncclCommUserRank": fn(Handle, *mut c_int) -> Status;
    finalize = "ncclCommFinalize": fn(Handle) -> Status;
    destroy = "ncclCommDestroy": fn(Handle) -> Status;
    abort = "ncclCommAbort": fn(Handle) -> Status;
    group_start = "ncclGroupStart": fn() -> Status;
    group_end = "ncclGroupEnd": fn() -> Status;
    send = "ncclSend": fn(u64, usize, c_int, c_int, Handle, Stream) -> Status;
    receive = "ncclRecv": fn(u64, usize, c_int, c_int, Handle, Stream) -> Status;
    all_reduce = "ncclAllReduce": fn(u64, u64, usize, c_int, c_int, Handle, Stream) -> Status;
}

impl Library {
    /// The bare name comes first, which finds the one that the process already has.
    pub fn get() -> Result<&'static Library> {
        static LOADED: OnceLock<Result<Library, Vec<String>>> = OnceLock::new();
        let load = || {
            let (mut files, mut tried) =
                ([PathBuf::from(NAME)].into_iter().chain(installed_libraries(NAME)), vec![]);
            let open = |file: PathBuf| {
                let opened = Library::open(file.as_os_str());
                opened.map_err(|cause| tried.push(format!("{}: {cause}", file.display()))).ok()
            };
            files.find_map(open).ok_or(tried)
        };
        let remedy = "Install NCCL 2.17 or later, such as `nvidia-nccl-cu13` from pip, and put its folder on the library path.";
        LOADED.get_or_init(load).as_ref().map_err(|tried| Error::missing("NCCL", tried.clone(), remedy))
    }

    fn open(file: &OsStr) -> Result<Library, String> {
        let mut version = 0;
        // SAFETY: a file of this name is NCCL, and the pointer is to a local.
        unsafe {
            let library = Library::bind(file).map_err(|error| error.to_string())?;
            (library.version)(&mut version);
            if version >= OLDEST { Ok(library) } else { Err(format!("its version is {version}")) }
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
