//! The system's C++ compiler, for the host device.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use kernsmith_codegen::kernel::{Sku, Source};

use super::tool::version_text;
use crate::{Error, Result};

pub(super) struct Cxx {
    program: PathBuf,
    version: String,
    /// What tells its output from another compiler's.
    pub identity: String,
}

pub(super) fn platform() -> String {
    format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS)
}

pub(super) fn options(checked: bool, cooperative: bool) -> Vec<&'static str> {
    let mut options = vec!["-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-fvisibility=hidden"];
    // As under NVRTC: no standard headers, no fused multiply-add unless asked for, no errno, no exceptions.
    options.extend([
        "-nostdinc",
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fno-strict-aliasing",
        "-fno-exceptions",
        "-fno-threadsafe-statics",
    ]);
    options.extend(match (checked, cooperative) {
        // Unoptimised code keeps every access, and each barrier in one place.
        (true, _) => &["-O0", "-g1", "-DKS_CHECKED", "-fsanitize=thread,bounds,alignment"][..],
        // Switching coroutines takes most of its time, so -O2 would only slow the compile.
        (_, true) => &["-O1"],
        _ => &["-O2"],
    });
    options
}

impl Cxx {
    pub fn find(chosen: Option<&Path>) -> Result<Cxx> {
        let mut tried = vec![];
        let programs = match chosen {
            Some(program) => vec![program],
            None => ["c++", "g++", "clang++"].map(Path::new).to_vec(),
        };
        for program in programs {
            // It will run in another folder.
            let program = if program.components().count() > 1 {
                std::path::absolute(program).map_err(Error::io(program))?
            } else {
                program.to_owned()
            };
            match version_text(&program) {
                Ok(text) => {
                    let version = text.lines().next().unwrap_or_default().to_owned();
                    return Ok(Cxx { program, identity: format!("{} {version}", platform()), version });
                }
                Err(reason) => tried.push(reason),
            }
        }
        let remedy = "The host device needs one: install g++, or name one program in CXX.".to_owned();
        Err(Error::Missing { what: "a C++ compiler", tried, remedy })
    }

    pub fn describe(&self) -> (PathBuf, String) {
        (self.program.clone(), self.version.clone())
    }

    pub fn compile(&self, sku: &Sku, options: &[&str]) -> Result<Vec<u8>> {
        let folder = tempfile::Builder::new()
            .prefix("kernsmith-")
            .tempdir()
            .map_err(Error::io(&std::env::temp_dir()))?;
        let Source { entry, text, .. } = sku.full_source();
        let main = format!("{text}\n#define KS_KERNEL ks::{entry}\n#include \"{}\"\n", Source::HOST_ENTRY);
        for (name, text) in sku.headers().chain([("generated.cpp", &main[..])]) {
            // A SKU may have been read from a file.
            if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(Error::Compile {
                    sku: sku.to_string(),
                    log: format!("`{name}` is not a header's name"),
                });
            }
            // The compiler quotes lines from the file that `#line` names, so that one must not be shifted.
            let text = text.strip_prefix(&format!("#line 1 \"{name}\"\n")).unwrap_or(text);
            let path = folder.path().join(name);
            let written =
                path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text));
            written.map_err(Error::io(&path))?;
        }

        let mut command = Command::new(&self.program);
        command
            .current_dir(&folder)
            .args(options)
            .arg(format!("-fdebug-prefix-map={}=.", folder.path().display()));
        command.args(["-I.", "generated.cpp", "-o", "generated.out"]);
        if cfg!(target_os = "linux") {
            // This leaves out the C++ library, which no kernel uses, and the sanitizers' runtimes.
            command.args(["-nodefaultlibs", "-lm", "-lc", "-lgcc", "-Wl,--no-undefined"]);
        }
        let output = command.output().map_err(Error::io(&self.program))?;
        if !output.status.success() {
            let mut log = String::from_utf8_lossy(&output.stderr).trim_end().to_owned();
            if sku
                .headers()
                .any(|(name, text)| !name.starts_with("prelude/") && text.contains("extern __shared__"))
            {
                log += "\nnote: the host has no `extern __shared__`; write `ks::dynamic_shared<T>()`";
            }
            return Err(Error::Compile { sku: sku.to_string(), log });
        }
        let library = folder.path().join("generated.out");
        fs::read(&library).map_err(Error::io(&library))
    }
}
