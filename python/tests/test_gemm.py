import kernsmith
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose


def test_a_product_with_an_epilogue(kind, random):
    a, b, bias = random(5, 32), random(7, 32), random(7)
    scaled = kernsmith.op("relu(y) * k")
    found = kernsmith.matmul(kind.array(a), kind.array(b), bias=kind.array(bias), activation=scaled, operands=[2.0])
    assert_allclose(kind.values(found), 2 * np.maximum(a @ b.T + bias, 0), atol=1e-4)


@pytest.mark.parametrize("format", ["fp8-vec128", "mxfp4"])
def test_quantised_operands(kind, random, format):
    x = random(4, 128)
    stored = kernsmith.quantize(kind.array(x), format)
    restored = kind.values(kernsmith.dequantize(stored))
    assert np.linalg.norm(restored - x) < 0.15 * np.linalg.norm(x)
    assert_allclose(kind.values(kernsmith.matmul(stored, stored)), restored @ restored.T, atol=0.1)


def test_a_checkpoints_layer(kind, random, tmp_path):
    x, w, bias = random(2, 16), random(8, 16), random(8)
    safetensors.numpy.save_file({"up.weight": w, "up.bias": bias}, tmp_path / "model.safetensors")
    checkpoint = kernsmith.Checkpoint(tmp_path)
    tokens = kind.array(x)
    weight, loaded = checkpoint.linear("up", like=tokens)
    assert weight.shape == (8, 16)
    assert_allclose(kind.values(kernsmith.matmul(tokens, weight, bias=loaded)), x @ w.T + bias, atol=1e-4)
    assert_allclose(kind.values(checkpoint.tensor("up.weight", like=tokens)), w)


def test_bad_input_names_its_cause(random, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        kernsmith.Checkpoint(tmp_path / "absent")
    with pytest.raises(ValueError, match="fp7"):
        kernsmith.quantize(random(2, 32), "fp7")
    with pytest.raises(ValueError, match="31"):
        kernsmith.matmul(random(2, 32), random(2, 31))
