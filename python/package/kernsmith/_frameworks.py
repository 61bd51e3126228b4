"""How each framework makes arrays, and which stream it is on. None is imported until it has given an array."""

import functools
import importlib
import sys
from typing import Any

from ._dtypes import LONG_NAMES

DEFAULT_STREAM = 0
DLPACK_CPU = 1


class Framework:
    """Any library whose arrays have DLPack. On the host, NumPy makes its results unless it has the array API."""

    name = "other"
    is_immutable = False
    has_stream = False
    has_fp8 = False

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if hasattr(like, "__array_namespace__"):
            namespace = like.__array_namespace__()
        elif like.__dlpack_device__()[0] == DLPACK_CPU:
            namespace = importlib.import_module("numpy")
        else:
            raise TypeError(f"kernsmith cannot make a {type(like)}; pass `out`")
        return namespace.empty(shape, dtype=self.dtype_in(namespace, dtype), device=getattr(like, "device", None))

    def stream(self, like: Any) -> int:
        return DEFAULT_STREAM

    def check_memory(self, array: Any) -> None:
        """Raises an error that says why the array has no memory to use, if that is known."""

    def dtype_in(self, namespace: Any, dtype: str) -> Any:
        found = getattr(namespace, LONG_NAMES[dtype], None) or getattr(namespace, LONG_NAMES[dtype] + "_", None)
        if found is None:
            raise TypeError(f"{namespace.__name__} has no {LONG_NAMES[dtype]} for a result")
        return found


class CuPy(Framework):
    name = "cupy"
    has_stream = True

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        cupy = sys.modules["cupy"]
        with like.device:
            return cupy.empty(shape, self.dtype_in(cupy, dtype))

    def stream(self, like: Any) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(like.device.id).ptr)


class Jax(Framework):
    name = "jax"
    is_immutable = True
    has_fp8 = True

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        jax = sys.modules["jax"]
        # It would narrow 64 bits in silence. The copy is a buffer that nothing else has.
        with jax.enable_x64(True):
            zeros = jax.numpy.zeros(shape, self.dtype_in(jax.numpy, dtype), device=like.device)
            return jax.device_put(zeros, may_alias=False).block_until_ready()


class Torch(Framework):
    name = "torch"
    has_stream = True
    has_fp8 = True

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.dtypes = {short: getattr(self.torch, long) for short, long in LONG_NAMES.items()}

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return like.new_empty(shape, dtype=self.dtypes[dtype])

    def stream(self, like: Any) -> int:
        return int(self.torch.cuda.current_stream(like.device).cuda_stream)

    def check_memory(self, array: Any) -> None:
        if array.layout != self.torch.strided or array.is_nested:
            raise TypeError("kernsmith takes dense tensors, and not sparse or nested ones")
        if array.is_meta or isinstance(array, self.torch._subclasses.FakeTensor):
            raise TypeError("a meta or fake tensor has no memory; call the op that `register` gives")
        if self.torch._C._functorch.is_functorch_wrapped_tensor(array):
            raise TypeError("kernsmith does not run under vmap or the other transforms of torch.func")

    def prepare(self, tensor: Any, is_written: bool) -> tuple[Any, bool]:
        """A tensor that holds just what its memory does, and whether autograd follows the one that was given."""
        recorder = importlib.import_module("torch.fx.experimental.proxy_tensor").get_proxy_mode
        if self.torch.jit.is_tracing() or recorder() is not None:
            raise RuntimeError("a trace would leave out this call of kernsmith; trace the op that `register` gives")
        self.check_memory(tensor)
        has_tangent = self.torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
        is_tracked = has_tangent or (tensor.requires_grad and self.torch.is_grad_enabled())
        if not is_written:
            return tensor.detach().resolve_conj().resolve_neg(), is_tracked
        if tensor.is_conj() or tensor.is_neg():
            raise ValueError("a lazily conjugated or negated tensor cannot be written; resolve it first")
        return tensor.detach(), is_tracked


@functools.cache
def named(package: str) -> Framework:
    return {"torch": Torch, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}.get(package, Framework)()


def framework_of(array_type: type) -> Framework | None:
    """None for a type that is no array's."""
    if not hasattr(array_type, "__dlpack__"):
        return None
    names = {base.__name__ for base in array_type.__mro__}
    if "Tracer" in names:
        raise TypeError("kernsmith takes JAX's arrays eagerly, and not under jit, grad or vmap")
    if "MaskedArray" in names:
        raise TypeError("kernsmith would ignore this array's mask; fill it first")
    packages = (base.__module__.partition(".")[0] for base in array_type.__mro__)
    return named(next((package for package in packages if package in ("torch", "cupy", "jax", "jaxlib")), "other"))
