"""An op as one of PyTorch's operators, which torch.compile can trace."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._autograd import from_tuple, functional, gradients, save
from ._dtypes import LONG_NAMES, short_name
from ._native import Op

# Each symbolic size stands as one of these while the results' shapes are found.
PRIMES = (101, 103, 107, 109, 113, 127, 131, 137)


def register(op: Op, name: str, numbers: Sequence[str]) -> Callable[..., Any]:
    """The operator changes no argument. The new value of one that the op updates comes before the results."""
    if unknown := set(numbers) - set(op.parameters):
        raise ValueError(f"{op.name} has no parameter {unknown.pop()!r}")
    kinds = ("Scalar" if parameter in numbers else "Tensor" for parameter in op.parameters)
    arguments = ", ".join(f"{kind} arg{position}" for position, kind in enumerate(kinds))
    returned = ", ".join(["Tensor"] * (len(op._updated) + op._result_count))
    schema = f"({arguments}) -> " + (f"({returned})" if "," in returned else returned)

    def run(*args: Any) -> Any:
        if torch.autograd.forward_ad._current_level >= 0:
            # PyTorch would take its tangent to be zero.
            raise NotImplementedError(f"{name} has no derivative in forward mode")
        return from_tuple([output.contiguous() for output in functional(op, args)])

    @functools.cache
    def derivative(wanted: tuple[str, ...], outputs: tuple[int, ...]) -> Callable[..., Any]:
        suffix = "_".join(map(str, ["backward", *map(op.parameters.index, wanted), "from", *outputs]))
        return register(op.backward(*wanted, outputs=outputs), f"{name}_{suffix}", numbers)

    def backward(ctx: Any, *seeds: Any) -> tuple[Any, ...]:
        return tuple(gradients(ctx, op, ctx.needs_input_grad, seeds, derivative))

    operator = torch.library.custom_op(name, run, mutates_args=(), schema=schema)
    operator.register_fake(functools.partial(fake_outputs, op))
    operator.register_autograd(backward, setup_context=lambda ctx, inputs, output: save(ctx, inputs))
    return operator  # type: ignore[no-any-return, unused-ignore]


def fake_outputs(op: Op, *args: Any) -> Any:
    like = next(arg for arg in args if isinstance(arg, torch.Tensor))
    outputs = symbolic_outputs(op, args) or describe(op, args, int)
    return from_tuple([like.new_empty(shape, dtype=getattr(torch, LONG_NAMES[dtype])) for dtype, shape in outputs])


def describe(op: Op, args: Sequence[Any], size_for: Callable[[Any], int]) -> list[tuple[str, list[Any]]]:
    def described(arg: Any) -> Any:
        if isinstance(arg, torch.Tensor):
            return short_name(arg.dtype), [size_for(size) for size in arg.shape]
        # Only a number's kind matters.
        return {torch.SymInt: 1, torch.SymFloat: 1.0}.get(type(arg), arg)

    return op._describe([described(arg) for arg in args])


def symbolic_outputs(op: Op, args: Sequence[Any]) -> list[tuple[str, list[Any]]] | None:
    """The outputs in terms of the arguments' symbolic sizes, so that new sizes need no new trace. None if they cannot be told."""
    sizes = [size for arg in args if isinstance(arg, torch.Tensor) for size in arg.shape]
    symbols = {str(size): size for size in sizes if isinstance(size, torch.SymInt)}
    free = [prime for prime in PRIMES if all(size % prime for size in sizes if isinstance(size, int) and size)]
    if len(symbols) > len(free):
        return None
    primes = dict(zip(symbols, free, strict=False))
    try:
        outputs = describe(op, args, lambda size: primes.get(str(size), size))
    except ValueError:
        return None

    def restored(size: int) -> Any:
        product: Any = 1
        for symbol, prime in primes.items():
            while size and size % prime == 0:
                size //= prime
                product *= symbols[symbol]
        return product * size

    return [(dtype, [restored(size) for size in shape]) for dtype, shape in outputs]
