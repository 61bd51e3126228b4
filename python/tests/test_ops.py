import copy
import pickle

import kernsmith
import my_ops
import numpy as np
import pytest
from kernsmith import catalog, op
from numpy.testing import assert_allclose, assert_array_equal


def test_any_strides_broadcast_and_the_result_is_of_their_kind(kind, random):
    a, b = random(6, 5), random(3)
    found = op("relu(a) * b + 1")(kind.array(a).T[1:, ::2], kind.array(b))
    assert_allclose(kind.values(found), np.maximum(a.T[1:, ::2], 0) * b + 1, rtol=1e-6)


def test_rows_indexing_and_several_results(kind, random):
    x, ids = random(4, 9), np.array([3, 0, 3])
    picked, total = op("take(x, ids, axis=0), sum(x, axis=0)")(x=kind.array(x), ids=kind.array(ids))
    assert_array_equal(kind.values(picked), x[ids])
    assert_allclose(kind.values(total), x.sum(0), atol=1e-6)
    assert_allclose(kind.values(catalog.softmax(kind.array(x), axis=0)), np.exp(x) / np.exp(x).sum(0), rtol=1e-5)


def test_an_empty_array_and_one_with_no_axis(kind):
    assert kind.values(catalog.add(kind.array(np.zeros((0, 3))), 1)).shape == (0, 3)
    assert kind.values(catalog.add(kind.array(np.array(2.0)), 1)) == 3


def test_out_is_written_in_place_unless_it_is_read_only(kind):
    x, out = kind.array(np.arange(3.0)), kind.array(np.zeros(3))
    if kind.framework == "jax":
        with pytest.raises(ValueError, match="read-only"):
            catalog.add(x, x, out=out)
        assert not kind.values(out).any()
    else:
        assert catalog.add(x, x, out=out) is out
        assert_array_equal(kind.values(catalog.add(out, x, out=out)), [0, 3, 6])


def test_numpys_read_only_and_reversed_arrays():
    x = np.arange(6.0).reshape(2, 3)
    x.flags.writeable = False
    assert_array_equal(catalog.neg(x[::-1, ::-1]), -x[::-1, ::-1])
    with pytest.raises(ValueError, match="read-only"):
        catalog.neg(x, out=x)
    with pytest.raises(ValueError, match="read-only"):
        my_ops.add_rms_norm(x, x, x[0], 1e-6)


@pytest.mark.parametrize(("dtype", "number"), [("int64", 3), ("int32", 0.5), ("float16", 2), ("float64", 0.1)])
def test_numbers_are_promoted_as_in_numpy(dtype, number):
    x = np.arange(4).astype(dtype)
    assert_array_equal(op("x * k")(x, number), x * number, strict=True)


X = np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: op("a +"), ValueError, "column 4"),
        (lambda: catalog.add(X), TypeError, "2"),
        (lambda: catalog.add(X, "one"), TypeError, "str"),
        (lambda: catalog.add(1, 2), TypeError, "array"),
        (lambda: catalog.add(X, X, c=X), TypeError, "`c`"),
        (lambda: catalog.add(X, X[:2]), ValueError, "broadcast"),
        (lambda: catalog.add(X.astype(np.uint8), 256), OverflowError, "256"),
        (lambda: catalog.add(X, X, out=np.ones(3)), TypeError, "f64"),
        (lambda: op("a, -a")(X, out=X.copy()), TypeError, "2 results"),
        (lambda: catalog.neg(np.ma.array(X)), TypeError, "mask"),
        (lambda: catalog.softmax(X, axis=3), ValueError, "axis"),
        (lambda: catalog.neg(X.astype(">f4")), BufferError, "byte order"),
        (lambda: op("take(x, i)")(X, np.array([7])), IndexError, "7"),
        (lambda: catalog.neg(np.broadcast_to(X[0], 1 << 50)), MemoryError, "allocate"),
    ],
)
def test_bad_input_names_its_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_it_shows_its_kernels(random):
    x = random(64, 128)
    assert ".entry" in catalog.silu.ptx(x)
    (stats,) = catalog.silu.stats(x)
    assert "silu" in stats["sku"] and stats["registers"] > 0


def test_a_derivative_is_an_op(random):
    x = random(5)
    assert_allclose(copy.deepcopy(op("x * sin(x)")).backward("x")(x, 2), 2 * (np.sin(x) + x * np.cos(x)), rtol=1e-5)


def test_ops_of_text_and_of_the_catalog_are_pickled():
    assert pickle.loads(pickle.dumps(catalog.silu)) is catalog.silu
    assert_array_equal(pickle.loads(pickle.dumps(op("b - a")))(X, 3), -2 * X)
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(catalog.softmax.over(0))


def test_ops_from_an_extension(kind, random):
    x = random(2, 8)
    assert_allclose(kind.values(my_ops.mish(kind.array(x))), x * np.tanh(np.log1p(np.exp(x))), rtol=1e-5)
    assert not isinstance(my_ops.mish, kernsmith.Op), "each extension has a class of its own"
