//! `gemm`, and its kernels in `inspect` and `bundle`.

use kernsmith::gemm::{Format, Matrix, matmul};
use kernsmith::{Bundle, Record, Target, f16};
use serde_json::json;

use crate::support::{Expect, Sandbox, floats, npy};

/// Two rows of input and two of weights, with an odd length. Each format here holds them exactly.
const X: [f32; 6] = [1.0, 2.0, 3.0, -4.0, 0.0, 1.0];
const W: [f32; 6] = [1.0, 1.0, 1.0, 6.0, -2.0, 0.5];
const Y: [f32; 4] = [6.0, 3.5, -3.0, -23.5];

fn quantized(sandbox: &Sandbox, name: &str, format: &str, shape: &str, values: &[f32]) {
    sandbox.write("in.npy", &floats(shape, values));
    sandbox.kernsmith(&format!("quantize in.npy --format {format} -o {name}")).succeeds();
}

fn halves(shape: &str, values: &[f32]) -> Vec<u8> {
    npy(
        "<f2",
        shape,
        &values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect::<Vec<_>>(),
    )
}

#[test]
fn vectors_and_batches_multiply_as_in_numpy() {
    let sandbox = Sandbox::new();
    for (x_shape, x, w_shape, w, y_shape, y) in [
        ("(2, 3)", &X[..], "(2, 3)", &W[..], "(2, 2)", &Y[..]),
        ("(3,)", &X[..3], "(2, 3)", &W, "(2,)", &Y[..2]),
        ("(3,)", &X[..3], "(3,)", &W[..3], "()", &Y[..1]),
        ("(1, 2, 1, 3)", &X, "(2, 3)", &W, "(1, 2, 1, 2)", &Y),
        ("(1, 1, 1, 3)", &X[..3], "(2, 1, 3)", &W, "(1, 2, 1, 1)", &Y[..2]),
        ("(2, 1, 3)", &X, "(2, 1, 3)", &W, "(2, 1, 1)", &[Y[0], Y[3]]),
        ("(2, 1, 1, 3)", &X, "(2, 1, 3)", &W, "(2, 2, 1, 1)", &Y),
        ("(0, 3)", &[], "(2, 3)", &W, "(0, 2)", &[]),
        ("(2, 0)", &[], "(2, 0)", &[], "(2, 2)", &[0.0; 4]),
    ] {
        quantized(&sandbox, "x", "mxfp8", x_shape, x);
        quantized(&sandbox, "w", "mxfp4", w_shape, w);
        sandbox.kernsmith("gemm x w -o y.npy").succeeds();
        assert_eq!(sandbox.read_floats("y.npy", y_shape), y, "{x_shape} by {w_shape}");
    }
}

#[test]
fn the_code_after_an_odd_row_counts_for_nothing() {
    let sandbox = Sandbox::new();
    quantized(&sandbox, "w", "mxfp4", "(3,)", &W[3..]);
    let mut file = sandbox.read("w");
    // The values come last.
    let last = file.len() - 1;
    assert_eq!(file[last], 0x01);
    file[last] = 0x71;
    sandbox.write("w", &file);
    sandbox.kernsmith("gemm w w -o y.npy").succeeds();
    assert_eq!(sandbox.read_floats("y.npy", "()"), [40.25]);
}

#[test]
fn float16_takes_a_bias_and_an_activation() {
    let sandbox = Sandbox::new();
    sandbox.write("x.npy", &halves("(2, 3)", &X));
    sandbox.write("b.npy", &floats("(1, 2)", &[2.0, 10.0]));
    quantized(&sandbox, "w", "mxfp4", "(2, 3)", &W);

    let report = sandbox.kernsmith("gemm x.npy w --bias b.npy --activation relu --dtype f16 -o y.npy").json();
    assert_eq!(sandbox.read("y.npy"), halves("(2, 2)", &[8.0, 13.5, 0.0, 0.0]));
    assert_eq!(report["x"], json!({ "format": "f16", "shape": [2, 3] }));
    assert_eq!(report["w"], json!({ "format": "mxfp4", "shape": [2, 3] }));
    assert_eq!((&report["dtype"], &report["shape"]), (&json!("f16"), &json!([2, 2])));

    sandbox.kernsmith("gemm x.npy w --bias b.npy --activation gelu -o y.npy").succeeds();
    assert!((sandbox.read_floats("y.npy", "(2, 2)")[2] + 0.158_808).abs() < 1e-4);
}

#[test]
fn f32_f64_and_i8_give_f32_f64_and_i32() {
    let sandbox = Sandbox::new();
    let fine = 1.0 + 2f64.powi(-40);
    let cases = [
        (floats("(1, 2)", &[1025.0, 1.0]), floats("(1, 1)", &[1_050_627.0])),
        (
            npy("<f8", "(1, 2)", &[fine, 0.0].map(f64::to_le_bytes).concat()),
            npy("<f8", "(1, 1)", &(fine * fine + 1.0).to_le_bytes()),
        ),
        (
            npy("|i1", "(1, 2001)", &[127; 2001]),
            npy("<i4", "(1, 1)", &(2001 * 127 * 127 + 1i32).to_le_bytes()),
        ),
    ];
    sandbox.write("one.npy", &npy("<i8", "(1,)", &1i64.to_le_bytes()));
    for (x, y) in cases {
        sandbox.write("x.npy", &x);
        sandbox.kernsmith("gemm x.npy x.npy --bias one.npy -o y.npy").succeeds();
        assert_eq!(sandbox.read("y.npy"), y);
    }
}

#[test]
fn operands_that_do_not_fit_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("x.npy", &halves("(2, 1, 3)", &X));
    sandbox.write("w.npy", &halves("(3, 1, 3)", &[0.0; 9]));
    sandbox.write("short.npy", &halves("(3, 2)", &W));
    sandbox.write("i.npy", &npy("|i1", "(3,)", &[1, 2, 3]));
    sandbox.write("u.npy", &npy("|u1", "(3,)", &[1, 2, 3]));
    sandbox.write("half.npy", &floats("(1,)", &[0.5]));
    for (arguments, phrases) in [
        ("i.npy x.npy", &["i.npy", "i8 pairs only with i8"][..]),
        ("u.npy x.npy", &["u.npy", "is u8", "`kernsmith quantize`"]),
        ("i.npy i.npy --bias half.npy", &["gives int32", "half.npy holds no integers"]),
        ("x.npy short.npy", &["[2, 1, 3] and [3, 2]", "last axes"]),
        ("x.npy w.npy", &["[2, 1, 3] and [3, 1, 3]", "batches"]),
        ("x.npy x.npy --bias a.npy", &["must be [1]", "a.npy is [3]"]),
        ("x.npy absent", &["cannot read absent"]),
    ] {
        sandbox.kernsmith(&format!("gemm -o y.npy {arguments}")).fails_saying(phrases);
    }
    assert!(!sandbox.path("y.npy").exists());
}

#[test]
fn a_recorded_product_is_inspected_and_repeats_from_a_bundle() {
    let sandbox = Sandbox::new();
    sandbox.write("x.npy", &halves("(1, 8)", &[2.0; 8]));
    let report = sandbox.kernsmith("gemm x.npy x.npy -o y.npy --record r.json").json();
    let sku = report["skus"][0].as_str().unwrap();
    assert_eq!(sandbox.kernsmith(&format!("inspect {sku} --arch host")).json()["sku"], sku);
    let stats = sandbox.kernsmith(&format!("inspect {sku} --from r.json --arch sm_80 --emit stats")).json();
    assert!(stats["stats"]["tensor_core_instructions"].as_u64().unwrap() > 0);

    sandbox.kernsmith("bundle r.json --arch host -o k.bundle").succeeds();
    let mut again = sandbox.kernsmith("gemm x.npy x.npy -o z.npy --bundle k.bundle --forbid-compiling");
    assert_eq!(again.env("CXX", "absent").json()["bundle_hits"], 1);
    assert_eq!(sandbox.read_floats("z.npy", "(1, 1)"), [32.0]);
}

#[test]
fn hopper_kernels_are_left_out_for_other_targets() {
    let sandbox = Sandbox::new();
    let matrix = |format| Matrix::described(format, [128, 128]).unwrap();
    let job = matmul(matrix(Format::FP8), matrix(Format::FP8)).to(matrix("bf16".parse().unwrap()));
    let sku = job.plan_for(Target::sm(90)).unwrap().skus()[0].clone();
    Record::from_iter([sku.clone()]).save(sandbox.path("r.json")).unwrap();

    sandbox
        .kernsmith("bundle r.json --arch sm_80,host -o k.bundle")
        .fails_saying(&["lacks the instructions"]);
    sandbox
        .kernsmith(&format!("inspect {sku} --from r.json --arch sm_80"))
        .fails_saying(&["lacks the instructions"]);
    let built = sandbox.kernsmith("bundle r.json --arch sm_80,sm_90 -o k.bundle").json();
    assert_eq!((&built["kernels"], &built["compiles"]), (&json!(1), &json!(1)));
    assert_eq!(built["left_out"], json!([sku.for_target(Target::sm(80)).to_string()]));
    // SAFETY: no device is given it.
    assert_eq!(unsafe { Bundle::load(sandbox.path("k.bundle")) }.unwrap().skus(), [sku]);
}
