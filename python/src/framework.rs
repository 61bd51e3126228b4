//! What differs between frameworks. `kernsmith/_frameworks.py` knows them, and this keeps its answers.

use pyo3::Borrowed;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use crate::torch::Torch;

#[pyclass(frozen)]
pub struct Framework {
    /// The Python object, which is one for all of a framework's array types.
    pub object: Py<PyAny>,
    /// Its method, ready to call.
    pub empty: Py<PyAny>,
    pub torch: Option<Torch>,
    pub is_immutable: bool,
    /// Whether a call can run on its current stream, and so need not wait.
    pub has_stream: bool,
}

impl Framework {
    /// None for what is no array.
    #[inline]
    pub fn of<'py>(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Option<Bound<'py, Framework>>> {
        static BY_TYPE: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
        let py = object.py();
        let by_type = BY_TYPE.get_or_init(py, || PyDict::new(py).unbind()).bind(py);
        let own_type = object.get_type();
        if let Some(known) = by_type.get_item(&own_type)? {
            return Ok(known.cast_into_exact().ok());
        }
        let found = py.import("kernsmith._frameworks")?.call_method1("framework_of", (&own_type,))?;
        let framework =
            (!found.is_none()).then(|| Bound::new(py, Framework::new(found, object)?)).transpose()?;
        by_type.set_item(own_type, &framework)?;
        Ok(framework)
    }

    fn new(object: Bound<PyAny>, array: Borrowed<PyAny>) -> PyResult<Framework> {
        Ok(Framework {
            empty: object.getattr("empty")?.unbind(),
            torch: object.getattr("name")?.eq("torch")?.then(|| Torch::new(array)).transpose()?,
            is_immutable: object.getattr("is_immutable")?.is_truthy()?,
            has_stream: object.getattr("has_stream")?.is_truthy()?,
            object: object.unbind(),
        })
    }
}
