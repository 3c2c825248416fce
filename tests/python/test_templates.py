import ctypes
import json
import os
import struct
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch
from kinds import CUPY, kind_named
from ranks import on_ranks

import shapejit
from shapejit import Output, compile

SCALE = """
__global__ void scale(const T* x, T* y, float by) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < N) y[i] = T(float(x[i]) * by);
}
"""
ECHO = """
struct Pair { int count; double weight; };
__global__ void echo(double* out, bool a, signed char b, unsigned c, long long d, float e, double f, Pair pair,
                     const void* g) {
  const double all[] = {double(a), double(b), double(c), double(d), e, f, double(pair.count), pair.weight,
                        double((unsigned long long)g)};
  for (int i = 0; i < 9; ++i) out[i] = all[i];
}
"""
VALUES = np.arange(100, dtype=np.float32)
ECHOED = [True, -128, 2**32 - 1, -(2**40), 0.5, 0.1, struct.pack("id", 3, 2.5), None]
ONE = {"grid": 1, "block": 1}


@pytest.fixture
def scale():
    return compile(SCALE, "scale", {"N": 100, "T": np.float32})


@pytest.mark.parametrize("name", ["torch", "numpy", "jax", CUPY])
def test_a_launch_returns_its_output_as_the_kind_that_went_in(device, name, scale):
    kind = kind_named(name, device)
    x = kind.put(VALUES)
    y = scale(x, Output(x.shape, x.dtype), 2, grid=(2, 1), block=64)
    np.testing.assert_array_equal(kind.get(y), 2 * VALUES, strict=True)


def test_a_kernel_writes_in_place_and_tells_of_itself(device):
    scale = compile(SCALE, "scale", {"N": 100, "T": torch.bfloat16})
    x = torch.arange(100, dtype=torch.bfloat16, device=device)
    assert scale(x, x, -1.0, grid=1, block=128) is None
    assert x.tolist() == [-i for i in range(100)]
    assert "constexpr int N = 100;" in scale.source
    assert scale.occupancy(128) >= 1
    assert (scale.native_handle != 0) == (device == "cuda")


def test_numbers_structs_and_addresses_arrive_whole(device):
    class Pair(ctypes.Structure):
        _fields_ = (("count", ctypes.c_int), ("weight", ctypes.c_double))

    echo, out = compile(ECHO, "echo"), torch.zeros(9, dtype=torch.float64, device=device)
    echo(out, *ECHOED, **ONE)
    assert out.tolist() == [*ECHOED[:6], 3, 2.5, 0]
    record = np.array((5, 1.5), np.dtype([("count", "i4"), ("weight", "f8")], align=True))[()]
    for pair in (Pair(5, 1.5), record):
        echo(out.zero_(), 0, np.int8(1), 2, 3, np.float32(4), 5, pair, ctypes.c_void_p(4096), **ONE)
        assert out.tolist() == [0, 1, 2, 3, 4, 5, 5, 1.5, 4096]


def test_a_group_stands_for_its_peers(device):
    source = """
        #include "shapejit/peers.cuh"
        __global__ void meet(shapejit::Peers peers, int* out) { *out = peers.barrier() ? peers.rank() : -1; }"""
    meet, out = compile(source, "meet"), torch.full((2,), -2, dtype=torch.int32, device=device)
    for rank in on_ranks(2, device, lambda group: meet(group, out[group.rank :], **ONE)):
        rank.result()
    assert out.tolist() == [0, 1]
    with pytest.raises(shapejit.ArgumentError, match="argument 8 is a Group, which stands for Peers, but"):
        compile(ECHO, "echo")(None, *ECHOED[:6], *shapejit.Group.threads(1), None, **ONE)


def test_a_kernel_reads_its_peers_shared_bytes(device):
    source = """
        #include "shapejit/peers.cuh"
        __global__ void swap(shapejit::Peers peers, int* out) {
          *peers.shared<int>(1 - peers.rank()) = 10 + peers.rank();
          *out = peers.barrier() ? *peers.shared<int>(peers.rank()) : -1;
        }"""
    swap, out = compile(source, "swap"), torch.zeros(2, dtype=torch.int32, device=device)
    for rank in on_ranks(
        2, device, lambda group: (swap(group, out[group.rank :], **ONE), group.max_blocks), shared_bytes=4
    ):
        assert rank.result()[1] >= 1
    assert out.tolist() == [11, 10]


def test_constants_have_the_type_of_their_value(device):
    constants = {
        "bool": True,
        "int": -(2**31),
        "long long": 2**31,
        "unsigned long long": 2**63,
        "unsigned": np.uint32(7),
        "double": 0.1,
        "float": ctypes.c_float(0.5),
    }
    checks = [f"static_assert(same<decltype(C{i}), const {type_}>);" for i, type_ in enumerate(constants)]
    source = f"""
        #include "same.h"
        {" ".join(checks)}
        template <int K> __global__ void sum(const char*, double* a, T* b) {{ *a = C5 + C6 + OFFSET; *b = C2 + K; }}"""
    kernel = compile(
        source,
        "sum<C4>",
        {"T": "i64", **{f"C{i}": value for i, value in enumerate(constants.values())}},
        headers={
            "same.h": "template <class, class> constexpr bool same{}; template <class A> constexpr bool same<A, A>{1};"
        },
        options=["-DOFFSET=2"],
    )
    a, b = kernel(torch.empty(0, dtype=torch.int8, device=device), Output((), "f64"), Output(1, torch.int64), **ONE)
    assert (a.item(), b.tolist()) == (2.6, [2**31 + 7])


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, 4096, "argument 1 is an int, but the kernel takes a pointer to an 8-byte float; pass an array"),
        (0, lambda out: out.float(), r"argument 1 is an array of torch\.float32"),
        (0, lambda out: out.long(), r"argument 1 is an array of torch\.int64"),
        (0, lambda out: out[::2], "argument 1 is not contiguous"),
        (0, Output(9, "f64"), "no argument is an array"),
        (2, 256, "argument 3 is out of range, but the kernel takes a 1-byte integer"),
        (2, -129, "argument 3 is out of range"),
        (4, 2**64, "argument 5 is out of range"),
        (4, 1.0, "argument 5 is a float, but the kernel takes an 8-byte integer"),
        (5, 1e300, "argument 6 is out of range"),
        (5, lambda out: out[0], "argument 6 is a Tensor, but the kernel takes a 4-byte float"),
        (6, None, "argument 7 is a NoneType"),
        (7, bytes(12), "argument 8 is 12 bytes long, but the kernel takes a 16-byte struct"),
        (7, (3, 2.5), "argument 8 is a tuple.*pass its bytes"),
        (8, np.zeros(1), r"argument 9 is a numpy\.ndarray, but argument 1 is a torch\.Tensor"),
        (8, Output(1, "f32"), "argument 9 is an Output, but the kernel's pointer is to const"),
    ],
)
def test_an_argument_that_does_not_fit_is_refused_before_the_launch(device, position, value, message):
    out = torch.zeros(18, dtype=torch.float64, device=device)
    arguments = [out, *ECHOED]
    arguments[position] = value(out) if callable(value) else value
    with pytest.raises(shapejit.ArgumentError, match=f"echo: .*{message}"):
        compile(ECHO, "echo")(*arguments, **ONE)
    assert not out.any()


def test_a_wrong_launch_is_refused(device, scale):
    x = torch.ones(200, device=device)
    for launch, message in [
        ({"grid": -1}, "grid is -1"),
        ({"grid": 1.0}, r"grid is 1\.0"),
        ({"grid": (1, 65536)}, r"the grid is \(1, 65536, 1\)"),
        ({"block": (1, 1, 1, 1)}, "block is"),
        ({"block": 2048}, "the block is"),
        ({"shared_bytes": 1 << 30}, "dynamic shared memory"),
    ]:
        with pytest.raises(shapejit.ArgumentError, match=message):
            scale(x, x, 2, **{**ONE, **launch})
    with pytest.raises(shapejit.ArgumentError, match="takes 3 parameters, but the launch has 2"):
        scale(x, x, **ONE)
    with pytest.raises(shapejit.ArgumentError, match="argument 2 is an Output of int32"):
        scale(x, Output(100, "i32"), 2, **ONE)
    scale(x[::2], x, 2, **ONE, strided=True)
    assert x.sum() == 201


@pytest.mark.parametrize(("name", "message"), [("numpy", "is read-only"), ("jax", "immutable")])
def test_an_array_that_must_not_change_fits_only_a_pointer_to_const(device, name, message, scale):
    kind = kind_named(name, device)
    x = kind.put(VALUES)
    if name == "numpy":
        x.flags.writeable = False
    with pytest.raises(shapejit.ArgumentError, match=f"argument 2 .*{message}"):
        scale(x, x, 2, grid=1, block=100)
    np.testing.assert_array_equal(kind.get(scale(x, Output(100, "f32"), 1, grid=1, block=100)), VALUES)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": b""}, "source is a bytes"),
        ({"constants": [1]}, "constants is a list"),
        ({"constants": {"N": 2**64}}, "the constant N is"),
        ({"constants": {"N": None}}, "the constant N is None"),
        ({"constants": {"N": float}}, "the constant N is"),
        ({"constants": {"T": "flaot32"}}, "'flaot32' is not a type"),
        ({"constants": {"a b": 1}}, "not a C\\+\\+ identifier"),
        ({"options": "-DA"}, "options is a str"),
        ({"options": 1}, "options is an int"),
        ({"device": "cuda"}, "device is 'cuda'"),
    ],
)
def test_a_wrong_spec_is_refused(change, message):
    with pytest.raises(shapejit.ArgumentError, match=message):
        compile(**{"source": SCALE, "entry": "scale", **change})


def test_a_compile_error_has_the_templates_own_line():
    with pytest.raises(shapejit.Error, match=r"mine\.cu[:(]2\b") as caught:
        compile("\n__global__ void broken() { missing(); }", "broken", {"N": 1}, name="mine.cu")
    assert not isinstance(caught.value, ValueError)


def test_a_template_is_cached_and_traced(tmp_path, scale):
    program = f"""
from shapejit import compile
import shapejit
compile({SCALE!r}, "scale", {{"N": 100, "T": "f32"}})
print(shapejit.stats()["compiles"], shapejit.stats()["disk_hits"])
"""
    environment = {**os.environ, "SHAPEJIT_TRACE": str(tmp_path / "trace")}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "0 1\n"
    assert json.loads((tmp_path / "trace").read_text().splitlines()[-1])["entry"] == "scale"


def longest_stall_of_another_thread(work):
    """As a share of the work's time."""
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(time.perf_counter())

    other = threading.Thread(target=tick)
    other.start()
    start = time.perf_counter()
    work()
    end = time.perf_counter()
    done.set()
    other.join()
    return np.diff([start, *(each for each in ticks if start < each < end), end]).max() / (end - start)


def test_other_threads_run_during_compiles_and_waits(device):
    source = """
        __global__ void count(volatile int* out) { for (int i = 0; i < N; ++i) *out = *out + 1; }"""
    out = torch.zeros(1, dtype=torch.int32, device=device)
    steps = 1_000_000 if device == "cuda" else 100_000_000
    kernels = []
    assert longest_stall_of_another_thread(lambda: kernels.append(compile(source, "count", {"N": steps}))) < 0.7
    assert longest_stall_of_another_thread(lambda: (kernels[0](out, **ONE), shapejit.check())) < 0.7
    assert out.item() == steps
    x, weight = torch.ones(3, 5, 24, device=device), torch.ones(41, 72, device=device)
    before = shapejit.stats()["compiles"]
    assert longest_stall_of_another_thread(lambda: shapejit.gather_linear(x, weight)) < 0.7
    assert shapejit.stats()["compiles"] > before
