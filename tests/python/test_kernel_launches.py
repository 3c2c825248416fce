"""What a launch of a user's kernel checks and owes, and what surrounds it: variables, tuning, background compiles."""

import ctypes
import struct

import numpy as np
import pytest
import torch
from ranks import on_ranks
from torch.autograd import forward_ad

import shapejit
from shapejit import ArgumentError, Output, compile

COPY = "__global__ void copy(const T* x, T* y) { y[threadIdx.x] = x[threadIdx.x]; }"
FOUR = {"grid": 1, "block": 4}
ONE = {"grid": 1, "block": 1}


@pytest.fixture
def copy():
    return compile(COPY, "copy", {"T": "f32"})


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bf16", torch.bfloat16),
        ("f16", torch.float16),
        ("__nv_bfloat16", torch.bfloat16),
        ("__half", torch.float16),
        (torch.complex64, torch.complex64),
    ],
)
def test_an_element_type_has_arithmetic_and_takes_only_its_own_arrays(name, dtype, device):
    load = "x[i]" if dtype.is_complex else "__ldg(x + i)"
    source = f"""extern "C" __global__ void k(const T* __restrict__ x, T by, T* y) {{
        const int i = threadIdx.x;
        T sum = 1.f;
        sum += -{load} * by;
        y[i] = sum / by;
    }}"""
    shapejit.build(source, "k", {"T": name}, arch="sm_80")
    kernel = compile(source, "k", {"T": name})
    x, by = torch.arange(4, device=device).to(dtype), 2j if dtype.is_complex else 2
    assert torch.equal(kernel(x, by, Output(4, dtype), **FOUR), (1 - x * by) / by)
    for other in {torch.float16, torch.bfloat16, torch.int16, torch.float64} - {dtype}:
        with pytest.raises(
            ArgumentError, match=f"argument 1 is an array of {other}, but the kernel takes a pointer to"
        ):
            kernel(torch.zeros(4, dtype=other, device=device), by, x, **FOUR)


def test_our_16_bit_types_add_atomically_and_meet_nvidias(device):
    source = """
        #include <cuda_fp16.h>
        __global__ void k(T* y) { atomicAdd(y + threadIdx.x % 3, T(__float2half(__half2float(y[3])))); }"""
    shapejit.build(source, "k", {"T": "f16"}, arch="sm_80")
    y = torch.tensor([0, 1, 2, 0.5], dtype=torch.float16, device=device)
    compile(source, "k", {"T": "f16"})(y, grid=2, block=30)
    assert y.tolist() == [10, 11, 12, 0.5]


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.uint32])
def test_narrow_and_unsigned_types(dtype, device):
    source = "__global__ void k(const T* x, T last, T* y) { y[threadIdx.x] = T(float(x[threadIdx.x]) + float(last)); }"
    shapejit.build(source, "k", {"T": dtype}, arch="sm_90")
    x = torch.arange(4.0, device=device)
    y = compile(source, "k", {"T": dtype})(x.to(dtype), 3, Output(4, dtype), **FOUR)
    assert (y.dtype, y.float().tolist()) == (dtype, [3, 4, 5, 6])


def test_an_integer_fits_its_parameters_sign():
    kernel = compile("__global__ void k(int, unsigned, bool, char, unsigned long long) {}", "k")
    kernel(-(2**31), 2**32 - 1, True, 255, 2**64 - 1, **ONE)
    kernel(2**31 - 1, 0, 0, -128, 0, **ONE)
    for position, value, limits in [
        (0, 2**31, "-2147483648 to 2147483647"),
        (1, -1, "0 to"),
        (2, 2, "0 to 1"),
        (4, -1, "0"),
    ]:
        arguments = [value if i == position else 0 for i in range(5)]
        with pytest.raises(ArgumentError, match=f"argument {position + 1} is out of range.* from {limits}"):
            kernel(*arguments, **ONE)


def test_an_empty_grid_does_nothing(copy, device):
    x, y = torch.ones(4, device=device), torch.zeros(4, device=device)
    copy(x, y, grid=(3, 0), block=4)
    assert not y.any()
    assert copy(x[:0], Output(0, x.dtype), grid=0, block=4).shape == (0,)


def test_a_group_goes_on_after_an_empty_grid_on_every_rank(device):
    source = """
        #include "shapejit/peers.cuh"
        __global__ void meet(shapejit::Peers peers, int* out) { *out = peers.barrier() ? peers.rank() : -1; }"""
    meet, out = compile(source, "meet"), torch.full((2,), -2, dtype=torch.int32, device=device)
    for rank in on_ranks(2, device, lambda group: [meet(group, out[group.rank :], grid=n, block=1) for n in (0, 1)]):
        rank.result()
    assert out.tolist() == [0, 1]


def test_a_tangent_is_not_lost_silently(copy, device):
    x = torch.ones(4, device=device)
    with forward_ad.dual_level():
        assert torch.equal(copy(x, Output(4, x.dtype), **FOUR), x)
        with pytest.raises(ArgumentError, match="copy has no forward-mode derivative"):
            copy(forward_ad.make_dual(x, x), Output(4, x.dtype), **FOUR)


@pytest.mark.parametrize("result", ["made", "given", "view"])
def test_a_gradient_through_a_kernel_raises(result, copy, device):
    x, y = torch.ones(4, device=device, requires_grad=True), torch.zeros(8, device=device)
    if result == "made":
        y = copy(x, Output(4, x.dtype), **FOUR)
    else:
        copy(x, y if result == "given" else y.chunk(2)[1], **FOUR)
    assert y.sum().item() == 4
    with pytest.raises(shapejit.Error, match="copy has no backward pass"):
        (y.sum() + x.sum()).backward()


def test_a_kernel_serves_a_function_with_a_backward_pass_and_updates_a_parameter(copy, device):
    class Copy(torch.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: copy(x.contiguous(), Output(4, x.dtype), **FOUR))

    x = torch.ones(4, device=device, requires_grad=True)
    (3 * Copy.apply(x)).sum().backward()
    copy(x.grad, x, **FOUR)
    assert (x.tolist(), x.is_leaf) == ([3] * 4, True)
    with torch.inference_mode():
        assert copy(x, torch.zeros(4, device=device), **FOUR) is None


def test_autograd_notices_a_write_but_not_a_read(copy, device):
    weight, x = torch.ones(4, device=device, requires_grad=True), torch.ones(4, device=device)
    loss = (weight * x).sum()
    copy(x, torch.empty_like(x), **FOUR)
    loss.backward(retain_graph=True)
    copy(torch.zeros_like(x), x, **FOUR)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_module_variables(device):
    source = """
        namespace filter { __constant__ float taps[4]; }
        static __constant__ int shift;
        __device__ int launches = 10;
        __global__ void k(float* y) {
          y[threadIdx.x] = filter::taps[threadIdx.x] + shift;
          if (threadIdx.x == 0) ++launches;
        }"""
    kernel, y = compile(source, "k"), torch.zeros(4, device=device)
    kernel.write("shift", ctypes.c_int(100))
    for taps in (np.arange(4, dtype=np.float32), torch.arange(4.0, device=device) * 2, torch.arange(4.0) * 3):
        kernel.write("filter::taps", taps)
        kernel(y, **FOUR)
        assert y.tolist() == (taps + 100).tolist()
    assert struct.unpack("i", kernel.read("launches")) == (13,)
    for name, value, message in [
        ("taps", bytes(16), "did you mean"),
        ("filter::taps", np.zeros(4), "has 16 bytes, but the copy has 32"),
        ("shift", 1, "whose size is not known"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            kernel.write(name, value)


def test_a_cooperative_grid_synchronises(device):
    source = """
        #include <cooperative_groups.h>
        __global__ void k(int* y) {
          y[blockIdx.x] = blockIdx.x + 1;
          cooperative_groups::this_grid().sync();
          y[4 + blockIdx.x] = y[3 - blockIdx.x];
        }"""
    kernel, y = compile(source, "k"), torch.zeros(8, dtype=torch.int32, device=device)
    kernel(y, grid=4, block=1, cooperative=True)
    assert y.tolist() == [1, 2, 3, 4, 4, 3, 2, 1]
    with pytest.raises(ArgumentError, match="cooperative launch"):
        kernel(y, grid=10**6, block=1, cooperative=True)


def test_tuning_stores_the_fastest_that_is_right(device):
    kernel = compile(
        "__global__ void k(volatile int* y, int steps, int last) { while (steps--) *y = 0; *y = last; }", "k"
    )
    y = torch.zeros(1, dtype=torch.int32, device=device)

    def candidate(steps, last):
        return lambda: (kernel(y, steps, last, **ONE), y)[1]

    slow = 100_000 if device == "cuda" else 20_000_000
    candidates = {"slow": candidate(slow, 1), "wrong": candidate(0, 2), "quick": candidate(100, 1)}
    assert shapejit.tuned("counting") is None
    assert shapejit.tune("counting", candidates, lambda y: y.item() == 1) == shapejit.tuned("counting") == "quick"
    with pytest.raises(shapejit.Error, match="none of the 3 candidates"):
        shapejit.tune("other", candidates, lambda y: False)
    with pytest.raises(ZeroDivisionError):
        shapejit.tune("other", {"broken": lambda: 1 / 0}, bool)
    with pytest.raises(ArgumentError, match="candidates is a list"):
        shapejit.tune("other", [print], bool)


def test_the_fallback_serves_until_the_kernel_has_compiled(device):
    x = torch.ones(4, device=device)
    later = shapejit.compile_async(COPY + "// later", "copy", {"T": "f32"}, fallback=lambda *_, grid, block: "fallback")
    first = later(x, Output(4, x.dtype), **FOUR)
    assert isinstance(first, str) or later.ready()
    shapejit.wait_for_compiles()
    assert later.ready()
    assert torch.equal(later(x, Output(4, x.dtype), **FOUR), x)
    assert isinstance(later.wait(), shapejit.Kernel)

    never = shapejit.compile_async("#error broken", "copy", fallback=lambda *_, grid, block: block)
    with pytest.raises(shapejit.Error, match="broken"):
        never.wait()
    assert (never(x, x, **FOUR), never.ready()) == (4, False)


def test_a_wrong_tensor_map_is_refused(device):
    x = torch.ones(8, 32, device=device)
    for box, swizzle, message in [((4, 0), 0, "box is"), (4, 0, "box is"), ((4, 8), 16, "swizzle is 16")]:
        with pytest.raises(ArgumentError, match=message):
            shapejit.make_tensor_map(x, box, swizzle)
    with pytest.raises(ArgumentError, match="array is a list"):
        shapejit.make_tensor_map([1], (4,))


def test_a_tensor_map_copies_a_tile(device):
    source = r"""
        #include <cuda.h>
        __global__ void k(const __grid_constant__ CUtensorMap map, int column, int row) {
          __shared__ alignas(128) float tile[32];
          for (int i = 0; i < 32; ++i) tile[i] = i;
          asm volatile("fence.proxy.async;" ::: "memory");
          asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                       :: "l"(&map), "r"(column), "r"(row), "r"(unsigned(__cvta_generic_to_shared(tile))) : "memory");
          asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
        }"""
    assert shapejit.build(source, "k", arch="sm_90").shared_bytes >= 128
    if device != "cuda" or torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs a GPU of sm_90")
    x, expected = torch.zeros(8, 32, device=device), torch.zeros(8, 32)
    compile(source, "k")(shapejit.make_tensor_map(x, (4, 8)), 8, 4, **ONE)
    expected[4:, 8:16] = torch.arange(32.0).view(4, 8)
    assert torch.equal(x.cpu(), expected)
