//! The calls of PyTorch that every op makes. They are made from here, as a Python frame costs as much as one of them.

use pyo3::intern;
use pyo3::prelude::*;

pub struct Torch {
    forward_mode: Py<PyModule>,
    is_tracing: Py<PyAny>,
    count_dispatch_modes: Py<PyAny>,
    increment_version: Py<PyAny>,
    pub empty_like: Py<PyAny>,
}

impl Torch {
    pub fn new(py: Python) -> PyResult<Torch> {
        let torch = py.import("torch")?;
        let native = |name: &str| torch.getattr("_C")?.getattr(name).map(Bound::unbind);
        Ok(Torch {
            forward_mode: py.import("torch.autograd.forward_ad")?.unbind(),
            is_tracing: native("_is_tracing")?,
            count_dispatch_modes: native("_len_torch_dispatch_stack")?,
            increment_version: native("_increment_version")?,
            empty_like: torch.getattr("empty_like")?.unbind(),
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
    pub fn has_hidden_state(tensor: &Bound<PyAny>) -> PyResult<bool> {
        let py = tensor.py();
        Ok(tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            || tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?
            || tensor.call_method0(intern!(py, "is_conj"))?.is_truthy()?)
    }
}
