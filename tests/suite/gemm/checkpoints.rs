//! Weights from checkpoints, and the example that runs a layer from one.

use std::collections::BTreeMap;

use fastrand::Rng;
use kernsmith::cudarc::driver::result::memcpy_htod_async;
use kernsmith::gemm::{Checkpoint, Format, Linear, dequantize};
use kernsmith::{Bundle, DType, Device, Error, Result, bf16};
use rayon::prelude::*;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use self::example::batch::{Batch, TOLERANCE, relative_error};
use self::example::layer::Layer;
use self::example::pass::{Pass, kernels};
use self::example::sample::{FORMS, Maker, NAME, Sample};
use super::oracle::{error, numbers};
use crate::support::{capture, compiler, cpp_config, cpp_device};

#[path = "../../../examples/mlp"]
mod example {
    pub mod batch;
    pub mod layer;
    pub mod pass;
    pub mod sample;
}

/// Random layers that each maker's own code quantised or decoded: transformers 5.27.1, nvidia-modelopt 0.49.0,
/// compressed-tensors 0.21.0 and gpt-oss 0.0.9. `expected` is what it decodes, times the vector of `cos(k)`.
const MAKERS: &[u8] = include_bytes!("../fixtures/makers.safetensors");

fn opened(file: &[u8]) -> Checkpoint<'_> {
    let mut checkpoint = Checkpoint::new();
    checkpoint.add_safetensors(file).unwrap();
    checkpoint
}

fn weights(linear: &Linear) -> Vec<f64> {
    numbers(&dequantize(&linear.weight).run(DType::F32).unwrap())
}

#[test]
fn each_form_decodes_as_its_maker_decodes_it() {
    let checkpoint = opened(MAKERS);
    for (maker, projection, format, shape) in [
        ("block_fp8", "", Format::FP8_BLOCK128, &[160, 256][..]),
        ("modelopt", "", Format::NVFP4, &[160, 256]),
        ("compressed", "", Format::NVFP4, &[160, 256]),
        ("gpt_oss", ".gate_up_proj", Format::MXFP4, &[2, 128, 96]),
    ] {
        let linear = checkpoint.linear(cpp_device(), [format!("{maker}{projection}")]).unwrap();
        let probe = |row: &[f64]| row.iter().enumerate().map(|(k, w)| w * (k as f64).cos()).sum();
        let probed: Vec<f64> = weights(&linear).chunks(shape[shape.len() - 1]).map(probe).collect();
        let expected = checkpoint.tensor(cpp_device(), &format!("expected.{maker}")).unwrap();
        assert_eq!((linear.weight.format, &linear.weight.shape()[..]), (format, shape));
        assert!(error(&probed, &expected.elements().unwrap()) < 1e-6, "{maker}");
        assert_eq!(
            (linear.input_scale.is_some(), linear.bias.is_some()),
            (format == Format::NVFP4, maker == "gpt_oss")
        );
    }
    let stored = |name| numbers(&checkpoint.tensor(cpp_device(), name).unwrap())[0] as f32;
    let input_scale = |name| checkpoint.linear(cpp_device(), [name]).unwrap().input_scale.unwrap();
    assert_eq!(input_scale("modelopt"), stored("modelopt.input_scale"));
    assert_eq!(input_scale("compressed"), 1.0 / stored("compressed.input_global_scale"));
}

#[test]
fn merging_and_stacking_lose_nothing() {
    let checkpoint = opened(MAKERS);
    let alone = |name: &str| weights(&checkpoint.linear(cpp_device(), [name]).unwrap());
    // The first pair meets within a block of scales, and the second differs in its tensor scales.
    for (names, format) in
        [(["block_fp8"; 2], Format::FP8_VEC128), (["modelopt", "compressed"], Format::NVFP4)]
    {
        let stacked = checkpoint.experts(cpp_device(), [names, [names[1], names[0]]]).unwrap();
        assert_eq!((stacked.weight.format, stacked.weight.shape()), (format, vec![2, 320, 256]));
        assert!(weights(&stacked) == [0, 1, 1, 0].map(|part| alone(names[part])).concat(), "{names:?}");
    }
    let fused = ["gpt_oss.gate_up_proj"; 2];
    let each = 128 * 96;
    let merged = checkpoint.linear(cpp_device(), fused).unwrap();
    let single = alone(fused[0]);
    assert!(weights(&merged) == [0, 0, 1, 1].map(|expert| &single[expert * each..][..each]).concat());
    assert_eq!(merged.bias.unwrap().shape(), [2, 256]);
}

type Tensors = BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>;

/// Loads projections from the makers' tensors after a change to those.
fn load_changed(projections: &[&str], change: impl FnOnce(&mut Tensors)) -> Result<Linear> {
    let owned = |(name, view): (String, TensorView)| {
        (name, (view.dtype(), view.shape().to_vec(), view.data().to_vec()))
    };
    let mut tensors: Tensors =
        SafeTensors::deserialize(MAKERS).unwrap().tensors().into_iter().map(owned).collect();
    change(&mut tensors);
    let views = tensors
        .iter()
        .map(|(name, (dtype, shape, bytes))| (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap()));
    opened(&safetensors::serialize(views, None).unwrap()).linear(cpp_device(), projections)
}

#[track_caller]
fn assert_names(result: Result<Linear>, name: &str, phrase: &str) {
    match result {
        Err(Error::Checkpoint { tensor, reason, .. }) if tensor == name && reason.contains(phrase) => {}
        other => panic!("{name} {phrase}: {other:?}"),
    }
}

#[test]
fn a_missing_or_misshapen_tensor_is_named() {
    for (projection, suffixes) in [
        ("block_fp8", &[".weight", ".weight_scale_inv"][..]),
        ("modelopt", &[".weight", ".weight_scale", ".weight_scale_2"]),
        ("compressed", &[".weight_packed", ".weight_scale", ".weight_global_scale"]),
        ("gpt_oss.gate_up_proj", &["_blocks", "_scales", "_bias"]),
    ] {
        for name in suffixes.iter().map(|suffix| format!("{projection}{suffix}")) {
            let changed = |change: fn(&mut (Dtype, Vec<usize>, Vec<u8>))| {
                load_changed(&[projection], |tensors| change(tensors.get_mut(&name).unwrap()))
            };
            assert_names(
                load_changed(&[projection], |tensors| _ = tensors.remove(&name)),
                &name,
                "is missing",
            );
            let doubled = changed(|(_, shape, bytes)| {
                (*shape, *bytes) = ([&[2, 1], &shape[..]].concat(), bytes.repeat(2))
            });
            assert_names(doubled, &name, "it must have");
            let integers = changed(|(dtype, shape, bytes)| {
                (*dtype, *bytes) = (Dtype::I16, vec![0; 2 * shape.iter().product::<usize>()])
            });
            assert_names(integers, &name, "is i16");
        }
    }
}

#[test]
fn what_would_load_wrongly_is_refused() {
    let set = |name: &'static str, dtype, shape: &[usize], bytes: Vec<u8>| {
        let shape = shape.to_vec();
        move |tensors: &mut Tensors| _ = tensors.insert(name.to_owned(), (dtype, shape, bytes))
    };
    for value in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        let name = "compressed.weight_global_scale";
        let result = load_changed(&["compressed"], set(name, Dtype::F32, &[1], value.to_le_bytes().into()));
        assert_names(result, name, "no scale");
    }
    let name = "block_fp8.weight_scale_inv";
    assert_names(
        load_changed(&["block_fp8"], set(name, Dtype::F32, &[160, 2], vec![0; 1280])),
        name,
        "it must have the shape [2, 2]",
    );
    let name = "modelopt.pre_quant_scale";
    assert_names(load_changed(&["modelopt"], set(name, Dtype::U8, &[1], vec![0])), name, "AWQ");
    assert_names(load_changed(&["nothing"], |_| {}), "nothing.weight", "is missing");
    assert_names(load_changed(&["block_fp8", "modelopt"], |_| {}), "modelopt.weight", "to join `block_fp8`");
    let both = ["modelopt", "compressed"];
    assert_names(
        load_changed(&both, set("modelopt.bias", Dtype::F32, &[160], vec![0; 640])),
        "compressed.bias",
        "is missing",
    );
    assert_names(
        load_changed(&both, |tensors| _ = tensors.remove("modelopt.input_scale")),
        "modelopt.input_scale",
        "is missing",
    );
    assert!(matches!(load_changed(&[], |_| {}), Err(Error::Op(_))));

    let mut checkpoint = opened(MAKERS);
    assert!(checkpoint.add_safetensors(MAKERS).unwrap_err().to_string().contains("twice"));
    assert!(
        checkpoint
            .add_safetensors(&MAKERS[..MAKERS.len() - 1])
            .unwrap_err()
            .to_string()
            .contains("truncated")
    );
    assert!(
        checkpoint.add_tensor("short", DType::F32, [2], &[0; 4]).unwrap_err().to_string().contains("`short`")
    );
}

fn with_float(name: &str, value: f32) -> impl FnOnce(&mut Tensors) {
    move |tensors| _ = tensors.insert(name.to_owned(), (Dtype::F32, vec![1], value.to_le_bytes().into()))
}

#[test]
fn a_projection_with_a_tensor_that_is_not_understood_is_refused() {
    for (projection, suffix, phrase) in [
        ("modelopt", ".comfy_quant", "ComfyUI"),
        ("compressed", ".v_input.weight", "rotates"),
        ("compressed", ".u_output.weight", "rotates"),
        ("compressed", ".weight_zero_point", "not understood"),
        ("block_fp8", ".weight_g_idx", "not understood"),
        ("block_fp8", ".lora_A.weight", "not understood"),
        ("gpt_oss.gate_up_proj", "_zeros", "not understood"),
    ] {
        let name = format!("{projection}{suffix}");
        assert_names(load_changed(&[projection], with_float(&name, 1.0)), &name, phrase);
    }
    let plain = weights(&load_changed(&["modelopt"], |_| {}).unwrap());
    for harmless in ["modelopt.k_scale", "modelopt_gate.weight", "modelopt2.comfy_quant"] {
        assert!(
            weights(&load_changed(&["modelopt"], with_float(harmless, 1.0)).unwrap()) == plain,
            "{harmless}"
        );
    }
}

#[test]
fn comfyuis_metadata_refuses_a_files_projections_and_not_its_tensors() {
    let layers = r#"{"layers": {"modelopt": {"format": "nvfp4"}}}"#;
    let metadata = [("_quantization_metadata".to_owned(), layers.to_owned())];
    let tensors = SafeTensors::deserialize(MAKERS).unwrap().tensors();
    let file = safetensors::serialize(tensors, Some(metadata.into())).unwrap();
    assert_names(
        opened(&file).linear(cpp_device(), ["modelopt"]),
        "modelopt.weight",
        "_quantization_metadata",
    );
    assert_eq!(opened(&file).tensor(cpp_device(), "modelopt.weight").unwrap().shape(), [160, 128]);
}

#[test]
fn an_idle_expert_has_no_input_scale_and_merges_with_others() {
    let infinite = || with_float("compressed.input_global_scale", f32::INFINITY);
    let calibrated = |name| load_changed(&[name], |_| {}).unwrap();
    let idle = load_changed(&["compressed"], infinite()).unwrap();
    assert_eq!(idle.input_scale, None);
    assert!(weights(&idle) == weights(&calibrated("compressed")));
    for both in [["compressed", "modelopt"], ["modelopt", "compressed"]] {
        assert_eq!(load_changed(&both, infinite()).unwrap().input_scale, calibrated("modelopt").input_scale);
    }
    assert_eq!(
        load_changed(&["modelopt"], with_float("modelopt.input_scale", 0.0)).unwrap().input_scale,
        None
    );
    for value in [0.0, f32::NEG_INFINITY, f32::NAN] {
        let name = "compressed.input_global_scale";
        assert_names(load_changed(&["compressed"], with_float(name, value)), name, "no scale");
    }
}

#[test]
fn other_names_and_dtypes_of_a_form_give_the_same_weights() {
    let codes = [0x38; 2 * 130];
    let singles = [0.5f32, 4.0].map(f32::to_le_bytes).concat();
    let halves = [0.5, 4.0].map(|x| kernsmith::f16::from_f32(x).to_le_bytes()).concat();
    for (names, dtype, scales) in [
        (["p.weight", "p.weight_scale"], DType::F32, &singles[..]),
        (["p.weight", "p.weight_scale_inv"], DType::F16, &halves),
        (["p", "p_scale_inv"], DType::U8, &[126, 129]),
    ] {
        let mut checkpoint = Checkpoint::new();
        checkpoint.add_tensor(names[0], DType::E4M3, [130, 2], &codes).unwrap();
        checkpoint.add_tensor(names[1], dtype, [2, 1], scales).unwrap();
        assert_eq!(
            weights(&checkpoint.linear(cpp_device(), ["p"]).unwrap()),
            [vec![0.5; 256], vec![4.0; 4]].concat()
        );
    }
    let mut checkpoint = Checkpoint::new();
    for (name, shape, bytes) in [
        ("p.weight_packed", &[1, 16][..], &[0x21; 16][..]),
        ("p.weight_scale", &[1, 1], &[128]),
        ("q_weight.blocks", &[1, 1, 16], &[0x21; 16]),
        ("q_weight.scales", &[1, 1], &[128]),
    ] {
        checkpoint.add_tensor(name, DType::U8, shape, bytes).unwrap();
    }
    checkpoint.add_tensor("q_bias", DType::F32, [1], &[0; 4]).unwrap();
    for name in ["p", "q"] {
        assert_eq!(weights(&checkpoint.linear(cpp_device(), [name]).unwrap()), [1.0, 2.0].repeat(16));
    }
}

#[test]
fn any_tensor_is_uploaded_as_it_is_or_named() {
    let view = |dtype, shape: &[usize], bytes| TensorView::new(dtype, shape.to_vec(), bytes).unwrap();
    let tensors = [
        ("z", view(Dtype::C64, &[2], &[0; 16])),
        ("deep", view(Dtype::U8, &[1; 9], &[0])),
        ("fp4", view(Dtype::F4, &[2], &[0])),
    ];
    let file = safetensors::serialize(tensors, None).unwrap();
    assert_eq!(opened(&file).tensor(cpp_device(), "z").unwrap().dtype(), DType::C32);
    for name in ["deep", "fp4", "absent"] {
        assert!(
            matches!(opened(&file).tensor(cpp_device(), name), Err(Error::Checkpoint { tensor, .. }) if tensor == name)
        );
    }
}

/// So many tokens repeat, which keeps the reference quick.
const DISTINCT_TOKENS: usize = 61;

/// A layer on a device that may not compile, a batch, and every expert's output for that.
fn deployed(
    (maker, experts): (Maker, Option<usize>),
    tokens: usize,
) -> (Device, Layer, Batch, Vec<Vec<f64>>) {
    let sample = Sample::new(maker, experts, [160, 256]);
    let load = |device| Layer::load(&opened(&sample.file), NAME, device).unwrap();
    let trial = load(cpp_device());
    let mut batch = Batch::new(&trial, tokens, &mut Rng::with_seed(1));
    let distinct = batch.x[..DISTINCT_TOKENS * 160].to_vec();
    let length = batch.x.len();
    batch.x = distinct.iter().copied().cycle().take(length).collect();
    let repeated = |outputs: Vec<f64>| outputs.into_iter().cycle().take(length).collect();
    let outputs = sample.outputs(&trial, &distinct).unwrap().into_iter().map(repeated).collect();

    let skus = kernels(&trial, cpp_device().target(), tokens, batch.each).unwrap();
    let bundle = Bundle::build(compiler(), &skus, &[cpp_device().target()], |_| {}).unwrap();
    let device =
        Device::open(&cpp_config().bundle(bundle).forbid_compiling(true)).unwrap().on_new_stream().unwrap();
    let layer = Layer::load(&opened(&sample.file), NAME, &device).unwrap();
    (device, layer, batch, outputs)
}

#[test]
#[ignore = "needs a GPU"]
fn a_layer_runs_from_a_bundle_at_every_m() {
    FORMS.par_iter().for_each(|&form| {
        let (device, layer, batch, outputs) = deployed(form, 4096);
        let expected = batch.expected(&outputs);
        let mut right = vec![];
        for m in 1..=4096 {
            let (x, choices, mut y) = batch.upload(&device, m).unwrap();
            Pass::new(&layer, m, batch.each).unwrap().run(&x, &choices, &mut y).unwrap();
            // Rows whose bits have been seen to be right need no second look.
            let bytes = y.to_bytes().unwrap();
            let known = if bytes.starts_with(&right) { right.len() / 2 } else { 0 };
            let fresh: Vec<bf16> =
                bytes[2 * known..].chunks(2).map(|x| bf16::from_ne_bytes([x[0], x[1]])).collect();
            for (row, expected) in fresh.chunks(160).zip(expected[known..].chunks(160)) {
                assert!(relative_error(row, expected) < 3.0 * TOLERANCE, "{form:?} at {m}");
            }
            right = bytes;
        }
        assert_eq!(device.counters().compiles, 0);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn one_graph_replays_under_changed_routing() {
    let routed = FORMS.into_iter().filter(|(_, experts)| experts.is_some());
    routed.flat_map(|form| [(form, 70), (form, 700)]).for_each(|(form, tokens)| {
        let (bundled, layer, mut batch, outputs) = deployed(form, tokens);
        let (x, choices, mut y) = batch.upload(&bundled, tokens).unwrap();
        let mut pass = Pass::new(&layer, tokens, batch.each).unwrap();
        bundled.warm(&kernels(&layer, bundled.target(), tokens, batch.each).unwrap()).unwrap();
        let graph = capture(bundled.stream().unwrap(), || pass.run(&x, &choices, &mut y).unwrap());

        let mut random = Rng::with_seed(2);
        let stream = bundled.stream().unwrap().cu_stream();
        for experts in [0..5, 3..5, 2..3, 0..5] {
            batch.experts.fill_with(|| random.u32(experts.clone()));
            // SAFETY: the tensor has as many elements, and the download below waits for the copy.
            unsafe { memcpy_htod_async(choices.experts.view().buffer_address(), &batch.experts, stream) }
                .unwrap();
            graph.launch().unwrap();
            assert!(
                relative_error(&y.to_vec().unwrap(), &batch.expected(&outputs)) < TOLERANCE,
                "{form:?} {experts:?}"
            );
        }
    });
}
