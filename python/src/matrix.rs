//! Matrices for products: plain arrays, and quantised ones in several.

use kernsmith::Arg;
use kernsmith::gemm::{Format, Matrix};
use pyo3::intern;
use pyo3::prelude::*;

use crate::{Call, Raise};

impl<'py> Call<'py> {
    /// An array or a `kernsmith.Quantized`, to be read.
    pub fn read_matrix(&self, matrix: &Bound<'py, PyAny>) -> PyResult<Matrix<'_>> {
        matrix_of(matrix, |part| Ok(self.read(part)?.into()))
    }

    /// The same, to be written.
    pub fn write_matrix(&self, matrix: &Bound<'py, PyAny>) -> PyResult<Matrix<'_>> {
        matrix_of(matrix, |part| Ok(self.write(part)?.into()))
    }
}

fn matrix_of<'c, 'py>(
    matrix: &Bound<'py, PyAny>,
    view: impl Fn(&Bound<'py, PyAny>) -> PyResult<Arg<'c>>,
) -> PyResult<Matrix<'c>> {
    let py = matrix.py();
    let Some(scales) = matrix.getattr_opt(intern!(py, "scales"))? else { return Ok(view(matrix)?.into()) };
    let format: Format = matrix.getattr(intern!(py, "format"))?.extract::<String>()?.parse().raise()?;
    let scaled = Matrix::new(format, view(&matrix.getattr(intern!(py, "values"))?)?, view(&scales)?);
    let tensor_scale = matrix.getattr(intern!(py, "tensor_scale"))?;
    Ok(if tensor_scale.is_none() { scaled } else { scaled.tensor_scale(view(&tensor_scale)?) })
}
