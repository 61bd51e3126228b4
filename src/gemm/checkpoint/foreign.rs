//! Refuses a projection that would load, but whose tensors mean something else than its convention says.

use std::ops::Bound;

use super::Checkpoint;
use super::convention::Convention;
use crate::{Error, Result};

/// The key of a safetensors header under which ComfyUI lists its quantised layers.
pub(super) const COMFY_METADATA: &str = "_quantization_metadata";
const COMFY_LAYOUT: &str = "ComfyUI's layout, with tiled scales and the high nibble first, is not supported";

/// Tensors that change no weight: what calibrates the input, those of attention's cache, and the weight's shape.
const UNUSED: [&str; 10] = [
    "input_scale",
    "input_scale_ub",
    "input_zero_point",
    "activation_scale",
    "q_scale",
    "k_scale",
    "v_scale",
    "k_bias",
    "v_bias",
    "weight_shape",
];

/// Every tensor under the projection's name must be one of its convention's, or be known not to matter.
pub(super) fn check(checkpoint: &Checkpoint, name: &str, convention: &Convention) -> Result<()> {
    let values = format!("{name}{}", convention.values);
    if checkpoint.tensors.get(&values).is_some_and(|tensor| tensor.is_comfy) {
        return Err(Error::checkpoint(
            &values,
            format!("is in a file with `{COMFY_METADATA}`; {COMFY_LAYOUT}"),
        ));
    }
    // Beside a module P, `P_gate` would be another module. Tensors of all the experts have no module of their own.
    let separators = if convention.values.starts_with('.') { &['.'][..] } else { &['.', '_'] };
    for separator in separators {
        let prefix = format!("{name}{separator}");
        let later = checkpoint.tensors.range::<str, _>((Bound::Included(&prefix[..]), Bound::Unbounded));
        for tensor in later.map(|(tensor, _)| tensor).take_while(|tensor| tensor.starts_with(&prefix)) {
            let own_name = &tensor[prefix.len()..];
            if !convention.has_tensor(&tensor[name.len()..]) && !UNUSED.contains(&own_name) {
                return Err(Error::checkpoint(tensor, reason(own_name)));
            }
        }
    }
    Ok(())
}

fn reason(own_name: &str) -> String {
    match own_name {
        "comfy_quant" => format!("marks a layer of ComfyUI; {COMFY_LAYOUT}"),
        "pre_quant_scale" => {
            "must multiply the projection's input, as AWQ has it, which is not supported".to_owned()
        }
        _ if own_name.ends_with("_input.weight") || own_name.ends_with("_output.weight") => {
            "rotates the projection's input or output, which is not supported".to_owned()
        }
        _ => "belongs to the projection and is not understood, so its outputs could be wrong without it"
            .to_owned(),
    }
}
