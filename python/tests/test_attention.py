import kernsmith
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose


def test_a_soft_cap_over_pages_with_its_logsumexp(kind, random):
    q, k, v = (random(*shape, dtype=np.float16) for shape in [(1, 2, 1, 64), (3, 1, 16, 64), (3, 1, 16, 64)])
    pages, length = np.array([[2, 0]], np.int32), 20
    out, logsumexp = kernsmith.attention(
        *map(kind.array, (q, k, v)),
        lengths=kind.array(np.array([length], np.int32)),
        pages=kind.array(pages),
        score=kernsmith.op("limit * tanh(score / limit)"),
        operands=[2],
        logsumexp=True,
    )
    keys, values = (cache[pages[0]].reshape(-1, 64)[:length].astype(np.float64) for cache in (k, v))
    weights = np.exp(2 * np.tanh(q @ keys.T / 8 / 2))
    assert_allclose(kind.values(out), weights @ values / weights.sum(-1, keepdims=True), atol=2e-3)
    assert_allclose(kind.values(logsumexp), np.log(weights.sum(-1)), atol=1e-4)


def test_it_agrees_with_pytorch_and_refuses_a_gradient(device):
    q, k, v = (torch.randn(2, 70, heads, 64, device=device).bfloat16().transpose(1, 2) for heads in (4, 2, 2))
    expected = torch.nn.functional.scaled_dot_product_attention(
        q.float(), k.float(), v.float(), is_causal=True, enable_gqa=True
    )
    torch.testing.assert_close(kernsmith.attention(q, k, v, causal=True).float(), expected, atol=0.02, rtol=0.01)
    with pytest.raises(RuntimeError, match="no gradient"):
        kernsmith.attention(q.requires_grad_(), k, v)
