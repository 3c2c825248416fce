"""What is peculiar to `__cuda_array_interface__`. test_arrays.py runs the operators on such arrays."""

import copy
import ctypes
import gc
import mmap
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from kinds import Foreign, kind_named
from test_arrays import BIAS, WEIGHT, X, assert_close, linear
from test_stream_order import LATE_COPY, SLOW

import shapejit

SCALE = """
__constant__ float by;
__global__ void scale(const float* x, float* y) { y[threadIdx.x] = by * x[threadIdx.x]; }
"""


@pytest.fixture
def kind(device):
    return kind_named("interface", device)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": 1}, "version is 1, but must be 2 or 3"),
        ({"mask": object()}, "it has a mask"),
        ({"typestr": ">f4"}, "typestr is '>f4', but must be a little-endian"),
        ({"typestr": "<V2"}, "typestr is '<V2', .* with a dtype attribute of bfloat16"),
        ({"typestr": "<M8[s]"}, "typestr is '<M8"),
        ({"shape": 56}, "shape is 56, but must be a tuple of integers"),
        ({"shape": (56, -1)}, r"shape is \(56, -1\)"),
        ({"shape": (0, 2**70)}, "shape is .* an array that can exist"),
        ({"strides": (4,)}, "strides is .* one for each of the 2 axes"),
        ({"strides": (512, 2)}, "strides is .* multiples of 4"),
        ({"data": 4096}, "data is 4096, but must be a pair"),
        ({"data": (0, False)}, "data is .* not null"),
        ({"data": (4098, False)}, "data is .* a multiple of 4"),
        ({"data": (4096, False)}, "its data is not (on the host|in any memory that the driver knows)"),
        ({"stream": 0}, "stream is 0, but must be None, 1 for the legacy"),
        ({"stream": "1"}, "stream is '1'"),
    ],
)
def test_a_wrong_entry_is_refused_by_name(kind, changes, words):
    start = "weight is a Foreign whose __cuda_array_interface__ cannot be used: "
    with pytest.raises(shapejit.ArgumentError, match=start + words):
        shapejit.gather_linear(kind.put(X), Foreign(kind.put(WEIGHT).array, **changes))


def test_only_four_entries_are_needed(kind):
    x, weight = kind.put(X), kind.put(WEIGHT)
    least = {key: weight.__cuda_array_interface__[key] for key in ("shape", "typestr", "data")} | {"version": 2}
    assert_close(
        kind.get(shapejit.gather_linear(x, SimpleNamespace(__cuda_array_interface__=least))), linear(X, WEIGHT)
    )
    for key in least:
        lacking = SimpleNamespace(__cuda_array_interface__={name: least[name] for name in least if name != key})
        with pytest.raises(shapejit.ArgumentError, match=f"{key} is missing"):
            shapejit.gather_linear(x, lacking)
    with pytest.raises(shapejit.ArgumentError, match="it is None, but must be a dict"):
        shapejit.gather_linear(x, SimpleNamespace(__cuda_array_interface__=None))
    with pytest.raises(shapejit.ArgumentError, match=r"x is a Foreign whose .* used: 'int' object has no attribute"):
        shapejit.gather_linear(Foreign(3), weight)


def test_a_read_only_array_is_only_read_and_an_empty_one_needs_no_address(kind):
    def frozen(array):
        return Foreign(array.array, data=(array.__cuda_array_interface__["data"][0], True))

    x, weight = kind.put(X), frozen(kind.put(WEIGHT))
    assert_close(kind.get(shapejit.gather_linear(x, weight)), linear(X, WEIGHT))
    with pytest.raises(shapejit.ArgumentError, match="out would be written, but is read-only"):
        shapejit.gather_linear(x, weight, out=frozen(kind.put(np.zeros((12, 56), np.float32))))
    empty = shapejit.gather_linear(Foreign(x.array, shape=(4, 0, 32), data=(0, False)), weight)
    assert (empty.shape, empty.__cuda_array_interface__["data"]) == ((0, 56), (0, False))


def test_a_kernel_takes_them_and_its_own_results(kind):
    scale, x, y = shapejit.compile(SCALE, "scale"), kind.put(BIAS), kind.put(np.zeros_like(BIAS))
    scale.write("by", kind.put(np.array([3], np.float32)))
    made = scale(x, shapejit.Output(56, "f32"), grid=1, block=56)
    assert repr(made) == "<shapejit.CudaArray [56] of float32>"
    scale(made, y, grid=1, block=56)
    assert_close(kind.get(y), 9 * BIAS)
    with pytest.raises(shapejit.ArgumentError, match="argument 1 is not contiguous"):
        scale(x[::2], y, grid=1, block=28)
    with pytest.raises(shapejit.ArgumentError, match="argument 1 is an array of another type"):
        scale(Foreign(x.array, typestr="<i4"), y, grid=1, block=56)
    with pytest.raises(TypeError, match="cannot be copied or pickled"):
        copy.deepcopy(made)


def test_bare_bytes_are_bfloat16_if_the_array_says_so(kind):
    bits = torch.tensor(X).bfloat16().view(torch.int16).numpy()
    x = Foreign(kind.put(bits).array, typestr="<V2")
    x.dtype = torch.bfloat16
    joined = shapejit.all_gather(x)
    assert (joined.dtype, joined.__cuda_array_interface__["typestr"]) == ("bfloat16", "<V2")
    as_bits = SimpleNamespace(__cuda_array_interface__=joined.__cuda_array_interface__ | {"typestr": "<i2"})
    np.testing.assert_array_equal(kind.to_numpy(as_bits), np.concatenate(bits, axis=-1))


def test_memory_that_the_kernels_cannot_reach_is_refused(kind, device):
    """A GPU's memory looks to the host like a mapping without access."""
    closed = mmap.mmap(-1, WEIGHT.nbytes)
    weight = np.frombuffer(closed, np.float32).reshape(WEIGHT.shape)
    if device == "cpu":
        assert ctypes.CDLL(None).mprotect(np.ctypeslib.as_ctypes(weight), WEIGHT.nbytes, 0) == 0
    with pytest.raises(shapejit.ArgumentError, match=r"weight is a Foreign .* its data is not"):
        shapejit.gather_linear(kind.put(X), Foreign(weight))


@pytest.mark.gpu
@pytest.mark.parametrize("named", ["own", "legacy", "none", "per thread"])
def test_a_call_comes_between_the_work_of_each_arrays_stream(cupy, named):
    """The weight is late on one stream. The result is read on that of `out`, which has nothing else to wait for."""
    late_copy = cupy.RawKernel(LATE_COPY, "late_copy")
    streams = {"own": cupy.cuda.Stream(non_blocking=True), "per thread": cupy.cuda.Stream.ptds}
    producer, consumer = streams.get(named, cupy.cuda.Stream.null), cupy.cuda.Stream(non_blocking=True)
    x, source = cupy.asarray(X), cupy.asarray(WEIGHT)
    weight, out = cupy.zeros_like(source), cupy.zeros((12, 56), "f4")
    for factor, cycles in [(1, 0), (3, SLOW)]:
        source *= factor
        cupy.cuda.Device().synchronize()
        with producer:
            late_copy((1,), (1024,), (source, weight, np.int32(weight.size), np.int64(cycles)))
        given = Foreign(weight, stream=None if named == "none" else producer.ptr or 1)
        shapejit.gather_linear(Foreign(x, stream=consumer.ptr), given, out=Foreign(out, stream=consumer.ptr))
        with producer:
            weight.fill(0)
        with consumer:
            doubled = out * 2
    assert not producer.done  # nothing waited
    assert_close(doubled.get(stream=consumer), 6 * linear(X, WEIGHT))


@pytest.mark.gpu
def test_a_result_and_check_outlive_the_stream_of_the_call(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        result = shapejit.gather_linear(Foreign(cupy.asarray(X)), Foreign(cupy.asarray(WEIGHT)))
        assert result.__cuda_array_interface__["stream"] not in (None, stream.ptr)
    del stream
    gc.collect()
    shapejit.check()
    view = cupy.asarray(result)
    del result
    others = [shapejit.gather_linear(Foreign(cupy.asarray(-X)), Foreign(cupy.asarray(WEIGHT))) for _ in range(2)]
    assert_close(view.get(), linear(X, WEIGHT))
    assert_close(cupy.asarray(others[1]).get(), -linear(X, WEIGHT))


@pytest.mark.gpu
def test_pytorch_reads_a_result_after_the_call_though_it_names_no_stream():
    source, weight = torch.tensor(X, device="cuda"), torch.tensor(WEIGHT, device="cuda")
    for factor, cycles in [(1, 0), (3, SLOW)]:
        torch.cuda._sleep(cycles)
        x = source * factor
        doubled = torch.as_tensor(shapejit.gather_linear(Foreign(x), Foreign(weight)), device="cuda") * 2
    assert_close(doubled.cpu().numpy(), 6 * linear(X, WEIGHT))
    with pytest.raises(shapejit.ArgumentError, match="requires grad"):
        shapejit.gather_linear(Foreign(x), Foreign(weight.requires_grad_()))


@pytest.mark.gpu
def test_managed_and_pinned_memory(cupy, kind):
    x = cupy.ndarray(X.shape, "f4", cupy.cuda.malloc_managed(X.nbytes))
    x.set(X)
    pinned = torch.tensor(WEIGHT).pin_memory()
    assert_close(kind.get(shapejit.gather_linear(Foreign(x), Foreign(pinned.numpy()))), linear(X, WEIGHT))


@pytest.mark.gpu
def test_a_call_is_captured_on_the_stream_that_its_arrays_name(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, weight = cupy.asarray(X), Foreign(cupy.asarray(WEIGHT), stream=None)
        stream.synchronize()
        out = shapejit.gather_linear(Foreign(x), weight)
        stream.begin_capture()
        try:
            shapejit.gather_linear(Foreign(x), weight, out=out)
            made = shapejit.gather_linear(Foreign(x), weight)
        finally:
            graph = stream.end_capture()
        x *= 3
        graph.launch(stream)
        stream.synchronize()
        for result in (out, made):
            assert_close(cupy.asarray(result).get(), 3 * linear(X, WEIGHT))
