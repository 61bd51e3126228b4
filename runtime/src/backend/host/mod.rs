//! The host device. It runs a kernel's own text, compiled to a shared library, with blocks on a pool of threads.

mod block;
mod checker;
mod fault;
mod frame;
mod image;
mod pool;
mod queue;

use std::io::Write;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use arrayvec::ArrayVec;
use block::Stacks;
use checker::Checker;
pub(crate) use checker::Extent;
pub use fault::{Fault, FaultKind};
use frame::{Entry, Frame, Span};
use kernsmith_codegen::kernel::{Geometry, Limits, MAX_PARAMETERS, Parameters, Sku, Target};
pub(crate) use queue::Host;
use rayon::prelude::*;
use tempfile::TempPath;

use crate::nvidia::loader_message;
use crate::process::PerProcess;
use crate::{Error, Result};

/// Fewer threads than this finish sooner than another worker wakes.
const THREADS_PER_TASK: usize = 16 << 10;
/// A thread that is a coroutine costs about this many plain ones.
const COROUTINE_COST: usize = 16;
/// Enough that workers which finish early find more.
const TASKS_PER_WORKER: usize = 8;
/// Each needs a stack for every thread of a block, and a process may have only so many mappings.
const MAX_COOPERATIVE_WORKERS: usize = 16;

/// A loaded kernel.
pub(crate) struct HostKernel {
    entry: Entry,
    /// Whether it has barriers or shuffles, so that a block's threads must be coroutines.
    cooperative: bool,
    parameter_sizes: Vec<usize>,
    checked: Option<Checked>,
    sku: String,
    _library: libloading::Library,
}

struct Checked {
    /// Kept for its line numbers.
    binary: Vec<u8>,
    /// A checked kernel keeps its indices in plain statics.
    one_at_a_time: PerProcess<Mutex<()>>,
}

/// One launch, as every worker sees it.
struct Launch<'a> {
    kernel: &'a HostKernel,
    geometry: &'a Geometry,
    parameters: &'a [usize],
}

/// A file for the loader or a tool to read. Hold an `ExitDelay` while it lives, or it may be left behind.
fn temporary_copy(binary: &[u8]) -> Result<TempPath> {
    let suffix = std::env::consts::DLL_SUFFIX;
    let file = tempfile::Builder::new().prefix("kernsmith-").rand_bytes(16).suffix(suffix).tempfile();
    let written = file.and_then(|mut file| file.write_all(binary).map(|()| file.into_temp_path()));
    written.map_err(Error::io(&std::env::temp_dir()))
}

impl HostKernel {
    pub fn load(binary: &[u8], sku: &Sku, checked: bool) -> Result<HostKernel> {
        let file = temporary_copy(binary)?;
        let unloadable = |error| {
            let advice = "TMPDIR must be a folder that programs may run from";
            Error::unsupported(format!("{sku} cannot be loaded: {}; {advice}", loader_message(&error)))
        };
        // SAFETY: the library is the C++ compiler's own output or has passed its checksum, and the
        // signatures are those of `prelude/host/entry.cuh`.
        let library = unsafe { libloading::Library::new(file.as_os_str()) }.map_err(unloadable)?;
        // SAFETY: the same.
        let entry = *unsafe { library.get::<Entry>("kernsmith_run") }.map_err(unloadable)?;
        // SAFETY: it is never called.
        let cooperative = unsafe { library.get::<extern "C" fn()>("kernsmith_cooperative") }.is_ok();
        // SAFETY: the same signatures. A kernel from a record has the text that it was saved with, which may lack it.
        let size_of = unsafe { library.get::<extern "C" fn(u64) -> u64>("kernsmith_parameter_size") }.ok();
        let sizes = (0..).map_while(|position| Some(size_of.as_ref()?(position) as usize));
        let parameter_sizes = sizes.take_while(|&size| size > 0).collect();
        let checked = checked.then(|| Checked { binary: binary.to_vec(), one_at_a_time: PerProcess::new() });
        Ok(HostKernel {
            entry,
            cooperative,
            parameter_sizes,
            checked,
            sku: sku.to_string(),
            _library: library,
        })
    }

    /// Refuses parameters that the kernel would read past.
    fn check_parameters(&self, parameters: &Parameters) -> Result<()> {
        let mut given = parameters.sizes();
        let Some(position) = self.parameter_sizes.iter().position(|&size| given.next() < Some(size)) else {
            return Ok(());
        };
        let size = self.parameter_sizes[position];
        Err(Error::unsupported(format!(
            "{} takes {size} bytes as parameter {position}, and is given fewer",
            self.sku
        )))
    }

    /// Runs the whole grid before it returns.
    ///
    /// # Safety
    /// As for [`crate::launch::launch`], which has checked the geometry.
    pub unsafe fn launch(
        &self,
        geometry: &Geometry,
        parameters: &Parameters,
        extents: impl Iterator<Item = Extent>,
    ) -> Result<()> {
        super::check_shared_bytes(geometry.shared_bytes, Limits::from(Target::HOST).shared_bytes)?;
        if geometry.cluster != [1; 3] {
            return Err(Error::unsupported("clusters of more than one block need a GPU of sm_90 or later"));
        }
        self.check_parameters(parameters)?;
        let parameters: ArrayVec<usize, MAX_PARAMETERS> =
            parameters.pointers().map(|pointer| pointer.expose_provenance()).collect();
        let launch = Launch { kernel: self, geometry, parameters: &parameters };
        let blocks: usize = geometry.grid.iter().product();
        if let Some(checked) = &self.checked {
            let _alone = checked.one_at_a_time.get().lock().unwrap_or_else(PoisonError::into_inner);
            // SAFETY: the caller vouches for the kernel.
            return unsafe { launch.run(0..blocks, Some(Checker::new(self.entry, extents.collect())?)) };
        }

        let thread_cost = if self.cooperative { COROUTINE_COST } else { 1 };
        let work = blocks.saturating_mul(launch.threads()).saturating_mul(thread_cost);
        let tasks = (work / THREADS_PER_TASK).min(blocks);
        if tasks <= 1 {
            // SAFETY: the same.
            return unsafe { launch.run(0..blocks, None) };
        }
        pool::run(|| {
            let workers = rayon::current_num_threads();
            let max_tasks = if self.cooperative {
                workers.min(MAX_COOPERATIVE_WORKERS)
            } else {
                TASKS_PER_WORKER * workers
            };
            let share = blocks.div_ceil(tasks.min(max_tasks));
            // SAFETY: the same; CUDA promises no order among blocks either.
            let run_share = |first: usize| unsafe { launch.run(first..blocks.min(first + share), None) };
            (0..blocks).into_par_iter().step_by(share).try_for_each(run_share)
        })
    }
}

impl Launch<'_> {
    fn threads(&self) -> usize {
        self.geometry.block.iter().product()
    }

    /// Runs some blocks on this thread.
    unsafe fn run(&self, blocks: Range<usize>, mut checker: Option<Checker>) -> Result<()> {
        let mut shared = vec![0u128; self.geometry.shared_bytes.div_ceil(size_of::<u128>())];
        let frame = Frame::new(self.geometry, self.parameters, shared.as_mut_ptr().cast());
        if !self.kernel.cooperative && checker.is_none() {
            // SAFETY: the caller vouches for the kernel, and this one never calls back.
            unsafe { (self.kernel.entry)(&frame, Span::from(blocks), Span::from(0..self.threads())) };
            return Ok(());
        }
        let mut stacks = Stacks::take(self.threads())?;
        for block in blocks {
            if let Some(checker) = &mut checker {
                checker.begin_block(frame.dynamic_shared.addr(), self.geometry.shared_bytes);
            }
            // SAFETY: the caller vouches for the kernel.
            let outcome =
                unsafe { block::run(self.kernel.entry, &frame, block, stacks.as_mut(), checker.as_mut()) };
            outcome
                .map_err(|stop| Error::Fault(Box::new(stop.into_fault(self.kernel, self.geometry, block))))?;
        }
        Ok(())
    }
}
