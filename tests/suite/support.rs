//! The devices, compilers and assertions that tests share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use kernsmith::__private::Tool;
use kernsmith::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use kernsmith::cudarc::driver::{CudaGraph, CudaStream};
use kernsmith::{Compiler, Config, DType, Device, Driver, Error, Result, Target, wgpu};

/// The environment's settings, with a cache of the tests' own unless it names one.
pub fn config() -> Config {
    if Driver::probe().unwrap().is_some_and(|driver| driver.gpus > 0) {
        compiler();
    }
    settings()
}

fn settings() -> Config {
    // A test of a fixed shape must run the kernel for that shape.
    let config = Config::new().specialize_in_background(false);
    match std::env::var_os("KERNSMITH_CACHE_DIR") {
        Some(_) => config,
        None => config.cache_dir(Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernels")),
    }
}

/// The device under test.
pub fn device() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::open(&config()).unwrap());
    &DEVICE
}

pub fn is_webgpu() -> bool {
    device().target() == Target::WEBGPU
}

/// The settings for what exists only in C++, which are the host's if the device under test is WebGPU.
pub fn cpp_config() -> Config {
    if is_webgpu() { config().device("host") } else { config() }
}

/// The device of those.
pub fn cpp_device() -> &'static Device {
    static HOST: LazyLock<Device> = LazyLock::new(|| Device::open(&cpp_config()).unwrap());
    if is_webgpu() { &HOST } else { device() }
}

/// The device under test if it can compute in `dtype`, and else the host.
pub fn device_for(dtype: DType) -> &'static Device {
    able(device(), dtype)
}

/// The same for any device.
pub fn able(device: &Device, dtype: DType) -> &Device {
    let has_doubles =
        device.wgpu().is_none_or(|(own, _)| own.features().contains(wgpu::Features::SHADER_F64));
    if has_doubles || !matches!(dtype, DType::F64 | DType::C64) { device } else { cpp_device() }
}

/// The same for linear algebra, which WebGPU has in `f32`.
pub fn algebra_device(dtype: DType) -> &'static Device {
    if dtype == DType::F32 { device() } else { cpp_device() }
}

/// The host device, watching every access. It is slow, so give it small cases.
pub fn checked() -> &'static Device {
    static DEVICE: LazyLock<Device> =
        LazyLock::new(|| Device::open(&settings().device("host").checked(true)).unwrap());
    &DEVICE
}

/// A compiler that has NVRTC, which `kernsmith setup` fetches if it must.
pub fn compiler() -> &'static Compiler {
    static COMPILER: LazyLock<Compiler> = LazyLock::new(|| {
        let compiler = Compiler::new(&settings());
        if compiler.locate(Tool::Nvrtc).is_err() {
            let mut setup = Command::new(env!("CARGO"));
            setup.args(["run", "--quiet", "--", "setup"]).current_dir(env!("CARGO_MANIFEST_DIR"));
            assert!(setup.status().unwrap().success(), "NVRTC is missing, and `kernsmith setup` failed");
        }
        compiler
    });
    &COMPILER
}

/// The folder of public test data.
pub fn test_data() -> PathBuf {
    std::env::var_os("KERNSMITH_TEST_DATA").expect("KERNSMITH_TEST_DATA must name the test data").into()
}

/// Whether this test has a process to itself. If not, it has been run in one by now, and has passed.
pub fn is_alone() -> bool {
    is_alone_with(&[])
}

/// The same, with more of an environment.
pub fn is_alone_with(variables: &[(&str, &std::ffi::OsStr)]) -> bool {
    if std::env::var_os("IN_CHILD").is_some() {
        return true;
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child
        .args([&name, "--exact", "--include-ignored", "--nocapture"])
        .env("IN_CHILD", "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && printed.contains("1 passed"), "{}: {printed}", output.status);
    println!("{printed}");
    false
}

/// Captures by cudarc, as an application may.
pub fn capture(stream: &Arc<CudaStream>, work: impl FnOnce()) -> CudaGraph {
    // Other tests use the GPU meanwhile.
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    work();
    stream
        .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
        .unwrap()
        .unwrap()
}

#[track_caller]
pub fn assert_says<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

/// The outcome must be a report of this op, operand and index.
#[track_caller]
pub fn assert_reports<T: std::fmt::Debug>(outcome: Result<T>, expected: (&str, &str, i64)) {
    match outcome {
        Err(Error::BadIndex { op, operand, index, .. }) => assert_eq!((&*op, &*operand, index), expected),
        other => panic!("{other:?}"),
    }
}
