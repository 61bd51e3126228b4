use crate::support::{Expect, Sandbox, assert_mentions};

#[test]
fn each_form_of_a_kernel_is_shown() {
    let sandbox = Sandbox::new();
    let inspect =
        |emit: &str| sandbox.kernsmith(&format!("inspect a*b --dtype f16 --arch sm_80 --emit {emit}"));
    let source = inspect("source").env("KERNSMITH_NVRTC", "absent").succeeds().stdout;
    assert_mentions(&source, &["KS_ENTRY", "f16"]);
    assert_mentions(&inspect("ptx").succeeds().stdout, &[".target sm_80", ".entry"]);
    assert_mentions(&inspect("ptx --lines").succeeds().stdout, &["// generated.cu:"]);
    assert_mentions(&inspect("stats").succeeds().stdout, &["registers", "of 16 bytes"]);
    assert_eq!(inspect("stats").json()["stats"]["spill_bytes"], 0);
}

#[test]
fn sass_is_what_nvdisasm_makes_of_the_cubin() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/nvdisasm", r#"[ "$1" = --version ] || head -c 4 "$2" | tail -c 3"#);
    let printed = sandbox.kernsmith("inspect add --emit sass").env("CUDA_HOME", sandbox.path("")).succeeds();
    assert_eq!(printed.stdout, "ELF\n");
}

#[test]
fn dtypes_and_shapes_choose_the_kernel() {
    let sandbox = Sandbox::new();
    for (arguments, part) in [
        ("a+b", ":add:f32,f32>f32:"),
        ("a+b --dtype i8,float16", ":i8,f16>f16:"),
        ("select --dtype bf16", ":select:bool,bf16,bf16>bf16:"),
        ("cast --dtype f32,e4m3", ":cast:f32>e4m3:"),
        ("add --shape 64,512 --shape 512", ".r2.i32."),
        ("add --shape 65536x65536", ".r1.i64."),
        ("add --shape 64,512 --fix", "#"),
    ] {
        let report = sandbox.kernsmith(&format!("inspect {arguments}")).json();
        assert_mentions(report["sku"].as_str().unwrap(), &[part]);
    }
    sandbox.kernsmith("inspect a+b --dtype f16,f16,f16").fails_saying(&["one for each of a, b"]);
    sandbox.kernsmith("inspect cast --dtype f16").fails_saying(&["--dtype f32,f16"]);
    sandbox.kernsmith("inspect add --arch host --emit ptx").fails_saying(&["--arch sm_90"]);
    sandbox.kernsmith("inspect left_shift --dtype f32").fails_saying(&["does not take f32"]);
}

#[test]
fn a_sku_is_found_in_the_catalog_a_record_a_bundle_or_the_cache() {
    let sandbox = Sandbox::new();
    let planned = sandbox.kernsmith("inspect silu(a)*b --dtype bf16 --arch sm_86").json();
    assert_eq!(sandbox.kernsmith("inspect").arg(planned["sku"].as_str().unwrap()).json(), planned);

    // Its name is cut short, so the catalog cannot rebuild it.
    let long = ["a"; 50].join("+");
    let ran = sandbox.kernsmith(&format!("run {long} a=a.npy -o y.npy --record r.json")).json();
    let inspect = |more: &str| sandbox.kernsmith(&format!("inspect {} {more}", ran["sku"].as_str().unwrap()));
    let cached = inspect("").json();
    assert_eq!(cached["target"], "sm_90");
    sandbox.kernsmith("bundle r.json --arch sm_90 -o k.bundle").succeeds();
    sandbox.kernsmith("cache clear").succeeds();
    assert_eq!(inspect("--from r.json").json(), cached);
    assert_eq!(inspect("--from k.bundle").json(), cached);
    inspect("").fails_saying(&["--from"]);
    sandbox
        .kernsmith("inspect reduce:absent:host --from r.json")
        .fails_saying(&["r.json has no", "elementwise:a+a"]);
}

#[test]
fn a_row_op_has_one_kernel_and_an_expression_may_have_several() {
    let sandbox = Sandbox::new();
    let report = sandbox.kernsmith("inspect cross_entropy --dtype bf16").json();
    assert!(
        report["sku"].as_str().unwrap().starts_with("rows:cross_entropy:bf16,i64>f32:block."),
        "{report}"
    );
    let report = sandbox.kernsmith("inspect max(sum(x,axis=0))").json();
    assert_eq!(report["kernels"].as_array().unwrap().len(), 2);
}

#[test]
fn wgsl_needs_no_adapter_and_no_compiler() {
    let sandbox = Sandbox::new();
    let mut inspect = sandbox.kernsmith("inspect softmax(a*b) --dtype bf16 --emit wgsl");
    let printed = inspect.env("KERNSMITH_NVRTC", "absent").env("CXX", "absent").succeeds();
    assert_mentions(&printed.stdout, &["@compute", "fn decode_bf16("]);
}
