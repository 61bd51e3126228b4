//! A job that has got past all that can fail before its launches.

use kernsmith_codegen::gemm::{Choice, Part, Side};
use kernsmith_runtime::memory::uninitialized;

use crate::gemm::multiply::{Chunk, Chunks};
use crate::gemm::{Job, Matrix};
use crate::sequence::Sequence;
use crate::{DType, Device, OpError, Result, Tensor};

pub(super) struct Loaded<'a> {
    job: Job<'a>,
    device: &'a Device,
    choice: Option<Choice>,
    chunks: Vec<Chunk>,
    workspace: Tensor<u8>,
}

impl<'a> Job<'a> {
    /// Checks it, loads its kernels and allocates its workspace. With no chunks it runs whole.
    pub(super) fn load(mut self, chunks: Vec<Chunk>) -> Result<Loaded<'a>> {
        self.take(Part::Workspace);
        let job = self;
        let device = job.device()?;
        let mut choice = job.choose(device.target(), None)?;
        if let Some(longest) = chunks.iter().flat_map(|chunk| &chunk.rows).max_by_key(|rows| rows.len()) {
            choice = Some(job.with_product(|mut product| {
                (product.rows, product.spared) =
                    (longest.clone(), chunks.iter().map(|chunk| chunk.spared).max().unwrap_or(0));
                Ok(product.choose(device.target(), job.portable)?)
            })?);
        }
        let needed = job.describe_in(
            Chunks { list: &chunks, between: None },
            &job.args,
            choice,
            Sequence::loading(device),
        )?;
        // SAFETY: each launch reads only what an earlier one wrote there, and nothing else sees it.
        let workspace = unsafe { uninitialized(device, DType::U8, &[needed])? };
        Ok(Loaded { job, device, choice, chunks, workspace })
    }

    pub(super) fn take_matrix(&mut self, side: Side) -> Result<Matrix<'a>> {
        let values =
            self.take(Part::Values(side)).ok_or_else(|| OpError::misuse("matmul", "a matrix is missing"))?;
        let scales = self.take(Part::Scales(side));
        let tensor_scale = self.take(Part::TensorScale(side));
        Ok(Matrix {
            format: self.formats[side as usize].take(),
            values,
            scales,
            tensor_scale,
            repeats_tensor_scale: false,
        })
    }
}

impl Loaded<'_> {
    /// Calls `between` before each chunk and after the last, with the number that have been launched.
    pub fn launch(mut self, mut between: impl FnMut(usize) -> Result<()>) -> Result<()> {
        let address = self.workspace.view().buffer_address();
        let job = self.job.workspace(&mut self.workspace);
        // SAFETY: loading checked the operands, and made the workspace as large as these launches need.
        let sequence = unsafe { Sequence::launching(self.device, &job.args, address) };
        job.describe_in(
            Chunks { list: &self.chunks, between: Some(&mut between) },
            &job.args,
            self.choice,
            sequence,
        )
        .map(drop)
    }
}
