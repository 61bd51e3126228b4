//! Quantised weights, from tensors as models ship them.

mod config;
mod convention;
pub(crate) mod file;
mod floats;
mod foreign;
mod gguf;
mod grouped;
mod integers;
mod mapped;
mod open;
mod packing;
mod projection;
mod repack;
mod tensor;

use std::collections::BTreeMap;
use std::path::PathBuf;

use self::config::Config;
use self::mapped::Bytes;
use self::projection::Projection;
pub use self::repack::Linear;
use crate::{DType, Device, Error, Layout, LayoutError, Result, Tensor};

/// The named tensors of a model, in its files or in other memory. It is under the `checkpoint` feature.
///
/// It reads GGUF, GPTQ, AWQ, compressed-tensors, ModelOpt, DeepSeek's FP8, gpt-oss and plain floats. A projection `P` is
/// found by the names and dtypes of its tensors, such as `P.weight` and `P.weight_scale`; `docs/checkpoints.md` in the
/// repository lists them. One with any tensor that is not understood is refused. Loading compiles and launches nothing.
///
/// ```no_run
/// use kernsmith::gemm::{Checkpoint, matmul};
/// use kernsmith::{DType, Device};
///
/// let device = Device::best()?;
/// let model = Checkpoint::open("model-Q4_K_M.gguf")?;
/// let down = model.linear(&device, ["blk.0.ffn_down"])?;
/// let x = device.zeros_of(DType::BF16, [1, down.weight.shape()[1]])?;
/// let y = matmul(&x, &down.weight).run(DType::BF16)?;
/// # Ok::<(), kernsmith::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Checkpoint<'a> {
    tensors: BTreeMap<String, Shipped<'a>>,
    config: Option<Config>,
    files: Vec<PathBuf>,
}

/// What a tensor holds.
#[derive(Clone)]
enum Kind {
    Elements(DType),
    Blocks(&'static gguf::BlockType),
    /// With its name.
    Unsupported(String),
}

#[derive(Clone)]
struct Shipped<'a> {
    kind: Kind,
    shape: Vec<usize>,
    bytes: Bytes<'a>,
    /// Whether its file is ComfyUI's, whose tensors have ModelOpt's names and another layout.
    is_comfy: bool,
}

impl Shipped<'_> {
    fn dtype(&self, name: &str) -> Result<DType> {
        let reason = match &self.kind {
            Kind::Elements(dtype) => return Ok(*dtype),
            Kind::Blocks(blocks) => {
                format!("is quantised as {}; a matrix of those loads with `linear`", blocks.format)
            }
            Kind::Unsupported(kind) => format!("is {kind}, which is not supported"),
        };
        Err(Error::checkpoint(name, reason))
    }
}

impl<'a> Checkpoint<'a> {
    /// One with no tensors yet.
    pub fn new() -> Checkpoint<'a> {
        Checkpoint::default()
    }

    /// Adds the tensors of a safetensors file, such as one shard of a model. Only its header is read now, so it can
    /// be a mapped file of any size.
    pub fn add_safetensors(&mut self, file: &'a [u8]) -> Result<()> {
        self.add_shard(&Bytes::Borrowed(file))
    }

    /// Adds the tensors of a GGUF file, in the same way.
    pub fn add_gguf(&mut self, file: &'a [u8]) -> Result<()> {
        self.add_gguf_part(&Bytes::Borrowed(file)).map(drop)
    }

    /// Takes the text of the model's `config.json`, or of its quantisation section. GPTQ and AWQ need it.
    pub fn add_config(&mut self, json: impl AsRef<[u8]>) -> Result<()> {
        self.config = Config::parse(json.as_ref())?.or(self.config.take());
        Ok(())
    }

    fn add_shard(&mut self, file: &Bytes<'a>) -> Result<()> {
        let whole = file.get()?;
        let (header, data) = file::unframe(whole).map_err(|reason| Error::format("checkpoint", reason))?;
        let data = file.part(whole.len() - data.len()..whole.len());
        let is_comfy =
            header.metadata().as_ref().is_some_and(|keys| keys.contains_key(foreign::COMFY_METADATA));
        self.add_all(header.tensors().into_iter().map(|(name, info)| {
            let kind = file::dtype_of(info.dtype)
                .map_or_else(|| Kind::Unsupported(info.dtype.to_string()), Kind::Elements);
            let (start, end) = info.data_offsets;
            (name, Shipped { kind, shape: info.shape.clone(), bytes: data.part(start..end), is_comfy })
        }))
    }

    /// Gives the number of files that the model is split into.
    fn add_gguf_part(&mut self, file: &Bytes<'a>) -> Result<u64> {
        let header =
            gguf::Header::parse(file.get()?).map_err(|reason| Error::format("checkpoint", reason))?;
        self.add_all(header.tensors.into_iter().map(|entry| {
            (
                entry.name,
                Shipped {
                    kind: entry.kind,
                    shape: entry.shape,
                    bytes: file.part(entry.bytes),
                    is_comfy: false,
                },
            )
        }))?;
        Ok(header.parts)
    }

    /// Adds them all, or none.
    fn add_all(&mut self, tensors: impl IntoIterator<Item = (String, Shipped<'a>)>) -> Result<()> {
        let mut tensors: Vec<_> = tensors.into_iter().collect();
        tensors.sort_by(|(a, _), (b, _)| a.cmp(b));
        for alike in tensors.chunk_by(|(a, _), (b, _)| a == b) {
            let (name, _) = &alike[0];
            if alike.len() > 1 || self.tensors.contains_key(name) {
                return Err(Error::checkpoint(name, "is there twice"));
            }
        }
        self.tensors.extend(tensors);
        Ok(())
    }

    /// Adds one tensor of row-major, little-endian elements. `u8` stands for ue8m0.
    pub fn add_tensor(
        &mut self,
        name: &str,
        dtype: DType,
        shape: impl AsRef<[usize]>,
        bytes: &'a [u8],
    ) -> Result<()> {
        let shape = shape.as_ref().to_vec();
        Layout::contiguous(&shape)
            .and_then(|_| LayoutError::check_bytes(&shape, dtype, bytes.len()))
            .map_err(|cause| misshapen(name, cause))?;
        let tensor =
            Shipped { kind: Kind::Elements(dtype), shape, bytes: Bytes::Borrowed(bytes), is_comfy: false };
        self.add_all([(name.to_owned(), tensor)])
    }

    /// The names of its tensors, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// The shape of a tensor, if it has one of that name.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.tensors.get(name).map(|tensor| &tensor.shape[..])
    }

    /// The files that [`open`](Checkpoint::open) read.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Uploads one tensor as it is, such as a router's weights or a norm's gain.
    pub fn tensor(&self, device: &Device, name: &str) -> Result<Tensor> {
        let tensor @ Shipped { shape, bytes, .. } = self.get(name)?;
        let dtype = tensor.dtype(name)?;
        Layout::contiguous(shape).map_err(|cause| misshapen(name, cause))?;
        device.upload_bytes(bytes.get()?, dtype, shape)
    }

    /// Repacks projections as one weight, whose rows are theirs in turn. Gate and up then are in
    /// [halves](super::Gating::Halves). Projections that hold all the experts give `[E, N, K]`.
    pub fn linear(
        &self,
        device: &Device,
        projections: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Linear> {
        repack::merged(device, &[self.projections(projections)?], false)
    }

    /// Does [`Checkpoint::linear`] for each expert's own projections, and stacks them as `[E, N, K]`.
    pub fn experts(
        &self,
        device: &Device,
        experts: impl IntoIterator<Item = impl IntoIterator<Item = impl AsRef<str>>>,
    ) -> Result<Linear> {
        let experts = experts.into_iter().map(|projections| self.projections(projections));
        repack::merged(device, &experts.collect::<Result<Vec<_>>>()?, true)
    }

    fn projections(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Projection<'_>>> {
        names.into_iter().map(|name| Projection::read(self, name.as_ref())).collect()
    }

    fn get(&self, name: &str) -> Result<&Shipped<'a>> {
        self.tensors.get(name).ok_or_else(|| Error::checkpoint(name, "is missing"))
    }
}

fn misshapen(name: &str, cause: LayoutError) -> Error {
    Error::checkpoint(name, format!("is misshapen: {cause}"))
}

impl std::fmt::Debug for Checkpoint<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Checkpoint({} tensors)", self.tensors.len())
    }
}
