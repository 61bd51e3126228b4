use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use kernsmith::gemm::matmul;
use kernsmith::{DType, Device, Tensor};
use serde_json::{Value, json};

use crate::kernels::Kernels;
use crate::matrix::{Dense, Operand, OutputDType, Shape, Stored};
use crate::npy;
use crate::report::Report;

#[derive(Args)]
pub struct Gemm {
    /// The input, [M, K]: a file from `quantize`, or a float16 .npy
    x: PathBuf,

    /// The weights, [N, K]: a file from `quantize`, or a float16 .npy
    w: PathBuf,

    /// The .npy file to write, [M, N]
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// The output's dtype
    #[arg(long, value_enum, default_value_t = OutputDType::F32)]
    dtype: OutputDType,

    /// An .npy file of N numbers to add to each row
    #[arg(long, value_name = "FILE")]
    bias: Option<PathBuf>,

    /// What to apply after the bias
    #[arg(long, value_enum)]
    activation: Option<Activation>,

    #[command(flatten)]
    kernels: Kernels,
}

#[derive(Clone, Copy, ValueEnum)]
enum Activation {
    Relu,
    /// In its tanh form
    Gelu,
}

impl Gemm {
    pub fn execute(self) -> Result<Report> {
        let inputs = [&[self.x.as_path(), &self.w], self.bias.as_deref().as_slice()].concat();
        let device = self.kernels.device(&inputs, &self.output)?;
        let x = OperandFile::read(&self.x)?;
        let w = OperandFile::read(&self.w)?;
        let failure = || format!("cannot multiply {} by {}", self.x.display(), self.w.display());
        let shape = product_shape(x.shape(), w.shape()).with_context(failure)?;
        let columns = w.shape().rows().unwrap_or(1);
        let bias = self.bias.as_ref().map(|path| read_bias(path, columns, &device)).transpose()?;

        // An odd row of FP4 ends in a zero, which the other operand must match.
        let k = x.shape().columns().next_multiple_of(x.column_unit().max(w.column_unit()));
        let a = x.upload(&device, k)?;
        let b = w.upload(&device, k)?;
        let mut call = matmul(a.matrix(), b.matrix());
        if let Some(bias) = &bias {
            call = call.bias(bias);
        }
        call = match self.activation {
            Some(Activation::Relu) => call.relu(),
            Some(Activation::Gelu) => call.gelu(),
            None => call,
        };
        let advice = x.advice(&self.x).or_else(|| w.advice(&self.w)).unwrap_or_default();
        let y = call.run(self.dtype.computed()).map_err(|cause| anyhow!("{}: {cause}{advice}", failure()))?;
        let staged = self.dtype.stage(&self.output, y, &shape)?;

        let path = self.output.to_string_lossy();
        let dtype = self.dtype.stored();
        let json =
            json!({ "path": path, "dtype": dtype, "shape": shape.sizes(), "x": x.json(), "w": w.json() });
        let json = self.kernels.finish(&device, [staged], json)?;
        Ok(Report::new(format!("{path}: {dtype} {shape}, computed on {device}"), json))
    }
}

/// As in NumPy, a vector gives the result no axis.
fn product_shape(x: &Shape, w: &Shape) -> Result<Shape> {
    ensure!(
        x.columns() == w.columns(),
        "they are {x} and {w}, and their last axes must agree, as in [M, K] and [N, K]"
    );
    let rank = x.batch().len().max(w.batch().len());
    let [of_x, of_w] = [x, w].map(|side| [&vec![1; rank - side.batch().len()], side.batch()].concat());
    ensure!(
        of_x == of_w || x.items() == 1 || w.items() == 1,
        "they are {x} and {w}, and their batches must agree unless one is a single matrix"
    );
    let batch = if x.items() == 1 { of_w } else { of_x };
    Shape::new(batch.into_iter().chain(x.rows()).chain(w.rows()).collect())
}

fn read_bias(path: &Path, columns: usize, device: &Device) -> Result<Tensor> {
    let bias = Dense::read(path)?;
    let shape = &bias.0.shape;
    ensure!(
        shape.columns() == columns && shape.items() == 1 && shape.rows().unwrap_or(1) == 1,
        "the bias must be [{columns}], one for each row of the weights, and {} is {shape}",
        path.display()
    );
    Ok(bias.upload_as_floats(device, columns)?.reshape([columns])?)
}

enum OperandFile {
    Dense(Dense),
    Quantized(Stored),
}

impl OperandFile {
    /// The contents tell which it is, whatever the name.
    fn read(path: &Path) -> Result<OperandFile> {
        let read = || {
            let file = std::fs::read(path)?;
            if !file.starts_with(npy::MAGIC) {
                return Ok(OperandFile::Quantized(Stored::parse(&file)?));
            }
            let dense = Dense::parse(file)?;
            match dense.0.dtype {
                DType::F16 | DType::F32 | DType::F64 => Ok(OperandFile::Dense(dense)),
                dtype => bail!("it is {dtype}; run `kernsmith quantize` on it first, or save it as float16"),
            }
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    fn shape(&self) -> &Shape {
        match self {
            OperandFile::Dense(dense) => &dense.0.shape,
            OperandFile::Quantized(stored) => &stored.shape,
        }
    }

    fn column_unit(&self) -> usize {
        if let OperandFile::Quantized(stored) = self { stored.format.column_unit() } else { 1 }
    }

    fn upload(&self, device: &Device, columns: usize) -> Result<Operand> {
        Ok(match self {
            OperandFile::Dense(dense) => Operand::Dense(dense.0.upload(device, columns)?),
            OperandFile::Quantized(stored) => Operand::Quantized(stored.upload(device, columns)?.into()),
        })
    }

    /// What to do about a dtype that the library refuses.
    fn advice(&self, path: &Path) -> Option<String> {
        matches!(self, OperandFile::Dense(dense) if dense.0.dtype != DType::F16).then(|| {
            format!("\nRun `kernsmith quantize` on {} first, or save it as float16.", path.display())
        })
    }

    fn json(&self) -> Value {
        let format = match self {
            OperandFile::Dense(dense) => dense.0.dtype.to_string(),
            OperandFile::Quantized(stored) => stored.format.to_string(),
        };
        json!({ "format": format, "shape": self.shape().sizes() })
    }
}
