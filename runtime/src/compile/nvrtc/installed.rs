//! Choosing among the copies of NVRTC on a machine, which know different GPUs.

use std::path::PathBuf;

use kernsmith_codegen::kernel::Target;
use kernsmith_codegen::memo::Memo;

use super::{Nvrtc, SEARCH};
use crate::{Error, Result};

pub(in crate::compile) struct Installed {
    /// The only file or folder to look at.
    chosen: Option<PathBuf>,
    by_path: Memo<Nvrtc>,
    /// The file that served each target first. A failure is not remembered, so one that is installed later is found.
    by_target: Memo<PathBuf>,
}

impl Installed {
    pub fn new(chosen: Option<PathBuf>) -> Installed {
        Installed { chosen, by_path: Memo::new(), by_target: Memo::new() }
    }

    /// Gives `attempt` each NVRTC in turn, until one can be loaded and knows the target.
    pub fn with<R>(&self, target: Option<Target>, attempt: impl Fn(&Nvrtc) -> Result<R>) -> Result<R> {
        let known = self.by_target.get_or_try(&target, || Err(())).ok().cloned().map(Ok);
        let searched = std::iter::once_with(|| SEARCH.candidates(self.chosen.as_deref())).flatten();
        let mut tried = vec![];
        let mut unsupported = None;
        for candidate in known.into_iter().chain(searched) {
            let identify = |path: PathBuf| {
                let path = path.canonicalize().unwrap_or(path);
                self.by_path.get_or_try(&path, || Nvrtc::identify(&path))
            };
            let nvrtc = match candidate.and_then(identify) {
                Ok(nvrtc) => nvrtc,
                Err(line) => {
                    tried.push(line);
                    continue;
                }
            };
            match attempt(nvrtc) {
                Err(Error::Missing { tried: lines, .. }) => tried.extend(lines),
                Err(error @ Error::UnsupportedTarget { .. }) => _ = unsupported.get_or_insert(error),
                outcome => {
                    _ = self.by_target.get_or_try(&target, || Ok::<PathBuf, ()>(nvrtc.path.clone()));
                    return outcome;
                }
            }
        }
        Err(unsupported.unwrap_or_else(|| SEARCH.missing(tried)))
    }
}
