//! `demo`, `doctor`, `list` and `bench`, and what all commands share.

use kernsmith::catalog;
use serde_json::json;

use crate::support::{Expect, Sandbox, assert_mentions};

#[test]
fn the_demo_checks_its_kernel_and_works_without_nvrtc() {
    let sandbox = Sandbox::new();
    let report = sandbox.kernsmith("demo --setup").json();
    assert!(report["max_relative_error"].as_f64().unwrap() < 1e-3);
    assert!(report["stats"]["global_loads"]["16"].as_u64().unwrap() > 0);

    let printed = sandbox.kernsmith("demo").env("KERNSMITH_NVRTC", "absent").succeeds();
    assert_mentions(&printed.stdout, &["fn swiglu", "disk cache", "kernsmith setup"]);
}

#[test]
fn the_doctor_fails_only_if_no_kernel_can_run() {
    let sandbox = Sandbox::new();
    let report = sandbox.kernsmith("doctor").json();
    assert_eq!((&report["ok"], &report["device"]["name"]), (&json!(true), &json!("host")));
    assert_mentions(report["nvrtc"]["version"].as_str().unwrap(), &["NVRTC 1"]);

    let printed = sandbox.kernsmith("doctor").env("KERNSMITH_NVRTC", "absent").succeeds();
    assert_mentions(&printed.stdout, &["absent", "kernsmith setup"]);

    let printed = sandbox.kernsmith("doctor --json").env("CXX", "absent-c++").exits(1);
    assert_eq!(printed.json()["ok"], false);
    assert_mentions(&printed.stderr, &["absent-c++", "install g++"]);
}

#[test]
fn the_list_has_every_op_with_its_dtypes() {
    let sandbox = Sandbox::new();
    let ops = sandbox.kernsmith("list").json();
    let ops = ops.as_array().unwrap();
    assert_eq!(ops.len(), catalog::all().len());
    assert_eq!(ops.iter().find(|op| op["name"] == "logical_xor").unwrap()["dtypes"], json!(["bool"]));
    assert_eq!(sandbox.kernsmith("list").succeeds().stdout.lines().count(), ops.len());
}

#[test]
fn bench_counts_the_bytes_of_each_family() {
    let sandbox = Sandbox::new();
    for (family, case, bytes) in [("elementwise", "add", 3 * 64 * 4), ("reduce", "sum of all", 65 * 4)] {
        let report = sandbox.kernsmith(&format!("bench {family} --size 8 --dtype f32")).json();
        let results = report["results"].as_array().unwrap();
        assert_eq!(results.iter().find(|result| result["case"] == case).unwrap()["bytes"], bytes);
    }
}

#[test]
fn bench_leaves_out_the_cases_that_a_dtype_lacks() {
    let printed = Sandbox::new().kernsmith("bench reduce --size 8 --dtype c32").succeeds().stdout;
    assert!(printed.contains("sum of all") && !printed.contains("max"), "{printed}");
}

#[test]
fn bench_times_a_square_product_and_one_of_few_rows() {
    let report = Sandbox::new().kernsmith("bench gemm --size 32 --format bf16:mxfp4").json();
    let [square, few] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&square["shape"], &few["shape"]), (&json!([32, 32, 32]), &json!([16, 32, 32])));
    assert_eq!(few["formats"], json!(["bf16", "mxfp4"]));
    let operations = few["tflop_per_second"].as_f64().unwrap() * few["seconds"].as_f64().unwrap() * 1e12;
    assert_eq!(operations.round(), 2.0 * 16.0 * 32.0 * 32.0);
}

#[test]
fn bad_usage_exits_2() {
    let sandbox = Sandbox::new();
    for line in [
        "",
        "frob",
        "run a a=a.npy",
        "run a a.npy -o y.npy",
        "inspect a --dtype f17",
        "inspect a --arch hopper",
        "inspect a --shape 3,,4",
        "bundle --arch sm_90 -o k.bundle",
        "bench gemv",
        "bench gemm --format fp8:fp9",
        "bench gemm --format e2m1",
        "quantize a.npy -o q",
        "quantize a.npy -o q --format fp9",
        "quantize a.npy -o q --format bf16",
        "dequantize q -o y.npy --dtype bf16",
        "gemm q -o y.npy",
        "gemm q q -o y.npy --activation tanh",
    ] {
        let printed = sandbox.kernsmith(line).exits(2);
        assert!(printed.stdout.is_empty() && !printed.stderr.is_empty(), "{line}");
    }
}

#[test]
fn closed_pipes_are_no_reason_to_panic() {
    let closed = || std::io::pipe().unwrap().1;
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.kernsmith("list").stdout(closed()).succeeds().stderr, "");
    sandbox.kernsmith("--verbose run a a=a.npy -o y.npy").stdout(closed()).stderr(closed()).succeeds();
    sandbox.kernsmith("inspect frob(a)").stderr(closed()).exits(1);
}

#[test]
fn what_is_missing_is_named_with_its_remedy() {
    let sandbox = Sandbox::new();
    let run = || sandbox.kernsmith("run a a=a.npy -o y.npy");
    run().env("KERNSMITH_DEVICE", "cuda:99").fails_saying(&["Tried", "KERNSMITH_DEVICE"]);
    run().env("KERNSMITH_DEVICE", "tpu").fails_saying(&["`tpu`", "`cuda:N`"]);
    run().env_remove("CXX").env("PATH", sandbox.path("")).fails_saying(&["g++", "clang++", "CXX"]);

    let inspect = || sandbox.kernsmith("inspect a --emit ptx");
    for not_nvrtc in ["absent", "a.npy", "."] {
        inspect().env("KERNSMITH_NVRTC", not_nvrtc).fails_saying(&[not_nvrtc, "kernsmith setup"]);
    }
    inspect().args(["--arch", "sm_999"]).fails_saying(&["sm_999", "sm_90", "KERNSMITH_NVRTC"]);
}
