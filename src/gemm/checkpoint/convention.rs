//! How each maker names and stores a projection's tensors. docs/models.md has the sources.

use super::Checkpoint;
use crate::gemm::{Format, Scaling};
use crate::{DType, Error, Result};

/// The names are what follows the projection's own.
pub(super) struct Convention {
    pub format: Format,
    pub values: &'static str,
    pub scales: &'static str,
    /// NVFP4's tensor scales: the weight's, and the input's, which weight-only models lack.
    pub tensor_scales: Option<[&'static str; 2]>,
    /// Whether those are stored as their reciprocals.
    pub is_reciprocal: bool,
    pub bias: &'static str,
    /// gpt-oss always has a bias, and gives each block of values an axis.
    pub is_gpt_oss: bool,
}

const fn convention(format: Format, values: &'static str, scales: &'static str) -> Convention {
    Convention {
        format,
        values,
        scales,
        tensor_scales: None,
        is_reciprocal: false,
        bias: ".bias",
        is_gpt_oss: false,
    }
}

const CONVENTIONS: [Convention; 8] = [
    // Despite its name, this scale multiplies.
    convention(Format::FP8_BLOCK128, ".weight", ".weight_scale_inv"),
    convention(Format::FP8_BLOCK128, "", "_scale_inv"),
    convention(Format::FP8_BLOCK128, ".weight", ".weight_scale"),
    Convention {
        tensor_scales: Some([".weight_scale_2", ".input_scale"]),
        ..convention(Format::NVFP4, ".weight", ".weight_scale")
    },
    Convention {
        tensor_scales: Some([".weight_global_scale", ".input_global_scale"]),
        is_reciprocal: true,
        ..convention(Format::NVFP4, ".weight_packed", ".weight_scale")
    },
    convention(Format::MXFP4, ".weight_packed", ".weight_scale"),
    Convention { bias: "_bias", is_gpt_oss: true, ..convention(Format::MXFP4, "_blocks", "_scales") },
    Convention {
        bias: "_bias",
        is_gpt_oss: true,
        ..convention(Format::MXFP4, "_weight.blocks", "_weight.scales")
    },
];

pub(super) const FLOATS: &[DType] = &[DType::F32, DType::BF16, DType::F16];

/// How well a checkpoint's tensors fit a convention. Earlier fields count for more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    has_values: bool,
    has_tensor_scale: bool,
    values_have_dtype: bool,
    scales_have_dtype: bool,
    has_scales: bool,
}

impl Convention {
    pub fn has_tensor(&self, suffix: &str) -> bool {
        [self.values, self.scales, self.bias].contains(&suffix)
            || self.tensor_scales.is_some_and(|names| names.contains(&suffix))
    }

    pub fn scale_dtypes(&self) -> &'static [DType] {
        match self.format.scaling() {
            Scaling::Nv => &[DType::E4M3],
            Scaling::Mx => &[DType::U8],
            _ => &[DType::F32, DType::BF16, DType::F16, DType::U8],
        }
    }

    /// The one that the tensors fit best. Reading it then names whatever does not fit.
    pub fn of(checkpoint: &Checkpoint, name: &str) -> Result<&'static Convention> {
        let find = |suffix: &str| checkpoint.tensors.get(&format!("{name}{suffix}"));
        let holds = |suffix, dtypes: &[DType]| {
            find(suffix).is_some_and(|tensor| tensor.dtype.as_ref().is_ok_and(|dtype| dtypes.contains(dtype)))
        };
        let fit = |convention: &&Convention| Fit {
            has_values: find(convention.values).is_some(),
            has_tensor_scale: convention.tensor_scales.is_some_and(|[own, _]| find(own).is_some()),
            values_have_dtype: holds(convention.values, &[convention.format.code().dtype()]),
            scales_have_dtype: holds(convention.scales, convention.scale_dtypes()),
            has_scales: find(convention.scales).is_some(),
        };
        let best = CONVENTIONS.iter().rev().max_by_key(fit).unwrap_or(&CONVENTIONS[0]);
        if find(best.scales).is_none() && holds(best.values, FLOATS) {
            let values = format!("{name}{}", best.values);
            return Err(Error::checkpoint(&values, "is not quantised; upload it with `Checkpoint::tensor`"));
        }
        Ok(best)
    }
}
