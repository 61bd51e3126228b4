use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use kernsmith::__private::Tool;
use kernsmith::{Compiler, Config, Driver};
use serde_json::{Map, json};

use crate::report::Report;

#[derive(Args, Default)]
pub struct Setup {
    /// Also fetch NVIDIA's disassembler, for `inspect --emit sass`
    #[arg(long)]
    nvdisasm: bool,
}

/// One of NVIDIA's packages for pip.
struct Wheel {
    folder: &'static str,
    requirement: &'static str,
}

const NVRTC_12: Wheel = Wheel { folder: "nvrtc-12", requirement: "nvidia-cuda-nvrtc-cu12" };
const NVRTC_13: Wheel = Wheel { folder: "nvrtc-13", requirement: "nvidia-cuda-nvrtc==13.0.*" };
const NVDISASM: Wheel = Wheel { folder: "nvdisasm", requirement: "nvidia-cuda-nvdisasm" };

/// Whoever has a staging folder holds this file's lock.
const LOCK: &str = "setup.lock";
const STAGING_PREFIX: &str = ".staging-";

impl Setup {
    pub fn execute(self) -> Result<Report> {
        // A driver loads cubins of its own major version and earlier ones.
        let is_cuda_12 = Driver::probe()?.is_some_and(|driver| driver.cuda_version.0 == 12);
        let mut wanted = vec![("nvrtc", Tool::Nvrtc, if is_cuda_12 { NVRTC_12 } else { NVRTC_13 })];
        wanted.extend(self.nvdisasm.then_some(("nvdisasm", Tool::Nvdisasm, NVDISASM)));

        let root = Tool::setup_dir().context("there is nowhere to put NVRTC: set HOME or XDG_DATA_HOME")?;
        // Where another setup holds the lock, or the folder is read-only, a later one sweeps.
        if let Ok(lock) = File::create(root.join(LOCK))
            && lock.try_lock().is_ok()
        {
            sweep(&root);
        }
        let mut text = String::new();
        let mut tools = Map::new();
        for (name, tool, wheel) in wanted {
            let folder = root.join(wheel.folder);
            let fetched =
                wheel.install(&root).with_context(|| format!("cannot set up {}", folder.display()))?;
            let (path, version) = Compiler::new(&Config::new()).locate(tool).with_context(|| {
                format!("{} is in {}, but is not used", wheel.requirement, folder.display())
            })?;
            let [folder, path] = [folder, path].map(|path| path.display().to_string());
            let state = if fetched { "is now" } else { "was already" };
            text += &format!("{} {state} in {folder}\nusing {version} at {path}\n", wheel.requirement);
            let entry = json!({ "fetched": fetched, "dir": folder, "path": path, "version": version });
            tools.insert(name.to_owned(), entry);
        }
        Ok(Report::new(text, tools.into()))
    }
}

impl Wheel {
    /// Unpacks it under `root` unless it is there, and says whether it did.
    fn install(&self, root: &Path) -> Result<bool> {
        let folder = root.join(self.folder);
        if is_whole(&folder) {
            return Ok(false);
        }
        fs::create_dir_all(root)?;
        let lock = File::create(root.join(LOCK))?;
        lock.lock()?;
        sweep(root);
        if is_whole(&folder) {
            return Ok(false);
        }
        // One level deeper than the library looks, so that it never finds half a wheel.
        let staging = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(root)?;
        let unpacked = staging.path().join("new");
        self.fetch(&unpacked, staging.path())?;
        if folder.exists() {
            fs::rename(&folder, staging.path().join("damaged"))?;
        }
        fs::rename(unpacked, folder)?;
        Ok(true)
    }

    /// pip keeps its own temporary files in `scratch`, where they are swept if it is killed.
    fn fetch(&self, folder: &Path, scratch: &Path) -> Result<()> {
        let progress =
            indicatif::ProgressBar::new_spinner().with_message(format!("fetching {}", self.requirement));
        progress.enable_steady_tick(std::time::Duration::from_millis(100));
        let output = pip()?
            .args(["install", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check", "--target"])
            .arg(folder)
            .arg(self.requirement)
            // Neither applies to a folder of our own, and pip would refuse under either.
            .envs([("PIP_USER", "0"), ("PIP_REQUIRE_VIRTUALENV", "0")])
            .env("TMPDIR", scratch)
            .output()?;
        progress.finish_and_clear();
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "pip could not fetch {}:\n{}",
            self.requirement,
            complaint.trim_end()
        );
        ensure!(is_whole(folder), "pip left {} incomplete", self.requirement);
        Ok(())
    }
}

/// Deletes the staging folders of setups that were killed. The caller holds the lock.
fn sweep(root: &Path) {
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX)
            && let Err(cause) = fs::remove_dir_all(entry.path())
        {
            tracing::warn!("cannot delete {}: {cause}", entry.path().display());
        }
    }
}

fn pip() -> Result<Command> {
    let spellings =
        [("python3", &["-m", "pip"][..]), ("python", &["-m", "pip"]), ("pip3", &[]), ("pip", &[])];
    let command = |(program, args): (&str, &[&str])| {
        let mut command = Command::new(program);
        command.args(args);
        command
    };
    let works =
        |spelling: &_| command(*spelling).arg("--version").output().is_ok_and(|ran| ran.status.success());
    spellings.into_iter().find(works).map(command).context(
        "pip was not found as `python3 -m pip`, `python -m pip`, `pip3` or `pip`. \
         Install it, or set KERNSMITH_NVRTC to a CUDA toolkit's NVRTC",
    )
}

/// Whether each of NVIDIA's files has the size that the wheel's own listing gives it.
fn is_whole(folder: &Path) -> bool {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut listings = entries.filter_map(|entry| fs::read_to_string(entry.path().join("RECORD")).ok());
    let Some(listing) = listings.next() else { return false };
    let sized = |line: &str| -> Option<(PathBuf, u64)> {
        Some((folder.join(line.split(',').next()?), line.rsplit(',').next()?.parse().ok()?))
    };
    let mut files = listing.lines().filter(|line| line.starts_with("nvidia/")).filter_map(sized).peekable();
    files.peek().is_some()
        && files.all(|(path, size)| fs::metadata(path).is_ok_and(|file| file.len() == size))
}
