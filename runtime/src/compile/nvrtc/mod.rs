//! NVRTC: identified from its file, and loaded only when a kernel must be compiled.

mod installed;
mod library;

use std::convert::Infallible;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{panic, thread};

pub(super) use installed::Installed;
use kernsmith_codegen::kernel::{Sku, Target};
use library::NvrtcLibrary;
pub(super) use library::Output;

use super::found_once;
use crate::nvidia::{Search, number_in_name};
use crate::process::{ExitDelay, PerProcess, watch_new_library};
use crate::{Error, Result};

static SEARCH: Search = Search {
    name: "NVRTC",
    pattern: if cfg!(windows) { "nvrtc64_[0-9][0-9]0_0.dll" } else { "libnvrtc.so.[0-9]*" },
    cuda_major: number_in_name,
    remedy: "Run `kernsmith setup`, or set KERNSMITH_NVRTC to the library or its folder.",
};
const OLDEST_MAJOR: u32 = 12;
/// The start of the file has its headers, and in them the linker's hash of the whole.
const IDENTIFYING_BYTES: u64 = 16 << 10;
const STACK_BYTES: usize = 8 << 20;

pub(super) struct Nvrtc {
    path: PathBuf,
    /// What tells its output from another version's. It does not depend on where it is installed.
    pub identity: String,
    library: OnceLock<NvrtcLibrary>,
}

pub(super) fn options(line_info: bool) -> Vec<&'static str> {
    let mut options = vec!["--std=c++17", "--fmad=false"];
    options.extend(line_info.then_some("--generate-line-info"));
    options
}

impl Nvrtc {
    fn identify(path: &Path) -> Result<Nvrtc, String> {
        if number_in_name(path).is_some_and(|major| major < OLDEST_MAJOR) {
            return Err(format!("{}: older than CUDA {OLDEST_MAJOR}", path.display()));
        }
        let read = || -> std::io::Result<Nvrtc> {
            let file = File::open(path)?;
            let length = file.metadata()?.len();
            let mut start = vec![];
            file.take(IDENTIFYING_BYTES).read_to_end(&mut start)?;
            let identity = format!("nvrtc {length} {}", blake3::hash(&start));
            Ok(Nvrtc { path: path.to_owned(), identity, library: OnceLock::new() })
        };
        read().map_err(|cause| format!("{}: {cause}", path.display()))
    }

    fn library(&self) -> Result<&NvrtcLibrary> {
        found_once(&self.library, || {
            let _delay = ExitDelay::begin();
            watch_new_library();
            let opened = on_own_thread(|| NvrtcLibrary::open(&self.path))?;
            opened.map_err(|cause| SEARCH.missing(vec![format!("{}: {cause}", self.path.display())]))
        })
    }

    /// The library, unless it cannot compile for `target`.
    fn library_for(&self, target: Target) -> Result<&NvrtcLibrary> {
        let library = self.library()?;
        if library.targets.contains(&target) {
            return Ok(library);
        }
        Err(Error::UnsupportedTarget {
            target,
            compiler: library.to_string(),
            known: library.targets.clone(),
        })
    }

    /// Its path and version, unless it cannot compile for a `target` that is given.
    pub fn describe(&self, target: Option<Target>) -> Result<(PathBuf, String)> {
        let library = target.map_or_else(|| self.library(), |target| self.library_for(target))?;
        Ok((self.path.clone(), library.to_string()))
    }

    pub fn compile(&self, sku: &Sku, options: &[&str]) -> Result<Output> {
        let _delay = ExitDelay::begin();
        let target = sku.target();
        let library = self.library_for(target)?;
        let specific = if target == Target::HOPPER && sku.full_source().needs_hopper() { "a" } else { "" };
        let architecture = format!("--gpu-architecture={target}{specific}");
        // Without the second, NVRTC takes a generic lambda for host code.
        let mut options = [options, &[&architecture, "--device-as-default-execution-space"]].concat();
        options.extend(sku.full_source().divides_quickly().then_some("--prec-div=false"));
        // This skips declarations that no kernel here needs.
        options.extend((library.version >= (12, 4)).then_some("--minimal"));
        // This skips the driver's own cache.
        options.extend((library.version >= (12, 9)).then_some("--no-cache"));
        on_own_thread(|| library.compile(sku, &options))?
            .map_err(|log| Error::Compile { sku: sku.to_string(), log })
    }
}

/// NVRTC cleans up after each thread that has called it, and crashes if the process is exiting by then. A thread that
/// has been joined is past that. It also has a deep stack, which the caller's may not be.
fn on_own_thread<R: Send>(work: impl Fn() -> R + Sync) -> Result<R> {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    // A call that is under way at a process's first belongs to its parent, and NVRTC's locks are then held for ever.
    static IS_STUCK: PerProcess<bool> = PerProcess::new();
    let Ok(&is_stuck) = IS_STUCK.get_or_try(|| Ok::<bool, Infallible>(CALLS.load(SeqCst) > 0));
    if is_stuck {
        return Err(Error::Forked { what: "NVRTC, which was compiling," });
    }

    CALLS.fetch_add(1, SeqCst);
    let outcome = thread::scope(|scope| {
        match thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, &work) {
            Ok(thread) => thread.join(),
            Err(_) => Ok(work()),
        }
    });
    CALLS.fetch_sub(1, SeqCst);
    Ok(outcome.unwrap_or_else(|cause| panic::resume_unwind(cause)))
}
