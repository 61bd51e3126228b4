//! Ops of your own as a Python module: `pip install ./python ./examples/python`, and then `import my_ops`.

use kernsmith::{Float, Row, op};
use kernsmith_python::Op;
use pyo3::prelude::*;

#[op]
fn mish<T: Float>(x: T) -> T {
    x * x.exp().ln_1p().tanh()
}

/// Adds `x` to the residual, and gives that normalised.
#[op]
fn add_rms_norm<T: Float>(x: Row<T>, residual: &mut Row<T>, gain: Row<T>, epsilon: f32) -> Row<T> {
    *residual += x;
    kernsmith::catalog::rms_norm(*residual, gain, epsilon)
}

#[pymodule]
fn my_ops(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("mish", Op::from(mish::op()))?;
    module.add("add_rms_norm", Op::from(add_rms_norm::op()))
}
