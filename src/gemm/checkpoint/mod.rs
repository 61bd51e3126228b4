//! Quantised weights, from tensors as models ship them.

mod convention;
pub(crate) mod file;
mod foreign;
mod projection;
mod repack;

use std::collections::BTreeMap;

use self::projection::Projection;
pub use self::repack::Linear;
use crate::{DType, Device, Error, Layout, LayoutError, Result, Tensor};

/// The named tensors of a model, borrowed from its files or from other memory. It is under the `checkpoint` feature.
///
/// A projection `P` is found by the names and dtypes of its tensors:
///
/// | from | quantised values | block scales | also |
/// |---|---|---|---|
/// | DeepSeek, Qwen: 128x128 FP8 | `P.weight` | `P.weight_scale_inv` | |
/// | the same, for all experts at once | `P` | `P_scale_inv` | |
/// | ModelOpt: NVFP4 | `P.weight` | `P.weight_scale` | `P.weight_scale_2`, perhaps `P.input_scale` |
/// | compressed-tensors: NVFP4 | `P.weight_packed` | `P.weight_scale` | `P.weight_global_scale`, perhaps `P.input_global_scale` |
/// | compressed-tensors: 128x128 FP8 | `P.weight` | `P.weight_scale` | |
/// | compressed-tensors: MXFP4 | `P.weight_packed` | `P.weight_scale` | |
/// | gpt-oss: MXFP4 | `P_blocks` | `P_scales` | `P_bias` |
/// | the same, by its original names | `P_weight.blocks` | `P_weight.scales` | `P_bias` |
///
/// The others may have a `P.bias`. A projection with any tensor that is not understood is refused. Loading compiles and launches nothing.
#[derive(Clone, Default)]
pub struct Checkpoint<'a> {
    tensors: BTreeMap<String, Shipped<'a>>,
}

#[derive(Clone)]
struct Shipped<'a> {
    /// Or else the name of one that kernsmith lacks.
    dtype: Result<DType, String>,
    shape: Vec<usize>,
    bytes: &'a [u8],
    /// Whether its file is ComfyUI's, whose tensors have ModelOpt's names and another layout.
    is_comfy: bool,
}

impl<'a> Checkpoint<'a> {
    /// One with no tensors yet.
    pub fn new() -> Checkpoint<'a> {
        Checkpoint::default()
    }

    /// Adds the tensors of a safetensors file, such as one shard of a model. Only its header is read now, so it can
    /// be a mapped file of any size.
    pub fn add_safetensors(&mut self, file: &'a [u8]) -> Result<()> {
        let (header, data) = file::unframe(file).map_err(|reason| Error::format("checkpoint", reason))?;
        let tensors: BTreeMap<_, _> = header.tensors().into_iter().collect();
        tensors.keys().try_for_each(|name| self.check_new(name))?;
        let is_comfy =
            header.metadata().as_ref().is_some_and(|keys| keys.contains_key(foreign::COMFY_METADATA));
        self.tensors.extend(tensors.into_iter().map(|(name, info)| {
            let dtype = file::dtype_of(info.dtype).ok_or_else(|| info.dtype.to_string());
            let (start, end) = info.data_offsets;
            (name, Shipped { dtype, shape: info.shape.clone(), bytes: &data[start..end], is_comfy })
        }));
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
        self.check_new(name)?;
        Layout::contiguous(&shape)
            .and_then(|_| LayoutError::check_bytes(&shape, dtype, bytes.len()))
            .map_err(|cause| misshapen(name, cause))?;
        self.tensors.insert(name.to_owned(), Shipped { dtype: Ok(dtype), shape, bytes, is_comfy: false });
        Ok(())
    }

    /// The names of its tensors, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// Uploads one tensor as it is, such as a router's weights or a projection that was left in `bf16`.
    pub fn tensor(&self, device: &Device, name: &str) -> Result<Tensor> {
        let (Shipped { shape, bytes, .. }, dtype) = self.get(name)?;
        Layout::contiguous(shape).map_err(|cause| misshapen(name, cause))?;
        device.upload_bytes(bytes, dtype, shape)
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

    fn projections(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Projection<'a>>> {
        names.into_iter().map(|name| Projection::read(self, name.as_ref())).collect()
    }

    fn check_new(&self, name: &str) -> Result<()> {
        if self.tensors.contains_key(name) { Err(Error::checkpoint(name, "is there twice")) } else { Ok(()) }
    }

    fn get(&self, name: &str) -> Result<(&Shipped<'a>, DType)> {
        let tensor = self.tensors.get(name).ok_or_else(|| Error::checkpoint(name, "is missing"))?;
        let unknown =
            |dtype: &String| Error::checkpoint(name, format!("is {dtype}, which kernsmith has no type for"));
        Ok((tensor, *tensor.dtype.as_ref().map_err(unknown)?))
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
