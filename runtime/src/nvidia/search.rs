//! The one search for NVRTC, cuSOLVER and NCCL. docs/deployment.md gives its order.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{SharedLibrary, literal, matching, usual_folders};
use crate::config::variable;
use crate::process::{ExitDelay, watch_new_library};
use crate::{Driver, Error};

/// What to look for.
pub struct Search {
    /// What messages call the library.
    pub name: &'static str,
    /// A glob pattern for its file's name.
    pub pattern: &'static str,
    /// The major version of CUDA that a file was built for, if that can be told.
    pub cuda_major: fn(&Path) -> Option<u32>,
    /// What to do if there is none.
    pub remedy: &'static str,
}

/// A file that may serve, or else a line for the list of what was tried.
pub(crate) type Candidate = Result<PathBuf, String>;

impl Search {
    /// The files that this machine's driver can use, likeliest first. `chosen` is the only file or folder to try.
    pub(crate) fn candidates(&'static self, chosen: Option<&Path>) -> Box<dyn Iterator<Item = Candidate>> {
        let folders: Box<dyn Iterator<Item = String>> = match chosen {
            Some(file) if !file.is_dir() => return Box::new([Ok(file.to_owned())].into_iter()),
            Some(folder) => {
                Box::new(["", "/lib64", "/lib", "/bin"].map(|leaf| literal(folder) + leaf).into_iter())
            }
            None => Box::new(usual_folders(if cfg!(windows) { "bin" } else { "lib" })),
        };
        let mut seen = HashSet::new();
        Box::new(folders.flat_map(move |folder| {
            let mut files = matching(&format!("{folder}/{}", self.pattern));
            files.retain(|file| seen.insert(file.canonicalize().ok()));
            files.into_iter().map(|file| self.check_version(file)).chain([Err(folder)])
        }))
    }

    fn check_version(&self, file: PathBuf) -> Candidate {
        let driver = Driver::probe().ok().flatten().filter(|driver| driver.gpus > 0);
        let Some((newest, _)) = driver.map(|driver| driver.cuda_version) else { return Ok(file) };
        match (self.cuda_major)(&file) {
            Some(major) if major > newest => {
                Err(format!("{}: it is for CUDA {major}, too new for a CUDA {newest} driver", file.display()))
            }
            _ => Ok(file),
        }
    }

    /// Binds the first file that `bind` accepts, or lists what was tried. The variable `setting` may name the only file
    /// or folder to try. Otherwise a copy that the process has loaded under one of `sonames` comes first, and whatever
    /// else the loader knows by them comes last.
    pub fn load<T>(
        &'static self,
        setting: &str,
        sonames: &[&str],
        bind: impl Fn(&SharedLibrary) -> Result<T, String>,
    ) -> Result<T, Vec<String>> {
        let _delay = ExitDelay::begin();
        watch_new_library();
        let chosen = variable(setting);
        let sonames = if chosen.is_some() { &[] } else { sonames };
        let by_name = |name: &&str| Ok(PathBuf::from(name));
        let loaded = sonames.iter().filter(|name| is_loaded(name)).map(by_name);
        let mut tried = vec![];
        for candidate in loaded.chain(self.candidates(chosen.as_deref())).chain(sonames.iter().map(by_name)) {
            let bound = candidate.and_then(|file| {
                // SAFETY: a file of this name, where NVIDIA's are installed, is NVIDIA's. So is one that the user names.
                let library = unsafe { SharedLibrary::open(&file) };
                library
                    .and_then(|library| bind(&library))
                    .map_err(|cause| format!("{}: {cause}", file.display()))
            });
            match bound {
                Ok(bound) => return Ok(bound),
                Err(line) => tried.push(line),
            }
        }
        Err(tried)
    }

    /// The error for a search that found nothing.
    pub fn missing(&self, tried: Vec<String>) -> Error {
        Error::missing(self.name, tried, self.remedy)
    }
}

/// The two digits of a version in a file's name, as in `libnvrtc.so.12.4` or `nvrtc64_120_0.dll`.
pub fn number_in_name(file: &Path) -> Option<u32> {
    let name = file.file_name()?.to_str()?;
    let (_, version) = name.split_once(".so.").or_else(|| name.split_once("64_"))?;
    version.get(..2)?.parse().ok()
}

#[cfg(unix)]
fn is_loaded(soname: &str) -> bool {
    // SAFETY: this flag loads nothing, so no code runs.
    unsafe { libloading::os::unix::Library::open(Some(soname), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
}

#[cfg(windows)]
fn is_loaded(name: &str) -> bool {
    libloading::os::windows::Library::open_already_loaded(name).is_ok()
}
