//! Products and quantising.

use kernsmith::gemm::{self, Format, Gating, Matmul, Matrix, Quantized};
use kernsmith::{Arg, DType, Scalar, ViewMut, catalog};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::checkpoint::Weight;
use crate::{Call, Op, Raise};

type Object<'py> = Bound<'py, PyAny>;

fn operand<'c, 'py>(call: &'c Call<'py>, matrix: &'c Object<'py>) -> PyResult<Matrix<'c>> {
    matrix.cast::<Weight>().map_or_else(|_| call.read_matrix(matrix), |weight| Ok(weight.get().matrix()))
}

/// `out` if there is one, or else a new array or `Quantized` of the dtype or format that is named.
fn output<'c, 'py>(
    call: &'c Call<'py>,
    py: Python<'py>,
    out: Option<Object<'py>>,
    name: &str,
    shape: impl FnOnce() -> kernsmith::Result<Vec<usize>>,
    starts_as_zeros: bool,
) -> PyResult<(Object<'py>, Matrix<'c>)> {
    if let Some(out) = out {
        return call.write_matrix(&out).map(|matrix| (out, matrix));
    }
    let shape = shape().raise()?;
    let new = |dtype: DType, own: &[usize]| -> PyResult<(Object<'py>, ViewMut<'c>)> {
        let (array, mut view) = call.empty(dtype, own)?;
        if starts_as_zeros || shape.contains(&0) {
            let zero = Scalar::from(0).cast(view.dtype());
            call.run(|| catalog::fill::op().run([zero.into(), (&mut view).into()]))?;
        }
        Ok((array, view))
    };
    if let Ok(dtype) = name.parse() {
        return new(dtype, &shape).map(|(array, view)| (array, view.into()));
    }

    let format: Format = name.parse().raise()?;
    let has_fp8 = call.has_fp8()?;
    let storable = |dtype: DType| if dtype.size() == 1 && !has_fp8 { DType::U8 } else { dtype };
    let parts = Quantized::describe_parts(format, &shape).raise()?;
    let parts = parts.iter().map(|(dtype, own)| new(storable(*dtype), own)).collect::<PyResult<Vec<_>>>()?;
    let (arrays, views): (Vec<Object>, Vec<ViewMut>) = parts.into_iter().unzip();
    let mut views = views.into_iter();
    let (Some(values), Some(scales)) = (views.next(), views.next()) else {
        return Err(PyValueError::new_err(format!("{format} has no scales, so it cannot be a result")));
    };
    let fields = [format.to_string().into_pyobject(py)?.into_any()].into_iter().chain(arrays);
    let quantized =
        py.import("kernsmith.gemm")?.call_method1("Quantized", PyTuple::new(py, Vec::from_iter(fields))?)?;
    Ok((quantized, views.fold(Matrix::new(format, values, scales), Matrix::tensor_scale)))
}

#[pyfunction]
pub fn quantize<'py>(
    x: &Object<'py>,
    format: &str,
    out: Option<Object<'py>>,
    tensor_scale: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let call = Call::new(x.py());
    let view = call.read(x)?;
    let (result, matrix) = output(&call, x.py(), out, format, || Ok(view.shape().to_vec()), false)?;
    let mut quantizing = gemm::quantize(view);
    if let Some(scale) = &tensor_scale {
        quantizing = quantizing.tensor_scale(call.read(scale)?.typed::<f32>().raise()?);
    }
    call.run_job(quantizing.to(matrix)).map(|()| result)
}

#[pyfunction]
pub fn dequantize<'py>(
    matrix: &Object<'py>,
    dtype: &str,
    rows: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let call = Call::new(matrix.py());
    if let Ok(weight) = matrix.cast::<Weight>() {
        call.read(weight.get().like.bind(matrix.py()))?;
    }
    let source = operand(&call, matrix)?;
    let mut shape = source.shape();
    let mut dequantizing = gemm::dequantize(source);
    if let Some(rows) = &rows {
        let rows = call.read(rows)?;
        if let ([.., count, _], &[picked]) = (&mut shape[..], rows.shape()) {
            *count = picked;
        }
        dequantizing = dequantizing.gather(rows);
    }
    let (result, view) = match out {
        Some(out) => call.write(&out).map(|view| (out, view))?,
        None => call.empty(dtype.parse().raise()?, &shape)?,
    };
    call.run_job(dequantizing.to(view)).map(|()| result)
}

/// `steps` has the keywords that were given, in the epilogue's order.
#[pyfunction]
pub fn matmul<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    dtype: &str,
    out: Option<Object<'py>>,
    steps: &Bound<'py, PyDict>,
) -> PyResult<Object<'py>> {
    let call = Call::new(a.py());
    let mut product = gemm::matmul(call.read_matrix(a)?, operand(&call, b)?);
    for (name, value) in steps {
        product = with_step(&call, product, &name.extract::<String>()?, &value)?;
    }
    let (result, matrix) = output(&call, a.py(), out, dtype, || product.shape(), steps.contains("offsets")?)?;
    call.run_job(product.to(matrix)).map(|()| result)
}

fn with_step<'c, 'py>(
    call: &'c Call<'py>,
    product: Matmul<'c>,
    name: &str,
    value: &Object<'py>,
) -> PyResult<Matmul<'c>> {
    let read = || call.argument(value);
    let write = || call.write(value);
    Ok(match name {
        "offsets" => product.grouped(read()?),
        "gather" => product.gather(read()?),
        "alpha" => product.alpha(read()?),
        "add" => product.add(call.argument(&value.get_item(0)?)?, call.argument(&value.get_item(1)?)?),
        "bias" => product.bias(read()?),
        "activation" => activated(call, product, &value.get_item(0)?, value.get_item(1)?.extract()?)?,
        "aux" => product.aux(write()?),
        "mask" => product.mask(write()?.typed::<u8>().raise()?),
        "amax" => product.amax(write()?),
        "out_scale" => product.d_scale(read()?),
        "bias_gradient_a" => product.bias_gradient_a(write()?),
        "bias_gradient_b" => product.bias_gradient_b(write()?),
        "tf32" => product.tf32(),
        "portable" => product.portable(),
        _ => return Err(PyTypeError::new_err(format!("matmul has no `{name}`"))),
    })
}

fn activated<'c, 'py>(
    call: &'c Call<'py>,
    product: Matmul<'c>,
    activation: &Object<'py>,
    operands: Vec<Object<'py>>,
) -> PyResult<Matmul<'c>> {
    let operands = operands.iter().map(|operand| call.argument(operand)).collect::<PyResult<Vec<Arg>>>()?;
    if let Ok(op) = activation.cast::<Op>() {
        // The product is an f32, and so is a number beside it.
        let beside = |arg: Arg<'c>| if arg.dtype() == DType::F64 { arg.rounded_to(DType::F32) } else { arg };
        return Ok(product.apply(op.get().as_ref().clone(), operands.into_iter().map(beside)));
    }
    let mut operands = operands.into_iter();
    match (activation.extract::<String>().as_deref(), operands.next(), operands.next()) {
        (Ok("relu"), None, _) => Ok(product.relu()),
        (Ok("gelu"), None, _) => Ok(product.gelu()),
        (Ok("swiglu"), None, _) => Ok(product.swiglu(Gating::Halves)),
        (Ok("swiglu_interleaved"), None, _) => Ok(product.swiglu(Gating::Interleaved)),
        (Ok("dgelu"), Some(input), None) => Ok(product.dgelu(input)),
        _ => Err(PyValueError::new_err(
            "an activation is one of this package's ops, or \"relu\", \"gelu\", \"swiglu\" or \"swiglu_interleaved\" with no \
             operand, or \"dgelu\" with one",
        )),
    }
}
