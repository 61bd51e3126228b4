//! The outside tools.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::config::user_folder;
use crate::nvidia::{matching, usual_folders};
use crate::{Error, Result};

/// A program or a library that kernsmith uses but does not contain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tool {
    /// NVIDIA's run-time compiler, for kernels that run on a GPU.
    Nvrtc,
    /// The C++ compiler, for kernels that run on the host.
    HostCompiler,
    /// NVIDIA's disassembler, for [`Inspection::sass`](crate::Inspection::sass).
    Nvdisasm,
}

impl Tool {
    /// Where `kernsmith setup` unpacks NVIDIA's wheels for this user, a folder for each.
    #[doc(hidden)]
    pub fn setup_dir() -> Option<PathBuf> {
        user_folder("XDG_DATA_HOME", ".local/share")
    }
}

/// What a program prints for `--version`.
pub(super) fn version_text(program: &Path) -> Result<String, String> {
    match Command::new(program).arg("--version").output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(output) => Err(format!("{}: `--version` ended with {}", program.display(), output.status)),
        Err(cause) => Err(format!("{}: {cause}", program.display())),
    }
}

pub(super) fn nvdisasm() -> Result<(PathBuf, String)> {
    let mut tried = vec![];
    for folder in usual_folders("bin") {
        for program in matching(&format!("{folder}/nvdisasm{}", env::consts::EXE_SUFFIX)) {
            match version_text(&program) {
                Ok(text) => {
                    let version = text.lines().find(|line| line.contains("release")).unwrap_or("nvdisasm");
                    return Ok((program, version.to_owned()));
                }
                Err(reason) => tried.push(reason),
            }
        }
        tried.push(folder);
    }
    Err(Error::Missing {
        what: "nvdisasm",
        tried,
        remedy: "Run `kernsmith setup --nvdisasm`, or put it on PATH.".to_owned(),
    })
}
