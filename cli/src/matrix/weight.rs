//! One weight of a published model.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kernsmith::gemm::{Checkpoint, dequantize};
use kernsmith::{DType, Device, Tensor};

use super::{Dense, Rows, Shape};
use crate::cast::cast;

/// A tensor or a projection, by its name in a model that is open.
pub struct Weight<'a> {
    checkpoint: Checkpoint<'static>,
    path: &'a Path,
    name: &'a str,
}

impl<'a> Weight<'a> {
    pub fn open(path: &'a Path, name: &'a str) -> Result<Weight<'a>> {
        let checkpoint = Checkpoint::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Weight { checkpoint, path, name })
    }

    pub fn files(&self) -> Vec<&Path> {
        self.checkpoint.files().iter().map(PathBuf::as_path).collect()
    }

    /// Its values as `f32`s, and the name of the format that it has in the model.
    pub fn decode(&self, device: &Device) -> Result<(Dense, String)> {
        let failure = || format!("cannot read `{}` from {}", self.name, self.path.display());
        let (values, format) = self.upload(device).with_context(failure)?;
        let shape = Shape::new(values.shape().to_vec())?;
        Ok((Dense(Rows::download(&values, shape)?), format))
    }

    fn upload(&self, device: &Device) -> Result<(Tensor, String)> {
        let is_matrix = self.checkpoint.shape(self.name).is_none_or(|shape| matches!(shape.len(), 2 | 3));
        if is_matrix {
            let weight = self.checkpoint.linear(device, [self.name])?.weight;
            return Ok((dequantize(&weight).run(DType::F32)?, weight.format.to_string()));
        }
        let tensor = self.checkpoint.tensor(device, self.name)?;
        let dtype = tensor.dtype();
        ensure!(
            matches!(dtype, DType::BF16 | DType::F16 | DType::F32),
            "it is {dtype}; if it is part of a quantised projection, name the projection"
        );
        Ok((cast(tensor, DType::F32)?, dtype.to_string()))
    }
}
