//! How each maker names and stores a projection's tensors. docs/checkpoints.md has the sources.

use super::{Checkpoint, Kind};
use crate::DType;
use crate::gemm::Format;

/// What the values are, and so who reads them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    /// Floats with no scales, or GGUF's blocks.
    Plain,
    Fp8,
    Fp4(Format),
    /// GPTQ's and AWQ's.
    QWeight,
    /// These two are compressed-tensors'.
    PackedIntegers,
    Int8,
}

/// The names are what follows the projection's own.
pub(super) struct Convention {
    pub storage: Storage,
    pub values: &'static str,
    pub scales: &'static str,
    /// NVFP4's tensor scales: the weight's, and the input's, which weight-only models lack.
    pub tensor_scales: Option<[&'static str; 2]>,
    /// Whether those are stored as their reciprocals.
    pub is_reciprocal: bool,
    pub bias: &'static str,
    /// Those of zero points, and of the group of each column.
    others: &'static [&'static str],
    /// gpt-oss always has a bias, and gives each block of values an axis.
    pub is_gpt_oss: bool,
}

const fn convention(storage: Storage, values: &'static str, scales: &'static str) -> Convention {
    Convention {
        storage,
        values,
        scales,
        tensor_scales: None,
        is_reciprocal: false,
        bias: ".bias",
        others: &[],
        is_gpt_oss: false,
    }
}

static CONVENTIONS: [Convention; 11] = [
    // Despite its name, this scale multiplies.
    convention(Storage::Fp8, ".weight", ".weight_scale_inv"),
    convention(Storage::Fp8, "", "_scale_inv"),
    convention(Storage::Fp8, ".weight", ".weight_scale"),
    Convention {
        tensor_scales: Some([".weight_scale_2", ".input_scale"]),
        ..convention(Storage::Fp4(Format::NVFP4), ".weight", ".weight_scale")
    },
    Convention {
        tensor_scales: Some([".weight_global_scale", ".input_global_scale"]),
        is_reciprocal: true,
        ..convention(Storage::Fp4(Format::NVFP4), ".weight_packed", ".weight_scale")
    },
    convention(Storage::Fp4(Format::MXFP4), ".weight_packed", ".weight_scale"),
    Convention {
        bias: "_bias",
        is_gpt_oss: true,
        ..convention(Storage::Fp4(Format::MXFP4), "_blocks", "_scales")
    },
    Convention {
        bias: "_bias",
        is_gpt_oss: true,
        ..convention(Storage::Fp4(Format::MXFP4), "_weight.blocks", "_weight.scales")
    },
    Convention { others: &[".qzeros", ".g_idx"], ..convention(Storage::QWeight, ".qweight", ".scales") },
    Convention {
        others: INTEGER_EXTRAS,
        ..convention(Storage::PackedIntegers, ".weight_packed", ".weight_scale")
    },
    Convention { others: INTEGER_EXTRAS, ..convention(Storage::Int8, ".weight", ".weight_scale") },
];
const INTEGER_EXTRAS: &[&str] = &[".weight_zero_point", ".weight_g_idx"];

/// A module's weight, and one that has no module. With no scales, they name the weight twice.
static PLAIN: [Convention; 2] =
    [convention(Storage::Plain, ".weight", ".weight"), convention(Storage::Plain, "", "")];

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
            || self.others.contains(&suffix)
            || self.tensor_scales.is_some_and(|names| names.contains(&suffix))
    }

    pub fn value_dtypes(&self) -> &'static [DType] {
        match self.storage {
            Storage::Plain => FLOATS,
            Storage::Fp8 => &[DType::E4M3, DType::E5M2],
            Storage::Fp4(_) => &[DType::U8],
            Storage::QWeight | Storage::PackedIntegers => &[DType::I32],
            Storage::Int8 => &[DType::I8],
        }
    }

    pub fn scale_dtypes(&self) -> &'static [DType] {
        match self.storage {
            Storage::Fp4(Format::NVFP4) => &[DType::E4M3],
            Storage::Fp4(_) => &[DType::U8],
            Storage::Fp8 => &[DType::F32, DType::BF16, DType::F16, DType::U8],
            _ => FLOATS,
        }
    }

    /// The one that the tensors fit best. Reading it then names whatever does not fit.
    pub fn of(checkpoint: &Checkpoint, name: &str) -> &'static Convention {
        let find =
            |suffix: &str| checkpoint.tensors.get(&format!("{name}{suffix}")).map(|tensor| &tensor.kind);
        let holds = |suffix, dtypes: &[DType]| matches!(find(suffix), Some(Kind::Elements(dtype)) if dtypes.contains(dtype));
        let fit = |convention: &&Convention| Fit {
            has_values: find(convention.values).is_some(),
            has_tensor_scale: convention.tensor_scales.is_some_and(|[own, _]| find(own).is_some()),
            values_have_dtype: holds(convention.values, convention.value_dtypes()),
            scales_have_dtype: holds(convention.scales, convention.scale_dtypes()),
            has_scales: find(convention.scales).is_some(),
        };
        let best = CONVENTIONS.iter().rev().max_by_key(fit).unwrap_or(&CONVENTIONS[0]);
        let is_plain = |plain: &&Convention| {
            holds(plain.values, FLOATS) || matches!(find(plain.values), Some(Kind::Blocks(_)))
        };
        PLAIN.iter().find(is_plain).filter(|_| find(best.scales).is_none()).unwrap_or(best)
    }
}
