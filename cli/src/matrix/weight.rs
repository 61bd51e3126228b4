//! One weight of a published model.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};
use kernsmith::gemm::{Checkpoint, dequantize};
use kernsmith::{DType, Device, Tensor};

use super::{Dense, Rows, Shape};
use crate::cast::cast;

const SUGGESTIONS: usize = 3;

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

    /// Adds to the error of a command with no `--tensor`, if its input is a model.
    pub fn advise(cause: Error, path: &Path) -> Error {
        let is_model = Checkpoint::open(path).is_ok();
        if is_model {
            anyhow!("{cause:#}\nIf it is a model, name one of its weights with --tensor.")
        } else {
            cause
        }
    }

    pub fn files(&self) -> Vec<&Path> {
        self.checkpoint.files().iter().map(PathBuf::as_path).collect()
    }

    /// Its values as `f32`s or `f64`s, and the name of the format that it has in the model.
    pub fn decode(&self, device: &Device) -> Result<(Dense, String)> {
        let failure = || format!("cannot read `{}` from {}", self.name, self.path.display());
        let (values, format) = self.upload(device).with_context(failure)?;
        let values = if values.dtype() == DType::F64 { values } else { cast(values, DType::F32)? };
        let shape = Shape::new(values.shape().to_vec())?;
        Ok((Dense(Rows::download(&values, shape)?), format))
    }

    fn upload(&self, device: &Device) -> Result<(Tensor, String)> {
        let floats =
            self.checkpoint.tensor(device, self.name).ok().filter(|tensor| {
                matches!(tensor.dtype(), DType::BF16 | DType::F16 | DType::F32 | DType::F64)
            });
        if let Some(tensor) = floats {
            let format = tensor.dtype().to_string();
            return Ok((tensor, format));
        }
        let linear = self.checkpoint.linear(device, [self.name]);
        let weight = linear.map_err(|cause| anyhow!("{cause}\n{}", self.advice()))?.weight;
        Ok((dequantize(&weight).run(DType::F32)?, weight.format.to_string()))
    }

    /// Names the tensors that start most like it.
    fn advice(&self) -> String {
        let shared = |name: &&str| name.bytes().zip(self.name.bytes()).take_while(|(a, b)| a == b).count();
        let mut names: Vec<&str> = self.checkpoint.names().collect();
        names.sort_by_key(|name| Reverse(shared(name)));
        names.truncate(SUGGESTIONS);
        format!(
            "--tensor takes a tensor of floats, or a projection such as P of P.qweight. The nearest tensors are {names:?}."
        )
    }
}
