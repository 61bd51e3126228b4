//! One of a projection's tensors, with the checks that name it.

use kernsmith_codegen::gemm::Matrix;

use super::Checkpoint;
use crate::{DType, Error, Result, bf16, f16};

const UE8M0_BIAS: i32 = 127;
const UE8M0_NAN: u8 = 0xff;

/// Of a weight, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct MatrixShape {
    /// How many experts it holds, if it has an axis for them.
    pub experts: Option<usize>,
    pub rows: usize,
    pub columns: usize,
}

impl MatrixShape {
    pub fn items(&self) -> usize {
        self.experts.unwrap_or(1)
    }

    /// Of all its experts.
    pub fn all_rows(&self) -> usize {
        self.items() * self.rows
    }

    /// The shape of a tensor that has this one for each expert.
    pub fn around(&self, each: &[usize]) -> Vec<usize> {
        [self.experts.as_slice(), each].concat()
    }
}

/// A tensor that has one of the dtypes that were asked for.
pub(super) struct CheckedTensor<'a> {
    name: String,
    pub dtype: DType,
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
}

impl<'a> CheckedTensor<'a> {
    pub fn read(checkpoint: &'a Checkpoint, name: String, dtypes: &[DType]) -> Result<CheckedTensor<'a>> {
        let tensor = checkpoint.get(&name)?;
        let dtype = tensor.dtype(&name)?;
        if !dtypes.contains(&dtype) {
            let needed: Vec<&str> = dtypes.iter().map(|dtype| dtype.name()).collect();
            return Err(Error::checkpoint(
                &name,
                format!("is {dtype}, where {} is needed", needed.join(" or ")),
            ));
        }
        Ok(CheckedTensor { name, dtype, shape: &tensor.shape, bytes: tensor.bytes.get()? })
    }

    /// The bytes of a tensor of GGUF's blocks. Its shape counts weights.
    pub fn of_blocks(checkpoint: &'a Checkpoint, name: String) -> Result<CheckedTensor<'a>> {
        let tensor = checkpoint.get(&name)?;
        Ok(CheckedTensor { name, dtype: DType::U8, shape: &tensor.shape, bytes: tensor.bytes.get()? })
    }

    pub fn refusal(&self, reason: impl Into<String>) -> Error {
        Error::checkpoint(&self.name, reason)
    }

    pub fn misshapen(&self, needed: &str) -> Error {
        self.refusal(format!("is {:?}, and it must have {needed}", self.shape))
    }

    pub fn shaped(self, shape: &[usize]) -> Result<Self> {
        if self.shape == shape { Ok(self) } else { Err(self.misshapen(&format!("the shape {shape:?}"))) }
    }

    /// The shape of the matrix whose codes it holds. `columns` gives the weights of a row from its elements.
    pub fn matrix_shape(&self, columns: impl FnOnce(usize) -> usize) -> Result<MatrixShape> {
        match *self.shape {
            [rows, stored] => self.checked(MatrixShape { experts: None, rows, columns: columns(stored) }),
            [experts, rows, stored] => {
                self.checked(MatrixShape { experts: Some(experts), rows, columns: columns(stored) })
            }
            _ => Err(self.misshapen("2 axes, or 3 with experts")),
        }
    }

    /// Refuses a matrix that is empty or too large.
    pub fn checked(&self, shape: MatrixShape) -> Result<MatrixShape> {
        let sizes = [shape.items(), shape.rows, shape.columns];
        Matrix::check_size(sizes).map_err(|rule| self.refusal(rule))?;
        if sizes.contains(&0) { Err(self.misshapen("no axis of size 0")) } else { Ok(shape) }
    }

    pub fn floats(&self) -> impl Iterator<Item = f32> + use<'a> {
        let dtype = self.dtype;
        self.bytes.chunks(dtype.size()).map(move |bytes| match (dtype, bytes) {
            (DType::F32, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]),
            (DType::BF16, &[a, b]) => bf16::from_le_bytes([a, b]).to_f32(),
            (DType::F16, &[a, b]) => f16::from_le_bytes([a, b]).to_f32(),
            (_, &[exponent]) if exponent != UE8M0_NAN => 2f64.powi(i32::from(exponent) - UE8M0_BIAS) as f32,
            _ => f32::NAN,
        })
    }

    /// Its elements, which are `i32`s or `i64`s.
    pub fn integers(&self) -> Vec<i64> {
        match self.dtype {
            DType::I32 => {
                self.bytes.as_chunks().0.iter().map(|&bytes| i32::from_le_bytes(bytes).into()).collect()
            }
            _ => self.bytes.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect(),
        }
    }

    /// Its one element, which makers store with no axis or with one.
    fn element(&self) -> Result<f32> {
        match self.floats().take(2).collect::<Vec<_>>()[..] {
            [stored] => Ok(stored),
            _ => Err(self.misshapen("one element")),
        }
    }

    /// As a multiplier.
    pub fn scale(&self, is_reciprocal: bool) -> Result<f32> {
        let stored = self.element()?;
        let scale = if is_reciprocal { stored.recip() } else { stored };
        let is_usable = scale.is_normal() && scale > 0.0;
        if is_usable { Ok(scale) } else { Err(self.refusal(format!("is {stored:e}, which is no scale"))) }
    }

    /// The same, but 0 for what an input of zeros calibrates to.
    pub fn input_scale(&self, is_reciprocal: bool) -> Result<f32> {
        let stored = self.element()?;
        let scale = if is_reciprocal { stored.recip() } else { stored };
        if scale.is_sign_positive() && scale < f32::MIN_POSITIVE {
            Ok(0.0)
        } else {
            self.scale(is_reciprocal)
        }
    }
}
