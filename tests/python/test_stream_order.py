"""Calls come after a slow producer and before a consumer. Everything runs once first, since loading a module waits."""

import sys

import numpy as np
import pytest
import torch
from kinds import kind_named

import shapejit
from shapejit._own import templates

LATE_COPY = """
extern "C" __global__ void late_copy(const float* from, float* to, int count, long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
  for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = *(const volatile float*)&from[i];
}
"""
SLOW = 600_000_000  # cycles: about 0.3 s
SIZES = pytest.mark.parametrize("sizes", [(4, 12, 32, 56), (2, 600, 256, 300)], ids=["small", "workspace"])


def operands(r, b, h, k):
    random = np.random.default_rng(0)
    x, weight = random.standard_normal((r, b, h), np.float32), random.standard_normal((k, r * h), np.float32)
    return x, weight, np.concatenate(x, axis=-1).astype(np.float64) @ weight.T


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=0.05)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.gpu
@SIZES
def test_cupy_calls_queue_on_its_current_stream(cupy, sizes):
    host_x, host_weight, expected = operands(*sizes)
    producer = cupy.RawKernel(LATE_COPY, "late_copy")
    stream = cupy.cuda.Stream(non_blocking=True)

    def chain(cycles):
        producer((1,), (1024,), (source, x, np.int32(x.size), np.int64(cycles)))
        return shapejit.gather_linear(x, weight) * 2

    with stream:
        source, weight = cupy.asarray(host_x), cupy.asarray(host_weight)
        x = cupy.zeros_like(source)
        chain(0)
        source *= 3
        stream.synchronize()
        doubled = chain(SLOW)
        assert not stream.done  # nothing waited
        shapejit.check()
        assert stream.done
        assert_close(doubled.get(), 6 * expected)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_templates_queue_on_the_current_stream(name):
    kind = kind_named(name, "cuda")
    late_copy = templates.compile(LATE_COPY, "late_copy")
    values = np.arange(1024, dtype=np.float32)
    stream = sys.modules["cupy"].cuda.Stream(non_blocking=True) if name == "cupy" else torch.cuda.Stream()

    def chain(step, cycles):
        return late_copy(source + step, templates.Output(1024, "f32"), 1024, cycles, grid=1, block=256) * 2

    with stream if name == "cupy" else torch.cuda.stream(stream):
        source = kind.put(values)
        chain(1, 0)
        stream.synchronize()
        doubled = chain(5, SLOW)
        assert not (stream.done if name == "cupy" else stream.query())
        np.testing.assert_array_equal(kind.get(doubled), 2 * (values + 5))


@pytest.mark.gpu
def test_check_raises_a_fault_of_cupys_stream_after_a_call_with_tensors(cupy):
    image, start = 5, 6
    masks = torch.ones(4, 8, 8, device="cuda")
    shapejit.mask_iou(masks, masks)
    with cupy.cuda.Stream(non_blocking=True):
        one_short = cupy.asarray([[start, image, 1]])
        shapejit.rope_index(one_short, [[1, 2, 4]], None, None, None, 2, image, 7, start, 2.0, check=False)
        shapejit.mask_iou(masks, masks)
        with pytest.raises(shapejit.ArgumentError, match="rope_index"):
            shapejit.check()


@pytest.mark.gpu
@SIZES
def test_cupy_can_capture_a_call(cupy, sizes):
    host_x, host_weight, expected = operands(*sizes)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, weight = cupy.asarray(host_x), cupy.asarray(host_weight)
        out = shapejit.gather_linear(x, weight)
        stream.begin_capture()
        try:
            shapejit.gather_linear(x, weight, out=out)
        finally:
            graph = stream.end_capture()
        x *= 3
        graph.launch(stream)
        assert_close(out.get(), 3 * expected)


@SIZES
def test_jax_calls_wait_for_their_arrays(device, sizes):
    kind = kind_named("jax", device)
    host_x, host_weight, expected = operands(*sizes)
    side, products = (8192, 40) if device == "cuda" else (512, 10)

    @sys.modules["jax"].jit
    def late_scaled(x, scale, identity):
        for _ in range(products):
            identity = identity @ identity
        return x * scale * identity[0, 0]

    x, weight, identity = kind.put(host_x), kind.put(host_weight), kind.put(np.eye(side, dtype=np.float32))
    (shapejit.gather_linear(late_scaled(x, 1.0, identity), weight) * 2).block_until_ready()
    assert_close(kind.get(shapejit.gather_linear(late_scaled(x, 3.0, identity), weight) * 2), 6 * expected)


@pytest.mark.gpu
def test_jax_may_free_an_input_and_use_the_output_as_soon_as_a_call_returns():
    kind = kind_named("jax", "cuda")
    late_copy = templates.compile(LATE_COPY, "late_copy")
    values = np.arange(1024, dtype=np.float32)
    source = kind.put(values)
    for step, cycles in [(1, 0), (5, SLOW)]:
        copied = late_copy(source + step, templates.Output(1024, "f32"), 1024, cycles, grid=1, block=256)
        reusing_its_memory = [source - 9 for _ in range(8)]
        np.testing.assert_array_equal(kind.get(copied * 2), 2 * (values + step))
        np.testing.assert_array_equal(kind.get(reusing_its_memory[0]), values - 9)
