//! The devices that calls run on, and their settings.

use std::cell::RefCell;
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use kernsmith::cudarc::driver::result::ctx;
use kernsmith::cudarc::driver::sys::CUcontext;
use kernsmith::{Config, Device};
use pyo3::prelude::*;

use crate::Raise;

/// A thread seldom has more, and CuPy's come and go.
const STREAMS_KEPT: usize = 16;

static TUNES: AtomicBool = AtomicBool::new(false);
static SPECIALIZES: AtomicBool = AtomicBool::new(true);

/// Sets how later calls choose their kernels. Whatever is not given stays as it is.
///
/// With `tune`, the first call of a kind also times its rivals. With `specialize`, a shape that recurs gets kernels of its own.
#[pyfunction]
#[pyo3(signature = (*, tune = None, specialize = None))]
pub fn configure(tune: Option<bool>, specialize: Option<bool>) {
    tune.inspect(|&tune| TUNES.store(tune, Relaxed));
    specialize.inspect(|&specialize| SPECIALIZES.store(specialize, Relaxed));
}

/// Waits for the kernels that recurring shapes have earned on the device of an array, so that later calls use them.
#[cfg(feature = "package")]
#[pyfunction]
pub fn finish_specializing(like: &Bound<PyAny>) -> PyResult<()> {
    let call = crate::Call::new(like.py());
    let device = call.read(like)?.device().clone();
    like.py().detach(|| device.finish_specializing());
    Ok(())
}

/// Whose memory an array is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Host,
    Cuda(usize),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Host => f.write_str("host"),
            Location::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Choice {
    location: Location,
    tunes: bool,
    specializes: bool,
}

impl Location {
    fn choice(self) -> Choice {
        Choice { location: self, tunes: TUNES.load(Relaxed), specializes: SPECIALIZES.load(Relaxed) }
    }

    /// A device there with a stream of our own, for memory that outlasts a call.
    pub fn own_device(self, py: Python) -> PyResult<Device> {
        // It is locked only with the GIL, so never across a fork.
        static OPENED: Mutex<Vec<(Choice, Device)>> = Mutex::new(vec![]);
        let choice = self.choice();
        let find = |opened: &[(Choice, Device)]| {
            opened.iter().find(|(own, _)| *own == choice).map(|(_, own)| own.clone())
        };
        if let Some(known) = find(&OPENED.lock().unwrap_or_else(PoisonError::into_inner)) {
            return Ok(known);
        }
        let config = config(py)?
            .device(self.to_string())
            .tune(choice.tunes)
            .specialize_in_background(choice.specializes);
        let device = py.detach(|| Device::open(&config)).raise()?;
        OPENED.lock().unwrap_or_else(PoisonError::into_inner).push((choice, device.clone()));
        Ok(device)
    }

    /// This thread's device there, on a framework's stream.
    ///
    /// # Safety
    /// The stream must be one of that GPU's primary context, and outlast the work that the device is given.
    #[inline]
    pub unsafe fn device_on(self, py: Python, stream: usize) -> PyResult<Device> {
        thread_local!(static KNOWN: RefCell<Vec<(Choice, usize, Device)>> = const { RefCell::new(vec![]) });
        let choice = self.choice();
        let find = |known: &Vec<(Choice, usize, Device)>| {
            known.iter().find(|known| (known.0, known.1) == (choice, stream)).map(|known| known.2.clone())
        };
        if let Some(device) = KNOWN.with_borrow(find) {
            return Ok(device);
        }
        let own = self.own_device(py)?;
        let device = match own.stream() {
            // SAFETY: the caller vouches for it.
            Some(ours) => own.with_stream(unsafe { ours.context().wrap_borrowed_stream(stream as _) }),
            // Each thread must hear of its own bad indices.
            None => own.on_new_stream(),
        };
        let device = device.raise()?;
        KNOWN.with_borrow_mut(|known| {
            known.truncate(STREAMS_KEPT - 1);
            known.insert(0, (choice, stream, device.clone()));
        });
        Ok(device)
    }
}

/// The environment's settings, with NVIDIA's libraries looked for among this Python's packages first.
pub fn config(py: Python) -> PyResult<Config> {
    let sites = py
        .import("sys")?
        .getattr("path")?
        .try_iter()?
        .filter_map(|site| site.ok()?.extract::<PathBuf>().ok());
    kernsmith::__private::set_python_sites(sites.filter(|site| site.is_absolute()).collect());
    Ok(Config::new())
}

/// Puts back the thread's CUDA context, as a framework takes that for its current GPU.
pub struct ContextGuard(Option<CUcontext>);

impl ContextGuard {
    /// A framework that has an array on a GPU has loaded the driver.
    #[inline]
    pub fn at(location: Location) -> ContextGuard {
        ContextGuard(if location == Location::Host { None } else { ctx::get_current().ok().flatten() })
    }
}

impl Drop for ContextGuard {
    #[inline]
    fn drop(&mut self) {
        if let Some(context) = self.0.filter(|&own| ctx::get_current() != Ok(Some(own))) {
            // SAFETY: it was current when the call began, and its framework keeps it.
            _ = unsafe { ctx::set_current(context) };
        }
    }
}
