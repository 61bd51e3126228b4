use std::io;
use std::path::{Path, PathBuf};

use kernsmith_codegen::kernel::Target;
use kernsmith_codegen::layout::LayoutError;
use kernsmith_codegen::op::OpError;

use crate::Fault;

/// The result of anything in kernsmith that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Unless the device itself failed, the call wrote nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A shape, a view or an overlap.
    #[error(transparent)]
    Layout(LayoutError),

    /// An expression, a dtype or an op's arguments.
    #[error(transparent)]
    Op(OpError),

    /// A kernel of an earlier call met an index that is out of range, and followed none such. That call's outputs mean
    /// nothing. This call did nothing, and the device is unharmed, so it can be made again.
    #[error("an earlier `{op}` found {index} in `{operand}`, where {rule}")]
    #[non_exhaustive]
    BadIndex {
        /// The call that was given the index.
        op: String,
        /// The operand that holds it.
        operand: String,
        /// Its value. If there were several, this is one of the earliest call's.
        index: i64,
        /// What an index must be.
        rule: &'static str,
    },

    /// The operands of one call are on different devices.
    #[error("the operands are on different devices: {first} and {second}")]
    #[non_exhaustive]
    DifferentDevices {
        /// One of them.
        first: String,
        /// Another.
        second: String,
    },

    /// An allocation failed. The device is unharmed, so the call can be tried again.
    #[error("{device} is out of memory: {bytes} bytes were needed")]
    #[non_exhaustive]
    OutOfMemory {
        /// Which one.
        device: String,
        /// What was asked for.
        bytes: usize,
    },

    /// The caller's workspace is smaller than the plan needs, or misaligned.
    #[error("the workspace must be {needed} contiguous bytes at a multiple of 16; it has {available} such")]
    #[non_exhaustive]
    Workspace {
        /// In bytes.
        needed: usize,
        /// The bytes that it has, or 0 if it is not contiguous and aligned.
        available: usize,
    },

    /// A setting has a value that means nothing.
    #[error("{setting} is `{value}`; write {expected}")]
    #[non_exhaustive]
    Setting {
        /// Its name.
        setting: &'static str,
        /// What it was set to.
        value: String,
        /// What it may be.
        expected: &'static str,
    },

    /// The driver, NVRTC or a program was not found, or cannot be used.
    #[error("{what} is not available. Tried:\n  {}\n{remedy}", tried.join("\n  "))]
    #[non_exhaustive]
    Missing {
        /// Its name.
        what: &'static str,
        /// Each place that was tried, and what was wrong there.
        tried: Vec<String>,
        /// What to do about it.
        remedy: String,
    },

    /// No NVRTC that was found can compile for an architecture.
    #[error(
        "{compiler} cannot compile for {target}; it knows {}. No other NVRTC that was found does. Run `kernsmith setup`, or point KERNSMITH_NVRTC at another version",
        known.iter().map(Target::to_string).collect::<Vec<_>>().join(", ")
    )]
    #[non_exhaustive]
    UnsupportedTarget {
        /// The one that was asked for.
        target: Target,
        /// The first NVRTC, with its version.
        compiler: String,
        /// Those that it can compile for.
        known: Vec<Target>,
    },

    /// A kernel's text does not compile.
    #[error("{sku} does not compile:\n{log}")]
    #[non_exhaustive]
    Compile {
        /// The kernel's name.
        sku: String,
        /// What the compiler said.
        log: String,
    },

    /// Compiling is forbidden, and no bundle has this kernel as it is now written.
    #[error("compiling is forbidden, and no bundle has an up-to-date {sku}")]
    #[non_exhaustive]
    NotBundled {
        /// The kernel's name.
        sku: String,
    },

    /// A bundle, a record or a checkpoint is damaged, or is not one.
    #[error("this is not a usable {what}: {reason}")]
    #[non_exhaustive]
    Format {
        /// What it should have been.
        what: &'static str,
        /// What is wrong with it.
        reason: String,
    },

    /// A tensor of a checkpoint is missing, or does not fit the others.
    #[error("the checkpoint's tensor `{tensor}` {reason}")]
    #[non_exhaustive]
    Checkpoint {
        /// Its name.
        tensor: String,
        /// What is wrong with it.
        reason: String,
    },

    /// The device cannot do what was asked.
    #[error("{reason}")]
    #[non_exhaustive]
    Unsupported {
        /// Why not.
        reason: String,
    },

    /// The CUDA driver reported an error. After one in a kernel, every call on that device fails.
    #[error("CUDA failed to {action}: {message}")]
    #[non_exhaustive]
    Cuda {
        /// What was being done.
        action: &'static str,
        /// The `CUresult`.
        code: u32,
        /// The driver's words for it.
        message: String,
    },

    /// A library that does part of the work, such as cuSOLVER, reported an error.
    #[error("{library} failed: {message}")]
    #[non_exhaustive]
    Library {
        /// Its name.
        library: &'static str,
        /// What it reported.
        message: String,
    },

    /// Something that needs its own threads, or CUDA, was inherited through `fork`.
    #[error("{what} belongs to the process that this one was forked from, and cannot be used here")]
    #[non_exhaustive]
    Forked {
        /// Its name.
        what: &'static str,
    },

    /// The solver had shut down before it took the request.
    #[error("the solver has shut down")]
    Closed,

    /// The ranks of a communicator were asked for different things, or one could not start. It can be used again.
    #[error("the ranks disagree: {reason}")]
    #[non_exhaustive]
    Disagreement {
        /// What each was asked for.
        reason: String,
    },

    /// Another rank has gone, or has not answered in time. The communicator is of no more use.
    #[error("a rank is out of reach: {reason}")]
    #[non_exhaustive]
    Unreachable {
        /// How that showed.
        reason: String,
    },

    /// The host device caught a kernel misbehaving, and stopped it.
    #[error(transparent)]
    Fault(Box<Fault>),

    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        cause: io::Error,
    },
}

// These are cold, so that every `?` is laid out of the way of a call that succeeds.
impl From<LayoutError> for Error {
    #[cold]
    fn from(error: LayoutError) -> Error {
        Error::Layout(error)
    }
}

impl From<OpError> for Error {
    #[cold]
    fn from(error: OpError) -> Error {
        match error {
            OpError::Unsupported { reason, .. } => Error::Unsupported { reason },
            error => Error::Op(error),
        }
    }
}

#[doc(hidden)]
impl Error {
    pub fn missing(what: &'static str, tried: Vec<String>, remedy: &str) -> Error {
        Error::Missing { what, tried, remedy: remedy.to_owned() }
    }

    pub fn format(what: &'static str, reason: String) -> Error {
        Error::Format { what, reason }
    }

    pub fn checkpoint(tensor: &str, reason: impl Into<String>) -> Error {
        Error::Checkpoint { tensor: tensor.to_owned(), reason: reason.into() }
    }

    pub fn library(library: &'static str, message: String) -> Error {
        Error::Library { library, message }
    }

    pub fn disagreement(reason: String) -> Error {
        Error::Disagreement { reason }
    }

    pub fn unreachable(reason: impl Into<String>) -> Error {
        Error::Unreachable { reason: reason.into() }
    }

    pub fn setting(setting: &'static str, value: String, expected: &'static str) -> Error {
        Error::Setting { setting, value, expected }
    }

    #[cold]
    pub fn unsupported(reason: impl Into<String>) -> Error {
        Error::Unsupported { reason: reason.into() }
    }

    pub fn no_thread(cause: impl std::fmt::Display) -> Error {
        Error::unsupported(format!("no thread could be started: {cause}"))
    }

    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Io { path: path.to_owned(), cause }
    }
}
