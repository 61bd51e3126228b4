import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from kernsmith import linalg, op


def test_importing_it_imports_no_framework():
    code = "import sys, kernsmith; print(*{'numpy', 'scipy', 'torch', 'cupy', 'jax'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_other_threads_run_while_it_compiles():
    unseen = op(f"x + {time.time_ns()}")
    compiling = threading.Thread(target=unseen, args=[np.zeros(1)])
    turns = 0
    compiling.start()
    while compiling.is_alive():
        time.sleep(0.001)
        turns += 1
    assert turns > 3


def test_threads_share_an_op():
    scaled = op("x * k")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda k: scaled(np.ones(100), k).sum(), range(32))) == [100 * k for k in range(32)]


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, number):
        # One kernel is new to each worker, and the rest were the parent's.
        many = op("sum(x * x)")(torch.ones(1 << 20))
        return op(f"x + {number}")(many) + linalg.svdvals(torch.eye(2)).sum()


def test_forked_workers_do_not_hang():
    assert Samples()[0] == (1 << 20) + 2
    loader = torch.utils.data.DataLoader(Samples(), num_workers=2, timeout=120, multiprocessing_context="fork")
    assert [int(sample) - (1 << 20) for sample in loader] == [2, 3, 4, 5]
