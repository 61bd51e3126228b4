"""Takes, sorts and an optimiser's step, beside PyTorch."""

import statistics
from functools import partial

import benched
import torch
from harness import Run, copy_rate, nbytes, print_gain, print_header, print_row, rand, rates
from matrices import check_distance

# The table's rows and width, and the rows that are picked. The first is an embedding of Llama 3.
TABLES = [(128256, 4096, 16384), (49152, 576, 65536), (1_000_000, 64, 1 << 20), (256, 4096, 16384)]
# Rows, their length, and k.
SORTS = [(1, 128256, 50), (64, 128256, 50), (16384, 256, 8), (4096, 4096, 128), (1, 1 << 26, 1000)]
OTHER_SORTS = [(65536, 64, 4), (8192, 1000, 10), (512, 20000, 2048), (8, 1 << 20, 100)]
BF16_LIMIT = 2.5e-3
F32_LIMIT = 1e-5


def microseconds(contenders: dict[str, Run]) -> list[float]:
    return [1 / rate for rate in rates(contenders, moved=1000).values()]


def takes() -> None:
    print_header("GB/s, bf16", "`take`", "`index_select`", "ratio", "`index_add`", "PyTorch's", "ratio")
    for rows, width, count in TABLES:
        table = rand(rows, width, dtype=torch.bfloat16)
        ids = torch.randint(rows, (count,), device="cuda")
        out = torch.zeros(count, width, dtype=table.dtype, device="cuda")
        take = partial(benched.take, table, ids, out)
        add = partial(benched.index_add, table, ids, out)
        take()
        assert torch.equal(out, table[ids])
        expected = table.float().index_add_(0, ids, out.float())
        add()
        check_distance("kernsmith", table, expected, BF16_LIMIT)

        taken = rates({"ours": take, "peer": partial(torch.index_select, table, 0, ids)}, 2 * nbytes(out))
        added = rates({"ours": add, "peer": partial(table.index_add_, 0, ids, out)}, 3 * nbytes(out))
        cells = [cell for rate in (taken, added) for cell in (*rate.values(), f"{rate['ours'] / rate['peer']:.2f}")]
        print_row(f"{count} rows of {rows} x {width}", *cells)


def sort_times(x: torch.Tensor, k: int | None) -> list[float]:
    """Ours and PyTorch's, of a sort or else of a selection."""
    expected = [part[:, :k] for part in x.sort(stable=True, descending=k is not None)]
    found = [torch.zeros_like(part, memory_format=torch.contiguous_format) for part in expected]
    ours = partial(benched.top_k, x, k, *found)
    ours()
    assert all(map(torch.equal, found, expected))
    return microseconds({"ours": ours, "peer": x.sort if k is None else partial(x.topk, k)})


def sorts() -> None:
    print_header("us, f32", "k", "`top_k`", "PyTorch's", "ratio", "`sort`", "PyTorch's", "ratio")
    gains: dict[str, list[float]] = {"top-k": [], "sort": []}
    for rows, length, k in SORTS + OTHER_SORTS:
        x = rand(rows, length)
        cells: list[object] = []
        for name, kept in (("top-k", k), ("sort", None)):
            ours, peer = sort_times(x, kept)
            gains[name].append(peer / ours)
            cells += [ours, peer, f"{peer / ours:.2f}"]
        print_row(f"{rows} x {length}", k, *cells)
    top_k, sort = (statistics.geometric_mean(ratios[: len(SORTS)]) for ratios in gains.values())
    print(f"\nOver the first {len(SORTS)} shapes, `top_k` is {top_k:.2f} times PyTorch and `sort` {sort:.2f} times.")
    for name, ratios in gains.items():
        print_gain(f"{name}, {len(SORTS)} shapes", "PyTorch", ratios[: len(SORTS)])


def smollm_shapes() -> list[tuple[int, ...]]:
    """The 272 weights of SmolLM2-135M."""
    hidden, kv, inner, layers, vocabulary = 576, 192, 1536, 30, 49152
    attention = [(hidden, hidden), (kv, hidden), (kv, hidden), (hidden, hidden)]
    mlp = [(inner, hidden), (inner, hidden), (hidden, inner)]
    norms = [(hidden,), (hidden,)]
    return [(vocabulary, hidden), *[*attention, *mlp, *norms] * layers, (hidden,)]


def optimiser() -> None:
    weights = [rand(*shape) * 0.01 for shape in smollm_shapes()]
    means, variances = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    gradients = [torch.randn_like(weight) for weight in weights]
    ours = partial(benched.clipped_adam, [weights, means, variances, gradients])

    parameters = [weight.clone() for weight in weights]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.clone()
    adam = torch.optim.Adam(parameters, fused=True)

    def peer() -> None:
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        adam.step()

    ours()
    peer()
    for weight, parameter in zip(weights, parameters, strict=True):
        check_distance("kernsmith", weight, parameter, F32_LIMIT)

    # The gradients are read twice, and the rest is read and written.
    moved = 2 * nbytes(*weights, *means, *variances, *gradients)
    rate = rates({"ours": ours, "peer": peer}, moved)
    print_header("GB/s, f32", "kernsmith", "PyTorch, fused", "of copy", "kernsmith, us")
    of_copy = f"{rate['ours'] / copy_rate():.0%}"
    print_row(f"clipping and Adam, {len(weights)} tensors", *rate.values(), of_copy, moved / rate["ours"] / 1e3)
