//! The batched routines with LAPACK's names, which work in place and do not wait.

use kernsmith::linalg::{
    Side, Transpose, Triangle, eigh, geqrf, getrf, getrs, lstsq, ormqr, potrf, potrs, svd,
};
use kernsmith_python::Call;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::Array;

/// The arrays are in the order of the routine's signature.
#[pyfunction]
#[pyo3(signature = (name, *arrays))]
pub fn routine<'py>(py: Python<'py>, name: &str, arrays: Vec<Array<'py>>) -> PyResult<()> {
    let call = Call::new(py);
    let mut arrays = arrays.iter();
    let mut next = || call.write(arrays.next().ok_or_else(|| PyTypeError::new_err("an array is missing"))?);
    call.run_job(match name {
        "geqrf" => geqrf(next()?, next()?),
        "ormqr" => ormqr(Side::Left, Transpose::Conjugate, next()?, next()?, next()?),
        "getrf" => getrf(next()?, next()?, next()?),
        "getrs" => getrs(Transpose::No, next()?, next()?, next()?),
        "potrf" => potrf(Triangle::Lower, next()?, next()?),
        "potrs" => potrs(Triangle::Lower, next()?, next()?),
        "eigh" => eigh(Triangle::Lower, next()?, next()?, next()?, next()?),
        "svd" => svd(next()?, next()?, next()?, next()?, next()?),
        _ => lstsq(next()?, next()?).to(next()?, next()?, next()?, next()?),
    })
}
