import itertools
import math

import kernsmith
import my_ops
import pytest
import torch
from kernsmith import catalog, op
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close

GATED_NORM = op("rms_norm(silu(gate) * up, gain, 1e-6)")
REGISTERED = GATED_NORM.register("tests::gated_norm")


def leaves(device, *shapes, dtype=torch.float64):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, device=device, requires_grad=True) for shape in shapes]


def test_gradcheck_to_the_second_order(device):
    inputs = leaves(device, (3, 5), (3, 5), (5,))
    assert torch.autograd.gradcheck(GATED_NORM, inputs)
    assert torch.autograd.gradgradcheck(op("tanh(a) * b"), inputs[1:])


def test_an_updated_argument_has_a_gradient(device):
    def both(x, residual, gain):
        residual = residual.clone()
        return my_ops.add_rms_norm(x, residual, gain, 1e-6), residual

    assert torch.autograd.gradcheck(both, leaves(device, (2, 4), (2, 4), (4,)))


def test_opcheck(device):
    outcomes = torch.library.opcheck(REGISTERED, leaves(device, (3, 5), (3, 5), (5,)))
    assert set(outcomes.values()) == {"SUCCESS"}


def test_torch_compile_has_no_graph_break(device):
    def loss(gate, up, gain):
        return REGISTERED(gate * 2, up, gain).square().sum()

    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend=backend)
    for rows in (3, 4):
        inputs = leaves(device, (rows, 5), (rows, 5), (5,))
        assert_close(*(torch.autograd.grad(own(*inputs), inputs) for own in (compiled, loss)))


def test_no_gradient_is_lost_in_silence():
    (x,) = leaves("cpu", (2, 2))
    for call in (kernsmith.linalg.svdvals, lambda x: kernsmith.matmul(x, x), lambda x: catalog.neg(x, out=x.detach())):
        with pytest.raises(RuntimeError, match="no gradient"):
            call(x)


def test_nor_beside_another_frameworks_array_nor_in_forward_mode():
    gate, up, gain = leaves("cpu", (2,), (2,), (2,))
    with pytest.raises(TypeError, match="tensors too"):
        catalog.mul(up.detach().numpy(), gate)
    with pytest.raises(NotImplementedError, match="forward mode"):
        torch.func.jvp(lambda x: REGISTERED(x, up.detach(), gain.detach()), (gate.detach(),), (up.detach(),))


def test_a_trace_leaves_no_call_out():
    x = torch.ones(2)
    for trace in (lambda own: torch.jit.trace(own, x), lambda own: make_fx(own)(x)):
        with pytest.raises(RuntimeError, match="register"):
            trace(lambda x: catalog.neg(x))
        assert_close(trace(lambda x: REGISTERED(x, x, x))(2 * x), GATED_NORM(2 * x, 2 * x, 2 * x))


def test_a_tensor_with_no_memory_of_its_own_says_so():
    x = torch.ones(2, 2)
    ragged = torch.nested.nested_tensor([x[0], x[0, :1]], layout=torch.jagged)
    for tensor, cause in ((x.to_sparse(), "sparse"), (ragged, "nested"), (x.to("meta"), "meta")):
        with pytest.raises(TypeError, match=cause):
            catalog.neg(tensor)
    with pytest.raises(TypeError, match="vmap"):
        torch.vmap(lambda row: catalog.neg(row))(x)
    with pytest.raises(TypeError, match="fake"), torch._subclasses.FakeTensorMode():
        catalog.neg(torch.ones(2))


def test_overwriting_a_saved_tensor_is_noticed():
    (x,) = leaves("cpu", (2,))
    factor = torch.ones_like(x)
    y = (x * factor).sum()
    catalog.neg(factor, out=factor)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.backward()


def test_inference_tensors_are_written():
    with torch.inference_mode():
        x = torch.ones(2)
        assert catalog.neg(x, out=x).tolist() == [-1, -1]


def test_lazy_signs_are_applied():
    z = torch.tensor([1 + 2j])
    assert_close(catalog.copy(z.conj()), torch.tensor([1 - 2j]))
    assert_close(catalog.copy(z.conj().imag), torch.tensor([-2.0]))


# Ties, kinks, poles and both zeros are among their combinations.
POINTS = [-math.inf, -2.5, -1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 2.0, 2.5, math.inf]
ELEMENTWISE = """add sub mul div pow remainder fmod neg abs sign square reciprocal maximum minimum fmax fmin clamp lerp
    copysign sqrt rsqrt hypot exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh
    acosh atanh erf erfc floor ceil trunc round relu sigmoid silu gelu""".split()
ROWS = {
    "softmax": lambda x: x.softmax(-1),
    "log_softmax": lambda x: x.log_softmax(-1),
    "logsumexp": lambda x: x.logsumexp(-1),
    "cumsum": lambda x: x.cumsum(-1),
    "cumprod": lambda x: x.cumprod(-1),
    "max": lambda x: x.amax(-1),
    "min": lambda x: x.amin(-1),
    "prod": lambda x: x.prod(-1),
}


def assert_same_gradients(ours, theirs, inputs):
    """Wherever PyTorch's are finite."""
    inputs = [x.clone().requires_grad_() for x in inputs]
    result = theirs(*inputs)
    seed = torch.linspace(0.5, 1.5, result.numel(), device=result.device, dtype=result.dtype).view(result.shape)
    expected = torch.autograd.grad(result, inputs, seed)
    for found, wanted in zip(torch.autograd.grad(ours(*inputs), inputs, seed), expected, strict=True):
        is_wrong = wanted.isfinite() & ~found.isclose(wanted, rtol=1e-9, atol=1e-12)
        points = [x.detach()[is_wrong][:8].tolist() for x in inputs if x.shape == wanted.shape]
        assert not is_wrong.any(), f"at {points}: {found[is_wrong][:8].tolist()}, not {wanted[is_wrong][:8].tolist()}"


def combinations(count, device):
    return torch.tensor(list(itertools.product(POINTS, repeat=count)), dtype=torch.float64, device=device)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_gradients_are_pytorchs(name, device):
    ours = getattr(catalog, name)
    theirs = getattr(torch, name, None) or getattr(functional, name)
    assert_same_gradients(ours, theirs, combinations(len(ours.parameters), device).unbind(1))


@pytest.mark.parametrize("name", ROWS)
def test_row_gradients_are_pytorchs(name, device):
    ours = getattr(catalog, name, None) or op(f"{name}(x, axis=-1)")
    rows = combinations(3, device)
    if name == "cumprod":
        # Where a zero meets an infinity the product is NaN. So are our gradients, where PyTorch has zeros.
        rows = rows[~rows.prod(-1).isnan()]
    assert_same_gradients(ours, ROWS[name], [rows])


def test_those_of_norms_and_the_loss_are_too(device):
    x, gain, bias = (own.detach() for own in leaves(device, (300, 70), (70,), (70,)))
    x[0] = 1
    labels = torch.arange(300, device=device) % 70
    labels[1] = -100
    pairs = [
        (
            lambda *own: catalog.rms_norm(*own, 0.25),
            lambda x, gain: functional.rms_norm(x, [70], gain, 0.25),
            [x, gain],
        ),
        (
            lambda *own: catalog.layer_norm(*own, 0.25),
            lambda x, *own: functional.layer_norm(x, [70], *own, 0.25),
            [x, gain, bias],
        ),
        (
            lambda x: catalog.cross_entropy(x, labels),
            lambda x: functional.cross_entropy(x, labels, reduction="none"),
            [x],
        ),
    ]
    for pair in pairs:
        assert_same_gradients(*pair)
