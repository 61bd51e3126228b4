//! Compiles an application's kernels ahead of time, then runs it in a fresh process that may not compile.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use kernsmith::{Bundle, Compiler, Config, Device, Float, Target, op, reduce};

#[op]
fn squared_error<T: Float>(guess: T, truth: T) -> T {
    (guess - truth) * (guess - truth)
}

fn application(device: &Device) -> kernsmith::Result<()> {
    let guess = device.upload(&[1.0f32, 2.0, 3.0], [3])?;
    let truth = device.upload(&[1.0f32, 0.0, 7.0], [3])?;
    assert_eq!(reduce::sum(squared_error::lazy(&guess, &truth)).run()?.to_vec()?, [20.0]);
    Ok(())
}

fn nvrtc_is_loaded() -> std::io::Result<bool> {
    Ok(fs::read_to_string("/proc/self/maps")?.contains("libnvrtc"))
}

/// A trial run tells which kernels are needed. Compiling them for other GPUs takes no GPU.
fn build(path: &Path) -> Result<(), Box<dyn Error>> {
    let device = Device::best()?;
    application(&device)?;

    let compiler = Compiler::new(&Config::new().no_disk_cache());
    let targets = [device.target(), Target::sm(80), Target::sm(90)];
    Bundle::build(&compiler, &device.loaded(), &targets, |sku| println!("compiled {sku}"))?.save(path)?;
    assert!(nvrtc_is_loaded()?);
    Ok(())
}

/// `Bundle::from_bytes(include_bytes!(..).as_slice())` would put the kernels in the program itself.
fn deploy(path: &Path) -> Result<(), Box<dyn Error>> {
    // SAFETY: `build` wrote this file.
    let bundle = unsafe { Bundle::load(path) }?;
    let device = Device::open(&Config::new().bundle(bundle).forbid_compiling(true))?;
    application(&device)?;

    assert!(!nvrtc_is_loaded()?);
    println!("ran on {device} and never opened NVRTC: {:?}", device.counters());
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    if let Some(path) = env::args_os().nth(1) {
        return deploy(path.as_ref());
    }
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("kernels.bundle");
    build(&path)?;
    assert!(Command::new(env::current_exe()?).arg(&path).status()?.success());
    Ok(())
}
