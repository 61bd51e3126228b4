//! `quantize` and `dequantize`, and their files.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Expect, Sandbox, floats, framed, npy};

/// These files stand for those that users have stored. Never write them again.
fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!("{}/tests/cli/fixtures/v1/{name}.safetensors", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

const FIXTURE_SHAPE: &str = "(2, 3, 131)";

/// What the fixtures hold. Every format has these values, under scales that differ along each axis.
fn fixture_values() -> Vec<f32> {
    let value = |at: usize| {
        let row = at / 131;
        let column = at % 131;
        [6.0, -3.0, 1.5, 0.0][column % 4] * (1 << (row + column / 128 * 2)) as f32
    };
    (0..2 * 3 * 131).map(value).collect()
}

/// A file's header and data.
fn split(file: &[u8]) -> (Value, &[u8]) {
    let (length, rest) = file.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    (serde_json::from_slice(header).unwrap(), data)
}

fn joined(header: &Value, data: &[u8]) -> Vec<u8> {
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn version_1_files_open() {
    let sandbox = Sandbox::new();
    // The last went through PyTorch, which added a tensor and a key.
    for name in "fp8 fp8-row fp8-vec128 fp8-block128 e5m2-row mxfp8 mxfp4 nvfp4 nvfp4.resaved".split(' ') {
        sandbox.write("q", &fixture(name));
        let report = sandbox.kernsmith("dequantize q -o y.npy").json();
        assert_eq!(report["format"], name.trim_end_matches(".resaved"));
        let values = sandbox.read_floats("y.npy", FIXTURE_SHAPE);
        assert_eq!(values.len(), fixture_values().len());
        for (found, expected) in values.into_iter().zip(fixture_values()) {
            assert!((found - expected).abs() <= 1e-6 * expected.abs(), "{name}: {found} is not {expected}");
        }
    }
}

#[test]
fn the_same_input_gives_the_same_file() {
    let sandbox = Sandbox::new();
    sandbox.write("x.npy", &floats(FIXTURE_SHAPE, &fixture_values()));
    let report = sandbox.kernsmith("quantize x.npy --format nvfp4 -o q").json();
    assert!(sandbox.read("q") == fixture("nvfp4"));
    assert_eq!((&report["device"], &report["format"]), (&json!("host"), &json!("nvfp4")));
    assert_eq!(report["shape"], json!([2, 3, 131]));
    assert_eq!(report["compiles"], report["skus"].as_array().unwrap().len());
}

#[test]
fn any_shape_comes_back() {
    let sandbox = Sandbox::new();
    for (shape, count) in [
        ("()", 1),
        ("(5,)", 5),
        ("(3, 2)", 6),
        ("(2, 1, 1, 1, 1, 1, 1, 3, 2, 3)", 36),
        ("(0,)", 0),
        ("(0, 3)", 0),
        ("(3, 0)", 0),
        ("(0, 2, 3)", 0),
    ] {
        let values: Vec<f32> = [1.0, -2.0, 3.0, 0.5, 6.0].into_iter().cycle().take(count).collect();
        sandbox.write("x.npy", &floats(shape, &values));
        sandbox.kernsmith("quantize x.npy --format mxfp4 -o q").succeeds();
        sandbox.kernsmith("dequantize q -o y.npy").succeeds();
        assert_eq!(sandbox.read_floats("y.npy", shape), values);
    }
}

#[test]
fn any_real_dtype_and_order_is_read() {
    let sandbox = Sandbox::new();
    let by_columns = [1i16, 4, 2, -6, 3, 0].map(i16::to_be_bytes).concat();
    let header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }";
    sandbox.write("x.npy", &framed(header, &by_columns));
    sandbox.kernsmith("quantize x.npy --format mxfp4 -o q").succeeds();
    sandbox.kernsmith("dequantize q --dtype f64 -o y.npy").succeeds();
    let by_rows = [1.0, 2.0, 3.0, 4.0, -6.0, 0.0].map(f64::to_le_bytes).concat();
    assert_eq!(sandbox.read("y.npy"), npy("<f8", "(2, 3)", &by_rows));
}

#[test]
fn the_options_choose_the_scales() {
    let sandbox = Sandbox::new();
    sandbox.write("x.npy", &floats("(2,)", &[1.0, 500.0]));
    for (options, expected) in
        [("mxfp8", 512.0), ("mxfp8 --ocp-floor", 448.0), ("fp8 --tensor-scale 0.5", 224.0)]
    {
        sandbox.kernsmith(&format!("quantize x.npy -o q --format {options}")).succeeds();
        sandbox.kernsmith("dequantize q -o y.npy").succeeds();
        assert_eq!(sandbox.read_floats("y.npy", "(2,)"), [1.0, expected], "{options}");
    }
}

#[test]
fn a_refused_quantize_leaves_no_file() {
    let sandbox = Sandbox::new();
    sandbox.write("c.npy", &npy("<c8", "(1,)", &[0; 8]));
    sandbox.write("e.npy", &floats("(0,)", &[]));
    for (arguments, phrase) in [
        ("a.npy --format fp8 --ocp-floor", "only MX"),
        ("a.npy --format mxfp8 --tensor-scale 2", "only scalar scaling and NVFP4"),
        ("a.npy --format nvfp4 --tensor-scale -1", "positive"),
        ("a.npy --format fp8 --record ./q", "written twice"),
        ("e.npy --format mxfp8 --record absent/r.json", "absent/r.json"),
        ("c.npy --format fp8", "complex"),
        ("absent.npy --format fp8", "absent.npy"),
    ] {
        sandbox.kernsmith(&format!("quantize -o q {arguments}")).fails_saying(&[phrase]);
    }
    let mut names = sandbox.names_in(".");
    names.retain(|name| name != "cache");
    assert_eq!(names, ["a.npy", "c.npy", "e.npy"]);
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    let good = fixture("nvfp4");
    let refused = |file: &[u8], phrase: &str| {
        sandbox.write("bad", file);
        sandbox.kernsmith("dequantize bad -o y.npy").fails_saying(&["cannot read bad", phrase]);
    };
    for length in [0, 5, 8, 9, 100, good.len() - 1] {
        refused(&good[..length], "truncated");
    }
    refused(&[&good[..], b"\n"].concat(), "damaged");
    refused(b"\xff\xff\xff\xff\0\0\0\0{}", "truncated");
    refused(b"\x02\0\0\0\0\0\0\0{]", "header is damaged");
    refused(&sandbox.read("a.npy"), "it is an .npy file");
    refused(b"PK\x03\x04 and so on", "torch.save");
    refused(b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull");
    refused(b"1,2,3\n4,5,6\n", "not a safetensors file");

    let (header, data) = split(&good);
    for (pointer, value, phrase) in [
        ("/__metadata__", json!({ "format": "pt" }), "without its metadata"),
        ("/__metadata__", json!(null), "without its metadata"),
        ("/__metadata__/kernsmith.version", json!("2"), "is \"2\", and this release reads version 1"),
        ("/__metadata__/kernsmith.format", json!("fp6"), "fp6: no such format"),
        ("/__metadata__/kernsmith.format", json!("bf16"), "no scales"),
        ("/__metadata__/kernsmith.format", json!("mxfp4"), "`scales` is F8_E4M3"),
        ("/__metadata__/kernsmith.shape", json!("2x3"), "not a list of sizes"),
        ("/__metadata__/kernsmith.shape", json!("[2, 3, 1000000000000]"), "`values` is U8 [2, 3, 66]"),
        ("/__metadata__/kernsmith.shape", json!("[0, 4294967296, 4294967296]"), "more elements"),
        ("/values/dtype", json!("I8"), "needs U8"),
        ("/values/shape", json!([3, 2, 66]), "needs U8 [2, 3, 66]"),
        ("/scales/shape", json!([1u64 << 40]), "header is damaged"),
    ] {
        let mut header = header.clone();
        *header.pointer_mut(pointer).unwrap() = value;
        refused(&joined(&header, data), phrase);
    }
    for name in ["values", "scales", "tensor_scale"] {
        let mut header = header.clone();
        header["other"] = header.as_object_mut().unwrap().remove(name).unwrap();
        refused(&joined(&header, data), &format!("no tensor `{name}`"));
    }

    // Together these claim all but a few of 2^64 bytes.
    let size = u64::MAX / 8;
    let huge = |n: u64| {
        (n.to_string(), json!({ "dtype": "U8", "shape": [size], "data_offsets": [n * size, (n + 1) * size] }))
    };
    refused(&joined(&(0..8).map(huge).collect(), &[]), "truncated");
    assert!(!sandbox.path("y.npy").exists());
}

#[test]
fn a_float64_that_float32_cannot_hold_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("x.npy", &npy("<f8", "(2,)", [1.0, -1e39].map(f64::to_le_bytes).as_flattened()));
    sandbox.kernsmith("quantize x.npy --format mxfp8 -o q").fails_saying(&["-1e39", "float32"]);
}

#[test]
fn an_infinity_leaves_the_other_values_of_a_scalar_scale() {
    let sandbox = Sandbox::new();
    let mut values: Vec<f32> = (0..256u16).map(|at| f32::from(at % 8) * 64.0).collect();
    values[100] = f32::NEG_INFINITY;
    sandbox.write("x.npy", &floats("(256,)", &values));
    sandbox.kernsmith("quantize x.npy --format fp8 -o q").json();
    sandbox.kernsmith("dequantize q -o y.npy").json();
    let mut restored = sandbox.read_floats("y.npy", "(256,)");
    assert!(restored.remove(100).is_nan());
    values.remove(100);
    assert_eq!(restored, values);
}

fn model(name: &str) -> String {
    format!("{}/../tests/suite/fixtures/models/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn distance(a: &[f32], b: &[f32]) -> f32 {
    let squares = |values: Vec<f32>| values.iter().map(|x| x * x).sum::<f32>();
    (squares(a.iter().zip(b).map(|(a, b)| a - b).collect()) / squares(b.to_vec())).sqrt()
}

#[test]
fn a_models_weights_are_read_by_name() {
    let sandbox = Sandbox::new();
    for (file, name, format, shape) in [
        ("blocks.gguf", "q4_k.weight", "q4_k", "(5, 512)"),
        ("blocks.gguf", "q5_k", "q5_k", "(2, 3, 512)"),
        ("awq", "plain", "int4-g32-zp", "(32, 128)"),
        ("modelopt/model.safetensors", "bf16.weight", "bf16", "(3, 256)"),
    ] {
        let run = |line: &str| sandbox.kernsmith(line).arg(model(file)).args(["--tensor", name]).json();
        assert_eq!(run("dequantize -o w.npy")["format"], format);
        run("quantize --format int8-zp -o q");
        sandbox.kernsmith("dequantize q -o again.npy").json();
        let distance =
            distance(&sandbox.read_floats("again.npy", shape), &sandbox.read_floats("w.npy", shape));
        assert!(distance < 0.01, "{name}: {distance}");
    }
    sandbox.kernsmith("dequantize --tensor norm.weight -o gain.npy").arg(model("blocks.gguf")).json();
    assert_eq!(sandbox.read_floats("gain.npy", "(7,)"), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    sandbox
        .kernsmith("dequantize --tensor nrm -o y.npy")
        .arg(model("blocks.gguf"))
        .fails_saying(&["norm.weight"]);
    sandbox.kernsmith("dequantize -o y.npy").arg(model("awq")).fails_saying(&["--tensor"]);
}

#[test]
fn a_models_files_are_not_written_over() {
    let sandbox = Sandbox::new();
    let shard = fs::read(model("modelopt/model.safetensors")).unwrap();
    sandbox.write("model/model.safetensors", &shard);
    let line = "quantize model --tensor bf16 --format int4 -o model/model.safetensors";
    sandbox.kernsmith(line).fails_saying(&["would replace the input"]);
    assert!(sandbox.read("model/model.safetensors") == shard);
}

#[test]
fn integers_multiply_and_need_whole_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("w.npy", &floats("(2, 32)", &[[7.0; 32], [-14.0; 32]].concat()));
    sandbox.kernsmith("quantize w.npy --format int4-g32-bf16 -o w").json();
    sandbox.kernsmith("gemm w w -o y.npy").json();
    assert_eq!(sandbox.read_floats("y.npy", "(2, 2)"), [1568.0, -3136.0, -3136.0, 6272.0]);

    sandbox.write("odd.npy", &floats("(1, 33)", &[1.0; 33]));
    sandbox.kernsmith("quantize odd.npy --format int4 -o q").fails_saying(&["multiple of 32", "[1, 33]"]);
}
