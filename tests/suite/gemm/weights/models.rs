//! Models' files, as their makers write them.
//!
//! The fixtures are random layers that these packed and decoded: gguf 0.19.0, AutoGPTQ 0.7.1, AutoAWQ 0.2.7,
//! compressed-tensors 0.21.0 and nvidia-modelopt 0.49.0. The K-quants are random bytes, as gguf only decodes them,
//! and gptq_v2 is AutoGPTQ's layer with one added to each stored zero point. `expected.NAME` is what the maker
//! decodes, times the vector of `cos(k)`.

use std::fs;
use std::path::PathBuf;

use kernsmith::gemm::{Axis, Checkpoint, dequantize, matmul, split};
use kernsmith::{DType, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::sample::{assert_near, product};
use crate::gemm::oracle::{error, floats, kernels, numbers};
use crate::support::{assert_says, cpp_device};

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/suite/fixtures/models", name].iter().collect()
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap()
}

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

#[track_caller]
fn assert_decodes(model: &Checkpoint, name: &str, format: &str) {
    let weight = model.linear(cpp_device(), [name]).unwrap().weight;
    assert_eq!(weight.format.to_string(), format, "{name}");
    let values = numbers(&dequantize(&weight).run(DType::F32).unwrap());
    let columns = *weight.shape().last().unwrap();
    let probe: Vec<f64> = (0..columns).map(|k| (k as f64).cos()).collect();
    let expected = model.tensor(cpp_device(), &format!("expected.{name}")).unwrap().elements().unwrap();
    assert!(error(&product(&probe, &values, columns), &expected) < 1e-6, "{name}");
}

#[test]
fn ggufs_types_decode_as_gguf_decodes_them() -> Result<()> {
    let model = Checkpoint::open(path("blocks.gguf"))?;
    for name in "q4_0 q4_1 q5_0 q5_1 q8_0 q4_k q5_k q6_k mxfp4 bf16 f16".split(' ') {
        assert_decodes(&model, name, name);
    }
    assert_eq!(model.shape("q5_k.weight"), Some(&[2, 3, 512][..]));
    assert_says(model.linear(cpp_device(), ["q3_k"]), "Q3_K");
    assert_says(model.tensor(cpp_device(), "q4_k.weight"), "`linear`");
    Ok(())
}

#[test]
fn integers_and_fp8_decode_as_their_makers_decode_them() -> Result<()> {
    for (maker, name, format) in [
        ("gptq", "plain", "int4-g32-zp"),
        ("gptq", "act_order", "int4-g32-zp-reordered"),
        ("gptq", "eight", "int8-g32-zp"),
        ("gptq_v2", "plain", "int4-g32-zp"),
        ("awq", "plain", "int4-g32-zp"),
        ("compressed_tensors", "w4a16", "int4-g128-bf16"),
        ("compressed_tensors", "w4a16_asym", "int4-g128-bf16-zp"),
        ("compressed_tensors", "w8a16", "int8-g128-bf16"),
        ("compressed_tensors", "w8a8", "int8-row-bf16"),
        ("compressed_tensors", "w8_asym", "int8-g64-bf16-zp"),
        ("compressed_tensors", "fp8", "fp8"),
        ("compressed_tensors", "fp8_row", "fp8-row"),
        ("compressed_tensors", "mxfp8", "mxfp8"),
        ("modelopt", "blocks", "fp8-block128"),
        ("modelopt", "fp8", "fp8"),
        ("modelopt", "fp8_row", "fp8-row"),
        ("modelopt", "mxfp8", "mxfp8"),
        ("modelopt", "bf16", "bf16"),
    ] {
        assert_decodes(&Checkpoint::open(path(maker))?, name, format);
    }
    assert_says(Checkpoint::open(path("compressed_tensors"))?.linear(cpp_device(), ["w3a16"]), "3 bits");
    Ok(())
}

#[test]
fn act_order_survives_merging_cutting_and_multiplying() -> Result<()> {
    let model = Checkpoint::open(path("gptq"))?;
    let alone = numbers(&dequantize(&model.linear(cpp_device(), ["act_order"])?.weight).run(DType::F32)?);
    let weight = model.linear(cpp_device(), ["act_order"; 2])?.weight.slice_rows(32..64)?;
    let values: Vec<f64> = (0..3 * 128).map(|at| f64::from(at % 11) / 8.0 - 0.5).collect();
    let x = floats(cpp_device(), DType::F16, &values, [3, 128]);
    for kernel in kernels(cpp_device()) {
        let y = kernel(matmul(&x, &weight)).run(DType::F32)?;
        assert_near(&numbers(&y), &product(&values, &alone, 128), 0.003, "act-order");
    }
    assert_says(split(&weight, Axis::Columns, 2), "only its rows");
    assert_says(model.linear(cpp_device(), ["act_order", "plain"]), "to join");
    Ok(())
}

#[test]
fn shards_are_found_by_their_index() -> Result<()> {
    let index = |map: Value| json!({ "weight_map": map }).to_string().into_bytes();
    let with_index = |index: &[u8]| {
        let config = "\u{feff}{\"quantization_config\": {\"quant_method\": \"AWQ\"}}\r\n";
        folder(&[
            ("a.safetensors", &fixture("awq/model.safetensors")),
            ("b.safetensors", &fixture("modelopt/model.safetensors")),
            ("stale.safetensors", b"not in the index"),
            ("model.safetensors.index.json", index),
            ("config.json", config.as_bytes()),
        ])
    };
    let whole =
        with_index(&index(json!({ "plain.qweight": "a.safetensors", "fp8.weight": "b.safetensors" })));
    let model = Checkpoint::open(&whole)?;
    assert_decodes(&model, "plain", "int4-g32-zp");
    assert_decodes(&model, "fp8", "fp8");
    assert_eq!(model.files().len(), 4);

    for (index, cause) in [
        (index(json!({ "fp8.weight": "a.safetensors" })), "where the index has it"),
        (index(json!({ "fp8.weight": "c.safetensors" })), "c.safetensors"),
        (index(json!({ "fp8.weight": "../b.safetensors" })), "not a file of its own folder"),
        (b"{\"weight_map\": {".to_vec(), "JSON is damaged"),
    ] {
        assert_says(Checkpoint::open(with_index(&index)), cause);
    }
    assert_says(Checkpoint::open(folder(&[("pytorch_model.bin", b"")])), ".bin");
    Ok(())
}

#[test]
fn a_tensor_that_the_config_calls_for_must_be_there() -> Result<()> {
    let file = fixture("compressed_tensors/model.safetensors");
    for (weights, cause) in [
        (json!({ "group_size": 128, "symmetric": false }), "`w4a16.weight_zero_point` is missing"),
        (json!({ "group_size": 128, "actorder": "group" }), "`w4a16.weight_g_idx` is missing"),
    ] {
        let mut model = Checkpoint::new();
        model.add_safetensors(&file)?;
        let groups = json!({ "first": { "weights": weights } });
        model.add_config(
            json!({ "quant_method": "compressed-tensors", "config_groups": groups }).to_string(),
        )?;
        assert_says(model.linear(cpp_device(), ["w4a16"]), cause);
    }
    Ok(())
}

#[test]
fn a_group_size_is_never_guessed() -> Result<()> {
    let load = |sizes: &[usize]| {
        let mut model = Checkpoint::new();
        model.add_tensor("p.weight", DType::I8, [1, 192], &[0; 192])?;
        model.add_tensor("p.weight_scale", DType::F16, [1, 2], &[0; 4])?;
        let groups: Value = sizes
            .iter()
            .map(|size| (size.to_string(), json!({ "weights": { "group_size": size } })))
            .collect();
        model.add_config(
            json!({ "quant_method": "compressed-tensors", "config_groups": groups }).to_string(),
        )?;
        Ok(model.linear(cpp_device(), ["p"])?.weight.format.to_string())
    };
    assert_eq!([load(&[128])?, load(&[96, 32])?], ["int8", "int8-g96"]);
    assert_says(load(&[]), "one size that fits");
    assert_says(load(&[96, 128]), "one size that fits");
    Ok(())
}

#[test]
fn one_shard_opens_its_whole_model() -> Result<()> {
    let [first, second] = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"];
    let index = json!({ "weight_map": { "plain.qweight": first, "fp8.weight": second } }).to_string();
    let folder = folder(&[
        (first, &fixture("awq/model.safetensors")),
        (second, &fixture("modelopt/model.safetensors")),
        ("model.safetensors.index.json", index.as_bytes()),
        ("config.json", b"{\"time_step_limit\": [-Infinity, Infinity, NaN]}"),
    ]);
    assert_decodes(&Checkpoint::open(folder.path().join(first))?, "fp8", "fp8");
    Ok(())
}

#[test]
fn a_file_that_changes_after_it_is_opened_is_refused() -> Result<()> {
    let file = fixture("blocks.gguf");
    for length in [0, file.len()] {
        let folder = folder(&[("model.gguf", &file)]);
        let path = folder.path().join("model.gguf");
        // The clock of a file system may not tick between two writes.
        fs::File::options().write(true).open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let model = Checkpoint::open(&path)?;
        fs::write(&path, vec![0; length]).unwrap();
        assert_says(model.linear(cpp_device(), ["q4_0"]), "has changed");
    }
    Ok(())
}

#[test]
fn other_forms_are_refused_by_their_names() -> Result<()> {
    let file = fixture("awq/model.safetensors");
    for (config, name) in [
        (json!({}), "config"),
        (json!({ "quant_method": "bitsandbytes" }), "bitsandbytes"),
        (json!({ "quant_method": "awq", "version": "gemv" }), "gemv"),
        (json!({ "quant_method": "gptq", "checkpoint_format": "marlin" }), "marlin"),
        (json!({ "quant_method": "gptq" }), "it must have"),
        (json!({ "quant_method": "compressed-tensors", "format": "marlin-24" }), "marlin-24"),
    ] {
        let mut model = Checkpoint::new();
        model.add_safetensors(&file)?;
        model.add_config(config.to_string())?;
        assert_says(model.linear(cpp_device(), ["plain"]), name);
    }
    Ok(())
}

#[test]
fn a_damaged_gguf_file_is_refused_and_never_panics() {
    const HEADER_BYTES: usize = 1400;
    let file = fixture("blocks.gguf");
    for length in (4..HEADER_BYTES).step_by(7).chain([file.len() / 2]) {
        assert_says(Checkpoint::new().add_gguf(&file[..length]), "truncated");
    }
    let host = kernsmith::Device::host();
    let mut refused = 0;
    for (at, byte) in (0..HEADER_BYTES).flat_map(|at| [(at, 0), (at, 0x40), (at, 0xff)]) {
        let mut damaged = file.clone();
        damaged[at] = byte;
        let mut model = Checkpoint::new();
        let loaded = model.add_gguf(&damaged).and_then(|()| model.linear(&host, ["q5_k"]));
        refused += usize::from(loaded.is_err());
    }
    assert!(refused > HEADER_BYTES / 2, "{refused}");
}
