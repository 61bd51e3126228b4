//! Finding the driver and NVRTC, among stand-ins that are partial or old.

use std::path::Path;
use std::process::Command;

use crate::support::{Expect, Sandbox, assert_mentions, nvrtc};

fn install(sandbox: &Sandbox, file: &str, definitions: &str) {
    sandbox.write(&format!("{file}.cpp"), format!("extern \"C\" {{\n{definitions}\n}}").as_bytes());
    sandbox.command(Path::new("c++"), &format!("-shared -fPIC {file}.cpp -o {file}")).succeeds();
}

fn doing_nothing<'a>(symbols: impl IntoIterator<Item = &'a str>) -> String {
    symbols.into_iter().map(|symbol| format!("int {symbol}() {{ return 0; }}\n")).collect()
}

fn searching(sandbox: &Sandbox, folders: &[&Path], line: &str) -> Command {
    let mut command = sandbox.kernsmith(line);
    command.env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
    for name in ["KERNSMITH_DEVICE", "KERNSMITH_NVRTC", "CUDA_HOME", "CUDA_PATH"] {
        command.env_remove(name);
    }
    command
}

#[test]
fn a_driver_that_lacks_a_call_is_an_error_that_names_it() {
    const ONE_GPU: &str = "int cuDriverGetVersion(int* version) { *version = 13000; return 0; }\n\
                           int cuDeviceGetCount(int* count) { *count = 1; return 0; }\n";
    let symbols = ["cuInit", "cuDeviceGet", "cuDevicePrimaryCtxRetain", "cuStreamCreate", "cuCtxGetCurrent"];
    let sandbox = Sandbox::new();
    for count in 1..symbols.len() {
        let definitions = ONE_GPU.to_owned() + &doing_nothing(symbols[..count].iter().copied());
        install(&sandbox, "driver/libcuda.so.1", &definitions);
        let words = format!("it has no {}", symbols[count]);
        let run = |line| searching(&sandbox, &[&sandbox.path("driver")], line);
        run("run a a=a.npy -o y.npy").fails_saying(&[&words]);
        assert_mentions(&run("doctor").exits(1).stdout, &[&words]);
    }
}

#[test]
fn an_nvrtc_that_does_not_know_the_gpu_is_passed_over() {
    const ONLY_SM_75: &str = "int nvrtcVersion(int* major, int* minor) { *major = 12; *minor = 0; return 0; }\n\
                              int nvrtcGetNumSupportedArchs(int* count) { *count = 1; return 0; }\n\
                              int nvrtcGetSupportedArchs(int* list) { *list = 75; return 0; }\n";
    let others = "nvrtcCreateProgram nvrtcCompileProgram nvrtcDestroyProgram nvrtcGetProgramLog \
                  nvrtcGetProgramLogSize nvrtcGetPTX nvrtcGetPTXSize nvrtcGetCUBIN nvrtcGetCUBINSize";
    let sandbox = Sandbox::new();
    install(
        &sandbox,
        "old/libnvrtc.so.12",
        &(ONLY_SM_75.to_owned() + &doing_nothing(others.split_whitespace())),
    );
    let old = sandbox.path("old");
    let inspect =
        || searching(&sandbox, &[&old, nvrtc().parent().unwrap()], "inspect a*b --arch sm_90 --emit ptx");
    assert_mentions(&inspect().succeeds().stdout, &[".target sm_90"]);
    inspect().env("KERNSMITH_NVRTC", &old).fails_saying(&["NVRTC 12.0 cannot compile for sm_90"]);
}

/// cuSOLVER and NCCL are found by the same search.
#[test]
fn a_wheel_is_found_unless_it_is_too_new_for_the_driver() {
    const CUDA_12: &str = "int cuInit() { return 0; }\n\
                           int cuDriverGetVersion(int* version) { *version = 12080; return 0; }\n\
                           int cuDeviceGetCount(int* count) { *count = 1; return 0; }\n";
    const WHEELS: &str = "venv/lib/python3.12/site-packages/nvidia";
    let sandbox = Sandbox::new();
    install(&sandbox, "driver/libcuda.so.1", CUDA_12);
    sandbox.write(&format!("{WHEELS}/cu13/lib/libnvrtc.so.13"), b"");
    let mut inspect = searching(&sandbox, &[&sandbox.path("driver")], "inspect a*b --arch sm_999 --emit ptx");
    inspect.env("VIRTUAL_ENV", sandbox.path("venv"));
    inspect.fails_saying(&["cu13/lib/libnvrtc.so.13: it is for CUDA 13, too new for a CUDA 12 driver"]);
}
