//! Published models' weights.

use std::path::PathBuf;

use kernsmith::gemm::{self, Linear, Matrix, Quantized};
use pyo3::prelude::*;

use super::converted;
use crate::{Call, Raise};

/// A model's weights, from a folder, a safetensors file or a GGUF file.
///
/// Whatever it loads goes to the device of an array that it is given as `like`, and arrays are of that one's kind.
#[pyclass(frozen, module = "kernsmith")]
pub struct Checkpoint(gemm::Checkpoint<'static>);

/// A linear layer's weight as it was shipped, in kernsmith's own memory. `matmul` and `dequantize` take it.
#[pyclass(frozen, module = "kernsmith")]
pub struct Weight {
    stored: Quantized,
    /// An empty array of the kind and on the device that it was loaded for.
    pub(super) like: Py<PyAny>,
}

type Loaded<'py> = (Weight, Option<Bound<'py, PyAny>>);

#[pymethods]
impl Checkpoint {
    #[new]
    fn new(py: Python, path: PathBuf) -> PyResult<Checkpoint> {
        py.detach(|| gemm::Checkpoint::open(path)).raise().map(Checkpoint)
    }

    /// Those of its tensors.
    #[getter]
    fn names(&self) -> Vec<&str> {
        self.0.names().collect()
    }

    /// One tensor as it is stored, or in a `dtype` such as "f32".
    #[pyo3(signature = (name, *, like, dtype = None))]
    fn tensor<'py>(
        &self,
        name: &str,
        like: &Bound<'py, PyAny>,
        dtype: Option<&str>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let call = call_like(like)?;
        let device = call.own_device()?;
        let mut tensor = call.run(|| self.0.tensor(&device, name))?;
        if let Some(dtype) = dtype {
            tensor = call.run(|| converted(tensor.view(), dtype.parse()?))?;
        }
        call.copy_of(tensor.view(), tensor.shape())
    }

    /// The weight of some projections, one under another, and their bias in f32 or None.
    #[pyo3(signature = (*projections, like))]
    fn linear<'py>(&self, projections: Vec<String>, like: &Bound<'py, PyAny>) -> PyResult<Loaded<'py>> {
        let call = call_like(like)?;
        let device = call.own_device()?;
        loaded(&call, call.run(|| self.0.linear(&device, projections))?)
    }

    /// The same for a list of projections for each expert. The weight then has a batch axis.
    #[pyo3(signature = (experts, *, like))]
    fn experts<'py>(&self, experts: Vec<Vec<String>>, like: &Bound<'py, PyAny>) -> PyResult<Loaded<'py>> {
        let call = call_like(like)?;
        let device = call.own_device()?;
        loaded(&call, call.run(|| self.0.experts(&device, experts))?)
    }
}

fn call_like<'py>(like: &Bound<'py, PyAny>) -> PyResult<Call<'py>> {
    let call = Call::new(like.py());
    call.read(&like.call_method0("detach").unwrap_or_else(|_| like.clone()))?;
    Ok(call)
}

fn loaded<'py>(call: &Call<'py>, Linear { weight, bias, .. }: Linear) -> PyResult<Loaded<'py>> {
    let bias = bias.map(|bias| call.copy_of(bias.view().into_dyn(), bias.shape())).transpose()?;
    Ok((Weight { stored: weight, like: call.empty(kernsmith::DType::U8, &[0])?.0.unbind() }, bias))
}

#[pymethods]
impl Weight {
    /// How it is quantised, such as "q4_k" or "bf16".
    #[getter]
    fn format(&self) -> String {
        self.stored.format.to_string()
    }

    /// (outputs, inputs), after the experts' axis if it has one.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, pyo3::types::PyTuple>> {
        pyo3::types::PyTuple::new(py, self.stored.shape())
    }
}

impl Weight {
    pub(super) fn matrix(&self) -> Matrix<'_> {
        Matrix::from(&self.stored)
    }
}
