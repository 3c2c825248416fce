"""shapejit.operator: signatures, checks, geometry and tuning."""

import threading

import numpy as np
import pytest
import torch
from own_operators import SCALE, all_gather, make_scale, scale

import shapejit

# Writes its geometry, and then all that it gets.
ECHO = """
__global__ void echo(double* y, short a, unsigned b, double c, bool d, const float* x, int m, long n) {
  if (blockIdx.x + blockIdx.y + threadIdx.x != 0) return;
  const auto put = [&](auto... values) { ((*y++ = values), ...); };
  put(gridDim.x, gridDim.y, blockDim.x, a, b, c, d, x != nullptr, m, n, K);
}"""


def define(signature, source=SCALE, entry="scale", **rest):
    return shapejit.operator("test.op", signature, source=source, entry=entry, **{"grid": 1, "block": 1, **rest})


def test_a_lower_case_size_needs_no_new_kernel_and_a_capital_one_does(device):
    w = torch.randn(71, device=device)
    scale(w[None], w, 2.0)
    before = shapejit.stats()["compiles"]
    for leading in [(5,), (2, 3), (), (0,), (2, 0)]:
        x = torch.randn(*leading, 71, device=device)
        torch.testing.assert_close(scale(x, w, 3), x * w * 3)
    assert scale(w[None, :0], w[:0]).shape == (1, 0)
    assert shapejit.stats()["compiles"] == before
    half = w[:9].bfloat16()
    torch.testing.assert_close(scale(half, half), half * half)
    assert shapejit.stats()["compiles"] == before + 1


def test_arguments_go_by_position_name_or_default(device):
    x, out = torch.randn(2, 71, device=device), torch.empty(2, 71, device=device)
    torch.testing.assert_close(scale(w=x[0], x=x), x * x[0])
    assert scale(x, x[0], by=2, out=out) is out
    torch.testing.assert_close(out, x * x[0] * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, w: scale(x, w[:70]), r"w is \[70\], but must be \[71\]: \[H\], where x is \[4, 71\]"),
        (lambda x, w: scale(x, w.double()), "w is f64, but x is f32"),
        (lambda x, w: scale(x, x), r"w is \[4, 71\], but must be \[71\]"),
        (lambda x, w: scale(w[0], w), r"x is \[\], but must be \[\.\.\., n, H\]"),
        (lambda x, w: scale(x[::2], w), "x is not contiguous .* or declare it 'strided'"),
        (lambda x, w: scale(x, w, 1e300), "by is 1e.300, but the kernel's parameter 3 is a 4-byte float"),
        (lambda x, w: scale(x, w, None), "by is None, but must be a number"),
        (lambda x, w: scale(x, w, out=x), "y overlaps x"),
        (lambda x, w: scale(x, w, out=x.new_empty(2, 2, 71)), r"y is \[2, 2, 71\], but must be \[4, 71\]"),
        (lambda x, w: scale(x, w, out=x.new_empty(71, 4).T), "y is not contiguous"),
        (lambda x, _: scale(x), "it takes x, w, by, but the call lacks w"),
        (lambda x, w: scale(x, w, 1, 2), "but the call has 4"),
        (lambda x, w: scale(x, w, x=x), "has x twice"),
    ],
)
def test_a_wrong_call_is_refused(call, message, device):
    with pytest.raises(shapejit.ArgumentError, match="test.scale: .*" + message):
        call(torch.ones(4, 71, device=device), torch.ones(71, device=device))


@pytest.mark.parametrize(
    ("signature", "rest", "message"),
    [
        ("x: T[n]", {}, "it writes nothing"),
        ("n: int -> y: f32[n]", {}, "needs an input tensor"),
        ("x T[n] -> y: T[n]", {}, "needs a name and a type"),
        ("x: T[n -> y: T[n]", {}, r"have no '\]'"),
        ("x: T[n] -> y: T[m]", {}, "no input before y gives m"),
        ("x: T[n] -> y: U[n]", {}, "no input that is always there has the type U"),
        ("x: f33[n] -> y: f32[n]", {}, "f33"),
        ("x: T[n], by: double -> y: T[n]", {}, "must be int, float, bool"),
        ("x: T[n], k: int = 1.5 -> y: T[n]", {}, "the default of k"),
        ("x: T[n, N] -> y: T[n]", {}, "twice, whatever its letter case"),
        ("x: T[n, ...] -> y: T[n]", {}, "comes first"),
        ("x: T[n] -> y: T[..., n]", {}, "no input that is always there has it"),
        ("x: T[n] stridded -> y: T[n]", {}, "'stridded' follows"),
        ("x: T[H] -> y: T[H]", {"tune": {"H": [1, 2]}}, "H is tuned and a size"),
        ("x: T[n] -> y: T[n]", {"tune": {"B": []}}, "needs a list of values"),
        ("x: T[n] -> y: T[n]", {"grid": "rows"}, "grid is 'rows', but cannot use rows; it can use ranks, n"),
        ("x: T[n] -> y: T[n]", {"block": (1, 1, 1, 1)}, "one to three"),
        ("x: T[n] -> y: T[n]", {"grid": lambda n: n}, "must be numbers, or expressions"),
        ("x: T[n] -> y: T[n]", {"backward": lambda grad: grad}, r"must take \(grad_y, x\)"),
        ("x!: T[n]", {"backward": lambda x: x}, "can have no backward"),
        ("x!: T[n], p: Peers", {"grid": "B", "tune": {"B": [1, 2]}}, "cannot use B"),
    ],
)
def test_a_wrong_definition_is_refused(signature, rest, message):
    with pytest.raises(shapejit.ArgumentError, match="test.op: .*" + message):
        define(signature, **rest)


def test_a_built_in_name_is_not_taken():
    with pytest.raises(shapejit.ArgumentError, match=r"my\.mask_iou"):
        shapejit.operator("mask_iou", "x!: T[n]", source="", entry="k", grid=1, block=1)


def test_scalars_sizes_and_geometry_reach_the_kernel(device):
    echo = define(
        "y!: f64[m], a: int, b: int, c: float, d: bool, x?: f32[2 * n + 1, ROWS], K: int",
        ECHO,
        "echo",
        grid=("cdiv(m, 5)", "max(n, 1) * ROWS"),
        block="min(K, 64) // 2",
        constants={"ROWS": 2},
    )
    y, x = torch.zeros(11, dtype=torch.float64, device=device), torch.zeros(7, 2, device=device)
    assert echo(y, -5, 4_000_000_000, 0.1, True, x, 6) is None
    assert y.tolist() == [3, 6, 3, -5, 4e9, 0.1, 1, 1, 11, 3, 6]
    echo(y, 0, 0, 0, False, K=6)
    assert y.tolist()[6:10] == [0, 0, 11, 0]
    for a, b, message in [(40_000, 0, r"a is 40000, .* 2 is a 2-byte integer"), (0, -1, r"b is -1, .*\(u32\)")]:
        with pytest.raises(shapejit.ArgumentError, match=message):
            echo(y, a, b, 0, False, x, 6)
    with pytest.raises(shapejit.ArgumentError, match=r"x is \[6, 2\], but must be \[5, 2\]"):
        echo(y, 0, 0, 0, False, x[:6], 6)
    with pytest.raises(shapejit.ArgumentError, match=r"no whole sizes make that \[2 \* n\]"):
        define("x!: T[2 * n]")(y)


def test_the_kernels_parameters_must_fit_the_signature(device):
    source = (
        '#include "shapejit/common/types.cuh"\n__global__ void k(const shapejit::f16* x, float* y) { *y = float(*x); }'
    )
    x = torch.ones(1, dtype=torch.float16, device=device)
    assert define("x: T[1] -> y: f32[]", source, "k")(x).item() == 1
    for signature, given, message in [
        ("x: T[1] -> y: f32[]", [x.bfloat16()], "x is a tensor of bf16, but .* 1 is a pointer to f16"),
        ("x: T[1] -> y: i32[]", [x], "y is a tensor of i32"),
        ("x!: T[1] -> y: f32[]", [x], "x is written, but .* points to const"),
        ("x: T[n], k: int -> y: f32[]", [x, 1], "takes 2 parameters, .* x, k, y, and then if it wants them n"),
        ("x: T[1] strided -> y: f32[]", [x], "gives it x, y, stride 0 of x"),
        ("x: T[1] aligned -> y: f32[]", [x.repeat(2)[1:]], "not a multiple of 16"),
        ("x: T=f16|f32[1] -> y: f32[]", [x.double()], "x is f64, but must be f16 or f32"),
    ]:
        with pytest.raises(shapejit.ArgumentError, match=message):
            define(signature, source, "k")(*given)


def test_a_strided_tensor_brings_its_strides_and_a_scalar_may_come_first(device):
    source = """__global__ void k(float a, const float* X, float* y, int n, long down, long across) {
      y[blockIdx.x * H + threadIdx.x] += a * X[blockIdx.x * down + threadIdx.x * across];
    }"""
    axpy = define("a: float, X: f32[..., n, H] strided, y!: f32[n, H]", source, "k", grid="n", block="H")
    whole = torch.randn(4, 3, 10, device=device)
    for x in whole[..., ::2], whole[0, 0, :5].expand(12, 5):
        y = torch.ones(12, 5, device=device)
        axpy(2.0, x, y)
        torch.testing.assert_close(y, 1 + 2 * x.reshape(12, 5))
    with pytest.raises(shapejit.ArgumentError, match="no one stride"):
        axpy(2.0, whole.transpose(0, 1)[..., :5], y)


def test_a_sum_of_nothing_still_runs(device):
    source = "__global__ void k(const float* x, float* y, int n) { *y = 0; while (n--) *y += x[n]; }"
    total = define("x: f32[..., n] -> y: f32[]", source, "k")
    assert [total(torch.ones(size, device=device)).item() for size in [(2, 3), (0, 3)]] == [6, 0]


def test_tuning_rejects_what_is_wrong_and_its_winner_serves_at_once(device, capfd):
    source = """__global__ void k(const float* x, float* count, float* y) {
      if (STEP != 3) y[threadIdx.x] = x[threadIdx.x] + (STEP == 2 ? 1 : 0);
      if (threadIdx.x == 0) *count += 1;
      static_assert(STEP != 4);
    }"""

    def reference(x, count):
        count += 1
        return x + 1

    signature = "x: f32[H], count!: f32[] -> y: f32[H]"
    op = define(signature, source, "k", block="H", tune={"STEP": [1, 2, 3, 4]}, reference=reference)
    x, count = torch.randn(8, device=device), torch.zeros((), device=device)
    assert torch.equal(op(x, count), x)
    assert op.tune(x, count) == "STEP=2"
    assert count.item() == 1
    assert torch.equal(op(x, count), x + 1)
    assert capfd.readouterr().err.count("is rejected") == 3
    wrong = define(signature, source, "k", block="H", tune={"STEP": [1]}, reference=reference)
    with pytest.raises(shapejit.Error, match="no candidate gave the right result"):
        wrong.tune(x, count)


def test_numpy_and_jax_arrays_work_too(device):
    jax = pytest.importorskip("jax")
    if device != "cpu":
        pytest.skip("their arrays are on the host")
    x = np.arange(142, dtype=np.float32).reshape(2, 71)
    for kind in np.asarray, jax.numpy.asarray:
        y = scale(kind(x), kind(x[0]), 2)
        assert type(y) is type(kind(x))
        assert np.array_equal(y, x * x[0] * 2)


@pytest.mark.gpu
def test_cupy_arrays_work_too():
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(142, dtype=cupy.float32).reshape(2, 71)
    assert cupy.array_equal(scale(x, x[0], 2), x * x[0] * 2)
    assert make_scale("test.cupy").tune(x, x[0]).startswith("BLOCK=")


def on_ranks(groups, work, device):
    results = [None] * len(groups)

    def run(group):
        try:
            with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
                results[group.rank] = work(group)
                shapejit.check()
        except shapejit.Error as error:
            results[group.rank] = error

    threads = [threading.Thread(target=run, args=(group,)) for group in groups]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results


def test_ranks_reach_each_other_and_hear_of_a_refusal(device):

    inputs = torch.arange(12.0, device=device).view(2, 6)
    if device == "cuda":
        torch.cuda.synchronize()
    groups = shapejit.Group.threads(2, shared_bytes=16)
    for gathered in on_ranks(groups, lambda group: all_gather(inputs[group.rank, :4], group), device):
        assert torch.equal(gathered, inputs[:, :4])
    for error in on_ranks(groups, lambda group: all_gather(inputs[group.rank], peers=group), device):
        assert "needs 24 bytes of the group's shared memory, which has 16" in str(error)
    first, second = on_ranks(groups, lambda group: all_gather(inputs[0, : 4 + group.rank], group), device)
    assert "made different calls" in str(first)
    assert isinstance(second, shapejit.Error)
    with pytest.raises(shapejit.ArgumentError, match="needs a group"):
        all_gather(inputs[0, :4], None)
