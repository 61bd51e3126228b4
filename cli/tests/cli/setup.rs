//! `setup`, against stand-ins for pip and for the driver.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Expect, Printed, Sandbox, assert_mentions, nvrtc};

const WHEELS: &str = "data/kernsmith";

/// Logs each requirement, and unpacks a wheel that holds the real NVRTC and a program named nvdisasm.
const PIP: &str = r#"
[ "$3" = install ] || exit 0
while [ "$1" != --target ]; do shift; done
echo "$3" >> requirements
mkdir -p "$2/nvidia/cu/lib" "$2/nvidia/cu/bin" "$2/wheel.dist-info" && cd "$2"
[ -z "$OFFLINE" ] || { echo "no route to the index" >&2; exit 1; }
ln -s "$REAL_NVRTC" nvidia/cu/lib/libnvrtc.so.13
printf '#!/bin/sh\n' > nvidia/cu/bin/nvdisasm && chmod +x nvidia/cu/bin/nvdisasm
for file in nvidia/cu/*/*; do echo "$file,,$(wc -c < "$file")"; done > wheel.dist-info/RECORD
"#;

fn with_pip() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.script("bin/python3", PIP);
    install_driver(&sandbox, 13000, 100);
    sandbox
}

/// A driver of this version, whose `cuInit` gives this status: 100 means that there is no GPU.
fn install_driver(sandbox: &Sandbox, version: u32, status: u32) {
    let source = format!(
        "extern \"C\" int cuDriverGetVersion(int* version) {{ *version = {version}; return 0; }}\n\
         extern \"C\" int cuInit(unsigned) {{ return {status}; }}"
    );
    sandbox.write("driver/driver.cpp", source.as_bytes());
    sandbox.command(Path::new("c++"), "-shared -fPIC driver/driver.cpp -o driver/libcuda.so.1").succeeds();
}

fn kernsmith(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.kernsmith(line);
    command.env("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
    command.env("XDG_DATA_HOME", sandbox.path("data")).env("LD_LIBRARY_PATH", sandbox.path("driver"));
    command.env_remove("KERNSMITH_NVRTC").env("REAL_NVRTC", nvrtc());
    command
}

#[test]
fn four_at_once_fetch_each_wheel_once() {
    let sandbox = with_pip();
    let all: Vec<_> =
        (0..4).map(|_| kernsmith(&sandbox, "setup --nvdisasm --json").spawn().unwrap()).collect();
    let reports: Vec<_> = all.into_iter().map(|child| Printed::by(child).json()).collect();
    assert_eq!(reports.iter().filter(|report| report["nvrtc"]["fetched"] == true).count(), 1);
    assert_eq!(sandbox.read("requirements"), b"nvidia-cuda-nvrtc==13.0.*\nnvidia-cuda-nvdisasm\n");
    assert_eq!(sandbox.names_in(WHEELS), ["nvdisasm", "nvrtc-13", "setup.lock"]);
}

#[test]
fn a_cuda_12_driver_gets_the_cuda_12_wheel() {
    let sandbox = with_pip();
    install_driver(&sandbox, 12040, 100);
    kernsmith(&sandbox, "setup").succeeds();
    assert_eq!(sandbox.read("requirements"), b"nvidia-cuda-nvrtc-cu12\n");
}

#[test]
fn a_wheel_that_lost_a_file_is_fetched_again() {
    let sandbox = with_pip();
    let fetched = || kernsmith(&sandbox, "setup").json()["nvrtc"]["fetched"] == true;
    assert_eq!([fetched(), fetched()], [true, false]);
    fs::remove_file(sandbox.path(WHEELS).join("nvrtc-13/nvidia/cu/lib/libnvrtc.so.13")).unwrap();
    assert_eq!([fetched(), fetched()], [true, false]);
}

#[test]
fn a_failed_fetch_leaves_nothing_and_says_why() {
    let sandbox = with_pip();
    kernsmith(&sandbox, "setup").env("OFFLINE", "1").fails_saying(&["no route to the index"]);
    kernsmith(&sandbox, "setup")
        .env("PATH", sandbox.path(""))
        .fails_saying(&["pip was not found", "KERNSMITH_NVRTC"]);
    assert_eq!(sandbox.names_in(WHEELS), ["setup.lock"]);
}

#[test]
fn a_broken_driver_is_an_error_and_no_reason_to_take_the_host() {
    let sandbox = with_pip();
    let run = || kernsmith(&sandbox, "run a a=a.npy -o y.npy");
    assert_mentions(&run().env_remove("KERNSMITH_DEVICE").succeeds().stdout, &["on host"]);
    install_driver(&sandbox, 13000, 999);
    run().env_remove("KERNSMITH_DEVICE").fails_saying(&["libcuda.so.1", "999", "KERNSMITH_DEVICE=host"]);
}
