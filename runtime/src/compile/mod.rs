//! The way from a SKU to its binary: a bundle, else the disk cache, else a compiler.

mod cxx;
mod inspect;
mod nvrtc;
mod parallel;
mod tool;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Instant;

use cxx::Cxx;
pub use inspect::{Inspection, Stats};
use kernsmith_codegen::kernel::{Sku, Target};
pub(crate) use parallel::in_parallel;
pub use tool::Tool;

use crate::config::Selection;
use crate::process::ExitDelay;
use crate::{Cache, Config, Counters, Driver, Error, Result};

/// Compiles and inspects kernels for any target. It needs no GPU.
pub struct Compiler {
    config: Config,
    cache: Cache,
    nvrtc: nvrtc::Installed,
    cxx: OnceLock<Cxx>,
    counters: Mutex<Counters>,
}

impl Compiler {
    /// A compiler with these settings. It looks for NVRTC or the C++ compiler only when it needs one.
    pub fn new(config: &Config) -> Compiler {
        Compiler {
            config: config.clone(),
            cache: Cache::new(config),
            nvrtc: nvrtc::Installed::new(config.nvrtc.clone()),
            cxx: OnceLock::new(),
            counters: Mutex::default(),
        }
    }

    /// The cubin of a kernel, or its shared library if its target is the host.
    ///
    /// For WebGPU it is the whole text of the shader, which only a driver can compile.
    pub fn binary(&self, sku: &Sku) -> Result<Vec<u8>> {
        sku.check_language()?;
        if sku.target() == Target::WEBGPU {
            let parts: Vec<&str> = sku.headers().map(|(_, text)| text).chain([sku.source()]).collect();
            return Ok(parts.join("\n").into_bytes());
        }
        if let Some(binary) = self.bundled(sku) {
            tracing::debug!(%sku, "found in a bundle");
            self.count(|counters| counters.bundle_hits += 1);
            return Ok(binary.to_vec());
        }
        if self.config.forbid_compiling {
            return Err(Error::NotBundled { sku: sku.to_string() });
        }

        if sku.target() == Target::HOST {
            let cxx = self.cxx()?;
            return self.cached(sku, &cxx.identity, |options| cxx.compile(sku, options));
        }
        self.nvrtc.with(Some(sku.target()), |nvrtc| {
            self.cached(sku, &nvrtc.identity, |options| Ok(nvrtc.compile(sku, options)?.cubin))
        })
    }

    fn bundled(&self, sku: &Sku) -> Option<&[u8]> {
        // A bundle's kernels have neither checks nor line numbers.
        let plain = if sku.target() == Target::HOST { !self.config.checked } else { !self.config.line_info };
        self.config.bundles.iter().filter(|_| plain).find_map(|bundle| bundle.find(sku))
    }

    pub(crate) fn is_bundled(&self, sku: &Sku) -> bool {
        self.bundled(sku).is_some()
    }

    /// The disk cache's binary from the compiler of this `identity`, which `compile` makes if there is none.
    fn cached(
        &self,
        sku: &Sku,
        identity: &str,
        compile: impl FnOnce(&[&str]) -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let options = self.options(sku);
        let key = format!("{identity}\n{options:?}\n{}\n{}", sku.target(), sku.full_source().digest());
        let key = blake3::hash(key.as_bytes());
        let cached = || {
            self.cache.read(&key).inspect(|_| {
                tracing::debug!(%sku, "found in the disk cache");
                self.count(|counters| counters.disk_hits += 1);
            })
        };
        if let Some(binary) = cached() {
            return Ok(binary);
        }
        let _delay = ExitDelay::begin();
        let _claim = self.cache.claim(&key);
        if let Some(binary) = cached() {
            return Ok(binary);
        }

        let start = Instant::now();
        let binary = compile(&options)?;
        let time = start.elapsed();
        tracing::info!(%sku, ?time, "compiled");
        self.count(|counters| {
            counters.compiles += 1;
            counters.compile_time += time;
        });
        self.cache.write(&key, Some(sku), &binary);
        Ok(binary)
    }

    /// Compiles a kernel for a GPU afresh, to see what becomes of it.
    pub fn inspect(&self, sku: &Sku) -> Result<Inspection> {
        sku.check_language()?;
        if sku.target().capability().is_none() {
            return Err(Error::unsupported(
                "only a CUDA GPU's kernel has PTX; choose one with `Sku::for_target`",
            ));
        }
        let mut options = self.options(sku);
        options.push("--ptxas-options=--verbose");
        let output = self.nvrtc.with(Some(sku.target()), |nvrtc| nvrtc.compile(sku, &options))?;
        Ok(Inspection::new(sku, output))
    }

    /// Finds one of the tools, starts it, and returns its path and its version. NVRTC must know the GPU in use.
    #[doc(hidden)]
    pub fn locate(&self, tool: Tool) -> Result<(PathBuf, String)> {
        match tool {
            Tool::Nvrtc => {
                let ordinal =
                    if let Ok(Selection::Cuda(ordinal)) = self.config.selection() { ordinal } else { 0 };
                let target = Driver::target(ordinal);
                self.nvrtc.with(target, |nvrtc| nvrtc.describe(target))
            }
            Tool::HostCompiler => Ok(self.cxx()?.describe()),
            Tool::Nvdisasm => tool::nvdisasm(),
        }
    }

    /// Where this compiler's binaries have come from so far.
    pub fn counters(&self) -> Counters {
        *self.counters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.cache
    }

    fn options(&self, sku: &Sku) -> Vec<&'static str> {
        match sku.target() {
            Target::HOST => cxx::options(self.config.checked, sku.full_source().is_cooperative()),
            _ => nvrtc::options(self.config.line_info),
        }
    }

    fn cxx(&self) -> Result<&Cxx> {
        found_once(&self.cxx, || Cxx::find(self.config.cxx.as_deref()))
    }

    fn count(&self, change: impl FnOnce(&mut Counters)) {
        change(&mut self.counters.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler").field("config", &self.config).finish_non_exhaustive()
    }
}

/// What must be the same, besides its text, for a bundled binary to do what a fresh one would.
pub(crate) fn recipe(target: Target) -> String {
    match target {
        Target::HOST => format!("{} {}", cxx::platform(), cxx::options(false, false).join(" ")),
        Target::WEBGPU => String::new(),
        _ => nvrtc::options(false).join(" "),
    }
}

/// A failure is not remembered, so a tool that is installed later is found.
fn found_once<T>(cell: &OnceLock<T>, find: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(found) => Ok(found),
        None => find().map(|found| cell.get_or_init(|| found)),
    }
}
