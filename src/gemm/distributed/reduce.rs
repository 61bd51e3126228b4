//! GEMM + ReduceScatter and GEMM + AllReduce: a chunk's partial sums travel while the next is multiplied.
//!
//! The epilogue comes last, as a GEMM with no K that adds up what has arrived.

use kernsmith_codegen::gemm::{Code, MAX_I8_TERMS, Matrix, Part, ROW_UNIT, Side, output_shape};

use super::Form;
use super::collectives::{Collectives, Span, Transfer};
use super::context::Context;
use super::loaded::Loaded;
use super::schedule::{chunk_count, cut};
use crate::gemm::Job;
use crate::gemm::task::Task;
use crate::{DType, Device, OpError, Result};

pub(super) struct Reduce<'a> {
    device: &'a Device,
    product: Loaded<'a>,
    /// What follows each chunk.
    transfers: Vec<Transfer>,
    epilogue: Loaded<'a>,
}

/// What the partial sums are, and the dtype of two empty operands whose epilogue computes as the job's does.
fn sum_types(job: &Job, context: &Context) -> Result<(DType, DType)> {
    let [a, out] = [Side::A, Side::D].map(|side| job.with_operands(|operands| Matrix::new(operands, side)));
    let a = a?;
    match (a.format.code(), out?.format.code()) {
        (Code::F64, _) => Ok((DType::F64, DType::F64)),
        (Code::I8, Code::I32 | Code::F64) if a.shape[2] * context.ring.size > MAX_I8_TERMS => {
            let rule =
                format!("the ranks' K add up to over {MAX_I8_TERMS}, so a sum of i8 products could pass i32");
            Err(OpError::misuse("a distributed product", rule).into())
        }
        (Code::I8, Code::I32 | Code::F64) => Ok((DType::I32, DType::I8)),
        _ => Ok((context.options.partial_sums, DType::BF16)),
    }
}

impl<'a> Reduce<'a> {
    pub fn prepare(mut job: Job<'a>, form: Form, mut context: Context<'a>) -> Result<Reduce<'a>> {
        let Context { device, ring, options, .. } = context;
        let scatters = form == Form::ReduceScatter;
        let m = job.with_operands(output_shape)?[0];
        // A gated product's sums have both sides.
        let n = job.shape_of(Side::B)[0];
        let (dtype, empty_dtype) = sum_types(&job, &context)?;
        let others = ring.size - 1;
        if scatters && !m.is_multiple_of(ring.size) {
            let rule = format!("has {m} rows, which {} ranks cannot share equally", ring.size);
            return Err(OpError::bad_operand("ReduceScatter", "a", rule).into());
        }
        let own_rows = if scatters { m / ring.size } else { m };
        let received_rows = if scatters { others * own_rows } else { 0 };
        let [sums, received, nothing] =
            context.stage([m, received_rows, 0].map(|rows| rows * n * dtype.size()))?;
        // SAFETY: it is the communicator's own, and `launch` orders the transfers against each launch that uses it.
        let view = |span: Span, dtype, shape: &[usize]| unsafe { span.view(device, dtype, shape) };

        let mut product = Job::of(Task::Product);
        product.family.portable = job.family.portable;
        product.family.allows_tf32 = job.family.allows_tf32;
        for (side, rows) in [(Side::A, own_rows), (Side::B, n)] {
            product = product.with_matrix(side, job.take_matrix(side)?);
            job = job.with_matrix(side, view(nothing, empty_dtype, &[rows, 0])?.into());
        }
        // Scaled, the sums cannot overflow where the result does not. Integers would be rounded.
        while let Some(alpha) = (dtype != DType::I32).then(|| job.take(Part::Alpha)).flatten() {
            product = product.with(Part::Alpha, alpha);
        }
        product = product.with_matrix(Side::D, view(sums, dtype, &[m, n])?.into());

        let (chunks, transfers);
        if scatters {
            // Step s makes the shard that is s + 1 ahead, so a rank's own comes last.
            let count = chunk_count(m, options.chunks.min(ring.size));
            let steps = |unit| ring.distances(unit, own_rows).map(|distance| (distance + others) % ring.size);
            chunks =
                cut(m, count, 0, options.spared, |unit| ring.chunk_of(steps(unit).min().unwrap_or(0), count));
            let send = |step| (ring.ahead(step + 1), sums.part(ring.ahead(step + 1), ring.size));
            let receive = |step| (ring.behind(step + 1), received.part(step, others));
            let exchange = |chunk| {
                let steps = ring.steps_of(chunk, count).filter(|&step| step < others);
                Transfer::Exchange {
                    sends: steps.clone().map(send).collect(),
                    receives: steps.map(receive).collect(),
                }
            };
            transfers = (0..count).map(exchange).collect();
            job = job.with(Part::Partial, view(sums.part(ring.rank, ring.size), dtype, &[1, own_rows, n])?);
            job = job.with(Part::Partial, view(received, dtype, &[others, own_rows, n])?);
        } else {
            let count = chunk_count(m, options.chunks);
            chunks =
                cut(m, count, 0, options.spared, |unit| unit.start / ROW_UNIT * count / m.div_ceil(ROW_UNIT));
            let made = chunks.iter().map(|chunk| chunk.rows.first().cloned().unwrap_or_default());
            transfers = made.map(|rows| Transfer::Sum(sums.parts(rows.start, rows.end, m), dtype)).collect();
            job = job.with(Part::Partial, view(sums, dtype, &[1, m, n])?);
        }
        Ok(Reduce { device, epilogue: job.load(vec![])?, product: product.load(chunks)?, transfers })
    }

    /// # Safety
    /// The staging memory must stay until the transfers have finished or been abandoned.
    pub unsafe fn launch(self, link: &mut dyn Collectives) -> Result<()> {
        let count = self.transfers.len();
        let mut transfers = self.transfers.into_iter();
        self.product.launch(|launched| match (launched > 0).then(|| transfers.next()).flatten() {
            // SAFETY: the caller vouches for the memory, and later chunks write other rows.
            Some(transfer) => unsafe { link.start(self.device, transfer) },
            None => Ok(()),
        })?;
        (0..count).try_for_each(|_| link.finish())?;
        self.epilogue.launch(|_| Ok(()))
    }
}
