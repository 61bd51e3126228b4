//! The handshake, by which the ranks make sure that they are doing the same thing.

use kernsmith_codegen::gemm::{self, Part, Side};

use super::collectives::{Collectives, Span};
use super::schedule::Ring;
use super::staging::Staging;
use super::{Form, Options};
use crate::gemm::Job;
use crate::gemm::task::Task;
use crate::{Device, OpError, Result};

/// Each rank tells the others what it is about to do, or why it cannot, in this many bytes.
const MESSAGE_BYTES: usize = 256;

/// Checks what is asked of every form, and says in words all that the ranks must agree on.
pub(super) fn describe(form: Form, job: &Job, device: &Device, options: &Options) -> Result<String> {
    let refusal = |reason| Err(OpError::misuse("a distributed product", reason).into());
    if job.family.task != Task::Product {
        return refusal("the job must be a `matmul`");
    }
    if job.has(Part::Offsets) || job.has(Part::Picks) {
        return refusal("the rows can be neither grouped nor gathered");
    }
    if job.has(Part::RowSums(Side::A)) || job.has(Part::RowSums(Side::B)) {
        return refusal("an operand's rows are not summed, as no rank need have them whole");
    }
    if job.device()?.stream() != device.stream() {
        return refusal("the output must be on the communicator's device and stream");
    }
    let matrix = |side| job.with_operands(|operands| gemm::Matrix::new(operands, side));
    let a = matrix(Side::A)?;
    let b = matrix(Side::B)?;
    let out = matrix(Side::D)?;
    if a.batched || b.batched {
        return refusal("the operands can have no batch axis");
    }
    let [a, b, out] = [a, b, out].map(|matrix| format!("{} {:?}", matrix.format, &matrix.shape[1..]));
    let scaled = if job.has(Part::TensorScale(Side::A)) { " under a tensor scale" } else { "" };
    let Options { chunks, spared, partial_sums, .. } = options;
    Ok(format!(
        "{form:?} of {a}{scaled} by {b} to {out}, in up to {chunks} chunks with {partial_sums} sums, sparing {spared}"
    ))
}

/// Gives every rank's message.
pub(super) fn exchange(
    link: &mut dyn Collectives,
    device: &Device,
    ring: Ring,
    staging: &mut Staging,
    own: &str,
) -> Result<Vec<String>> {
    let mut bytes = vec![b' '; ring.size * MESSAGE_BYTES];
    let length = own.len().min(MESSAGE_BYTES);
    bytes[ring.rank * MESSAGE_BYTES..][..length].copy_from_slice(&own.as_bytes()[..length]);
    let messages = staging.reserve(device, bytes.len())?;
    messages.write_bytes(0, &bytes)?;
    let all = Span { address: messages.view().buffer_address(), bytes: bytes.len() };
    // SAFETY: the communicator keeps the memory until the transfer has finished or been abandoned.
    unsafe { link.start(device, ring.gather(&[all], 1..ring.size))? };
    link.finish()?;
    let text = |message: &[u8]| String::from_utf8_lossy(message).trim_end().to_owned();
    Ok(messages.to_vec()?.chunks(MESSAGE_BYTES).map(text).collect())
}
