use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use kernsmith::gemm::matmul;
use kernsmith::{DType, Device, Tensor};
use serde_json::{Value, json};

use crate::cast::cast;
use crate::kernels::Kernels;
use crate::matrix::{Dense, Operand, OutputDType, Shape, Stored, stage};
use crate::npy;
use crate::report::Report;

#[derive(Args)]
pub struct Gemm {
    /// The input, [M, K]: a file from `quantize`, or an .npy file of floats or int8
    x: PathBuf,

    /// The weights, [N, K]: the same
    w: PathBuf,

    /// The .npy file to write, [M, N]
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// The output's dtype [default: f64 from float64, i32 from int8, and f32 from the rest]
    #[arg(long, value_enum)]
    dtype: Option<OutputDType>,

    /// Lets float32 operands be rounded to TF32, which is faster and has 11 bits
    #[arg(long)]
    tf32: bool,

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
        let [computed, stored] = self.output_dtypes([x.plain_dtype(), w.plain_dtype()]);
        let bias = self.bias.as_ref().map(|path| read_bias(path, columns, computed, &device)).transpose()?;

        // An odd row of FP4 ends in a zero, which the other operand must match.
        let k = x.shape().columns().next_multiple_of(x.column_unit().max(w.column_unit()));
        let mut a = x.upload(&device, k)?;
        let mut b = w.upload(&device, k)?;
        // Otherwise one axis stands for the whole batch, however many it has.
        if x.shape().batch() != w.shape().batch() && x.shape().items() != 1 && w.shape().items() != 1 {
            a = a.with_batch(x.shape().batch())?;
            b = b.with_batch(w.shape().batch())?;
        }
        let mut call = matmul(a.matrix(), b.matrix());
        if let Some(bias) = &bias {
            call = call.bias(bias);
        }
        if self.tf32 {
            call = call.tf32();
        }
        call = match self.activation {
            Some(Activation::Relu) => call.relu(),
            Some(Activation::Gelu) => call.gelu(),
            None => call,
        };
        let y = call.run(computed).with_context(failure)?;
        let staged = stage(&self.output, y, stored, &shape)?;

        let path = self.output.to_string_lossy();
        let json =
            json!({ "path": path, "dtype": stored, "shape": shape.sizes(), "x": x.json(), "w": w.json() });
        let json = self.kernels.finish(&device, [staged], json)?;
        Ok(Report::new(format!("{path}: {stored} {shape}, computed on {device}"), json))
    }

    /// What the product writes, and what the file holds, for operands that have these dtypes if they are not quantised.
    fn output_dtypes(&self, operands: [Option<DType>; 2]) -> [DType; 2] {
        let natural = match operands {
            [Some(DType::F64), Some(DType::F64)] => DType::F64,
            // GELU's values are not whole.
            [Some(DType::I8), Some(DType::I8)] if !matches!(self.activation, Some(Activation::Gelu)) => {
                DType::I32
            }
            _ => DType::F32,
        };
        match (self.dtype, natural) {
            (None, _) => [natural; 2],
            (Some(asked), DType::F32) => [asked.computed(), asked.stored()],
            (Some(asked), _) => [DType::F64, asked.stored()],
        }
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
    let meet = |(a, b): (usize, usize)| (a == b || b == 1).then_some(a).or((a == 1).then_some(b));
    let batch: Option<Vec<usize>> = of_x.into_iter().zip(of_w).map(meet).collect();
    let batch = batch.with_context(|| format!("they are {x} and {w}, and their batches must broadcast"))?;
    Shape::new(batch.into_iter().chain(x.rows()).chain(w.rows()).collect())
}

fn read_bias(path: &Path, columns: usize, output: DType, device: &Device) -> Result<Tensor> {
    let bias = Dense::read(path)?;
    let shape = &bias.0.shape;
    ensure!(
        shape.columns() == columns && shape.items() == 1 && shape.rows().unwrap_or(1) == 1,
        "the bias must be [{columns}], one for each row of the weights, and {} is {shape}",
        path.display()
    );
    ensure!(
        output != DType::I32 || !matches!(bias.0.dtype, DType::F16 | DType::F32 | DType::F64),
        "a product of int8 gives int32, and {} holds no integers; choose a float `--dtype`",
        path.display()
    );
    let uploaded = match output {
        DType::F64 | DType::I32 => cast(bias.0.upload(device, columns)?, DType::F64)?,
        _ => bias.upload_as_floats(device, columns)?,
    };
    Ok(uploaded.reshape([columns])?)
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
                DType::F16 | DType::F32 | DType::F64 | DType::I8 => Ok(OperandFile::Dense(dense)),
                dtype => bail!(
                    "it is {dtype}; run `kernsmith quantize` on it first, or save it as floats or as int8"
                ),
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

    fn plain_dtype(&self) -> Option<DType> {
        if let OperandFile::Dense(dense) = self { Some(dense.0.dtype) } else { None }
    }

    fn json(&self) -> Value {
        let format = match self {
            OperandFile::Dense(dense) => dense.0.dtype.to_string(),
            OperandFile::Quantized(stored) => stored.format.to_string(),
        };
        json!({ "format": format, "shape": self.shape().sizes() })
    }
}
