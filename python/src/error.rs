//! kernsmith's errors as Python's exceptions.

use kernsmith::{Error, OpError};
use pyo3::exceptions::{
    PyIndexError, PyMemoryError, PyNotImplementedError, PyOverflowError, PyRuntimeError, PyTypeError,
    PyValueError,
};
use pyo3::prelude::*;

/// Adds [`raise`](Raise::raise) to kernsmith's results.
pub trait Raise<T> {
    /// The error as the exception that Python would have for it.
    fn raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> Raise<T> for Result<T, E> {
    #[inline]
    fn raise(self) -> PyResult<T> {
        self.map_err(|error| exception(error.into()))
    }
}

#[cold]
fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Op(
            OpError::Arity { .. } | OpError::UnsupportedDType { .. } | OpError::MismatchedDType { .. },
        ) => PyTypeError::new_err(message),
        Error::Op(OpError::OutOfRange { .. }) => PyOverflowError::new_err(message),
        Error::Op(_) | Error::Layout(_) | Error::DifferentDevices { .. } => PyValueError::new_err(message),
        Error::Format { .. } | Error::Checkpoint { .. } | Error::Setting { .. } => {
            PyValueError::new_err(message)
        }
        Error::BadIndex { .. } => PyIndexError::new_err(message),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        Error::Unsupported { .. } => PyNotImplementedError::new_err(message),
        Error::Io { cause, .. } => std::io::Error::new(cause.kind(), message).into(),
        _ => PyRuntimeError::new_err(message),
    }
}
