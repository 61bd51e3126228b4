//! A folder for each test to run the program in.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;

use kernsmith::__private::Tool;
use kernsmith::{Compiler, Config};
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_kernsmith");

/// It starts with `a.npy`, which holds the f32s 1, 2 and 3, and with no cache.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        let sandbox = Sandbox(TempDir::new().unwrap());
        sandbox.write("a.npy", &floats("(3,)", &[1.0, 2.0, 3.0]));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The values of an `.npy` file, which must be float32 of this shape.
    #[track_caller]
    pub fn read_floats(&self, name: &str, shape: &str) -> Vec<f32> {
        let file = self.read(name);
        let header = floats(shape, &[]);
        assert!(file.starts_with(&header), "{name} is not float32 {shape}");
        file[header.len()..].as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
    }

    /// Writes a shell script, and returns its path.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        self.write(name, format!("#!/bin/sh\n{body}\n").as_bytes());
        set_mode(&self.path(name), 0o755);
        self.path(name)
    }

    /// The names in one of its folders, in order.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The cache's files with this ending.
    pub fn cached(&self, ending: &str) -> Vec<PathBuf> {
        let names = self.names_in(CACHE).into_iter().filter(|name| name.ends_with(ending));
        names.map(|name| self.path(CACHE).join(name)).collect()
    }

    /// The program, with arguments that are split at spaces.
    pub fn kernsmith(&self, line: &str) -> Command {
        self.command(Path::new(PROGRAM), line)
    }

    pub fn command(&self, program: &Path, line: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(line.split_whitespace())
            .current_dir(&self.0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.env("KERNSMITH_DEVICE", "host").env("KERNSMITH_CACHE_DIR", self.path("cache"));
        command.env("KERNSMITH_NVRTC", nvrtc());
        command
    }

    /// Copies the program into this folder.
    pub fn install(&self) -> PathBuf {
        // Another thread's child could inherit a file that this process wrote, which could then not be run.
        assert!(Command::new("cp").arg(PROGRAM).arg(self.path("moved")).status().unwrap().success());
        self.path("moved")
    }
}

/// Where a sandbox's entries are.
pub const CACHE: &str = "cache/kernels-v1";

/// The NVRTC library, which `kernsmith setup` fetches if it must.
pub fn nvrtc() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let locate = || Compiler::new(&Config::new()).locate(Tool::Nvrtc);
        if locate().is_err() {
            Command::new(PROGRAM).arg("setup").succeeds();
        }
        locate().unwrap().0
    });
    &PATH
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// An `.npy` file of version 1 with this header.
pub fn framed(header: &str, data: &[u8]) -> Vec<u8> {
    let length = (header.len() + 11).next_multiple_of(64) - 10;
    let header = format!("{header:0$}\n", length - 1);
    [b"\x93NUMPY\x01\x00", &(length as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

pub fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    framed(&format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}"), data)
}

pub fn floats(shape: &str, values: &[f32]) -> Vec<u8> {
    npy("<f4", shape, &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
}

/// What a process printed.
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Printed {
    #[track_caller]
    fn expecting(status: i32, output: Output) -> Printed {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{stderr}");
        Printed { stdout, stderr }
    }

    #[track_caller]
    pub fn by(child: Child) -> Printed {
        Printed::expecting(0, child.wait_with_output().unwrap())
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub trait Expect {
    fn exits(&mut self, status: i32) -> Printed;

    fn json(&mut self) -> Value;

    #[track_caller]
    fn succeeds(&mut self) -> Printed {
        self.exits(0)
    }

    /// It exits 1, with each of these phrases on standard error and nothing on standard output.
    #[track_caller]
    fn fails_saying(&mut self, phrases: &[&str]) {
        let Printed { stdout, stderr } = self.exits(1);
        assert_eq!(stdout, "");
        assert_mentions(&stderr, phrases);
    }
}

impl Expect for Command {
    #[track_caller]
    fn exits(&mut self, status: i32) -> Printed {
        Printed::expecting(status, self.output().unwrap())
    }

    #[track_caller]
    fn json(&mut self) -> Value {
        self.arg("--json").succeeds().json()
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is not in:\n{text}");
    }
}
