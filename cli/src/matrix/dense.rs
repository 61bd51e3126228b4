//! Unquantised matrices, in `.npy` files.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use kernsmith::__private::Staged;
use kernsmith::{DType, Device, Tensor};

use super::{Rows, Shape};
use crate::cast::cast;
use crate::npy;

/// A file's real numbers.
pub struct Dense(pub Rows);

impl Dense {
    pub fn read(path: &Path) -> Result<Dense> {
        let parse = || Dense::parse(std::fs::read(path)?);
        parse().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn parse(file: Vec<u8>) -> Result<Dense> {
        let (dtype, sizes, data) = npy::parse_row_major(file)?;
        ensure!(
            !matches!(dtype, DType::C32 | DType::C64),
            "it holds complex numbers; save the real and imaginary parts as arrays of their own"
        );
        Ok(Dense(Rows { dtype, shape: Shape::new(sizes)?, data }))
    }

    /// Does [`Rows::upload`], and casts to `f32` what the library does not take.
    pub fn upload_as_floats(&self, device: &Device, columns: usize) -> Result<Tensor> {
        if self.0.dtype == DType::F64 {
            let mut values = self.0.data.as_chunks().0.iter().copied().map(f64::from_ne_bytes);
            if let Some(value) = values.find(|&value| value.is_finite() && (value as f32).is_infinite()) {
                bail!(
                    "{value:e} is too large for float32, in which this command computes; scale the array down"
                );
            }
        }
        let tensor = self.0.upload(device, columns)?;
        if tensor.dtype() == DType::F16 { Ok(tensor) } else { cast(tensor, DType::F32) }
    }
}

/// The floats that an `.npy` file can hold.
#[derive(Clone, Copy, ValueEnum)]
pub enum OutputDType {
    #[value(alias = "float16")]
    F16,
    #[value(alias = "float32")]
    F32,
    #[value(alias = "float64")]
    F64,
}

impl OutputDType {
    pub fn stored(self) -> DType {
        match self {
            OutputDType::F16 => DType::F16,
            OutputDType::F32 => DType::F32,
            OutputDType::F64 => DType::F64,
        }
    }

    /// What to ask of a kernel that computes in `f32`.
    pub fn computed(self) -> DType {
        if let OutputDType::F64 = self { DType::F32 } else { self.stored() }
    }
}

/// Writes a result as an array of this dtype, without the columns that `shape` lacks.
pub fn stage(path: &Path, result: Tensor, dtype: DType, shape: &Shape) -> Result<Staged> {
    let Rows { data, .. } = Rows::download(&cast(result, dtype)?, shape.clone())?;
    npy::stage(path, dtype, shape.sizes(), &data)
}
