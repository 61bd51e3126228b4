"""Tests run on the host. `--gpu` runs them on a GPU too, with PyTorch, CuPy and JAX."""

import importlib
import os
from dataclasses import dataclass

import numpy as np
import pytest

# JAX would take most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="also run on the first CUDA device")


def pytest_generate_tests(metafunc):
    has_gpu = metafunc.config.getoption("--gpu")
    if "kind" in metafunc.fixturenames:
        names = ["numpy cpu", "torch cpu", "jax cpu"] + ["torch cuda", "cupy cuda", "jax cuda"] * has_gpu
        metafunc.parametrize("kind", [Kind(*name.split()) for name in names], ids=names)
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", ["cpu"] + ["cuda"] * has_gpu)


@pytest.fixture
def gpu(request):
    if not request.config.getoption("--gpu"):
        pytest.skip("it needs a GPU, and --gpu")


@dataclass
class Kind:
    """A framework's arrays on one device."""

    framework: str
    device: str

    def array(self, values):
        module = importlib.import_module(self.framework)
        if self.framework == "torch":
            return module.tensor(values, device=self.device)
        if self.framework == "jax":
            with module.enable_x64(True):
                return module.device_put(values, module.devices(self.device)[0])
        return module.array(values)

    def values(self, array):
        """Also checks that the array is of this kind."""
        like = self.array(np.zeros(1))
        assert type(array) is type(like)
        assert array.__dlpack_device__() == like.__dlpack_device__()
        return (
            array.get() if self.framework == "cupy" else np.asarray(array.cpu() if self.framework == "torch" else array)
        )


@pytest.fixture
def random():
    generator = np.random.default_rng(0)
    return lambda *shape, dtype=np.float32: generator.standard_normal(shape).astype(dtype)
