//! How each maker stores a projection, and reading one into a single form. docs/models.md has the sources.

use std::borrow::Cow;

use kernsmith_codegen::gemm::Matrix;

use super::{Checkpoint, foreign};
use crate::gemm::{Format, Scaling};
use crate::{DType, Error, Result, bf16, f16};

/// The names are what follows the projection's own.
pub(super) struct Form {
    pub format: Format,
    pub codes: &'static str,
    scales: &'static str,
    /// NVFP4's tensor scales: the weight's, and the input's, which weight-only models lack.
    pub tensor_scales: Option<[&'static str; 2]>,
    /// Whether those are stored as their reciprocals.
    divides: bool,
    pub bias: &'static str,
    /// gpt-oss always has a bias, and gives each block of codes an axis.
    is_gpt_oss: bool,
}

const fn form(format: Format, codes: &'static str, scales: &'static str) -> Form {
    Form { format, codes, scales, tensor_scales: None, divides: false, bias: ".bias", is_gpt_oss: false }
}

const FORMS: [Form; 8] = [
    // Despite its name, this scale multiplies.
    form(Format::FP8_BLOCK128, ".weight", ".weight_scale_inv"),
    form(Format::FP8_BLOCK128, "", "_scale_inv"),
    form(Format::FP8_BLOCK128, ".weight", ".weight_scale"),
    Form {
        tensor_scales: Some([".weight_scale_2", ".input_scale"]),
        ..form(Format::NVFP4, ".weight", ".weight_scale")
    },
    Form {
        tensor_scales: Some([".weight_global_scale", ".input_global_scale"]),
        divides: true,
        ..form(Format::NVFP4, ".weight_packed", ".weight_scale")
    },
    form(Format::MXFP4, ".weight_packed", ".weight_scale"),
    Form { bias: "_bias", is_gpt_oss: true, ..form(Format::MXFP4, "_blocks", "_scales") },
    Form { bias: "_bias", is_gpt_oss: true, ..form(Format::MXFP4, "_weight.blocks", "_weight.scales") },
];

const FLOATS: &[DType] = &[DType::F32, DType::BF16, DType::F16];

impl Form {
    pub fn has_tensor(&self, suffix: &str) -> bool {
        [self.codes, self.scales, self.bias].contains(&suffix)
            || self.tensor_scales.is_some_and(|names| names.contains(&suffix))
    }

    fn scale_dtypes(&self) -> &'static [DType] {
        match self.format.scaling() {
            Scaling::Nv => &[DType::E4M3],
            Scaling::Mx => &[DType::U8],
            _ => &[DType::F32, DType::BF16, DType::F16, DType::U8],
        }
    }

    /// The one that the tensors fit best. Reading it then names whatever does not fit.
    fn of(checkpoint: &Checkpoint, name: &str) -> Result<&'static Form> {
        let find = |suffix: &str| checkpoint.tensors.get(&format!("{name}{suffix}"));
        let holds = |suffix, dtypes: &[DType]| {
            find(suffix).is_some_and(|tensor| tensor.dtype.as_ref().is_ok_and(|dtype| dtypes.contains(dtype)))
        };
        let fit = |form: &&Form| {
            let has_codes = holds(form.codes, &[form.format.code().dtype()]);
            let has_tensor_scale = form.tensor_scales.is_some_and(|[own, _]| find(own).is_some());
            (
                find(form.codes).is_some(),
                has_tensor_scale,
                has_codes,
                holds(form.scales, form.scale_dtypes()),
                find(form.scales).is_some(),
            )
        };
        let best = FORMS.iter().rev().max_by_key(fit).unwrap_or(&FORMS[0]);
        if find(best.scales).is_none() && holds(best.codes, FLOATS) {
            let codes = format!("{name}{}", best.codes);
            return Err(Error::checkpoint(&codes, "is not quantised; upload it with `Checkpoint::tensor`"));
        }
        Ok(best)
    }
}

/// A projection whose tensors have been checked against each other.
pub(super) struct Projection<'a> {
    pub name: String,
    pub form: &'static Form,
    /// How many experts it holds, if it has an axis for them.
    pub experts: Option<usize>,
    pub rows: usize,
    pub columns: usize,
    pub codes: &'a [u8],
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
        let form = Form::of(checkpoint, name)?;
        let code = form.format.code();
        let scaling = form.format.scaling();
        let has = |suffix: &str| checkpoint.tensors.contains_key(&format!("{name}{suffix}"));
        let read = |suffix: &str, dtypes| Typed::read(checkpoint, format!("{name}{suffix}"), dtypes);

        let code_dtypes = [code.dtype()];
        let codes = read(form.codes, &code_dtypes)?;
        let (batch, rows, stored) = match (form.is_gpt_oss, &codes.shape[..]) {
            (false, [batch @ .., rows, stored]) if batch.len() <= 1 => (batch, *rows, *stored),
            (true, [batch @ .., rows, blocks, 16]) if batch.len() <= 1 => {
                (batch, *rows, blocks.saturating_mul(16))
            }
            (false, _) => return Err(codes.misshapen("2 axes, or 3 with experts")),
            (true, _) => return Err(codes.misshapen("[experts, rows, blocks, 16]")),
        };
        let experts = batch.first().copied();
        let columns = stored.saturating_mul(code.per_element());
        Matrix::check_size([experts.unwrap_or(1), rows, columns]).map_err(|rule| codes.refusal(rule))?;
        if codes.bytes.is_empty() {
            return Err(codes.misshapen("no axis of size 0"));
        }

        let scales = read(form.scales, form.scale_dtypes())?;
        let blocks = scaling.plain_shape(rows, columns);
        let is_per_tensor_or_row =
            matches!(scales.shape[..], [] | [1]) || scales.shape.ends_with(&[rows, 1]) && blocks != [rows, 1];
        if scaling == Scaling::Block128 && is_per_tensor_or_row {
            return Err(scales.misshapen("one for each 128 by 128; FP8 by tensor or by row is not supported"));
        }
        let scales = scales.shaped(batch, &blocks)?;
        let bias = || Ok::<_, Error>(read(form.bias, FLOATS)?.shaped(batch, &[rows])?.floats().collect());
        let projection = Projection {
            name: name.to_owned(),
            form,
            experts,
            rows,
            columns,
            codes: codes.bytes,
            scales: match scaling {
                Scaling::Block128 => scales.floats().flat_map(f32::to_ne_bytes).collect(),
                _ => scales.bytes.into(),
            },
            tensor_scale: form
                .tensor_scales
                .map(|[own, _]| read(own, FLOATS)?.scale(form.divides))
                .transpose()?,
            input_scale: form
                .tensor_scales
                .filter(|[_, input]| has(input))
                .map(|[_, input]| read(input, FLOATS)?.input_scale(form.divides))
                .transpose()?,
            bias: (form.is_gpt_oss || has(form.bias)).then(bias).transpose()?,
        };
        foreign::check(checkpoint, name, form)?;
        Ok(projection)
    }

    /// An error that names one of its tensors.
    pub fn refusal(&self, suffix: &str, reason: String) -> Error {
        Error::checkpoint(&format!("{}{suffix}", self.name), reason)
    }
}

/// A tensor that has one of the dtypes that were asked for.
struct Typed<'a> {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    bytes: &'a [u8],
}

impl<'a> Typed<'a> {
    fn read(checkpoint: &Checkpoint<'a>, name: String, dtypes: &[DType]) -> Result<Typed<'a>> {
        let (tensor, dtype) = checkpoint.get(&name)?;
        if !dtypes.contains(&dtype) {
            let needed: Vec<&str> = dtypes.iter().map(|dtype| dtype.name()).collect();
            return Err(Error::checkpoint(
                &name,
                format!("is {dtype}, where {} is needed", needed.join(" or ")),
            ));
        }
        Ok(Typed { name, dtype, shape: tensor.shape.clone(), bytes: tensor.bytes })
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
            (_, &[exponent @ ..=254]) => 2f64.powi(i32::from(exponent) - 127) as f32,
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
    fn scale(&self, divides: bool) -> Result<f32> {
        let stored = self.element()?;
        let scale = if divides { stored.recip() } else { stored };
        let is_usable = scale.is_normal() && scale > 0.0;
        if is_usable { Ok(scale) } else { Err(self.refusal(format!("is {stored:e}, which is no scale"))) }
    }

    /// The same, but 0 for what an input of zeros calibrates to.
    fn input_scale(&self, divides: bool) -> Result<f32> {
        let stored = self.element()?;
        let scale = if divides { stored.recip() } else { stored };
        if scale.is_sign_positive() && scale < f32::MIN_POSITIVE { Ok(0.0) } else { self.scale(divides) }
    }
}
