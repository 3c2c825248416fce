"""Arrays other than PyTorch's. What an operator computes is tested with those, so here their results are the oracle."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from kinds import CUPY, kind_named

import shapejit

IMAGE, VIDEO, START = 151655, 151656, 151652
SETTINGS = (2, IMAGE, VIDEO, START, 2.0)
IDS = np.array([[7, START, IMAGE, IMAGE, 8, START, VIDEO, VIDEO, 9]], np.int32)
IMAGES, VIDEOS = np.array([[1, 2, 4]], np.int32), np.array([[2, 2, 2]], np.int32)
EVERY_KIND = pytest.mark.parametrize("name", ["numpy", "jax", CUPY, "interface"])
MUTABLE_KINDS = pytest.mark.parametrize("name", ["numpy", CUPY, "interface"])


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


X, WEIGHT, BIAS = normal(4, 12, 32), normal(56, 128), normal(56)
MASKS = np.repeat(normal(2, 8, 8), 2, axis=0)
CALLS = {
    "gather_linear": lambda put: [shapejit.gather_linear(put(X), put(WEIGHT), put(BIAS))],
    "workspace": lambda put: [shapejit.gather_linear(put(normal(2, 600, 256)), put(normal(300, 512)))],
    "rope_index": lambda put: shapejit.rope_index(put(IDS), put(IMAGES), VIDEOS, [1.5], None, *SETTINGS),
    "long_lists": lambda put: shapejit.rope_index(
        put(np.array([[START, VIDEO, VIDEO] * 300], np.int32)), None, [[2, 2, 2]] * 300, [1.5] * 300, None, *SETTINGS
    ),
    "suppress_masks": lambda put: shapejit.suppress_masks(
        put(MASKS), put(normal(4)), None, put(np.arange(4, dtype=np.int32)), return_areas=True
    ),
    "gather_masks": lambda put: shapejit.gather_masks(put(MASKS), put(normal(4)), [4]),
    "mask_iou": lambda put: [shapejit.mask_iou(put(MASKS), put(MASKS[:3] > 0))],
    "hyena_conv": lambda put: [
        shapejit.hyena_conv(*map(put, normal(3, 1, 4, 64)), put(normal(2, 7)), put(normal(4)), 2, 2)
    ],
}


def linear(x, weight, bias=0):
    return np.concatenate(x, axis=-1).astype(np.float64) @ weight.T + bias


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)


@EVERY_KIND
@pytest.mark.parametrize("call", CALLS)
def test_results_come_back_as_the_kind_that_went_in(device, name, call):
    kind, tensors = kind_named(name, device), kind_named("torch", device)
    for got, expected in zip(CALLS[call](kind.put), map(tensors.get, CALLS[call](tensors.put)), strict=True):
        narrowed = name == "jax" and expected.dtype == np.int64
        np.testing.assert_array_equal(kind.get(got), expected.astype(np.int32) if narrowed else expected, strict=True)
    shapejit.check()


@EVERY_KIND
def test_empty_arrays(device, name):
    kind = kind_named(name, device)
    assert kind.get(shapejit.gather_linear(kind.put(X[:, :0]), kind.put(WEIGHT), kind.put(BIAS))).shape == (0, 56)


@MUTABLE_KINDS
def test_reversed_views_and_out(device, name):
    kind = kind_named(name, device)
    wide = kind.put(np.zeros((12, 60), np.float32))
    out = wide[::-1, 2:58]
    assert shapejit.gather_linear(kind.put(X)[::-1, :, ::-1], kind.put(WEIGHT), out=out) is out
    assert_close(kind.get(out), linear(X[::-1, :, ::-1], WEIGHT))
    assert not kind.get(wide)[:, [0, 1, 58, 59]].any()


def test_read_only_arrays_are_read_and_never_written(device):
    kind_named("numpy", device)
    mapped = np.frombuffer(b"." + WEIGHT.tobytes(), np.float32, offset=1).reshape(WEIGHT.shape)
    assert_close(shapejit.gather_linear(X, mapped, BIAS), linear(X, WEIGHT, BIAS))
    with pytest.raises(shapejit.ArgumentError, match="out would be written, but is read-only"):
        shapejit.gather_linear(X, WEIGHT, out=np.frombuffer(bytes(12 * 56 * 4), np.float32).reshape(12, 56))
    with pytest.raises(shapejit.ArgumentError, match=r"x is a numpy\.ndarray that cannot be used: .*byte order"):
        shapejit.gather_linear(X.astype(">f4"), WEIGHT)


@pytest.mark.gpu
def test_numpy_arrays_are_sent_to_the_emulator():
    with pytest.raises(shapejit.ArgumentError, match="SHAPEJIT_DEVICE=emulator"):
        shapejit.gather_linear(X, WEIGHT)


@EVERY_KIND
def test_kinds_do_not_mix(device, name):
    kind, tensor = kind_named(name, device), torch.tensor(WEIGHT, device=device)
    shown = "CUDA array " if name == "interface" else rf"{name}\."
    with pytest.raises(shapejit.ArgumentError, match=rf"weight is a torch\.Tensor, but x is a {shown}"):
        shapejit.gather_linear(kind.put(X), tensor)
    with pytest.raises(shapejit.ArgumentError, match=rf"b is a {shown}\S+, but a is a torch\.Tensor"):
        shapejit.mask_iou(tensor, kind.put(WEIGHT))
    with pytest.raises(shapejit.ArgumentError, match=r"image_grid_thw is a torch\.Tensor, but input_ids is"):
        shapejit.rope_index(kind.put(IDS), torch.tensor(IMAGES), VIDEOS, None, None, *SETTINGS)


@EVERY_KIND
def test_ranks_on_threads(device, name):
    kind = kind_named(name, device)
    shards, weight = [kind.put(shard) for shard in X[:2]], kind.put(WEIGHT[:, :64].copy())
    of_cupy = device == "cuda" and name != "jax"
    streams = [sys.modules["cupy"].cuda.Stream(non_blocking=True) if of_cupy else None for _ in shards]
    if device == "cuda":
        torch.cuda.synchronize()

    def run(group):
        if stream := streams[group.rank]:
            stream.use()
        result = shapejit.gather_linear(shards[group.rank], weight, group=group)
        shapejit.check()
        return result

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(run, shapejit.Group.threads(2, heap_bytes=1 << 16, timeout=20)))
    for result in results:
        assert_close(kind.get(result), linear(X[:2], WEIGHT[:, :64]))


def test_no_operator_imports_pytorch(device):
    program = f"""
import sys, shapejit, {"numpy" if device == "cpu" else "cupy"} as xp
ones = lambda *shape: xp.ones(shape, xp.float32)
masks, ids = ones(4, 8, 8), xp.ones((1, 9), xp.int32)
frames = xp.arange(4, dtype=xp.int32)
assert (shapejit.gather_linear(ones(2, 600, 256), ones(300, 512), out=ones(600, 300)) == 512).all()
assert shapejit.rope_index(ids, None, None, None, None, *{SETTINGS})[0][0, 0, 8] == 8
assert shapejit.suppress_masks(masks, ones(4), None, frames, return_areas=True)[2].sum() == 3
assert (shapejit.gather_masks(masks, ones(4), [4], None)[0] == 1).all()
assert (shapejit.mask_iou(masks, masks[:3] > 0) == 1).all()
assert abs(shapejit.hyena_conv(*ones(3, 1, 4, 64), ones(2, 7), ones(4), 2, 2)[0, 63, 0] - 8) < 1e-3
shapejit.check()
print("torch" in sys.modules)
"""
    if device == "cuda":
        pytest.importorskip("cupy")
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def test_jax_arrays_that_cannot_be_used_are_refused(device):
    kind = kind_named("jax", device)
    jax, x, weight = sys.modules["jax"], kind.put(X), kind.put(WEIGHT)
    with pytest.raises(shapejit.ArgumentError, match=r"out would be written, but a jax\.Array is immutable"):
        shapejit.gather_linear(x, weight, out=kind.put(np.zeros((12, 56), np.float32)))
    for transform in (jax.jit, jax.grad, jax.vmap):
        with pytest.raises(shapejit.ArgumentError, match=r"x is a jax\.Array that cannot be used: it is a tracer"):
            transform(lambda traced: shapejit.gather_linear(traced, weight).sum())(x)
    x.delete()
    with pytest.raises(shapejit.ArgumentError, match=r"x is a jax\.Array that cannot be used: .*deleted"):
        shapejit.gather_linear(x, weight)


def test_jax_results_are_fresh_also_under_a_trace(device):
    kind = kind_named("jax", device)
    jax, x, weight, bias = sys.modules["jax"], kind.put(X), kind.put(WEIGHT), kind.put(BIAS)
    first = shapejit.gather_linear(x, weight, bias)
    negated = -bias
    second = jax.jit(lambda scale: scale * shapejit.gather_linear(x, weight, negated))
    assert_close(kind.get(second(2)), 2 * linear(X, WEIGHT, -BIAS))
    assert_close(kind.get(first), linear(X, WEIGHT, BIAS))
    assert (first.committed, first.devices()) == (True, x.devices())
    assert not jax.numpy.zeros((12, 56)).any()


def test_jax_gets_64_bits_only_if_it_has_enabled_them(device):
    kind = kind_named("jax", device)
    arguments = kind.put(IDS), kind.put(IMAGES), VIDEOS, [2.0**31], None, *SETTINGS
    with sys.modules["jax"].enable_x64(True):
        positions = kind.get(shapejit.rope_index(*arguments)[0])
    assert (positions.dtype, positions.max() > 2**32) == (np.int64, True)
    with pytest.raises(shapejit.ArgumentError, match="jax_enable_x64"):
        shapejit.rope_index(*arguments)


def test_a_jax_array_on_several_devices_is_refused():
    jax = pytest.importorskip("jax")
    everywhere = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu"), "all"), jax.P())
    masks = jax.device_put(MASKS, everywhere)
    with pytest.raises(shapejit.ArgumentError, match="on several devices"):
        shapejit.mask_iou(masks, masks)
