//! What the streams of one device share: above all the memory cache, which is the kernels that are loaded there.

use std::any::Any;
use std::convert::Infallible;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};

use dashmap::DashMap;
use kernsmith_codegen::kernel::{Sku, Spec};
use kernsmith_codegen::memo::Memo;

use super::alarm::Alarm;
use super::background::Background;
use super::launch::Loaded;
use super::recurrence::Recurrence;
use crate::cache::{Counters, HitCounter};
use crate::compile::in_parallel;
use crate::process::{ExitDelay, PerProcess, ProcessBound};
use crate::{Compiler, Config, Device, Error, Result};

pub(crate) struct Context {
    /// No other context of the process ever has it.
    pub id: u64,
    pub compiler: Compiler,
    /// Makes each kernel compile once, however many threads ask.
    by_sku: DashMap<Sku, Arc<Slot>>,
    /// In front of it, so that a hit renders nothing and takes no lock.
    by_spec: Memo<Loaded>,
    hits: HitCounter,
    /// What the tuner has chosen.
    pub winners: Memo<Box<dyn Any + Send + Sync>>,
    /// For each stream that the kernels have been lent to.
    alarms: Memo<Arc<Alarm>>,
    /// Whether each kernel that has been asked about was at hand then.
    pub at_hand: Memo<bool>,
    /// Those that a call has looked for and could do without, each rendered once.
    wanted: Memo<Sku>,
    pub(super) background: Background,
    pub(super) recurrence: OnceLock<Recurrence>,
}

#[derive(Default)]
struct Slot {
    kernel: OnceLock<Loaded>,
    /// A kernel that has been compiled in the background, or warmed if loading it would run a user's code.
    unopened: OnceLock<Vec<u8>>,
    loading: PerProcess<Mutex<()>>,
}

impl Slot {
    fn is_ready(&self) -> bool {
        self.kernel.get().is_some() || self.unopened.get().is_some()
    }
}

impl Context {
    pub fn new(config: &Config) -> Arc<Context> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Context {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            compiler: Compiler::new(config),
            by_sku: DashMap::new(),
            by_spec: Memo::new(),
            hits: HitCounter::default(),
            winners: Memo::new(),
            alarms: Memo::new(),
            at_hand: Memo::new(),
            wanted: Memo::new(),
            background: Background::default(),
            recurrence: OnceLock::new(),
        })
    }

    #[inline]
    pub fn config(&self) -> &Config {
        self.compiler.config()
    }

    /// A caller may make a device for its stream at every call, and each must hear of the last one's bad indices.
    pub fn alarm_of_stream(&self, stream: &impl Hash) -> Arc<Alarm> {
        let Ok(alarm) = self.alarms.get_or_try(stream, || Ok::<_, Infallible>(Arc::default()));
        alarm.clone()
    }

    /// Whether a kernel has been loaded or warmed.
    pub fn has(&self, sku: &Sku) -> bool {
        self.by_sku.get(sku).is_some_and(|slot| slot.is_ready())
    }

    /// Has `fill` work on a kernel's slot, which no other thread does meanwhile.
    fn with_slot<R>(&self, sku: &Sku, fill: impl FnOnce(&Slot) -> R) -> R {
        // The shard's lock ends with this statement. Only the slot's own is held while compiling.
        let slot = self.by_sku.entry(sku.clone()).or_default().clone();
        let _loading = slot.loading.get().lock().unwrap_or_else(PoisonError::into_inner);
        if slot.is_ready() {
            self.hits.add();
        }
        fill(&slot)
    }

    /// Gets a kernel's binary, for a later call to load.
    pub(super) fn compile(&self, sku: &Sku) -> Result<()> {
        let _delay = ExitDelay::begin();
        self.with_slot(sku, |slot| {
            if !slot.is_ready() {
                _ = slot.unopened.set(self.compiler.binary(sku)?);
            }
            Ok(())
        })
    }
}

impl Device {
    #[inline]
    pub(super) fn kernel<S: Spec>(&self, spec: &S) -> Result<&Loaded> {
        let mut hit = true;
        let kernel = self.context().by_spec.get_or_try(&spec.key(), || {
            hit = false;
            self.load(&Sku::new(spec, self.target())?)
        })?;
        if hit {
            self.context().hits.add();
        }
        Ok(kernel)
    }

    /// The kernel if it needs no compiling, and otherwise its SKU.
    pub(super) fn kernel_at_hand<S: Spec>(&self, spec: &S) -> Result<Result<&Loaded, &Sku>> {
        let context = self.context();
        if let Ok(kernel) = context.by_spec.get_or_try(&spec.key(), || Err(())) {
            context.hits.add();
            return Ok(Ok(kernel));
        }
        let sku = context.wanted.get_or_try(&spec.key(), || Sku::new(spec, self.target()))?;
        if !context.has(sku) && !context.compiler.is_bundled(sku) {
            return Ok(Err(sku));
        }
        context.by_spec.get_or_try(&spec.key(), || self.load(sku)).map(Ok)
    }

    #[cold]
    fn load(&self, sku: &Sku) -> Result<Loaded> {
        let compiler = &self.context().compiler;
        let _delay = ExitDelay::begin();
        self.context().with_slot(sku, |slot| {
            if let Some(kernel) = slot.kernel.get() {
                return Ok(kernel.clone());
            }
            let binary = slot.unopened.get().cloned().map_or_else(|| compiler.binary(sku), Ok)?;
            let kernel = self.backend().load(&binary, sku, compiler.config())?;
            Ok(slot.kernel.get_or_init(|| Loaded(kernel)).clone())
        })
    }

    fn warm_one(&self, sku: &Sku) -> Result<()> {
        if self.backend().loading_runs_code() {
            self.context().compile(sku)
        } else {
            self.load(sku).map(drop)
        }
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

    /// The kernels that have been loaded here or left to the background, by name. A [`Record`](crate::Record) saves them.
    pub fn loaded(&self) -> Vec<Sku> {
        let mut all = self.context().background.asked();
        let loaded = self.context().by_sku.iter().filter(|entry| entry.is_ready());
        all.extend(loaded.map(|entry| entry.key().clone()));
        let mut skus: Vec<Sku> = all.into_iter().collect();
        skus.sort_by_cached_key(Sku::to_string);
        skus
    }

    /// Where this device's kernels have come from so far.
    pub fn counters(&self) -> Counters {
        let Context { hits, background, compiler, .. } = &**self.context();
        Counters {
            memory_hits: hits.total(),
            background_kernels: background.asked_count() as u64,
            general_runs: background.general_runs.load(Ordering::Relaxed),
            ..compiler.counters()
        }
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
