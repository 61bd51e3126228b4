"""Attention beside PyTorch's flash and cuDNN back ends and FlexAttention, with 32 heads on 8 of 128 in bf16."""

from collections.abc import Callable
from functools import partial

import kernsmith
import torch
from harness import Run, compiled, nbytes, print_gain, print_header, print_row, rand, rates
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

HEADS, KEY_HEADS, SIZE = 32, 8, 128
PROMPTS = [(16, 1024), (5, 3000), (4, 4096), (1, 16384)]
CONTEXTS = [(1, 2048), (1, 32768), (5, 7008), (16, 4096), (40, 2000), (128, 1024)]
PAGE_KEYS = 16
CAP = 30
CHECKED_QUERIES = 256
TOLERANCE = 0.01


def operands(batch: int, queries: int, keys: int) -> list[Tensor]:
    shapes = [(HEADS, queries), (KEY_HEADS, keys), (KEY_HEADS, keys)]
    return [rand(batch, heads, tokens, SIZE, dtype=torch.bfloat16) for heads, tokens in shapes]


def soft_cap(score: Tensor, *_: Tensor) -> Tensor:
    return CAP * torch.tanh(score / CAP)


def check(contenders: dict[str, Run], q: Tensor, k: Tensor, v: Tensor, adjust: Callable[[Tensor], Tensor]) -> None:
    """Holds some of the queries of every sequence and head to causal attention in f32."""
    queries, keys = q.shape[2], k.shape[2]
    picked = torch.randperm(queries, device="cuda")[:CHECKED_QUERIES]
    is_later = torch.arange(keys, device="cuda") > (picked + keys - queries)[:, None]
    grouped = q[:, :, picked].float().unflatten(1, (KEY_HEADS, -1)).flatten(2, 3)
    scores = adjust(grouped @ k.float().mT / SIZE**0.5).masked_fill(is_later.repeat(HEADS // KEY_HEADS, 1), -torch.inf)
    expected = (scores.softmax(-1) @ v.float()).view(len(q), HEADS, -1, SIZE)
    for name, run in contenders.items():
        errors = (torch.as_tensor(run())[:, :, picked] - expected).norm(dim=-1) / expected.norm(dim=-1)
        if not errors.max() < TOLERANCE:
            raise AssertionError(f"{name}: a row is off by {errors.max()}")


def back_ends(q: Tensor, k: Tensor, v: Tensor, is_causal: bool) -> dict[str, Run]:
    def run(back_end: SDPBackend) -> Tensor:
        with sdpa_kernel(back_end):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=is_causal, enable_gqa=True)

    return {"flash": partial(run, SDPBackend.FLASH_ATTENTION), "cuDNN": partial(run, SDPBackend.CUDNN_ATTENTION)}


def paged(q: Tensor, k: Tensor, v: Tensor) -> Run:
    """The same keys, in pages that lie in a random order."""
    batch, _, keys, _ = k.shape
    table = torch.randperm(batch * keys // PAGE_KEYS, device="cuda")
    pages = (cache.unflatten(2, (-1, PAGE_KEYS)).transpose(1, 2).flatten(0, 1)[table.argsort()] for cache in (k, v))
    lengths = torch.full((batch,), keys, dtype=torch.int32, device="cuda")
    return partial(kernsmith.attention, q, *pages, lengths=lengths, pages=table.int().view(batch, -1))


def prefill() -> None:
    print_header("TFLOP/s, causal", "kernsmith", "flash", "cuDNN", "kernsmith, soft cap", "FlexAttention, soft cap")
    cap = kernsmith.op("limit * tanh(score / limit)")
    gains = []
    for batch, length in PROMPTS:
        q, k, v = operands(batch, length, length)
        ours = partial(kernsmith.attention, q, k, v, causal=True)
        plain: dict[str, Run] = {"kernsmith": ours, **back_ends(q, k, v, is_causal=True)}
        mask = create_block_mask(lambda _batch, _head, query, key: query >= key, None, None, length, length)
        flex = partial(flex_attention, score_mod=soft_cap, block_mask=mask, enable_gqa=True)
        capped: dict[str, Run] = {"capped": partial(ours, score=cap, operands=[CAP]), "flex": compiled(flex, q, k, v)}
        check(plain, q, k, v, lambda scores: scores)
        check(capped, q, k, v, soft_cap)
        found = rates(plain | capped, 2 * batch * HEADS * length**2 * SIZE // 1000)
        print_row(f"{batch} x {length}", *found.values())
        gains.append(found["kernsmith"] / max(found["flash"], found["cuDNN"]))
    print_gain("causal attention", "cuDNN", gains)


def one_token() -> None:
    print_header("GB/s", "kernsmith", f"in pages of {PAGE_KEYS}", "flash", "cuDNN")
    gains = []
    for batch, length in CONTEXTS:
        q, k, v = operands(batch, 1, length)
        ours: dict[str, Run] = {"kernsmith": partial(kernsmith.attention, q, k, v), "paged": paged(q, k, v)}
        contenders = ours | back_ends(q, k, v, is_causal=False)
        check(contenders, q, k, v, lambda scores: scores)
        found = rates(contenders, nbytes(k, v))
        print_row(f"{batch} x {length}", *found.values())
        gains.append(found["kernsmith"] / max(found["flash"], found["cuDNN"]))
    print_gain("attention of one token", "flash or cuDNN", gains)
