//! The memory cache: the kernels that are loaded on one device.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};

use dashmap::DashMap;
use kernsmith_codegen::kernel::{Sku, Spec};
use kernsmith_codegen::memo::Memo;

use super::alarm::Alarm;
use crate::cache::{Counters, HitCounter};
use crate::compile::in_parallel;
use crate::process::{ExitDelay, PerProcess, ProcessBound};
use crate::{Compiler, Config, Device, Error, Result, cuda, host};

pub(super) enum Kernel {
    Cuda(cuda::Function),
    Host(host::Library),
}

pub(super) struct Kernels {
    pub compiler: Compiler,
    /// Makes each kernel compile once, however many threads ask.
    by_sku: DashMap<Sku, Arc<Slot>>,
    /// In front of it, so that a hit renders nothing and takes no lock.
    by_spec: Memo<Arc<Kernel>>,
    hits: HitCounter,
    /// What the tuner has chosen.
    pub winners: Memo<Box<dyn Any + Send + Sync>>,
    /// For each stream that the kernels have been lent to.
    pub alarms: Memo<Arc<Alarm>>,
    /// Whether a bundle has each kernel that has been asked about.
    pub bundled: Memo<bool>,
}

#[derive(Default)]
struct Slot {
    kernel: OnceLock<Arc<Kernel>>,
    /// A host kernel that has been warmed. Opening it would run a user's C++, which only a launch may do.
    unopened: OnceLock<Vec<u8>>,
    loading: PerProcess<Mutex<()>>,
}

impl Slot {
    fn is_ready(&self) -> bool {
        self.kernel.get().is_some() || self.unopened.get().is_some()
    }
}

impl Kernels {
    pub fn new(config: &Config) -> Kernels {
        Kernels {
            compiler: Compiler::new(config),
            by_sku: DashMap::new(),
            by_spec: Memo::new(),
            hits: HitCounter::default(),
            winners: Memo::new(),
            alarms: Memo::new(),
            bundled: Memo::new(),
        }
    }
}

impl Device {
    #[inline]
    pub(super) fn kernel<S: Spec>(&self, spec: &S) -> Result<&Arc<Kernel>> {
        let mut hit = true;
        let kernel = self.kernels().by_spec.get_or_try(&(S::FAMILY, spec), || {
            hit = false;
            self.load(&Sku::new(spec, self.target())?)
        })?;
        if hit {
            self.kernels().hits.add();
        }
        Ok(kernel)
    }

    /// Has `fill` work on a kernel's slot, which no other thread does meanwhile.
    fn with_slot<R>(&self, sku: &Sku, fill: impl FnOnce(&Slot) -> R) -> R {
        // The shard's lock ends with this statement. Only the slot's own is held while compiling.
        let slot = self.kernels().by_sku.entry(sku.clone()).or_default().clone();
        let _loading = slot.loading.get().lock().unwrap_or_else(PoisonError::into_inner);
        if slot.is_ready() {
            self.kernels().hits.add();
        }
        fill(&slot)
    }

    #[cold]
    fn load(&self, sku: &Sku) -> Result<Arc<Kernel>> {
        let compiler = &self.kernels().compiler;
        let _delay = ExitDelay::begin();
        self.with_slot(sku, |slot| {
            if let Some(kernel) = slot.kernel.get() {
                return Ok(kernel.clone());
            }
            let binary = slot.unopened.get().cloned().map_or_else(|| compiler.binary(sku), Ok)?;
            let kernel = match self.gpu() {
                Some(gpu) => Kernel::Cuda(gpu.load(&binary, &sku.full_source().entry)?),
                None => Kernel::Host(host::Library::load(&binary, sku, compiler.config().checked)?),
            };
            Ok(slot.kernel.get_or_init(|| Arc::new(kernel)).clone())
        })
    }

    fn warm_one(&self, sku: &Sku) -> Result<()> {
        if self.gpu().is_some() {
            return self.load(sku).map(drop);
        }
        let _delay = ExitDelay::begin();
        self.with_slot(sku, |slot| {
            if !slot.is_ready() {
                _ = slot.unopened.set(self.kernels().compiler.binary(sku)?);
            }
            Ok(())
        })
    }

    /// Compiles and loads these kernels in parallel, whatever target they name, so that no call waits for them.
    /// It runs none of their code.
    pub fn warm(&self, skus: &[Sku]) -> Result<()> {
        self.warm_while(skus, || true)
    }

    fn warm_while(&self, skus: &[Sku], is_wanted: impl Fn() -> bool + Sync) -> Result<()> {
        let warm =
            |sku: &Sku| if is_wanted() { self.warm_one(&sku.for_target(self.target())) } else { Ok(()) };
        in_parallel(skus, warm).map(drop)
    }

    /// Does [`Device::warm`] on other threads. A call that needs a kernel meanwhile does not compile it twice.
    pub fn warm_in_background(&self, skus: Vec<Sku>) -> Result<Warming> {
        let (device, is_wanted) = (self.clone(), Arc::new(AtomicBool::new(true)));
        let flag = is_wanted.clone();
        let warm = move || device.warm_while(&skus, || flag.load(Ordering::Relaxed));
        let thread = thread::Builder::new().name("kernsmith-warm".to_owned()).spawn(warm);
        let thread = thread.map_err(Error::no_thread)?;
        Ok(Warming { thread: ProcessBound::new("the warming", Some(thread)), is_wanted })
    }

    /// The kernels that have been loaded here, by name. A [`Record`](crate::Record) saves them.
    pub fn loaded(&self) -> Vec<Sku> {
        let loaded = self.kernels().by_sku.iter().filter(|entry| entry.is_ready());
        let mut skus: Vec<Sku> = loaded.map(|entry| entry.key().clone()).collect();
        skus.sort_by_cached_key(Sku::to_string);
        skus
    }

    /// Where this device's kernels have come from so far.
    pub fn counters(&self) -> Counters {
        Counters { memory_hits: self.kernels().hits.total(), ..self.kernels().compiler.counters() }
    }
}

/// Kernels that are being compiled in the background.
///
/// Dropping it skips those that have not begun, and waits for the others.
#[derive(Debug)]
#[must_use = "dropping it stops the warming"]
pub struct Warming {
    thread: ProcessBound<Option<JoinHandle<Result<()>>>>,
    is_wanted: Arc<AtomicBool>,
}

impl Warming {
    /// Waits until all are loaded, and reports the first that failed.
    pub fn wait(mut self) -> Result<()> {
        let Some(thread) = self.thread.get_mut()?.take() else { return Ok(()) };
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Warming {
    fn drop(&mut self) {
        self.is_wanted.store(false, Ordering::Relaxed);
        if let Ok(Some(thread)) = self.thread.get_mut().map(Option::take) {
            _ = thread.join();
        }
    }
}
