//! Reads a projection, whichever convention it was stored by.

use std::borrow::Cow;

use kernsmith_codegen::gemm::Matrix;

use super::convention::{Convention, FLOATS};
use super::{Checkpoint, foreign};
use crate::gemm::Scaling;
use crate::{DType, Error, Result, bf16, f16};

/// The last axis of gpt-oss's weights: a block of 32 FP4 values.
const GPT_OSS_BLOCK_BYTES: usize = 16;
const UE8M0_BIAS: i32 = 127;
const UE8M0_NAN: u8 = 0xff;

/// A projection whose tensors have been checked against each other.
pub(super) struct Projection<'a> {
    pub name: String,
    pub convention: &'static Convention,
    /// How many experts it holds, if it has an axis for them.
    pub experts: Option<usize>,
    pub rows: usize,
    pub columns: usize,
    pub values: &'a [u8],
    /// In row-major order, as the bytes of [`Scaling::dtype`].
    pub scales: Cow<'a, [u8]>,
    /// These two multiply.
    pub tensor_scale: Option<f32>,
    /// It is 0 if calibration saw only zeros, as it may for an idle expert.
    pub input_scale: Option<f32>,
    pub bias: Option<Vec<f32>>,
}

impl<'a> Projection<'a> {
    pub fn read(checkpoint: &Checkpoint<'a>, name: &str) -> Result<Projection<'a>> {
        let convention = Convention::of(checkpoint, name)?;
        let code = convention.format.code();
        let scaling = convention.format.scaling();
        let has = |suffix: &str| checkpoint.tensors.contains_key(&format!("{name}{suffix}"));
        let read = |suffix: &str, dtypes| CheckedTensor::read(checkpoint, format!("{name}{suffix}"), dtypes);

        let code_dtypes = [code.dtype()];
        let values = read(convention.values, &code_dtypes)?;
        let (batch, rows, stored) = match (convention.is_gpt_oss, &values.shape[..]) {
            (false, [batch @ .., rows, stored]) if batch.len() <= 1 => (batch, *rows, *stored),
            (true, [batch @ .., rows, blocks, GPT_OSS_BLOCK_BYTES]) if batch.len() <= 1 => {
                (batch, *rows, blocks.saturating_mul(GPT_OSS_BLOCK_BYTES))
            }
            (false, _) => return Err(values.misshapen("2 axes, or 3 with experts")),
            (true, _) => return Err(values.misshapen("[experts, rows, blocks, 16]")),
        };
        let experts = batch.first().copied();
        let columns = stored.saturating_mul(code.per_element());
        Matrix::check_size([experts.unwrap_or(1), rows, columns]).map_err(|rule| values.refusal(rule))?;
        if values.bytes.is_empty() {
            return Err(values.misshapen("no axis of size 0"));
        }

        let scales = read(convention.scales, convention.scale_dtypes())?;
        let blocks = scaling.plain_shape(rows, columns);
        let is_per_tensor_or_row =
            matches!(scales.shape[..], [] | [1]) || scales.shape.ends_with(&[rows, 1]) && blocks != [rows, 1];
        if scaling == Scaling::Block128 && is_per_tensor_or_row {
            return Err(scales.misshapen("one for each 128 by 128; FP8 by tensor or by row is not supported"));
        }
        let scales = scales.shaped(batch, &blocks)?;
        let bias =
            || Ok::<_, Error>(read(convention.bias, FLOATS)?.shaped(batch, &[rows])?.floats().collect());
        let projection = Projection {
            name: name.to_owned(),
            convention,
            experts,
            rows,
            columns,
            values: values.bytes,
            scales: match scaling {
                Scaling::Block128 => scales.floats().flat_map(f32::to_ne_bytes).collect(),
                _ => scales.bytes.into(),
            },
            tensor_scale: convention
                .tensor_scales
                .map(|[own, _]| read(own, FLOATS)?.scale(convention.is_reciprocal))
                .transpose()?,
            input_scale: convention
                .tensor_scales
                .filter(|[_, input]| has(input))
                .map(|[_, input]| read(input, FLOATS)?.input_scale(convention.is_reciprocal))
                .transpose()?,
            bias: (convention.is_gpt_oss || has(convention.bias)).then(bias).transpose()?,
        };
        foreign::check(checkpoint, name, convention)?;
        Ok(projection)
    }

    /// An error that names one of its tensors.
    pub fn refusal(&self, suffix: &str, reason: String) -> Error {
        Error::checkpoint(&format!("{}{suffix}", self.name), reason)
    }
}

/// A tensor that has one of the dtypes that were asked for.
struct CheckedTensor<'a> {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    bytes: &'a [u8],
}

impl<'a> CheckedTensor<'a> {
    fn read(checkpoint: &Checkpoint<'a>, name: String, dtypes: &[DType]) -> Result<CheckedTensor<'a>> {
        let (tensor, dtype) = checkpoint.get(&name)?;
        if !dtypes.contains(&dtype) {
            let needed: Vec<&str> = dtypes.iter().map(|dtype| dtype.name()).collect();
            return Err(Error::checkpoint(
                &name,
                format!("is {dtype}, where {} is needed", needed.join(" or ")),
            ));
        }
        Ok(CheckedTensor { name, dtype, shape: tensor.shape.clone(), bytes: tensor.bytes })
    }

    fn refusal(&self, reason: String) -> Error {
        Error::checkpoint(&self.name, reason)
    }

    fn misshapen(&self, needed: &str) -> Error {
        self.refusal(format!("is {:?}, and it must have {needed}", self.shape))
    }

    fn shaped(self, batch: &[usize], each: &[usize]) -> Result<Self> {
        let shape = [batch, each].concat();
        if self.shape == shape { Ok(self) } else { Err(self.misshapen(&format!("the shape {shape:?}"))) }
    }

    fn floats(&self) -> impl Iterator<Item = f32> {
        self.bytes.chunks(self.dtype.size()).map(|bytes| match (self.dtype, bytes) {
            (DType::F32, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]),
            (DType::BF16, &[a, b]) => bf16::from_le_bytes([a, b]).to_f32(),
            (DType::F16, &[a, b]) => f16::from_le_bytes([a, b]).to_f32(),
            (_, &[exponent]) if exponent != UE8M0_NAN => 2f64.powi(i32::from(exponent) - UE8M0_BIAS) as f32,
            _ => f32::NAN,
        })
    }

    /// Its one element, which makers store with no axis or with one.
    fn element(&self) -> Result<f32> {
        match self.floats().take(2).collect::<Vec<_>>()[..] {
            [stored] => Ok(stored),
            _ => Err(self.misshapen("one element")),
        }
    }

    /// As a multiplier.
    fn scale(&self, is_reciprocal: bool) -> Result<f32> {
        let stored = self.element()?;
        let scale = if is_reciprocal { stored.recip() } else { stored };
        let is_usable = scale.is_normal() && scale > 0.0;
        if is_usable { Ok(scale) } else { Err(self.refusal(format!("is {stored:e}, which is no scale"))) }
    }

    /// The same, but 0 for what an input of zeros calibrates to.
    fn input_scale(&self, is_reciprocal: bool) -> Result<f32> {
        let stored = self.element()?;
        let scale = if is_reciprocal { stored.recip() } else { stored };
        if scale.is_sign_positive() && scale < f32::MIN_POSITIVE {
            Ok(0.0)
        } else {
            self.scale(is_reciprocal)
        }
    }
}
