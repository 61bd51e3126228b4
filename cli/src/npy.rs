//! NumPy's `.npy` files.
//!
//! The frame is read here because the npyz crate allocates whatever length a header claims.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kernsmith::__private::{MAX_RANK, Staged};
use kernsmith::{DType, Device, Layout, Tensor, View};
use py_literal::Value;

use crate::axes;
use crate::report::names;

pub const MAGIC: &[u8] = b"\x93NUMPY";
const ALIGNMENT: usize = 64;
/// NumPy's own limit, without the padding.
const MAX_HEADER_BYTES: usize = 10_000;
const NATIVE_ORDER: char = if cfg!(target_endian = "little") { '<' } else { '>' };
const TYPE_CODES: [(DType, &str); 14] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::C32, "c8"),
    (DType::C64, "c16"),
];

/// A file's array on a device, with its elements in the file's order.
pub struct Array {
    elements: Tensor,
    layout: Layout,
}

/// A file's array in memory, in this machine's byte order.
struct Contents {
    header: Header,
    data: Vec<u8>,
}

struct Header {
    dtype: DType,
    is_swapped: bool,
    is_fortran: bool,
    shape: Vec<usize>,
}

impl Array {
    /// The operands of an elementwise op. If their axes had to be merged, the results' true shape comes too.
    pub fn read_operands(paths: &[&Path], device: &Device) -> Result<(Vec<Array>, Option<Vec<usize>>)> {
        let mut files = paths.iter().map(|path| Contents::read(path)).collect::<Result<Vec<_>>>()?;
        let mut true_shape = None;
        if files.iter().any(|file| file.header.shape.len() > MAX_RANK) {
            let shapes: Vec<&[usize]> = files.iter().map(|file| &file.header.shape[..]).collect();
            let (common, merged) = axes::merge(&shapes)?;
            files.iter_mut().zip(merged).for_each(|(file, shape)| file.reshape(shape));
            true_shape = Some(common);
        }
        Ok((files.into_iter().map(|file| file.upload(device)).collect::<Result<_>>()?, true_shape))
    }

    pub fn view(&self) -> kernsmith::Result<View<'_>> {
        self.elements.view().with_layout(self.layout)
    }
}

impl Contents {
    fn read(path: &Path) -> Result<Contents> {
        let read = || Contents::parse(fs::read(path)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    fn parse(mut data: Vec<u8>) -> Result<Contents> {
        let (text, start) = unframe(&data)?;
        let header = Header::parse(&text)?;
        let Header { dtype, shape, .. } = &header;
        let found = data.len() - start;
        let needed = shape.iter().product::<usize>() * dtype.size();
        ensure!(
            found >= needed,
            "it is truncated: {dtype} {shape:?} needs {needed} bytes, and it has {found}"
        );
        // As in NumPy, whatever follows the first array is not read.
        data.truncate(start + needed);
        data.drain(..start);
        if header.is_swapped {
            let parts = if matches!(dtype, DType::C32 | DType::C64) { 2 } else { 1 };
            data.chunks_exact_mut(dtype.size() / parts).for_each(<[u8]>::reverse);
        }
        Ok(Contents { header, data })
    }

    fn reshape(&mut self, shape: Vec<usize>) {
        if std::mem::take(&mut self.header.is_fortran) {
            self.data = to_row_major(&self.data, &self.header.shape, self.header.dtype.size());
        }
        self.header.shape = shape;
    }

    fn upload(self, device: &Device) -> Result<Array> {
        let Header { dtype, is_fortran, mut shape, .. } = self.header;
        let mut layout = Layout::contiguous(&shape)?;
        if is_fortran {
            shape.reverse();
            layout = Layout::contiguous(&shape)?.permute((0..shape.len()).rev().collect::<Vec<_>>())?;
        }
        Ok(Array { elements: device.upload_bytes(&self.data, dtype, [layout.len()])?, layout })
    }
}

/// A file's dtype, its shape, and its elements in row-major order.
pub fn parse_row_major(file: Vec<u8>) -> Result<(DType, Vec<usize>, Vec<u8>)> {
    let mut contents = Contents::parse(file)?;
    contents.reshape(contents.header.shape.clone());
    Ok((contents.header.dtype, contents.header.shape, contents.data))
}

/// The header's text, and where the elements start.
fn unframe(file: &[u8]) -> Result<(String, usize)> {
    let truncated = || anyhow!("it is truncated: it ends inside its header, after {} bytes", file.len());
    let (length_bytes, rest) = match file.strip_prefix(MAGIC) {
        Some([1, 0, rest @ ..]) => (2, rest),
        Some([2 | 3, 0, rest @ ..]) => (4, rest),
        Some([major, minor, ..]) => bail!("its format is version {major}.{minor}; 1.0 to 3.0 can be read"),
        Some(_) => return Err(truncated()),
        None if MAGIC.starts_with(file) => return Err(truncated()),
        None if file.starts_with(b"PK") => bail!("it is an .npz archive; unzip it, and pass an .npy inside"),
        None if matches!(file, [_, _, _, _, 0, 0, 0, 0, b'{', ..]) => bail!(
            "it is safetensors, not .npy; `kernsmith dequantize` converts a file from `kernsmith quantize`, \
             and with --tensor a model's weight"
        ),
        None if file.starts_with(b"version https://git-lfs") => {
            bail!("it is a Git LFS pointer; run `git lfs pull`")
        }
        None => bail!("it is not an .npy file; write one with numpy.save"),
    };
    let (length, rest) = rest.split_at_checked(length_bytes).ok_or_else(truncated)?;
    let length = length.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
    let (text, data) = rest.split_at_checked(length).ok_or_else(truncated)?;
    let text = text.trim_ascii();
    ensure!(
        text.len() <= MAX_HEADER_BYTES,
        "its header has {length} bytes, too many for an array of numbers"
    );
    Ok((String::from_utf8_lossy(text).into_owned(), file.len() - data.len()))
}

impl Header {
    fn parse(text: &str) -> Result<Header> {
        let damaged = || anyhow!("its header is damaged: {:?}", text.chars().take(120).collect::<String>());
        // These also keep deep nesting away from the parser, which recurses.
        ensure!(!text.contains('['), "it has a structured dtype; save each field as an array of its own");
        ensure!(text.matches(['{', '(']).count() == 2, damaged());
        // Python 2 wrote long integers as `3L`.
        let literal = text.replace("L,", ",").replace("L)", ")").parse::<Value>().map_err(|_| damaged())?;
        let field = |name: &str| {
            let entries = literal.as_dict()?;
            Some(&entries.iter().find(|(key, _)| key.as_string().is_some_and(|key| key == name))?.1)
        };
        let (Some(Value::String(descr)), Some(&Value::Boolean(is_fortran)), Some(Value::Tuple(sizes))) =
            (field("descr"), field("fortran_order"), field("shape"))
        else {
            return Err(damaged());
        };
        let size = |size: &Value| usize::try_from(size.as_integer()?).ok();
        let shape: Vec<usize> = sizes.iter().map(size).collect::<Option<_>>().ok_or_else(damaged)?;
        let dtype = dtype_of(descr)?;
        let bytes = shape.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size.max(1)));
        ensure!(bytes.is_some(), "its shape {shape:?} has more elements than can be addressed");
        let is_swapped = descr.starts_with(['<', '>']) && !descr.starts_with(NATIVE_ORDER);
        Ok(Header { dtype, is_swapped, is_fortran, shape })
    }
}

fn dtype_of(descr: &str) -> Result<DType> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    match TYPE_CODES.iter().find(|(_, known)| *known == code) {
        Some(&(dtype, _)) => Ok(dtype),
        None if code.starts_with('O') => bail!("it holds pickled Python objects; save an array of numbers"),
        None if code.starts_with('V') || code == "f1" => {
            bail!(
                "its dtype `{descr}` does not say if it is bfloat16, FP8 or other bytes; save it as float32"
            )
        }
        None => {
            bail!("its dtype is `{descr}`; save it as bool, an integer, float16 to 64, or complex64 or 128")
        }
    }
}

/// The code by which a file names a dtype, if NumPy has it.
pub fn type_code(dtype: DType) -> Result<&'static str> {
    let found = TYPE_CODES.iter().find(|(known, _)| *known == dtype).map(|(_, code)| *code);
    found.with_context(|| format!("an .npy file cannot hold {dtype}; wrap the result in `f32(...)`"))
}

/// Writes row-major elements as an array of this shape, in version 1 of the format.
pub fn stage(path: &Path, dtype: DType, shape: &[usize], data: &[u8]) -> Result<Staged> {
    Ok(Staged::write(path, &[&header(dtype, shape)?, data])?)
}

/// All of a file that comes before its elements.
pub fn header(dtype: DType, shape: &[usize]) -> Result<Vec<u8>> {
    let sizes = names(shape).join(", ") + if shape.len() == 1 { "," } else { "" };
    let code = type_code(dtype)?;
    let text = format!("{{'descr': '{NATIVE_ORDER}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let version = [1, 0];
    let frame = MAGIC.len() + version.len() + size_of::<u16>();
    let length = (frame + text.len() + 1).next_multiple_of(ALIGNMENT) - frame;
    let text = format!("{text:0$}\n", length - 1);
    Ok([MAGIC, &version, &(length as u16).to_le_bytes(), text.as_bytes()].concat())
}

/// Column-major elements of `size` bytes, in row-major order.
fn to_row_major(data: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let source = |mut rest: usize| {
        let mut position = 0;
        for &length in shape.iter().rev() {
            position = position * length + rest % length;
            rest /= length;
        }
        position
    };
    (0..data.len() / size).flat_map(|element| &data[source(element) * size..][..size]).copied().collect()
}
