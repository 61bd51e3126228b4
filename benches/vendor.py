"""cuBLAS's and cuSOLVER's routines, called directly. Dense matrices are column-major tensors."""

import ctypes
import functools

import torch
from harness import Run

LIBRARIES = {
    name: ctypes.CDLL(f"lib{name}.so.{version}")
    for name, version in (("cublas", 13), ("cusolver", 12), ("cusparse", 12))
}
LETTERS = {torch.float32: "S", torch.float64: "D"}
DATA_TYPES = {torch.float32: 0, torch.float64: 1}
LOWER, NO_TRANSPOSE, VECTORS = 0, 0, 1


def call(function: str, *arguments: object) -> None:
    """A tensor is passed as its address."""
    library = next(library for name, library in LIBRARIES.items() if function.startswith(name))
    passed = [ctypes.c_void_p(x.data_ptr()) if isinstance(x, torch.Tensor) else x for x in arguments]
    if status := getattr(library, function)(*passed):
        raise RuntimeError(f"{function} returned {status}")


def bound(function: str, *arguments: object) -> Run:
    return lambda: call(function, *arguments)


@functools.cache
def created(function: str) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    call(function, ctypes.byref(handle))
    return handle


def blas() -> ctypes.c_void_p:
    return ctypes.c_void_p(torch.cuda.current_blas_handle())


def solver() -> ctypes.c_void_p:
    return created("cusolverDnCreate")


def addresses(batch: torch.Tensor) -> torch.Tensor:
    return torch.arange(len(batch), device="cuda") * batch[0].nbytes + batch.data_ptr()


def infos(batch: torch.Tensor) -> torch.Tensor:
    return batch.new_empty(len(batch), dtype=torch.int32)


def host_info() -> object:
    return ctypes.byref(ctypes.c_int())


def workspace(function: str, like: torch.Tensor, before: tuple[object, ...], *after: object) -> tuple[object, ...]:
    """The workspace and its size, for a routine that counts it in elements."""
    size = ctypes.c_int()
    call(f"{function}_bufferSize", *before, ctypes.byref(size), *after)
    return like.new_empty(max(size.value, 1)), size


def workspaces(function: str, before: tuple[object, ...], *after: object) -> tuple[object, ...]:
    """The device's and the host's, each with its size, for a routine that counts bytes."""
    on_device, on_host = ctypes.c_size_t(), ctypes.c_size_t()
    call(f"{function}_bufferSize", *before, ctypes.byref(on_device), ctypes.byref(on_host), *after)
    device = torch.empty(on_device.value, dtype=torch.uint8, device="cuda")
    return device, on_device, ctypes.create_string_buffer(on_host.value), on_host


def geqrf_batched(a: torch.Tensor, tau: torch.Tensor) -> Run:
    items, m, n = a.shape
    name = f"cublas{LETTERS[a.dtype]}geqrfBatched"
    return bound(name, blas(), m, n, addresses(a), m, addresses(tau), host_info(), items)


def geqrf_loop(a: torch.Tensor, tau: torch.Tensor) -> Run:
    (_, m, n), name, info = a.shape, f"cusolverDn{LETTERS[a.dtype]}geqrf", infos(a)
    work = workspace(name, a, (solver(), m, n, a, m))
    calls = [bound(name, solver(), m, n, matrix, m, taus, *work, info) for matrix, taus in zip(a, tau, strict=True)]
    return lambda: [run() for run in calls]


def gels_batched(a: torch.Tensor, b: torch.Tensor) -> Run:
    (items, m, n), name = a.shape, f"cublas{LETTERS[a.dtype]}gelsBatched"
    return bound(name, blas(), NO_TRANSPOSE, m, n, 1, addresses(a), m, addresses(b), m, host_info(), infos(a), items)


def getrf_batched(a: torch.Tensor, pivots: torch.Tensor) -> Run:
    items, n, _ = a.shape
    return bound(f"cublas{LETTERS[a.dtype]}getrfBatched", blas(), n, addresses(a), n, pivots, infos(a), items)


def getrs_batched(a: torch.Tensor, pivots: torch.Tensor, b: torch.Tensor) -> Run:
    (items, n, _), name = a.shape, f"cublas{LETTERS[a.dtype]}getrsBatched"
    return bound(name, blas(), NO_TRANSPOSE, n, 1, addresses(a), n, pivots, addresses(b), n, host_info(), items)


def potrf_batched(a: torch.Tensor) -> Run:
    items, n, _ = a.shape
    return bound(f"cusolverDn{LETTERS[a.dtype]}potrfBatched", solver(), LOWER, n, addresses(a), n, infos(a), items)


def potrs_batched(a: torch.Tensor, b: torch.Tensor) -> Run:
    (items, n, _), name = a.shape, f"cusolverDn{LETTERS[a.dtype]}potrsBatched"
    return bound(name, solver(), LOWER, n, 1, addresses(a), n, addresses(b), n, infos(a), items)


def syevj_batched(a: torch.Tensor, w: torch.Tensor) -> Run:
    (items, n, _), name = a.shape, f"cusolverDn{LETTERS[a.dtype]}syevjBatched"
    first, last = (solver(), VECTORS, LOWER, n, a, n, w), (created("cusolverDnCreateSyevjInfo"), items)
    return bound(name, *first, *workspace(name, a, first, *last), infos(a), *last)


def xsyev_batched(a: torch.Tensor, w: torch.Tensor) -> Run:
    (items, n, _), name, kind = map(ctypes.c_int64, a.shape), "cusolverDnXsyevBatched", DATA_TYPES[a.dtype]
    first = (solver(), created("cusolverDnCreateParams"), VECTORS, LOWER, n, kind, a, n, kind, w, kind)
    return bound(name, *first, *workspaces(name, first, items), infos(a), items)


def gesvdj_batched(a: torch.Tensor, u: torch.Tensor, s: torch.Tensor, v: torch.Tensor) -> Run:
    """It takes up to 32 x 32."""
    (items, m, n), name = a.shape, f"cusolverDn{LETTERS[a.dtype]}gesvdjBatched"
    first, last = (solver(), VECTORS, m, n, a, m, s, u, m, v, n), (created("cusolverDnCreateGesvdjInfo"), items)
    return bound(name, *first, *workspace(name, a, first, *last), infos(a), *last)


def gesvda_batched(a: torch.Tensor, u: torch.Tensor, s: torch.Tensor, v: torch.Tensor) -> Run:
    """It works through A^H A, so it is less exact."""
    (items, m, n), name, wide = a.shape, f"cusolverDn{LETTERS[a.dtype]}gesvdaStridedBatched", ctypes.c_int64
    first = (solver(), VECTORS, n, m, n, a, m, wide(m * n), s, wide(n), u, m, wide(m * n), v, n, wide(n * n))
    try:
        return bound(name, *first, *workspace(name, a, first, items), infos(a), None, items)
    except RuntimeError:
        if items == 1:
            raise
        # It refuses a batch whose workspace it cannot count.
        halves = [gesvda_batched(*parts) for parts in zip(*(x.chunk(2) for x in (a, u, s, v)), strict=True)]
        return lambda: [run() for run in halves]


def csrqrsv_batched(
    pointers: torch.Tensor, indices: torch.Tensor, values: torch.Tensor, b: torch.Tensor, x: torch.Tensor
) -> Run:
    """For square matrices in f64, with the analysis done and the memory allocated."""
    (items, n), info, kept, scratch = b.shape, ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    first = (created("cusolverSpCreate"), n, n, len(indices), created("cusparseCreateMatDescr"))
    call("cusolverSpCreateCsrqrInfo", ctypes.byref(info))
    call("cusolverSpXcsrqrAnalysisBatched", *first, pointers, indices, info)
    matrix = (*first, values, pointers, indices)
    call("cusolverSpDcsrqrBufferInfoBatched", *matrix, items, info, ctypes.byref(kept), ctypes.byref(scratch))
    room = torch.empty(scratch.value, dtype=torch.uint8, device="cuda")
    return bound("cusolverSpDcsrqrsvBatched", *matrix, b, x, items, info, room)


def bare(routine: str, a: torch.Tensor) -> Run:
    """The 64-bit call for one square matrix, with its workspaces and outputs made before."""
    n, kind, values = ctypes.c_int64(a.shape[1]), DATA_TYPES[a.dtype], a.new_empty(a.shape[1])
    matrix, all_vectors = (kind, a, n), ctypes.c_char(b"A")
    name, shared = {
        "lu": ("getrf", (n, n, *matrix)),
        "cholesky": ("potrf", (LOWER, n, *matrix)),
        "qr": ("geqrf", (n, n, *matrix, kind, values)),
        "eigh": ("syevd", (VECTORS, LOWER, n, *matrix, kind, values)),
        "svd": (
            "gesvd",
            (all_vectors, all_vectors, n, n, *matrix, kind, values, kind, a.clone(), n, kind, a.clone(), n),
        ),
    }[routine]
    first = (solver(), created("cusolverDnCreateParams"), *shared)
    pivots = [values.long()] if routine == "lu" else []
    return bound(
        f"cusolverDnX{name}", *first, *pivots, kind, *workspaces(f"cusolverDnX{name}", (*first, kind)), infos(a)
    )
