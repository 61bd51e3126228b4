use std::env;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use crate::backend::adapter::WebGpuChoice;
use crate::{Bundle, Error, Result};

const DEFAULT_CACHE_LIMIT: u64 = 1 << 30;

/// The settings of a [`Device`](crate::Device), a [`Compiler`](crate::Compiler) or a [`Cache`](crate::Cache).
///
/// [`Config::new`] starts from the environment, and each method overrides one setting.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Config {
    pub(crate) device: Option<String>,
    pub(crate) cache: CachePlace,
    pub(crate) cache_limit: u64,
    pub(crate) nvrtc: Option<PathBuf>,
    pub(crate) cxx: Option<PathBuf>,
    pub(crate) bundles: Vec<SharedBundle>,
    pub(crate) forbid_compiling: bool,
    pub(crate) line_info: bool,
    pub(crate) checked: bool,
    pub(crate) tune: bool,
    pub(crate) specialize_in_background: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CachePlace {
    Folder(PathBuf),
    /// The user has no folder for caches.
    NoFolder,
    Off,
}

/// Settings that are clones are cheap to compare, and those that were made alike are equal too.
#[derive(Clone, Debug)]
pub(crate) struct SharedBundle(Arc<Bundle>);

impl PartialEq for SharedBundle {
    fn eq(&self, other: &SharedBundle) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.has_bytes_of(&other.0)
    }
}

impl Deref for SharedBundle {
    type Target = Bundle;

    fn deref(&self) -> &Bundle {
        &self.0
    }
}

/// A device, as `KERNSMITH_DEVICE` names it.
pub(crate) enum Selection {
    Best,
    Host,
    Cuda(usize),
    WebGpu(WebGpuChoice),
}

/// An environment variable that is set and not empty.
pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// kernsmith's folder among the user's caches or data, by the XDG convention.
///
/// The etcetera crate ignores `xdg_variable` if the user has no home, as in some containers, or if it is relative.
pub(crate) fn user_folder(xdg_variable: &str, under_home: &str) -> Option<PathBuf> {
    let in_home = || variable("HOME").map(|home| home.join(under_home));
    let on_windows = || variable("LOCALAPPDATA");
    let parent = variable(xdg_variable).or_else(in_home).or_else(on_windows)?;
    Some(parent.join("kernsmith"))
}

impl Config {
    /// The defaults, as changed by `KERNSMITH_DEVICE`, `KERNSMITH_CACHE_DIR`, `KERNSMITH_NVRTC` and `CXX`.
    pub fn new() -> Config {
        let cache = variable("KERNSMITH_CACHE_DIR").or_else(|| user_folder("XDG_CACHE_HOME", ".cache"));
        Config {
            device: variable("KERNSMITH_DEVICE").map(|name| name.to_string_lossy().into_owned()),
            cache: cache.map_or(CachePlace::NoFolder, CachePlace::Folder),
            cache_limit: DEFAULT_CACHE_LIMIT,
            nvrtc: variable("KERNSMITH_NVRTC"),
            cxx: variable("CXX"),
            bundles: vec![],
            forbid_compiling: false,
            line_info: false,
            checked: false,
            tune: false,
            specialize_in_background: true,
        }
    }

    /// Chooses the device: `host`, `cuda`, `cuda:N`, `webgpu`, `webgpu:N`, or `best` for a CUDA GPU if there is one.
    ///
    /// `webgpu-baseline` and `webgpu-baseline:N` have only the limits and features that every adapter has.
    pub fn device(self, name: impl Into<String>) -> Config {
        Config { device: Some(name.into()), ..self }
    }

    /// Keeps compiled kernels under this folder.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Config {
        Config { cache: CachePlace::Folder(folder.into()), ..self }
    }

    /// Keeps compiled kernels in memory only.
    pub fn no_disk_cache(self) -> Config {
        Config { cache: CachePlace::Off, ..self }
    }

    /// Caps the disk cache, 1 GiB by default. The least recently used kernels go first.
    pub fn cache_limit(self, bytes: u64) -> Config {
        Config { cache_limit: bytes, ..self }
    }

    /// Uses the NVRTC library at this path, or in this folder, and no other. Like one that is found, it is trusted
    /// to be NVIDIA's.
    pub fn nvrtc(self, path: impl Into<PathBuf>) -> Config {
        Config { nvrtc: Some(path.into()), ..self }
    }

    /// Uses this C++ compiler for the host device. It must take GCC's options.
    pub fn host_compiler(self, program: impl Into<PathBuf>) -> Config {
        Config { cxx: Some(program.into()), ..self }
    }

    /// Looks for kernels in this bundle before the disk cache. There may be several.
    pub fn bundle(mut self, bundle: Bundle) -> Config {
        self.bundles.push(SharedBundle(Arc::new(bundle)));
        self
    }

    /// Takes kernels from bundles alone. Any other is an [`Error::NotBundled`], whatever the disk cache holds.
    pub fn forbid_compiling(self, forbid: bool) -> Config {
        Config { forbid_compiling: forbid, ..self }
    }

    /// Compiles line numbers into GPU kernels, for Nsight and compute-sanitizer.
    pub fn line_info(self, line_info: bool) -> Config {
        Config { line_info, ..self }
    }

    /// Makes the host device watch every access and barrier, and report a bad one as an [`Error::Fault`].
    /// It is slow, so it suits tests. It needs Linux and GCC, and has no effect on a GPU.
    pub fn checked(self, checked: bool) -> Config {
        Config { checked, ..self }
    }

    /// Times a kernel's candidate launch shapes at its first use on each class of sizes, and keeps the
    /// winner in the cache. The trials write only to scratch memory.
    pub fn tune(self, tune: bool) -> Config {
        Config { tune, ..self }
    }

    /// Lets a call run a general kernel that is loaded, and gives the same bits, while one for its shape is compiled on
    /// another thread. That is so for fixed axes, and for a shape that keeps recurring. It is on by default.
    ///
    /// With it off, or with the tuner on, a fixed shape waits for its kernel, and no other shape gets one.
    pub fn specialize_in_background(self, specialize_in_background: bool) -> Config {
        Config { specialize_in_background, ..self }
    }

    pub(crate) fn selection(&self) -> Result<Selection> {
        let name = self.device.as_deref().unwrap_or("best");
        let lowercase = name.trim().to_ascii_lowercase();
        let (kind, ordinal) = lowercase.split_once(':').unwrap_or((&lowercase, "0"));
        match (kind, ordinal.parse()) {
            _ if lowercase == "best" => Some(Selection::Best),
            _ if lowercase == "host" => Some(Selection::Host),
            ("cuda", Ok(ordinal)) => Some(Selection::Cuda(ordinal)),
            ("webgpu", Ok(ordinal)) => Some(Selection::WebGpu(WebGpuChoice { ordinal, is_baseline: false })),
            ("webgpu-baseline", Ok(ordinal)) => {
                Some(Selection::WebGpu(WebGpuChoice { ordinal, is_baseline: true }))
            }
            _ => None,
        }
        .ok_or_else(|| Error::Setting {
            setting: "the device (KERNSMITH_DEVICE)",
            value: name.to_owned(),
            expected: "`host`, `cuda`, `cuda:N`, `webgpu`, `webgpu:N`, `webgpu-baseline` or `best`",
        })
    }
}

impl Default for Config {
    fn default() -> Config {
        Config::new()
    }
}
