//! What a model's config says of its quantisation that its tensors do not.

use serde_json::Value;

use crate::gemm::Grouping;
use crate::{Error, Result};

/// The methods whose tensors tell all that there is to know.
const SELF_DESCRIBING: [&str; 5] = ["fp8", "fbgemm_fp8", "mxfp4", "mxfp8", "modelopt"];
const COMPRESSED_TENSORS_FORMATS: [&str; 9] = [
    "dense",
    "int-quantized",
    "float-quantized",
    "naive-quantized",
    "pack-quantized",
    "mixed-precision",
    "nvfp4-pack-quantized",
    "mxfp4-pack-quantized",
    "mxfp8-quantized",
];
/// A transform of compressed-tensors that is at any other place must be run with the model.
const FUSED_TRANSFORMS: [&str; 2] = ["weight_input", "weight_output"];

/// Whose tensors `qweight` and `qzeros` are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packer {
    /// Its first format stores each zero point less one.
    Gptq {
        zero_offset: u8,
        is_symmetric: bool,
    },
    Awq,
}

/// How some of a model's layers are grouped.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scheme {
    pub group_size: usize,
    pub needs_zero_points: bool,
    pub needs_order: bool,
}

impl Scheme {
    fn parse(section: &Value) -> Option<Scheme> {
        let group_size = match field(section, &["group_size", "q_group_size"]).as_i64() {
            Some(size @ 1..) => usize::try_from(size).ok()?,
            _ if section["strategy"] == "channel" => Grouping::WHOLE_ROW,
            _ => return None,
        };
        let order = field(section, &["desc_act", "actorder"]);
        let is_reordered = *order == true || *order == "group" || *order == "dynamic";
        Some(Scheme {
            group_size,
            needs_zero_points: section["symmetric"] == false,
            needs_order: is_reordered && section["static_groups"] != true,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Config {
    pub packer: Option<Packer>,
    /// Each that it has for groups. Only they tell where a row's last group is shorter.
    pub schemes: Vec<Scheme>,
    /// What it is, if its projections cannot be read.
    pub unsupported: Option<String>,
}

pub(super) fn parse_json(text: &[u8]) -> Result<Value> {
    // Editors on Windows put a byte order mark first.
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    serde_json::from_slice(text)
        .map_err(|cause| Error::format("checkpoint", format!("its JSON is damaged: {cause}")))
}

/// The first of some keys that a section has.
fn field<'v>(section: &'v Value, keys: &[&str]) -> &'v Value {
    keys.iter().map(|key| &section[key]).find(|value| !value.is_null()).unwrap_or(&Value::Null)
}

fn word(section: &Value, keys: &[&str]) -> Option<String> {
    field(section, keys).as_str().map(str::to_lowercase)
}

fn members(object: &Value) -> impl Iterator<Item = &Value> {
    object.as_object().into_iter().flat_map(|members| members.values())
}

impl Config {
    /// It takes a whole config or its quantisation section, and gives nothing for a model that has none.
    pub fn parse(text: &[u8]) -> Result<Option<Config>> {
        // Python writes these words, which JSON lacks, and nothing that is read here has them.
        let mut text = String::from_utf8_lossy(text).into_owned();
        for word in ["-Infinity", "Infinity", "NaN"] {
            text = text.replace(word, "null");
        }
        let whole = parse_json(text.as_bytes())?;
        let nested = [&whole, &whole["text_config"]]
            .map(|part| field(part, &["quantization_config", "compression_config"]));
        let section = nested.into_iter().find(|section| section.is_object()).unwrap_or(&whole);
        let has = |key: &str| !section[key].is_null();
        let method = match word(section, &["quant_method"]) {
            Some(method) => method,
            None if has("desc_act") => "gptq".to_owned(),
            None if has("w_bit") => "awq".to_owned(),
            None if has("quant_algo") => "modelopt".to_owned(),
            None if std::ptr::eq(section, &whole) => return Ok(None),
            None => "a method with no `quant_method`".to_owned(),
        };

        let weights = members(&section["config_groups"]).map(|group| &group["weights"]);
        let schemes = weights.chain([section]).filter_map(Scheme::parse).collect();
        let packer = match &method[..] {
            "gptq" => gptq(section).map(Some),
            "awq" => awq(section).map(Some),
            "compressed-tensors" => check_compressed_tensors(section).map(|()| None),
            known if SELF_DESCRIBING.contains(&known) => {
                check_block_size(&section["weight_block_size"]).map(|()| None)
            }
            _ => Err(method),
        };
        Ok(Some(Config {
            schemes,
            unsupported: packer.as_ref().err().cloned(),
            packer: packer.unwrap_or_default(),
        }))
    }
}

// The error of each of these is what is not supported.

fn gptq(section: &Value) -> Result<Packer, String> {
    let is_symmetric = section["sym"] != false;
    match word(section, &["checkpoint_format", "format"]).as_deref() {
        _ if section["is_marlin_format"] == true => Err("GPTQ in the marlin format".to_owned()),
        None | Some("gptq") => Ok(Packer::Gptq { zero_offset: 1, is_symmetric }),
        Some("gptq_v2") => Ok(Packer::Gptq { zero_offset: 0, is_symmetric }),
        Some(format) => Err(format!("GPTQ in the {format} format")),
    }
}

fn awq(section: &Value) -> Result<Packer, String> {
    match word(section, &["version", "checkpoint_format", "format"]).as_deref() {
        None | Some("gemm") => Ok(Packer::Awq),
        Some(version) => Err(format!("AWQ in the {version} layout")),
    }
}

fn check_compressed_tensors(section: &Value) -> Result<(), String> {
    let groups = || members(&section["config_groups"]);
    let mut formats =
        groups().chain([section, &section["sparsity_config"]]).filter_map(|part| word(part, &["format"]));
    if let Some(format) = formats.find(|format| !COMPRESSED_TENSORS_FORMATS.contains(&&format[..])) {
        return Err(format!("compressed-tensors in the {format} format"));
    }
    let transforms = members(&section["transform_config"]["config_groups"])
        .filter_map(|scheme| scheme["apply"].as_array());
    if transforms.flatten().any(|applied| !FUSED_TRANSFORMS.iter().any(|fused| applied["location"] == *fused))
    {
        return Err("compressed-tensors with a `transform_config` that rotates activations".to_owned());
    }
    groups().try_for_each(|group| check_block_size(&group["weights"]["block_structure"]))
}

fn check_block_size(size: &Value) -> Result<(), String> {
    let is_known =
        size.is_null() || [[128, 128], [1, 32]].iter().any(|known| *size == Value::from(&known[..]));
    if is_known { Ok(()) } else { Err(format!("blocks of {size}")) }
}
