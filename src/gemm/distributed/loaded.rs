//! A job that has got past all that can fail before its launches.

use kernsmith_codegen::gemm::{Part, Side};
use kernsmith_runtime::memory::Turn;

use crate::family::{Family, Recorder, Tape, record_tape, uninitialized};
use crate::gemm::multiply::{Chunk, Chunks};
use crate::gemm::{Job, Matrix};
use crate::{Arg, DType, Device, OpError, Result, Tensor};

pub(super) struct Loaded<'a> {
    operands: Vec<Arg<'a>>,
    device: &'a Device,
    tape: Tape,
    /// The number of launches before each chunk, and before what follows the last.
    starts: Vec<usize>,
    workspace: Tensor<u8>,
}

impl<'a> Job<'a> {
    /// Checks it, loads its kernels and allocates its workspace. With no chunks it runs whole.
    pub(super) fn load(self, chunks: Vec<Chunk>) -> Result<Loaded<'a>> {
        let device = self.device()?;
        let mut starts = vec![];
        let tape = record_tape(device, |recorder| self.record_in(&chunks, &mut starts, recorder))?;
        // SAFETY: each launch reads only what an earlier one wrote there, and nothing else sees it.
        let workspace = unsafe { uninitialized(device, DType::U8, &[tape.workspace_size])? };
        Ok(Loaded { operands: self.operands, device, tape, starts, workspace })
    }

    fn record_in(&self, chunks: &[Chunk], starts: &mut Vec<usize>, recorder: &mut Recorder) -> Result<()> {
        let Job { family: call, operands, .. } = self;
        let Some(longest) = chunks.iter().flat_map(|chunk| &chunk.rows).max_by_key(|rows| rows.len()) else {
            // Chunks with no rows still have their transfers.
            starts.resize(chunks.len() + 1, 0);
            return call.record(operands, recorder).map(drop);
        };
        call.check(operands)?;
        let mut product = call.product(operands, recorder.limits())?;
        product.rows = longest.clone();
        product.spared = chunks.iter().map(|chunk| chunk.spared).max().unwrap_or(0);
        let choice = product.choose(recorder.limits().target, call.portable)?;
        call.multiply(operands, choice, Chunks { list: chunks, starts: Some(starts) }, recorder).map(drop)
    }

    pub(super) fn take_matrix(&mut self, side: Side) -> Result<Matrix<'a>> {
        let values =
            self.take(Part::Values(side)).ok_or_else(|| OpError::misuse("matmul", "a matrix is missing"))?;
        let scales = self.take(Part::Scales(side));
        let tensor_scale = self.take(Part::TensorScale(side));
        Ok(Matrix {
            format: self.family.formats[side as usize].take(),
            values,
            scales,
            tensor_scale,
            column_order: self.take(Part::ColumnOrder(side)),
            repeats_tensor_scale: false,
        })
    }
}

impl Loaded<'_> {
    /// Calls `between` before each chunk and after the last, with the number that have been launched.
    pub fn launch(mut self, mut between: impl FnMut(usize) -> Result<()>) -> Result<()> {
        let address = self.workspace.view().buffer_address();
        let mut args: Vec<Arg> = self.operands;
        args.push((&mut self.workspace).into());
        let _turn = Turn::for_args(&args);
        // SAFETY: the family vouches for the launches, and the workspace is as large as they need.
        let launch = |part| unsafe { self.tape.launch(part, self.device, &args, address) };
        let mut made = 0;
        for (launched, &start) in self.starts.iter().enumerate() {
            launch(made..start)?;
            between(launched)?;
            made = start;
        }
        launch(made..self.tape.len())
    }
}
