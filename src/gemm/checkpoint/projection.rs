//! Reads a projection, whichever convention it was stored by.

use std::borrow::Cow;

use super::convention::{Convention, FLOATS, Storage};
use super::tensor::{CheckedTensor, MatrixShape};
use super::{Checkpoint, Kind, floats, foreign, gguf, integers};
use crate::gemm::Format;
use crate::{DType, Error, Result};

/// A matrix as the kernels read it, but that its scales are in row-major order.
pub(super) struct Weight<'a> {
    pub format: Format,
    pub shape: MatrixShape,
    pub values: Cow<'a, [u8]>,
    pub scales: Cow<'a, [u8]>,
    /// The true column of each that is stored, if they are reordered.
    pub column_order: Option<Vec<u32>>,
}

impl<'a> Weight<'a> {
    pub fn new(
        format: Format,
        shape: MatrixShape,
        values: impl Into<Cow<'a, [u8]>>,
        scales: impl Into<Cow<'a, [u8]>>,
    ) -> Weight<'a> {
        Weight { format, shape, values: values.into(), scales: scales.into(), column_order: None }
    }
}

/// The tensors whose names start with a projection's.
pub(super) struct Tensors<'a, 'n> {
    pub checkpoint: &'a Checkpoint<'a>,
    pub name: &'n str,
    pub convention: &'static Convention,
}

impl<'a> Tensors<'a, '_> {
    fn name_of(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.name)
    }

    pub fn has(&self, suffix: &str) -> bool {
        self.checkpoint.tensors.contains_key(&self.name_of(suffix))
    }

    pub fn read(&self, suffix: &str, dtypes: &[DType]) -> Result<CheckedTensor<'a>> {
        CheckedTensor::read(self.checkpoint, self.name_of(suffix), dtypes)
    }

    pub fn read_if_there(&self, suffix: &str, dtypes: &[DType]) -> Result<Option<CheckedTensor<'a>>> {
        self.has(suffix).then(|| self.read(suffix, dtypes)).transpose()
    }

    pub fn values(&self) -> Result<CheckedTensor<'a>> {
        self.read(self.convention.values, self.convention.value_dtypes())
    }

    pub fn scales(&self) -> Result<CheckedTensor<'a>> {
        self.read(self.convention.scales, self.convention.scale_dtypes())
    }

    fn weight(&self) -> Result<Weight<'a>> {
        let values = self.name_of(self.convention.values);
        let config = self.checkpoint.config.as_ref();
        if let Some(unsupported) = config.and_then(|config| config.unsupported.as_ref()) {
            return Err(Error::checkpoint(
                &values,
                format!("is of a model that is quantised by {unsupported}, which is not supported"),
            ));
        }
        if let Kind::Blocks(blocks) = self.checkpoint.get(&values)?.kind {
            return gguf::read(&CheckedTensor::of_blocks(self.checkpoint, values)?, blocks);
        }
        match self.convention.storage {
            Storage::Plain => floats::plain(self),
            Storage::Fp8 => floats::fp8(self),
            Storage::Fp4(format) => floats::fp4(self, format),
            Storage::QWeight => integers::qweight(self),
            Storage::PackedIntegers | Storage::Int8 => integers::compressed_tensors(self),
        }
    }
}

/// A projection whose tensors have been checked against each other.
pub(super) struct Projection<'a> {
    pub name: String,
    pub convention: &'static Convention,
    pub weight: Weight<'a>,
    /// It multiplies.
    pub tensor_scale: Option<f32>,
    /// It is 0 if calibration saw only zeros, as it may for an idle expert.
    pub input_scale: Option<f32>,
    pub bias: Option<Vec<f32>>,
}

impl<'a> Projection<'a> {
    pub fn read(checkpoint: &'a Checkpoint<'a>, name: &str) -> Result<Projection<'a>> {
        // The weight's own name stands for its projection, whose bias would otherwise be missed.
        let name = name.strip_suffix(".weight").unwrap_or(name);
        let convention = Convention::of(checkpoint, name);
        let tensors = Tensors { checkpoint, name, convention };
        let weight = tensors.weight()?;

        let [tensor_scale, input_scale] = match convention.tensor_scales {
            Some([own, input]) => {
                let input = tensors.read_if_there(input, FLOATS)?;
                let own = tensors.read(own, FLOATS)?.scale(convention.is_reciprocal)?;
                [Some(own), input.map(|input| input.input_scale(convention.is_reciprocal)).transpose()?]
            }
            None => [None; 2],
        };
        let bias = match convention.is_gpt_oss || tensors.has(convention.bias) {
            true => Some(
                tensors
                    .read(convention.bias, FLOATS)?
                    .shaped(&weight.shape.around(&[weight.shape.rows]))?
                    .floats()
                    .collect(),
            ),
            false => None,
        };
        foreign::check(checkpoint, name, convention)?;
        Ok(Projection { name: name.to_owned(), convention, weight, tensor_scale, input_scale, bias })
    }

    /// An error that names one of its tensors.
    pub fn refusal(&self, suffix: &str, reason: String) -> Error {
        Error::checkpoint(&format!("{}{suffix}", self.name), reason)
    }
}
