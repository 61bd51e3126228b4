//! NVRTC: found and identified from its file, and loaded only when a kernel must be compiled.
//!
//! cudarc's bindings open the library by bare name, once for the process, and panic if it is missing.
//! These few calls are bound here so that the file that was identified is the one that compiles.

mod library;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{panic, thread};

use kernsmith_codegen::kernel::{Sku, Target};
use library::Library;
pub(super) use library::Output;

use super::found_once;
use super::tool::{literal, matching, usual_folders};
use crate::{Driver, Error, Result};

const FILE_PATTERN: &str = if cfg!(windows) { "nvrtc64_[0-9][0-9]0_0.dll" } else { "libnvrtc.so.[0-9]*" };
const OLDEST_MAJOR: u32 = 12;
/// The start of the file has its headers, and in them the linker's hash of the whole.
const IDENTIFYING_BYTES: u64 = 16 << 10;
const STACK_BYTES: usize = 8 << 20;
const REMEDY: &str = "Run `kernsmith setup`, or set KERNSMITH_NVRTC to the library or its folder.";

pub(super) struct Nvrtc {
    path: PathBuf,
    /// What tells its output from another version's. It does not depend on where it is installed.
    pub identity: String,
    library: OnceLock<Library>,
}

pub(super) fn options(line_info: bool) -> Vec<&'static str> {
    let mut options = vec!["--std=c++17", "--fmad=false"];
    options.extend(line_info.then_some("--generate-line-info"));
    options
}

impl Nvrtc {
    pub fn find(chosen: Option<&Path>) -> Result<Nvrtc> {
        let folders: Box<dyn Iterator<Item = String>> = match chosen {
            Some(file) if !file.is_dir() => {
                return Nvrtc::identify(file).map_err(|reason| unavailable(vec![reason]));
            }
            Some(folder) => {
                Box::new(["", "/lib64", "/lib", "/bin"].map(|leaf| literal(folder) + leaf).into_iter())
            }
            None => Box::new(usual_folders(if cfg!(windows) { "bin" } else { "lib" })),
        };
        // A driver loads cubins from its own major version and earlier ones.
        let driver = Driver::probe().ok().flatten().filter(|driver| driver.gpus > 0);
        let newest = driver.map_or(u32::MAX, |driver| driver.cuda_version.0);
        let mut tried = vec![];
        for folder in folders {
            for file in matching(&format!("{folder}/{FILE_PATTERN}")) {
                tried.push(match major_version(&file) {
                    Some(major) if major > newest => {
                        format!("{}: too new for a CUDA {newest} driver", file.display())
                    }
                    Some(major) if major < OLDEST_MAJOR => {
                        format!("{}: older than CUDA {OLDEST_MAJOR}", file.display())
                    }
                    _ => match Nvrtc::identify(&file) {
                        Ok(nvrtc) => return Ok(nvrtc),
                        Err(reason) => reason,
                    },
                });
            }
            tried.push(folder);
        }
        Err(unavailable(tried))
    }

    fn identify(path: &Path) -> Result<Nvrtc, String> {
        let read = || -> std::io::Result<Nvrtc> {
            let (file, mut start) = (File::open(path)?, vec![]);
            let length = file.metadata()?.len();
            file.take(IDENTIFYING_BYTES).read_to_end(&mut start)?;
            let identity = format!("nvrtc {length} {}", blake3::hash(&start));
            Ok(Nvrtc { path: path.canonicalize()?, identity, library: OnceLock::new() })
        };
        read().map_err(|cause| format!("{}: {cause}", path.display()))
    }

    fn library(&self) -> Result<&Library> {
        let open = || on_own_thread(|| Library::open(&self.path));
        found_once(&self.library, || open().map_err(|reason| unavailable(vec![reason])))
    }

    pub fn describe(&self) -> Result<(PathBuf, String)> {
        Ok((self.path.clone(), self.library()?.to_string()))
    }

    pub fn compile(&self, sku: &Sku, options: &[&str]) -> Result<Output> {
        let (library, target) = (self.library()?, sku.target());
        if !library.targets.contains(&target) {
            return Err(Error::UnsupportedTarget {
                target,
                compiler: library.to_string(),
                known: library.targets.clone(),
            });
        }
        let specific = if target == Target::HOPPER && sku.full_source().needs_hopper() { "a" } else { "" };
        let architecture = format!("--gpu-architecture={target}{specific}");
        // Without the second, NVRTC takes a generic lambda for host code.
        let mut options = [options, &[&architecture, "--device-as-default-execution-space"]].concat();
        // The first skips declarations that no kernel here needs; the second, the driver's own cache.
        options.extend((library.version >= (12, 4)).then_some("--minimal"));
        options.extend((library.version >= (12, 9)).then_some("--no-cache"));
        on_own_thread(|| library.compile(sku, &options))
            .map_err(|log| Error::Compile { sku: sku.to_string(), log })
    }
}

/// NVRTC cleans up after each thread that has called it, and crashes if the process is exiting by then. A thread that
/// has been joined is past that. It also has a deep stack, which the caller's may not be.
fn on_own_thread<R: Send>(work: impl Fn() -> R + Sync) -> R {
    thread::scope(|scope| match thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, &work) {
        Ok(thread) => thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
        Err(_) => work(),
    })
}

fn unavailable(tried: Vec<String>) -> Error {
    Error::Missing { what: "NVRTC", tried, remedy: REMEDY.to_owned() }
}

fn major_version(file: &Path) -> Option<u32> {
    let name = file.file_name()?.to_str()?;
    name.strip_prefix("libnvrtc.so.").or_else(|| name.strip_prefix("nvrtc64_"))?.get(..2)?.parse().ok()
}
