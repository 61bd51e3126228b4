//! Attention.

use kernsmith::attention::Attention;
use kernsmith::{Arg, DType};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::{Call, Op, Raise};

type Object<'py> = Bound<'py, PyAny>;

/// `softmax(scale * q @ k.mT) @ v` for each head, in bfloat16 or float16. It has no gradient.
///
/// `q` is (batch, heads, queries, size). `k` and `v` are (batch, key heads, keys, size), in the same dtype or in FP8.
///
/// causal: hides later keys. The last query is level with the last key.
/// window: how many keys a query sees, of which its own is the last.
/// scale: by default 1 / sqrt(size). cache_scales: what the stored keys and values are to be multiplied by.
/// lengths: how many keys each sequence has, as an array.
/// pages: a (batch, entries) table of each sequence's pages, which are then the first axis of `k` and `v`.
/// score: an op of `score`, of any of `batch`, `head`, `query` and `key`, and of the `operands`.
/// logsumexp: also gives that of each query's scores, in float32.
#[pyfunction]
#[pyo3(signature = (
    q, k, v, *, causal = false, window = None, scale = None, cache_scales = None, lengths = None, pages = None,
    score = None, operands = vec![], logsumexp = false, out = None
))]
#[allow(clippy::too_many_arguments)]
pub fn attention<'py>(
    q: &Object<'py>,
    k: &Object<'py>,
    v: &Object<'py>,
    causal: bool,
    window: Option<usize>,
    scale: Option<f32>,
    cache_scales: Option<[f32; 2]>,
    lengths: Option<Object<'py>>,
    pages: Option<Object<'py>>,
    score: Option<Bound<'py, Op>>,
    operands: Vec<Object<'py>>,
    logsumexp: bool,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let call = Call::new(q.py());
    let read = |array: Option<Object<'py>>| array.map(|array| call.read(&array)).transpose();
    let queries = call.read(q)?;
    let mut attention = kernsmith::attention::attention(queries, call.read(k)?, call.read(v)?);
    attention = if causal { attention.causal() } else { attention };
    attention = window.into_iter().fold(attention, Attention::window);
    attention = scale.into_iter().fold(attention, Attention::scale);
    attention = read(lengths)?.into_iter().fold(attention, Attention::lengths);
    attention = read(pages)?.into_iter().fold(attention, Attention::pages);
    if let Some([of_keys, of_values]) = cache_scales {
        attention = attention.cache_scales(of_keys, of_values);
    }
    let operands = operands.iter().map(|operand| call.argument(operand)).collect::<PyResult<Vec<Arg>>>()?;
    if let Some(op) = score {
        attention = attention.score(op.get().as_ref().clone(), operands);
    } else if !operands.is_empty() {
        return Err(PyTypeError::new_err("`operands` needs `score`"));
    }

    let (result, view) = match out {
        Some(out) => call.write(&out).map(|view| (out, view))?,
        None => call.empty(queries.dtype(), queries.shape())?,
    };
    if !logsumexp {
        return call.run_job(attention.to(view)).map(|()| result);
    }
    let rows = &queries.shape()[..queries.shape().len().saturating_sub(1)];
    let (sums, sums_view) = call.empty(DType::F32, rows)?;
    call.run_job(attention.logsumexp(sums_view.typed::<f32>().raise()?).to(view))?;
    Ok((result, sums).into_pyobject(q.py())?.into_any())
}
