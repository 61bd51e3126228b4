//! The calls of PyTorch that every op makes. They are made from here, as a Python frame costs as much as one of them.

use dlpark::python::consumer::exchange::ExchangeApi;
use pyo3::prelude::*;
use pyo3::{Borrowed, intern};

pub struct Torch {
    forward_mode: Py<PyModule>,
    is_tracing: Py<PyAny>,
    count_dispatch_modes: Py<PyAny>,
    increment_version: Py<PyAny>,
    complex_dtypes: [Py<PyAny>; 2],
    pub empty_like: Py<PyAny>,
    /// DLPack's way to describe a tensor with no call of Python. Older versions have none.
    pub exchange: Option<Exchange>,
}

pub struct Exchange(pub ExchangeApi);

// SAFETY: it points to a table of functions that never changes and lasts as long as the process.
unsafe impl Send for Exchange {}
// SAFETY: the same.
unsafe impl Sync for Exchange {}

impl Torch {
    pub fn new(tensor: Borrowed<PyAny>) -> PyResult<Torch> {
        let py = tensor.py();
        let torch = py.import("torch")?;
        let native = |name: &str| torch.getattr("_C")?.getattr(name).map(Bound::unbind);
        Ok(Torch {
            forward_mode: py.import("torch.autograd.forward_ad")?.unbind(),
            is_tracing: native("_is_tracing")?,
            count_dispatch_modes: native("_len_torch_dispatch_stack")?,
            increment_version: native("_increment_version")?,
            complex_dtypes: [torch.getattr("complex64")?.unbind(), torch.getattr("complex128")?.unbind()],
            empty_like: torch.getattr("empty_like")?.unbind(),
            exchange: ExchangeApi::from_object(tensor)?.map(Exchange),
        })
    }

    /// Whether tensors may have tangents, or calls may be being recorded.
    #[inline]
    pub fn is_in_a_mode(&self, py: Python) -> PyResult<bool> {
        Ok(self.forward_mode.bind(py).getattr(intern!(py, "_current_level"))?.extract::<i64>()? >= 0
            || self.is_tracing.bind(py).call0()?.is_truthy()?
            || self.count_dispatch_modes.bind(py).call0()?.is_truthy()?)
    }

    /// Autograd then notices if it had saved the old values.
    #[inline]
    pub fn note_write(&self, tensor: &Bound<PyAny>) -> PyResult<()> {
        self.increment_version.bind(tensor.py()).call1(((tensor,),)).map(drop)
    }

    /// Whether there is more to a tensor than DLPack tells: a gradient, or a sign that is yet to be applied.
    #[inline]
    pub fn has_hidden_state(&self, tensor: &Bound<PyAny>) -> PyResult<bool> {
        let py = tensor.py();
        Ok(tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            || tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?
            || (self.is_complex(tensor)? && tensor.call_method0(intern!(py, "is_conj"))?.is_truthy()?))
    }

    /// A method lets go of the GIL, so an attribute is cheaper to ask.
    #[inline]
    fn is_complex(&self, tensor: &Bound<PyAny>) -> PyResult<bool> {
        let dtype = tensor.getattr(intern!(tensor.py(), "dtype"))?;
        Ok(self.complex_dtypes.iter().any(|own| own.is(&dtype)))
    }
}
