"""An op as a node of PyTorch's autograd graph."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._native import Op


def as_tuple(results: Any) -> tuple[Any, ...]:
    return () if results is None else results if isinstance(results, tuple) else (results,)


def from_tuple(results: Sequence[Any]) -> Any:
    return None if not results else results[0] if len(results) == 1 else tuple(results)


def functional(op: Op, args: Sequence[Any]) -> tuple[Any, ...]:
    """Runs it on copies of what it updates. It gives those, and then the results."""
    updated = op._updated
    args = [arg.clone() if position in updated else arg for position, arg in enumerate(args)]
    results = as_tuple(op(*args))
    return (*(args[position] for position in updated), *results)


def save(ctx: Any, args: Sequence[Any]) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*(arg if isinstance(arg, torch.Tensor) else None for arg in args))
    ctx.others = [None if isinstance(arg, torch.Tensor) else arg for arg in args]


def gradients(
    ctx: Any,
    op: Op,
    are_needed: Sequence[bool],
    seeds: Sequence[Any],
    derivative: Callable[[tuple[str, ...], tuple[int, ...]], Callable[..., Any]],
) -> list[Any]:
    """One for each argument, or None. `derivative` gives the function for some parameters and outputs."""
    args = [other if tensor is None else tensor for tensor, other in zip(ctx.saved_tensors, ctx.others, strict=True)]
    wanted = tuple(name for name, is_needed in zip(op.parameters, are_needed, strict=True) if is_needed)
    outputs = tuple(position for position, seed in enumerate(seeds) if seed is not None)
    if not wanted or not outputs:
        return [None] * len(args)
    found = iter(as_tuple(derivative(wanted, outputs)(*op._with_gradients(args, [seeds[own] for own in outputs]))))
    return [next(found) if is_needed else None for is_needed in are_needed]


class Kernsmith(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, op: Op, *args: Any) -> tuple[Any, ...]:
        ctx.op = op
        save(ctx, args)
        return functional(op, [arg.detach() if isinstance(arg, torch.Tensor) else arg for arg in args])

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> tuple[Any, ...]:
        def derivative(wanted: tuple[str, ...], outputs: tuple[int, ...]) -> Any:
            return ctx.op.backward(*wanted, outputs=outputs)

        return None, *gradients(ctx, ctx.op, ctx.needs_input_grad[1:], seeds, derivative)


def call(op: Op, args: Sequence[Any], out: Any) -> Any:
    """Does what calling the op does, where autograd follows a tensor."""
    if out is not None:
        raise RuntimeError("`out` has no gradient; leave it out, or call the op under torch.no_grad()")
    for arg in args:
        if hasattr(arg, "__dlpack__") and not isinstance(arg, torch.Tensor):
            raise TypeError(
                f"autograd follows one argument, so the other arrays must be tensors too, and not {type(arg)}"
            )
    updated = op._updated
    # The backward pass needs the values from before.
    before = [arg.clone() if position in updated else arg for position, arg in enumerate(args)]
    outputs = Kernsmith.apply(op, *before)  # type: ignore[no-untyped-call, unused-ignore]
    for position, value in zip(updated, outputs, strict=False):
        args[position].copy_(value)
    return from_tuple(outputs[len(updated) :])
