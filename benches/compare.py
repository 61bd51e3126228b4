"""Times kernsmith beside PyTorch, torch.compile and CuPy on one GPU, and prints Markdown tables.

    pip install ./python ./benches/extension
    cargo build --release --example overheads --example stalls
    python benches/compare.py [section ...] | tee results.md
    python benches/tables.py results.md
    python benches/chart.py results.md > docs/speed.svg

docs/performance.md has the method. With SHOW_TUNING set, the layout cases are also timed with the tuner on.
"""

import argparse
import io
import os
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

CACHE_VARIABLES = """KERNSMITH_CACHE_DIR CUPY_CACHE_DIR TRITON_CACHE_DIR TORCHINDUCTOR_CACHE_DIR
    PYTORCH_KERNEL_CACHE_PATH CUDA_CACHE_PATH""".split()


def main(caches: Path) -> None:
    # The peers read these as they are imported.
    for variable in CACHE_VARIABLES:
        os.environ[variable] = tempfile.mkdtemp(dir=caches)
    import cupy
    import torch
    import triton
    from agreement import agreement
    from cells import cells
    from fitting import deficient_least_squares, tall_least_squares
    from fused import fused, sums
    from gradients import backward_norms, backward_swiglu
    from indexing import optimiser, sorts, takes
    from latency import latency, stalls
    from layouts import awkward, layouts, sizes
    from models import experts, mlp
    from package import python_call, python_linalg
    from unrounded import orders, unrounded
    from weights import few_rows, other_weights, weights

    from attention import one_token, prefill
    from gemm import fp8, fp8_rows, fused_gemm, microscaled, quantizing
    from linalg import householder, least_squares
    from rows import row_cross_entropy, row_layer_norm, row_quantizing, row_rms_norm, row_softmax, scans
    from solver import small_batches, solver
    from sparse import sparse, sparse_batches, sparse_large, sparse_million

    sections = {
        section.__name__: section
        for section in (
            latency,
            stalls,
            cells,
            layouts,
            awkward,
            sizes,
            fused,
            sums,
            row_softmax,
            row_rms_norm,
            row_layer_norm,
            row_cross_entropy,
            row_quantizing,
            scans,
            takes,
            sorts,
            optimiser,
            backward_swiglu,
            backward_norms,
            python_call,
            python_linalg,
            fp8,
            fp8_rows,
            unrounded,
            orders,
            microscaled,
            fused_gemm,
            quantizing,
            agreement,
            mlp,
            experts,
            prefill,
            one_token,
            weights,
            other_weights,
            few_rows,
            householder,
            least_squares,
            tall_least_squares,
            deficient_least_squares,
            small_batches,
            solver,
            sparse,
            sparse_large,
            sparse_batches,
            sparse_million,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no such section: {', '.join(unknown)}")
    chosen = arguments.sections or list(sections)
    if {"sparse", "sparse_large", "sparse_batches"} & set(chosen) and "KERNSMITH_TEST_DATA" not in os.environ:
        parser.error("the sparse sections read matrices: set KERNSMITH_TEST_DATA, as docs/performance.md says")

    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CuPy {cupy.__version__}, Triton {triton.__version__}"
    )
    for name in chosen:
        torch.manual_seed(0)
        # Whole or not at all, so that a run that fails cannot put half a table in the docs.
        with redirect_stdout(io.StringIO()) as printed:
            sections[name]()
        print(f"\n## {name}\n{printed.getvalue()}", end="", flush=True)
        # Some peers take most of the GPU's memory, which these two would otherwise keep.
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main(Path(folder))
