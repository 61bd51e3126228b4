//! Choosing among a family's candidates by timing them.

use std::fmt::Display;
use std::hash::Hash;

use kernsmith_codegen::kernel::Spec;
use kernsmith_runtime::memory::uninitialized;
use kernsmith_runtime::tuner;

use super::recorder::{Recorder, SkuSet, record_tape};
use super::tape::Tape;
use crate::{Arg, DType, Device, Result, Tensor};

impl Recorder<'_> {
    /// Whether [`Recorder::tune`] can have an answer: the job is about to run, and its device [tunes](crate::Config::tune).
    #[inline]
    pub fn is_tuning(&self) -> bool {
        self.device().is_some_and(tuner::is_on)
    }

    /// The fastest of some `candidates`, of which the first must be the rules' own choice, whose kernel is `default`.
    ///
    /// They are timed once for that kernel, those candidates and each power of 4 in the size of the `work`, and the winner is kept in
    /// the disk cache under the name that it displays as. `record` describes the call with one candidate, on operands
    /// whose outputs are scratch memory. If nothing can be timed now, the answer is the first.
    pub fn tune<C: Copy + Display + Hash + Send + Sync + 'static>(
        &self,
        default: &impl Spec,
        work: usize,
        operands: &[Arg],
        candidates: &[C],
        record: impl Fn(C, &[Arg], &mut Recorder) -> Result<()>,
    ) -> Result<Option<C>> {
        let first = candidates.first().copied();
        let Some(device) = self.device().filter(|_| self.is_tuning() && first.is_some()) else {
            return Ok(first);
        };
        let mut is_warm = false;
        let mut workspace = None;
        let trial = |candidate, stand_ins: &mut [Arg]| {
            if !std::mem::replace(&mut is_warm, true) {
                warm(device, candidates, |candidate, recorder| record(candidate, stand_ins, recorder))?;
            }
            let tape = record_tape(device, |recorder| record(candidate, stand_ins, recorder))?;
            // SAFETY: the family vouches for its launches, on any operands that it accepts.
            unsafe { run(&tape, device, stand_ins, &mut workspace) }
        };
        Ok(tuner::choose(device, default, work, operands, candidates, trial)?.or(first))
    }
}

/// Compiles all the candidates at once, as each may take a second.
fn warm<C: Copy>(
    device: &Device,
    candidates: &[C],
    record: impl Fn(C, &mut Recorder) -> Result<()>,
) -> Result<()> {
    let mut listed = SkuSet::default();
    for &candidate in candidates {
        record(candidate, &mut Recorder::listing(&mut listed, device.limits(), false))?;
    }
    // One that fails here is dealt with in its trial.
    _ = device.warm(&listed.skus);
    Ok(())
}

/// The workspace is kept from one trial to the next, so that allocating it is not timed.
///
/// # Safety
/// The launches must be free of undefined behaviour on `operands` and a workspace.
unsafe fn run(
    tape: &Tape,
    device: &Device,
    operands: &mut [Arg],
    workspace: &mut Option<Tensor<u8>>,
) -> Result<()> {
    let size = tape.workspace_size;
    let workspace = match workspace.take().filter(|kept| kept.shape()[0] >= size) {
        Some(kept) => workspace.insert(kept),
        // SAFETY: a family reads only what its earlier launches wrote there, and nothing else sees it.
        None => workspace.insert(unsafe { uninitialized(device, DType::U8, &[size])? }),
    };
    let address = workspace.view().buffer_address();
    let args: Vec<Arg> = operands.iter_mut().map(Arg::reborrow).chain([workspace.into()]).collect();
    // SAFETY: the caller vouches for the launches. They write only scratch memory, so they need no turn.
    unsafe { tape.launch(0..tape.len(), device, &args, address) }
}
