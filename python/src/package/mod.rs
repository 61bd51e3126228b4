//! The module `kernsmith._native`, which the package's Python wraps.

mod attention;
mod checkpoint;
mod gemm;
mod linalg;
mod sparse;

use kernsmith::{DType, Tensor, View, catalog};
use pyo3::prelude::*;

use crate::op::Origin;
use crate::{Call, Op, Raise};

/// An expression over the catalog as an op, with Python's operators and NumPy's promotion.
///
/// Its variables are its parameters, in order of first appearance. Commas part several results.
#[pyfunction]
fn op(text: &str) -> PyResult<Op> {
    kernsmith::Op::parse(text).raise().map(|op| Op::of(op, Origin::Text(text.to_owned())))
}

#[pyfunction]
fn catalog_ops() -> Vec<Op> {
    catalog::all().iter().map(|op| Op::of(op.clone(), Origin::Catalog)).collect()
}

/// kernsmith's name for an array's dtype, and its shape.
#[pyfunction]
fn describe(array: &Bound<PyAny>) -> PyResult<(&'static str, Vec<usize>)> {
    let call = Call::new(array.py());
    let view = call.read(array)?;
    Ok((view.dtype().name(), view.shape().to_vec()))
}

/// A new tensor of a view's elements.
fn converted(view: View, dtype: DType) -> kernsmith::Result<Tensor> {
    if view.dtype() == dtype {
        return view.to_tensor();
    }
    Ok(catalog::cast::op().with_types([view.dtype(), dtype])?.call([view.into()])?.remove(0))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Op>()?;
    module.add_class::<checkpoint::Checkpoint>()?;
    module.add_class::<checkpoint::Weight>()?;
    module.add_class::<sparse::SparseQr>()?;
    let functions = [
        wrap_pyfunction!(op, module),
        wrap_pyfunction!(catalog_ops, module),
        wrap_pyfunction!(describe, module),
        wrap_pyfunction!(crate::configure, module),
        wrap_pyfunction!(crate::devices::finish_specializing, module),
        wrap_pyfunction!(attention::attention, module),
        wrap_pyfunction!(gemm::quantize, module),
        wrap_pyfunction!(gemm::dequantize, module),
        wrap_pyfunction!(gemm::matmul, module),
        wrap_pyfunction!(linalg::solver_call, module),
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function?))
}
