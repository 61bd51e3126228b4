//! Quantised matrices, in safetensors files. docs/cli.md has the format, and version 1 must always open.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use kernsmith::__private::{Staged, unframe};
use kernsmith::gemm::{Format, Quantized, Scaling};
use kernsmith::{DType, Device};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::json;

use super::{Rows, Shape};

const VERSION: &str = "1";
const VERSION_KEY: &str = "kernsmith.version";
const FORMAT_KEY: &str = "kernsmith.format";
const SHAPE_KEY: &str = "kernsmith.shape";
const LOW_NIBBLE: u8 = 0xf;

// Safetensors are little-endian, and their bytes go to the device as they are.
const _: () = assert!(cfg!(target_endian = "little"));

/// A quantised array in memory, whose parts agree with its format and shape.
pub struct Stored {
    pub format: Format,
    pub shape: Shape,
    values: Rows,
    scales: Vec<u8>,
    /// Empty unless it is NVFP4.
    tensor_scale: Vec<u8>,
}

/// A format that has scales.
pub fn scaled_format(name: &str) -> Result<Format> {
    let format: Format = name.parse()?;
    ensure!(format.scaling() != Scaling::None, "`{name}` has no scales; name a format such as fp8 or mxfp4");
    Ok(format)
}

/// The columns of a row once an odd one of FP4 has gained a zero. Rows of integers must be whole.
pub fn padded_columns(format: Format, shape: &Shape) -> Result<usize> {
    let unit = format.column_unit();
    ensure!(
        !format.code().is_for_weights() || shape.columns().is_multiple_of(unit),
        "rows of {format} must have a multiple of {unit} columns, and the shape is {shape}"
    );
    Ok(shape.columns().next_multiple_of(unit))
}

/// A tensor that a file must have.
struct Part {
    name: &'static str,
    dtype: Dtype,
    shape: Vec<usize>,
}

/// The values, the scales, and the tensor scale if there is one.
fn parts(format: Format, shape: &Shape) -> Vec<Part> {
    let part = |name, dtype, shape| {
        let dtype = match dtype {
            DType::E4M3 => Dtype::F8_E4M3,
            DType::E5M2 => Dtype::F8_E5M2,
            DType::I8 => Dtype::I8,
            DType::F32 => Dtype::F32,
            DType::F16 => Dtype::F16,
            DType::BF16 => Dtype::BF16,
            _ => Dtype::U8,
        };
        Part { name, dtype, shape }
    };
    let scaling = format.scaling();
    let scales = shape.items().saturating_mul(scaling.count(shape.rows().unwrap_or(1), shape.columns()));
    let mut parts = vec![
        part("values", format.code().dtype(), packed(format, shape).sizes().to_vec()),
        part("scales", scaling.dtype(), vec![scales]),
    ];
    parts.extend((scaling == Scaling::Nv).then(|| part("tensor_scale", DType::F32, vec![shape.items()])));
    parts
}

/// The shape of the bytes that hold the quantised values.
fn packed(format: Format, shape: &Shape) -> Shape {
    shape.with_columns(format.stored_columns(shape.columns()))
}

impl Stored {
    pub fn download(quantized: &Quantized, shape: Shape) -> Result<Stored> {
        Ok(Stored {
            format: quantized.format,
            values: Rows::download(&quantized.values, packed(quantized.format, &shape))?,
            scales: quantized.scales.to_bytes()?,
            tensor_scale: quantized.tensor_scale.as_ref().map_or(Ok(vec![]), |scale| scale.to_bytes())?,
            shape,
        }
        .with_zero_padding())
    }

    /// A GEMM reads the value after an odd row of FP4, whatever a writer left there.
    fn with_zero_padding(mut self) -> Stored {
        if !self.shape.columns().is_multiple_of(self.format.column_unit()) {
            let row = self.values.shape.columns();
            let last_bytes = self.values.data.iter_mut().skip(row - 1).step_by(row);
            last_bytes.for_each(|byte| *byte &= LOW_NIBBLE);
        }
        self
    }

    /// Copies it to a device with `columns` values a row, which may be one more than an odd row has. Blocks
    /// have even lengths, so that takes no more scales.
    pub fn upload(&self, device: &Device, columns: usize) -> Result<Quantized> {
        let flat =
            |bytes: &[u8], dtype: DType| device.upload_bytes(bytes, dtype, [bytes.len() / dtype.size()]);
        let values = self.values.upload(device, self.format.stored_columns(columns))?;
        let scaling = self.format.scaling();
        let tensor_scale =
            (scaling == Scaling::Nv).then(|| flat(&self.tensor_scale, DType::F32)).transpose()?;
        Ok(Quantized::from_parts(self.format, values, flat(&self.scales, scaling.dtype())?, tensor_scale))
    }

    pub fn stage(&self, path: &Path) -> Result<Staged> {
        let data = [&self.values.data[..], &self.scales, &self.tensor_scale];
        let mut parts: Vec<_> = parts(self.format, &self.shape).into_iter().zip(data).collect();
        // Values last, as their odd lengths would misalign what followed.
        parts.reverse();
        let mut end = 0;
        let info = |(part, data): &(Part, &[u8])| {
            let start = end;
            end += data.len();
            let data_offsets = (start, end);
            (part.name.to_owned(), TensorInfo { dtype: part.dtype, shape: part.shape.clone(), data_offsets })
        };
        let metadata = [
            (VERSION_KEY.to_owned(), VERSION.to_owned()),
            (FORMAT_KEY.to_owned(), self.format.to_string()),
            (SHAPE_KEY.to_owned(), self.shape.to_string()),
        ];
        // By way of a `Value` the keys are sorted, so that the same input gives the same file.
        let header =
            json!(Metadata::new(Some(metadata.into()), parts.iter().map(info).collect())?).to_string();
        let header = format!("{header:0$}", header.len().next_multiple_of(8));
        let length = (header.len() as u64).to_le_bytes();
        let pieces = [&length, header.as_bytes()].into_iter().chain(parts.iter().map(|(_, data)| *data));
        Ok(Staged::write(path, &pieces.collect::<Vec<_>>())?)
    }

    pub fn read(path: &Path) -> Result<Stored> {
        let parse = || Stored::parse(&std::fs::read(path)?);
        parse().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn parse(file: &[u8]) -> Result<Stored> {
        let (header, data) = unframe(file).map_err(anyhow::Error::msg)?;
        let (format, shape) = describe(header.metadata().as_ref().unwrap_or(&HashMap::new()))?;
        let mut contents = <[Vec<u8>; 3]>::default();
        let parts = parts(format, &shape);
        for (Part { name, dtype, shape: sizes }, bytes) in parts.iter().zip(&mut contents) {
            let info = header.info(name).with_context(|| format!("it has no tensor `{name}`"))?;
            ensure!(
                info.dtype == *dtype && info.shape == *sizes,
                "its tensor `{name}` is {} {:?}, where {format} of {shape} needs {dtype} {sizes:?}",
                info.dtype,
                info.shape
            );
            *bytes = data[info.data_offsets.0..info.data_offsets.1].to_vec();
        }
        let [values, scales, tensor_scale] = contents;
        ensure!(
            format.scaling() == Scaling::Nv || header.info("tensor_scale").is_none(),
            "it has a tensor `tensor_scale`, and {format} has none"
        );
        let values = Rows { dtype: format.code().dtype(), shape: packed(format, &shape), data: values };
        Ok(Stored { format, shape, values, scales, tensor_scale }.with_zero_padding())
    }
}

/// The format and the true shape, from a file's metadata.
fn describe(metadata: &HashMap<String, String>) -> Result<(Format, Shape)> {
    let field = |key: &str| {
        metadata.get(key).with_context(|| {
            format!(
                "its metadata has no `{key}`: either `kernsmith quantize` did not write it, \
                 or it was saved again without its metadata"
            )
        })
    };
    let version = field(VERSION_KEY)?;
    ensure!(
        version == VERSION,
        "its `{VERSION_KEY}` is {version:?}, and this release reads version {VERSION}"
    );
    let format = scaled_format(field(FORMAT_KEY)?).with_context(|| format!("its `{FORMAT_KEY}` is wrong"))?;
    let shape = field(SHAPE_KEY)?;
    let sizes = serde_json::from_str(shape)
        .map_err(|_| anyhow!("its `{SHAPE_KEY}` is `{shape:.80}`, not a list of sizes such as [4, 32]"))?;
    let shape = Shape::new(sizes)?;
    padded_columns(format, &shape)?;
    Ok((format, shape))
}
