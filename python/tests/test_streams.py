"""Work goes to the framework's current stream, and into its graphs."""

import kernsmith
import pytest
import torch

pytestmark = pytest.mark.usefixtures("gpu")
# The sum of a long row needs a workspace.
CENTRED = kernsmith.op("x - mean(x)")
LENGTH = 1 << 24
BUSY_CYCLES = 2_000_000_000


def test_torch_on_a_side_stream():
    x = torch.zeros(LENGTH, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # A stream's first call may wait.
        CENTRED(x)
        torch.cuda._sleep(BUSY_CYCLES)
        x[:1].fill_(LENGTH)
        y = CENTRED(x)
        assert not torch.cuda.current_stream().query(), "it must not wait"
        assert y[:2].tolist() == [LENGTH - 1, -1]


def test_torch_in_a_graph():
    x, w = torch.zeros(LENGTH, device="cuda"), torch.ones(8, 64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = kernsmith.matmul(CENTRED(x).view(-1, 64)[1:9], w)
    for mean in (1, 2):
        x[0] = mean * LENGTH
        graph.replay()
        assert (y == -64 * mean).all()


def test_what_waits_refuses_a_graph():
    a = torch.eye(4, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        b = a + a
        with pytest.raises(RuntimeError, match="waits"):
            kernsmith.linalg.svdvals(b)


def test_cupy_on_a_side_stream_and_in_a_graph():
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(LENGTH, cupy.float32)
        CENTRED(x)
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(BUSY_CYCLES)
        x[:1].fill(LENGTH)
        assert CENTRED(x)[:2].tolist() == [LENGTH - 1, -1]

        stream.begin_capture()
        y = CENTRED(x)
        graph = stream.end_capture()
        x[:1].fill(2 * LENGTH)
        graph.launch(stream)
        assert y[:2].tolist() == [2 * LENGTH - 2, -2]


def test_arrays_on_two_devices_are_refused():
    with pytest.raises(ValueError, match="cuda:0 and on host"):
        kernsmith.catalog.add(torch.ones(2, device="cuda"), torch.ones(2))
