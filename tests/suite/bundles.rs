//! Records and bundles.

use std::fs;

use kernsmith::{
    Bundle, Compiler, Config, Device, Error, Float, Launch, Record, Result, Sku, Target, op, reduce,
};
use tempfile::tempdir;

use crate::jit::{edited, sku_of};
use crate::kernels::power;
use crate::support::{compiler, cpp_config, cpp_device};

const RECORD_V1: &str = include_str!("fixtures/v1.record.json");
const BUNDLE_V1: &[u8] = include_bytes!("fixtures/v1.bundle");

#[op]
fn halve<T: Float>(x: T) -> T {
    x * 0.5
}

/// Uses a kernel of each family.
fn application(device: &Device) -> Result<Vec<f32>> {
    let mut x = halve(&device.upload(&[2.0f32, 4.0], [2])?)?;
    // SAFETY: there is an element for each thread.
    unsafe { power::<_, 2>(Launch::new(1, 2), &mut x) }?;
    reduce::sum(&x).run()?.to_vec()
}

fn built(skus: &[Sku], target: Target) -> Bundle {
    Bundle::build(compiler(), skus, &[target], |_| {}).unwrap()
}

fn opened(bytes: impl Into<std::borrow::Cow<'static, [u8]>>) -> Result<Bundle> {
    // SAFETY: every binary in these tests is one that kernsmith built.
    unsafe { Bundle::from_bytes(bytes) }
}

fn bytes_of(bundle: &Bundle) -> Vec<u8> {
    let folder = tempdir().unwrap();
    bundle.save(folder.path().join("bundle")).unwrap();
    fs::read(folder.path().join("bundle")).unwrap()
}

fn record_from(text: &str) -> Result<Record> {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("record"), text).unwrap();
    Record::load(folder.path().join("record"))
}

/// Settings under which only the bundle can supply a kernel.
fn only(bundle: Bundle) -> Config {
    cpp_config().nvrtc("absent").host_compiler("absent").bundle(bundle).forbid_compiling(true)
}

fn supplies(bundle: &Bundle, sku: &Sku) -> bool {
    match Compiler::new(&only(bundle.clone())).binary(sku) {
        Ok(_) => true,
        Err(Error::NotBundled { sku: name, .. }) if name == sku.to_string() => false,
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn a_recorded_application_runs_from_its_bundle_with_no_compiler() -> Result<()> {
    let recorded = Device::open(&cpp_config())?;
    let folder = tempdir().unwrap();
    assert_eq!(application(&recorded)?, [205.0]);
    Record::from_iter(recorded.loaded()).save(folder.path().join("record"))?;
    let record = Record::load(folder.path().join("record"))?;
    assert_eq!(record.skus(), recorded.loaded());

    let heard = std::sync::Mutex::new(vec![]);
    let targets = [Target::sm(75), cpp_device().target()];
    let bundle =
        Bundle::build(compiler(), record.skus(), &targets, |sku| heard.lock().unwrap().push(sku.clone()))?;
    assert_eq!(heard.into_inner().unwrap().len(), bundle.skus().len());

    let deployed = Device::open(&only(opened(bytes_of(&bundle))?))?;
    assert_eq!(application(&deployed)?, [205.0]);
    assert_eq!((deployed.counters().bundle_hits, deployed.counters().compiles), (3, 0));
    Ok(())
}

#[test]
fn a_kernel_outside_the_bundle_is_compiled_unless_that_is_forbidden() -> Result<()> {
    let bundle = built(&[sku_of("a + b")], cpp_device().target());
    assert_eq!(application(&Device::open(&cpp_config().bundle(bundle.clone()))?)?, [205.0]);

    // The disk cache has it now, which must not hide the gap.
    let error = application(&Device::open(&cpp_config().bundle(bundle).forbid_compiling(true))?).unwrap_err();
    assert!(
        matches!(error, Error::NotBundled { .. }) && error.to_string().contains("elementwise:halve"),
        "{error}"
    );
    Ok(())
}

#[test]
fn a_cubin_serves_later_gpus_of_its_own_major_version() {
    let sku = sku_of("a + b");
    let bundle = built(std::slice::from_ref(&sku), Target::sm(86));
    let served =
        [80, 86, 89, 90].map(|capability| supplies(&bundle, &sku.for_target(Target::sm(capability))));
    assert_eq!(served, [false, true, true, false]);
}

#[test]
fn a_kernel_whose_text_or_options_have_changed_is_not_taken() -> Result<()> {
    let sku = power::sku::<i32, 2>(Target::sm(90))?;
    let bundle = built(std::slice::from_ref(&sku), Target::sm(90));
    assert!(supplies(&bundle, &sku));
    assert!(!supplies(&bundle, &edited(&sku, "OFFSET = 100", "OFFSET = 101")));

    let mut bytes = bytes_of(&bundle);
    let option = bytes.windows(11).position(|window| window == b"--std=c++17").unwrap();
    bytes[option..][..11].copy_from_slice(b"--std=c++14");
    let checksum = blake3::hash(&bytes[44..]);
    bytes[12..44].copy_from_slice(checksum.as_bytes());
    assert!(!supplies(&opened(bytes)?, &sku));
    Ok(())
}

#[test]
fn a_bundle_with_any_byte_changed_or_missing_is_refused() {
    for at in 0..BUNDLE_V1.len() {
        let mut flipped = BUNDLE_V1.to_vec();
        flipped[at] ^= 1;
        for damaged in [flipped, BUNDLE_V1[..at].to_vec()] {
            assert!(matches!(opened(damaged), Err(Error::Format { .. })), "byte {at}");
        }
    }
}

#[test]
fn files_of_version_1_still_open() -> Result<()> {
    let record = record_from(RECORD_V1)?;
    let bundle = opened(BUNDLE_V1)?;
    let [sku] = record.skus() else { panic!("{record:?}") };
    assert_eq!(sku.to_string(), "kernel:answer:sm_90");
    assert_eq!(sku.headers().collect::<Vec<_>>(), [("answer.cuh", "constexpr int ANSWER = 42;\n")]);
    assert!(compiler().inspect(sku)?.ptx().contains("42"));
    assert_eq!(bundle.skus(), record.skus());
    assert_eq!(record_from(&format!("\u{feff}{}", RECORD_V1.replace('\n', "\r\n")))?, record);
    Ok(())
}

#[test]
fn later_versions_and_broken_records_are_refused_with_the_reason() {
    let later = [&BUNDLE_V1[..8], &[2], &BUNDLE_V1[9..]].concat();
    for (error, reason) in [
        (opened(later).unwrap_err(), "version 2"),
        (record_from(&RECORD_V1.replace("\"version\": 1", "\"version\": 2")).unwrap_err(), "version 2"),
        (record_from(&RECORD_V1.replace("[0]", "[1]")).unwrap_err(), "header that is not there"),
        (record_from(&RECORD_V1[..100]).unwrap_err(), "EOF"),
    ] {
        assert!(matches!(error, Error::Format { .. }) && error.to_string().contains(reason), "{error}");
    }
}
