//! Sparse QR. `kernsmith/sparse.py` takes SciPy's matrices apart for it.

use kernsmith::sparse::{Analysis, Options, Ordering, Pattern, Qr};
use kernsmith::{DType, Device, Tensor, View};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::converted;
use super::linalg::fault;
use crate::devices::Location;
use crate::{Call, Raise};

#[pyclass(frozen)]
pub struct SparseQr {
    analysis: Analysis,
    qr: Qr,
    device: Device,
    dtype: DType,
}

/// A copy on `device`.
fn moved(view: View, dtype: DType, device: &Device) -> kernsmith::Result<Tensor> {
    let tensor = converted(view, dtype)?;
    if device.check_shares_memory_with(view.device()).is_ok() {
        return Ok(tensor);
    }
    device.upload_bytes(&tensor.to_bytes()?, dtype, tensor.shape())
}

#[pymethods]
impl SparseQr {
    #[new]
    fn new(
        shape: [usize; 2],
        triplets: [Bound<PyAny>; 3],
        gpu: Option<usize>,
        ordering: &str,
        tolerance: Option<f64>,
    ) -> PyResult<SparseQr> {
        let [rows, columns, values] = triplets;
        let options = Options::new().ordering(match ordering {
            "automatic" => Ordering::Automatic,
            "colamd" => Ordering::Colamd,
            "nested_dissection" => Ordering::NestedDissection,
            "natural" => Ordering::Natural,
            _ => {
                return Err(PyValueError::new_err(
                    "`ordering` is automatic, colamd, nested_dissection or natural",
                ));
            }
        });
        let device = gpu.map_or(Location::Host, Location::Cuda).own_device(values.py())?;
        let call = Call::new(values.py());
        let [rows, columns] = [call.read(&rows)?, call.read(&columns)?];
        let analysis = call.run(|| {
            let pattern =
                Pattern::triplets(shape, &rows.typed::<i64>()?.to_vec()?, &columns.typed()?.to_vec()?)?;
            Analysis::new(&device, &pattern, &options)
        })?;
        SparseQr::factor(analysis, device, &values, tolerance)
    }

    fn refactor(&self, values: &Bound<PyAny>, tolerance: Option<f64>) -> PyResult<SparseQr> {
        SparseQr::factor(self.analysis.clone(), self.device.clone(), values, tolerance)
    }

    fn rank(&self, py: Python) -> PyResult<usize> {
        Ok(py.detach(|| self.qr.ranks()).raise()?[0])
    }

    /// Gives x, the residual, the condition number, and what went wrong.
    #[allow(clippy::type_complexity)]
    fn solve<'py>(
        &self,
        b: &Bound<'py, PyAny>,
        shortest: bool,
    ) -> PyResult<([Bound<'py, PyAny>; 2], f64, Option<&'static str>)> {
        let call = Call::new(b.py());
        let b = call.read(b)?;
        let (solution, condition, statuses) = call.run(|| {
            let b = moved(b, self.dtype, &self.device)?;
            let solution = if shortest { self.qr.solve_shortest(&b) } else { self.qr.solve(&b) }?;
            let condition = converted(solution.condition.view(), DType::F64)?.typed::<f64>()?.to_vec()?[0];
            solution.statuses().map(|statuses| (solution, condition, statuses))
        })?;
        let [x, residual] =
            [&solution.x, &solution.residual].map(|own| call.copy_of(own.view(), own.shape()));
        Ok(([x?, residual?], condition, statuses.iter().find_map(fault)))
    }
}

impl SparseQr {
    fn factor(
        analysis: Analysis,
        device: Device,
        values: &Bound<PyAny>,
        tolerance: Option<f64>,
    ) -> PyResult<SparseQr> {
        let call = Call::new(values.py());
        let values = call.read(values)?;
        let dtype = values.dtype();
        let qr = call.run(|| {
            let values = moved(values, dtype, &device)?;
            tolerance.into_iter().fold(analysis.factor(&values), |factor, own| factor.tolerance(own)).run()
        })?;
        Ok(SparseQr { analysis, qr, device, dtype })
    }
}
