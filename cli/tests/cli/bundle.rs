use kernsmith::catalog::rms_norm;
use kernsmith::{Arg, Bundle, DType, Layout, Target};

use crate::support::{Expect, Sandbox, floats};

#[test]
fn a_recorded_run_repeats_from_a_bundle_with_no_compiler() {
    let sandbox = Sandbox::new();
    sandbox.kernsmith("run a*a a=a.npy -o y.npy --record r.json").succeeds();
    let built = sandbox.kernsmith("bundle r.json r.json --arch host,sm_80 --arch sm_90 -o k.bundle").json();
    assert_eq!(built["kernels"], 3);

    let run = |expression: &str| {
        let mut run = sandbox
            .kernsmith(&format!("run {expression} a=a.npy -o z.npy --bundle k.bundle --forbid-compiling"));
        run.env("CXX", "absent").env("KERNSMITH_NVRTC", "absent");
        run
    };
    assert_eq!(run("a*a").json()["bundle_hits"], 1);
    assert_eq!(sandbox.read("z.npy"), floats("(3,)", &[1.0, 4.0, 9.0]));
    run("a+a").fails_saying(&["forbidden", "elementwise:a+a:f32>f32"]);

    sandbox.write("k.bundle", &sandbox.read("k.bundle")[..1000]);
    run("a*a").fails_saying(&["k.bundle", "damaged"]);
}

#[test]
fn the_catalog_is_bundled_for_each_op_and_dtype() {
    let sandbox = Sandbox::new();
    sandbox
        .kernsmith("bundle --catalog --op sqrt,cast,select,fill --dtype f16,i8 --arch sm_90 -o k.bundle")
        .succeeds();
    // SAFETY: no device is given it.
    let bundle = unsafe { Bundle::load(sandbox.path("k.bundle")) }.unwrap();
    let cell = |name: String| name.split(':').skip(1).take(2).collect::<Vec<_>>().join(" ");
    let mut cells: Vec<String> = bundle.skus().iter().map(|sku| cell(sku.to_string())).collect();
    cells.sort();
    cells.dedup();
    assert_eq!(
        cells.join("; "),
        "cast f16>f16; cast f16>i8; cast i8>f16; cast i8>i8; fill f16>f16; fill i8>i8; \
         select bool,f16,f16>f16; select bool,i8,i8>i8; sqrt f16>f16"
    );
}

#[test]
fn a_failed_build_leaves_no_file() {
    let sandbox = Sandbox::new();
    for (arguments, phrase) in [
        ("a.npy --arch sm_90", "not a usable record"),
        ("--catalog --op sqrt --dtype bool --arch sm_90", "no kernel"),
        ("--catalog --op sqrt --dtype f32 --arch sm_90,sm_999", "sm_999"),
    ] {
        sandbox.kernsmith(&format!("bundle -o k.bundle {arguments}")).fails_saying(&[phrase]);
    }
    assert_eq!(sandbox.names_in("."), ["a.npy", "cache"]);
}

#[test]
fn a_bundled_row_op_serves_a_plain_epsilon_and_any_length() {
    let sandbox = Sandbox::new();
    sandbox.kernsmith("bundle --catalog --op rms_norm --dtype f32 --arch sm_90 -o k.bundle").succeeds();
    // SAFETY: no device is given it.
    let bundle = unsafe { Bundle::from_bytes(sandbox.read("k.bundle")) }.unwrap();
    for length in [1, 77, 4096, 128_256, 1 << 24] {
        let described = |shape: &[usize]| Arg::described(DType::F32, Layout::contiguous(shape).unwrap());
        let plan =
            rms_norm::op().plan([described(&[3, 5, length]), described(&[length]), 1e-6f32.into()]).unwrap();
        assert!(bundle.skus().contains(&plan.sku().for_target(Target::sm(90))), "{}", plan.sku());
    }
}

#[test]
fn bundled_random_ops_serve_plain_seeds() {
    let sandbox = Sandbox::new();
    sandbox
        .kernsmith("bundle --catalog --op uniform,dropout --dtype bf16 --arch sm_90 -o k.bundle")
        .succeeds();
    // SAFETY: no device is given it.
    let bundle = unsafe { Bundle::from_bytes(sandbox.read("k.bundle")) }.unwrap();
    let x = || Arg::described(DType::BF16, Layout::contiguous([1001]).unwrap());
    let plans = [
        kernsmith::catalog::uniform::op().plan([1u64.into(), 2u64.into(), x()]),
        kernsmith::catalog::dropout::op().plan([x(), 0.1f32.into(), 1u64.into(), 2u64.into()]),
    ];
    for plan in plans.map(Result::unwrap) {
        assert!(bundle.skus().contains(&plan.sku().for_target(Target::sm(90))), "{}", plan.sku());
    }
}
